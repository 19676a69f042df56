//! What every node gets: its network, kubelet and kube-proxy.

use serde_json::{Value, json};

use super::{Import, KUBELET_CONFIG};
use crate::config::KubeProxy;
use crate::config::{Addon, NetworkPlugin, defaults, document, paths, validate, yaml};

/// They name places of Google's own image, or files that nodeboot writes elsewhere.
const REPLACED_FLAGS: [&str; 8] = [
    "bootstrap-kubeconfig",
    "cert-dir",
    "config",
    "experimental-mounter-path",
    "image-credential-provider-bin-dir",
    "image-credential-provider-config",
    "kubeconfig",
    "volume-plugin-dir",
];

impl Import<'_> {
    pub(super) fn network(&mut self) {
        let (keys, network) = (&mut self.keys, &mut self.config.network);
        for (field, key) in [
            ("network.podCidr", "CLUSTER_IP_RANGE"),
            ("network.serviceCidr", "SERVICE_CLUSTER_IP_RANGE"),
            ("network.dnsServiceIp", "DNS_SERVER_IP"),
        ] {
            keys.problems.set_origin(field, key);
        }
        network.pod_cidr = keys.optional_as("CLUSTER_IP_RANGE");
        network.service_cidr = keys.optional_as("SERVICE_CLUSTER_IP_RANGE");
        network.non_masquerade_cidr = keys.optional_as("NON_MASQUERADE_CIDR");
        network.dns_service_ip = keys.optional_as("DNS_SERVER_IP");
        network.dns_domain = keys.optional("DNS_DOMAIN");
        let replicas = keys.optional("DNS_REPLICAS").map(|count| count.parse().map_err(|_| "must be a whole number"));
        network.dns_replicas = replicas.and_then(|count| keys.problems.take("DNS_REPLICAS", count));
        match keys.optional("NETWORK_PROVIDER").unwrap_or_default().to_lowercase().as_str() {
            "" | "none" | "kubenet" => {}
            "cni" => network.plugin = NetworkPlugin::Other,
            "flannel" => network.plugin = NetworkPlugin::Flannel,
            "opencontrail" => self.warn("NETWORK_PROVIDER", "OpenContrail's plugin is gone, so pods get a bridge"),
            _ => keys.problems.error("NETWORK_PROVIDER", "expected kubenet, cni, flannel or none"),
        }
        if !self.keys.flag_or("ENABLE_CLUSTER_DNS", true) {
            self.config.kubelet.config.insert("clusterDNS".into(), json!([]));
            self.config.addons.extend(self.config.is_master().then(|| ("coredns".into(), Addon::Switch(false))));
        }
    }

    pub(super) fn kubelet(&mut self) {
        let mut values = vec![
            ("KUBELET_PORT", "port"),
            ("KUBELET_ROOT", "root-dir"),
            ("HAIRPIN_MODE", "hairpin-mode"),
            ("EVICTION_HARD", "eviction-hard"),
            ("NODE_LABELS", "node-labels"),
            ("NODE_TAINTS", "register-with-taints"),
        ];
        let from_url = [("MANIFEST_URL", "manifest-url"), ("MANIFEST_URL_HEADER", "manifest-url-header")];
        self.keys.pass_over(&from_url.map(|(key, _)| key));
        values.extend(self.keys.flag("ENABLE_MANIFEST_URL").then_some(from_url).into_iter().flatten());
        let mut flags =
            self.flags("kubelet", &values, &["KUBELET_ARGS", "KUBELET_TEST_LOG_LEVEL", "KUBELET_TEST_ARGS"]);
        let asks_for_certificate = flags.contains_key("bootstrap-kubeconfig") && !self.config.is_master();
        for flag in REPLACED_FLAGS.into_iter().filter(|flag| flags.remove(*flag).is_some() && !flag.ends_with("config"))
        {
            self.warn("KUBELET_ARGS", format!("--{flag} is left out, for it names a place on Google's own image"));
        }
        if asks_for_certificate {
            flags.suggest("bootstrap-kubeconfig", paths::BOOTSTRAP_KUBECONFIG);
        }
        if flags.value("cloud-provider") == Some("gce") && !self.config.has_gce_provider() {
            flags.remove("cloud-provider");
            self.warn("KUBELET_ARGS", "--cloud-provider=gce is left out, for this version has it turned off or gone");
        }
        for label in flags.remove("node-labels").unwrap_or_default().split(',').filter(|label| !label.is_empty()) {
            match label.split_once('=').unwrap_or((label, "")) {
                (name, _) if self.version.is_at_least(1, 16) && validate::is_reserved_label(name) => {
                    self.warn("NODE_LABELS", format!("{name} is left out, for a kubelet may not set it from 1.16"));
                }
                (name, value) => drop(self.config.kubelet.labels.insert(name.into(), value.into())),
            }
        }
        self.config.kubelet.flags.extend(flags.0);
        if self.config.is_master() {
            self.config.kubelet.taints.push(defaults::master_taint(&self.version));
        }
        self.kubelet_config();
    }

    fn kubelet_config(&mut self) {
        let Some(text) = self.metadata.attributes.get(KUBELET_CONFIG) else { return };
        let Some(mut fields) = self.keys.problems.take(KUBELET_CONFIG, yaml::parse_lenient::<Value>(text)) else {
            return;
        };
        let ours = json!({"apiVersion": null, "kind": null, "authentication": {"x509": {"clientCAFile": null}}});
        document::overlay(&mut fields, ours);
        if let Value::Object(fields) = fields {
            self.config.kubelet.config.extend(fields);
        }
    }

    pub(super) fn kube_proxy(&mut self) {
        let flags = self.flags("kube-proxy", &[], &["KUBEPROXY_TEST_LOG_LEVEL", "KUBEPROXY_TEST_ARGS"]);
        let mode = self.keys.choice("KUBE_PROXY_MODE").unwrap_or_default();
        self.config.kube_proxy = KubeProxy { mode, flags };
    }
}
