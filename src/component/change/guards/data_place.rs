//! The refusal of a config that would part etcd from its data: by another directory, disk or mount.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::installed;
use crate::component::etcd::unit::ETCD;
use crate::engine::context::Context;
use crate::error::{Error, Result};
use crate::resource::storage::device;
use crate::resource::wait::Probe;
use crate::spec::node::EtcdMember;
use crate::spec::{DiskAddress, Spec, paths};
use crate::sys::disk::block::Device;
use crate::sys::disk::fstab::{self, Mounted};
use crate::sys::root::Root;

/// A probe that fails if the member's data would no longer be where etcd looks for it. nodeboot never moves data.
pub struct DataStays {
    directory: PathBuf,
    /// The directory of the write-ahead log, if a flag puts it apart.
    log_directory: Option<PathBuf>,
    /// The mount that the config has for the data, and what it mounts there.
    mount: Option<(PathBuf, Source)>,
}

enum Source {
    Disk(DiskAddress),
    /// The source of an entry of `mounts`.
    Named(String),
}

/// The directory of a member's write-ahead log.
fn log_in(directory: &Path, apart: Option<&Path>) -> PathBuf {
    apart.map_or(directory.join("member/wal"), Path::to_owned)
}

/// Where a path really is, once its links are followed.
fn real(root: &Root, path: &Path) -> PathBuf {
    let resolve = || {
        let top = root.join("/").canonicalize().ok()?;
        Some(Path::new("/").join(root.join(path).canonicalize().ok()?.strip_prefix(top).ok()?))
    };
    resolve().unwrap_or(path.to_owned())
}

/// The source that fstab has for a mount point.
fn source_in_fstab(root: &Root, path: &Path) -> Option<String> {
    fstab::entries_for(&root.text(fstab::PATH)?, path).pop().map(|entry| entry.source)
}

fn is_device(root: &Root, mounted: &Mounted, device: &Device) -> bool {
    // btrfs reports a made-up device number.
    device.number(root).as_ref() == Some(&mounted.number) || mounted.source == device.to_string()
}

/// The disk at an address, with its partitions.
fn devices_at(root: &Root, address: &DiskAddress) -> Vec<Device> {
    let Ok(disk) = device::find(root, address) else { return Vec::new() };
    let mut devices = disk.partitions(root);
    devices.push(disk);
    devices
}

impl Source {
    fn is_mounted_as(&self, root: &Root, mounted: &Mounted) -> bool {
        match self {
            Self::Disk(address) => devices_at(root, address).iter().any(|device| is_device(root, mounted, device)),
            Self::Named(source) => {
                let link = match source.split_once('=') {
                    Some((tag, value)) => format!("/dev/disk/by-{}/{value}", tag.to_lowercase()),
                    None => source.clone(),
                };
                mounted.source == *source
                    || source_in_fstab(root, &mounted.path).as_ref() == Some(source)
                    || Device::at(root, link.as_ref()).is_some_and(|device| is_device(root, mounted, &device))
            }
        }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Disk(address) => write!(f, "the disk at {address}"),
            Self::Named(source) => f.write_str(source),
        }
    }
}

fn moved_disk(cause: String) -> Error {
    Error::input(cause).remedy(
        "Leave etcd.disk, disks and mounts unchanged. To move the data, stop etcd, copy its `member` directory to a \
         file system on the new disk, mount that file system in place of the old one, and apply this config again.",
    )
}

impl DataStays {
    /// The probe of this member's data.
    pub fn of(spec: &Spec, member: &EtcdMember) -> Self {
        let source_at = |path: &PathBuf| {
            let disk = spec.disks.iter().find(|disk| disk.mount_point.as_ref() == Some(path));
            let mount = spec.mounts.iter().find(|mount| mount.mount_point == *path);
            disk.map(|disk| Source::Disk(disk.device.clone()))
                .or(mount.map(|mount| Source::Named(mount.source.clone())))
        };
        Self {
            directory: member.data_directory.clone(),
            log_directory: member.flags.value("wal-dir").map(PathBuf::from),
            mount: member.mount.clone().and_then(|path| source_at(&path).map(|source| (path, source))),
        }
    }

    /// Fails if the installed flags name another directory, and that holds data.
    ///
    /// A copy in the new one changes nothing, for it lacks whatever etcd has written since.
    fn require_same_directory(&self, root: &Root) -> Result<()> {
        let Some(flags) = installed::flags_in(root, paths::ETCD_DEFAULTS, "DAEMON_ARGS") else { return Ok(()) };
        let Some(directory) = flags.value("data-dir").map(Path::new) else { return Ok(()) };
        let log = log_in(directory, flags.value("wal-dir").map(Path::new));
        if root.list(&log).is_empty() {
            return Ok(());
        }
        for (flag, old, new) in [
            ("data-dir", directory.join("member"), self.directory.join("member")),
            ("wal-dir", log, log_in(&self.directory, self.log_directory.as_deref())),
        ] {
            if real(root, &old) != real(root, &new) {
                let [old, new] = [old.display(), new.display()];
                let cause = format!(
                    "etcd's data is in {old}, but with this config's --{flag}, etcd would look for it in {new}"
                );
                let remedy = format!(
                    "Leave --{flag} unchanged. To move the data, stop etcd, move {old} to {new}, and apply again."
                );
                return Err(Error::input(cause).remedy(remedy));
            }
        }
        Ok(())
    }

    /// Fails if the data would be hidden by a mount, or would lose its own.
    fn require_same_mount(&self, root: &Root) -> Result<()> {
        let directory = real(root, &self.directory);
        let mut mounts = fstab::mounted(root)?;
        mounts.retain(|mount| directory.starts_with(&mount.path));
        let Some(holder) = mounts.into_iter().max_by_key(|mount| mount.path.components().count()) else {
            return Ok(());
        };
        let place = if holder.path == Path::new("/") { "the OS disk" } else { &holder.source };
        let data = format!("etcd's data in {} is on {place}", self.directory.display());

        if let Some((path, source)) = &self.mount
            && real(root, path).starts_with(&holder.path)
        {
            if real(root, path) == holder.path && source.is_mounted_as(root, &holder) {
                return Ok(());
            }
            return Err(moved_disk(format!("{data}, and this config would mount {source} over it")));
        }
        // The unit names the mount of the config that installed it. Any other is the operator's own, and stays.
        let unit = root.text(paths::unit(ETCD)).unwrap_or_default();
        let needs_holder = |line: &str| {
            let last_word = line.split_once("/bin/mountpoint ").map(|(_, path)| path.trim_matches(['"', '\'']));
            last_word.is_some_and(|path| Path::new(path) == holder.path)
        };
        if unit.lines().any(needs_holder) {
            let cause = format!("{data}, which this config no longer mounts at {}", holder.path.display());
            return Err(Error::input(cause).remedy(
                "Keep the disk in the config. To move the data, stop etcd, unmount the disk, copy its `member` \
                 directory to the same path on the OS disk, and apply this config again.",
            ));
        }
        Ok(())
    }

    /// Fails if the disk that fstab has for the data is attached but not mounted, and the config names another.
    async fn require_same_unmounted_disk(&self, cx: &Context) -> Result<()> {
        let root = &cx.root;
        let Some((path, source @ Source::Disk(address))) = &self.mount else { return Ok(()) };
        let Some(uuid) = source_in_fstab(root, path).and_then(|source| Some(source.strip_prefix("UUID=")?.to_owned()))
        else {
            return Ok(());
        };
        // An operator who has mounted another disk there has moved on from the old one.
        if !root.exists(paths::ETCD_HAS_HAD_DATA) || fstab::mounted(root)?.iter().any(|mount| mount.path == *path) {
            return Ok(());
        }
        let named = devices_at(root, address);
        for device in Device::all(root) {
            let found = device.probe(&cx.system).await;
            if !named.contains(&device) && found.is_ok_and(|found| found.uuid.as_ref() == Some(&uuid)) {
                return Err(moved_disk(format!(
                    "etcd's disk is {device}, and this config would mount {source} instead"
                )));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Probe for DataStays {
    async fn look(&self, cx: &Context) -> Result<()> {
        self.require_same_directory(&cx.root)?;
        if cx.root.list(log_in(&self.directory, self.log_directory.as_deref())).is_empty() {
            self.require_same_unmounted_disk(cx).await
        } else {
            self.require_same_mount(&cx.root)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::spec::defaults;
    use crate::spec::node::Node;
    use crate::spec::testing::{facts, master};

    const OS_DISK: &str = "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n";
    const MOUNT: &str = "mounts=[{source: /dev/sdc1, mountPoint: /var/lib/etcddisk}]";

    /// A master with data in the usual place, which is on `/dev/sdc1` if it `has_disk`.
    fn with_data(has_disk: bool) -> Fixture {
        let machine = Fixture::new();
        let disk = if has_disk { "30 20 8:33 / /var/lib/etcddisk rw - ext4 /dev/sdc1 rw\n" } else { "" };
        machine.write("/proc/self/mountinfo", format!("{OS_DISK}{disk}"));
        machine.write("/var/lib/etcddisk/member/wal/0.wal", "");
        machine.write(paths::ETCD_DEFAULTS, "DAEMON_ARGS=--data-dir=/var/lib/etcddisk --name=first\n");
        machine
    }

    async fn refusal(machine: &Fixture, settings: &[&str]) -> Option<String> {
        let node = Node::resolve(defaults::complete(&master(settings), &facts()), &facts()).unwrap();
        let probe = DataStays::of(&node.spec, node.etcd_member().unwrap());
        probe.look(&machine.cx).await.err().map(|error| error.cause)
    }

    #[tokio::test]
    async fn a_new_directory_is_refused_until_the_data_has_been_moved_there() {
        const MOVED: &str = "etcd.flags.data-dir=/var/lib/etcddisk/new";
        let machine = with_data(false);
        assert_eq!(refusal(&machine, &["etcd.flags.data-dir=/var/lib/etcddisk/"]).await, None);
        assert!(refusal(&machine, &["etcd.flags.wal-dir=/var/lib/log"]).await.unwrap().contains("--wal-dir"));
        machine.write("/var/lib/etcddisk/new/member/wal/0.wal", "");
        assert!(refusal(&machine, &[MOVED]).await.unwrap().contains("--data-dir"));
        machine.cx.root.remove("/var/lib/etcddisk/member".as_ref()).unwrap();
        assert_eq!(refusal(&machine, &[MOVED]).await, None);
    }

    #[tokio::test]
    async fn nothing_else_is_mounted_over_the_data() {
        for (has_disk, setting, is_refused) in [
            (false, "etcd.disk=1", true),
            (true, "etcd.disk=1", true),
            (false, MOUNT, true),
            (true, MOUNT, false),
            (true, "mounts=[{source: /dev/sdd1, mountPoint: /var/lib/etcddisk}]", true),
            (false, "mounts=[{source: tmpfs, mountPoint: /var/lib}]", true),
            (false, "mounts=[{source: tmpfs, mountPoint: /var/lib/other}]", false),
        ] {
            assert_eq!(refusal(&with_data(has_disk), &[setting]).await.is_some(), is_refused, "{has_disk} {setting}");
        }
    }

    #[tokio::test]
    async fn the_datas_mount_may_be_the_operators_own_but_does_not_leave_the_config() {
        let machine = with_data(true);
        assert_eq!(refusal(&machine, &[]).await, None);
        machine.write(paths::unit(ETCD), "ExecStartPre=/bin/mountpoint /var/lib/etcddisk\n");
        assert!(refusal(&machine, &[]).await.unwrap().contains("no longer mounts"));
    }

    #[tokio::test]
    async fn a_master_with_no_data_takes_any_disk() {
        assert_eq!(refusal(&Fixture::new(), &["etcd.disk=1"]).await, None);
    }
}
