//! `doctor --probe`, which starts a pod and uses the network from it.

use super::pool::{Kind, LiveCluster};
use crate::harness::{Node, eventually};

/// Succeeds if the node has no manifest or network of a probe, and no lease without a pod.
const NO_PROBE: &str = "[[ -z $(grep -rl nodeboot-probe /etc/kubernetes/manifests /var/lib/cni/results) ]]
    [[ $(ls /var/lib/cni/networks/kubenet/10.* | wc -l) == $(ls /sys/class/net/cbr0/brif | wc -l) ]]";

/// Waits until the probe with this id fails, and returns its problem.
fn probe_fails(node: &Node, id: &str) -> String {
    eventually(|| {
        let output = node.run("nodeboot doctor --probe --output json");
        let report = output.json();
        let mut faults = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "fault");
        let fault = faults.find(|fault| fault["check"] == id);
        fault.map(|fault| fault["problem"].as_str().unwrap().to_owned()).ok_or(output.to_string())
    })
}

#[test]
fn the_probe_leaves_nothing_behind_even_at_a_signal() {
    let cluster = LiveCluster::take_one_of(Kind::ConfigInit);
    let agent = &cluster.agent;
    agent.eventually("nodeboot doctor --probe --output json | jq -e '[.checks[] | select(.id | startswith(\"probe\")).outcome] == [\"passed\", \"passed\", \"passed\"]'");
    agent.eventually(NO_PROBE);
    agent.eventually(
        "nodeboot doctor --probe & probe=$!
        until [[ -e /etc/kubernetes/manifests/nodeboot-probe-$probe.yaml ]]; do kill -0 $probe; sleep 0.02; done
        kill $probe; wait $probe || [[ $? == 143 ]]; test ! -e /etc/kubernetes/manifests/nodeboot-probe-$probe.yaml",
    );
    agent.eventually(NO_PROBE);
    cluster.give_back();
}

#[test]
#[ignore = "slow"]
fn scenario_the_probe_tells_whose_fault_it_is() {
    let LiveCluster { master, agent, lab: _lab, .. } = LiveCluster::take_one_of(Kind::ConfigInit);
    for (node, rule, id, problem) in [
        (&agent, "PREROUTING -i cbr0 -p tcp --dport 443", "probe.api-service", "this node's pod network"),
        (&agent, "PREROUTING -i cbr0 -d 10.96.0.10", "probe.dns", "this node's rules for Services"),
        (&master, "PREROUTING -p udp --dport 53", "probe.dns", "between the nodes, or on theirs"),
    ] {
        node.sh(&format!("iptables -t mangle -A {rule} -j DROP"));
        let found = probe_fails(&agent, id);
        assert!(found.contains(problem), "{found}");
        node.sh(&format!("iptables -t mangle -D {rule} -j DROP"));
    }
    agent.sh("sed -i 's/\"mtu\": 1500/\"mtu\": 1/' /etc/cni/net.d/*");
    assert_eq!(probe_fails(&agent, "probe.sandbox"), "does not start");
}
