//! Lost etcd disks, and a lost quorum.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::harness::{Disk, LUN_0, Lab, Node, UP_TO_ETCD, apply_at_once, assert_one_cluster};
use crate::support::deadline::until_stuck_on;

fn lose_disk(master: &mut Node) {
    master.restart_without(LUN_0);
    master.attach(&Disk::blank(), LUN_0);
}

#[test]
fn a_master_that_knows_no_peers_restores_only_once_they_are_named() {
    const RESTORE: &str = "nodeboot etcd restore /root/copy.db --yes";
    let lab = Lab::with_masters(3);
    let mut masters = lab.boot_masters(|_| {});
    apply_at_once(&masters, UP_TO_ETCD);
    masters[0].receive(&lab.upgraded_master(0));
    masters[0].apply(UP_TO_ETCD).exits(0);
    masters[0].etcdctl("get any");
    masters[0].sh("nodeboot etcd snapshot --out /root/copy.db");
    masters[0].run(RESTORE).exits(2).reports("has a quorum");

    // With no network, the lost program cannot be fetched.
    let running = masters[1].sh("pgrep -x etcd; rm /usr/bin/etcd");
    let replace = |deadline: &str| masters[1].run(&format!("nodeboot etcd replace-member --yes {deadline}"));
    until_stuck_on("registry.lab.test", replace).exits(35);
    assert_eq!(masters[1].sh("pgrep -x etcd"), running);

    lose_disk(&mut masters[0]);

    masters[0].run(RESTORE).exits(2).reports("only 0 of the 2");
    let peers = "--peer https://10.240.255.6:2379 --peer https://10.240.255.7:2379";
    masters[0].run(&format!("{RESTORE} {peers}")).exits(2).reports("has a quorum");
}

#[test]
#[ignore = "slow"]
fn scenario_a_member_is_replaced_under_writes_and_a_lost_quorum_is_restored() {
    let lab = Lab::with_masters(3);
    let mut masters = lab.boot_masters(|_| {});
    apply_at_once(&masters, "");
    masters[0].kubectl("create secret generic kept --from-literal a=b");

    lose_disk(&mut masters[2]);
    masters[2].run("nodeboot repair").exits(15).reports("nodeboot etcd replace-member");
    assert_eq!(masters[2].doctor_finds("/var/lib/etcddisk", "has lost")["fix"], "nodeboot etcd replace-member");
    masters[2].run("nodeboot etcd replace-member").exits(2).reports("--yes");
    let is_done = AtomicBool::new(false);
    // The new member is started only once eleven writes have gone in, so the two overlap at any speed.
    masters[2].shadow(
        "systemctl",
        r#"[[ $* == *"start etcd.service" ]] && until [[ -e /run/written ]]; do sleep 0.1; done; exec $REAL "$@""#,
    );
    let write_until_done = || {
        let mut count = 0;
        while !is_done.load(Ordering::Relaxed) {
            masters[0].etcdctl(&format!("put /written/{count} x"));
            count += 1;
            if count == 11 {
                masters[2].sh("touch /run/written");
            }
        }
        count
    };
    let written = thread::scope(|scope| {
        let writer = scope.spawn(write_until_done);
        let replaced = masters[2].run("nodeboot etcd replace-member --yes");
        is_done.store(true, Ordering::Relaxed);
        replaced.exits(0);
        writer.join().unwrap()
    });
    assert!(written > 10);
    assert_eq!(masters[2].etcdctl("get --prefix /written/ -w json | jq .count"), written.to_string());
    assert_one_cluster(&masters);
    masters[2].is_settled("");

    masters[0].sh("nodeboot etcd snapshot --out /root/good.db");
    masters[0].sh("{ head -c -4 /root/good.db; printf flaw; } >/root/flawed.db");
    masters[0].kubectl("create secret generic later --from-literal a=b");
    masters[0].run("nodeboot etcd restore /root/good.db --yes").exits(2).reports("has a quorum");
    lose_disk(&mut masters[1]);
    masters[2].sh("systemctl stop etcd");
    masters[0].doctor_finds("etcd", "has no quorum");
    masters[1].run("nodeboot etcd replace-member --yes").exits(15).reports("no other master has a quorum");
    masters[0].run("nodeboot etcd restore /etc/passwd --yes").exits(2).reports("not a snapshot");
    masters[0].run("nodeboot etcd restore /root/flawed.db --yes").exits(15).reports("old data is as it was");

    masters[0].sh("nodeboot etcd restore /root/good.db --yes");
    masters[1].kill_at_systemctl(r#"[[ $* == *"start etcd.service" ]]"#);
    assert!(!masters[1].succeeds("nodeboot etcd replace-member --yes"));
    for master in &masters[1..] {
        master.sh("nodeboot etcd replace-member --yes");
    }

    assert_one_cluster(&masters);
    assert_eq!(masters[2].kubectl("get secrets -o name"), "secret/kept");
    masters[2].sh("ls /var/lib/etcddisk/member.before-*/snap/db");
    for master in &masters {
        master.is_healthy();
    }
}
