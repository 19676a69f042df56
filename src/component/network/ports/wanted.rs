//! Where the config has each of the node's programs listen.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::component::check::CheckContext;
use crate::component::control_plane::kube_proxy;
use crate::component::control_plane::pods::API_SERVER;
use crate::component::etcd::unit::ETCD;
use crate::component::kubelet::effective;
use crate::component::kubelet::unit::KUBELET;
use crate::spec::Capability;
use crate::spec::node::Node;
use crate::spec::{Addon, manifest, paths};

const EVERYWHERE: &str = "0.0.0.0";
const LOOPBACK: &str = "127.0.0.1";
const KUBE_PROXY: &str = "kube-proxy";

/// What is meant to hold a port.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Unit(&'static str),
    /// The program of this name, in a static pod.
    Pod(&'static str),
    /// kube-proxy, or whatever pod a cluster runs in its place.
    Proxy,
}

impl Owner {
    /// Its name for people.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unit(name) | Self::Pod(name) => name,
            Self::Proxy => KUBE_PROXY,
        }
    }
}

/// An address that one of the node's programs listens on.
pub struct Wanted {
    pub address: SocketAddr,
    pub owner: Owner,
    /// The node cannot work without it.
    pub is_vital: bool,
}

/// All that can be told from the config.
pub fn all(cx: &CheckContext, node: &Node) -> Vec<Wanted> {
    let mut wanted = Vec::new();
    let mut add = |owner, host: &str, port: &str, is_vital| {
        let host =
            if host.is_empty() { Ok(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) } else { host.trim_matches(['[', ']']).parse() };
        // Port 0 turns a listener off.
        if let (Ok(host), Ok(port @ 1..)) = (host, port.parse::<u16>()) {
            wanted.push(Wanted { address: SocketAddr::new(host, port), owner, is_vital });
        }
    };

    let setting =
        |flag, field, default: &str| effective::setting(&cx.root, node, flag, field).unwrap_or(default.into());
    let address = setting("address", "address", EVERYWHERE);
    // The default is on for flags, and off for a config file.
    let read_only = if node.spec.kubelet.flags.contains_key("config") { "0" } else { "10255" };
    add(Owner::Unit(KUBELET), &address, &setting("port", "port", "10250"), true);
    add(Owner::Unit(KUBELET), &address, &setting("read-only-port", "readOnlyPort", read_only), true);
    let health = setting("healthz-bind-address", "healthzBindAddress", LOOPBACK);
    add(Owner::Unit(KUBELET), &health, &setting("healthz-port", "healthzPort", "10248"), true);

    if let Some(member) = node.etcd_member() {
        let etcd = if node.has(Capability::EtcdUnit) { Owner::Unit(ETCD) } else { Owner::Pod("etcd") };
        for flag in ["listen-client-urls", "listen-peer-urls", "listen-metrics-urls"] {
            for url in member.flags.value(flag).unwrap_or_default().split(',') {
                if let Some((host, port)) = url.rsplit("//").next().and_then(|address| address.rsplit_once(':')) {
                    add(etcd, &host.replace("localhost", LOOPBACK), port.trim_end_matches('/'), true);
                }
            }
        }
    }

    let api_port = node.master().map_or(443, |master| master.api_port);
    for (pod, port) in [(API_SERVER, api_port), ("kube-controller-manager", 10257), ("kube-scheduler", 10259)] {
        if !cx.planned_paths.contains(&paths::manifest(pod)) {
            continue;
        }
        let flags = manifest::flags(&node.spec, pod);
        let is_local = pod != API_SERVER && node.spec.file(paths::manifest(pod)).is_none();
        let host = flags.value("bind-address").unwrap_or(if is_local { LOOPBACK } else { EVERYWHERE });
        add(Owner::Pod(pod), host, flags.value("secure-port").unwrap_or(&port.to_string()), true);
    }

    let flags = &node.spec.kube_proxy.flags;
    if !matches!(node.spec.addons.get(KUBE_PROXY), Some(Addon::Switch(false))) && !flags.contains_key("config") {
        // It works without these, but no run could prove a kube-proxy that nodeboot itself has put there.
        let is_proven = kube_proxy::is_static(node) || node.spec.is_built_in();
        for (name, host, port, is_vital) in
            [("healthz", EVERYWHERE, "10256", is_proven), ("metrics", LOOPBACK, "10249", false)]
        {
            let address = flags.value(&format!("{name}-bind-address")).unwrap_or(host);
            let port = flags.value(&format!("{name}-port")).unwrap_or(port);
            match address.parse::<SocketAddr>() {
                Ok(whole) => add(Owner::Proxy, &whole.ip().to_string(), &whole.port().to_string(), is_vital),
                Err(_) => add(Owner::Proxy, address, port, is_vital),
            }
        }
    }
    wanted
}
