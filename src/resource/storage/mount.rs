//! A line in fstab, and the mount that it describes.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;

use crate::engine::context::{Context, Exclusive};
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::sys::disk::fstab;
use crate::sys::disk::fstab::{Entry, Mounted};
use crate::sys::process::Command;
use crate::sys::root::{Attributes, Root};
use crate::sys::systemd::unit_files;

const SYSTEMDS_MOUNT_TIMEOUT: Duration = Duration::from_secs(90);

/// A line that fstab must have, mounted unless it says `noauto`.
pub struct Mount(pub Entry);

/// The mount that is visible at `path`.
pub fn mounted_at(root: &Root, path: &Path) -> Result<Option<Mounted>> {
    Ok(fstab::mounted(root)?.into_iter().rfind(|mounted| mounted.path == path))
}

/// Replaces the text of somebody else's file, and keeps its owner and mode.
pub async fn rewrite(cx: &Context, path: &Path, text: &str) -> Result<()> {
    let attributes = match cx.root.metadata(path)? {
        Some(existing) => Attributes::of(&existing),
        None => Attributes::mode(0o644),
    };
    cx.back_up(path, false).await?;
    cx.write(|| cx.root.write(path, attributes, text.as_bytes())).await
}

/// The text of fstab. A machine without one starts with an empty table.
pub fn read_table(root: &Root) -> Result<String> {
    let bytes = root.read(fstab::PATH.as_ref())?.unwrap_or_default();
    String::from_utf8(bytes).map_err(|_| Error::new(format!("{} is not UTF-8 text", fstab::PATH)))
}

/// Has systemd read fstab again. It would otherwise act on the old lines, and may unmount what we mount.
pub async fn reload_table(cx: &Context) -> Result<()> {
    cx.reporter.retry(Backoff::GENTLE.attempts(3), || cx.system.systemd.reload()).await
}

/// Takes back our mount if systemd has made the same one at the same moment.
///
/// It does so at a boot, as soon as the line that it was waiting on names a disk that is there.
async fn unstack(cx: &Context, path: &Path) -> Result<()> {
    let unit = unit_files::name_for(path, "mount");
    let has_ended = || async {
        if cx.system.systemd.show(&unit).await.is_ok_and(|unit| unit.state == "activating") {
            return Err(Error::new(format!("systemd is mounting {} too", path.display())).transient());
        }
        Ok(())
    };
    cx.reporter.retry(Backoff::POLL.timeout(SYSTEMDS_MOUNT_TIMEOUT), has_ended).await?;
    let mut mounts = fstab::mounted(&cx.root)?;
    mounts.retain(|mounted| mounted.path == path);
    if let [.., lower, upper] = &mounts[..]
        && (&lower.number, &lower.subtree) == (&upper.number, &upper.subtree)
    {
        // If it is in use already it stays, and shows the same files as the one below.
        cx.system.output(&Command::new("umount").arg(path)).await?;
    }
    Ok(())
}

impl Mount {
    /// The new fstab, if it differs.
    fn new_table(&self, root: &Root) -> Result<Option<String>> {
        let table = read_table(root)?;
        let merged = self.0.merged_into(&table);
        Ok(if merged == table { None } else { Some(merged) })
    }

    /// Puts the line into fstab, in place of any other for its mount point.
    async fn record(&self, cx: &Context) -> Result<()> {
        let _turn = cx.exclusive(Exclusive::Fstab).await;
        let Some(table) = self.new_table(&cx.root)? else { return Ok(()) };
        rewrite(cx, Path::new(fstab::PATH), &table).await?;
        reload_table(cx).await
    }

    /// Makes the mount point and runs `command`, unless something is mounted there.
    pub async fn mount(&self, cx: &Context, command: Command) -> Result<()> {
        let path = &self.0.path;
        if !cx.root.exists(path) {
            cx.root.make_directory(path, Attributes::mode(0o755))?;
        }
        // systemd may get there first, which makes our own attempt fail.
        let attempt = || async {
            if mounted_at(&cx.root, path)?.is_none() {
                cx.system.attempt(&command).await?;
                unstack(cx, path).await?;
            }
            Ok(())
        };
        cx.reporter.retry(Backoff::GENTLE.attempts(6), attempt).await
    }

    /// Mounts what fstab has for the mount point, unless something is mounted there.
    pub async fn mount_as_recorded(&self, cx: &Context) -> Result<()> {
        self.mount(cx, Command::new("mount").arg("--target").arg(&self.0.path)).await
    }

    /// Whether it is to be mounted, and not only recorded.
    pub fn is_automatic(&self) -> bool {
        !self.0.has_option("noauto")
    }
}

#[async_trait]
impl Resource for Mount {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_mounted = !self.is_automatic() || self.0.is_swap() || mounted_at(&cx.root, &self.0.path)?.is_some();
        Ok(Status::current_if(
            is_mounted && self.new_table(&cx.root)?.is_none(),
            ChangeKind::Other,
            format!("mount {}", self.0.source),
        ))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.record(cx).await?;
        if !self.is_automatic() {
            return Ok(());
        }
        if self.0.is_swap() {
            cx.system.run(&Command::new("swapon").arg("--all")).await?;
            return Ok(());
        }
        self.mount_as_recorded(cx).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    const MOUNTED: &str = "30 1 8:33 / /data rw - ext4 /dev/sdc1 rw\n";

    fn data(options: &str) -> Mount {
        let (source, path) = ("UUID=1".into(), "/data".into());
        Mount(Entry { source, path, filesystem: "ext4".into(), options: options.into(), pass: 2 })
    }

    fn machine(mounts: &str) -> Fixture {
        let fixture = Fixture::new();
        fixture.write("/proc/self/mountinfo", mounts);
        fixture.write(fstab::PATH, "UUID=0 / ext4 rw 0 1\n");
        fixture
    }

    #[tokio::test]
    async fn a_new_line_is_recorded_told_to_systemd_and_mounted() {
        let fixture = machine("");
        fixture.converge(&data("nofail")).await.unwrap();
        assert_eq!(fixture.read(fstab::PATH).unwrap(), "UUID=0 / ext4 rw 0 1\nUUID=1 /data ext4 nofail 0 2\n");
        assert_eq!(fixture.systemd.calls(), ["daemon-reload"]);
        assert_eq!(fixture.programs.calls(), ["mount --target /data"]);
    }

    #[tokio::test]
    async fn what_is_mounted_already_or_says_noauto_is_only_recorded() {
        for (mounts, options) in [(MOUNTED, "defaults"), ("", "ro,noauto")] {
            let fixture = machine(mounts);
            assert!(fixture.converge(&data(options)).await.unwrap().is_some());
            assert!(fixture.programs.calls().is_empty(), "{options}");
            assert_eq!(fixture.pending(&data(options)).await, None);
        }
    }

    #[tokio::test]
    async fn an_fstab_that_is_not_text_is_left_alone() {
        let fixture = machine(MOUNTED);
        fixture.write(fstab::PATH, b"# caf\xe9\n");
        assert!(data("defaults").apply(&fixture.cx).await.is_err());
        assert_eq!(fixture.cx.root.read(fstab::PATH.as_ref()).unwrap().unwrap(), b"# caf\xe9\n");
    }

    #[tokio::test]
    async fn only_a_second_mount_of_the_same_disk_is_taken_back() {
        let again = |number: &str| format!("{MOUNTED}31 30 {number} / /data rw - ext4 /dev/sdc1 rw\n");
        for (mounts, calls) in
            [(MOUNTED.into(), vec![]), (again("8:49"), vec![]), (again("8:33"), vec!["umount /data"])]
        {
            let fixture = machine(&mounts);
            unstack(&fixture.cx, Path::new("/data")).await.unwrap();
            assert_eq!(fixture.programs.calls(), calls);
        }
    }

    #[test]
    fn of_two_mounts_at_one_place_the_later_is_visible() {
        let fixture = machine(&format!("{MOUNTED}31 30 8:49 / /data rw - ext4 /dev/sdd1 rw\n"));
        assert_eq!(mounted_at(&fixture.cx.root, Path::new("/data")).unwrap().unwrap().source, "/dev/sdd1");
    }
}
