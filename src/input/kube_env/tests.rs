//! Each test gives only the keys that it is about, and so overlooks the errors for the certificates.

use serde_json::json;

use super::*;
use crate::spec::{Capability, Problem, RuntimeName};

fn metadata(text: &str) -> Metadata {
    Metadata { attributes: [(KUBE_ENV, text.to_owned())].into(), ..Metadata::default() }
}

/// The spec for these keys and this release, and its warnings.
fn with_warnings(version: &str, keys: &str) -> (Spec, Vec<Problem>) {
    let text = format!("{RELEASE_URLS}: https://example.test/v{version}/server.tar.gz\n{keys}");
    let mut problems = Problems::default();
    let spec = read(&metadata(&text), None, "m0.internal", &mut problems).unwrap();
    (spec, problems.warnings)
}

/// The same, with only the keys that were warned of.
fn imported(version: &str, keys: &str) -> (Spec, Vec<String>) {
    let (spec, warnings) = with_warnings(version, keys);
    (spec, warnings.into_iter().map(|warning| warning.place).collect())
}

#[test]
fn the_version_comes_from_a_setting_and_then_from_the_address() {
    let given = metadata("SERVER_BINARY_TAR_URL: https://a.test/v2/v1.20.1%2Babc/v9.9.9");
    let version = |named| read(&given, named, "m0", &mut Problems::default()).unwrap().kubernetes.version.unwrap();
    assert_eq!(version(None).to_string(), "1.20.1+abc");
    assert_eq!(version(Version::first_in("1.30.0")).to_string(), "1.30.0");
}

#[test]
fn there_is_no_spec_without_a_version_or_without_keys() {
    for text in ["SERVER_BINARY_TAR_URL: https://a.test/latest/server.tar.gz", "- a list"] {
        let mut problems = Problems::default();
        assert!(read(&metadata(text), None, "m0", &mut problems).is_none());
        assert_eq!(problems.errors.len(), 1, "{text}");
    }
}

#[test]
fn dockers_options_go_to_docker_until_1_24_and_then_to_containerd() {
    let keys = "DOCKER_OPTS: -g /data --insecure-registry a:1 --insecure-registry b:1 --log-opt max-file=5";
    let (old, warned) = imported("1.23.0", keys);
    assert_eq!(old.runtime.name, RuntimeName::Docker);
    assert_eq!(old.runtime.config["data-root"], "/data");
    assert_eq!(old.runtime.config["insecure-registries"], json!(["a:1", "b:1"]));
    assert_eq!(old.runtime.config["log-opts"], json!({"max-file": "5"}));
    assert!(warned.is_empty());

    let (new, warned) = imported("1.24.0", keys);
    assert_eq!(json!(new.runtime.config), json!({"root": "/data"}));
    assert_eq!(new.runtime.registry_mirrors["a:1"][0].expose().as_str(), "http://a:1/");
    assert_eq!(warned, ["DOCKER_OPTS"]);
}

#[test]
fn a_line_of_flags_wins_over_a_key_and_labels_add_up() {
    let (spec, _) =
        imported("1.20.0", "KUBELET_PORT: 1\nNODE_LABELS: a=1\nKUBELET_TEST_ARGS: --port=2 --node-labels=b=2");
    assert_eq!(spec.kubelet.flags.joined(), "port=2");
    assert_eq!(spec.kubelet.labels.joined(), "a=1,b=2");
}

#[test]
fn a_reserved_label_is_dropped_from_1_16() {
    let keys = "NODE_LABELS: node-role.kubernetes.io/node=";
    assert_eq!(imported("1.15.0", keys).0.kubelet.labels.len(), 1);
    let (spec, warned) = imported("1.16.0", keys);
    assert!(spec.kubelet.labels.is_empty());
    assert_eq!(warned, ["NODE_LABELS"]);
}

#[test]
fn a_masters_keys_have_no_effect_on_a_node_and_bring_no_warning() {
    let keys = "ADMISSION_CONTROL: PodPreset,NodeRestriction\nETCD_VERSION: 2.2.1";
    let (node, warned) = imported("1.20.0", keys);
    assert!(node.etcd.is_none() && node.control_plane.api_server.flags.is_empty() && warned.is_empty());

    let (master, warned) = imported("1.20.0", &format!("{keys}\nKUBERNETES_MASTER: 'True'"));
    assert_eq!(master.control_plane.api_server.flags["enable-admission-plugins"], "NodeRestriction");
    assert_eq!(master.capabilities.get(Capability::LocalApiServer), Some(false));
    assert_eq!(master.etcd.unwrap().version, None);
    assert_eq!(warned, ["ADMISSION_CONTROL", "ETCD_VERSION"]);
}

#[test]
fn a_further_master_joins_the_etcd_cluster_that_exists() {
    let (spec, _) = imported("1.20.0", "KUBERNETES_MASTER: true\nINITIAL_ETCD_CLUSTER: first, m0");
    let flags = spec.etcd.unwrap().flags;
    assert_eq!(flags["initial-cluster"], "etcd-first=http://first:2380,etcd-m0=http://m0:2380");
    assert_eq!(flags["initial-cluster-state"], "existing");
}

#[test]
fn a_node_keeps_kube_proxys_token_only_if_it_runs_kube_proxy_itself() {
    let users = |keys: &str| -> Vec<String> {
        let (spec, _) = imported("1.20.0", &format!("KUBELET_TOKEN: a\nKUBE_PROXY_TOKEN: b\n{keys}"));
        spec.cluster.tokens.into_iter().map(|token| token.user).collect()
    };
    assert_eq!(users(""), ["kubelet", "kube_proxy"]);
    assert_eq!(users("KUBE_PROXY_DAEMONSET: true"), ["kubelet"]);
}

#[test]
fn masquerading_nothing_spares_only_the_private_range_of_the_pods() {
    let (spec, _) = imported("1.20.0", "NON_MASQUERADE_CIDR: 0.0.0.0/0\nCLUSTER_IP_RANGE: 172.20.0.0/16");
    assert_eq!(spec.network.non_masquerade_cidr.unwrap().to_string(), "172.16.0.0/12");
}

#[test]
fn one_warning_names_the_keys_with_no_effect_but_not_those_that_are_off_or_only_describe() {
    let quiet = "ENABLE_RESCHEDULER: 'False'\nBLANK: ' '\nZONE: a\nENV_TIMESTAMP: b\n";
    assert!(imported("1.20.0", quiet).1.is_empty());

    let named = ["ENABLE_CLUSTER_UI", "KUBE_UID", "FEDERATION", "NOVELTY", "ODDITY"];
    let (_, warnings) = with_warnings("1.20.0", &format!("{quiet}{}: x", named.join(": x\n")));
    let [Problem { message, .. }] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(named.iter().all(|key| message.contains(key)) && !message.contains("ZONE"), "{message}");
}

#[test]
fn each_flag_that_names_googles_image_is_left_out_with_a_warning() {
    let flags = "--cni-bin-dir=/home/kubernetes/bin --image-credential-provider-config=/etc/srv/a.yaml \
        --config=/home/kubernetes/kubelet.yaml --root-dir=/home/kubernetes-data";
    let (spec, warnings) = with_warnings("1.20.0", &format!("KUBELET_ARGS: {flags}"));
    assert_eq!(spec.kubelet.flags.joined(), "root-dir=/home/kubernetes-data");
    let named: Vec<_> = warnings.iter().filter_map(|warning| warning.message.split(' ').next()).collect();
    assert_eq!(named, ["--cni-bin-dir", "--image-credential-provider-config"]);
}

#[test]
fn an_external_provider_is_warned_of_by_whichever_key_names_it() {
    for keys in ["CLOUD_PROVIDER_FLAG: external", "KUBELET_ARGS: --cloud-provider=external"] {
        assert_eq!(imported("1.31.0", keys).1, ["--cloud-provider=external"]);
    }
}
