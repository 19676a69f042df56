//! Masters that come, go and move.

use std::thread;

use super::masters::{Etcd, adding, assert_nothing_lost, boot, members, start_writing, takes_writes};
use crate::harness::{Image, Lab, UP_TO_ETCD, apply_at_once, assert_one_cluster, move_to};
use crate::support::cluster::version;

const THREE_VOTERS: &str = "lab-master-0 voter, lab-master-1 voter, lab-master-2 voter";

fn one_master_becomes_three_and_one_again(etcd: Etcd) {
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let first = boot(&cluster, 0, etcd);
    first.apply(UP_TO_ETCD).exits(0);
    start_writing(&first);

    cluster.update(&adding(&[1, 2]));
    let masters = [first, boot(&cluster, 1, etcd), boot(&cluster, 2, etcd)];
    masters[1].apply(&format!("{UP_TO_ETCD} --set etcd.flags.no-such-flag=1")).exits(14).reports("no-such-flag");
    takes_writes(&masters[0]);
    apply_at_once(&masters[1..], UP_TO_ETCD);
    cluster.give(&masters[0], "lab-master-0");
    masters[0].apply(UP_TO_ETCD).exits(0);
    assert_eq!(members(&masters[0]), THREE_VOTERS);
    assert_one_cluster(&masters);
    assert_nothing_lost(&masters[0], &masters[2]);
    assert_eq!(masters[0].succeeds("journalctl -u etcd | grep -i 'promote member'"), etcd != Etcd::V33);
    masters[1].is_settled(UP_TO_ETCD);

    let [first, second, third] = masters;
    first.run("nodeboot etcd remove-member lab-master-2 --yes").exits(2).reports("is not gone");
    drop(third);
    second.run("nodeboot reset --yes").exits(2).reports("no quorum").reports("lab-master-2").reports("--force");
    assert_eq!(members(&second), "lab-master-0 voter, lab-master-1 voter, lab-master-2 silent");
    first.run("nodeboot etcd remove-member lab-master-2").exits(2).reports("--yes");
    first.sh("nodeboot etcd remove-member lab-master-2 --yes");
    assert_eq!(second.run("nodeboot reset --yes --output json").exits(0).json()["hasLeftEtcd"], true);
    second.sh("ls /var/lib/etcddisk/member.before-*/snap/db");

    cluster.update("--remove-master lab-master-1 --remove-master lab-master-2");
    cluster.give(&first, "lab-master-0");
    first.apply(UP_TO_ETCD).exits(0);
    assert_eq!(members(&first), "lab-master-0 voter");
    assert_nothing_lost(&first, &first);
}

#[test]
fn one_master_becomes_three_and_one_again_on_etcd_3_3() {
    one_master_becomes_three_and_one_again(Etcd::V33);
}

#[test]
#[ignore = "slow"]
fn scenario_one_master_becomes_three_and_one_again_on_etcd_3_5() {
    one_master_becomes_three_and_one_again(Etcd::V35);
}

#[test]
#[ignore = "slow"]
fn scenario_one_master_becomes_three_and_one_again_on_etcd_3_6() {
    one_master_becomes_three_and_one_again(Etcd::V36);
}

#[test]
fn two_new_masters_found_nothing_while_the_old_one_is_down_and_a_split_loses_no_data() {
    const ALONE: &str = "--set 'cluster.masters=[{name: lab-master-0, ip: 10.240.255.5}]'";
    let lab = Lab::with_masters(3);
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let mut masters = [0, 1, 2].map(|index| boot(&cluster, index, Etcd::V33));
    masters[0].apply(&format!("{UP_TO_ETCD} {ALONE}")).exits(0);
    masters[0].etcdctl("put kept yes");
    masters[0].sh("systemctl stop etcd");

    thread::scope(|scope| {
        for master in &masters[1..] {
            scope.spawn(|| master.apply(&format!("{UP_TO_ETCD} 2>/run/progress")).exits(143));
        }
        for master in &masters[1..] {
            master.eventually("grep 'is new: lab-master-0 does not answer [^;]*$' /run/progress");
        }
        for master in &masters[1..] {
            master.sh("pkill -x nodeboot");
        }
    });
    for master in &mut masters[1..] {
        master.restart();
        master.eventually("(($(systemctl show -P NRestarts etcd) > 0))");
        assert!(!master.succeeds("test -e /var/lib/etcddisk/member"));
    }

    // An operator who vouches wrongly gets a second cluster, and can still give that one up.
    apply_at_once(&masters[1..], &format!("{UP_TO_ETCD} --set etcd.bootstrap=new"));
    const REPLACE: &str = "nodeboot etcd replace-member --yes --peer https://10.240.255.6:2379";
    masters[0].run(REPLACE).exits(2).reports("has a quorum of its own");
    masters[0].sh("systemctl start etcd");
    masters[0].etcdctl("get kept");
    masters[0].run(REPLACE).exits(2).reports("has a quorum of its own");
    for master in &masters[1..] {
        master.sh("nodeboot reset --yes --force --delete-etcd-data");
    }
    apply_at_once(&masters[1..], UP_TO_ETCD);
    assert_eq!(members(&masters[0]), THREE_VOTERS);
    assert_eq!(masters[2].etcdctl("get kept --print-value-only"), "yes");
}

#[test]
#[ignore = "slow"]
fn scenario_a_whole_cluster_gains_masters_loses_its_first_and_moves_one() {
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let (first, agent) = (boot(&cluster, 0, Etcd::V35), cluster.agent(Image::Baked));
    apply_at_once([&first, &agent], "--wait ready");
    first.kubectl("create secret generic kept --from-literal a=b");

    cluster.update(&adding(&[1, 2]));
    let [second, third] = [1, 2].map(|index| boot(&cluster, index, Etcd::V35));
    apply_at_once([&second, &third], "--wait ready");
    third.is_healthy();

    cluster.update("--remove-master lab-master-0 --set cluster.apiServerNames=[api.lab.test]");
    for (node, directory) in [(&second, "lab-master-1"), (&third, "lab-master-2"), (&agent, "agent")] {
        cluster.give(node, directory);
        node.apply("").exits(0);
    }
    first.sh("nodeboot reset --yes");
    drop(first);
    second.kubectl("delete node lab-master-0");

    cluster.update("--add-master lab-master-2=10.240.255.9");
    third.sh(&move_to("10.240.255.9"));
    cluster.give(&third, "lab-master-2");
    third.apply("").exits(0);

    assert!(second.sh("nodeboot etcd members").contains("https://10.240.255.9:2380"));
    third.sh(
        "curl -s --cacert /etc/kubernetes/certs/ca.crt --resolve api.lab.test:443:10.240.255.9 https://api.lab.test",
    );
    third.kubectl("get secret kept");
    second.kubectl_eventually("get --raw /api/v1/nodes/lab-master-2/proxy/healthz");
    for node in [&second, &third, &agent] {
        node.is_healthy();
    }
}

#[test]
#[ignore = "slow"]
fn scenario_an_only_master_with_a_new_address_is_one_update_and_one_apply_from_healthy() {
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &["cluster.kubeletCertificates=selfSigned"]);
    let master = cluster.master(Image::Baked, 0);
    master.apply("--wait ready").exits(0);
    master.sh(&move_to("10.240.255.9"));

    cluster.update("--add-master lab-master-0=10.240.255.9");
    cluster.give(&master, "lab-master-0");
    master.apply("").exits(0);

    master.eventually("nodeboot doctor --probe");
    master.sh(
        "openssl x509 -in /etc/kubernetes/certs/kubeletserver.crt -noout -checkip 10.240.255.9 | grep 'does match'",
    );
}

#[test]
#[ignore = "slow"]
fn scenario_an_undo_that_waits_for_a_lost_quorum_does_not_hold_up_a_restore() {
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let first = cluster.master(Image::Baked, 0);
    first.apply("--wait ready").exits(0);
    cluster.update(&adding(&[1]));
    let second = cluster.boot(Image::Baked, "lab-master-1", "10.240.255.6", "lab-master-1");
    second.apply("").exits(0);
    cluster.give(&first, "lab-master-0");
    first.apply("").exits(0);
    first.sh("nodeboot etcd snapshot --out /root/snapshot.db");
    drop(second);

    cluster.update("--remove-master lab-master-1");
    cluster.give(&first, "lab-master-0");
    first.sh("nodeboot apply --config /root/node/node.yaml --deadline 30s >/dev/null 2>&1 &
        until grep -qs returning /var/lib/nodeboot/change/change.json; do sleep 1; done; kill $!; ! wait $!");
    first.sh("nodeboot etcd restore /root/snapshot.db --yes");

    first.apply("").exits(0);
    assert_eq!(members(&first), "lab-master-0 voter");
    first.eventually("nodeboot doctor --probe");
}
