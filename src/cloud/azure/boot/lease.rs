//! What Azure's DHCP server says of the platform's services.

use std::net::Ipv4Addr;

use crate::sys::root::Root;

/// The address of the instance metadata service.
pub const IMDS: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 254);
const PUBLIC_WIRE_SERVER: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);
/// Where systemd-networkd and dhclient keep their leases.
const DIRECTORIES: [&str; 2] = ["/run/systemd/netif/leases", "/var/lib/dhcp"];

/// The text of each lease file.
fn leases(root: &Root) -> impl Iterator<Item = String> {
    DIRECTORIES.iter().flat_map(|directory| root.list(directory)).filter_map(|lease| root.text(lease))
}

/// The wire server's address: option 245 of a lease, or else the one that public Azure uses.
pub fn wire_server(root: &Root) -> Ipv4Addr {
    // dhclient appends, so its last lease is the current one.
    leases(root).find_map(|text| text.lines().rev().find_map(option_245)).unwrap_or(PUBLIC_WIRE_SERVER)
}

fn option_245(line: &str) -> Option<Ipv4Addr> {
    if let Some(hex) = line.trim().strip_prefix("OPTION_245=") {
        return u32::from_str_radix(hex, 16).ok().map(Ipv4Addr::from);
    }
    let value = line.trim().strip_prefix("option unknown-245 ")?.trim_end_matches(';');
    let octets: Option<Vec<u8>> = value.split(':').map(|octet| u8::from_str_radix(octet, 16).ok()).collect();
    <[u8; 4]>::try_from(octets?).ok().map(Ipv4Addr::from)
}

/// Whether DHCP gave a route to IMDS. Public Azure always does, and a Stack that has no such service does not.
pub fn routes_to_imds(root: &Root) -> bool {
    // The kernel's table shows the route whichever DHCP client has set it.
    let destination = format!("{:08X}", u32::from_ne_bytes(IMDS.octets()));
    let table = root.text("/proc/net/route").unwrap_or_default();
    let is_in_table = table.lines().any(|row| row.split_whitespace().nth(1) == Some(&destination));
    is_in_table || leases(root).any(|text| text.lines().any(names_route_to_imds))
}

fn names_route_to_imds(line: &str) -> bool {
    if let Some(numbers) = line.trim().strip_prefix("option rfc3442-classless-static-routes ") {
        // Each route is a prefix length, the octets of the destination, and those of the gateway.
        return format!(",{numbers}").contains(&format!(",32,{},", IMDS.to_string().replace('.', ",")));
    }
    let Some((key, routes)) = line.split_once('=') else { return false };
    key.ends_with("ROUTES") && routes.split(' ').any(|route| route.starts_with(&format!("{IMDS}/32,")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    const NETWORKD: &str = "/run/systemd/netif/leases/2";
    const DHCLIENT: &str = "/var/lib/dhcp/dhclient.eth0.leases";

    #[test]
    fn the_wire_server_comes_from_either_clients_lease() {
        let machine = Fixture::new();
        assert_eq!(wire_server(&machine.cx.root), PUBLIC_WIRE_SERVER);
        machine.write(DHCLIENT, "lease {\n  option unknown-245 a:0:0:2;\n}");
        assert_eq!(wire_server(&machine.cx.root).to_string(), "10.0.0.2");
        machine.write(NETWORKD, "ADDRESS=10.0.0.4\nOPTION_245=0a000003\n");
        assert_eq!(wire_server(&machine.cx.root).to_string(), "10.0.0.3");
    }

    #[test]
    fn only_a_route_to_imds_itself_shows_that_there_is_one() {
        let option = "  option rfc3442-classless-static-routes 0,10,0,0,1,32,168,63,129,16,10,0,0,1";
        let cases = [
            (NETWORKD, "CLASSLESS_ROUTES=0.0.0.0/0,10.0.0.1 169.254.169.254/32,10.0.0.1".into(), true),
            (NETWORKD, "ROUTES=169.254.169.254/32,10.0.0.1".into(), true),
            (NETWORKD, "CLASSLESS_ROUTES=168.63.129.16/32,10.0.0.1\nDNS=169.254.169.254".into(), false),
            (DHCLIENT, format!("{option},32,169,254,169,254,10,0,0,1;"), true),
            (DHCLIENT, format!("{option};"), false),
            ("/proc/net/route", "Iface\tDestination\neth0\tFEA9FEA9\t0100000A".into(), true),
            ("/proc/net/route", "Iface\tDestination\neth0\t00000000\tFEA9FEA9".into(), false),
        ];
        for (path, text, is_routed) in cases {
            let machine = Fixture::new();
            machine.write(path, &text);
            assert_eq!(routes_to_imds(&machine.cx.root), is_routed, "{text}");
        }
    }
}
