//! Where kubeadm keeps things, unless a flag says otherwise.

use std::path::{Path, PathBuf};

pub use crate::facts::{KUBEADM_FLAGS, KUBEADM_KUBELET_KUBECONFIG as KUBELET_KUBECONFIG};
use crate::spec::paths::KUBEADM_PKI;

/// The kubeconfig that only the first master has, and that operators are told to move away.
pub const SUPER_ADMIN_KUBECONFIG: &str = "/etc/kubernetes/super-admin.conf";
/// The kubeconfig with the token, which is there only while the node joins.
pub const BOOTSTRAP_KUBECONFIG: &str = "/etc/kubernetes/bootstrap-kubelet.conf";
/// The drop-in by which the kubelet gets its kubeconfigs and flags.
pub const DROP_IN: &str = "10-kubeadm.conf";

/// A file in the directory of certificates, such as `etcd/ca.crt`.
pub fn pki(name: &str) -> PathBuf {
    Path::new(KUBEADM_PKI).join(name)
}
