//! The kubelet's flags and config file.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::facts::{Facts, RESOLVED_UPSTREAM};
use crate::spec::Capability;
use crate::spec::catalogue::Components;
use crate::spec::document::overlay;
use crate::spec::{Etcd, Kubelet, NetworkPlugin, RuntimeName, Spec, Version, paths};

/// Sets the config fields, flags and labels of a kubelet that nodeboot configures itself.
pub fn set(spec: &mut Spec, facts: &Facts, version: &Version, components: &Components) {
    let mut fields = config_fields(spec, facts, version, components);
    overlay(&mut fields, spec.kubelet.config.clone().into());
    if let Value::Object(fields) = fields {
        spec.kubelet.config = fields;
    }
    set_identity_flags(spec, facts);
    set_runtime_flags(spec, version, components);
    if spec.is_master() {
        spec.kubelet.labels.set_default("node.kubernetes.io/exclude-from-external-load-balancers", "true");
    }
}

/// Gives pods the machine's own `resolv.conf`, where the input names systemd-resolved's and the image has no such service.
///
/// aks-engine names that file for every Ubuntu, and so for any image that stands in for one. No pod starts without it.
pub fn replace_absent_resolver(spec: &mut Spec, facts: &Facts) {
    let is_absent = facts.is_the_node && !facts.installed.has_resolved && !facts.network.has_resolved;
    if is_absent && spec.kubelet.flags.value("resolv-conf") == Some(RESOLVED_UPSTREAM) {
        spec.kubelet.flags.insert("resolv-conf".into(), "/etc/resolv.conf".into());
    }
}

fn config_fields(spec: &Spec, facts: &Facts, version: &Version, components: &Components) -> Value {
    let mut fields = json!({
        "authentication": {"anonymous": {"enabled": false}, "x509": {"clientCAFile": paths::cert("ca")}},
        "clusterDNS": spec.network.dns_ip().as_slice(),
        "clusterDomain": spec.network.domain(),
        "containerLogMaxFiles": 5,
        "containerLogMaxSize": "50Mi",
        "imageGCHighThresholdPercent": components.default("image-gc-high-threshold").parse::<u8>().ok(),
        "imageGCLowThresholdPercent": components.default("image-gc-low-threshold").parse::<u8>().ok(),
        "nodeStatusUpdateFrequency": components.default("node-status-update-frequency"),
        "rotateCertificates": spec.asks_for_certificate(),
        "staticPodPath": paths::MANIFESTS,
    });
    if spec.has(Capability::Hardening) {
        // These are the kubelet's own defaults, which an audit looks for in this form.
        let rotates = spec.asks_for_certificate().then_some(true);
        overlay(&mut fields, json!({"authorization": {"mode": "Webhook"}, "rotateCertificates": rotates}));
    }
    if spec.has_signed_kubelets() {
        fields["serverTLSBootstrap"] = true.into();
    } else if !spec.kubelet.asks_for_serving_certificate() {
        fields["tlsCertFile"] = json!(paths::cert("kubeletserver"));
        fields["tlsPrivateKeyFile"] = json!(paths::key("kubeletserver"));
    }
    if facts.network.has_resolved {
        // Pods cannot reach the stub on 127.0.0.53, and CoreDNS would forward to itself.
        fields["resolvConf"] = RESOLVED_UPSTREAM.into();
    }
    if facts.os.has_cgroup_v1 && version.is_at_least(1, 35) {
        fields["failCgroupV1"] = false.into();
    }
    if spec.network.plugin == NetworkPlugin::Azure {
        // Each pod takes one of the NIC's addresses.
        fields["maxPods"] = 30.into();
    }
    fields
}

fn set_identity_flags(spec: &mut Spec, facts: &Facts) {
    let name = spec.node_name(&facts.network.hostname);
    spec.kubelet.flags.set_default("hostname-override", name);
    spec.kubelet.flags.set_default("kubeconfig", paths::KUBELET_KUBECONFIG);
    if spec.asks_for_certificate() {
        spec.kubelet.flags.set_default("bootstrap-kubeconfig", paths::BOOTSTRAP_KUBECONFIG);
    }
    if let Some(both) = dual_stack_addresses(spec, facts) {
        spec.kubelet.flags.set_default("node-ip", both);
    }
    if let Some(address) = spec.node.ip.or(spec.etcd.as_ref().and_then(Etcd::address)) {
        spec.kubelet.flags.set_default("node-ip", address);
    }
}

/// The node's address of each family, if it has pods of both. With no cloud, a kubelet finds only one by itself, and
/// the routes to its other pods would have nowhere to lead.
fn dual_stack_addresses(spec: &Spec, facts: &Facts) -> Option<String> {
    let has_cloud = spec.azure.is_some() || spec.gce.is_some();
    let is_dual_stack = spec.network.pods().0.len() > 1 && !spec.kubernetes.is_before(21);
    if has_cloud || !is_dual_stack || !spec.has(Capability::InterfaceSettings) {
        return None;
    }
    let first = spec.node.ip.or(spec.etcd.as_ref().and_then(Etcd::address)).or(facts.network.address)?;
    let second = facts.network.interface.ipv6?;
    first.is_ipv4().then(|| format!("{first},{second}"))
}

fn set_runtime_flags(spec: &mut Spec, version: &Version, components: &Components) {
    let flags = &mut spec.kubelet.flags;
    let has_dockershim = !version.is_at_least(1, 24);
    if spec.runtime.name == RuntimeName::Docker && has_dockershim {
        flags.set_default("network-plugin", if spec.network.is_bridged() { "kubenet" } else { "cni" });
        // The pod network's own rule does the masquerading.
        flags.set_default("non-masquerade-cidr", "0.0.0.0/0");
    } else {
        flags.set_default("container-runtime-endpoint", "unix:///run/containerd/containerd.sock");
        if has_dockershim {
            flags.set_default("container-runtime", "remote");
        }
    }
    // Later kubelets learn from the runtime which image they must not collect.
    if !version.is_at_least(1, 29) {
        flags.set_default("pod-infra-container-image", components.image("pause"));
    }
}

/// Turns the settings that have a place of their own in a config into flags, whoever made the other flags.
pub fn merge_settings_into_flags(spec: &mut Spec) {
    let kubelet = &mut spec.kubelet;
    if let Some(driver) = spec.runtime.cgroup_driver {
        kubelet.config.entry("cgroupDriver").or_insert(driver.name().into());
    }
    for (flag, value) in [
        ("register-with-taints", distinct_taints(kubelet).join(",")),
        ("kube-reserved", kubelet.reserved.kube.joined()),
        ("system-reserved", kubelet.reserved.system.joined()),
    ] {
        if !value.is_empty() {
            kubelet.flags.insert(flag.into(), value);
        }
    }
    if let Some(gates) = spec.kubernetes.gates_over(&kubelet.flags) {
        kubelet.flags.insert("feature-gates".into(), gates);
    }
    if !kubelet.config.is_empty() {
        kubelet.flags.set_default("config", paths::KUBELET_CONFIG);
    }
}

/// The flag's taints and then the setting's. The kubelet refuses two of one key and effect, so the first stands.
fn distinct_taints(kubelet: &Kubelet) -> Vec<&str> {
    let from_flag = kubelet.flags.value("register-with-taints").unwrap_or_default().split_terminator(',');
    let mut seen = BTreeSet::new();
    let mut taints = Vec::new();
    for taint in from_flag.chain(kubelet.taints.iter().map(String::as_str)) {
        let key = taint.split(['=', ':']).next();
        let effect = taint.rsplit(':').next();
        if seen.insert((key, effect)) {
            taints.push(taint);
        }
    }
    taints
}
