//! Which network plugin goes with which policy, OS and version.

use crate::facts::Facts;
use crate::spec::{Addon, AzureCniMode, NetworkPlugin, NetworkPolicy, Problems, ProxyMode, Spec};

/// Checks the plugin, the policy and kube-proxy's mode.
pub fn check(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    let network = &spec.network;
    if let Some(policy) = network.policy {
        check_policy(policy, network.plugin, problems);
    }
    let is_azure_cni = network.plugin == NetworkPlugin::Azure;
    let needs_addon = network.policy.is_some() || !(is_azure_cni || network.plugin == NetworkPlugin::Kubenet);
    let has_addon = spec.addons.values().any(|addon| matches!(addon, Addon::Manifest(_)));
    if spec.is_built_in() && spec.is_master() && needs_addon && !has_addon {
        problems.warn("network", "nodeboot has no built-in manifest for this plugin or policy; add one under `addons`");
    }
    if spec.is_built_in() && is_azure_cni && spec.azure.is_none() {
        problems.error("network.plugin", "the azure plugin needs the `azure` settings; add them, or use kubenet");
    }
    if facts.os.is_immutable() && is_azure_cni && network.azure_cni.mode == Some(AzureCniMode::Bridge) {
        problems.error("network.azureCni.mode", "bridge does not work on Flatcar; use transparent");
    }
    if spec.kube_proxy.mode == ProxyMode::Nftables && spec.kubernetes.is_before(31) {
        problems.error("kubeProxy.mode", "nftables needs Kubernetes 1.31 or later; use iptables");
    }
    let is_dual_stack = network.pods().0.len() > 1 || network.services().0.len() > 1;
    let has_gate = spec.kubernetes.feature_gates.get("IPv6DualStack") == Some(&true);
    if is_dual_stack && spec.kubernetes.is_before(21) && !has_gate {
        problems.error(
            "network",
            "dual stack needs Kubernetes 1.21 or later, or 1.16 or later with the feature gate IPv6DualStack",
        );
    }
}

fn check_policy(policy: NetworkPolicy, plugin: NetworkPlugin, problems: &mut Problems) {
    use NetworkPlugin::{Antrea, Azure, Cilium, Kubenet, Other};
    let (fitting, fix): (&[NetworkPlugin], &str) = match policy {
        NetworkPolicy::Azure => (&[Azure], "azure"),
        NetworkPolicy::Calico => (&[Kubenet, Azure, Other], "kubenet or azure"),
        NetworkPolicy::Cilium => (&[Cilium], "cilium"),
        NetworkPolicy::Antrea => (&[Antrea, Azure], "antrea"),
    };
    if !fitting.contains(&plugin) {
        let cannot_work = policy == NetworkPolicy::Azure || plugin == Kubenet;
        let message = format!("{policy:?} is not compatible with the plugin {plugin:?}; use {fix}").to_lowercase();
        problems.report(cannot_work, "network.policy", message);
    }
}
