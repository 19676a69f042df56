//! The settings and files that a node of each role cannot do without.

use crate::spec::{Capability, Client, NetworkPlugin, ProblemKind, Problems, Spec, paths};
use crate::x509::KeyPair;

/// Reports each required setting or file that is missing.
pub fn check(spec: &Spec, problems: &mut Problems) {
    if spec.kubernetes.version.is_none() {
        problems.error_of_kind(ProblemKind::Missing, "kubernetes.version", "is missing");
    }
    let is_from_init = spec.is_built_in() && spec.has(Capability::CompletePki);
    let message = if is_from_init { "is missing; `nodeboot config init` generates it" } else { "is missing" };
    for field in missing_credentials(spec) {
        problems.error_of_kind(ProblemKind::Missing, field, message);
    }
    if !spec.is_built_in() {
        check_given_parts(spec, problems);
    }
}

fn missing_credentials(spec: &Spec) -> Vec<&'static str> {
    let Spec { cluster, pki, .. } = spec;
    let is_master = spec.is_master();
    let renders_pods = is_master && spec.is_built_in();
    let may_bootstrap = !is_master && spec.is_built_in();
    let needs_all = spec.has(Capability::CompletePki);
    let has_member = spec.etcd.is_some();
    let lacks_login = |pair: &Option<KeyPair>, client| pair.is_none() && cluster.token_of(client).is_none();
    let kubelet_lacks_login = lacks_login(&pki.client, Client::Kubelet);
    let fields = [
        ("cluster.ca", cluster.ca.is_none()),
        ("cluster.server", !is_master && cluster.server.is_none()),
        ("cluster.bootstrapToken", may_bootstrap && kubelet_lacks_login && cluster.bootstrap_token.is_none()),
        ("pki.client", !may_bootstrap && kubelet_lacks_login),
        ("pki.admin", renders_pods && lacks_login(&pki.admin, Client::Admin)),
        ("pki.apiServerClient", needs_all && renders_pods && pki.api_server_client.is_none()),
        ("pki.controllerManager", renders_pods && lacks_login(&pki.controller_manager, Client::ControllerManager)),
        ("pki.scheduler", renders_pods && lacks_login(&pki.scheduler, Client::Scheduler)),
        ("pki.serviceAccountKey", renders_pods && pki.service_account_key.is_none()),
        ("pki.caKey", needs_all && is_master && pki.ca_key.is_none()),
        ("pki.apiServerCert", is_master && pki.api_server_cert.is_none()),
        ("pki.apiServerKey", is_master && pki.api_server_key.is_none()),
        ("pki.etcdClient", needs_all && is_master && pki.etcd_client.is_none()),
        ("pki.etcdServer", needs_all && has_member && pki.etcd_server.is_none()),
        ("pki.etcdPeer", needs_all && has_member && pki.etcd_peer.is_none()),
    ];
    fields.into_iter().filter(|(_, is_missing)| *is_missing).map(|(field, _)| field).collect()
}

/// What has no default when the input brings its own manifests.
fn check_given_parts(spec: &Spec, problems: &mut Problems) {
    let is_azure_cni = spec.network.plugin == NetworkPlugin::Azure;
    for (field, is_missing) in [
        ("etcd", spec.is_master() && spec.etcd.is_none() && spec.cluster.external_etcd.is_none()),
        ("artifacts.cniPlugins.urls", !spec.artifacts.cni_plugins.is_named()),
        ("artifacts.azureCni.urls", is_azure_cni && !spec.artifacts.azure_cni.is_named()),
    ] {
        if is_missing {
            problems.error_of_kind(ProblemKind::Missing, field, "is missing");
        }
    }
    let mut needed = vec![paths::KUBELET_KUBECONFIG.into()];
    if spec.is_master() {
        needed.push(paths::manifest("kube-apiserver"));
    }
    for path in needed {
        if spec.file(&path).is_none() {
            problems.error_of_kind(ProblemKind::Missing, path.display(), "is missing from the input's files");
        }
    }
}
