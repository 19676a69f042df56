//! The runtime, and Docker's options in the form that it or containerd takes.

use serde_json::{Map, Value, json};

use super::Import;
use crate::secret::Url;
use crate::spec::{RuntimeName, document};

impl Import<'_> {
    /// Chooses the runtime and reads its options. Docker is the default for as long as the kubelet can use it.
    pub(super) fn runtime(&mut self) {
        let named = [self.keys.optional("CONTAINER_RUNTIME_NAME"), self.keys.optional("CONTAINER_RUNTIME")];
        let wants_docker = named.iter().flatten().all(|name| name == "docker");
        if wants_docker && !self.version.is_at_least(1, 24) {
            self.spec.runtime.name = RuntimeName::Docker;
            self.overlay_runtime_config(json!({"bridge": "none", "iptables": false, "ip-masq": false}));
        }
        if let Some(image) = self.keys.optional("CONTAINERD_INFRA_CONTAINER") {
            self.spec.kubernetes.images.insert("pause".into(), image);
        }
        for (key, flag) in [("DOCKER_ROOT", "data-root"), ("DOCKER_REGISTRY_MIRROR_URL", "registry-mirror")] {
            if let Some(value) = self.keys.optional(key) {
                self.docker_option(key, flag, value);
            }
        }
        for key in ["DOCKER_OPTS", "EXTRA_DOCKER_OPTS", "DOCKER_TEST_LOG_LEVEL"] {
            for (flag, value) in self.flag_line(key) {
                self.docker_option(key, &flag, value);
            }
        }
    }

    /// Applies one flag of dockerd, which came from `key`.
    fn docker_option(&mut self, key: &str, flag: &str, value: String) {
        let runtime = self.spec.runtime.name;
        let settings = match (runtime, flag) {
            (_, "registry-mirror") => return self.add_mirror(key, "docker.io", value),
            (RuntimeName::Containerd, "insecure-registry") if !value.contains('/') => {
                return self.add_mirror(key, &value, format!("http://{value}"));
            }
            (RuntimeName::Containerd, _) => containerd_settings(flag, &value),
            (RuntimeName::Docker, _) => docker_settings(flag, &value, &self.spec.runtime.config),
        };
        if let Some(settings) = settings {
            self.overlay_runtime_config(settings);
        } else {
            let reason = format!("nodeboot knows no equivalent setting in {}", runtime.config_path());
            self.warn(key, format!("--{flag} is left out because {reason}; use runtime.config"));
        }
    }

    fn add_mirror(&mut self, key: &str, registry: &str, url: String) {
        let mirrors = self.spec.runtime.registry_mirrors.entry(registry.into()).or_default();
        if let Some(url) = self.keys.parse::<Url>(key, url) {
            mirrors.push(url);
        }
    }

    fn overlay_runtime_config(&mut self, settings: Value) {
        let mut config = std::mem::take(&mut self.spec.runtime.config).into();
        document::overlay(&mut config, settings);
        if let Value::Object(config) = config {
            self.spec.runtime.config = config;
        }
    }
}

/// What a flag of dockerd sets in daemon.json, which so far holds `config`.
fn docker_settings(flag: &str, value: &str, config: &Map<String, Value>) -> Option<Value> {
    let appended_to = |name: &str| {
        let mut items = match config.get(name) {
            Some(Value::Array(earlier)) => earlier.clone(),
            _ => Vec::new(),
        };
        items.push(value.into());
        json!({name: items})
    };
    Some(match flag {
        "data-root" | "g" | "graph" => json!({"data-root": value}),
        "s" | "storage-driver" => json!({"storage-driver": value}),
        "log-driver" | "log-level" => json!({flag: value}),
        "mtu" => json!({"mtu": value.parse::<u32>().ok()}),
        "log-opt" => match value.split_once('=') {
            Some((name, setting)) => json!({"log-opts": {name: setting}}),
            None => json!({"log-opts": {}}),
        },
        "dns" => appended_to("dns"),
        "insecure-registry" => appended_to("insecure-registries"),
        _ => return None,
    })
}

/// What a flag of dockerd comes to in containerd's config.
fn containerd_settings(flag: &str, value: &str) -> Option<Value> {
    match flag {
        "data-root" | "g" | "graph" => Some(json!({"root": value})),
        "log-level" => Some(json!({"debug": {"level": value}})),
        _ => None,
    }
}
