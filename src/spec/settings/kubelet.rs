//! The kubelet's settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::scalars::Pairs;

/// The kubelet's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Kubelet {
    /// The kubelet's flags, without the leading dashes.
    pub flags: Pairs,
    /// Fields of a KubeletConfiguration. A flag wins over its field.
    pub config: Map<String, Value>,
    /// The node's labels. On a node in service they follow the config, as far as the node's rights allow.
    pub labels: Pairs,
    /// The node's taints, each `key=value:Effect` or `key:Effect`. They follow the config as the labels do.
    pub taints: Vec<String>,
    /// The resources that pods may not use.
    pub reserved: Reserved,
    /// Environment variables for the kubelet.
    pub environment: Pairs,
    /// Bash that runs before every start of the kubelet.
    pub start_script: String,
}

impl Kubelet {
    /// The base URL of the kubelet's health endpoint, or `None` if its port is off.
    pub fn health_url(&self) -> Option<String> {
        let port = self.setting("healthz-port", "healthzPort").unwrap_or("10248".into());
        let host = self.setting("healthz-bind-address", "healthzBindAddress");
        let host = host.as_deref().filter(|host| !["0.0.0.0", "::", ""].contains(host)).unwrap_or("127.0.0.1");
        (port != "0").then(|| format!("http://{host}:{port}"))
    }

    /// Whether the kubelet asks the cluster for its serving certificate.
    pub fn asks_for_serving_certificate(&self) -> bool {
        self.setting("rotate-server-certificates", "serverTLSBootstrap").as_deref() == Some("true")
    }

    /// A value that can be given by a flag or by a field of the config file. A boolean is in lower case.
    pub fn setting(&self, flag: &str, field: &str) -> Option<String> {
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let value = self.flags.get(flag).cloned().or(self.config.get(field).map(text))?;
        let is_switch = value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false");
        Some(if is_switch { value.to_lowercase() } else { value })
    }
}

/// What pods may not use, such as `{cpu: 100m, memory: 1Gi}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Reserved {
    /// What is kept for Kubernetes' daemons, such as `{cpu: 100m, memory: 1Gi}`.
    pub kube: Pairs,
    /// What is kept for the operating system.
    pub system: Pairs,
}
