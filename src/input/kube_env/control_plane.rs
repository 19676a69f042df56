//! A master's flags, webhooks, etcd and gce.conf.

use serde_json::{Value, json};

use super::Import;
use crate::secret::Url;
use crate::spec::{Etcd, Pairs, Version, defaults};

/// Admission plugins, each with the minor that no longer has it.
const REMOVED_PLUGINS: [(&str, u32); 8] = [
    ("InitialResources", 11),
    ("Initializers", 14),
    ("PodPreset", 20),
    ("DenyEscalatingExec", 21),
    ("DenyExecOnPrivileged", 21),
    ("PodSecurityPolicy", 25),
    ("SecurityContextDeny", 30),
    ("PersistentVolumeLabel", 31),
];
const MEGABYTES_PER_NODE: u32 = 60;
const IMAGE_REVIEW: &str = "/etc/gcp_image_review.config";
const ADMISSION: &str = "/etc/admission_controller.config";

impl Import<'_> {
    /// Reads a master's settings. A node's kube-env holds most of these keys too, so they are read and then dropped.
    pub(super) fn control_plane(&mut self) {
        let spec_before = self.spec.clone();
        let warnings_before = self.keys.problems.warnings.len();
        self.api_server();
        self.controller_manager();
        self.scheduler();
        self.etcd();
        self.gce_conf();
        if !self.spec.is_master() {
            self.spec = spec_before;
            self.keys.problems.warnings.truncate(warnings_before);
        }
    }

    fn controller_manager(&mut self) {
        let values = [("TERMINATED_POD_GC_THRESHOLD", "terminated-pod-gc-threshold")];
        let lines = ["CONTROLLER_MANAGER_TEST_LOG_LEVEL", "CONTROLLER_MANAGER_TEST_ARGS"];
        let mut flags = self.flags("kube-controller-manager", &values, &lines);
        // A bridge cannot do without a range of its own.
        let allocates_ranges = self.keys.flag_or("ALLOCATE_NODE_CIDRS", true) || self.spec.network.is_bridged();
        flags.set_default("allocate-node-cidrs", allocates_ranges);
        self.spec.control_plane.controller_manager.flags = flags;
    }

    fn scheduler(&mut self) {
        let values = [("SCHEDULING_ALGORITHM_PROVIDER", "algorithm-provider")];
        let lines = ["SCHEDULER_TEST_LOG_LEVEL", "SCHEDULER_TEST_ARGS"];
        self.spec.control_plane.scheduler.flags = self.flags("kube-scheduler", &values, &lines);
    }

    fn api_server(&mut self) {
        const PROGRAM: &str = "kube-apiserver";
        let values = [
            ("RUNTIME_CONFIG", "runtime-config"),
            ("KUBE_APISERVER_REQUEST_TIMEOUT", "min-request-timeout"),
            ("SERVICEACCOUNT_ISSUER", "service-account-issuer"),
        ];
        let lines = ["API_SERVER_TEST_LOG_LEVEL", "APISERVER_TEST_LOG_LEVEL", "APISERVER_TEST_ARGS"];
        let mut flags = self.flags(PROGRAM, &values, &lines);
        let nodes = self.keys.optional("NUM_NODES").and_then(|count| count.parse::<u32>().ok());
        if let Some(megabytes) = nodes.and_then(|count| count.checked_mul(MEGABYTES_PER_NODE))
            && self.is_still_known("NUM_NODES", PROGRAM, "target-ram-mb")
        {
            flags.insert("target-ram-mb".into(), megabytes.to_string());
        }
        let plugins = self.admission_plugins();
        if !plugins.is_empty() {
            flags.set_default("enable-admission-plugins", plugins.join(","));
        }
        if let Some(path) = self.webhook("GCP_AUTHN_URL", "/etc/gcp_authn.config") {
            flags.set_default("authentication-token-webhook-config-file", path);
        }
        if let Some(path) = self.webhook("GCP_AUTHZ_URL", "/etc/gcp_authz.config") {
            flags.set_default("authorization-webhook-config-file", path);
            flags.set_default("authorization-mode", "Node,RBAC,Webhook");
        }
        if self.webhook("GCP_IMAGE_VERIFICATION_URL", IMAGE_REVIEW).is_some() {
            let policy = json!({
                "kubeConfigFile": IMAGE_REVIEW,
                "allowTTL": 30,
                "denyTTL": 30,
                "retryBackoff": 500,
                "defaultAllow": true,
            });
            self.add_file(ADMISSION, &json!({"imagePolicy": policy}));
            flags.set_default("admission-control-config-file", ADMISSION);
            self.spec.control_plane.api_server.mounts.push(IMAGE_REVIEW.into());
        }
        self.spec.control_plane.api_server.flags = flags;
    }

    fn admission_plugins(&mut self) -> Vec<String> {
        let mut plugins = self.items("ADMISSION_CONTROL");
        for (plugin, minor) in REMOVED_PLUGINS {
            if self.version.minor >= minor && plugins.iter().any(|named| named == plugin) {
                plugins.retain(|named| named != plugin);
                self.warn(
                    "ADMISSION_CONTROL",
                    format!("{plugin} is left out because Kubernetes 1.{minor} and later do not have it"),
                );
            }
        }
        plugins
    }

    fn add_file(&mut self, path: &str, document: &Value) {
        self.spec.files.push(defaults::private_file(path, format!("{document:#}\n")));
    }

    /// Adds a kubeconfig at `path` for the webhook that `key` names, if it names one.
    fn webhook(&mut self, key: &str, path: &'static str) -> Option<&'static str> {
        let url: Url = self.keys.optional_as(key)?;
        let mut user = json!({"auth-provider": {"name": "gcp"}});
        if self.version.is_at_least(1, 26) {
            user = json!({});
            self.warn(
                key,
                "is called without credentials because Kubernetes 1.26 and later do not have the gcp auth plugin",
            );
        }
        self.add_file(
            path,
            &json!({
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "webhook", "cluster": {"server": url.expose()}}],
                "users": [{"name": "kube-apiserver", "user": user}],
                "contexts": [{"name": "webhook", "context": {"cluster": "webhook", "user": "kube-apiserver"}}],
                "current-context": "webhook",
            }),
        );
        Some(path)
    }

    fn etcd_version(&mut self) -> Option<Version> {
        // An image's tag, which may end in a build number.
        let version = Version::first_in(&self.keys.optional("ETCD_VERSION")?)?;
        if version.is_at_least(3, 3) {
            return Some(version);
        }
        let message = format!(
            "nodeboot does not support etcd {version}, so the default etcd for this Kubernetes version is used"
        );
        self.warn("ETCD_VERSION", message);
        None
    }

    fn etcd(&mut self) {
        let mut etcd = Etcd { version: self.etcd_version(), ..Etcd::default() };
        if self.keys.optional("STORAGE_BACKEND").is_some_and(|backend| backend != "etcd3") {
            self.warn("STORAGE_BACKEND", "Kubernetes 1.13 and later support only etcd3");
        }
        let own = self.hostname.split('.').next().unwrap_or("");
        etcd.flags.set_default("name", format!("etcd-{own}"));
        let mut hosts = self.items("INITIAL_ETCD_CLUSTER");
        if hosts.is_empty() {
            hosts.push(own.into());
        }
        let has_peer_tls = self.spec.pki.etcd_peer.is_some();
        if hosts.len() > 1 || has_peer_tls {
            let scheme = if has_peer_tls { "https" } else { "http" };
            let members: Vec<_> = hosts.iter().map(|host| format!("etcd-{host}={scheme}://{host}:2380")).collect();
            etcd.flags.set_default("initial-cluster", members.join(","));
            etcd.flags.set_default("initial-cluster-state", if hosts.len() > 1 { "existing" } else { "new" });
            etcd.flags.set_default("initial-advertise-peer-urls", format!("{scheme}://{own}:2380"));
            etcd.flags.set_default("listen-peer-urls", format!("{scheme}://0.0.0.0:2380"));
        }
        self.spec.etcd = Some(etcd);
    }

    /// The value of each key that is given, under its setting's name.
    fn settings(&mut self, names: &[(&str, &str)]) -> Pairs {
        let mut settings = Pairs::default();
        for &(key, name) in names {
            if let Some(value) = self.keys.optional(key) {
                settings.insert(name.into(), value);
            }
        }
        settings
    }

    fn gce_conf(&mut self) {
        const LOGIN: [(&str, &str); 4] = [
            ("TOKEN_URL", "token-url"),
            ("TOKEN_BODY", "token-body"),
            ("PROJECT_ID", "project-id"),
            ("NODE_NETWORK", "network-name"),
        ];
        const NODES: [(&str, &str); 3] =
            [("NODE_TAGS", "node-tags"), ("NODE_INSTANCE_PREFIX", "node-instance-prefix"), ("MULTIZONE", "multizone")];
        let mut login = self.settings(&LOGIN);
        if login.contains_key("token-url") != login.contains_key("token-body") {
            self.warn("TOKEN_URL", "this and TOKEN_BODY must be set together, so the one that is set is ignored");
            login.retain(|name, _| !name.starts_with("token-"));
        }
        if login.len() == LOGIN.len()
            && let Some(address) = self.metadata.external_ip
        {
            self.spec.control_plane.api_server.flags.set_default("advertise-address", address);
        }
        let mut settings = self.settings(&NODES);
        if let Some(prefix) = settings.get("node-instance-prefix").cloned() {
            settings.set_default("node-tags", prefix);
        }
        settings.extend(login.0);
        if let Some(gce) = &mut self.spec.gce {
            gce.cloud_config = settings;
        }
    }
}
