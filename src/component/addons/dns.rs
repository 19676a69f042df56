//! The cluster's DNS as a node may see it, and `doctor`'s check of it.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde_json::Value;

use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome, ask};
use crate::component::control_plane::access;
use crate::component::control_plane::client::{KUBE_SYSTEM, Server};
use crate::component::kubelet::advice;
use crate::error::Result;
use crate::spec::node::Node;
use crate::spec::{Addon, Capability};

/// DNS pods that are not ready after this long are not merely starting.
const LONGEST_START: Duration = Duration::from_secs(120);
/// What shows the state of the cluster's DNS.
pub const LOOK: &str = "kubectl -n kube-system describe pods -l k8s-app=kube-dns";

/// The Service `kube-dns`, with its pods.
pub struct DnsService {
    pub address: Option<IpAddr>,
    /// Where its ready pods listen for UDP.
    pub ready: Vec<SocketAddr>,
    /// It has pods that run and are not ready.
    has_unready: bool,
    /// When its list of pods last changed, if it has since it was made.
    changed: Option<SystemTime>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl DnsService {
    /// The Service, if the cluster has one.
    pub async fn find(server: &Server) -> Result<Option<Self>> {
        let [service, endpoints] = ["services", "endpoints"].map(|kind| format!("{KUBE_SYSTEM}/{kind}/kube-dns"));
        // Unlike EndpointSlices, Endpoints may be read by any node.
        let (service, endpoints) = tokio::try_join!(server.find(&service), server.find(&endpoints))?;
        Ok(service.map(|service| Self::of(&service, &endpoints.unwrap_or_default())))
    }

    fn of(service: &Value, endpoints: &Value) -> Self {
        let address = |value: &Value| value.as_str()?.parse::<IpAddr>().ok();
        let mut ready = Vec::new();
        for subset in items(&endpoints["subsets"]) {
            let port = items(&subset["ports"]).find(|port| port["protocol"] == "UDP");
            let port = port.and_then(|port| u16::try_from(port["port"].as_u64()?).ok()).unwrap_or(53);
            ready.extend(
                items(&subset["addresses"]).filter_map(|entry| Some(SocketAddr::new(address(&entry["ip"])?, port))),
            );
        }
        let metadata = &endpoints["metadata"];
        let time = |value: &Value| humantime::parse_rfc3339(value.as_str()?).ok();
        let written = items(&metadata["managedFields"]).filter_map(|entry| time(&entry["time"])).max();
        Self {
            address: address(&service["spec"]["clusterIP"]),
            ready,
            has_unready: items(&endpoints["subsets"]).any(|subset| subset["notReadyAddresses"].is_array()),
            changed: written.filter(|written| Some(*written) > time(&metadata["creationTimestamp"])),
        }
    }

    /// Whether it has no ready pod, and not because its pods have yet to be placed or are starting.
    fn is_down(&self) -> bool {
        let Some(changed) = self.changed else { return false };
        self.ready.is_empty() && (!self.has_unready || changed.elapsed().is_ok_and(|age| age > LONGEST_START))
    }
}

/// The first DNS server that the kubelet gives to pods.
pub fn pods_server(node: &Node) -> Option<IpAddr> {
    node.spec.kubelet.setting("cluster-dns", "clusterDNS")?.replace(['[', ']', '"'], "").split(',').next()?.parse().ok()
}

/// Check `addons.dns`: A cluster DNS that has lost its ready pods or has none yet, or a kubelet that gives pods a
/// different DNS address than the Service's.
pub struct ClusterDns;

/// What a master can do about a DNS with no ready pod.
async fn masters_advice(node: &Node, server: &Server) -> String {
    let deployment = ask(server.find("/apis/apps/v1/namespaces/kube-system/deployments/coredns")).await;
    match deployment {
        Ok(Some(deployment)) if deployment["spec"]["replicas"] == 0 => {
            format!(
                "kubectl -n kube-system scale deployment coredns --replicas {}",
                node.spec.network.dns_replicas.unwrap_or(2)
            )
        }
        Ok(None) if !node.has(Capability::OwnConfig) => {
            "kubeadm init phase addon coredns --config FILE, where FILE is the cluster's kubeadm config".into()
        }
        _ => LOOK.into(),
    }
}

#[async_trait]
impl Check for ClusterDns {
    fn id(&self) -> &'static str {
        "addons.dns"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        const SUBJECT: &str = "cluster DNS";
        let node = cx.node()?;
        let is_off = matches!(node.spec.addons.get("coredns"), Some(Addon::Switch(false)))
            || node.spec.network.dns_replicas == Some(0);
        let given = pods_server(node).filter(|_| access::registers(node)).ok_or(NotRun::DoesNotApply)?;
        let server = access::api(node).connect(&cx.root)?;
        let service = match ask(DnsService::find(&server)).await? {
            Some(service) if !is_off || !service.ready.is_empty() => service,
            // An agent is not told whether its cluster is meant to have one.
            None if node.has(Capability::BuiltInAddons) && !node.is_master() && !is_off => {
                let problem = "has no kube-dns Service, so pods cannot resolve names";
                return Ok(vec![
                    Finding::warning(Layer::Cluster, SUBJECT, problem).fix("run nodeboot doctor on a master"),
                ]);
            }
            _ => return Err(NotRun::DoesNotApply),
        };

        let mut findings = Vec::new();
        // An address outside the Services' range is a cache on the node.
        if let Some(address) =
            service.address.filter(|address| *address != given && node.spec.network.services().contains(given))
        {
            let problem = format!("is at {address}, but the kubelet gives pods {given} as their DNS server");
            findings.push(Finding::warning(Layer::Kubelet, SUBJECT, problem).fix(readdress(node, address)));
        }
        if service.ready.is_empty() {
            let fix = if node.is_master() {
                masters_advice(node, &server).await
            } else {
                "run nodeboot doctor on a master".into()
            };
            findings.push(if service.is_down() {
                Finding::fault(Layer::Cluster, SUBJECT, "has no ready pod in the cluster, so pods cannot resolve names")
                    .symptom(fix)
            } else {
                Finding::warning(Layer::Cluster, SUBJECT, "has no ready pod yet").fix(fix)
            });
        }
        Ok(findings)
    }
}

/// The command that has the kubelet give pods this DNS server.
pub fn readdress(node: &Node, address: IpAddr) -> String {
    if !node.has(Capability::OwnConfig) {
        advice::set_field("clusterDNS", format!("[{address}]"))
    } else if node.spec.kubelet.flags.contains_key("cluster-dns") {
        format!("nodeboot apply --set kubelet.flags.cluster-dns={address}")
    } else {
        format!("nodeboot apply --set 'kubelet.config.clusterDNS=[\"{address}\"]'")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::golden::support::http::{self, Reply};

    const MADE: &str = "2020-01-01T00:00:00Z";
    const LATER: &str = "2020-01-01T00:00:09Z";

    async fn findings(address: &str, subsets: Value, written: &str) -> Vec<Finding> {
        let server = http::Server::start();
        server
            .serve(&format!("{KUBE_SYSTEM}/services/kube-dns"), Reply::json(&json!({"spec": {"clusterIP": address}})));
        let metadata = json!({"creationTimestamp": MADE, "managedFields": [{"time": written}]});
        server.serve(
            &format!("{KUBE_SYSTEM}/endpoints/kube-dns"),
            Reply::json(&json!({"metadata": metadata, "subsets": subsets})),
        );
        let kubelet = json!({"config": {"clusterDNS": ["10.0.0.10"]}});
        TestNode::agent(json!({"cluster": {"server": server.url("")}, "kubelet": kubelet})).findings(ClusterDns).await
    }

    #[tokio::test]
    async fn having_no_pod_is_a_fault_unless_they_are_still_to_come() {
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let unready = json!([{"notReadyAddresses": [{"ip": "10.244.0.2"}]}]);
        for (subsets, written, is_fault) in [
            (Value::Null, MADE, false),
            (Value::Null, &now, true),
            (unready.clone(), &now, false),
            (unready, LATER, true),
        ] {
            assert_eq!(
                findings("10.0.0.10", subsets.clone(), written).await[0].is_fault(),
                is_fault,
                "{subsets} {written}"
            );
        }
    }

    #[tokio::test]
    async fn the_kubelet_must_give_pods_the_services_address() {
        let ready = json!([{"addresses": [{"ip": "10.244.0.2"}]}]);
        assert!(findings("10.0.0.10", ready.clone(), LATER).await.is_empty());
        let findings = findings("10.0.0.53", ready, LATER).await;
        assert_eq!(
            told(&findings),
            ["cluster DNS: is at 10.0.0.53, but the kubelet gives pods 10.0.0.10 as their DNS server"]
        );
    }
}
