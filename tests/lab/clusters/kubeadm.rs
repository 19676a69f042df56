//! The real kubeadm: the lab's clusters of it, and its verdicts on configs.

use crate::harness::{Image, KubeadmCluster, KubeadmConfig, Lab, set_up};
use crate::support::kubeadm;

/// A version from before v1beta4, which some of the cases name.
const OLDER: &str = "1.30.3";

#[test]
#[ignore = "slow"]
fn scenario_kubeadm_makes_two_masters_and_a_worker_that_outlast_a_restart() {
    let lab = Lab::new();
    let config = KubeadmConfig::for_init().with("ClusterConfiguration", "etcd.local.dataDir", "/var/lib/disk/etcd");
    let mut cluster = KubeadmCluster::init(&lab, &config);
    cluster.add_worker(&lab);
    cluster.add_master(&lab);
    assert_eq!(cluster.master().etcdctl("member list | grep -c started"), "2");
    cluster.masters[1].sh("test -d /var/lib/disk/etcd/member -a ! -e /var/lib/nodeboot; ! command -v etcd etcdctl");

    for node in cluster.masters.iter_mut().chain(&mut cluster.workers) {
        node.restart();
    }
    for node in cluster.nodes() {
        cluster.master().sees_ready(node);
    }
    cluster.master().runs_a_pod_on(&cluster.workers[0]);
    cluster.master().serves_a_pod_on_the_agent();
}

#[test]
#[ignore = "slow"]
fn scenario_kubeadm_makes_a_master_with_an_external_ca() {
    let lab = Lab::new();
    let cluster = KubeadmCluster::init_with_external_ca(&lab, &KubeadmConfig::for_init());
    cluster.master().sh("kubeadm certs check-expiration | grep -E '^apiserver .* yes *$'");
}

#[test]
fn kubeadm_gives_the_verdicts_that_the_unit_tests_of_validate_rest_on() {
    let lab = Lab::new();
    let node = lab.boot_blank(Image::Stock, "judge", "10.240.0.20");
    set_up(&["kubernetes", OLDER]);
    for case in kubeadm::cases() {
        node.write("/run/case.yaml", 0o600, &case.text);
        let part = if case.text.contains(OLDER) { format!("upstream-{OLDER}") } else { "upstream".into() };
        let run = node.run(&format!("/srv/lab/{part}/bin/kubeadm config validate --config /run/case.yaml"));
        assert!(matches!(run.code, Some(0..=3)), "{run}");
        assert_eq!(run.code != Some(0), case.kubeadm_refuses, "{run}\n{}", case.text);
    }
}
