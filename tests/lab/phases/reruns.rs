//! A later run on a node in service must not undo what its operator has done since.

use crate::harness::{Disk, Image, LUN_0, Lab};
use crate::support::cluster::Cluster;

const NO_KUBELET: &str = "--skip network,runtime,control-plane,kubelet,ready";
const ENCRYPTION: &str = "/etc/kubernetes/encryption-config.yaml";

#[test]
fn another_clusters_keys_are_installed_only_on_request_and_never_its_encryption_key() {
    const FILES: &str = "--only accounts,files,pki,kubeconfig --set pki.frontProxy=false";
    let (lab, other) = (Lab::new(), Cluster::new(1));
    let node = lab.boot(Image::Baked, &lab.master(0));
    node.apply(FILES).exits(0);
    node.sh("sed -i '/^users:/a - {name: aaron, user: {token: x}}' ~labadmin/.kube/config");
    let (own_key, encryption) = (&lab.cluster.pki["ca"].key, node.read(ENCRYPTION));

    node.receive(&other.master(0));
    node.apply(FILES).exits(0).reports("keeping the installed ca");
    assert_eq!(&node.read("/etc/kubernetes/certs/ca.key"), own_key);

    node.apply(&format!("{FILES} --replace-pki")).exits(0);
    assert_eq!(node.read("/etc/kubernetes/certs/ca.key"), other.pki["ca"].key);
    assert_eq!(&node.read("/var/lib/nodeboot/backups/v1/*/etc/kubernetes/certs/ca.key"), own_key);
    assert_eq!(node.read(ENCRYPTION), encryption);

    let moved_to_kms = "resources: [{providers: [{kms: {name: vault}}]}]\n";
    node.write(ENCRYPTION, 0o600, moved_to_kms);
    node.apply(FILES).exits(0);
    assert_eq!(node.read(ENCRYPTION), moved_to_kms);
}

#[test]
fn a_renewed_secret_and_a_patched_runtime_are_kept() {
    const PHASES: &str = "--only pki,packages,cloud,finish";
    let lab = Lab::new();
    let node = lab.boot(Image::Baked, &lab.agent());
    let secret = || node.sh("jq -r .aadClientSecret /etc/kubernetes/azure.json");
    node.apply(PHASES).exits(0);

    node.sh(&format!("sed -i s/{}/renewed/ /etc/kubernetes/azure.json", lab.cluster.client_secret));
    node.shadow("containerd", "echo containerd github.com/containerd/containerd 1.7.99 abc");
    node.apply(PHASES).exits(0).reports("keeping containerd 1.7.99");
    node.sh(&format!("nodeboot apply {PHASES}"));
    assert_eq!(secret(), "renewed");

    node.apply(&format!("{PHASES} --set azure.clientSecret=explicit")).exits(0);
    assert_eq!(secret(), "explicit");
}

#[test]
fn a_master_in_service_refuses_what_would_lose_its_data() {
    let lab = Lab::with_masters(1);
    let mut node = lab.boot_with_disk(Image::Baked, &lab.master(0));
    node.apply(NO_KUBELET).exits(0);
    let saved = node.read("/var/lib/nodeboot/config.json");

    node.apply("--set etcd.version=3.5.16").exits(15).reports("cannot take over the data of 3.3");
    node.sh(r"LC_ALL=C sed 's/clusterVersion3.3/clusterVersion3.4/g' /var/lib/etcddisk/member/snap/db >/run/later.db");
    node.sh("mount --bind /run/later.db /var/lib/etcddisk/member/snap/db");
    node.apply("").exits(15).reports("cannot take over the data of 3.4");
    node.sh("umount /var/lib/etcddisk/member/snap/db");
    assert!(node.read("/var/lib/nodeboot/config.json") == saved, "a refused input was saved");

    node.restart_without(LUN_0);
    node.attach(&Disk::blank(), LUN_0);
    node.apply(NO_KUBELET).exits(15).reports("has been in service");
    node.restart();
    node.eventually("(($(systemctl show -P NRestarts etcd) > 0))");
    assert!(!node.succeeds("test -e /var/lib/etcddisk/member"));
}

#[test]
fn a_master_in_service_goes_up_one_minor_version_at_a_time_and_never_down() {
    let lab = Lab::new();
    let node = lab.boot_with_disk(Image::Baked, &lab.master(0));
    node.apply(NO_KUBELET).exits(0);
    let saved = node.read("/var/lib/nodeboot/config.json");

    node.apply("--set kubernetes.version=1.33.4").exits(2).reports("this master runs 1.34");
    assert!(node.read("/var/lib/nodeboot/config.json") == saved, "a refused input was saved");

    // The installed kubelet tells which version has run here.
    let go_from = |installed: &str, flags: &str| {
        node.write("/usr/local/bin/kubelet", 0o755, format!("#!/bin/sh\necho Kubernetes v{installed}\n"));
        node.write("/var/lib/nodeboot/config.json", 0o600, &saved);
        node.apply(&format!("--only preflight --set kubernetes.version=1.34.4 {flags}"))
    };
    go_from("1.32.3", "").exits(2).reports("this master runs 1.32.3");
    go_from("1.32.3", "--set kubernetes.allowAnyVersion=true").exits(0);
    go_from("1.33.4", "").exits(0);
    assert!(node.read("/var/lib/nodeboot/config.json") == saved, "a version that was never fetched was saved");
    node.run("nodeboot rollback --dry-run").exits(2).reports("no other config has worked");
}

#[test]
fn a_stale_peer_url_is_updated() {
    let lab = Lab::new();
    let node = lab.boot_with_disk(Image::Baked, &lab.master(0));
    node.apply("--skip control-plane --wait kubelet").exits(0);
    let id = node.etcdctl("member list | cut -d, -f1");
    node.etcdctl(&format!("member update {id} --peer-urls http://10.240.255.5:2380"));

    node.apply("--skip control-plane --wait kubelet").exits(0);

    assert!(node.etcdctl("member list").contains("https://10.240.255.5:2380"));
}
