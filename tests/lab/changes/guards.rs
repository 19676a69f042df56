//! Changes that are refused before anything is touched.

use crate::harness::{Disk, Image, LUN_0, Lab, Node};
use crate::support::cluster::{Cluster, version};
use crate::support::pki::Pki;

const NO_KUBELET: &str = "--skip network,runtime,control-plane,kubelet,ready";

/// The node's files that a run could change, and the processes of its services.
fn state(node: &Node) -> String {
    node.sh("find /etc/{kubernetes,default,fstab,systemd/system} /var/lib/nodeboot -maxdepth 2 -type f \\
            \\( -path '/etc/*' -o -name config.json \\) -printf '%p %T@\\n' | sort
        systemctl show -P InvocationID containerd etcd kubelet")
}

/// Asserts that `plan` shows a refusal, and that `apply` makes it in any selection of phases and changes nothing.
#[track_caller]
fn assert_refused(node: &Node, input: &str, cause: &str) {
    let before = state(node);
    let plan = node.run(&format!("nodeboot plan {input} --only preflight"));
    assert!(format!("{}{}", plan.stdout, plan.stderr).contains(cause), "{plan}");
    for phases in ["", "--skip preflight"] {
        node.run(&format!("nodeboot apply --deadline 5m {input} {phases}")).exits(2).reports(cause);
    }
    assert_eq!(state(node), before, "{input}");
}

#[test]
#[ignore = "slow"]
fn scenario_a_master_refuses_what_its_cluster_cannot_follow_and_so_does_the_data_that_it_leaves() {
    const OTHER: &str = "--config /root/other/node.yaml";
    let lab = Lab::new();
    let release = version("KUBERNETES_VERSION");
    let (own, other) = (lab.init(&release, &["etcd.disk=0"]), lab.init(&release, &["etcd.disk=0"]));
    let mut node = other.master(Image::Baked, 0);
    node.sh("mv /root/node /root/other");
    own.give(&node, "lab-master-0");
    let blank = Disk::blank();
    node.attach(&Disk::blank(), LUN_0);
    node.attach(&blank, "/dev/disk/azure/scsi1/lun1");
    node.apply("--wait ready").exits(0);
    node.kubectl("create service clusterip far --tcp 80 --clusterip 10.96.200.7");
    node.sh("nodeboot etcd snapshot --out /root/own.db");

    for (input, cause) in [
        (OTHER, "another cluster's config"),
        ("--set pki.encryptionKey=$(head -c 32 /dev/zero | base64)", "pki.encryptionKey"),
        ("--set controlPlane.apiServer.flags.encryption-provider-config=\"''\"", "secretbox key `first`"),
        ("--set kubernetes.version=1.30.0", "this master runs"),
        ("--set etcd.disk=1", "mount the disk at LUN 1 over it"),
        ("--set network.podCidr=10.245.0.0/16", "which the node lab-master-0 has"),
        ("--set network.serviceCidr=10.96.0.0/24", "which the Service default/far has"),
        ("--set network.dnsServiceIp=10.96.0.53", "kube-dns has the cluster IP 10.96.0.10"),
    ] {
        assert_refused(&node, input, cause);
    }
    assert!(!node.succeeds(&format!("blkid -p {}", blank.device)), "the blank disk was formatted");
    let upgrade = "--set kubernetes.version=1.35.0";
    node.apply(&format!("{upgrade} --only artifacts,kubelet")).exits(2).reports("ahead of the API server");
    node.apply(&format!("{upgrade} --only files")).exits(2).reports("do not fetch it");
    let wider = node.run("nodeboot plan --only preflight --set network.podCidr=10.244.0.0/15");
    wider.exits(0).reports("changes from 10.244.0.0/16 to 10.244.0.0/15");
    let log_in = |directory: &str| {
        node.sh(&format!(
            "curl -sko /dev/null -w '%{{http_code}}' -H \"Authorization: Bearer $(</root/{directory}/bootstrap-token)\" \\
                https://127.0.0.1/version"
        ))
    };
    assert_eq!([log_in("node"), log_in("other")], ["200", "401"]);
    node.is_settled("");

    node.sh("nodeboot reset --yes");
    assert_refused(&node, OTHER, "another encryption key");
    assert_refused(&node, "--config /root/node/node.yaml --set network.podCidr=10.245.0.0/16", "lab-master-0 has");
    node.apply("--only preflight").exits(0);

    node.sh("nodeboot reset --yes --delete-etcd-data");
    node.sh(&format!("nodeboot apply {OTHER} {NO_KUBELET}"));
    let before = state(&node);
    node.run("nodeboot etcd restore /root/own.db --yes").exits(2).reports("another encryption key");
    assert_eq!(state(&node), before);
}

#[test]
fn a_new_vm_writes_no_key_until_it_has_seen_that_it_can_read_its_old_disk() {
    let (lab, disk) = (Lab::new(), Disk::blank());
    let boot = |input| {
        let mut node = lab.boot(Image::Baked, &input);
        node.attach(&disk, LUN_0);
        node
    };
    let mut old = boot(lab.master(0));
    old.apply("--wait registered").exits(0);
    old.kubectl("create secret generic kept --from-literal a=b");
    old.sh("systemctl stop kubelet etcd; umount /var/lib/etcddisk");
    old.attach(&Disk::blank(), "/dev/disk/azure/scsi1/lun1");
    let moved = "--set 'disks=[{device: 1, filesystem: ext4, mountPoint: /var/lib/etcddisk}]'";
    old.apply(moved).exits(2).reports(&format!("etcd's disk is {}", disk.device));
    drop(old);

    let mut other = Cluster::new(1).master(0);
    other.set("ETCD_VERSION", crate::harness::etcd_version());
    let node = boot(other);
    node.apply(NO_KUBELET).exits(2).reports("aescbc key `lab`");
    node.receive(&lab.master(0));
    let run = node.apply(NO_KUBELET).exits(0);
    assert!(!run.stderr.contains("keeping the installed"), "{run}");
}

#[test]
fn data_that_is_moved_as_the_refusals_say_is_taken_up_in_its_new_place() {
    const DATA: &str = "/var/lib/etcddisk";
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let mut node = cluster.master(Image::Baked, 0);
    node.attach(&Disk::blank(), LUN_0);
    node.apply(NO_KUBELET).exits(0);
    node.etcdctl("put greeting hello");

    for (flags, cause, move_data) in [
        (
            "--set etcd.disk=0",
            "at LUN 0 over it",
            format!("mv {DATA} /root/data; mkfs.ext4 -q -d /root/data {LUN_0}; mount --mkdir {LUN_0} {DATA}"),
        ),
        ("", "no longer mounts", format!("cp -a {DATA}/member /root; umount {DATA}; mv /root/member {DATA}")),
        (
            "--set etcd.flags.data-dir=/var/lib/etcddisk/new",
            "--data-dir",
            format!("mkdir {DATA}/new; mv {DATA}/member {DATA}/new"),
        ),
    ] {
        let flags = format!("{NO_KUBELET} {flags}");
        node.apply(&flags).exits(2).reports(cause);
        node.sh(&format!("systemctl stop etcd; {move_data}"));
        node.apply(&flags).exits(0);
        assert_eq!(node.etcdctl("get greeting --print-value-only"), "hello", "{flags}");
    }
}

#[test]
fn an_agent_keeps_working_with_its_input_from_before_a_rotation_and_refuses_another_clusters() {
    const PHASES: &str = "--only files,pki,cloud,finish";
    const CA: &str = "/etc/kubernetes/certs/ca.crt";
    let lab = Lab::new();
    let node = lab.boot(Image::Baked, &lab.agent());
    node.apply(PHASES).exits(0);
    let rotated = Pki::generate(&[]);
    node.write(CA, 0o644, &rotated["ca"].certificate);
    node.write("/etc/kubernetes/certs/client.crt", 0o644, &rotated["client"].certificate);
    node.write("/etc/kubernetes/certs/client.key", 0o600, &rotated["client"].key);

    // The second run no longer finds the old CA in the saved config.
    for _ in 0..2 {
        node.apply(PHASES).exits(0).reports("keeping the installed ca");
    }
    let other = Cluster::new(1);
    node.receive(other.agent(0).set("RESOURCE_GROUP", "another"));
    node.apply(PHASES).exits(2).reports("another cluster's config");
    assert_eq!(node.read(CA), rotated["ca"].certificate);
    node.apply(&format!("{PHASES} --replace-pki")).exits(0);
    assert_eq!(node.read(CA), other.pki["ca"].certificate);
}
