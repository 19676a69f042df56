//! The settings that masters publish for their agents. Only nodes, and holders of a token, may read them.

use serde_json::{Map, Value, json};

use super::cluster_info;
use crate::builder::template::render;
use crate::component::control_plane::client::Server;
use crate::error::{Result, ResultExt};
use crate::spec::node::Node;
use crate::spec::{KubeletCertificates, Spec, document};

const PATH: &str = "/api/v1/namespaces/kube-system/configmaps/nodeboot-cluster";
/// The key that has the settings. A later format gets another.
const KEY: &str = "agent-v1.json";
/// The sections of a master's config that its agents need too.
const SECTIONS: [&str; 4] = ["kubernetes", "network", "runtime", "artifacts"];
/// The fields of those that are a matter of each machine.
const OWN_FIELDS: [&str; 5] = ["allowAnyVersion", "cgroupDriver", "dnsReplicas", "etcd", "source"];

/// What a cluster has published.
pub struct Published {
    /// A config for an agent, less the server, the CA and the token.
    pub settings: Value,
    /// The section for the masters' cloud, which holds secrets and so is left out.
    pub cloud: Option<String>,
}

impl Published {
    /// `None` if the cluster publishes nothing, or does not let this client read it.
    pub async fn ask(server: &Server) -> Result<Option<Self>> {
        let Some(object) = server.find(PATH).await? else { return Ok(None) };
        let Some(text) = object["data"][KEY].as_str() else { return Ok(None) };
        let settings =
            serde_json::from_str(text).with_context(|| "cannot read the settings that the cluster publishes")?;
        let cloud = object["data"]["cloud"].as_str().filter(|name| !name.is_empty()).map(String::from);
        Ok(Some(Self { settings, cloud }))
    }

    /// Who signs the kubelets' serving certificates, if it is the cluster.
    pub fn signing(&self) -> Option<KubeletCertificates> {
        let setting = serde_json::from_value(self.settings["cluster"]["kubeletCertificates"].clone()).ok();
        setting.filter(|setting| *setting != KubeletCertificates::SelfSigned)
    }
}

/// The manifest of the add-on that publishes them, if the master's config calls for one.
pub fn manifest(node: &Node) -> Result<Option<String>> {
    let spec = &node.spec;
    if !spec.cluster.discovery && spec.cluster.kubelet_certificates.is_none() {
        return Ok(None);
    }
    let server = spec.cluster.server.as_deref().unwrap_or(&node.server);
    let cloud = if spec.azure.is_some() { "azure" } else { "" };
    let values = json!({
        "key": KEY,
        "settings": settings(&node.given).to_string(),
        "cloud": cloud,
        "has_discovery": spec.cluster.discovery,
        "kubeconfig": cluster_info::kubeconfig(server, &node.ca)?,
    });
    render(include_str!("../../../assets/addons/discovery.yaml"), values).map(Some)
}

/// `given` has no defaults, so that each agent gets those of its own machine.
fn settings(given: &Spec) -> Value {
    let (whole, shown) = (document::with_secrets(given), document::without_secrets(given));
    let usual = document::with_secrets(&Spec::default());
    let mut settings = json!({"apiVersion": "nodeboot/v1", "role": "agent"});
    for section in SECTIONS {
        let mut fields = Map::new();
        for (name, value) in whole[section].as_object().into_iter().flatten() {
            let holds_secret = *value != shown[section][name];
            if !holds_secret && *value != usual[section][name] && !OWN_FIELDS.contains(&name.as_str()) {
                fields.insert(name.clone(), value.clone());
            }
        }
        settings[section] = fields.into();
    }
    // A later release may have other defaults, and the cluster keeps these.
    let network = &given.network;
    let pinned = json!({
        "cluster": {"name": given.cluster.name(), "kubeletCertificates": given.kubelet_certificates()},
        "kubernetes": {"imageBase": given.image_base()},
        "kubeProxy": {"mode": given.kube_proxy.mode},
        "network": {
            "podCidr": network.pods(),
            "serviceCidr": network.services(),
            "dnsServiceIp": network.dns_ip(),
            "dnsDomain": network.domain(),
        },
    });
    document::overlay(&mut settings, pinned);
    document::overlay(&mut settings, json!({"defaults": whole["defaults"]}));
    settings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::Problems;
    use crate::spec::testing::{AZURE, master};

    #[test]
    fn an_agent_gets_the_version_and_the_ranges_and_no_secret() {
        let published = settings(&master(&[
            AZURE,
            "network.podCidr=172.16.0.0/16",
            "artifacts.cniPlugins.urls=[https://open.test/cni.tgz]",
            "artifacts.kubernetes.urls=['https://blob.test/k.tgz?sig=the-signature']",
            "runtime.registryLogin={server: registry.test, username: ann, password: the-password}",
        ]));
        for secret in ["the-signature", "the-password", "the-client-secret", "PRIVATE KEY", "redacted"] {
            assert!(!published.to_string().contains(secret), "{secret} in {published}");
        }
        let mut problems = Problems::default();
        let agent = document::read(published, &mut problems);
        assert_eq!(problems.errors, []);
        assert_eq!(agent.kubernetes.version.unwrap().to_string(), "1.34.3");
        assert_eq!(agent.network.pod_cidr.unwrap().to_string(), "172.16.0.0/16");
        assert_eq!(agent.network.service_cidr.unwrap().to_string(), "10.0.0.0/16");
        assert!(agent.artifacts.cni_plugins.is_named() && !agent.artifacts.kubernetes.is_named());
    }
}
