//! What earlier runs have left on the machine.

use std::path::PathBuf;

use serde_json::Value;

use crate::sys::root::Root;
use crate::sys::store::state;

/// The file that a provisioning, ours or aks-engine's, leaves when it has run to its end.
pub const PROVISIONED_MARKER: &str = "/opt/azure/containers/provision.complete";
/// The file by which a package asks for a reboot.
pub const REBOOT_MARKER: &str = "/var/run/reboot-required";
/// The environment file that gives services the HTTP proxy.
pub const PROXY_ENVIRONMENT: &str = "/etc/default/nodeboot-proxy";
/// The directory of containerd's settings for each registry.
pub const REGISTRY_HOSTS: &str = "/etc/containerd/certs.d";
/// The first line of a file that nodeboot may later remove.
pub const OWN_FILE: &str = "# Written by nodeboot.";

/// The file in which kubeadm keeps the kubelet's flags.
pub const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
/// The kubelet's kubeconfig on a node of kubeadm's.
pub const KUBEADM_KUBELET_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
/// Files of which a provisioned node has at least one, and a captured image none.
const NODE_CREDENTIALS: [&str; 3] = [
    "/etc/kubernetes/certs/client.key",
    "/etc/kubernetes/certs/kubeletserver.key",
    "/var/lib/kubelet/bootstrap-kubeconfig",
];

/// What earlier runs have left.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub lifecycle: Lifecycle,
    pub has_saved_config: bool,
    pub saved_as_master: bool,
    /// The mirror settings that nodeboot has written for containerd.
    pub own_mirror_files: Vec<PathBuf>,
    /// The static pods' manifests.
    pub manifests: Vec<PathBuf>,
    /// The mount points for which the saved config names options.
    pub mounts_with_options: Vec<PathBuf>,
}

/// How far the machine has come as a node.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Lifecycle {
    /// No provisioning has run to its end here.
    #[default]
    Blank,
    /// The same, but it has run pods. Only maintenance tells this apart: whatever has become of a node's marker, a
    /// repair is no time for a first boot's upgrades and reboot.
    Interrupted,
    /// Provisioning, ours or another tool's, has run to its end here.
    InService,
}

impl History {
    pub(super) fn gather(root: &Root, is_maintenance: bool) -> Self {
        let lifecycle = if is_provisioned(root) {
            Lifecycle::InService
        } else if is_maintenance && has_run_pods(root) {
            Lifecycle::Interrupted
        } else {
            Lifecycle::Blank
        };
        // A damaged config counts as none, so that a run with a new input can replace it.
        let saved = state::load::<Value>(root, state::CONFIG).ok().flatten().unwrap_or_default();
        let mirror_files = root.list(REGISTRY_HOSTS).into_iter().map(|directory| directory.join("hosts.toml"));
        let is_ours = |path: &PathBuf| root.text(path).is_some_and(|text| text.starts_with(OWN_FILE));
        Self {
            lifecycle,
            has_saved_config: !saved.is_null(),
            saved_as_master: saved["role"] == "master",
            own_mirror_files: mirror_files.filter(is_ours).collect(),
            manifests: root.list("/etc/kubernetes/manifests"),
            mounts_with_options: mounts_with_options(&saved),
        }
    }
}

fn mounts_with_options(saved: &Value) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for (list, options) in [("disks", "mountOptions"), ("mounts", "options")] {
        for entry in saved[list].as_array().into_iter().flatten().filter(|entry| entry[options].is_string()) {
            paths.extend(entry["mountPoint"].as_str().map(PathBuf::from));
        }
    }
    paths
}

/// Whether a provisioning has run to its end on this very machine.
///
/// A captured image may hold the marker, but neither the node's key nor its config.
pub fn is_provisioned(root: &Root) -> bool {
    has_marker(root) || is_kubeadms(root)
}

/// Whether kubeadm has made this machine a node. Either of its files will do, for the other may be what is lost.
pub fn is_kubeadms(root: &Root) -> bool {
    let has_its_files = root.exists(KUBEADM_FLAGS) || root.exists(KUBEADM_KUBELET_KUBECONFIG);
    has_its_files && !root.exists(state::path(state::CONFIG)) && !has_marker(root)
}

fn has_marker(root: &Root) -> bool {
    let has_credential = NODE_CREDENTIALS.iter().any(|path| root.exists(path));
    let has_run = root.exists(state::path(state::CONFIG)) && has_run_pods(root);
    root.exists(PROVISIONED_MARKER) && (has_credential || has_run)
}

/// Whether this machine is or has been at work as a node, even if no provisioning has run to its end.
pub fn has_served(root: &Root) -> bool {
    is_provisioned(root) || (root.exists(state::path(state::CONFIG)) && has_run_pods(root))
}

/// Whether a kubelet has ever started here.
fn has_run_pods(root: &Root) -> bool {
    root.exists("/var/lib/kubelet/pods")
}

/// Whether a reboot is coming. On a node in service, routine upgrades leave the marker too, and nobody acts on it.
pub fn is_about_to_reboot(root: &Root) -> bool {
    root.exists(REBOOT_MARKER) && (!is_provisioned(root) || root.exists("/run/systemd/shutdown/scheduled"))
}
