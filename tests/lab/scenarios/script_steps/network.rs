//! The MTU, the resolver and DHCPv6, with Debian's ifupdown, netplan and systemd-resolved, and dnsmasq as the server.

use crate::harness::{Image, Lab, Node};
use crate::support::cluster::fixture;
use crate::support::input::{Encoding, Input};

const SERVER: &str = "10.240.0.3";
/// The lab gives a node neither address, so one that has them has taken a lease.
const LEASED: &str = "10.240.0.77";
const LEASED_V6: &str = "fd00:240::77";
/// The address of `wiki.corp.test`.
const WIKI: &str = "10.240.0.99";

const MTU: &str = "--only network --set network.mtu=1350";
const SEARCH: &str =
    "--only network --set 'network.searchDomain={name: corp.test, realmUser: me, realmPassword: word}'";
const DHCPV6: &str = "--only accounts,files,system,network --set network.mtu=1350";

/// Serves DNS, router advertisements and one lease of each family. A lease offers an MTU, and a domain of its own.
fn dnsmasq(lab: &Lab) -> Node {
    let node = lab.boot_blank(Image::Stock, "dnsmasq", SERVER);
    node.install_from_archive("dnsmasq-base");
    node.sh(&format!(
        "ip address add fd00:240::3/64 dev eth0 nodad
        systemd-run --unit dnsmasq dnsmasq --keep-in-foreground --user=root --no-resolv --no-hosts --local=/test/ \
            --host-record=wiki.corp.test,{WIKI} --dhcp-authoritative --no-ping --leasefile-ro \
            --dhcp-range={LEASED},{LEASED},255.0.0.0 --dhcp-option=option:mtu,1500 \
            --dhcp-option=option:domain-name,cloud.test --enable-ra --dhcp-range={LEASED_V6},{LEASED_V6},64"
    ));
    node.eventually("ss -Hlun 'sport = 547' | grep .");
    node
}

/// A node whose eth0 is set up as cloud-init does for ifupdown. `include` is all that `interfaces` says.
fn with_ifupdown(lab: &Lab, input: &Input, include: &str) -> Node {
    let node = lab.boot(Image::Baked, input);
    node.install_from_archive("ifupdown isc-dhcp-client");
    node.write("/etc/network/interfaces", 0o644, format!("{include}\n"));
    node.write("/etc/network/interfaces.d/50-cloud-init.cfg", 0o644, "auto eth0\niface eth0 inet dhcp\n");
    node.sh("systemctl start networking");
    has_address(&node, LEASED);
    node
}

/// A node as Ubuntu has it, with netplan, systemd-networkd and systemd-resolved. `ethernets` is netplan's map.
fn with_netplan(lab: &Lab, input: &Input, ethernets: &str) -> Node {
    let mut node = lab.boot(Image::Baked, input);
    node.install_from_archive("netplan.io systemd-resolved");
    let config = format!("network: {{version: 2, ethernets: {ethernets}}}\n");
    node.write("/etc/netplan/50-cloud-init.yaml", 0o600, config);
    node.sh("ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf");
    node.restart();
    has_address(&node, LEASED);
    node.eventually(&format!("grep -x 'nameserver {SERVER}' /run/systemd/resolve/resolv.conf"));
    node
}

#[track_caller]
fn has_address(node: &Node, address: &str) {
    node.eventually(&format!("ip address show dev eth0 | grep -F ' {address}/'"));
}

fn mtu(node: &Node) -> String {
    node.sh("cat /sys/class/net/eth0/mtu")
}

/// Sets the MTU, and restarts the node.
fn set_mtu_and_restart(node: &mut Node) {
    node.apply(MTU).exits(0);
    assert_eq!(mtu(node), "1350");
    node.is_settled(MTU);
    node.restart();
}

/// What the C library makes of the bare name `wiki`, or nothing.
fn wiki_address(node: &Node) -> String {
    node.sh("getent ahostsv4 wiki | awk 'NR == 1 {print $1}' || true")
}

/// Gives the node the search domain, with a realm that it has joined already.
fn add_search_domain(node: &Node, flags: &str) {
    node.stand_in("realm", "echo corp.test");
    assert_eq!(wiki_address(node), "");
    node.apply(flags).exits(0);
    assert_eq!(wiki_address(node), WIKI);
    node.is_settled(flags);
}

/// An agent with the unit that every input for IPv6 brings, whatever the image.
fn dual_stack(lab: &Lab) -> Input {
    let mut input = lab.agent();
    input.write("/etc/systemd/system/dhcpv6.service", 0o644, Encoding::Gzip, &fixture("dhcpv6/dhcpv6.service"));
    input.write("/opt/azure/containers/enable-dhcpv6.sh", 0o544, Encoding::Gzip, &fixture("dhcpv6/enable-dhcpv6.sh"));
    input
}

#[test]
#[ignore = "slow"]
fn ifupdown_keeps_the_mtu_and_the_lease_whichever_files_it_reads() {
    let includes =
        ["source /etc/network/interfaces.d/*.cfg", "source-directory interfaces.d\nauto eth0\niface eth0 inet dhcp"];
    for include in includes {
        let lab = Lab::new();
        let _server = dnsmasq(&lab);
        let mut node = with_ifupdown(&lab, &lab.agent(), include);

        set_mtu_and_restart(&mut node);

        node.sh("systemctl start networking");
        has_address(&node, LEASED);
        assert_eq!(mtu(&node), "1350", "{include}");
        node.is_settled(MTU);
    }
}

#[test]
#[ignore = "slow"]
fn netplan_keeps_the_mtu_and_the_lease_whatever_it_calls_the_interface() {
    for ethernets in ["{eth0: {dhcp4: true}}", "{primary: {match: {name: 'e*'}, dhcp4: true}}"] {
        let lab = Lab::new();
        let _server = dnsmasq(&lab);
        let mut node = with_netplan(&lab, &lab.agent(), ethernets);

        set_mtu_and_restart(&mut node);

        has_address(&node, LEASED);
        assert_eq!(mtu(&node), "1350", "{ethernets}");
        node.is_settled(MTU);
    }
}

#[test]
#[ignore = "slow"]
fn the_search_domain_works_through_resolveds_stub_and_round_it() {
    const NAME_SERVERS: &str = "sed -n 's/^nameserver //p' /etc/resolv.conf | grep -v :";
    let lab = Lab::new();
    let _server = dnsmasq(&lab);
    let mut node = with_netplan(&lab, &lab.agent(), "{eth0: {dhcp4: true, dhcp4-overrides: {use-domains: true}}}");

    add_search_domain(&node, &format!("{SEARCH} --set capabilities.linkResolvConf=false"));
    assert_eq!(node.sh(NAME_SERVERS), "127.0.0.53");

    node.apply(SEARCH).exits(0);
    node.is_settled(SEARCH);
    node.restart();
    node.eventually(&format!("grep -x 'nameserver {SERVER}' /etc/resolv.conf"));
    node.is_settled(SEARCH);
    assert_eq!(node.sh(NAME_SERVERS), SERVER);
    node.sh("grep '^search.* cloud.test' /etc/resolv.conf; systemctl stop systemd-resolved");
    assert_eq!(wiki_address(&node), WIKI);
}

#[test]
#[ignore = "slow"]
fn the_search_domain_outlasts_a_new_lease_of_dhclient() {
    let lab = Lab::new();
    let _server = dnsmasq(&lab);
    let mut node = with_ifupdown(&lab, &lab.agent(), "source /etc/network/interfaces.d/*");

    add_search_domain(&node, SEARCH);

    node.sh("echo >/etc/resolv.conf");
    node.restart();
    node.sh("systemctl start networking; grep '^search.* cloud.test' /etc/resolv.conf");
    assert_eq!(wiki_address(&node), WIKI);
    node.is_settled(SEARCH);
}

#[test]
#[ignore = "slow"]
fn the_inputs_unit_gets_ifupdown_a_dhcpv6_lease() {
    let lab = Lab::new();
    let _server = dnsmasq(&lab);
    let mut node = with_ifupdown(&lab, &dual_stack(&lab), "source /etc/network/interfaces.d/*.cfg");
    assert!(!node.sh("ip address").contains(LEASED_V6));

    node.apply(DHCPV6).exits(0);
    for is_restarted in [false, true] {
        if is_restarted {
            node.restart();
            node.sh("systemctl start multi-user.target");
        }
        has_address(&node, LEASED_V6);
        has_address(&node, LEASED);
        assert_eq!(mtu(&node), "1350");
        node.is_settled(DHCPV6);
    }
}

#[test]
#[ignore = "slow"]
fn netplan_gets_its_dhcpv6_lease_without_the_inputs_unit() {
    let lab = Lab::new();
    let _server = dnsmasq(&lab);
    let node = with_netplan(&lab, &dual_stack(&lab), "{eth0: {dhcp4: true, dhcp6: true}}");

    node.apply(DHCPV6).exits(0);
    node.is_settled(DHCPV6);

    has_address(&node, LEASED_V6);
    assert_eq!(node.run("systemctl is-enabled dhcpv6").stdout, "disabled\n");
}
