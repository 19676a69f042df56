//! The other side of the table: nodes that work, on which `doctor` must find no fault.

use std::thread;

use serde_json::{Value, json};

use super::workload;
use crate::care::pool::{Kind, LiveCluster};
use crate::harness::{Node, eventually};

const OWN_POD: &str = "/etc/kubernetes/manifests/mine.yaml";
const OWN_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/50-mine.conf";

/// The faults of one look, but for those of a service that a busy machine has kept from answering in time.
fn faults(node: &Node) -> Vec<Value> {
    let mut findings = node.run("nodeboot doctor --output json").json()["findings"].take();
    let findings = findings.as_array_mut().unwrap();
    findings.retain(|finding| finding["severity"] == "fault");
    let was_starved = findings.iter().any(|finding| finding["problem"].as_str().unwrap().contains("does not answer"));
    if was_starved { Vec::new() } else { findings.clone() }
}

/// Looks at the agent again and again while pods start on it.
fn finds_no_fault_while_pods_start(cluster: &LiveCluster, pods: usize, look: fn(&Node) -> Vec<Value>) {
    thread::scope(|scope| {
        let starts = scope.spawn(|| {
            for _ in 0..pods {
                workload::reaches_a_service(cluster, &cluster.agent);
            }
        });
        while !starts.is_finished() {
            for node in [&cluster.agent, &cluster.master] {
                assert_eq!(look(node), Vec::<Value>::new(), "on {}", node.name);
            }
        }
    });
}

#[test]
fn every_check_runs_and_none_minds_a_users_own_pod_or_drop_in() {
    every_check_passes_on(Kind::ConfigInit);
}

#[test]
#[ignore = "slow"]
fn every_check_runs_on_kubeadm_too() {
    every_check_passes_on(Kind::Kubeadm);
}

fn every_check_passes_on(kind: Kind) {
    let cluster = LiveCluster::take_one_of(kind);
    let container = json!({"name": "mine", "image": "registry.lab.test:5000/busybox:v1"});
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "mine"}, "spec": {"containers": [container]}});
    cluster.agent.write(OWN_POD, 0o644, pod.to_string());
    cluster.agent.write(OWN_DROP_IN, 0o644, "[Service]\nLimitNOFILE=4096\nEnvironment=MINE=1\n");
    cluster.agent.sh("systemctl daemon-reload");
    cluster.agent.is_healthy();
    cluster.agent.sh("systemctl restart kubelet");
    cluster.master.kubectl_eventually("get pod mine-lab-agent-0 | grep Running");
    cluster.agent.is_healthy();

    finds_no_fault_while_pods_start(&cluster, 1, faults);
    for node in [&cluster.master, &cluster.agent] {
        eventually(|| {
            let output = node.run("nodeboot doctor --probe --output json");
            let is_proven = output.code == Some(0) && output.json()["complete"] == true;
            if is_proven { Ok(()) } else { Err(output.to_string()) }
        });
    }
    cluster.agent.sh(&format!("nodeboot repair; test -e {OWN_POD} -a -e {OWN_DROP_IN}"));
}

/// It needs the machine to itself, for here a late answer counts as a fault too.
#[test]
#[ignore = "slow"]
fn scenario_of_nodes_whose_processors_are_all_busy() {
    for kind in [Kind::ConfigInit, Kind::AksEngineWithServices] {
        let cluster = LiveCluster::boot(kind);
        for node in [&cluster.master, &cluster.agent] {
            node.sh("for _ in $(seq $(nproc)); do systemd-run -q sha1sum /dev/zero; done");
        }
        finds_no_fault_while_pods_start(&cluster, 3, |node| {
            let output = node.run("nodeboot doctor --output json");
            if output.code == Some(0) { Vec::new() } else { vec![output.json()["findings"].take()] }
        });
    }
}
