//! Files that have left the config.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::marks;
use crate::engine::options::Direction;
use crate::engine::pre_images::PreImages;
use crate::engine::resource::{Change, ChangeKind, Resource, Status};
use crate::error::Result;
use crate::spec::paths;
use crate::sys::store::{backups, state};

/// What a machine cannot do without, though no package lists it.
const SYSTEM_FILES: [&str; 15] = [
    "/etc/apt/sources.list",
    "/etc/default/grub",
    "/etc/environment",
    "/etc/fstab",
    "/etc/group",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/netplan/50-cloud-init.yaml",
    "/etc/network/interfaces",
    "/etc/nsswitch.conf",
    "/etc/pam.d",
    "/etc/passwd",
    "/etc/resolv.conf",
    "/etc/shadow",
    "/etc/ssh/sshd_config",
];

fn rewrite(kind: ChangeKind, summary: &str, path: &Path) -> Status {
    Status::Differs(Change { rewrites: vec![path.into()], ..Change::new(kind, summary) })
}

/// Moves a file into the run's backup, so that whatever has read it is restarted.
pub async fn take_away(cx: &Context, path: &Path) -> Result<()> {
    cx.back_up(path, true).await?;
    let remove = || {
        marks::note_change(&cx.root, path)?;
        cx.root.remove(path)
    };
    cx.write(remove).await
}

/// A file that is to go.
pub struct LeftFile {
    pub path: PathBuf,
    /// Nothing was at its path when a config first claimed it.
    pub is_known_as_ours: bool,
}

#[async_trait]
impl Resource for LeftFile {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let path = &self.path;
        if cx.root.join(path).symlink_metadata().ok().is_none_or(|entry| entry.is_dir()) {
            return Ok(Status::Current);
        }
        let is_system_file =
            SYSTEM_FILES.iter().any(|file| path.starts_with(file)) || path.ends_with("authorized_keys");
        if (is_system_file && !self.is_known_as_ours) || cx.system.packages.owns(path).await {
            cx.reporter.warn(
                "is no longer in the config, but was kept because it is a system file and its original content \
                 is not known",
            );
            return Ok(Status::Current);
        }
        Ok(rewrite(ChangeKind::Remove, "remove (no longer in the config)", path))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        take_away(cx, &self.path).await?;
        if self.path.starts_with(paths::ADDONS) {
            let backup = backups::path(&backups::name(cx.shared.options.started));
            let copy = format!("{}{}", backup.display(), self.path.display());
            cx.reporter.warn(format!(
                "the add-on's objects may still be in the cluster; run `kubectl delete -f {copy}` to remove them"
            ));
        }
        Ok(())
    }
}

/// A file that is to be as it was before a config claimed it.
pub struct Original {
    pub path: PathBuf,
    pub originals: PreImages,
}

#[async_trait]
impl Resource for Original {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if cx.write(|| self.originals.is_in_place(&cx.root, &self.path)).await? {
            return Ok(Status::Current);
        }
        Ok(rewrite(ChangeKind::Update, "restore the original (no longer in the config)", &self.path))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.back_up(&self.path, true).await?;
        cx.write(|| self.originals.put_back(&cx.root, &self.path)).await
    }
}

/// The script and the log of the hook with this name.
pub struct LeftHook(pub String);

impl LeftHook {
    fn files(&self, cx: &Context) -> Vec<PathBuf> {
        let mut files = vec![state::path(&format!("hooks/{}.sh", self.0))];
        // The report of the change that is being undone may point to the log.
        if cx.shared.options.direction != Direction::Undo {
            files.push(state::path(&format!("hooks/{}.log", self.0)));
        }
        files.retain(|file| cx.root.exists(file));
        files
    }
}

#[async_trait]
impl Resource for LeftHook {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(self.files(cx).is_empty(), ChangeKind::Remove, "remove (no longer in the config)"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        for file in self.files(cx) {
            take_away(cx, &file).await?;
        }
        Ok(())
    }
}
