//! How masters find each other through etcd, with no kubelet.

use std::thread;

use crate::harness::{Image, Lab, Node, UP_TO_ETCD, apply_at_once, assert_one_cluster};

#[test]
fn three_masters_started_in_reverse_form_one_cluster() {
    const WITH_RUNTIME: &str = "--skip control-plane,kubelet,ready,finish";
    let lab = Lab::with_masters(3);
    let masters = lab.boot_masters(|_| {});

    thread::scope(|scope| {
        let last = scope.spawn(|| masters[2].apply(&format!("{WITH_RUNTIME} 2>/run/progress")));
        masters[2].eventually("grep 'nothing proves that the cluster is new' /run/progress");
        masters[2].eventually(
            "ctr version && cd /etc/kubernetes &&
            ls azure.json certs/kubeletserver.key ~labadmin/.kube/config /usr/local/bin/kubelet /opt/cni/bin/bridge",
        );
        let second = scope.spawn(|| masters[1].apply(&format!("{UP_TO_ETCD} 2>/run/progress")));
        masters[1].eventually("grep 'is new: lab-master-0 does not answer [^;]*$' /run/progress");
        for master in &masters[1..] {
            assert!(!master.succeeds("test -e /var/lib/etcddisk/member"), "two of three have not waited");
        }

        masters[0].apply(UP_TO_ETCD).exits(0);
        for run in [last, second] {
            run.join().unwrap().exits(0);
        }
    });

    assert_one_cluster(&masters);
}

#[test]
fn three_masters_started_at_once_form_one_cluster() {
    let lab = Lab::with_masters(3);
    let masters = lab.boot_masters(|_| {});
    apply_at_once(&masters, UP_TO_ETCD);
    assert_one_cluster(&masters);
}

#[test]
#[ignore = "slow"]
fn scenario_five_masters_started_at_once_form_one_cluster() {
    let lab = Lab::with_masters(5);
    let masters = lab.boot_masters(|_| {});
    apply_at_once(&masters, UP_TO_ETCD);
    assert_one_cluster(&masters);
}

#[test]
fn master_0_listed_alone_with_a_blank_disk_founds_no_second_cluster() {
    let lab = Lab::with_masters(3);
    let mut master = lab.boot_with_disk(Image::Baked, &lab.upgraded_master(0));
    let assert_etcd_never_ran = |master: &Node| {
        assert_eq!(master.sh("systemctl show -P ExecMainStartTimestampMonotonic etcd"), "0");
        assert_eq!(master.sh("find /var/lib -path '*etcd*' -name member"), "");
    };

    master.apply("").exits(15).reports("1 of the cluster's 3 members").reports("old etcd disk");
    assert_etcd_never_ran(&master);

    master.restart();
    master.sh("systemctl start multi-user.target");
    assert_etcd_never_ran(&master);
}
