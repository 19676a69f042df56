//! The ranges of pods and Services in a ClusterConfiguration.

use ipnet::IpNet;

use super::arguments;
use super::documents::Document;
use crate::spec::{Cidrs, Problems};

const PODS: &str = "networking.podSubnet";
const SERVICES: &str = "networking.serviceSubnet";
const DEFAULT_SERVICES: &str = "10.96.0.0/12";
/// kubeadm wants ten addresses for Services and fourteen for pods.
const MIN_HOST_BITS: u8 = 4;
const MAX_SERVICE_BITS: u8 = 20;
/// The controller manager shares a range among at most 2^16 nodes.
const MAX_NODE_BITS: u8 = 16;

/// Checks that the ranges are well formed, of a size that kubeadm takes, and lie apart.
pub fn check(cluster: &Document<'_>, problems: &mut Problems) {
    let pods = cluster.text(PODS, problems).and_then(|text| problems.take(cluster.place(PODS), parse(text)));
    let services = cluster.text(SERVICES, problems).unwrap_or(DEFAULT_SERVICES);
    let services = problems.take(cluster.place(SERVICES), parse(services));
    if let Some(pods) = &pods {
        check_node_shares(cluster, pods, problems);
    }
    let Some(services) = services else { return };
    if services.0.iter().any(|range| host_bits(range) > MAX_SERVICE_BITS) {
        problems.error(cluster.place(SERVICES), "is larger than kubeadm allows; use at most a /12, or a /108 for IPv6");
    }
    if let Some(pods) = pods.filter(|pods| pods.overlaps(&services)) {
        let message = format!("{pods} overlaps the Services' range, {services}; choose ranges that do not overlap");
        // The controller manager gives no node a part that the Services have, so a larger range can still work.
        problems.report(!services.is_part_of(&pods), cluster.place(PODS), message);
    }
}

fn host_bits(range: &IpNet) -> u8 {
    range.max_prefix_len() - range.prefix_len()
}

/// Unlike nodeboot's own config, kubeadm takes no space after the comma.
fn parse(text: &str) -> Result<Cidrs, &'static str> {
    let ranges: Result<Vec<IpNet>, _> = text.split(',').map(str::parse).collect();
    let ranges = ranges.map_err(|_| "expected a CIDR such as 10.244.0.0/16, or two with only a comma between them")?;
    let is_one_of_each_family = match ranges.as_slice() {
        [_] => true,
        [first, second] => first.addr().is_ipv4() != second.addr().is_ipv4(),
        _ => false,
    };
    if !is_one_of_each_family {
        return Err("must be one range, or one IPv4 and one IPv6 range");
    }
    if ranges.iter().any(|range| host_bits(range) < MIN_HOST_BITS) {
        return Err("is too small; use at least a /28, or a /124 for IPv6");
    }
    Ok(Cidrs(ranges))
}

fn check_node_shares(cluster: &Document<'_>, pods: &Cidrs, problems: &mut Problems) {
    let flags = arguments::read(cluster, arguments::CONTROLLER_MANAGER, problems);
    let flag = |wanted: &str| flags.iter().rfind(|(name, _)| *name == wanted).map(|(_, value)| *value);
    if flag("allocate-node-cidrs") == Some("false") {
        return;
    }
    for range in &pods.0 {
        let (name, usual) =
            if range.addr().is_ipv4() { ("node-cidr-mask-size-ipv4", 24) } else { ("node-cidr-mask-size-ipv6", 64) };
        let mask: u8 = flag(name).and_then(|mask| mask.parse().ok()).unwrap_or(usual);
        let widest = mask.saturating_sub(MAX_NODE_BITS);
        if !(widest..=mask).contains(&range.prefix_len()) {
            let fix = format!("use a /{widest} to a /{mask}, or set a different {name} on the controller manager");
            problems.error(cluster.place(PODS), format!("{range} cannot be split into a /{mask} for each node; {fix}"));
        }
    }
}
