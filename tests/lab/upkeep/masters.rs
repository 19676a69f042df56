//! Masters that run etcd and nothing else, and a client that writes to them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::harness::{Image, NewCluster, Node, etcd_3_5, etcd_3_6};

const WRITER: &str = r#"cd /etc/kubernetes/certs; export ETCDCTL_API=3
    for ((key = 0; ; key++)); do
        reply=$(etcdctl --endpoints https://127.0.0.1:2379 --cacert etcd-ca.crt --cert etcdclient.crt --key etcdclient.key \
            --command-timeout 2s put /written/$key x -w json) && echo "/written/$key ${reply%%,*}" >>/root/acknowledged
        sleep 0.3
    done"#;

/// The minor version of etcd on the masters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Etcd {
    /// It has no learners.
    V33,
    V35,
    V36,
}

/// Boots the master of this index, which the cluster's directory must have.
pub fn boot(cluster: &NewCluster<'_>, index: usize, etcd: Etcd) -> Node {
    let name = format!("lab-master-{index}");
    let node = cluster.boot(Image::Baked, &name, &format!("10.240.255.{}", 5 + index), &name);
    if etcd == Etcd::V35 {
        static TARBALL: LazyLock<Vec<u8>> = LazyLock::new(|| etcd_3_5().1);
        node.write("/run/etcd.tgz", 0o600, &*TARBALL);
        node.sh("tar -xf /run/etcd.tgz -C / --no-overwrite-dir; rm /run/etcd.tgz");
    }
    if etcd == Etcd::V36 {
        node.write("/run/etcd.tgz", 0o600, etcd_3_6().1);
        node.sh("tar -xf /run/etcd.tgz -C /usr/bin --strip-components 1 --wildcards '*/etcd*'; rm /run/etcd.tgz");
    }
    node
}

/// The words of `config update` that add the masters of these indexes.
pub fn adding(indexes: &[usize]) -> String {
    let flags = indexes.iter().map(|index| format!("--add-master lab-master-{index}=10.240.255.{}", 5 + index));
    Vec::from_iter(flags).join(" ")
}

/// Each member as `name state`, with `voter` for a leader or a follower.
pub fn members(master: &Node) -> String {
    master.sh(r#"nodeboot etcd members --output json | jq -r '[.members[] | .name + " " + (.state | sub("leader|follower"; "voter"))] | join(", ")'"#)
}

/// Has a client on `master` write until the test ends.
pub fn start_writing(master: &Node) {
    master.write("/root/writer", 0o700, format!("#!/bin/bash\n{WRITER}\n"));
    master.sh("systemd-run --unit writer /root/writer");
    takes_writes(master);
}

/// Waits until that client has had one more write acknowledged.
#[track_caller]
pub fn takes_writes(master: &Node) {
    let count = master.sh("touch /root/acknowledged; wc -l </root/acknowledged");
    master.eventually(&format!("(($(wc -l </root/acknowledged) > {count}))"));
}

/// Asserts that `reader` has every write that the client on `master` has had acknowledged, all by one cluster.
#[track_caller]
pub fn assert_nothing_lost(master: &Node, reader: &Node) {
    takes_writes(master);
    let acknowledged = master.read("/root/acknowledged");
    let (keys, clusters): (BTreeSet<_>, BTreeSet<_>) =
        acknowledged.lines().filter_map(|line| line.split_once(' ')).unzip();
    assert!(clusters.len() == 1 && acknowledged.contains("cluster_id"), "{clusters:?}");
    let stored = reader.etcdctl("get --prefix /written/ --keys-only");
    let lost: Vec<_> = keys.difference(&stored.lines().collect()).copied().collect();
    assert!(lost.is_empty(), "{} lacks {lost:?}", reader.name);
}
