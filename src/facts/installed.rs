//! What the image, the platform or an operator has put on the machine.

use std::path::{Path, PathBuf};

use crate::sys::packages::apt;
use crate::sys::root::Root;
use crate::sys::system::System;
use crate::sys::{accounts, cloud_init};
use crate::x509::Certificate;

/// The program that gives the kubelet its login to Azure's registries.
pub const ACR_PROVIDER: &str = "/var/lib/kubelet/credential-provider/azure-acr-credential-provider";

/// Where waagent puts the certificates of the goal state.
pub const WAAGENT_BUNDLE: &str = "/var/lib/waagent/Certificates.pem";

/// The script behind the health monitors of release 1.
pub const MONITOR_SCRIPT: &str = "/opt/nodeboot/monitor.sh";

/// The file that marks an image as holding all that aks-engine's nodes need. Its own images have it, and ours.
pub const IMAGE_MARKER: &str = "/opt/azure/vhd-install.complete";
/// Where an image that `bake` made lists what it holds.
pub const IMAGE_MANIFEST: &str = "/opt/nodeboot/image.json";

/// What the image, the platform or an operator has put on the machine.
#[derive(Clone, Debug, Default)]
pub struct Installed {
    /// The home of the config's admin user, if that user exists.
    pub admin_home: Option<PathBuf>,
    /// The machine is from an image that was made for nodes, by `bake` or by aks-engine.
    pub is_baked: bool,
    /// That image is one of `bake`'s.
    pub is_baked_by_us: bool,
    pub runs_docker: bool,
    pub has_cloud_init: bool,
    /// The image asks that no partition be grown.
    pub has_growroot_disabled: bool,
    pub has_locales: bool,
    pub has_chrony: bool,
    pub has_timesyncd: bool,
    /// systemd-resolved is installed, whether or not it runs.
    pub has_resolved: bool,
    pub has_acr_provider: bool,
    /// nodeboot came from its `.deb` or `.rpm`.
    pub has_own_package: bool,
    /// Release 1 has made this node, and `nodeboot watch` has yet to take over from its scripts.
    pub has_shell_monitors: bool,
    /// The files that list apt's sources.
    pub apt_lists: Vec<PathBuf>,
    /// NVIDIA's package files, which aks-engine's images hold.
    pub baked_gpu_packages: Vec<PathBuf>,
    /// The CAs among the certificates that the platform gave this VM.
    pub platform_cas: Vec<Certificate>,
}

impl Installed {
    /// All but what matters only to a node.
    pub(super) fn gather(root: &Root) -> Self {
        Self {
            admin_home: None,
            has_acr_provider: false,
            is_baked: root.exists(IMAGE_MARKER) || root.exists(IMAGE_MANIFEST),
            is_baked_by_us: root.exists(IMAGE_MANIFEST),
            runs_docker: root.exists("/run/docker.pid"),
            has_cloud_init: cloud_init::is_present(root),
            has_growroot_disabled: root.exists("/etc/growroot-disabled"),
            has_locales: root.exists("/usr/sbin/locale-gen"),
            has_chrony: root.exists("/usr/sbin/chronyd"),
            has_timesyncd: root.exists("/lib/systemd/systemd-timesyncd"),
            has_resolved: root.exists("/lib/systemd/systemd-resolved"),
            has_own_package: root.exists("/usr/lib/systemd/system/nodeboot-final.service"),
            has_shell_monitors: root.exists(MONITOR_SCRIPT),
            apt_lists: apt::lists(root),
            baked_gpu_packages: root.list("/root/aptcache").into_iter().filter(|path| is_gpu_package(path)).collect(),
            platform_cas: platform_cas(root),
        }
    }

    pub(super) fn of_node(root: &Root, system: &System, admin_user: Option<&str>) -> Self {
        Self {
            admin_home: admin_user.and_then(|name| accounts::user(root, name)).map(|user| user.home),
            has_acr_provider: system.find(root.join(ACR_PROVIDER)).is_some(),
            ..Self::gather(root)
        }
    }
}

fn is_gpu_package(path: &Path) -> bool {
    path.to_str().is_some_and(|path| path.contains("nvidia") && path.ends_with(".deb"))
}

fn platform_cas(root: &Root) -> Vec<Certificate> {
    // waagent's bundle also holds private keys and the VM's own certificates.
    let Some(bundle) = root.text(WAAGENT_BUNDLE) else { return Vec::new() };
    Certificate::all_in(&bundle).into_iter().filter(|cert| cert.is_authority).collect()
}
