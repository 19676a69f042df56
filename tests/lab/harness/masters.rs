//! What tests of several masters share.

use std::thread;

use super::{Image, Lab, Node};
use crate::support::input::Input;

/// The flags of a run that sets up a master as far as its etcd.
pub const UP_TO_ETCD: &str = "--skip network,runtime,control-plane,kubelet,ready,finish";

impl Lab {
    /// Boots every master, each with a blank disk and its input as `adjust` leaves it.
    pub fn boot_masters(&self, adjust: impl Fn(&mut Input)) -> Vec<Node> {
        let boot = |index| {
            let mut input = self.master(index);
            adjust(&mut input);
            self.boot_with_disk(Image::Baked, &input)
        };
        (0..self.cluster.master_ips.len()).map(boot).collect()
    }

    /// The input that `aks-engine upgrade` gives a master. It deploys master N from a template
    /// for N + 1 masters, whose member list is that of one, three or five.
    pub fn upgraded_master(&self, index: usize) -> Input {
        let members = self.cluster.master_ips.iter().enumerate();
        let members: Vec<_> = members.map(|(peer, ip)| format!("lab-master-{peer}=https://{ip}:2380")).collect();
        let listed = &members[..=index.next_multiple_of(2)];
        let mut input = self.master(index);
        input.edit("/opt/azure/containers/setup-etcd.sh", &members.join(","), &listed.join(","));
        input
    }
}

impl Node {
    /// The front-proxy CA, certificate and key, once OpenSSL agrees that they belong together.
    #[track_caller]
    pub fn front_proxy_digests(&self) -> String {
        self.sh("cd /etc/kubernetes/certs
            openssl verify -purpose sslclient -CAfile proxy-ca.crt proxy.crt >&2
            cmp <(openssl x509 -noout -pubkey -in proxy.crt) <(openssl pkey -pubout -in proxy.key)
            sha256sum proxy-ca.crt proxy.crt proxy.key")
    }
}

/// Runs each node's command line at the same time. All must succeed.
pub fn apply_at_once<'a>(nodes: impl IntoIterator<Item = &'a Node>, flags: &str) {
    thread::scope(|scope| {
        for node in nodes {
            scope.spawn(|| node.apply(flags).exits(0));
        }
    });
}

/// The masters are the members of one etcd cluster, and hold the same front-proxy certificates.
#[track_caller]
pub fn assert_one_cluster(masters: &[Node]) {
    let names: Vec<_> = masters.iter().map(|master| master.name.as_str()).collect();
    let word = format!("{:x}", fastrand::u64(..));
    masters[0].etcdctl(&format!("put /lab/word {word}"));
    for master in masters {
        assert_eq!(master.etcdctl("get /lab/word --print-value-only"), word, "{}", master.name);
        let members = master.etcdctl("member list -w json | jq -r '[.members[].name] | sort | join(\" \")'");
        assert_eq!(members, names.join(" "), "{}", master.name);
        assert_eq!(master.front_proxy_digests(), masters[0].front_proxy_digests(), "{}", master.name);
    }
}
