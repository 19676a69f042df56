//! A swap file, as cloud-config's `swap` key describes one.

use std::path::Path;

use async_trait::async_trait;
use nix::sys::statfs::{BTRFS_SUPER_MAGIC, statfs};
use nix::sys::sysinfo::sysinfo;

use super::mount::Mount;
use super::swap;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result, ResultExt};
use crate::spec::machine::{self, SWAP, SwapSize};
use crate::sys::disk::fstab::Entry;
use crate::sys::process::Command;
use crate::sys::root::Attributes;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// A swap file that is made, put in fstab and turned on. A file that holds anything else is never overwritten.
pub struct SwapFile {
    pub file: machine::SwapFile,
    /// It lies on a disk that the platform may replace, and is due whenever it is missing. Otherwise it is always
    /// due, so a plan runs it once.
    pub is_temporary: bool,
}

/// cloud-init's choice: the memory's size up to 4 GiB, and from 16 GiB on its square root, as far as there is room.
fn automatic_size(memory: u64, free: u64, limit: Option<u64>) -> u64 {
    let wanted =
        if memory < 16 * GIB { memory.min(4 * GIB) } else { (memory as f64 / GIB as f64).sqrt().round() as u64 * GIB };
    wanted.min(limit.map_or(free / 4, |limit| limit.min(free / 10 * 9)))
}

impl SwapFile {
    /// Makes an empty file at `draft` into swap space.
    async fn fill(&self, cx: &Context, draft: &Path) -> Result<()> {
        let space = statfs(&cx.root.join(draft)).with_context(|| format!("cannot inspect {}", draft.display()))?;
        let size = match self.file.size {
            SwapSize::Exactly(size) => size,
            SwapSize::Auto { limit } => {
                let memory = sysinfo().with_context(|| "cannot tell how much memory there is")?.ram_total();
                automatic_size(memory, space.blocks_free() * space.block_size().unsigned_abs(), limit)
            }
        };
        if space.filesystem_type() == BTRFS_SUPER_MAGIC {
            // The kernel does not swap to a file that is copied on write.
            cx.system.run(&Command::new("chattr").arg("+C").arg(draft)).await?;
        }
        let length = format!("--length={}MiB", size / MIB);
        cx.system.run(&Command::new("fallocate").arg(length).arg(draft).slow()).await?;
        cx.system.run(&Command::new("mkswap").arg(draft)).await?;
        Ok(())
    }

    async fn make(&self, cx: &Context) -> Result<()> {
        let draft = self.file.path.with_added_extension("nodeboot-new");
        cx.write(|| cx.root.write(&draft, Attributes::mode(0o600), b"")).await?;
        if let Err(error) = self.fill(cx, &draft).await {
            // It may have filled the disk.
            cx.root.remove(&draft)?;
            return Err(error);
        }
        cx.root.rename(&draft, &self.file.path)
    }

    async fn require_swap(&self, cx: &Context) -> Result<()> {
        let path = &self.file.path;
        let probe = Command::new("blkid").args(["-p", "-o", "value", "-s", "TYPE"]).arg(path);
        if cx.system.output(&probe).await?.stdout.trim() != SWAP {
            return Err(Error::new(format!("{} exists and is not swap, so it is left alone", path.display())));
        }
        cx.reporter.warn(format!("{} is already a swap file, so its size is not changed", path.display()));
        Ok(())
    }
}

#[async_trait]
impl Resource for SwapFile {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_current = swap::is_forbidden(&cx.root) || (self.is_temporary && cx.root.exists(&self.file.path));
        Ok(Status::current_if(is_current, ChangeKind::Other, "create it, and turn it on"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let path = &self.file.path;
        if cx.root.exists(path) {
            self.require_swap(cx).await?;
        } else {
            self.make(cx).await?;
        }
        let options = if self.is_temporary { "sw,nofail" } else { "sw" }.into();
        let source = path.to_string_lossy().into_owned();
        Mount(Entry { source, path: "none".into(), filesystem: SWAP.into(), options, pass: 0 }).apply(cx).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    fn swap_file(is_temporary: bool) -> SwapFile {
        SwapFile { file: machine::SwapFile { path: "/mnt/swap".into(), size: SwapSize::Exactly(GIB) }, is_temporary }
    }

    #[test]
    fn the_automatic_size_follows_the_memory_as_far_as_there_is_room() {
        for (memory, free, limit, size) in
            [(2, 100, None, 2), (8, 100, None, 4), (64, 100, None, 8), (64, 8, None, 2), (64, 100, Some(3), 3)]
        {
            assert_eq!(automatic_size(memory * GIB, free * GIB, limit.map(|limit| limit * GIB)), size * GIB);
        }
    }

    #[tokio::test]
    async fn a_file_that_is_not_swap_is_left_alone() {
        let machine = Fixture::new();
        machine.write("/mnt/swap", "precious");
        assert!(machine.converge(&swap_file(false)).await.unwrap_err().cause.contains("is not swap"));
        assert_eq!(machine.read("/mnt/swap").unwrap(), "precious");
        assert_eq!(machine.read("/etc/fstab"), None);
    }

    #[tokio::test]
    async fn a_file_that_does_not_fit_leaves_nothing_behind() {
        let machine = Fixture::new();
        machine.programs.fails("fallocate", 1, "No space left on device");
        assert!(machine.converge(&swap_file(false)).await.is_err());
        assert!(machine.cx.root.list("/mnt").is_empty());
    }

    #[tokio::test]
    async fn a_temporary_file_is_made_whenever_it_is_gone_unless_the_node_runs_without_swap() {
        let machine = Fixture::new();
        let root = &machine.cx.root;
        machine.converge(&swap_file(true)).await.unwrap();
        assert_eq!(machine.read("/etc/fstab").unwrap(), "/mnt/swap none swap sw,nofail 0 0\n");
        assert_eq!(machine.pending(&swap_file(true)).await, None);
        root.remove("/mnt/swap".as_ref()).unwrap();
        assert!(machine.pending(&swap_file(true)).await.is_some());
        root.symlink("/etc/systemd/system/swap.target".as_ref(), "/dev/null".as_ref()).unwrap();
        assert_eq!(machine.pending(&swap_file(true)).await, None);
    }
}
