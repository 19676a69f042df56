//! What `doctor`'s checks of etcd make of a master of kubeadm's.

use super::testing::TestCluster;
use crate::component::check::fixture::{TestNode, told};
use crate::component::etcd::checks::EtcdService;
use crate::component::etcd::outage::UnfinishedOutage;
use crate::component::etcd::static_pod::checks::NEW_DATA;
use crate::component::etcd::static_pod::manifest;
use crate::component::etcd::storage_check::EtcdStorage;

const LOG: &str = "/var/log/pods/kube-system_etcd-node-0_1a/etcd/0.log";

fn held_master() -> TestNode {
    let mut machine = TestCluster::new().master();
    manifest::hold(&machine.cx.root).unwrap();
    machine.read_kubeadm_node();
    machine
}

#[test]
fn the_member_is_read_from_kubeadms_manifest_wherever_that_is() {
    let mut machine = held_master();
    let root = machine.cx.root.clone();
    let stand_in = manifest::stand_in(&root, &[("name", "other")].into_iter().collect()).unwrap();
    manifest::put_stand_in(&root, &stand_in).unwrap();
    assert_eq!(machine.read_kubeadm_node().etcd_member().unwrap().name, "node-0");
}

#[tokio::test]
async fn repair_puts_a_manifest_back_only_where_there_is_data() {
    let machine = held_master();
    let finding = machine.findings(UnfinishedOutage).await.remove(0);
    assert_eq!((finding.fix.as_str(), finding.cure), (NEW_DATA, None));
    machine.write("/var/lib/etcddisk/etcd/member/wal/0.wal", "");
    assert!(machine.findings(UnfinishedOutage).await[0].cure.is_some());
}

#[tokio::test]
async fn data_is_missed_only_once_the_pod_has_started() {
    let machine = TestCluster::new().master();
    assert!(machine.findings(EtcdStorage).await.is_empty());
    machine.write(LOG, "");
    assert_eq!(told(&machine.findings(EtcdStorage).await), ["/var/lib/etcddisk/etcd: has lost etcd's data"]);
}

#[tokio::test]
async fn a_stacked_etcd_with_no_usable_manifest_is_not_taken_for_an_external_one() {
    for damage in [Some("{torn"), None] {
        let mut machine = TestCluster::new().master();
        match damage {
            Some(text) => machine.write(manifest::PATH, text),
            None => machine.cx.root.remove(manifest::PATH.as_ref()).unwrap(),
        }
        machine.read_kubeadm_node();
        assert_eq!(machine.findings(EtcdService).await[0].fix, manifest::HOW_TO_REPLACE);
    }
}
