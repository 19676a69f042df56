//! Settings that this kind of node does not read.

use crate::spec::{Capability, ControlPlane, KubeProxy, Problems, Spec, Timers, paths};

/// Warns of each setting that has no effect here.
pub fn check(spec: &Spec, problems: &mut Problems) {
    if !spec.is_master() {
        check_agent(spec, problems);
    }
    if spec.is_built_in() {
        for file in spec.files.iter().filter(|file| file.path.starts_with(paths::ADDONS)) {
            problems
                .warn(file.path.display(), "is written to disk but not applied to the cluster; move it under `addons`");
        }
    } else {
        check_given_manifests(spec, problems);
    }
}

fn check_agent(spec: &Spec, problems: &mut Problems) {
    for (field, is_set) in [
        ("controlPlane", spec.control_plane != ControlPlane::default()),
        ("addons", !spec.addons.is_empty()),
        ("cluster.apiServerNames", !spec.cluster.api_server_names.is_empty()),
        ("cluster.discovery", spec.cluster.discovery),
        ("timers", spec.timers != Timers::default()),
        ("kubeProxy.flags", !spec.kube_proxy.flags.is_empty() && !spec.has(Capability::NodeKubeProxyFlags)),
    ] {
        if is_set {
            problems.warn(field, "has no effect on an agent; set it on the masters");
        }
    }
}

fn check_given_manifests(spec: &Spec, problems: &mut Problems) {
    let Spec { cluster, control_plane, kubernetes, network, .. } = spec;
    for (field, is_set) in [
        ("cluster.bootstrapToken", cluster.bootstrap_token.is_some()),
        ("cluster.discovery", cluster.discovery),
        ("cluster.kubeletCertificates", cluster.kubelet_certificates.is_some()),
        ("cluster.tokens", !cluster.tokens.is_empty()),
        ("cluster.masters", !cluster.masters.is_empty()),
        ("controlPlane.auditPolicy", control_plane.audit_policy.is_some()),
        ("controlPlane.azureAd", control_plane.azure_ad.is_some()),
        ("etcd.disk", spec.etcd.as_ref().is_some_and(|etcd| etcd.disk.is_some())),
        ("kubeProxy", spec.kube_proxy != KubeProxy::default()),
        ("kubernetes.imageBase", kubernetes.image_base.is_some()),
        ("kubernetes.imageRepository", kubernetes.image_repository.is_some()),
        ("kubernetes.images", !kubernetes.images.is_empty()),
        ("network.dnsDomain", network.dns_domain.is_some()),
        ("network.dnsReplicas", network.dns_replicas.is_some()),
        ("network.nonMasqueradeCidr", network.non_masquerade_cidr.is_some()),
        ("network.dnsServiceIp", network.dns_service_ip.is_some()),
        ("network.podCidr", network.pod_cidr.is_some()),
        ("network.serviceCidr", network.service_cidr.is_some()),
    ] {
        if is_set {
            problems.warn(
                field,
                "has no effect because the input provides its own manifests; override their flags instead",
            );
        }
    }
}
