//! Nodes that kubeadm built. nodeboot saves no config for them: each command reads the node off its disk.
//!
//! kubeadm stays the owner of their files. Only certificates and kubeconfigs are ever written, and as kubeadm would.

pub mod checks;
pub mod credentials;
#[cfg(test)]
mod etcd_tests;
mod kubeconfig;
mod kubelet;
pub mod node;
pub mod paths;
pub mod pod;
pub mod steps;
#[cfg(test)]
pub mod testing;

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::component::kubelet::unit::KUBELET;
use crate::error::{Error, Result};
use crate::facts;
use crate::spec::node::Node;
use crate::spec::paths::{KUBELET_CONFIG, manifest};
use crate::sys::root::Root;
use crate::sys::systemd::files::UnitFiles;

/// Fails on a node of kubeadm's. It is for every command that would give the machine a config, or needs one.
pub fn refuse_takeover(root: &Root) -> Result<()> {
    if !facts::is_kubeadms(root) {
        return Ok(());
    }
    Err(Error::input("kubeadm has built this node, and nodeboot does not take it over").remedy(
        "`nodeboot doctor`, `repair`, `logs`, `certs` and `etcd` work on it as it is. Use kubeadm for any other \
         change. To hand the machine over to nodeboot, drain it and run `kubeadm reset` first.",
    ))
}

/// The files that are the node's own, as those of its plan are on a node of ours.
pub fn own_paths(root: &Root, node: &Node) -> BTreeSet<PathBuf> {
    let mut own = credentials::paths(root, node);
    own.extend([node::kubelet_kubeconfig(&node.spec), paths::KUBEADM_FLAGS.into(), KUBELET_CONFIG.into()]);
    own.extend(UnitFiles::find(root, KUBELET, &[]).drop_ins.into_iter().filter(|path| path.ends_with(paths::DROP_IN)));
    if node.is_master() {
        own.extend(pod::CONTROL_PLANE.into_iter().chain(node.etcd_member().map(|_| pod::ETCD)).map(manifest));
    }
    own
}
