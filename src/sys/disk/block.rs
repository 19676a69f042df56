//! Block devices: which one is a given Azure data disk, and what it holds.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::sys::stat::{major, minor};

use crate::error::{Error, Result, ResultExt};
use crate::sys::process::Command;
use crate::sys::root::Root;
use crate::sys::system::System;

const MIB: u64 = 1 << 20;
/// The first data controller. The OS and resource disks have LUNs too, on other controllers.
const SCSI_DATA_CONTROLLER: &str = "f8b3781b-1e82-4818-a1c3-63d806ec15bb";
/// Remote storage. Local scratch disks have other models.
const NVME_REMOTE_MODEL: &str = "MSFT NVMe Accelerator v1.0";
const RESERVED_LINKS: [(&str, &str); 5] = [
    ("/dev/disk/azure/root", "OS disk"),
    ("/dev/disk/azure/os", "OS disk"),
    ("/dev/disk/cloud/azure_root", "OS disk"),
    ("/dev/disk/azure/resource", "temporary resource disk"),
    ("/dev/disk/cloud/azure_resource", "temporary resource disk"),
];

/// A disk or partition, by its kernel name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device(String);

/// What `blkid` recognises on a device.
#[derive(Clone, Debug, Default)]
pub struct Signatures {
    /// The type of its partition table.
    pub table: Option<String>,
    /// The id of its partition table.
    pub table_id: Option<String>,
    /// The type of what it holds, such as `ext4` or `LVM2_member`.
    pub kind: Option<String>,
    pub is_filesystem: bool,
    pub uuid: Option<String>,
    pub label: Option<String>,
}

impl Device {
    /// The device behind a node or a link to one.
    pub fn at(root: &Root, path: &Path) -> Option<Self> {
        let node = root.join(path).metadata().ok().filter(|node| node.file_type().is_block_device())?;
        Self::numbered(root, &format!("{}:{}", major(node.rdev()), minor(node.rdev())))
    }

    /// The device with this `major:minor`.
    pub fn numbered(root: &Root, number: &str) -> Option<Self> {
        Self::named(&root.join("/sys/dev/block").join(number).read_link().ok()?)
    }

    /// Every disk and partition that has a medium and a node.
    pub fn all(root: &Root) -> Vec<Self> {
        let devices = root.list("/sys/class/block").into_iter().filter_map(|path| Self::named(&path));
        devices.filter(|device| device.sectors(root) > 0 && device.require_node(root).is_ok()).collect()
    }

    /// Azure's temporary disk. Not every size of VM has one.
    pub fn resource_disk(root: &Root) -> Option<Self> {
        let mut links = RESERVED_LINKS.iter().filter(|(link, _)| link.ends_with("resource"));
        if let Some(disk) = links.find_map(|(link, _)| Self::at(root, Path::new(link))) {
            return Some(disk);
        }
        let is_its_place = |(controller, lun): (String, u32)| {
            controller.starts_with("00000000-0001-") || (controller.starts_with("f8b3781a-") && lun == 1)
        };
        Self::disks(root).find(|disk| disk.0.starts_with("sd") && disk.scsi_place(root).is_some_and(is_its_place))
    }

    /// The Azure data disk at this LUN, by udev's links or else by sysfs.
    pub fn by_lun(root: &Root, lun: u32) -> Option<Self> {
        let links = [format!("/dev/disk/azure/data/by-lun/{lun}"), format!("/dev/disk/azure/scsi1/lun{lun}")];
        if let Some(disk) = links.iter().find_map(|link| Self::at(root, Path::new(link))) {
            return Some(disk);
        }
        Self::disks(root).find(|disk| disk.scsi_lun(root).or_else(|| disk.nvme_lun(root)) == Some(lun))
    }

    fn disks(root: &Root) -> impl Iterator<Item = Self> {
        root.list("/sys/block").into_iter().filter_map(|path| Self::named(&path))
    }

    fn named(path: &Path) -> Option<Self> {
        Some(Self(path.file_name()?.to_str()?.to_owned()))
    }

    fn sys(&self, attribute: &str) -> PathBuf {
        Path::new("/sys/class/block").join(&self.0).join(attribute)
    }

    fn scsi_lun(&self, root: &Root) -> Option<u32> {
        self.scsi_place(root).filter(|(controller, _)| controller == SCSI_DATA_CONTROLLER).map(|(_, lun)| lun)
    }

    /// Its VMBus controller and its LUN there.
    fn scsi_place(&self, root: &Root) -> Option<(String, u32)> {
        let device = root.join(self.sys("device")).canonicalize().ok()?;
        let controller =
            device.ancestors().find_map(|directory| std::fs::read_to_string(directory.join("device_id")).ok())?;
        let lun = device.file_name()?.to_str()?.split(':').nth(3)?.parse().ok()?;
        Some((controller.trim().trim_matches(['{', '}']).to_owned(), lun))
    }

    /// Namespace 1 is the OS disk.
    fn nvme_lun(&self, root: &Root) -> Option<u32> {
        if root.text(self.sys("device/model"))? != NVME_REMOTE_MODEL {
            return None;
        }
        root.text(self.sys("nsid"))?.parse::<u32>().ok()?.checked_sub(2)
    }

    /// Its path in `/dev`.
    pub fn node(&self) -> PathBuf {
        Path::new("/dev").join(&self.0)
    }

    /// Its `major:minor`.
    pub fn number(&self, root: &Root) -> Option<String> {
        root.text(self.sys("dev"))
    }

    fn attribute<T: std::str::FromStr>(&self, root: &Root, name: &str) -> Option<T> {
        root.text(self.sys(name))?.parse().ok()
    }

    /// Its size in sectors of 512 bytes, whatever the device's own size of sector; 0 if it is gone.
    pub fn sectors(&self, root: &Root) -> u64 {
        self.attribute(root, "size").unwrap_or(0)
    }

    /// Where a partition begins on its disk, in sectors of 512 bytes; 0 for a disk.
    pub fn first_sector(&self, root: &Root) -> u64 {
        self.attribute(root, "start").unwrap_or(0)
    }

    /// Its number on its disk, if it is a partition.
    pub fn partition_number(&self, root: &Root) -> Option<u32> {
        self.attribute(root, "partition")
    }

    /// The disk that this is a partition of.
    pub fn disk(&self, root: &Root) -> Option<Self> {
        if !self.is_partition(root) {
            return None;
        }
        Self::named(root.join(self.sys("")).canonicalize().ok()?.parent()?)
    }

    /// Whether it is a partition, and not a whole disk.
    pub fn is_partition(&self, root: &Root) -> bool {
        root.exists(self.sys("partition"))
    }

    /// The size in bytes of the disk's logical sectors.
    pub fn sector_size(&self, root: &Root) -> u64 {
        self.attribute(root, "queue/logical_block_size").unwrap_or(512)
    }

    /// The partitions that the kernel knows of.
    pub fn partitions(&self, root: &Root) -> Vec<Self> {
        let entries = root.list(self.sys("")).into_iter().filter(|entry| root.exists(entry.join("partition")));
        let mut partitions: Vec<_> = entries.filter_map(|entry| Self::named(&entry)).collect();
        partitions.sort_by_key(|partition| partition.partition_number(root));
        partitions
    }

    /// Why this disk must not be used for data, if so.
    pub fn reserved_as(&self, root: &Root) -> Option<&'static str> {
        let by_link = RESERVED_LINKS.iter().find(|(link, _)| Self::at(root, Path::new(link)).as_ref() == Some(self));
        if let Some((_, role)) = by_link {
            return Some(role);
        }
        let is_local = root.text(self.sys("device/model")).is_some_and(|model| model.contains("NVMe Direct Disk"));
        is_local.then_some("temporary local disk")
    }

    /// Whether LVM, RAID or encryption is built on it.
    pub fn has_holders(&self, root: &Root) -> bool {
        !root.list(self.sys("holders")).is_empty()
    }

    /// What `blkid` recognises on it.
    ///
    /// Finding nothing does not show that the device is blank: `blkid` says the same when it cannot read.
    pub async fn probe(&self, system: &System) -> Result<Signatures> {
        let probe = Command::new("blkid").args(["-p", "-o", "export"]).arg(self.node());
        let output = system.output(&probe).await?;
        let found_nothing = output.code == Some(2) && output.stderr.trim().is_empty();
        if !output.success() && !found_nothing {
            return Err(probe.failure(&output).context(format!("cannot determine what is on {self}")));
        }
        let get = |name: &str| {
            output.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
        };
        Ok(Signatures {
            table: get("PTTYPE"),
            table_id: get("PTUUID"),
            kind: get("TYPE"),
            is_filesystem: get("USAGE").is_some_and(|usage| usage == "filesystem"),
            uuid: get("UUID"),
            label: get("LABEL"),
        })
    }

    /// Whether the device looks blank when read. `has_table` leaves out the two ends, where a partition table lies.
    pub fn reads_as_zeros(&self, has_table: bool) -> Result<bool> {
        let margin = if has_table { MIB } else { 0 };
        let read = || reads_as_zeros(&mut File::open(self.node())?, margin);
        read().with_context(|| format!("cannot tell whether {self} is blank"))
    }

    /// Fails transiently until udev has made the node, and for a node that is some other device's.
    pub fn require_node(&self, root: &Root) -> Result<()> {
        match Self::at(root, &self.node()) {
            Some(found) if found == *self => Ok(()),
            _ => Err(Error::new(format!("{self} has not appeared")).transient()),
        }
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "/dev/{}", self.0)
    }
}

/// Looks wherever a file system leaves traces, even after its first sectors were wiped: both ends,
/// ext4's first spare superblock with and without a partition before it, and spots all over.
fn reads_as_zeros(device: &mut File, margin: u64) -> std::io::Result<bool> {
    const SPOTS: u64 = 32;
    let end = device.seek(SeekFrom::End(0))?.saturating_sub(margin);
    let head = (0..8).map(|index| margin + index * MIB);
    let spots = (1..SPOTS).map(|index| end / SPOTS * index / MIB * MIB);
    let mut buffer = vec![0; MIB as usize];
    for offset in head.chain([128 * MIB, 129 * MIB, end.saturating_sub(MIB)]).chain(spots) {
        if (margin..end).contains(&offset) {
            let part = &mut buffer[..MIB.min(end - offset) as usize];
            device.read_exact_at(part, offset)?;
            if part.iter().any(|&byte| byte != 0) {
                return Ok(false);
            }
        }
    }
    Ok(end > margin)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// Adds a disk to a made-up sysfs, with `files` relative to its device directory.
    fn add_disk(root: &Root, name: &str, device: &str, files: &[(&str, &str)]) {
        let device = root.join("/sys/devices").join(device);
        let disk = device.join(name);
        for directory in [&disk, &root.join("/sys/block"), &root.join("/sys/class/block")] {
            std::fs::create_dir_all(directory).unwrap();
        }
        symlink(&device, disk.join("device")).unwrap();
        symlink(&disk, root.join("/sys/block").join(name)).unwrap();
        symlink(&disk, root.join("/sys/class/block").join(name)).unwrap();
        for (file, text) in files {
            std::fs::write(device.join(file), format!("{text}\n")).unwrap();
        }
    }

    #[test]
    fn a_scsi_lun_counts_only_on_the_data_controller() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        let (system, data) = ("{f8b3781a-1e82-4818-a1c3-63d806ec15bb}", format!("{{{SCSI_DATA_CONTROLLER}}}"));
        add_disk(&root, "sda", "a/host0/0:0:0:0", &[("../../device_id", system)]);
        add_disk(&root, "sdb", "a/host0/0:0:0:1", &[]);
        add_disk(&root, "sdc", "b/host1/1:0:0:2", &[("../../device_id", &data)]);
        add_disk(&root, "sdd", "b/host1/1:0:0:0", &[]);
        assert_eq!(Device::by_lun(&root, 0), Some(Device("sdd".into())));
        assert_eq!(Device::by_lun(&root, 1), None);
    }

    #[test]
    fn an_nvme_lun_is_a_remote_namespace_and_never_the_scratch_disk() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        add_disk(&root, "nvme0n2", "nvme0", &[("model", "Microsoft NVMe Direct Disk v2"), ("nvme0n2/nsid", "2")]);
        add_disk(&root, "nvme1n1", "nvme1", &[("model", "MSFT NVMe Accelerator v1.0   "), ("nvme1n1/nsid", "1")]);
        assert_eq!(Device::by_lun(&root, 0), None);
        add_disk(&root, "nvme1n7", "nvme1", &[("nvme1n7/nsid", "2")]);
        assert_eq!(Device::by_lun(&root, 0), Some(Device("nvme1n7".into())));
        assert_eq!(Device("nvme0n2".into()).reserved_as(&root), Some("temporary local disk"));
    }

    #[test]
    fn one_byte_where_file_systems_leave_traces_is_not_blank() {
        for (offset, margin, blank) in
            [(0, 0, false), (0, MIB, true), (MIB, MIB, false), (129 * MIB + 56, 0, false), (1024 * MIB - 1, 0, false)]
        {
            let mut disk = tempfile::tempfile().unwrap();
            disk.set_len(1024 * MIB).unwrap();
            disk.write_all_at(&[1], offset).unwrap();
            assert_eq!(reads_as_zeros(&mut disk, margin).unwrap(), blank, "offset {offset}, margin {margin}");
        }
        assert!(!reads_as_zeros(&mut tempfile::tempfile().unwrap(), 0).unwrap(), "no medium proves nothing");
    }

    #[test]
    fn the_resource_disk_is_the_second_on_the_system_controller() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        add_disk(&root, "sda", "b/host1/1:0:0:1", &[("../../device_id", SCSI_DATA_CONTROLLER)]);
        add_disk(&root, "sdb", "a/host0/0:0:0:0", &[("../../device_id", "{f8b3781a-1e82-4818-a1c3-63d806ec15bb}")]);
        assert_eq!(Device::resource_disk(&root), None);
        add_disk(&root, "sdc", "a/host0/0:0:0:1", &[]);
        assert_eq!(Device::resource_disk(&root), Some(Device("sdc".into())));
    }

    #[tokio::test]
    async fn blkid_finds_nothing_only_if_it_has_no_complaint() {
        let fakes = crate::sys::fake::FakeSystem::default();
        let system = fakes.system();
        let disk = Device("sdc".into());
        fakes.programs.fails("blkid", 2, "");
        assert_eq!(disk.probe(&system).await.unwrap().kind, None);
        fakes.programs.fails("blkid", 2, "error: /dev/sdc: Input/output error");
        assert!(disk.probe(&system).await.is_err());
        // It exits 8 for signatures that contradict each other.
        fakes.programs.fails("blkid", 8, "");
        assert!(disk.probe(&system).await.is_err());
    }
}
