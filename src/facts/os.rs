//! The distribution and the running kernel.

use std::path::PathBuf;

use procfs_core::{FromBufRead, MountEntry};

use crate::sys::disk::fstab;
use crate::sys::root::Root;

/// The distribution and the running kernel. A text that the machine does not tell is empty.
#[derive(Clone, Debug, Default)]
pub struct Os {
    /// `ID` of os-release, such as `ubuntu`.
    pub id: String,
    /// `VERSION_ID`, such as `20.04`.
    pub version: String,
    /// `VERSION_CODENAME`, such as `focal`.
    pub codename: String,
    /// The running kernel's release.
    pub kernel: String,
    pub has_cgroup_v1: bool,
    pub has_bpf_mount: bool,
    /// Where anything is mounted now.
    pub mount_points: Vec<PathBuf>,
}

impl Os {
    /// What the machine at `root` tells.
    pub fn gather(root: &Root) -> Self {
        let release = root.text("/etc/os-release").unwrap_or_default();
        let field = |name: &str| {
            let value = release.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
            value.unwrap_or_default().trim_matches(['"', '\'']).to_owned()
        };
        Self {
            id: field("ID"),
            version: field("VERSION_ID"),
            codename: field("VERSION_CODENAME"),
            kernel: root.text("/proc/sys/kernel/osrelease").unwrap_or_default(),
            has_cgroup_v1: !root.exists("/sys/fs/cgroup/cgroup.controllers"),
            has_bpf_mount: has_bpf_mount(root),
            mount_points: fstab::mounted(root).unwrap_or_default().into_iter().map(|mount| mount.path).collect(),
        }
    }

    /// Whether it is Flatcar or its ancestor, which have a read-only `/usr` and no package manager.
    pub fn is_immutable(&self) -> bool {
        matches!(self.id.as_str(), "flatcar" | "coreos")
    }

    /// Where binaries go: `usual`, unless `/usr` is read-only.
    pub fn binary_directory(&self, usual: &str) -> PathBuf {
        PathBuf::from(if self.is_immutable() { "/opt/bin" } else { usual })
    }
}

fn has_bpf_mount(root: &Root) -> bool {
    let Some(table) = root.text("/proc/self/mounts") else { return false };
    // Line by line, so that one that cannot be parsed hides no other.
    let mut mounts = table.lines().filter_map(|line| Vec::<MountEntry>::from_buf_read(line.as_bytes()).ok()?.pop());
    mounts.any(|mount| mount.fs_file == "/sys/fs/bpf" && mount.fs_vfstype == "bpf")
}

/// The id that the kernel draws at each boot.
pub fn boot_id(root: &Root) -> Option<String> {
    root.text("/proc/sys/kernel/random/boot_id")
}
