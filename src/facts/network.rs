//! The machine's name, addresses and network setup.

use std::net::{IpAddr, UdpSocket};

use super::interface::Interface;
use super::primary_nic::PrimaryNic;
use crate::sys::root::Root;

/// cloud-init's netplan file. It matches the MAC of the VM on which it was written.
pub const CLOUD_INIT_NETPLAN: &str = "/etc/netplan/50-cloud-init.yaml";
/// The name of the `.network` file that netplan makes of its settings for an interface.
pub fn netplan_file(interface: &str) -> String {
    format!("10-netplan-{interface}.network")
}
/// systemd-resolved's list of the upstream DNS servers.
pub const RESOLVED_UPSTREAM: &str = "/run/systemd/resolve/resolv.conf";

/// The machine's name, address and network setup.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub hostname: String,
    pub address: Option<IpAddr>,
    pub interface: Interface,
    /// What sets that interface up.
    pub manager: NetworkManager,
    pub has_resolved: bool,
    /// Only [`Facts::of_boot`](super::Facts::of_boot) looks for it.
    pub primary: PrimaryNic,
    /// It has systemd-networkd, and with cloud-init's netplan file gone nothing else is sure to bring its network up.
    pub needs_networkd: bool,
}

/// What sets up the machine's interfaces.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum NetworkManager {
    /// Unless systemd-networkd has the interface from another file than its [`netplan_file`].
    Netplan,
    Ifupdown,
    /// With the name of the `.network` file that configures it.
    Networkd(String),
    #[default]
    Unknown,
}

impl Network {
    /// Takes the interface that has this address for the node's, if there is one.
    pub fn follow(&mut self, root: &Root, address: IpAddr) {
        if let Some(interface) = Interface::with_address(root, &addresses(), address) {
            self.manager = manager(root, &interface.name);
            self.interface = interface;
        }
    }

    /// The setup alone, with no name and no address.
    pub(super) fn gather(root: &Root) -> Self {
        let has_other_manager = root.exists("/sbin/ifup") || root.exists("/usr/sbin/NetworkManager");
        let is_set_up = has_other_manager && !root.exists(CLOUD_INIT_NETPLAN);
        let interface = Interface::usual(root, default_interface(root));
        Self {
            hostname: String::new(),
            address: None,
            manager: manager(root, &interface.name),
            interface,
            has_resolved: root.exists(RESOLVED_UPSTREAM),
            primary: PrimaryNic::default(),
            needs_networkd: root.exists("/lib/systemd/systemd-networkd") && !is_set_up,
        }
    }
}

fn manager(root: &Root, interface: &str) -> NetworkManager {
    let networkd_file = networkd_file(root, interface);
    // netplan would take settings under its name as a second interface, and they could displace those in force.
    let has_other_name = networkd_file.as_ref().is_some_and(|file| *file != netplan_file(interface));
    if !root.list("/etc/netplan").is_empty() && !has_other_name {
        NetworkManager::Netplan
    } else if let Some(file) = networkd_file {
        NetworkManager::Networkd(file)
    } else if root.exists("/etc/network/interfaces") && root.exists("/sbin/ifup") {
        NetworkManager::Ifupdown
    } else {
        NetworkManager::Unknown
    }
}

fn networkd_file(root: &Root, interface: &str) -> Option<String> {
    let index = root.text(format!("/sys/class/net/{interface}/ifindex"))?;
    let link = root.text(format!("/run/systemd/netif/links/{index}"))?;
    let path = link.lines().find_map(|line| line.strip_prefix("NETWORK_FILE="))?;
    path.rsplit('/').next().map(str::to_owned)
}

/// The machine's host name, or nothing if the kernel does not tell it.
pub fn hostname() -> String {
    nix::unistd::gethostname().map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
}

/// Each address with the name of its interface.
pub fn addresses() -> Vec<(String, IpAddr)> {
    let Ok(entries) = nix::ifaddrs::getifaddrs() else { return Vec::new() };
    let mut found = Vec::new();
    for entry in entries {
        let Some(address) = entry.address else { continue };
        if let Some(socket) = address.as_sockaddr_in() {
            found.push((entry.interface_name, IpAddr::V4(socket.ip())));
        } else if let Some(socket) = address.as_sockaddr_in6() {
            found.push((entry.interface_name, IpAddr::V6(socket.ip())));
        }
    }
    found
}

/// The address that packets to `peer` come from. Nothing is sent.
pub fn source_towards(peer: IpAddr) -> Option<IpAddr> {
    let socket = UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
    socket.connect((peer, 443)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// The first IPv4 address of the main interface.
pub fn primary_address(root: &Root) -> Option<IpAddr> {
    choose_address(root, &addresses())
}

/// Azure CNI moves the address from `eth0` to `azure0`. With neither, the default route tells the main interface.
pub(super) fn choose_address(root: &Root, addresses: &[(String, IpAddr)]) -> Option<IpAddr> {
    let address_of = |interface: &str| {
        addresses.iter().find(|(name, address)| name == interface && address.is_ipv4()).map(|(_, address)| *address)
    };
    address_of("eth0").or_else(|| address_of("azure0")).or_else(|| address_of(&default_interface(root)?))
}

/// The interface by which the default route of IPv4 leaves.
pub fn default_interface(root: &Root) -> Option<String> {
    let table = root.text("/proc/net/route")?;
    // procfs would refuse a row whose large metric the kernel prints as negative.
    table.lines().find_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [interface, "00000000", ..] => Some(interface.to_owned()),
        _ => None,
    })
}
