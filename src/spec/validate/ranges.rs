//! The address ranges of pods, Services and Docker's bridge.

use std::net::IpAddr;

use crate::facts::Facts;
use crate::spec::runtime_file::RuntimeFile;
use crate::spec::{Cidrs, NetworkPlugin, Problems, RuntimeName, Spec, manifest, paths};

const CONTROLLER_MANAGER: &str = "kube-controller-manager";
/// The pod whose flag holds the pods' range, and that flag.
const POD_RANGE_FLAG: (&str, &str) = (CONTROLLER_MANAGER, "cluster-cidr");
/// The same for the Services' range.
const SERVICE_RANGE_FLAG: (&str, &str) = ("kube-apiserver", "service-cluster-ip-range");
const DEFAULT_DOCKER_BRIDGE: &str = "172.17.0.1/16";
const DEFAULT_NODE_MASK: u8 = 24;
/// From 1.17. Before that, IPv6 has the mask of IPv4.
const DEFAULT_IPV6_NODE_MASK: u8 = 64;
/// The controller manager shares an IPv6 range among at most 2^16 nodes.
const MAX_NODE_BITS: u8 = 16;
/// Before 1.33 the API server keeps a bitmap of the Services' range, and limits its size.
const MAX_SERVICE_BITS: u8 = 20;

/// The cluster's ranges, as far as this node's input tells them.
pub struct Ranges {
    pub pods: Option<Cidrs>,
    pub services: Option<Cidrs>,
}

impl Ranges {
    /// The ranges in the control plane's flags, or else those of `network` if nodeboot renders the manifests.
    pub fn of(spec: &Spec) -> Self {
        let from_flag = |(pod, flag): (&str, &str)| Cidrs::try_from(manifest::flags(spec, pod).remove(flag)?).ok();
        let mut ranges = Self { pods: from_flag(POD_RANGE_FLAG), services: from_flag(SERVICE_RANGE_FLAG) };
        if spec.is_built_in() {
            // An add-on that has no range from the cluster gives out addresses of its own.
            if spec.network.pod_cidr.is_some() || !is_addons_agent(spec) {
                ranges.pods.get_or_insert(spec.network.pods());
            }
            ranges.services.get_or_insert(spec.network.services());
        }
        ranges
    }
}

/// Whether this is an agent that does nothing with the pods' range, for the cluster's add-on connects its pods.
fn is_addons_agent(spec: &Spec) -> bool {
    spec.is_built_in() && !spec.is_master() && spec.network.plugin == NetworkPlugin::Other
}

/// What messages call each value: a setting, or a flag of the input's own manifests.
struct Places {
    pods: &'static str,
    services: &'static str,
    dns: &'static str,
}

/// A range that must not overlap any other.
struct Claim<'a> {
    place: &'static str,
    range: &'a Cidrs,
    may_hold_nodes: bool,
    /// The place of the one other range that it may be a part of.
    may_lie_in: Option<&'static str>,
}

/// Checks that the ranges are well formed, lie apart, and are of a size that works.
pub fn check(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    for (pod, flag) in [POD_RANGE_FLAG, SERVICE_RANGE_FLAG] {
        if let Some(text) = manifest::flags(spec, pod).remove(flag)
            && !text.is_empty()
        {
            problems.take(format!("--{flag} of {pod}"), Cidrs::try_from(text));
        }
    }
    let places = if spec.is_built_in() {
        Places { pods: "network.podCidr", services: "network.serviceCidr", dns: "network.dnsServiceIp" }
    } else {
        Places { pods: "--cluster-cidr", services: "--service-cluster-ip-range", dns: "--cluster-dns" }
    };
    let Ranges { pods, services } = Ranges::of(spec);
    let bridge = docker_bridge(spec);

    let mut claims = Vec::new();
    if let Some(range) = &pods {
        // With Azure CNI, pods take addresses in the nodes' own subnet.
        let may_hold_nodes = spec.network.plugin == NetworkPlugin::Azure;
        claims.push(Claim { place: places.pods, range, may_hold_nodes, may_lie_in: None });
    }
    if let Some(range) = &services {
        // On GCE it is often the end of the pods' range, which the controller manager then gives to no node.
        let may_lie_in = spec.gce.is_some().then_some(places.pods);
        claims.push(Claim { place: places.services, range, may_hold_nodes: false, may_lie_in });
    }
    if let Some(range) = &bridge {
        claims.push(Claim { place: "Docker's bridge", range, may_hold_nodes: false, may_lie_in: None });
    }
    let mut clashes = Problems::default();
    check_claims(&claims, &node_addresses(spec, facts), &mut clashes);
    for clash in clashes.errors {
        // Its cluster runs with these ranges, and some add-ons mean pods to share the nodes' subnet.
        problems.report(!is_addons_agent(spec), clash.place, clash.message);
    }

    if let Some(pods) = &pods
        && spec.is_master()
        && spec.network.plugin == NetworkPlugin::Kubenet
    {
        check_node_shares(spec, pods, &places, problems);
    }
    if let Some(services) = &services {
        check_services(spec, services, &places, problems);
        check_dns_address(spec, services, &places, problems);
    }
}

/// `None` with another runtime, or if Docker's config is broken, which another check reports.
fn docker_bridge(spec: &Spec) -> Option<Cidrs> {
    if spec.runtime.name != RuntimeName::Docker {
        return None;
    }
    let file = RuntimeFile::given(spec).ok()?.unwrap_or(RuntimeFile::empty(spec)).with_overrides(spec);
    let drop_in = spec.file(paths::unit("docker.service.d/exec_start.conf")).map(|file| file.text());
    let from_flag =
        drop_in.as_deref().and_then(|text| text.split_whitespace().find_map(|word| word.strip_prefix("--bip=")));
    file.docker_bridge().or(from_flag).unwrap_or(DEFAULT_DOCKER_BRIDGE).to_owned().try_into().ok()
}

fn node_addresses(spec: &Spec, facts: &Facts) -> Vec<IpAddr> {
    let mut addresses: Vec<_> = spec.cluster.masters.iter().map(|master| master.ip).collect();
    // The address of a machine that merely checks a config is of no account.
    let machines = if facts.is_the_node { facts.network.address } else { None };
    if let Some(own) = spec.node.ip.or(machines) {
        addresses.push(own);
    }
    addresses
}

fn check_claims(claims: &[Claim<'_>], nodes: &[IpAddr], problems: &mut Problems) {
    for (index, &Claim { place, range, may_hold_nodes, may_lie_in }) in claims.iter().enumerate() {
        let is_one_of_each_family = match range.0.as_slice() {
            [_] => true,
            [first, second] => first.addr().is_ipv4() != second.addr().is_ipv4(),
            _ => false,
        };
        if !is_one_of_each_family {
            problems.error(place, "must be one range, or one IPv4 and one IPv6 range");
        }
        for other in &claims[..index] {
            let is_spared = may_lie_in == Some(other.place) && range.is_part_of(other.range);
            if other.range.overlaps(range) && !is_spared {
                let message =
                    format!("{range} overlaps {}, {}; choose ranges that do not overlap", other.place, other.range);
                problems.error(place, message);
            }
        }
        if !may_hold_nodes && let Some(node) = nodes.iter().find(|node| range.contains(**node)) {
            let fix = "choose a range that the nodes' network does not use";
            problems.error(place, format!("{range} contains {node}, which is a node's address; {fix}"));
        }
    }
}

/// With kubenet, the controller manager gives each node a part of the pods' range.
fn check_node_shares(spec: &Spec, pods: &Cidrs, places: &Places, problems: &mut Problems) {
    let flags = manifest::flags(spec, CONTROLLER_MANAGER);
    let node_mask = flags
        .value("node-cidr-mask-size-ipv4")
        .or(flags.value("node-cidr-mask-size"))
        .and_then(|mask| mask.parse().ok())
        .unwrap_or(DEFAULT_NODE_MASK);
    if pods.0.iter().any(|range| range.addr().is_ipv4() && range.prefix_len() > node_mask) {
        problems
            .error(places.pods, format!("is smaller than the /{node_mask} that each node gets; use a larger range"));
    }
    let has_own_mask = flags.keys().any(|flag| flag.starts_with("node-cidr-mask-size"));
    let mask = if spec.kubernetes.is_before(17) { DEFAULT_NODE_MASK } else { DEFAULT_IPV6_NODE_MASK };
    let widest = mask - MAX_NODE_BITS;
    let is_unfit = pods.0.iter().any(|range| range.addr().is_ipv6() && !(widest..=mask).contains(&range.prefix_len()));
    if !has_own_mask && is_unfit {
        let message = format!("cannot be split into a /{mask} for each node; use a /{widest} to a /{mask}");
        problems.error(places.pods, message);
    }
}

fn check_services(spec: &Spec, services: &Cidrs, places: &Places, problems: &mut Problems) {
    let is_ipv4 = services.0.first().map(|range| range.addr().is_ipv4());
    if let Some(master) = spec.cluster.masters.iter().find(|master| Some(master.ip.is_ipv4()) != is_ipv4) {
        problems.error(places.services, format!("must begin with a range of the same IP version as {}", master.ip));
    }
    let is_large = services.0.iter().any(|range| range.max_prefix_len() - range.prefix_len() > MAX_SERVICE_BITS);
    if is_large && spec.kubernetes.is_before(33) {
        problems.error(places.services, "is larger than the API server allows; use at most a /12, or a /108 for IPv6");
    }
}

fn check_dns_address(spec: &Spec, services: &Cidrs, places: &Places, problems: &mut Problems) {
    let dns: Option<IpAddr> = if spec.is_built_in() {
        spec.network.dns_ip()
    } else {
        spec.kubelet.flags.value("cluster-dns").and_then(|text| text.parse().ok())
    };
    let Some(dns) = dns else {
        if spec.is_built_in() {
            problems.error(places.services, "is too small; use at least a /28");
        }
        return;
    };
    let is_broadcast = dns.is_ipv4() && services.0.iter().any(|range| range.broadcast() == dns);
    let is_taken = is_broadcast || [services.nth(0), services.nth(1)].contains(&Some(dns));
    let usual = services.nth(10).map_or(String::new(), |ip| format!("; the usual address is {ip}"));
    if is_taken {
        problems.error(
            places.dns,
            format!("{dns} is the network or broadcast address of {services}, or the API server's ClusterIP{usual}"),
        );
    } else if !services.contains(dns) {
        // A flag may name a cache on the node.
        problems.report(spec.is_built_in(), places.dns, format!("{dns} is not within {services}{usual}"));
    }
}
