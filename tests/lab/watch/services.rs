//! What is restarted, and what is not.

use super::{hurry, logged, start_by_hand, under_lock, wait_for_questions};
use crate::harness::{Image, Lab, Node, UP_TO_ETCD};
use crate::support::cluster::version;

/// Twice as many rounds as a service may miss.
const ROUNDS: usize = 12;

fn restarts(node: &Node) -> Vec<String> {
    logged(node, ": restarting").iter().map(|line| line.split(':').next().unwrap().to_owned()).collect()
}

fn freeze(node: &Node, program: &str) -> String {
    node.sh(&format!("pid=$(pgrep -ox {program}); kill -STOP $pid; echo $pid"))
}

#[test]
fn each_frozen_service_is_restarted_wherever_it_listens_but_not_during_a_run() {
    let lab = Lab::new();
    let elsewhere = [
        "kubelet.config.healthzPort=10348",
        "kubelet.config.healthzBindAddress=10.240.255.5",
        "controlPlane.apiServer.flags.bind-address=10.240.255.5",
        "addons.coredns=false",
    ];
    let master = lab.init(&version("KUBERNETES_VERSION"), &elsewhere).master(Image::Baked, 0);
    hurry(&master);
    master.apply("").exits(0);
    master.sh("systemctl restart {kubelet,docker,etcd,apiserver}-monitor; systemctl is-active nodeboot-watch");

    let mut etcd = String::new();
    under_lock(&master, || {
        etcd = freeze(&master, "etcd");
        // It asks for that unit only when it is about to act.
        wait_for_questions(&master, "etcd-monitor.service", 1);
        wait_for_questions(&master, "etcd.service", 1);
        assert_eq!(restarts(&master), [""; 0]);
    });
    master.eventually(&format!("! test -e /proc/{etcd}"));
    let frozen = ["containerd", "kubelet", "kube-apiserver"].map(|program| freeze(&master, program));
    for pid in frozen {
        master.eventually(&format!("! grep -q '^State:.T' /proc/{pid}/status"));
    }
    master.kubectl_eventually("get --raw /readyz");

    let mut restarted = restarts(&master);
    restarted.sort();
    assert_eq!(restarted, ["containerd.service", "etcd.service", "kube-apiserver", "kubelet.service"]);
}

/// The first of three masters, whose etcd is all that runs.
fn lone_member(lab: &Lab) -> Node {
    let master = lab.boot_with_disk(Image::Baked, &lab.master(0));
    let phases = UP_TO_ETCD;
    master.apply(&format!("{phases} --wait none --set pki.frontProxy=false --set etcd.bootstrap=new")).exits(0);
    start_by_hand(&master, "--interval 10ms --verbose");
    master
}

#[test]
fn a_member_that_waits_for_a_quorum_or_was_stopped_is_left_alone() {
    let lab = Lab::with_masters(3);
    let master = lone_member(&lab);
    wait_for_questions(&master, "etcd.service", ROUNDS);
    master.sh("systemctl stop etcd");
    wait_for_questions(&master, "etcd.service", ROUNDS);
    assert_eq!(master.sh("systemctl show -P ActiveState etcd"), "inactive");
    assert_eq!(restarts(&master), [""; 0]);
}

#[test]
#[ignore = "slow"]
fn scenario_a_service_that_is_starved_firewalled_or_not_to_be_watched_is_left_alone() {
    let lab = Lab::new();
    let agent = lab.boot(Image::Baked, &lab.agent());
    hurry(&agent);
    agent.apply("--wait kubelet").exits(0);

    for target in ["DROP", "REJECT --reject-with tcp-reset"] {
        agent.sh(&format!("iptables -I INPUT -p tcp --dport 10248 -j {target}"));
        wait_for_questions(&agent, "kubelet.service", ROUNDS);
        agent.sh("iptables -D INPUT 1");
    }

    agent.sh("systemctl set-property --runtime kubelet CPUQuota=0.1% CPUQuotaPeriodSec=1s");
    wait_for_questions(&agent, "kubelet.service", ROUNDS);
    agent.sh("systemctl set-property --runtime kubelet CPUQuota=");

    agent.sh("systemctl stop docker-monitor");
    let containerd = freeze(&agent, "containerd");
    wait_for_questions(&agent, "docker-monitor.service", 2);
    assert_eq!(restarts(&agent), [""; 0]);
    agent.sh("systemctl start docker-monitor");
    agent.eventually(&format!("! test -e /proc/{containerd}"));
}
