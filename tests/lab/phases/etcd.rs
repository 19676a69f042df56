//! A real etcd with its disk and keys, and no kubelet.

use crate::harness::{Disk, Image, LUN_0, Lab, Node, UP_TO_ETCD};
use crate::support::archive::tarball;
use crate::support::http::Reply;

fn running_etcd(lab: &Lab, disk: &Disk) -> Node {
    let mut node = lab.boot(Image::Baked, &lab.master(0));
    node.attach(disk, LUN_0);
    node.apply(UP_TO_ETCD).exits(0);
    node.etcdctl("put greeting hello");
    node
}

#[track_caller]
fn assert_holds_its_data(node: &Node) {
    assert_eq!(node.etcdctl("get greeting --print-value-only"), "hello");
}

#[track_caller]
fn assert_nothing_on_the_os_disk(node: &Node) {
    assert_eq!(node.etcd_disk_source(), "");
    assert!(!node.succeeds("pgrep -x etcd"));
    assert_eq!(node.sh("find /var/lib -path '*etcd*' -name member"), "");
}

#[test]
fn failing_mkfs_is_a_disk_error_and_the_next_run_finishes_the_job() {
    let lab = Lab::new();
    let node = lab.boot_with_disk(Image::Baked, &lab.master(0));
    node.shadow("mkfs.ext4", "echo 'mkfs.ext4: the platter is bent' >&2; exit 1");

    node.apply_until_stuck(UP_TO_ETCD, "the platter is bent").exits(13);
    assert_nothing_on_the_os_disk(&node);

    node.unshadow("mkfs.ext4");
    node.apply(UP_TO_ETCD).exits(0);
    node.etcdctl("endpoint health");
    assert_ne!(node.etcd_disk_source(), "");
}

#[test]
fn waits_for_a_disk_that_is_late_at_boot() {
    let (lab, disk) = (Lab::new(), Disk::blank());
    let mut node = running_etcd(&lab, &disk);

    node.restart_without(LUN_0);
    node.eventually("(($(systemctl show -P NRestarts etcd) > 0))");
    assert_nothing_on_the_os_disk(&node);
    let limit = node.sh("systemctl show -P StartLimitIntervalUSec etcd");
    assert_eq!(limit, "0", "systemd would give up on etcd");

    node.attach(&disk, LUN_0);
    assert_holds_its_data(&node);
}

#[test]
fn lost_and_found_is_neither_data_nor_touched() {
    let lab = Lab::new();
    let node = lab.boot_with_disk(Image::Baked, &lab.master(0));
    node.sh(&format!("mkfs.ext4 -q {LUN_0}; mount {LUN_0} /mnt; echo orphan >/mnt/lost+found/12; umount /mnt"));

    node.apply(UP_TO_ETCD).exits(0);

    node.etcdctl("endpoint health");
    node.sh("test -d /var/lib/etcddisk/member");
    assert_eq!(node.read("/var/lib/etcddisk/lost+found/12"), "orphan\n");
}

#[test]
fn keys_with_the_wrong_owner_and_emptied_front_proxy_files_are_mended() {
    let node = running_etcd(&Lab::new(), &Disk::blank());
    let in_certs = |script: &str| node.sh(&format!("cd /etc/kubernetes/certs; {script}"));
    let owners = "stat -c '%U:%G %a' etcdserver.key etcdpeer0.key";
    let front_proxy = "cat proxy-ca.crt proxy.crt proxy.key";
    assert_eq!(in_certs(owners), "etcd:etcd 600\netcd:etcd 600");
    let before = in_certs(front_proxy);

    in_certs("systemctl stop etcd; chown root:root etcd{server,peer0}.key; : >proxy-ca.crt");
    node.apply(UP_TO_ETCD).exits(0);

    assert_eq!(in_certs(owners), "etcd:etcd 600\netcd:etcd 600");
    assert!(in_certs(front_proxy) == before, "the front-proxy keys changed");
    assert_holds_its_data(&node);
}

#[test]
fn upgrade_that_cannot_be_fetched_leaves_the_running_member_alone() {
    let lab = Lab::new();
    let host = lab.server(80);
    let node = running_etcd(&lab, &Disk::blank());
    let state = "systemctl show -P InvocationID etcd; cksum /usr/bin/etcd{,ctl} /etc/default/etcd";
    let before = node.sh(state);
    let mut upgrade = lab.master(0);
    upgrade.set("ETCD_VERSION", "3.3.27").set("ETCD_DOWNLOAD_URL", host.url(""));
    node.receive(&upgrade);
    let path = "/etcd-v3.3.27-linux-amd64.tar.gz";

    node.apply(UP_TO_ETCD).exits(12).reports(&host.url(path)).reports("404");
    assert_eq!(node.sh(state), before);

    let without_etcd = tarball(&[("etcd-v3.3.27-linux-amd64/etcdctl", b"#!/bin/sh\n")]);
    host.serve(path, Reply::ok(without_etcd));
    node.apply(UP_TO_ETCD).exits(12).reports(&host.url(path));
    assert_eq!(node.sh(state), before);
    assert_holds_its_data(&node);
}
