//! Snapshots and renewals that nobody starts.

use std::thread;
use std::time::{Duration, Instant};

use crate::harness::{Image, Lab, Node, apply_at_once, assert_one_cluster, eventually};
use crate::support::cluster::version;

const SNAPSHOTS: &str = "/var/lib/nodeboot/snapshots/v1";

/// Waits until `doctor` finds no fault, and warns with this text.
#[track_caller]
fn warns(master: &Node, text: &str) {
    master.eventually(&format!("nodeboot doctor >/run/doctor; grep -F '{text}' /run/doctor"));
}

#[test]
#[ignore = "slow"]
fn scenario_a_scheduled_snapshot_fills_no_disk_and_restores_the_cluster_onto_a_blank_machine() {
    let hook = r#"timers.snapshots.hook=test ! -e /root/away; cp "$NODEBOOT_SNAPSHOT" /root/part; mv /root/part /root/copy.db"#;
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &["timers.snapshots={every: 5s, keep: 2}", hook]);
    let master = cluster.master(Image::Baked, 0);
    master.sh(&format!("mkdir -p {SNAPSHOTS}; mount -t tmpfs -o size=100m tmpfs {SNAPSHOTS}"));
    master.apply("--wait ready").exits(0);
    master.kubectl("create secret generic kept --from-literal a=b");
    let oldest = master.eventually(&format!("ls {SNAPSHOTS}/scheduled-* | head -1"));
    master.eventually(&format!("test ! -e {oldest}"));
    master.eventually("nodeboot etcd snapshots --output json | jq -e '[.[].kind] == [\"scheduled\", \"scheduled\"]'");
    let copy = master.sh("base64 -w0 /root/copy.db");

    master.sh("touch /root/away");
    warns(&master, "its hook has failed");
    master.sh(&format!("rm /root/away; fallocate -l 85M {SNAPSHOTS}/filler"));
    warns(&master, "has too little room");
    master.sh(&format!("ls {SNAPSHOTS}/scheduled-*; rm {SNAPSHOTS}/filler"));
    master.eventually("nodeboot doctor >/run/doctor; ! grep backup /run/doctor");
    master.apply("--set timers.enabled=false").exits(0);
    assert_eq!(
        master.sh("systemctl list-timers --all --no-legend 'nodeboot-*'; find /etc/systemd -name 'nodeboot-*.timer'"),
        ""
    );
    drop(master);

    let blank = cluster.master(Image::Baked, 0);
    blank.write("/root/copy.txt", 0o600, copy);
    blank.sh("base64 -d /root/copy.txt >/root/old.db; nodeboot etcd restore /root/old.db --config /root/node/node.yaml --yes");
    assert_eq!(blank.kubectl("get secret kept -o jsonpath={.data.a}"), "Yg==");
    blank.is_healthy();
}

/// Waits for the end of the certificates' life. A machine that needs more than half of it to boot the cluster starts again.
#[test]
#[ignore = "slow"]
fn scenario_three_masters_outlive_their_certificates_with_nobody_at_hand() {
    for seconds in [240, 600] {
        let (started, lifetime) = (Instant::now(), Duration::from_secs(seconds));
        let lab = Lab::with_masters(3);
        let flags = ["--valid", &format!("{seconds}s"), "--set", "timers.renewal.every=5s"];
        let cluster = lab.init_with_flags(&version("KUBERNETES_VERSION"), &flags);
        let masters = [0, 1, 2].map(|index| cluster.master(Image::Baked, index));
        apply_at_once(&masters, "--wait ready");
        if started.elapsed() > lifetime / 2 {
            continue;
        }
        thread::sleep(lifetime.saturating_sub(started.elapsed()) + Duration::from_secs(15));

        let mut turns = Vec::new();
        for master in &masters {
            master.eventually("nodeboot certs list --output json | jq -e 'all(.daysLeft > 300)'; nodeboot doctor");
            master.kubectl("get --raw /api/v1/nodes/lab-master-0/proxy/healthz");
            let times = master.sh(
                "journalctl -u nodeboot-renew -t nodeboot -o short-unix -q | grep -E 'renew$|restart' | cut -d. -f1",
            );
            turns.push((times.lines().next().unwrap().to_owned(), times.lines().last().unwrap().to_owned()));
        }
        turns.sort();
        assert!(turns.windows(2).all(|pair| pair[0].1 <= pair[1].0), "two masters have renewed at once: {turns:?}");

        // By hand, a master renews all that it holds, and the others follow its front proxy.
        masters[0].sh("nodeboot certs renew");
        let renewed = masters[0].front_proxy_digests();
        for master in &masters[1..] {
            eventually(|| {
                master
                    .sh("cd /etc/kubernetes/certs; sha256sum proxy-ca.crt proxy.crt proxy.key")
                    .eq(&renewed)
                    .then_some(())
                    .ok_or(master.name.clone())
            });
            master.is_healthy();
        }
        return assert_one_cluster(&masters);
    }
    panic!("the cluster did not boot in five minutes");
}
