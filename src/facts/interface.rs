//! The network interface that a node's traffic leaves by.

use std::net::{IpAddr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use crate::sys::root::Root;

const USUAL: &str = "eth0";
/// The flags of an IPv6 address that is temporary, has a twin on the link, or is on its way out.
const UNFIT: u32 = 0x01 | 0x08 | 0x20;

/// One interface.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub name: String,
    pub mtu: Option<u32>,
    /// The lowest of its lasting, global IPv6 addresses.
    pub ipv6: Option<Ipv6Addr>,
}

impl Default for Interface {
    fn default() -> Self {
        Self { name: USUAL.into(), mtu: None, ipv6: None }
    }
}

impl Interface {
    /// `eth0` if the machine has one, and otherwise that of the `default_route`.
    pub(super) fn usual(root: &Root, default_route: Option<String>) -> Self {
        let other = default_route.filter(|_| !root.exists(format!("/sys/class/net/{USUAL}")));
        Self::named(root, other.as_deref().unwrap_or(USUAL))
    }

    /// The one that has `address`, among the machine's `addresses`.
    pub(super) fn with_address(root: &Root, addresses: &[(String, IpAddr)], address: IpAddr) -> Option<Self> {
        let (label, _) = addresses.iter().find(|(_, own)| *own == address)?;
        // Azure CNI moves the address to its bridge, and a routing daemon may put one on the loopback.
        let name = label.split(':').next().filter(|name| !["azure0", "lo"].contains(name))?;
        Some(Self::named(root, name))
    }

    fn named(root: &Root, name: &str) -> Self {
        let mtu = root.text(format!("/sys/class/net/{name}/mtu")).and_then(|text| text.trim().parse().ok());
        let table = root.text("/proc/net/if_inet6").unwrap_or_default();
        let fit_address = |row: &str| {
            let [address, _, _, "00", flags, owner] = row.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            let is_fit = owner == name && u32::from_str_radix(flags, 16).ok()? & UNFIT == 0;
            u128::from_str_radix(address, 16).ok().filter(|_| is_fit).map(Ipv6Addr::from_bits)
        };
        Self { name: name.into(), mtu, ipv6: table.lines().filter_map(fit_address).min() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    #[test]
    fn the_interface_is_found_by_its_address_and_has_only_a_lasting_ipv6_one() {
        let machine = Fixture::new();
        machine.write("/sys/class/net/ens3/mtu", "1450\n");
        machine.write(
            "/proc/net/if_inet6",
            "fe800000000000000000000000000001 02 40 20 80     ens3
             20010db8000000000000000000000001 02 40 00 01     ens3
             20010db8000000000000000000000002 03 40 00 80     ens4
             20010db8000000000000000000000003 02 40 00 80     ens3",
        );
        let root = &machine.cx.root;
        let expected = Interface { name: "ens3".into(), mtu: Some(1450), ipv6: "2001:db8::3".parse().ok() };
        let address = "192.0.2.5".parse().unwrap();
        assert_eq!(Interface::with_address(root, &[("ens3:1".into(), address)], address).as_ref(), Some(&expected));
        assert_eq!(Interface::with_address(root, &[("azure0".into(), address)], address), None);
        assert_eq!(Interface::usual(root, Some("ens3".into())), expected);
        machine.write("/sys/class/net/eth0/mtu", "1500\n");
        assert_eq!(Interface::usual(root, Some("ens3".into())).name, "eth0");
    }
}
