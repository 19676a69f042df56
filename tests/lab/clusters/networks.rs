//! Dual stack, on an interface that is not called eth0 and has a small MTU, in each mode of kube-proxy that a lab node allows.

use crate::harness::{Image, Lab, RESTORE_ROUTES, SUITE, apply_at_once, set_up};
use crate::support::cluster::version;

const RANGES: [&str; 2] =
    ["network.podCidr=10.244.0.0/16,fd00:244::/56", "network.serviceCidr=10.96.0.0/16,fd00:96::/112"];
const RENAME: &str = "ip link set eth0 down; ip link set eth0 name ens3 mtu 1450 up";
const IPV6_SERVICE: &str = r#"get service greeter -o json |
    jq '.metadata = {name: "six"} | .spec |= {selector, ports, ipFamilies: ["IPv6"]}' >/run/six.json"#;

/// `rules` is a script that succeeds if kube-proxy has written this mode's rules for the IPv6 Service.
fn carries_a_service_of_each_family(mode: &str, rules: &str) {
    set_up(&["proxy"]);
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[RANGES[0], RANGES[1], &format!("kubeProxy.mode={mode}")]);
    let (master, agent) = (cluster.master(Image::Baked, 0), cluster.agent(Image::Baked));
    for (node, address) in [(&master, "fd00:240::5"), (&agent, "fd00:240::20")] {
        node.sh(&format!(
            "{RENAME}; {RESTORE_ROUTES}; ip address add {address}/64 dev ens3 nodad
            systemctl start containerd; ctr -n k8s.io images import /srv/lab/{SUITE}-proxy/kube-proxy.tar"
        ));
    }

    apply_at_once([&master, &agent], "--wait ready");

    master.serves_a_pod_on_the_agent();
    master.kubectl(IPV6_SERVICE);
    master.kubectl("create -f /run/six.json");
    master.kubectl_eventually("exec client -- wget -q -T 2 -O - http://six | grep 'hello from the master'");
    assert!(
        master.kubectl("logs server").contains("[fd00:244:"),
        "the request did not come from the pod's own address"
    );
    agent.sh(rules);
    assert_eq!(master.kubectl("exec client -- cat /sys/class/net/eth0/mtu"), "1450");
    for node in [&master, &agent] {
        assert_eq!(node.sh("sysctl -n net.ipv6.conf.ens3.accept_ra"), "2");
        node.is_healthy();
        node.is_settled("");
    }
    agent.apply("--set network.mtu=1400").exits(0);
    assert_eq!(agent.sh("cat /sys/class/net/ens3/mtu"), "1400");
}

/// The default route comes to leave by a card that no other node reaches, and the host's name leads nowhere.
pub const NAT_CARD: &str = "ip link add nat0 type veth peer name nat0-far; ip address add 192.168.121.15/24 dev nat0
    ip link set nat0 up; ip link set nat0-far up; ip route replace default via 192.168.121.2 dev nat0
    grep -vi lab-agent-0 /etc/hosts >/run/hosts; cat /run/hosts >/etc/hosts";

#[test]
#[ignore = "slow"]
fn scenario_dual_stack_with_iptables() {
    carries_a_service_of_each_family("iptables", "ip6tables -t nat -S KUBE-SERVICES | grep default/six");
}

#[test]
#[ignore = "slow"]
fn scenario_dual_stack_with_nftables() {
    let rules = "nsenter --target $(pgrep -x kube-proxy) --mount --root /usr/local/bin/nft list table ip6 kube-proxy";
    carries_a_service_of_each_family("nftables", &format!("{rules} | grep default/six"));
}

#[test]
#[ignore = "slow"]
fn scenario_a_first_run_refuses_a_foreign_config_and_takes_the_address_that_reaches_the_api_server() {
    const FOREIGN: &str = "/etc/cni/net.d/87-podman.conflist";
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let (master, agent) = (cluster.master(Image::Baked, 0), cluster.agent(Image::Baked));
    master.apply("").exits(0);
    agent.sh(&format!("{NAT_CARD}; mkdir -p /etc/cni/net.d"));
    agent.write(FOREIGN, 0o644, r#"{"name": "podman", "cniVersion": "0.4.0", "plugins": [{"type": "bridge"}]}"#);

    agent.apply("").exits(2).reports(FOREIGN);
    agent.sh(&format!("test ! -e /etc/default/kubelet; rm {FOREIGN}"));
    agent.apply("--wait ready").exits(0);

    master.serves_a_pod_on_the_agent();
    agent.is_settled("");
    agent.is_healthy();
}
