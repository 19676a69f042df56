//! The disks, file systems, mounts and swap of a first boot.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::spec::DiskAddress;

/// The type of swap space, where a file system's would stand.
pub const SWAP: &str = "swap";

/// A partition table.
#[derive(Clone)]
pub struct Table {
    pub is_gpt: bool,
    /// Each partition's share in percent, and its type.
    pub partitions: Vec<(u8, Option<String>)>,
}

/// The partition table for a blank disk.
#[derive(Clone)]
pub struct Layout {
    pub disk: DiskAddress,
    pub table: Table,
}

/// A disk, or one of its partitions.
#[derive(Clone, PartialEq)]
pub struct Volume {
    pub disk: DiskAddress,
    pub partition: Partition,
}

impl fmt::Display for Volume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.partition {
            Partition::Number(number) => write!(f, "{}.{number}", self.disk),
            Partition::Whole | Partition::Any => write!(f, "{}", self.disk),
        }
    }
}

/// Which part of a disk is meant.
#[derive(Clone, Copy, PartialEq)]
pub enum Partition {
    Whole,
    Number(u32),
    /// The first that will do, or the whole disk if it has none.
    Any,
}

/// A filesystem to make on a blank volume.
#[derive(Clone)]
pub struct Filesystem {
    pub volume: Volume,
    pub kind: String,
    pub label: Option<String>,
    pub options: Vec<String>,
}

/// A line for fstab.
#[derive(Clone)]
pub struct MountLine {
    /// As it goes into fstab, unless `volume` turns out to mean a partition.
    pub source: String,
    pub volume: Option<Volume>,
    pub path: PathBuf,
    pub filesystem: String,
    pub options: String,
    pub pass: u8,
    /// The user data itself says `nofail`, so a missing device is only a warning.
    pub is_optional: bool,
}

/// Azure's resource disk.
#[derive(Clone)]
pub struct Scratch {
    /// With none, the disk keeps the one partition that it comes with.
    pub table: Option<Table>,
    /// Partition 1 comes first. The others are there only with a table.
    pub partitions: Vec<ScratchPartition>,
    /// A mount names it by a label or an alias, which the first release did not follow.
    pub is_named_indirectly: bool,
}

/// What one partition of the resource disk holds.
#[derive(Clone)]
pub struct ScratchPartition {
    pub number: u32,
    pub filesystem: String,
    pub label: Option<String>,
    pub mkfs_options: Vec<String>,
    pub mount: Option<ScratchMount>,
}

/// Where a partition of the resource disk is mounted. The path of swap is `none`.
#[derive(Clone)]
pub struct ScratchMount {
    pub path: PathBuf,
    pub options: Option<String>,
}

impl ScratchPartition {
    /// A partition with ext4, which is not mounted.
    pub fn new(number: u32) -> Self {
        Self { number, filesystem: "ext4".into(), label: None, mkfs_options: Vec::new(), mount: None }
    }
}

impl Scratch {
    /// Where the first partition is mounted unless the user data says otherwise.
    pub const MOUNT_POINT: &str = "/mnt";

    /// Whether `path` lies on one of its file systems.
    pub fn holds(&self, path: &Path) -> bool {
        self.partitions
            .iter()
            .filter_map(|partition| partition.mount.as_ref())
            .any(|mount| path.starts_with(&mount.path))
    }
}

impl Default for Scratch {
    fn default() -> Self {
        let mount = Some(ScratchMount { path: Self::MOUNT_POINT.into(), options: None });
        Self {
            table: None,
            partitions: vec![ScratchPartition { mount, ..ScratchPartition::new(1) }],
            is_named_indirectly: false,
        }
    }
}

/// A file to make and use as swap.
#[derive(Clone)]
pub struct SwapFile {
    pub path: PathBuf,
    pub size: SwapSize,
}

/// The size of a swap file, in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SwapSize {
    Exactly(u64),
    /// It follows from the memory and the free space.
    Auto {
        limit: Option<u64>,
    },
}

/// What is grown when its disk has room.
#[derive(Clone)]
pub struct Growth {
    /// Each is a mount point or a device.
    pub partitions: Vec<PathBuf>,
    /// Partitions are grown even if `/etc/growroot-disabled` exists.
    pub ignores_marker: bool,
    pub grows_root_filesystem: bool,
}

impl Default for Growth {
    fn default() -> Self {
        Self { partitions: vec!["/".into()], ignores_marker: false, grows_root_filesystem: true }
    }
}
