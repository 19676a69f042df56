//! `doctor`'s check that the firewall lets the cluster reach the node's kubelet, API server and etcd.

use std::net::{IpAddr, SocketAddr};

use async_trait::async_trait;

use super::links::Links;
use super::listing::Firewall;
use super::packet::{Hook, Hosts, Packet};
use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome, Severity};
use crate::spec::node::Node;

/// Check `firewall.ports`: A firewall rule or policy that blocks this node or other nodes from the kubelet, the API
/// server or etcd.
pub struct OpenPorts;

#[async_trait]
impl Check for OpenPorts {
    fn id(&self) -> &'static str {
        "firewall.ports"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        examine(cx, &Links::read()).await
    }
}

/// A connection that must be possible.
struct Need {
    /// Who is kept from what, if it is not.
    what: String,
    packet: Packet,
    severity: Severity,
    /// Its source is a guess, so only a rule that names that source counts.
    is_guess: bool,
}

async fn examine(cx: &CheckContext, links: &Links) -> Outcome {
    let node = cx.node()?;
    let address = node.address.ok_or_else(|| NotRun::Unable("the node's address is not known".into()))?;
    let mut needs = Needs { links, all: Vec::new() };
    needs.of_kubelet(node, address);
    needs.of_control_plane(node, address);
    needs.all.sort_by_key(|need| need.severity);
    let firewall = Firewall::read(cx, needs.all.iter().map(|need| &need.packet)).await?;
    let mut obstacles = Vec::new();
    let mut findings = Vec::new();
    for need in &needs.all {
        let Some(obstacle) = firewall.obstacle(&need.packet) else { continue };
        let blocked = (obstacle.label, need.packet.port);
        if (need.is_guess && !obstacle.names_source) || obstacles.contains(&blocked) {
            continue;
        }
        obstacles.push(blocked);
        let problem = format!("`{}` keeps {}, port {}", obstacle.label.text, need.what, need.packet.port);
        let fix = format!(
            "{}, or add a rule before it that accepts traffic from the cluster's nodes",
            obstacle.label.removal
        );
        findings
            .push(Finding { severity: need.severity, ..Finding::fault(Layer::Machine, "firewall", problem).fix(fix) });
    }
    Ok(findings)
}

/// The address and port of a URL whose host is not a name.
fn socket_of(url: &str) -> Option<SocketAddr> {
    let url: url::Url = url.parse().ok()?;
    Some(SocketAddr::new(url.host_str()?.trim_matches(['[', ']']).parse().ok()?, url.port_or_known_default()?))
}

struct Needs<'a> {
    links: &'a Links,
    all: Vec<Need>,
}

impl Needs<'_> {
    fn of_kubelet(&mut self, node: &Node, address: IpAddr) {
        let port = node.spec.kubelet.setting("port", "port").and_then(|port| port.parse().ok()).unwrap_or(10250);
        let kubelet = SocketAddr::new(address, port);
        // The API server of a lone master is the only one that needs its kubelet.
        let is_lone_master = node.etcd_member().is_some_and(|member| member.cluster_size <= 1);
        let severity = if is_lone_master { Severity::Warning } else { Severity::Fault };
        self.others_reach("its kubelet", kubelet, severity);
        if node.is_master() {
            self.reaches("its kubelet", address, kubelet);
        } else if let Some(server) = socket_of(&node.server).filter(|server| server.is_ipv4() == address.is_ipv4()) {
            // That may be a load balancer's address, from which nothing comes.
            self.peer_reaches("its kubelet", server.ip(), kubelet, true);
            self.reaches("the API server", address, server);
        }
        if let Some(health) = node.spec.kubelet.health_url().and_then(|url| socket_of(&url)) {
            self.reaches("its kubelet's health check", health.ip(), health);
        }
    }

    fn of_control_plane(&mut self, node: &Node, address: IpAddr) {
        let Some(master) = node.master() else { return };
        let api_server = SocketAddr::new(address, master.api_port);
        self.others_reach("its API server", api_server, Severity::Fault);
        self.reaches("its API server", address, api_server);
        let Some(member) = node.etcd_member() else { return };
        let clients = socket_of(&member.client_url);
        if let Some(clients) = clients {
            self.reaches("its etcd", clients.ip(), clients);
        }
        let Some(own) = member.peer_urls.first().and_then(|url| socket_of(url)) else { return };
        if member.cluster_size <= 1 {
            return;
        }
        self.others_reach("its etcd", own, Severity::Fault);
        for peer in member.initial_cluster.iter().filter_map(|peer| socket_of(&peer.url)) {
            if peer.ip() != own.ip() && peer.is_ipv4() == own.is_ipv4() {
                self.peer_reaches("its etcd", peer.ip(), own, false);
                self.reaches(&format!("etcd at {}", peer.ip()), own.ip(), peer);
            }
        }
        // Only a member that is being replaced needs another's port for clients.
        if let Some(clients) = clients {
            self.others_reach("its etcd", SocketAddr::new(own.ip(), clients.port()), Severity::Warning);
        }
    }

    fn inbound(&self, source: Hosts, to: SocketAddr) -> Packet {
        let input = self.links.with_address(to.ip()).map(|(name, _)| name.clone());
        Packet { hook: Hook::Input, source, destination: Hosts::at(to.ip()), input, output: None, port: to.port() }
    }

    fn others_reach(&mut self, service: &str, to: SocketAddr, severity: Severity) {
        let what = format!("other nodes from {service}");
        let packet = self.inbound(Hosts::OtherThan(to.ip()), to);
        self.all.push(Need { what: what.clone(), packet, severity, is_guess: false });
        if let Some((_, subnet)) = self.links.with_address(to.ip()).filter(|(_, subnet)| *subnet != to.ip().into()) {
            let packet = self.inbound(Hosts::Within(subnet.trunc()), to);
            self.all.push(Need { what, packet, severity, is_guess: true });
        }
    }

    fn peer_reaches(&mut self, service: &str, peer: IpAddr, to: SocketAddr, is_guess: bool) {
        let packet = self.inbound(Hosts::at(peer), to);
        self.all.push(Need { what: format!("{peer} from {service}"), packet, severity: Severity::Fault, is_guess });
    }

    /// The node's own connection, which also comes back in if it is to the node itself.
    fn reaches(&mut self, service: &str, from: IpAddr, to: SocketAddr) {
        let loopback = (from == to.ip()).then(|| "lo".to_owned());
        let arriving = Packet { input: loopback.clone(), ..self.inbound(Hosts::at(from), to) };
        let mut packets =
            vec![Packet { hook: Hook::Output, input: None, output: loopback.clone(), ..arriving.clone() }];
        if loopback.is_some() {
            packets.push(arriving);
        }
        for packet in packets {
            let what = format!("this node from {service}");
            self.all.push(Need { what, packet, severity: Severity::Fault, is_guess: false });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::TestNode;

    fn agent() -> TestNode {
        TestNode::agent(json!({"node": {"ip": "192.0.2.5"}, "cluster": {"server": "https://198.51.100.1:6443"}}))
    }

    fn master(masters: usize) -> TestNode {
        let members = ["m0=https://192.0.2.5:2380", "m1=https://192.0.2.6:2380", "m2=https://192.0.2.7:2380"];
        let flags = json!({
            "listen-client-urls": "https://127.0.0.1:2379",
            "initial-advertise-peer-urls": "https://192.0.2.5:2380",
            "initial-cluster": members[..masters].join(","),
        });
        let etcd = json!({"clusterSize": masters, "flags": flags});
        TestNode::agent(json!({"role": "master", "node": {"ip": "192.0.2.5"}, "etcd": etcd}))
    }

    /// What is found with this rule, each finding as its severity and whom the rule keeps from what.
    async fn found(machine: TestNode, rule: &str) -> Vec<String> {
        machine.filters(&format!("-P INPUT ACCEPT\n-P OUTPUT ACCEPT\n{rule}"));
        let links = Links(vec![("eth0".into(), "192.0.2.5/24".parse().unwrap())]);
        let findings = examine(&machine.cx, &links).await.unwrap();
        let told = |it: &Finding| format!("{:?}: {}", it.severity, it.problem.split_once("` keeps ").unwrap().1);
        findings.iter().map(told).collect()
    }

    #[tokio::test]
    async fn an_agent_must_be_reached_at_its_kubelet_and_reach_the_api_server() {
        for (rule, expected) in [
            ("-A INPUT -p tcp --dport 10250 -j DROP", "Fault: other nodes from its kubelet, port 10250"),
            ("-A INPUT -s 192.0.0.0/16 -j DROP", "Fault: other nodes from its kubelet, port 10250"),
            ("-A INPUT -s 198.51.100.1/32 -j DROP", "Fault: 198.51.100.1 from its kubelet, port 10250"),
            ("-A OUTPUT -p tcp --dport 6443 -j REJECT", "Fault: this node from the API server, port 6443"),
        ] {
            assert_eq!(found(agent(), rule).await, [expected]);
        }
    }

    #[tokio::test]
    async fn a_list_of_allowed_sources_may_hold_the_masters() {
        let rules = "-A INPUT -i lo -j ACCEPT\n-A INPUT -s 198.51.100.8/29 -j ACCEPT\n-A INPUT -j DROP";
        assert_eq!(found(agent(), rules).await, [""; 0]);
    }

    #[tokio::test]
    async fn only_one_of_several_masters_needs_its_etcd_and_kubelet_reached() {
        let rule = "-A INPUT -i eth0 -p tcp -m multiport --dports 2379,2380,10250 -j DROP";
        assert_eq!(found(master(1), rule).await, ["Warning: other nodes from its kubelet, port 10250"]);
        let expected = [
            "Fault: other nodes from its kubelet, port 10250",
            "Fault: other nodes from its etcd, port 2380",
            "Warning: other nodes from its etcd, port 2379",
        ];
        assert_eq!(found(master(3), rule).await, expected);
        assert_eq!(
            found(master(3), "-A INPUT -s 192.0.2.7/32 -j DROP").await,
            ["Fault: 192.0.2.7 from its etcd, port 2380"]
        );
        assert_eq!(
            found(master(1), "-A INPUT -p tcp --dport 2379 -j DROP").await,
            ["Fault: this node from its etcd, port 2379"]
        );
    }
}
