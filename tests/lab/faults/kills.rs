//! SIGKILL, at the end of each step and at seeded moments.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::harness::{Image, KUBERNETES_TARBALL, Lab, Node, killed_when};

/// A checksum and path for each visible file that is written once. Keys that the node makes are not among them: a kill
/// between two files of a set has the whole set made anew.
pub const CHECKSUMS: &str = r"find /etc/{kubernetes,default,systemd/system} /opt /usr/local/bin /usr/bin/etcd* \
    -type f ! -name '.*' ! -name kube-addon-manager.yaml ! -path '*/init/*' \
    ! -path '*/certs/proxy*' ! -name 'kubeletserver.*' -exec cksum {} + 2>/dev/null || true";

/// Succeeds when nodeboot first reports a change.
const FIRST_CHANGE: &str = r#"grep -qE "\] .*: (create|update|install|start|restart|format|mount)\b""#;

/// Files seen between runs, to be compared with how they end up.
#[derive(Default)]
pub struct Seen(BTreeSet<String>);

impl Seen {
    pub fn add(&mut self, checksums: &str) {
        self.0.extend(checksums.lines().map(String::from));
    }

    /// Each was as in the image, or as it is in the end.
    #[track_caller]
    pub fn assert_whole(mut self, first: &str, last: &str) {
        self.0.retain(|line| !first.contains(line) && !last.contains(line));
        assert!(self.0.is_empty(), "{:#?}", self.0);
    }
}

/// Runs under each wrapper in turn until a run ends by itself, and returns how many did not.
fn converge(node: &Node, flags: &str, wrappers: impl Iterator<Item = String>) -> usize {
    let (first, mut seen) = (node.sh(CHECKSUMS), Seen::default());
    let is_killed = |wrapper: &String| {
        let run = node.apply_under(wrapper, flags);
        assert!(matches!(run.code, Some(0 | 137)), "{run}");
        seen.add(&node.sh(CHECKSUMS));
        run.code != Some(0)
    };
    let kills = wrappers.take(200).take_while(is_killed).count();
    node.is_settled(flags);
    seen.assert_whole(&first, &node.sh(CHECKSUMS));
    kills
}

#[test]
fn a_master_that_is_killed_after_every_change_and_inside_mkfs_converges() {
    let lab = Lab::new();
    let node = lab.boot_with_disk(Image::Baked, &lab.master(0));
    let flags = "--skip artifacts,control-plane,kubelet,ready,finish";
    node.shadow(
        "mkfs.ext4",
        r#"(ulimit -f 64; $REAL "$@"); head -c 2K /dev/urandom >"${!#}"; rm $0; pkill -KILL -x nodeboot"#,
    );

    assert!(converge(&node, flags, std::iter::repeat(killed_when(FIRST_CHANGE))) > 3);

    assert!(!node.succeeds("test -e /usr/local/sbin/mkfs.ext4"));
    node.etcdctl("put kept yes");
    node.sh("systemctl stop etcd; umount /var/lib/etcddisk; rm -r /etc/kubernetes/certs /etc/default/etcd");
    assert!(converge(&node, flags, std::iter::repeat(killed_when(FIRST_CHANGE))) > 0);
    assert_eq!(node.etcdctl("get kept --print-value-only"), "yes");
}

#[test]
#[ignore = "slow"]
fn scenario_of_stock_masters_that_are_killed_at_seeded_moments() {
    for seed in 0..3 {
        let lab = Lab::new();
        let (host, _registry) = (lab.artifact_host(), lab.registry());
        let mut input = lab.master(0);
        input.set("KUBE_BINARY_URL", host.url(KUBERNETES_TARBALL)).set("ETCD_DOWNLOAD_URL", host.url(""));
        let (node, mut random) = (lab.boot_with_disk(Image::Stock, &input), Rng::with_seed(seed));
        let after = |round: u32| {
            let seconds = random.f64() * 0.02 * 1.2f64.powi(round as i32);
            let started = "until pgrep -x nodeboot || ! kill -0 $!; do :; done";
            format!(r#"bash -c '"$@" & {started}; sleep {seconds:.4}; pkill -KILL -x nodeboot; wait $!' -"#)
        };

        let kills = converge(&node, "--wait ready", (1..).map(after));

        println!("seed {seed}: {kills} kills");
        node.sees_ready(&node);
        assert!(kills > 10);
        assert_eq!(node.sh("find /etc /opt /usr/local /usr/bin /var/cache/nodeboot -name '.*nodeboot*'"), "");
    }
}
