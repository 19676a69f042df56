//! `doctor`'s check of the kubelet's port, by which the API server serves logs and `exec`.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use http::{Method, StatusCode};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::address::internal_addresses;
use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome, ask};
use crate::component::control_plane::access;
use crate::component::control_plane::client::{Reply, Server};
use crate::component::kubelet::advice;
use crate::error::{ErrorKind, Result};
use crate::facts;
use crate::fetch::http::HttpConfig;
use crate::spec::Capability;
use crate::spec::node::Node;

/// How long the kubelet, or the API server on its behalf, has to answer.
const PATIENCE: Duration = Duration::from_millis(2500);
/// A kubelet that shakes hands within this time is not too busy to answer the API server.
const PROMPT: Duration = Duration::from_millis(500);

/// Check `kubelet.reachable`: A kubelet that accepts no connection at its Node's address. Also a kubelet that the API
/// server cannot reach, if this node is authorized to test that, as masters are.
pub struct Reachable;

/// Whether the kubelet takes up a TLS handshake at once. No CA is trusted, so its certificate is as far as it gets.
async fn is_prompt(kubelet: SocketAddr) -> bool {
    let Ok(server) = Server::new(&format!("https://{kubelet}"), &HttpConfig::default()) else { return false };
    matches!(timeout(PROMPT, server.time()).await, Ok(Err(error)) if error.kind == ErrorKind::Untrusted)
}

/// The verdict on the API server's own try. `reply` is `None` if it has not come back.
fn judge(node: &Node, kubelet: SocketAddr, reply: Option<Result<Reply>>, is_prompt: bool) -> Outcome {
    let fault = |problem: &str| Finding::fault(Layer::Cluster, "kubelet", format!("{problem}, so logs and exec fail"));
    let out_of_reach = || {
        fault(&format!("cannot be reached by the API server at {kubelet}")).symptom(format!(
            "open port {} in this node's firewall and in any firewall between the masters and this node",
            kubelet.port()
        ))
    };
    let Some(reply) = reply else {
        return if is_prompt {
            Ok(vec![out_of_reach()])
        } else {
            Err(NotRun::Unable("the kubelet is slow to answer".into()))
        };
    };
    let Reply { status, body } = reply?;
    let message = body["message"].as_str().unwrap_or_default();
    if status.is_server_error() && message.contains(&kubelet.ip().to_string()) {
        return Ok(vec![out_of_reach().evidence(Some(message.into()))]);
    }
    // The API server may go by a name of the node's, of which this machine can tell nothing.
    if status.is_server_error() && !message.is_empty() {
        let warning = Finding::warning(
            Layer::Cluster,
            "kubelet",
            "cannot be reached by the node's host name, so logs and exec may fail",
        );
        let fix = "put InternalIP first in the API server's --kubelet-preferred-address-types";
        return Ok(vec![warning.fix(fix).evidence(Some(message.into()))]);
    }
    if status == StatusCode::UNAUTHORIZED && node.has(Capability::StaticPods) {
        let fix =
            "check that the CA in the kubelet's clientCAFile issued the API server's --kubelet-client-certificate";
        return Ok(vec![fault("does not accept the API server's client certificate").symptom(fix)]);
    }
    Ok(Vec::new())
}

#[async_trait]
impl Check for Reachable {
    fn id(&self) -> &'static str {
        "kubelet.reachable"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        if !access::registers(node)
            || node.spec.kubelet.setting("enable-server", "enableServer").as_deref() == Some("false")
        {
            return Err(NotRun::DoesNotApply);
        }
        let object = ask(access::own_object(&cx.root, node)).await?;
        let port = object["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"]
            .as_u64()
            .and_then(|port| u16::try_from(port).ok());
        let mut own = internal_addresses(&object);
        own.retain(|address| facts::addresses().iter().any(|(_, present)| present == address));
        let kubelet = own.first().copied().zip(port).map(SocketAddr::from);
        let kubelet =
            kubelet.ok_or_else(|| NotRun::Unable("the Node object lists none of this machine's addresses".into()))?;

        let server = access::api(node).connect(&cx.root)?;
        // Most agents may not ask this, which leaves them with their own try.
        let path = format!("/api/v1/nodes/{}/proxy/healthz", node.name);
        let by_server = async {
            let mut reply = pin!(server.request(Method::GET, &path, None));
            match timeout(PATIENCE / 2, &mut reply).await {
                Ok(reply) => (Ok(reply), false),
                // The kubelet logs a handshake that is broken off, so it is tried only now.
                Err(_) => tokio::join!(timeout(PATIENCE / 2, reply), is_prompt(kubelet)),
            }
        };
        let (direct, (reply, is_prompt)) = tokio::join!(timeout(PATIENCE, TcpStream::connect(kubelet)), by_server);
        if matches!(direct, Ok(Ok(_))) {
            return judge(node, kubelet, reply.ok(), is_prompt);
        }
        let fault = Finding::fault(
            Layer::Cluster,
            "kubelet",
            format!("takes no connection at {kubelet}, so logs and exec fail"),
        );
        let listens_on =
            node.spec.kubelet.setting("address", "address").and_then(|text| text.parse::<std::net::IpAddr>().ok());
        Ok(vec![match listens_on {
            Some(other) if !other.is_unspecified() && other != kubelet.ip() => {
                let setting = if node.spec.kubelet.flags.contains_key("address") { "flags" } else { "config" };
                fault
                    .fix(format!("nodeboot apply --set kubelet.{setting}.address=0.0.0.0"))
                    .or_by_hand(advice::set_flag("address", "0.0.0.0"))
            }
            _ => fault.symptom(format!("open port {} in this node's firewall", kubelet.port())),
        }])
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::golden::support::http;

    const PROXY: &str = "/api/v1/nodes/node-0/proxy/healthz";

    fn node_with_port(port: u16, server: &http::Server) -> TestNode {
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        });
        server.serve("/api/v1/nodes/node-0", http::Reply::json(&json!({"status": status})));
        TestNode::agent(json!({"cluster": {"server": server.url("")}}))
    }

    #[tokio::test]
    async fn the_api_servers_failure_counts_only_if_it_went_by_this_address() {
        let (server, kubelet) = (http::Server::start(), TcpListener::bind("127.0.0.1:0").unwrap());
        let machine = node_with_port(kubelet.local_addr().unwrap().port(), &server);
        let fails =
            |message: &str| server.serve(PROXY, http::Reply::status(503).body(json!({"message": message}).to_string()));

        server.serve(PROXY, http::Reply::status(403));
        assert!(machine.findings(Reachable).await.is_empty());
        fails("dial tcp 127.0.0.1:10250: no route to host");
        assert!(machine.findings(Reachable).await[0].problem.starts_with("cannot be reached by the API server"));
        fails("lookup node-0: no such host");
        assert!(!machine.findings(Reachable).await[0].is_fault());
    }

    #[tokio::test]
    async fn a_kubelet_that_listens_elsewhere_is_named_with_its_setting() {
        let server = http::Server::start();
        let mut machine = node_with_port(1, &server);
        machine.node().spec.kubelet.config.insert("address".into(), "127.0.0.2".into());
        let findings = machine.findings(Reachable).await;
        assert_eq!(told(&findings), ["kubelet: takes no connection at 127.0.0.1:1, so logs and exec fail"]);
        assert_eq!(findings[0].fix, "nodeboot apply --set kubelet.config.address=0.0.0.0");
    }

    #[test]
    fn silence_is_a_fault_only_if_the_kubelet_is_not_busy() {
        let (mut machine, kubelet) = (TestNode::agent(json!({})), "127.0.0.1:10250".parse().unwrap());
        assert!(judge(machine.node(), kubelet, None, true).unwrap()[0].is_fault());
        assert!(judge(machine.node(), kubelet, None, false).is_err());
    }
}
