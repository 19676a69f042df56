//! `doctor`'s check of the node's address: the config's, the machine's and the Node's.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::net::{TcpSocket, lookup_host};

use crate::builder::locations::url;
use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome, ask};
use crate::component::control_plane::access;
use crate::component::kubelet::advice;
use crate::facts;
use crate::spec::node::Node;

/// Long enough for a first packet that is lost to be sent again.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);

/// Check `network.address`: An IP address in the config or the Node that the machine does not have, or from which the
/// API server is unreachable.
pub struct NodeAddress;

/// The addresses at which a Node is reached within its cluster.
pub fn internal_addresses(object: &Value) -> Vec<IpAddr> {
    let entries = object["status"]["addresses"].as_array().into_iter().flatten();
    entries
        .filter(|entry| entry["type"] == "InternalIP")
        .filter_map(|entry| entry["address"].as_str()?.parse().ok())
        .collect()
}

/// The addresses that the config gives the node.
fn configured(node: &Node) -> Vec<IpAddr> {
    let flag = node.spec.kubelet.flags.value("node-ip").unwrap_or_default();
    let mut addresses: Vec<IpAddr> = flag.split(',').filter_map(|text| text.parse().ok()).collect();
    addresses.extend(node.master().map(|master| master.address));
    addresses.retain(|address| !address.is_unspecified() && !address.is_loopback());
    addresses
}

async fn server_socket(node: &Node) -> Option<SocketAddr> {
    let server = url(&node.server).ok()?;
    let look_up = lookup_host((server.hostname().to_owned(), server.expose().port().unwrap_or(443)));
    tokio::time::timeout(CONNECT_TIMEOUT, look_up).await.ok()?.ok()?.next()
}

async fn connects_from(source: IpAddr, server: SocketAddr) -> bool {
    let connect = async {
        let socket = if source.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.bind((source, 0).into())?;
        socket.connect(server).await
    };
    matches!(tokio::time::timeout(CONNECT_TIMEOUT, connect).await, Ok(Ok(_)))
}

/// The command that gives an agent another address.
fn readdress(node: &Node, address: IpAddr) -> String {
    let flag = node.spec.kubelet.flags.value("node-ip");
    if node.spec.is_built_in() && flag == node.spec.node.ip.map(|ip| ip.to_string()).as_deref() {
        format!("nodeboot apply --node-ip {address}")
    } else {
        format!("nodeboot apply --set kubelet.flags.node-ip={address}")
    }
}

async fn lost_address(node: &Node, lost: IpAddr) -> Finding {
    let fault = Finding::fault(
        Layer::Machine,
        format!("address {lost}"),
        "is configured for this node, but the machine does not have it",
    );
    if node.is_master() {
        return fault.fix("give the machine that address again, because etcd and the certificates are bound to it");
    }
    match server_socket(node).await.and_then(|server| facts::source_towards(server.ip())) {
        Some(present) if !present.is_loopback() => {
            let or_back = |readdress: String| format!("{readdress}, or give the machine its old address again");
            fault.fix(or_back(readdress(node, present))).or_by_hand(or_back(advice::set_flag("node-ip", present)))
        }
        _ => fault.fix("give the machine that address again"),
    }
}

/// The fault of a registered address from which the API server cannot be reached, though it can from another.
async fn unreachable_address(node: &Node, registered: IpAddr) -> Option<Finding> {
    let server = server_socket(node).await?;
    let usual = facts::source_towards(server.ip())?;
    if usual == registered || usual.is_loopback() || usual.is_ipv4() != registered.is_ipv4() {
        return None;
    }
    if tokio::join!(connects_from(usual, server), connects_from(registered, server)) != (true, false) {
        return None;
    }
    let problem = format!("is the node's registered InternalIP, but the API server reaches only {usual}");
    Some(
        Finding::fault(Layer::Kubelet, format!("address {registered}"), problem)
            .fix(readdress(node, usual))
            .or_by_hand(advice::set_flag("node-ip", usual)),
    )
}

#[async_trait]
impl Check for NodeAddress {
    fn id(&self) -> &'static str {
        "network.address"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let own: Vec<_> = facts::addresses().into_iter().map(|(_, address)| address).collect();
        if own.is_empty() {
            return Err(NotRun::Unable("the machine's IP addresses cannot be read".into()));
        }
        if let Some(lost) = configured(node).into_iter().find(|address| !own.contains(address)) {
            return Ok(vec![lost_address(node, lost).await]);
        }
        if !access::registers(node) {
            return Ok(Vec::new());
        }
        let registered = internal_addresses(&ask(access::own_object(&cx.root, node)).await?);
        let first = *registered.first().ok_or_else(|| NotRun::Unable("the Node has no address yet".into()))?;
        // A cloud also lists the addresses that it keeps for the pods.
        if !registered.iter().any(|address| own.contains(address)) {
            let problem = format!("has the address {first}, which this machine does not have");
            let fix =
                "check journalctl -u kubelet for errors, and make sure that no other machine uses this node's name";
            return Ok(vec![Finding::fault(Layer::Cluster, format!("node {}", node.name), problem).symptom(fix)]);
        }
        if !own.contains(&first) {
            return Ok(Vec::new());
        }
        Ok(unreachable_address(node, first).await.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::golden::support::http::{Reply, Server};

    fn registered_with(address: &str, server: &Server) -> TestNode {
        let addresses = json!([{"type": "Hostname", "address": "node-0"}, {"type": "InternalIP", "address": address}]);
        server.serve("/api/v1/nodes/node-0", Reply::json(&json!({"status": {"addresses": addresses}})));
        TestNode::agent(json!({"cluster": {"server": server.url("")}}))
    }

    #[tokio::test]
    async fn a_node_must_be_registered_with_an_address_of_the_machine() {
        let server = Server::start();
        assert!(registered_with("127.0.0.1", &server).findings(NodeAddress).await.is_empty());
        let findings = registered_with("192.0.2.77", &server).findings(NodeAddress).await;
        assert_eq!(told(&findings), ["node node-0: has the address 192.0.2.77, which this machine does not have"]);
    }

    #[tokio::test]
    async fn an_address_that_has_gone_is_not_for_repair() {
        let server = Server::start();
        let mut machine = registered_with("192.0.2.77", &server);
        machine.node().spec.kubelet.flags.insert("node-ip".into(), "192.0.2.77".into());
        let findings = machine.findings(NodeAddress).await;
        assert_eq!(
            told(&findings),
            ["address 192.0.2.77: is configured for this node, but the machine does not have it"]
        );
        assert!(findings[0].needs_operator());
    }
}
