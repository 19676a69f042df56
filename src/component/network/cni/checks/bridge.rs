//! The pods' bridge, and the host's routes into the pods' ranges.

use async_trait::async_trait;
use ipnet::IpNet;

use super::range::OwnNetwork;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, ask};
use crate::component::network::cni::cures::MendBridge;
use crate::component::network::cni::host::{self, Route};
use crate::component::runtime::client::RuntimeAccess;
use crate::spec::Capability;

/// Check `network.bridge`: A bridge that is down, forwards nothing, or lacks its address or route.
pub struct Bridge;

#[async_trait]
impl Check for Bridge {
    fn id(&self) -> &'static str {
        "network.bridge"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let OwnNetwork { config, ranges } = OwnNetwork::find(cx).await?;
        let bridge = config.bridge().ok_or(NotRun::DoesNotApply)?;
        // The plugin makes the bridge for the first pod, and puts right all that an empty one lacks.
        let runtime = RuntimeAccess::of(cx.node()?);
        let has_pods = !ask(runtime.client(&cx.root, &cx.system).networked_sandboxes()).await?.is_empty();
        let Some(is_up) = host::is_up(&cx.root, bridge) else { return Ok(Vec::new()) };
        let present = ask(host::addresses(&cx.system, bridge)).await?;

        let (mut problems, mut commands) = (Vec::new(), Vec::new());
        if has_pods && !is_up {
            problems.push("is down".to_owned());
            commands.push(format!("link set dev {bridge} up"));
        }
        for range in &ranges {
            let (own, subnet) = (range.bridge_address(), range.subnet);
            if present.contains(&own) {
                let routes = ask(host::routes_within(&cx.system, &subnet)).await?;
                let is_own = |route: &Route| route.destination == subnet && route.interface.as_deref() == Some(bridge);
                if is_up && !routes.iter().any(is_own) {
                    problems.push(format!("has lost its route to {subnet}"));
                    commands.push(format!("route replace {subnet} dev {bridge} proto kernel src {}", range.gateway));
                }
                continue;
            }
            // These are the addresses beside which the plugin refuses to add its own.
            let clashes = |other: &&IpNet| {
                (other.addr().is_ipv4() && own.addr().is_ipv4()) || other.contains(&own) || own.contains(*other)
            };
            let wrong: Vec<_> = present.iter().filter(clashes).collect();
            match wrong.first() {
                Some(other) => problems.push(format!("has the address {other} instead of {own}")),
                None if has_pods => problems.push(format!("is missing its address {own}")),
                None => continue,
            }
            // Deleting a subnet's first address takes its others along.
            commands.extend(wrong.iter().rev().map(|other| format!("address delete {other} dev {bridge}")));
            commands.push(format!("address replace {own} dev {bridge}"));
        }
        if problems.is_empty() {
            return Ok(Vec::from_iter(forwards_nothing(cx, bridge)));
        }
        let fault = Finding::fault(Layer::Runtime, format!("bridge {bridge}"), problems.join(", and "));
        Ok(vec![fault.cure(Cure::treat(MendBridge(commands)))])
    }
}

/// Each interface has a switch of its own, which a change of `ip_forward` sets and anybody may then turn off.
fn forwards_nothing(cx: &CheckContext, bridge: &str) -> Option<Finding> {
    let setting = |name: &str| cx.root.text(format!("/proc/sys/net/ipv4/{name}"));
    if setting("ip_forward")? != "1" || setting(&format!("conf/{bridge}/forwarding"))? != "0" {
        return None;
    }
    let fault = Finding::fault(
        Layer::Runtime,
        format!("bridge {bridge}"),
        "has IP forwarding turned off, so traffic from pods is dropped",
    );
    Some(fault.fix(format!("sysctl -w net.ipv4.conf.{bridge}.forwarding=1")))
}

/// Check `network.overlap`: A host route that diverts traffic meant for pods.
pub struct PodRoutes;

fn way_of(route: &Route) -> String {
    route.interface.as_ref().map_or("nowhere".into(), |interface| format!("to {interface}"))
}

fn removal(route: &Route) -> String {
    match &route.interface {
        Some(interface) if !route.has_gateway => {
            format!("give {interface} another range, or if nothing uses it: ip link delete {interface}")
        }
        Some(interface) => format!("ip route delete {} dev {interface}", route.destination),
        None => format!("ip route delete {}", route.destination),
    }
}

#[async_trait]
impl Check for PodRoutes {
    fn id(&self) -> &'static str {
        "network.overlap"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let OwnNetwork { config, ranges } = OwnNetwork::find(cx).await?;
        let bridge = config.bridge().ok_or(NotRun::DoesNotApply)?;
        let is_own = |route: &Route| route.interface.as_deref() == Some(bridge);
        let mut findings = Vec::new();
        for subnet in ranges.iter().map(|range| range.subnet) {
            let routes = ask(host::routes_within(&cx.system, &subnet)).await?;
            let in_force = routes.iter().position(|route| route.destination == subnet);
            for (index, route) in routes.iter().enumerate() {
                if !is_own(route) && (route.destination != subnet || Some(index) == in_force) {
                    let problem = format!("leads {}, and hides this node's pods in {subnet}", way_of(route));
                    let subject = format!("route {}", route.destination);
                    findings.push(Finding::fault(Layer::Runtime, subject, problem).fix(removal(route)));
                }
            }
        }
        // Only these nodes are told the cluster's range.
        if !node.has(Capability::PodNetwork) {
            return Ok(findings);
        }
        for cluster in node.spec.network.pods().0 {
            for route in ask(host::routes_within(&cx.system, &cluster)).await? {
                let is_here = ranges.iter().any(|range| range.subnet.contains(&route.destination));
                if !route.has_gateway && !is_own(&route) && !is_here && route.destination != cluster {
                    let problem = format!("leads {}, and hides any other node's pods in that range", way_of(&route));
                    let subject = format!("route {}", route.destination);
                    findings.push(Finding::warning(Layer::Runtime, subject, problem).fix(removal(&route)));
                }
            }
        }
        Ok(findings)
    }
}
