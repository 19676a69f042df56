//! Flags and feature gates that would stop a component of this version.

use crate::spec::catalogue::removed_in;
use crate::spec::{Pairs, Problems, Spec, Version, manifest, paths};

/// It has versions of its own, so Kubernetes' version says nothing of its gates and providers.
const CLOUD_CONTROLLER: &str = "cloud-controller-manager";

/// Checks the flags and gates of the kubelet, kube-proxy and the control plane.
pub fn check(spec: &Spec, problems: &mut Problems) {
    let Some(version) = &spec.kubernetes.version else { return };
    for gate in spec.kubernetes.feature_gates.keys() {
        check_gate("kubernetes.featureGates", gate, version, problems);
    }
    if let Some(gates) = spec.kubelet.config.get("featureGates").and_then(|gates| gates.as_object()) {
        for gate in gates.keys() {
            check_gate("kubelet.config.featureGates", gate, version, problems);
        }
    }

    let mut check_program = |program: &str, place: &str, flags: &Pairs| {
        check_flags(program, place, flags, version, problems);
        if program == CLOUD_CONTROLLER {
            return;
        }
        for gate in gate_names(flags) {
            // The common ones have been reported under their own setting.
            if !spec.kubernetes.feature_gates.contains_key(gate) {
                check_gate(place, gate, version, problems);
            }
        }
    };
    check_program("kubelet", "kubelet.flags", &spec.kubelet.flags);
    check_program("kube-proxy", "kubeProxy.flags", &spec.kube_proxy.flags);
    for (pod, field, overrides) in spec.control_plane.pods() {
        check_program(pod, &format!("controlPlane.{field}.flags"), &overrides.flags);
        let mut in_manifest = manifest::flags(spec, pod);
        in_manifest.retain(|flag, _| !overrides.flags.contains_key(flag));
        check_program(pod, &paths::manifest(pod).to_string_lossy(), &in_manifest);
    }
    check_admission(spec, version, problems);
}

/// The names in `--feature-gates`.
pub fn gate_names(flags: &Pairs) -> Vec<&str> {
    let Some(gates) = flags.value("feature-gates") else { return Vec::new() };
    let gates = gates.split(',').filter(|gate| !gate.is_empty());
    gates.map(|gate| gate.split_once('=').map_or(gate, |(name, _)| name).trim()).collect()
}

/// Reports the flags, and the values, that this version's program refuses.
pub fn check_flags(program: &str, place: &str, flags: &Pairs, version: &Version, problems: &mut Problems) {
    for flag in flags.keys() {
        if let Some(minor) = removed_in(program, flag)
            && version.minor >= minor
        {
            let message = format!(
                "{program} {version} has no --{flag}, which was removed in 1.{minor} or earlier; remove the flag"
            );
            problems.error(place, message);
        }
    }
    if flags.value("cloud-provider") == Some("azure") && version.is_at_least(1, 30) && program != CLOUD_CONTROLLER {
        problems
            .error(place, "Kubernetes 1.30 and later have no Azure provider in-tree; use --cloud-provider=external");
    }
    if flags.value("insecure-port").is_some_and(|port| port != "0") && (20..24).contains(&version.minor) {
        problems.error(place, "--insecure-port can only be 0 in Kubernetes 1.20 and later; remove the flag");
    }
}

/// Reports a feature gate that this version no longer has.
pub fn check_gate(place: &str, name: &str, version: &Version, problems: &mut Problems) {
    if let Some(minor) = removed_in("feature-gates", name)
        && version.minor >= minor
    {
        problems.error(
            place,
            format!("{version} has no feature gate {name}, which was removed in 1.{minor} or earlier; remove the gate"),
        );
    }
}

fn check_admission(spec: &Spec, version: &Version, problems: &mut Problems) {
    const PLACE: &str = "kube-apiserver";
    let flags = manifest::flags(spec, PLACE);
    let holds = |list: &str, word: &str| list.split(',').any(|item| item == word);
    let has_pod_policies = flags.value("enable-admission-plugins").is_some_and(|list| holds(list, "PodSecurityPolicy"));
    if has_pod_policies && version.is_at_least(1, 25) {
        let message =
            "the PodSecurityPolicy plugin was removed in Kubernetes 1.25; remove it from --enable-admission-plugins";
        problems.error(PLACE, message);
    }
    let lacks_rbac = flags.value("authorization-mode").is_some_and(|list| !holds(list, "RBAC"));
    if lacks_rbac && (spec.pki.front_proxy || has_pod_policies) {
        problems.warn(PLACE, "aggregated APIs and pod security policies need RBAC in --authorization-mode");
    }
}
