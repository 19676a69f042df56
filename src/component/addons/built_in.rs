//! The text of each add-on that nodeboot applies itself: those in `assets/addons`, and the config's own.

use std::collections::BTreeMap;

use serde_json::json;

use crate::builder::locations::url;
use crate::builder::template::render;
use crate::cloud::integration::Integration;
use crate::component::control_plane::host_paths::HostPaths;
use crate::component::control_plane::kube_proxy;
use crate::component::control_plane::static_pod::{self, Program};
use crate::component::discovery::{published, token};
use crate::component::network::cni;
use crate::error::Result;
use crate::facts::Facts;
use crate::secret::{Redactor, Sensitivity};
use crate::spec::node::Node;
use crate::spec::{Addon, Capability, Pairs, sensitivity};

/// The API server's address, for pods that cannot use its Service.
struct ApiAddress {
    host: String,
    port: String,
}

/// Each add-on's manifest, by its name.
pub fn manifests(node: &Node, cloud: &Integration, facts: &Facts) -> Result<BTreeMap<String, String>> {
    let mut manifests = BTreeMap::new();
    if node.has(Capability::BuiltInAddons) {
        manifests.extend(built_in(node, cloud, facts)?.into_iter().map(|(name, text)| (name.to_owned(), text)));
    }
    for (name, addon) in &node.spec.addons {
        match addon {
            Addon::Switch(true) => {}
            Addon::Switch(false) => {
                manifests.remove(name);
            }
            Addon::Manifest(text) => {
                manifests.insert(name.clone(), text.clone());
            }
        }
    }
    Ok(manifests)
}

/// Whether a secret goes into the add-on called `name`.
pub fn sensitivity(node: &Node, name: &str, known: &Redactor) -> Sensitivity {
    match (node.spec.addons.get(name), name) {
        // The operator's text has no type to go by.
        (Some(Addon::Manifest(text)), _) => Sensitivity::secret_if(text.contains("Secret") || known.finds(text)),
        (_, "joining") => Sensitivity::Secret,
        (_, "kube-proxy") => sensitivity::of_flags(&node.spec.kube_proxy.flags, known),
        _ => Sensitivity::Public,
    }
}

fn built_in(node: &Node, cloud: &Integration, facts: &Facts) -> Result<Vec<(&'static str, String)>> {
    let spec = &node.spec;
    let server = url(spec.cluster.server.as_deref().unwrap_or(&node.server))?;
    let api = ApiAddress { host: server.hostname().into(), port: server.expose().port().unwrap_or(443).to_string() };
    let mut manifests = vec![("coredns", coredns(node)?)];
    if spec.cluster.token_parts().is_some() || spec.cluster.discovery {
        let (id, secret) = spec.cluster.token_parts().unwrap_or_default();
        let values = json!({
            "secret_name": token::secret_name(id),
            "token_id": id,
            "token_secret": secret,
            "has_discovery": spec.cluster.discovery,
        });
        manifests.push(("joining", render(include_str!("../../../assets/addons/joining.yaml"), values)?));
    }
    if let Some(manifest) = published::manifest(node)? {
        manifests.push(("discovery", manifest));
    }
    if !kube_proxy::is_static(node) {
        manifests.push(("kube-proxy", kube_proxy(node, &api)?));
    }
    if cloud.has_external_provider {
        manifests.push(("cloud-node-manager", cloud_node_manager(node, cloud, facts, &api)?));
    }
    if cni::steps::keeps_own_routes(node, cloud) {
        manifests.push(("node-routes", include_str!("../../../assets/addons/node-routes.yaml").into()));
    }
    if let Some(directory) = &spec.control_plane.azure_ad
        && let Some(group) = &directory.admin_group_id
    {
        let template = include_str!("../../../assets/addons/azure-ad-admins.yaml");
        manifests.push(("azure-ad-admins", render(template, json!({"group": group}))?));
    }
    Ok(manifests)
}

fn kube_proxy(node: &Node, api: &ApiAddress) -> Result<String> {
    let Program { image, command } = kube_proxy::program(node, &[("hostname-override", "$(NODE_NAME)")]);
    let values = json!({"image": image, "command": command, "host": api.host, "port": api.port});
    render(include_str!("../../../assets/addons/kube-proxy.yaml"), values)
}

fn coredns(node: &Node) -> Result<String> {
    let network = &node.spec.network;
    // The CoreDNS of earlier minors has no `ready` plugin.
    let has_ready = node.version.is_at_least(1, 16);
    let corefile = include_str!("../../../assets/addons/Corefile");
    let has_safeguards = node.has(Capability::UpstreamDns);
    let settings = json!({
        "domain": network.domain(),
        "has_ready": has_ready,
        "has_limit": node.version.is_at_least(1, 19),
        "has_safeguards": has_safeguards,
    });
    let readiness =
        if has_ready { json!({"path": "/ready", "port": 8181}) } else { json!({"path": "/health", "port": 8080}) };
    let values = json!({
        "image": node.components.image("coredns"),
        "corefile": render(corefile, settings)?,
        "has_safeguards": has_safeguards,
        "port": if has_safeguards { 53 } else { 1053 },
        // Earlier kubelets do not let a pod lower the first port that needs no root.
        "needs_root": has_safeguards && !node.version.is_at_least(1, 22),
        "readiness": readiness,
        "address": network.dns_ip(),
        "replicas": network.dns_replicas.unwrap_or(2),
    });
    render(include_str!("../../../assets/addons/coredns.yaml"), values)
}

fn cloud_node_manager(node: &Node, cloud: &Integration, facts: &Facts, api: &ApiAddress) -> Result<String> {
    let mut flags = Pairs::from_iter([("node-name", "$(NODE_NAME)")]);
    let mut paths = HostPaths::new();
    let mut environment = Pairs::default();
    if let Some(config) = &cloud.node_manager_config {
        flags.set_default("use-instance-metadata", false);
        flags.set_default("cloud-config", config.display());
        paths = static_pod::cloud_mounts(facts, cloud);
        paths.insert(config.clone(), false);
        environment = cloud.client_environment.clone();
    }
    // It must not depend on kube-proxy, which waits for the address that this gives the node.
    environment.set_default("KUBERNETES_SERVICE_HOST", &api.host);
    environment.set_default("KUBERNETES_SERVICE_PORT", &api.port);
    let mut environment = static_pod::variables(&environment);
    environment.push(json!({"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}));
    let (mounts, volumes) = static_pod::volumes(&paths);
    let Program { image, command } = Program::new(node, "cloud-node-manager", &flags);
    let values =
        json!({"image": image, "command": command, "environment": environment, "mounts": mounts, "volumes": volumes});
    render(include_str!("../../../assets/addons/cloud-node-manager.yaml"), values)
}
