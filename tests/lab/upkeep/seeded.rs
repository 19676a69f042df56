//! A join and a leave, each with a kill, a power cut or a partition at every one of its steps.

use super::masters::{Etcd, adding, assert_nothing_lost, boot, members, start_writing, takes_writes};
use crate::harness::{Lab, Node, UP_TO_ETCD};
use crate::support::cluster::version;

/// What `--verbose` shows as each step of a join ends. Not every version of etcd has each.
const JOIN: [&str; 7] = [
    ":2380/members",
    "lease/grant",
    "kv/txn",
    "systemctl (re)?start.*etcd",
    "member/add.*200",
    "127.0.0.1:2379.*status.*200",
    "member/promote.*200",
];
/// The same of a leave.
const LEAVE: [&str; 5] = [
    "member/list",
    "maintenance/status",
    "transfer-leadership|member/remove",
    "member/remove.*200",
    "systemctl disable",
];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    PowerCut,
    /// The node is cut off for longer than an election takes.
    Partition,
}

/// Runs `command`, and has `fault` strike once it has logged `step`. Returns whether it came that far.
fn strike(node: &mut Node, command: &str, step: &str, fault: Fault) -> bool {
    let blow = match fault {
        Fault::Kill | Fault::PowerCut => "pkill -KILL -x nodeboot",
        Fault::Partition => {
            "iptables -I INPUT -i eth0 -j DROP; iptables -I OUTPUT -o eth0 -j DROP; sleep 6
            iptables -D INPUT -i eth0 -j DROP; iptables -D OUTPUT -o eth0 -j DROP"
        }
    };
    node.run(&format!(
        "rm -f /root/struck; {command} --verbose 2>&1 | {{ grep -qE '{step}' && touch /root/struck && {{ cat >/dev/null & {blow}; wait; }} <&0; cat; }}"
    ));
    if matches!(fault, Fault::PowerCut) {
        node.restart();
    }
    node.succeeds("test -e /root/struck")
}

fn every_step_is_survived(etcd: Etcd) {
    let seed = std::env::var("LAB_SEED").map_or(16, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut fault = || [Fault::Kill, Fault::PowerCut, Fault::Partition][random.usize(..3)];
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let first = boot(&cluster, 0, etcd);
    first.apply(UP_TO_ETCD).exits(0);
    start_writing(&first);
    cluster.update(&adding(&[1]));
    let mut second = boot(&cluster, 1, etcd);
    let join = format!("nodeboot apply --config /root/node/node.yaml --deadline 6m {UP_TO_ETCD}");

    for (round, step) in JOIN.into_iter().enumerate() {
        let (at_join, at_leave, leaving_step) = (fault(), fault(), LEAVE[round % LEAVE.len()]);
        println!("seed {seed}, {etcd:?}: {at_join:?} at {step}, and {at_leave:?} at {leaving_step}");
        let was_struck = strike(&mut second, &join, step, at_join);
        assert!(was_struck || (etcd == Etcd::V33 && step.contains("promote")), "a join never logs {step}");
        // With nobody at hand to run it again.
        takes_writes(&first);
        second.sh(&join);
        assert_eq!(members(&first), "lab-master-0 voter, lab-master-1 voter");
        assert_nothing_lost(&first, &second);

        assert!(
            strike(&mut second, "nodeboot reset --yes", leaving_step, at_leave),
            "a leave never logs {leaving_step}"
        );
        takes_writes(&first);
        second.sh("nodeboot reset --yes; rm -r /var/lib/etcddisk/member.before-*");
        assert_eq!(members(&first), "lab-master-0 voter");
        assert_nothing_lost(&first, &first);
    }
}

#[test]
#[ignore = "slow"]
fn scenario_on_etcd_3_3() {
    every_step_is_survived(Etcd::V33);
}

#[test]
#[ignore = "slow"]
fn scenario_on_etcd_3_5() {
    every_step_is_survived(Etcd::V35);
}
