//! Restores of etcd: what the master's own kubelet makes of one, and one that meets damage, a full disk or a kill.

use crate::harness::{Image, KILL_CALLER, Lab, UP_TO_ETCD};
use crate::support::cluster::version;

/// The lab's etcd cannot advance the revision, so a kubelet that lists from the old API server never catches up.
#[test]
#[ignore = "slow"]
fn scenario_after_a_restore_the_masters_kubelet_runs_the_pods_of_the_snapshot() {
    let lab = Lab::new();
    let master = lab.init(&version("KUBERNETES_VERSION"), &[]).master(Image::Baked, 0);
    master.apply("--wait ready").exits(0);
    let run_pod = |name: &str, seconds: u32| {
        master.kubectl_eventually(&format!(
            r#"run {name} --image registry.lab.test:5000/busybox:v1 \
            --overrides '{{"spec": {{"nodeName": "lab-master-0"}}}}' -- sleep {seconds}"#
        ));
        master.eventually(&format!("pgrep -xf 'sleep {seconds}'"));
    };
    master.sh("nodeboot etcd snapshot --out /root/good.db");
    run_pod("lost", 7001);

    master.sh("nodeboot etcd restore --yes /root/good.db");

    master.eventually("! pgrep -xf 'sleep 7001'");
    run_pod("later", 7002);
}

#[test]
fn a_damaged_snapshot_or_a_full_disk_stops_nothing_and_a_killed_restore_is_finished() {
    let lab = Lab::new();
    let node = lab.boot_with_disk(Image::Baked, &lab.master(0));
    node.apply(UP_TO_ETCD).exits(0);
    let value = || {
        node.eventually("systemctl is-active etcd");
        node.etcdctl("get word --print-value-only")
    };
    node.etcdctl("put word before");
    node.etcdctl("put bulk $(head -c 90000 /dev/urandom | base64 -w0)");
    node.sh("nodeboot etcd snapshot --out /root/good.db; cp /var/lib/etcddisk/member/snap/db /root/copy.db");
    node.etcdctl("put word after");

    let member = node.sh("pgrep -x etcd");
    for (damage, cause) in [
        ("head -c -32 good.db", "checksum is missing"),
        ("head -c -544 good.db", "cut short"),
        ("head -c -41000 good.db", "cut short"),
        ("head -c 8192 good.db", "cut short"),
        ("{ head -c 20000 good.db; printf flaw; tail -c +20005 good.db; }", "does not match"),
        ("head -c 16384 copy.db", "cut short"),
        ("{ head -c 8192 copy.db; tail -c +8193 copy.db | tr '\\1-\\377' '\\0'; }", "is damaged: page"),
    ] {
        node.run(&format!("cd /root; {damage} >bad.db; nodeboot etcd restore --yes bad.db")).exits(15).reports(cause);
    }
    node.sh("cd /var/lib/etcddisk; fallocate -l $(($(df -B1 --output=avail . | tail -1) - 20000000)) filler");
    node.run("nodeboot etcd restore --yes /root/good.db").exits(15).reports("too little free space");
    node.sh("rm /var/lib/etcddisk/filler");
    assert_eq!(node.sh("pgrep -x etcd"), member);

    // Killed with the snapshot unpacked and the old data in place. If etcd has run since, that data stays.
    let kill_restore = |snapshot: &str| {
        node.shadow("sync", KILL_CALLER);
        assert!(!node.succeeds(&format!("nodeboot etcd restore --yes /root/{snapshot}")));
        node.run("nodeboot doctor").exits(1).prints("`nodeboot etcd restore` has not finished");
    };
    kill_restore("good.db");
    node.sh("systemctl start etcd");
    node.apply(UP_TO_ETCD).exits(0).reports("is given up");
    assert_eq!(value(), "after");

    for snapshot in ["good.db", "copy.db"] {
        node.etcdctl("put word after");
        kill_restore(snapshot);
        node.apply(UP_TO_ETCD).exits(0).reports("restore from");
        assert_eq!(value(), "before");
    }
    assert_eq!(node.sh("ls -d /var/lib/etcddisk/member.before-* | wc -l"), "2");
}
