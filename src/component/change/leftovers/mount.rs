//! Mounts that have left the config. What is on their file systems is never touched.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::engine::context::{Context, Exclusive};
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::resource::storage::mount::{mounted_at, read_table, rewrite};
use crate::sys::disk::fstab;
use crate::sys::process::Command;
use crate::sys::root::Root;

/// The lines of `table` for this mount point.
fn lines_for(table: &str, path: &Path) -> String {
    table
        .lines()
        .filter(|line| !line.is_empty() && fstab::without(line, path).is_empty())
        .map(|line| format!("{line}\n"))
        .collect()
}

/// The lines that fstab has for a mount point, if it has any or something is mounted there.
pub fn found(root: &Root, path: &Path) -> Result<Option<String>> {
    let lines = lines_for(&read_table(root)?, path);
    Ok(if lines.is_empty() && mounted_at(root, path)?.is_none() { None } else { Some(lines) })
}

/// A mount that is to be taken out of fstab, and unmounted.
pub struct LeftMount {
    pub path: PathBuf,
    /// What [`found`] said before a config claimed it. Those lines come back, and such a mount stays.
    pub original: Option<String>,
}

impl LeftMount {
    fn new_table(&self, root: &Root) -> Result<Option<String>> {
        let table = read_table(root)?;
        let original = self.original.as_deref().unwrap_or_default();
        if lines_for(&table, &self.path) == original {
            return Ok(None);
        }
        let mut rest = fstab::without(&table, &self.path);
        if !rest.is_empty() && !rest.ends_with('\n') {
            rest.push('\n');
        }
        Ok(Some(rest + original))
    }

    fn must_unmount(&self, root: &Root) -> Result<bool> {
        Ok(self.original.is_none() && mounted_at(root, &self.path)?.is_some())
    }
}

#[async_trait]
impl Resource for LeftMount {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_gone = self.new_table(&cx.root)?.is_none() && !self.must_unmount(&cx.root)?;
        Ok(Status::current_if(is_gone, ChangeKind::Other, "remove the mount (no longer in the config)"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let _turn = cx.exclusive(Exclusive::Fstab).await;
        if let Some(table) = self.new_table(&cx.root)? {
            cx.back_up(fstab::PATH.as_ref(), true).await?;
            rewrite(cx, fstab::PATH.as_ref(), &table).await?;
            cx.system.systemd.reload().await?;
        }
        if self.must_unmount(&cx.root)?
            && let Err(error) = cx.system.run(&Command::new("umount").arg(&self.path)).await
        {
            cx.reporter.warn(format!("was removed from fstab, but stays mounted until the next boot: {error}"));
        }
        Ok(())
    }
}
