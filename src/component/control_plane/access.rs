//! How this node reaches the API server.

use serde_json::Value;

use super::client::Api;
use crate::error::{Error, Result};
use crate::fetch::http::HttpConfig;
use crate::spec::node::Node;
use crate::spec::{Capability, Client};
use crate::sys::root::Root;

/// The endpoint at which the API server says whether it can do its work.
pub fn readiness_path(node: &Node) -> &'static str {
    if node.version.is_at_least(1, 16) { "/readyz" } else { "/healthz" }
}

/// The API server, as the admin on a master and as the kubelet elsewhere.
pub fn api(node: &Node) -> Api {
    let pki = &node.spec.pki;
    let cluster = &node.spec.cluster;
    let is_admins = node.has(Capability::Kubeconfigs) || !node.has(Capability::OwnConfig);
    let admin = if is_admins { pki.admin.as_ref() } else { None };
    let (identity, token) = match (admin, cluster.token_of(Client::Admin)) {
        (None, Some(token)) => (None, Some(token)),
        // The kubelet's own certificate is read when the request is made.
        (None, None) if node.spec.asks_for_certificate() => (None, None),
        (admin, _) => (admin.or(pki.client.as_ref()), cluster.token_of(Client::Kubelet)),
    };
    let tls = HttpConfig {
        roots: vec![node.ca.clone()],
        identity: identity.cloned(),
        token: token.cloned(),
        ..HttpConfig::default()
    };
    Api { url: node.server.clone(), tls, yields_to_reboot: false }
}

/// Whether the node's kubelet makes a Node for itself.
pub fn registers(node: &Node) -> bool {
    node.spec.kubelet.setting("register-node", "registerNode").as_deref() != Some("false")
}

/// This node's Node. It is an error if there is none.
pub async fn own_object(root: &Root, node: &Node) -> Result<Value> {
    let object = api(node).connect(root)?.node_object(&node.name).await?;
    object.ok_or_else(|| Error::new(format!("node {} has not registered", node.name)))
}

/// The pods that the cluster has put on this node.
pub async fn own_pods(root: &Root, node: &Node) -> Result<Vec<Value>> {
    let path = format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{}", node.name);
    let mut list = api(node).connect(root)?.object(&path).await?;
    Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
}
