//! Keys that have no effect, by the reason.

use super::{Import, KUBE_ENV};

/// Keys that only describe the instance, so that nothing is lost with them.
const DESCRIPTIVE: [&str; 2] = ["ENV_TIMESTAMP", "ZONE"];

#[rustfmt::skip]
const OBSOLETE: [(&str, &str); 9] = [
    (
        "add-ons from the salt tarball; their manifests can be added under `addons`",
        "AUTOSCALER_MIG_CONFIG CLUSTER_REGISTRY_DISK CLUSTER_REGISTRY_DISK_SIZE ELASTICSEARCH_LOGGING_REPLICAS \
         ENABLE_CLUSTER_AUTOSCALER ENABLE_CLUSTER_LOGGING ENABLE_CLUSTER_MONITORING ENABLE_CLUSTER_REGISTRY \
         ENABLE_CLUSTER_UI ENABLE_L7_LOADBALANCING ENABLE_NODE_LOGGING ENABLE_NODE_PROBLEM_DETECTOR KUBE_UID \
         LOGGING_DESTINATION NETWORK_POLICY_PROVIDER",
    ),
    ("the scheduler has done the rescheduler's work since 1.12", "ENABLE_RESCHEDULER"),
    ("the kubelet's custom metrics were removed with Heapster", "ENABLE_CUSTOM_METRICS"),
    (
        "federation was removed from Kubernetes in 1.9",
        "DNS_ZONE_NAME FEDERATION FEDERATIONS_DOMAIN_MAP FEDERATION_NAME",
    ),
    (
        "the OpenContrail plugin no longer exists",
        "OPENCONTRAIL_KUBERNETES_TAG OPENCONTRAIL_PUBLIC_SUBNET OPENCONTRAIL_TAG",
    ),
    ("for Kubernetes' own test suite", "E2E_STORAGE_TEST_ENVIRONMENT PREPULL_E2E_IMAGES"),
    ("SSH tunnels to nodes were removed in 1.22, and nodeboot does not set them up", "PROXY_SSH_USER"),
    ("a master registers, and gets a pod range like any node", "MASTER_IP_RANGE"),
    (
        "nodeboot renders the manifests itself",
        "KUBE_MANIFESTS_TAR_HASH KUBE_MANIFESTS_TAR_URL SALT_TAR_HASH SALT_TAR_URL",
    ),
];

impl Import<'_> {
    /// Names, in one warning, the obsolete keys that are not turned off and the keys that nothing has read.
    ///
    /// A real kube-env has dozens of them, and a line for each would bury the warnings that matter.
    pub(super) fn warn_of_unused(&mut self) {
        let is_on = |value: String| !["false", "none"].contains(&value.to_lowercase().as_str());
        let mut groups = Vec::new();
        for (reason, keys) in OBSOLETE {
            let mut named = Vec::new();
            for key in keys.split_whitespace() {
                if self.keys.optional(key).is_some_and(is_on) {
                    named.push(key);
                }
            }
            if !named.is_empty() {
                groups.push(format!("{} ({reason})", named.join(", ")));
            }
        }
        self.keys.ignore(&DESCRIPTIVE);
        let unread = self.keys.unread();
        if !unread.is_empty() {
            groups.push(format!("{} (not used on this node)", unread.join(", ")));
        }
        if !groups.is_empty() {
            self.warn(KUBE_ENV, format!("these keys have no effect: {}", groups.join("; ")));
        }
    }
}
