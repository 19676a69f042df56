//! The disk of a machine that is down, entered so that nothing of this machine can be reached from it.
//!
//! The kernel keeps the two apart, so no caller has to take care: the tree becomes the root directory of one thread,
//! in namespaces that end with that thread.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::chroot;

use super::packages;
use super::process::{Command, Output, Processes};
use super::system::System;
use super::systemd::{Action, Pace, Systemd, Unit};
use crate::error::{Error, Result, ResultExt};

/// What exists only while a machine runs. Whoever prepared a chroot has bound this machine's own there.
pub const VOLATILE: [&str; 4] = ["/dev", "/proc", "/run", "/sys"];

/// What a command may do to a tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// Makes `tree` the root directory of this thread and of those that it starts, with no network, no devices, and
/// nothing in the [`VOLATILE`] directories.
pub fn enter(tree: &Path, access: Access) -> Result<()> {
    const NONE: Option<&str> = None;
    let enter = || {
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_FS | CloneFlags::CLONE_NEWNET)?;
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
        // As a mount of its own, which can have flags of its own.
        mount(Some(tree), tree, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
        let mut flags = MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_NODEV | MsFlags::MS_NOSUID;
        flags.set(MsFlags::MS_RDONLY, access == Access::Read);
        mount(NONE, tree, NONE, flags, NONE)?;
        chroot(tree)?;
        std::env::set_current_dir("/")?;
        for directory in VOLATILE.into_iter().filter(|directory| Path::new(directory).is_dir()) {
            mount(Some("tmpfs"), directory, Some("tmpfs"), MsFlags::MS_NODEV, Some("mode=755"))?;
        }
        std::io::Result::Ok(())
    };
    enter().with_context(|| format!("cannot enter {}", tree.display())).map_err(|error| {
        error.remedy("Run this as root on a VM, or in a container that is allowed to create namespaces and mounts.")
    })
}

/// The programs, services and packages of a machine that is down. Nothing runs there, and nothing is started.
pub fn system() -> System {
    let processes: Arc<dyn Processes> = Arc::new(Down);
    System { systemd: Arc::new(Down), packages: packages::detect(&processes), processes }
}

struct Down;

fn needs_live_node<T>() -> Result<T> {
    Err(Error::new("it needs a live node"))
}

#[async_trait]
impl Processes for Down {
    fn find(&self, program: &Path) -> Option<PathBuf> {
        // It only looks at files, which are the tree's.
        super::process::Children.find(program)
    }

    async fn execute(&self, _: &Command, _: Option<File>) -> Result<Output> {
        needs_live_node()
    }
}

#[async_trait]
impl Systemd for Down {
    async fn show_all(&self, _: &[&str]) -> Result<Vec<Unit>> {
        needs_live_node()
    }

    async fn perform(&self, action: Action, _: &[&str], _: Pace) -> Result<()> {
        match action {
            // Every unit is stopped, and the next boot reads every file afresh.
            Action::Stop | Action::Reload | Action::ResetFailed => Ok(()),
            _ => needs_live_node(),
        }
    }

    async fn journal(&self, _: &str, _: SystemTime) -> Result<String> {
        needs_live_node()
    }

    async fn is_stopping(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_program_runs_and_no_unit_starts() {
        let system = system();
        assert!(system.run(&Command::new("true")).await.is_err());
        assert!(system.systemd.start("kubelet.service").await.is_err());
        assert!(system.systemd.stop("kubelet.service").await.is_ok());
    }
}
