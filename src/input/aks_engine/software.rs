//! Versions and sources of Kubernetes, the runtime and the network plugin.

use super::Import;
use crate::spec::{NetworkPlugin, RuntimeName, Spec};

/// Config fields and the variables that they come from, so that a later problem can name both.
const ORIGINS: [(&str, &str); 7] = [
    ("kubernetes.version", "KUBERNETES_VERSION"),
    ("runtime.name", "CONTAINER_RUNTIME"),
    ("runtime.containerdVersion", "CONTAINERD_VERSION"),
    ("etcd.version", "ETCD_VERSION"),
    ("network.plugin", "NETWORK_PLUGIN"),
    ("network.policy", "NETWORK_POLICY"),
    ("kubelet.labels", "KUBELET_NODE_LABELS"),
];

impl Import<'_> {
    /// Reads what is to be installed.
    pub(super) fn software(&mut self) {
        for (field, name) in ORIGINS {
            self.problems().set_origin(field, name);
        }
        self.kubernetes();
        self.runtime();
        let Self { variables, spec, habits, .. } = self;
        // 0.55 has the longer name.
        let name = if variables.has("MICROSOFT_APT_REPO") { "MICROSOFT_APT_REPO" } else { "MS_APT_REPO" };
        let repository = variables.optional(name).unwrap_or("https://packages.microsoft.com".into());
        spec.packages.vendor_repository = variables.parse(name, repository);
        spec.packages.stock_image = !variables.flag_or("IS_VHD", true);
        spec.system.gpu = habits.installs_gpu_driver;
        spec.system.sgx = habits.installs_sgx_driver;
    }

    fn kubernetes(&mut self) {
        let Self { variables, spec, .. } = self;
        spec.kubernetes.version = variables.required_as("KUBERNETES_VERSION");
        let source = &mut spec.artifacts.kubernetes;
        if let Some(url) = variables.optional_as("KUBE_BINARY_URL") {
            source.urls.push(url);
        }
        source.custom = variables.has("CUSTOM_HYPERKUBE_IMAGE") || !source.urls.is_empty();
        let is_before_1_17 = spec.kubernetes.version.as_ref().is_some_and(|version| !version.is_at_least(1, 17));
        if self.habits.needs_hyperkube || is_before_1_17 {
            source.image = variables.required_as("HYPERKUBE_URL");
        } else {
            variables.ignore(&["HYPERKUBE_URL"]);
        }
    }

    fn runtime(&mut self) {
        let variables = &mut self.variables;
        let runtime = &mut self.spec.runtime;
        match variables.required("CONTAINER_RUNTIME").map(|name| name.to_lowercase()).as_deref() {
            None | Some("containerd") => {}
            Some("docker") => runtime.name = RuntimeName::Docker,
            Some("kata-containers") => runtime.kata = true,
            Some(_) => variables.problems.error("CONTAINER_RUNTIME", "expected containerd, docker or kata-containers"),
        }
        runtime.containerd_version = variables.optional_as("CONTAINERD_VERSION");
        runtime.docker_version = variables.optional_as("MOBY_VERSION");
        let download_base = variables.optional_as("CONTAINERD_DOWNLOAD_URL_BASE");
        if self.habits.downloads_containerd {
            runtime.containerd_download_base = download_base;
        }
    }

    /// Reads the network plugin, its mode and its downloads.
    pub(super) fn network(&mut self) {
        let variables = &mut self.variables;
        let Spec { network, artifacts, .. } = &mut self.spec;
        if variables.required("NETWORK_PLUGIN").is_some()
            && let Some(plugin) = variables.choice("NETWORK_PLUGIN")
        {
            network.plugin = plugin;
        }
        network.policy = variables.choice("NETWORK_POLICY");
        if let Some(url) = variables.required_as("CNI_PLUGINS_URL") {
            artifacts.cni_plugins.urls.push(url);
        }
        let azure_cni_url = match network.plugin {
            NetworkPlugin::Azure => variables.required_as("VNET_CNI_PLUGINS_URL"),
            _ => variables.optional_as("VNET_CNI_PLUGINS_URL"),
        };
        if let Some(url) = azure_cni_url {
            artifacts.azure_cni.urls.push(url);
        }
        network.azure_cni.mode = self.habits.azure_cni_mode;
        network.mtu = self.habits.mtu;
    }
}
