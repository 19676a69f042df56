//! kube-proxy: a static pod where the node has a token for it, and otherwise the cluster's DaemonSet.

use std::path::{Path, PathBuf};

use super::host_paths::{self, HostPaths};
use super::probes;
use super::static_pod::{Pod, Program, XTABLES_LOCK};
use crate::secret::Redactor;
use crate::spec::node::Node;
use crate::spec::paths::{ADDONS, KUBE_PROXY_KUBECONFIG};
use crate::spec::{Addon, Capability, Client, NetworkPlugin, Pairs, ProxyMode, sensitivity};

/// Whether this node runs it as a static pod.
pub fn is_static(node: &Node) -> bool {
    node.has(Capability::StaticPods) && node.spec.cluster.token_of(Client::KubeProxy).is_some()
}

/// Whether this node is a master that applies nodeboot's own DaemonSet for it.
pub fn is_own_daemon_set(node: &Node) -> bool {
    let is_built_in = node.spec.addons.get("kube-proxy").is_none_or(|addon| matches!(addon, Addon::Switch(true)));
    node.is_master() && node.has(Capability::BuiltInAddons) && !is_static(node) && is_built_in
}

/// The image of that DaemonSet, with the add-on's file.
pub fn daemon_set_image(node: &Node) -> Option<(String, PathBuf)> {
    is_own_daemon_set(node).then(|| (program(node, &[]).image, Path::new(ADDONS).join("kube-proxy.yaml")))
}

/// Its image and command line. The spec's flags win over `defaults`.
pub fn program(node: &Node, defaults: &[(&str, &str)]) -> Program {
    let spec = &node.spec;
    let mut flags = spec.kube_proxy.flags.clone();
    for (flag, value) in defaults {
        flags.set_default(flag, value);
    }
    let mode = match spec.kube_proxy.mode {
        ProxyMode::Iptables => "iptables",
        ProxyMode::Ipvs => "ipvs",
        ProxyMode::Nftables => "nftables",
    };
    flags.set_default("proxy-mode", mode);
    if spec.network.plugin != NetworkPlugin::Azure || spec.network.pod_cidr.is_some() {
        flags.set_default("cluster-cidr", spec.network.pods());
    }
    if let Some(gates) = spec.kubernetes.gates_over(&flags) {
        flags.insert("feature-gates".into(), gates);
    }
    Program::new(node, "kube-proxy", &flags)
}

/// Its static pod.
pub fn pod(node: &Node, known: &Redactor) -> Pod {
    let program = program(node, &[("hostname-override", &node.name), ("kubeconfig", KUBE_PROXY_KUBECONFIG)]);
    let mounts = [(KUBE_PROXY_KUBECONFIG, false), ("/lib/modules", false), (XTABLES_LOCK, true)];
    let earlier_mounts: HostPaths = mounts.map(|(path, is_writable)| (path.into(), is_writable)).into();
    let flags = &node.spec.kube_proxy.flags;
    let mut mounts = host_paths::named_by(flags);
    mounts.extend(earlier_mounts.clone());
    let sensitivity = sensitivity::of_flags(flags, known);
    let (name, probes) = ("kube-proxy", probes::of(node, "kube-proxy", flags));
    Pod { name, program, mounts, earlier_mounts, environment: Pairs::default(), probes, sensitivity }
}
