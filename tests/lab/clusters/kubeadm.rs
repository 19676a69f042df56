//! The lab's kubeadm clusters, on which other tests rely.

use crate::harness::{KubeadmCluster, KubeadmConfig, Lab};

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
