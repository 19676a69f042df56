//! containerd's config.toml or Docker's daemon.json: the input's or the built-in one, with the overrides.

use serde_json::{Value, json};

use super::document::overlay;
use super::{CgroupDriver, FormatError, RuntimeName, Spec, sensitivity};
use crate::facts::REGISTRY_HOSTS;
use crate::secret::{Redactor, Sensitivity};

/// The template from which containerd makes the bridge's CNI config.
pub const CNI_TEMPLATE: &str = "/etc/containerd/kubenet_template.conf";
const DRIVER_OPTION: &str = "native.cgroupdriver=";

/// The runtime's config file, parsed.
pub struct RuntimeFile {
    name: RuntimeName,
    document: Value,
}

impl RuntimeFile {
    /// The input's own file, or `None` if it has none.
    pub fn given(spec: &Spec) -> Result<Option<Self>, FormatError> {
        let name = spec.runtime.name;
        let Some(text) = spec.file(name.config_path()).map(super::FileSpec::text) else { return Ok(None) };
        // Both crates' own messages would quote the file, which may hold a registry's password.
        let document = match name {
            RuntimeName::Containerd => toml::from_str(&text).map_err(|error| {
                let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
                format!("not valid TOML at line {}", 1 + before.matches('\n').count())
            }),
            RuntimeName::Docker => serde_json::from_str(&text).map_err(|error| format!("not valid JSON: {error}")),
        };
        Ok(Some(Self { name, document: document.map_err(FormatError::new)? }))
    }

    /// A file with no settings, in the format that the runtime reads.
    pub fn empty(spec: &Spec) -> Self {
        let runtime = &spec.runtime;
        // Version 2 is read by containerd 1.3 and all that follow.
        let version = if runtime.containerd_version.as_ref().is_some_and(|version| version.major >= 2) { 3 } else { 2 };
        let version = runtime.config.get("version").cloned().unwrap_or(version.into());
        let document = if runtime.name == RuntimeName::Docker { json!({}) } else { json!({"version": version}) };
        Self { name: runtime.name, document }
    }

    /// nodeboot's own file, with the `given` one laid over it.
    pub fn built_in(spec: &Spec, pause: &str, given: Option<Self>) -> Self {
        let mut file = Self::empty(spec);
        if let Some(given) = &given
            && let Some(version) = file.document.get_mut("version")
        {
            *version = given.version().into();
        }
        file.set_defaults(spec, pause);
        if let Some(given) = given {
            overlay(&mut file.document, given.document);
        }
        file
    }

    fn set_defaults(&mut self, spec: &Spec, pause: &str) {
        if self.name == RuntimeName::Docker {
            let log_options = json!({"max-size": "50m", "max-file": "5"});
            self.document = json!({"live-restore": true, "log-driver": "json-file", "log-opts": log_options});
            return;
        }
        if self.version() >= 3 {
            self.set("images", json!({"pinned_images": {"sandbox": pause}}));
        } else {
            self.set("images", json!({"sandbox_image": pause}));
        }
        // Debian's build looks elsewhere by default. From 2.1 this key has a plural, and the two exclude each other.
        let has_plural = spec.runtime.containerd_version.as_ref().is_some_and(|version| version.is_at_least(2, 1));
        if has_plural && self.version() >= 3 {
            self.set("runtime", json!({"cni": {"bin_dirs": ["/opt/cni/bin"]}}));
        } else {
            self.set("runtime", json!({"cni": {"bin_dir": "/opt/cni/bin"}}));
        }
        if spec.network.is_bridged() {
            self.set("runtime", json!({"cni": {"conf_template": CNI_TEMPLATE}}));
        }
    }

    fn version(&self) -> u64 {
        self.document["version"].as_u64().unwrap_or(1)
    }

    /// The plugin that holds the `images` or the `runtime` settings. A key in the wrong table does nothing.
    fn table(&self, half: &str) -> String {
        match self.version() {
            1 => "cri".into(),
            2 => "io.containerd.grpc.v1.cri".into(),
            _ => format!("io.containerd.cri.v1.{half}"),
        }
    }

    fn get(&self, half: &str) -> &Value {
        &self.document["plugins"][self.table(half)]
    }

    fn set(&mut self, half: &str, settings: Value) {
        let table = self.table(half);
        overlay(&mut self.document, json!({"plugins": {table: settings}}));
    }

    /// The same file with the spec's cgroup driver, mirrors and `runtime.config`.
    pub fn with_overrides(mut self, spec: &Spec) -> Self {
        let runtime = &spec.runtime;
        match (self.name, runtime.cgroup_driver) {
            (RuntimeName::Docker, Some(driver)) => {
                overlay(&mut self.document, json!({"exec-opts": [format!("{DRIVER_OPTION}{}", driver.name())]}));
            }
            (RuntimeName::Containerd, Some(driver)) => {
                let options = json!({"SystemdCgroup": driver == CgroupDriver::Systemd});
                let runc = json!({"runtime_type": "io.containerd.runc.v2", "options": options});
                self.set("runtime", json!({"containerd": {"runtimes": {"runc": runc}}}));
            }
            (_, None) => {}
        }
        match (self.name, runtime.registry_mirrors.get("docker.io")) {
            (RuntimeName::Docker, Some(mirrors)) => {
                let mirrors: Vec<_> = mirrors.iter().map(|url| url.expose().as_str()).collect();
                overlay(&mut self.document, json!({"registry-mirrors": mirrors}));
            }
            (RuntimeName::Containerd, _) if !runtime.registry_mirrors.is_empty() => {
                self.set("images", json!({"registry": {"config_path": REGISTRY_HOSTS}}));
            }
            _ => {}
        }
        overlay(&mut self.document, runtime.config.clone().into());
        self
    }

    /// The file as TOML or JSON.
    pub fn text(&self) -> Result<String, FormatError> {
        match self.name {
            RuntimeName::Containerd => toml::to_string(&self.document)
                .map_err(|error| FormatError::new(format!("cannot be written as TOML: {error}"))),
            RuntimeName::Docker => Ok(format!("{:#}\n", self.document)),
        }
    }

    /// Secret if any of its fields is.
    pub fn sensitivity(&self, known: &Redactor) -> Sensitivity {
        self.document.as_object().map_or(Sensitivity::Public, |fields| sensitivity::of_fields(fields, known))
    }

    /// The cgroup driver that the file chooses, or `None` where that depends on the machine.
    pub fn cgroup_driver(&self) -> Option<&str> {
        if self.name == RuntimeName::Docker {
            return self.document["exec-opts"]
                .as_array()?
                .iter()
                .find_map(|option| option.as_str()?.strip_prefix(DRIVER_OPTION));
        }
        let cri = self.get("runtime");
        let switches = [&cri["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"], &cri["systemd_cgroup"]];
        Some(if switches.contains(&&Value::Bool(true)) { "systemd" } else { "cgroupfs" })
    }

    /// The image of the pods' sandboxes, if the file names one.
    pub fn pause_image(&self) -> Option<&str> {
        self.get("images")["sandbox_image"].as_str().or(self.get("images")["pinned_images"]["sandbox"].as_str())
    }

    /// containerd's table of CNI settings, or null.
    pub fn cni(&self) -> &Value {
        &self.get("runtime")["cni"]
    }

    /// The address and range of Docker's bridge, if the file names them.
    pub fn docker_bridge(&self) -> Option<&str> {
        self.document["bip"].as_str()
    }

    /// Whether it has both a directory of mirror settings and a list of mirrors, which containerd refuses.
    pub fn mixes_mirror_settings(&self) -> bool {
        let registry = &self.get("images")["registry"];
        registry["config_path"].as_str().is_some_and(|path| !path.is_empty()) && registry["mirrors"].is_object()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::testing::agent;

    #[test]
    fn settings_go_into_the_tables_of_the_files_own_version() {
        for (containerd, table, key) in [
            ("1.7.24", "io.containerd.grpc.v1.cri", "bin_dir"),
            ("2.0.0", "io.containerd.cri.v1.runtime", "bin_dir"),
            ("2.1.0", "io.containerd.cri.v1.runtime", "bin_dirs"),
        ] {
            let spec = agent(&[&format!("runtime.containerdVersion={containerd}")]);
            let file = RuntimeFile::built_in(&spec, "pause:1", None);
            assert!(!file.document["plugins"][table]["cni"][key].is_null(), "{containerd}");
            assert_eq!(file.pause_image(), Some("pause:1"));
        }
    }

    #[test]
    fn a_broken_file_is_reported_by_its_line_alone() {
        let spec = agent(&[r#"files=[{path: /etc/containerd/config.toml, content: "version = 2\nhunter2"}]"#]);
        assert_eq!(RuntimeFile::given(&spec).err().unwrap().to_string(), "not valid TOML at line 2");
    }
}
