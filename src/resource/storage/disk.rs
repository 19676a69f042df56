//! A data disk: formatted only when proven blank, otherwise adopted, and mounted by UUID.
//! `docs/disks.md` has the rules.

use std::path::Path;

use async_trait::async_trait;

use super::device::{self, ARRIVAL, NODE_ARRIVAL};
use super::mount::{Mount, mounted_at};
use super::remount::{ConfiguredMount, DEFAULT_OPTIONS};
use super::survey::{Content, Survey, refuse};
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::spec;
use crate::sys::blocking;
use crate::sys::disk::block::{Device, Signatures};
use crate::sys::disk::{fstab, gpt};
use crate::sys::process::Command;
use crate::sys::root::Root;

/// A disk that has one of these mounted is the OS disk.
const SYSTEM_MOUNTS: [&str; 4] = ["/", "/boot", "/boot/efi", "/usr"];

/// A whole disk that must hold one file system, and be mounted if it has a mount point.
pub struct Disk {
    spec: spec::Disk,
    /// It is meant to be the resource disk.
    is_scratch: bool,
}

impl Disk {
    /// A disk for lasting data, which must be neither the OS disk nor a temporary one.
    pub fn data(spec: spec::Disk) -> Self {
        Self { spec, is_scratch: false }
    }

    /// The platform's temporary disk.
    pub fn scratch(spec: spec::Disk) -> Self {
        Self { spec, is_scratch: true }
    }

    /// The disk, once it is there, unless it has another use.
    fn locate(&self, root: &Root) -> Result<Device> {
        let disk = device::find(root, &self.spec.device)?;
        self.require_available(root, &disk)?;
        disk.require_node(root)?;
        Ok(disk)
    }

    fn require_available(&self, root: &Root, disk: &Device) -> Result<()> {
        if !self.is_scratch
            && let Some(role) = disk.reserved_as(root)
        {
            return Err(refuse(format!("{} is {disk}, the {role}", self.spec.device)));
        }
        if disk.is_partition(root) {
            return Err(Error::new(format!("{disk} is a partition")).remedy("Specify the whole disk, not a partition."));
        }
        let mounts = fstab::mounted(root)?;
        // A kernel without swap has no such file.
        let swaps = root.text("/proc/swaps").unwrap_or_default();
        for device in disk.partitions(root).iter().chain([disk]) {
            if let Some(path) = self.foreign_mount(root, device, &mounts) {
                return Err(refuse(format!("{device} is in use: it is mounted at {}", path.display())));
            }
            let name = device.to_string();
            if device.has_holders(root) || swaps.split_whitespace().any(|swap| swap == name) {
                return Err(refuse(format!("{device} is in use as swap, or by LVM, RAID or encryption")));
            }
        }
        Ok(())
    }

    /// A place where `device` is mounted that shows it to be somebody else's.
    fn foreign_mount<'a>(&self, root: &Root, device: &Device, mounts: &'a [fstab::Mounted]) -> Option<&'a Path> {
        let number = device.number(root)?;
        // A bind mount of one of its directories, such as a pod's, is no other use.
        let whole_mounts = mounts.iter().filter(|mount| mount.number == number && mount.subtree == Path::new("/"));
        let paths: Vec<&Path> = whole_mounts.map(|mount| mount.path.as_path()).collect();
        let is_misplaced = self.spec.mount_point.as_deref().is_some_and(|wanted| !paths.contains(&wanted));
        paths.into_iter().find(|path| is_misplaced || SYSTEM_MOUNTS.map(Path::new).contains(path))
    }

    /// Its line in fstab, if it is to be mounted.
    fn mount(&self, device: &Device, found: &Signatures) -> Result<Option<ConfiguredMount>> {
        let Some(path) = self.spec.mount_point.clone() else { return Ok(None) };
        let (Some(uuid), Some(filesystem)) = (&found.uuid, found.kind.clone()) else {
            return Err(refuse(format!("{device} has no UUID")));
        };
        let options = self.spec.mount_options.clone().unwrap_or(DEFAULT_OPTIONS.into());
        let mount = Mount(fstab::Entry { source: format!("UUID={uuid}"), path, filesystem, options, pass: 2 });
        Ok(Some(ConfiguredMount { mount, sets_options: self.spec.mount_options.is_some() && !self.is_scratch }))
    }

    async fn status(&self, survey: &Survey<'_>, disk: &Device) -> Result<Status> {
        let root = &survey.cx.root;
        let (device, found) = match survey.content(disk, self.spec.label.as_deref()).await? {
            Content::Blank | Content::EmptyPartition(_) => {
                let summary = format!("format the blank {disk} as {}", self.spec.filesystem);
                return Ok(Status::differs(ChangeKind::Other, summary));
            }
            Content::Unscanned => {
                return Ok(Status::differs(ChangeKind::Other, format!("read the partitions of {disk}")));
            }
            Content::Filesystem(device, found) => (device, found),
        };
        if let Some(kind) = found.kind.as_ref().filter(|kind| !self.is_scratch && **kind != self.spec.filesystem) {
            let wanted = &self.spec.filesystem;
            survey.cx.reporter.warn(format!(
                "{device} keeps its existing {kind} file system; only a blank disk is formatted as {wanted}"
            ));
        }
        let is_in_place = match self.mount(&device, &found)? {
            Some(line) if is_mounted(root, &device, &line.mount.0.path)? && line.has_recorded_source(root)? => {
                match line.pending(root)? {
                    Some(summary) => return Ok(Status::differs(ChangeKind::Other, summary)),
                    None => true,
                }
            }
            Some(_) => false,
            None => true,
        };
        let is_current = is_in_place && !survey.nodes.is_unfinished(disk);
        Ok(Status::current_if(is_current, ChangeKind::Other, format!("adopt {device}")))
    }

    /// Takes one step at a time towards a file system, looking at the disk afresh before each.
    async fn prepare(&self, cx: &Context, disk: &Device) -> Result<(Device, Signatures)> {
        const MAX_STEPS: usize = 4;
        let survey = Survey::new(cx);
        let label = self.spec.label.as_deref();
        for _ in 0..MAX_STEPS {
            match cx.reporter.retry(NODE_ARRIVAL, || survey.content(disk, label)).await? {
                Content::Blank => blocking(|| gpt::create(&disk.node(), disk.sector_size(&cx.root)))?,
                Content::Unscanned => {
                    // udev may have had the kernel read the table meanwhile.
                    if let Err(error) = cx.system.attempt(&device::add_partitions(disk)).await
                        && disk.partitions(&cx.root).is_empty()
                    {
                        return Err(error);
                    }
                }
                Content::EmptyPartition(partition) => {
                    device::mkfs(cx, &self.spec.filesystem, label, &self.spec.mkfs_options, &partition).await?;
                }
                Content::Filesystem(device, found) => return Ok((device, found)),
            }
            device::settle(&cx.root, &cx.system).await;
        }
        Err(Error::new(format!("{disk} still has no file system after it was formatted")))
    }
}

/// Records the mount, and makes sure that it is `device` that is mounted.
async fn put_in_place(cx: &Context, device: &Device, line: &ConfiguredMount) -> Result<()> {
    let entry = &line.mount.0;
    if is_mounted(&cx.root, device, &entry.path)? {
        return line.change(cx, false).await;
    }
    clear_mount_point(cx, device, &entry.path).await?;
    line.record(cx).await?;
    // `nofail` would make a missing device a silent success.
    let mut options = vec!["rw"];
    options.extend(entry.options.split(',').filter(|option| *option != "nofail"));
    let command = Command::new("mount").args(["-t", &entry.filesystem, "-o", &options.join(",")]);
    line.mount.mount(cx, command.arg(device.node()).arg(&entry.path)).await?;
    if !is_mounted(&cx.root, device, &entry.path)? {
        return Err(Error::new(format!("{} is not backed by {device} after mounting", entry.path.display())));
    }
    Ok(())
}

/// Makes way for the disk, but never over etcd data that was written somewhere else.
async fn clear_mount_point(cx: &Context, device: &Device, path: &Path) -> Result<()> {
    let other = mounted_at(&cx.root, path)?;
    if cx.root.exists(path.join("member")) {
        let place = other.map_or("the OS disk".into(), |mount| mount.source);
        let cause = format!("{} holds etcd data on {place}, which mounting {device} would hide", path.display());
        return Err(Error::new(cause)
            .remedy("Stop etcd, and move its `member` directory onto the data disk or to another location."));
    }
    if other.is_some() {
        cx.system.run(&Command::new("umount").arg(path)).await?;
    }
    Ok(())
}

fn is_mounted(root: &Root, device: &Device, path: &Path) -> Result<bool> {
    let Some(mount) = mounted_at(root, path)? else { return Ok(false) };
    // btrfs reports a made-up device number.
    Ok(Some(mount.number) == device.number(root) || mount.source == device.to_string())
}

#[async_trait]
impl Resource for Disk {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let status = match self.locate(&cx.root) {
            Ok(disk) => self.status(&Survey::new(cx), &disk).await,
            Err(error) => Err(error),
        };
        match status {
            Err(error) if error.is_transient() => {
                Ok(Status::differs(ChangeKind::Other, format!("set up once the disk appears ({error})")))
            }
            status => status,
        }
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let disk = cx.reporter.retry(ARRIVAL, || async { self.locate(&cx.root) }).await?;
        let (device, found) = cx.reporter.retry(Backoff::GENTLE.attempts(3), || self.prepare(cx, &disk)).await?;
        // Before any data is on it: from here on, damage is never taken for our own debris.
        if blocking(|| gpt::is_unfinished(&disk.node())) {
            blocking(|| gpt::mark_finished(&disk.node()))?;
            device::settle(&cx.root, &cx.system).await;
        }
        match self.mount(&device, &found)? {
            Some(mount) => put_in_place(cx, &device, &mount).await,
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{EXT4, Machine};
    use super::*;
    use crate::spec::DiskAddress;

    const MOUNT_POINT: &str = "/var/lib/etcddisk";

    fn spec() -> spec::Disk {
        spec::Disk {
            device: DiskAddress::Lun(0),
            filesystem: "ext4".into(),
            label: None,
            mkfs_options: Vec::new(),
            mount_point: Some(MOUNT_POINT.into()),
            mount_options: None,
        }
    }

    fn objection(machine: &Machine, disk: &Disk) -> Option<String> {
        disk.require_available(&machine.fixture.cx.root, &machine.disk).err().map(|error| error.cause)
    }

    fn etcd_mount() -> ConfiguredMount {
        let found = Signatures { uuid: Some("1234".into()), kind: Some("ext4".into()), ..Signatures::default() };
        Disk::data(spec()).mount(&Machine::new().disk, &found).unwrap().unwrap()
    }

    #[tokio::test]
    async fn a_disk_that_is_not_attached_yet_is_waited_for_and_no_other_is_taken() {
        let machine = Machine::new();
        assert!(Disk::data(spec()).locate(&machine.fixture.cx.root).unwrap_err().is_transient());
        assert_eq!(machine.fixture.pending(&Disk::data(spec())).await, Some(ChangeKind::Other));
        assert!(machine.fixture.programs.calls().is_empty());
    }

    #[test]
    fn a_temporary_disk_serves_only_as_scratch() {
        let machine = Machine::new();
        machine.fixture.write("/sys/class/block/sdc/device/model", "Microsoft NVMe Direct Disk v2");
        assert!(objection(&machine, &Disk::data(spec())).unwrap().ends_with("the temporary local disk"));
        assert_eq!(objection(&machine, &Disk::scratch(spec())), None);
    }

    #[test]
    fn a_partition_is_not_taken_for_a_disk() {
        let machine = Machine::new();
        let partition = machine.add_partition(1, EXT4);
        let error = Disk::data(spec()).require_available(&machine.fixture.cx.root, &partition).unwrap_err();
        assert_eq!(error.cause, "/dev/sdc1 is a partition");
    }

    #[test]
    fn a_disk_that_is_mounted_only_elsewhere_is_in_use() {
        let machine = Machine::new();
        let partition = machine.add_partition(1, EXT4);
        machine.mount(&partition, "/", "/data");
        assert_eq!(objection(&machine, &Disk::data(spec())).unwrap(), "/dev/sdc1 is in use: it is mounted at /data");
        machine.mount(&partition, "/", MOUNT_POINT);
        assert_eq!(objection(&machine, &Disk::data(spec())), None);
    }

    #[test]
    fn a_bind_mount_of_one_of_its_directories_is_no_other_use() {
        let machine = Machine::new();
        machine.mount(&machine.disk, "/member", "/var/lib/kubelet/pods/1/volume");
        assert_eq!(objection(&machine, &Disk::data(spec())), None);
    }

    #[test]
    fn the_os_disk_is_refused_even_where_no_mount_point_is_asked_for() {
        let machine = Machine::new();
        let unmounted = Disk::scratch(spec::Disk { mount_point: None, ..spec() });
        machine.mount(&machine.add_partition(1, EXT4), "/", "/data");
        assert_eq!(objection(&machine, &unmounted), None);
        machine.mount(&machine.add_partition(2, EXT4), "/", "/boot/efi");
        assert!(objection(&machine, &unmounted).unwrap().ends_with("/boot/efi"));
    }

    #[test]
    fn a_disk_with_swap_or_lvm_on_a_partition_is_in_use() {
        for (path, text) in
            [("/proc/swaps", "Filename\n/dev/sdc1 partition"), ("/sys/class/block/sdc1/holders/dm-0", "")]
        {
            let machine = Machine::new();
            machine.add_partition(1, "");
            machine.fixture.write(path, text);
            assert!(objection(&machine, &Disk::data(spec())).unwrap().contains("in use as swap"), "{path}");
        }
    }

    #[tokio::test]
    async fn a_disk_is_current_once_it_is_mounted_recorded_and_no_longer_marked() {
        let is_current = async |machine: &Machine| {
            matches!(Disk::data(spec()).status(&machine.survey(), &machine.disk).await.unwrap(), Status::Current)
        };
        let mut machine = Machine::new();
        machine.mount(&machine.add_partition(1, EXT4), "/", MOUNT_POINT);
        assert!(!is_current(&machine).await);
        machine.fixture.write(fstab::PATH, "UUID=1234 /var/lib/etcddisk ext4 noatime 0 2\n");
        assert!(is_current(&machine).await);
        machine.is_unfinished = true;
        assert!(!is_current(&machine).await);
    }

    #[tokio::test]
    async fn etcd_data_at_the_mount_point_is_never_hidden() {
        let machine = Machine::new();
        machine.fixture.write("/var/lib/etcddisk/member/snap/db", "data");
        let error = put_in_place(&machine.fixture.cx, &machine.disk, &etcd_mount()).await.unwrap_err();
        assert!(error.cause.contains("holds etcd data on the OS disk"), "{error}");
        assert!(machine.fixture.programs.calls().is_empty());
        assert_eq!(machine.fixture.read(fstab::PATH), None);
    }

    #[tokio::test]
    async fn a_mount_that_succeeds_without_mounting_is_a_failure() {
        let machine = Machine::new();
        let error = put_in_place(&machine.fixture.cx, &machine.disk, &etcd_mount()).await.unwrap_err();
        assert!(error.cause.contains("is not backed by /dev/sdc"), "{error}");
        assert_eq!(machine.fixture.programs.calls(), ["mount -t ext4 -o rw,defaults /dev/sdc /var/lib/etcddisk"]);
    }
}
