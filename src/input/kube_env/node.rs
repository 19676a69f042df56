//! What every node gets: its network, kubelet and kube-proxy.

use std::collections::BTreeMap;
use std::path::Path;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::Import;
use super::metadata::KUBELET_CONFIG;
use crate::input::flags;
use crate::spec::{Addon, Cidrs, KubeProxy, NetworkPlugin, Pairs, defaults, document, paths, validate, yaml};

/// Kubelet flags for files that nodeboot writes itself, so that nothing is lost with them.
const REPLACED_FLAGS: [&str; 3] = ["bootstrap-kubeconfig", "config", "kubeconfig"];
/// Kubelet flags that name a place on Google's own image, whatever their value.
const IMAGE_FLAGS: [&str; 5] = [
    "cert-dir",
    "experimental-mounter-path",
    "image-credential-provider-bin-dir",
    "image-credential-provider-config",
    "volume-plugin-dir",
];
/// Where Google's image and its scripts keep their programs. nodeboot puts nothing there.
const IMAGE_HOME: &str = "/home/kubernetes";
const NAMES_THE_IMAGE: &str = "is left out because it refers to a path that exists only on Google's own image";

impl Import<'_> {
    /// Reads the address ranges, the cluster's DNS and the network plugin.
    pub(super) fn network(&mut self) {
        let keys = &mut self.keys;
        let network = &mut self.spec.network;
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
        if network.non_masquerade_cidr.as_ref().is_some_and(|ranges| ranges.to_string() == "0.0.0.0/0") {
            // To the script this means that the kubelet leaves masquerading to it, and it spares private ranges.
            let private = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"].map(str::parse::<IpNet>);
            let holds_pods = |range: &IpNet| network.pods().0.iter().any(|pods| range.contains(pods));
            network.non_masquerade_cidr =
                private.into_iter().flatten().find(holds_pods).map(|range| Cidrs(vec![range]));
        }
        network.dns_service_ip = keys.optional_as("DNS_SERVER_IP");
        network.dns_domain = keys.optional("DNS_DOMAIN");
        if let Some(count) = keys.optional("DNS_REPLICAS") {
            network.dns_replicas =
                keys.problems.take("DNS_REPLICAS", count.parse().map_err(|_| "must be a whole number"));
        }
        match keys.optional("NETWORK_PROVIDER").unwrap_or_default().to_lowercase().as_str() {
            "" | "none" | "kubenet" => {}
            "cni" => network.plugin = NetworkPlugin::Other,
            "flannel" => network.plugin = NetworkPlugin::Flannel,
            "opencontrail" => {
                self.warn("NETWORK_PROVIDER", "the OpenContrail plugin no longer exists, so pods use a bridge network")
            }
            _ => keys.problems.error("NETWORK_PROVIDER", "expected kubenet, cni, flannel or none"),
        }
        if !self.keys.flag_or("ENABLE_CLUSTER_DNS", true) {
            self.spec.kubelet.config.insert("clusterDNS".into(), json!([]));
            if self.spec.is_master() {
                self.spec.addons.insert("coredns".into(), Addon::Switch(false));
            }
        }
    }

    /// Reads the kubelet's flags, labels, taints and config file.
    pub(super) fn kubelet(&mut self) {
        let mut values = vec![
            ("KUBELET_PORT", "port"),
            ("KUBELET_ROOT", "root-dir"),
            ("HAIRPIN_MODE", "hairpin-mode"),
            ("EVICTION_HARD", "eviction-hard"),
            ("NODE_LABELS", "node-labels"),
            ("NODE_TAINTS", "register-with-taints"),
        ];
        self.keys.ignore(&["MANIFEST_URL", "MANIFEST_URL_HEADER"]);
        if self.keys.flag("ENABLE_MANIFEST_URL") {
            values.push(("MANIFEST_URL", "manifest-url"));
            self.manifest_headers();
        }
        let mut flags =
            self.flags("kubelet", &values, &["KUBELET_ARGS", "KUBELET_TEST_LOG_LEVEL", "KUBELET_TEST_ARGS"]);
        self.drop_unusable_flags(&mut flags);
        if let Some(labels) = flags.remove("node-labels") {
            self.labels(&labels);
        }
        self.spec.kubelet.flags.extend(flags.0);
        if self.spec.is_master() {
            self.spec.kubelet.taints.push(defaults::master_taint(&self.version));
        }
        self.kubelet_config();
    }

    fn drop_unusable_flags(&mut self, flags: &mut Pairs) {
        let asks_for_certificate = flags.contains_key("bootstrap-kubeconfig") && !self.spec.is_master();
        flags.retain(|flag, value| {
            if REPLACED_FLAGS.contains(&flag.as_str()) {
                return false;
            }
            let names_the_image = IMAGE_FLAGS.contains(&flag.as_str()) || Path::new(value).starts_with(IMAGE_HOME);
            if names_the_image {
                self.warn("KUBELET_ARGS", format!("--{flag} {NAMES_THE_IMAGE}"));
            }
            !names_the_image
        });
        if asks_for_certificate {
            flags.set_default("bootstrap-kubeconfig", paths::BOOTSTRAP_KUBECONFIG);
        }
        if flags.value("cloud-provider") == Some("gce") && !self.spec.has_gce_provider() {
            flags.remove("cloud-provider");
            self.warn(
                "KUBELET_ARGS",
                "--cloud-provider=gce is left out because this Kubernetes version has disabled or removed that \
                 provider",
            );
        }
    }

    fn labels(&mut self, labels: &str) {
        for label in labels.split(',').filter(|label| !label.is_empty()) {
            let (name, value) = flags::name_and_value(label);
            if self.version.is_at_least(1, 16) && validate::is_reserved_label(name) {
                self.warn(
                    "NODE_LABELS",
                    format!("{name} is left out because a kubelet may not set that label in Kubernetes 1.16 and later"),
                );
            } else {
                self.spec.kubelet.labels.insert(name.into(), value.into());
            }
        }
    }

    /// The headers go into the config file and not into a flag, for one may be a credential.
    fn manifest_headers(&mut self) {
        const KEY: &str = "MANIFEST_URL_HEADER";
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for header in self.items(KEY) {
            match header.split_once(':') {
                Some((name, value)) => headers.entry(name.trim().to_owned()).or_default().push(value.trim().to_owned()),
                None => self.keys.problems.error(KEY, "expected NAME:VALUE"),
            }
        }
        if !headers.is_empty() {
            self.spec.kubelet.config.insert("staticPodURLHeader".into(), json!(headers));
        }
    }

    fn kubelet_config(&mut self) {
        let Some(text) = self.metadata.attributes.get(KUBELET_CONFIG) else { return };
        let Some(mut fields) = self.keys.problems.take(KUBELET_CONFIG, yaml::parse_lenient::<Value>(text)) else {
            return;
        };
        let ours = json!({"apiVersion": null, "kind": null, "authentication": {"x509": {"clientCAFile": null}}});
        document::overlay(&mut fields, ours);
        if let Some(gates) = fields.get_mut("featureGates").and_then(Value::as_object_mut) {
            let known = self.known_gates(KUBELET_CONFIG, gates.keys().map(|name| (name.as_str(), "")).collect());
            gates.retain(|name, _| known.contains_key(name));
        }
        let Value::Object(fields) = fields else { return };
        for (field, value) in fields {
            if value.as_str().is_some_and(|text| Path::new(text).starts_with(IMAGE_HOME)) {
                self.warn(KUBELET_CONFIG, format!("{field} {NAMES_THE_IMAGE}"));
            } else {
                self.spec.kubelet.config.insert(field, value);
            }
        }
    }

    /// Reads kube-proxy's mode and flags.
    pub(super) fn kube_proxy(&mut self) {
        let flags = self.flags("kube-proxy", &[], &["KUBEPROXY_TEST_LOG_LEVEL", "KUBEPROXY_TEST_ARGS"]);
        let mode = self.keys.choice("KUBE_PROXY_MODE").unwrap_or_default();
        self.spec.kube_proxy = KubeProxy { mode, flags };
    }
}
