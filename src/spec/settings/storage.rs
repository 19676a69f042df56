//! Disks and mounts.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::paths;

/// A disk that is formatted if it is blank and adopted if it is not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Disk {
    /// The disk's LUN, or the path of its device.
    pub device: DiskAddress,
    /// The file system that a blank disk is given, such as `ext4`.
    pub filesystem: String,
    /// The label of that file system.
    pub label: Option<String>,
    /// Further arguments for `mkfs`.
    #[serde(default)]
    pub mkfs_options: Vec<String>,
    /// Where the disk is mounted. With none, it is not mounted.
    pub mount_point: Option<PathBuf>,
    /// The mount's options. By default `defaults,nofail`.
    pub mount_options: Option<String>,
}

impl Disk {
    /// The disk for etcd's data as aks-engine sets it up, at LUN 0.
    pub fn for_etcd() -> Self {
        Self {
            device: DiskAddress::Lun(0),
            filesystem: "ext4".into(),
            label: Some("etcd_disk".into()),
            mkfs_options: vec!["-E".into(), "lazy_itable_init=1,lazy_journal_init=1".into()],
            mount_point: Some(paths::ETCD_DISK.into()),
            mount_options: None,
        }
    }
}

/// A LUN as a number, or the path of a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a LUN or the path of a device")]
pub enum DiskAddress {
    Lun(u32),
    Path(PathBuf),
}

impl fmt::Display for DiskAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lun(lun) => write!(f, "LUN {lun}"),
            Self::Path(path) => write!(f, "{}", path.display()),
        }
    }
}

/// A mount of something that nodeboot does not prepare.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Mount {
    /// What is mounted, as fstab names it.
    pub source: String,
    /// Where it is mounted.
    pub mount_point: PathBuf,
    /// The file system's type.
    pub filesystem: Option<String>,
    /// The mount's options. By default `defaults,nofail`.
    pub options: Option<String>,
}
