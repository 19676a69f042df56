//! `doctor`'s check that the firewall lets the node forward its pods' traffic.

use async_trait::async_trait;
use ipnet::IpNet;

use super::links::Links;
use super::listing::Firewall;
use super::packet::{Hook, Hosts, Packet};
use super::table::Obstacle;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, Treatment};
use crate::component::network::cni::config::Config;
use crate::component::network::cni::setup::config_in_use;
use crate::component::network::cni::steps::{BRIDGES, has_bridge};
use crate::engine::context::Context;
use crate::error::Result;
use crate::resource::firewall;
use crate::spec::NetworkPlugin;
use crate::spec::firewall::{Range, Rule};
use crate::spec::node::Node;

/// Check `firewall.forwarding`: A firewall rule or policy that drops pod traffic.
pub struct Forwarding;

#[async_trait]
impl Check for Forwarding {
    fn id(&self) -> &'static str {
        "firewall.forwarding"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        examine(cx, &Links::read()).await
    }
}

/// One direction of the pods' traffic.
struct Flow {
    direction: &'static str,
    packet: Packet,
    /// The range of the node's own pods, if they hang on a bridge.
    pods: Option<IpNet>,
}

async fn examine(cx: &CheckContext, links: &Links) -> Outcome {
    let node = cx.node()?;
    let config = config_in_use(&cx.root, node).filter(|_| node.spec.network.is_bridged());
    let flows = flows(node, config.as_ref().and_then(Config::bridge), links)
        .ok_or_else(|| NotRun::Unable("the node's address is not known".into()))?;
    let firewall = Firewall::read(cx, flows.iter().map(|flow| &flow.packet)).await?;
    let mut obstacles = Vec::new();
    let mut findings = Vec::new();
    for flow in &flows {
        if let Some(obstacle) = firewall.obstacle(&flow.packet).filter(|found| !obstacles.contains(&found.label)) {
            obstacles.push(obstacle.label);
            findings.push(finding(node, flow, &obstacle));
        }
    }
    Ok(findings)
}

/// `own_bridge` is the one that the CNI config names.
fn flows(node: &Node, own_bridge: Option<&str>, links: &Links) -> Option<Vec<Flow>> {
    let address = node.address?;
    let uplink = links.with_address(address).map(|(name, _)| name.clone());
    let cluster = if has_bridge(node) { node.spec.network.pods().0 } else { Vec::new() };
    let bridges =
        links.0.iter().filter(|(name, _)| BRIDGES.contains(&name.as_str()) || Some(name.as_str()) == own_bridge);
    let mut local: Vec<_> = bridges.map(|(name, subnet)| (Some(name.clone()), Some(subnet.trunc()))).collect();
    if local.is_empty() {
        local.extend(cluster.iter().map(|range| (None, Some(*range))));
    }
    if local.is_empty() {
        local.push((None, None));
    }
    let mut flows = Vec::new();
    for (bridge, pods) in local {
        let own = pods.map_or(Hosts::OtherThan(address), Hosts::Within);
        let others = match pods {
            Some(pods) => {
                let whole = cluster.iter().find(|range| range.contains(&pods));
                whole.map_or(Hosts::OtherThan(pods.addr()), |range| Hosts::Within(*range))
            }
            None => own,
        };
        // An add-on's plugin may reach other nodes through a tunnel.
        let uplink = uplink.clone().filter(|_| node.spec.network.is_bridged());
        let (hook, port) = (Hook::Forward, Packet::ANY_PORT);
        let out =
            Packet { hook, source: own, destination: others, input: bridge.clone(), output: uplink.clone(), port };
        let back = Packet { hook, source: others, destination: own, input: uplink, output: bridge, port };
        flows.extend([Flow { direction: "from", packet: out, pods }, Flow { direction: "to", packet: back, pods }]);
    }
    Some(flows)
}

fn finding(node: &Node, flow: &Flow, obstacle: &Obstacle<'_>) -> Finding {
    let network = &node.spec.network;
    let problem = format!("`{}` drops the traffic {} this node's pods", obstacle.label.text, flow.direction);
    let removal = format!("{}, and remove it from whatever loads the firewall rules", obstacle.label.removal);
    let is_azure_cni = network.plugin == NetworkPlugin::Azure && network.policy.is_none();
    // Any other plugin may have yet to add its own rules, or may go round the firewall.
    let is_sure = is_azure_cni || (network.is_bridged() && flow.pods.is_some());
    let is_unmistakable = !obstacle.is_our_policy && network.plugin != NetworkPlugin::Cilium;
    if !is_sure && !is_unmistakable {
        return Finding::warning(Layer::Machine, "firewall", problem).fix(removal);
    }
    let fault = Finding::fault(Layer::Machine, "firewall", problem);
    match flow.pods.filter(|_| obstacle.is_our_policy) {
        Some(pods) if has_bridge(node) && network.pods().0.iter().any(|range| range.contains(&pods)) => {
            fault.cure(Cure::FollowConfig)
        }
        Some(pods) if network.is_bridged() => fault.cure(Cure::treat(LetThrough(Range(pods)))),
        _ => fault.fix(removal),
    }
}

/// Adds the rules that our own bridge has, for one that the input has set up. The policy stays as it is.
#[derive(Debug)]
struct LetThrough(Range);

#[async_trait]
impl Treatment for LetThrough {
    fn summary(&self) -> String {
        format!("allow forwarding from and to {}", self.0.0)
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let rules = [Rule::ForwardFrom { range: self.0 }, Rule::ForwardTo { range: self.0 }];
        for rule in firewall::missing(&cx.system, &rules).await? {
            firewall::add(&cx.system, rule).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::component::check::fixture::{TestNode, told};

    const OURS: &str = "-A FORWARD -s 10.244.0.0/16 -j ACCEPT\n-A FORWARD -d 10.244.0.0/16 -j ACCEPT";

    async fn findings(settings: Value, listing: &str) -> Vec<Finding> {
        let mut machine = TestNode::agent(settings);
        machine.node().address = "192.0.2.5".parse().ok();
        machine.filters(listing);
        let mut links = vec![("eth0".into(), "192.0.2.5/24".parse().unwrap())];
        if machine.node().spec.network.is_bridged() {
            links.push(("cbr0".into(), "10.244.1.1/24".parse().unwrap()));
        }
        examine(&machine.cx, &Links(links)).await.unwrap()
    }

    #[tokio::test]
    async fn a_policy_that_drops_is_a_fault_only_without_our_rules() {
        assert!(findings(json!({}), &format!("-P FORWARD DROP\n{OURS}\n-A FORWARD -j REJECT")).await.is_empty());
        let found = findings(json!({}), "-P FORWARD DROP").await;
        assert_eq!(told(&found), ["firewall: `iptables -P FORWARD DROP` drops the traffic from this node's pods"]);
        assert_eq!(found[0].cure, Some(Cure::FollowConfig));
        let given = findings(json!({"manifests": "given"}), "-P FORWARD DROP").await;
        assert_eq!(given[0].cure, Some(Cure::treat(LetThrough(Range("10.244.1.0/24".parse().unwrap())))));
    }

    #[tokio::test]
    async fn a_rule_ahead_of_ours_is_the_operators_to_remove_unless_it_is_only_for_some_of_the_traffic() {
        let with =
            async |rule: &str| findings(json!({}), &format!("-P FORWARD ACCEPT\n-A FORWARD {rule}\n{OURS}")).await;
        for rule in ["-j REJECT", "-o cbr0 -j DROP", "-s 10.244.1.0/24 -j DROP"] {
            let found = with(rule).await;
            assert!(found[0].needs_operator() && found[0].fix.starts_with(&format!("iptables -D FORWARD {rule},")));
        }
        for rule in ["-s 10.244.1.7/32 -j DROP", "-d 169.254.169.254/32 -j DROP", "-p tcp -m tcp --dport 25 -j DROP"] {
            assert!(with(rule).await.is_empty(), "{rule}");
        }
    }

    #[tokio::test]
    async fn the_plugin_of_an_add_on_may_have_yet_to_add_its_rules() {
        let calico = json!({"network": {"policy": "calico"}});
        let docker = "-P FORWARD DROP\n-A FORWARD -i docker0 ! -o docker0 -j ACCEPT";
        assert!(!findings(calico.clone(), docker).await[0].is_fault());
        assert!(
            findings(calico, &format!("{docker}\n-A FORWARD -m mark --mark 0x10000/0x10000 -j ACCEPT"))
                .await
                .is_empty()
        );
    }
}
