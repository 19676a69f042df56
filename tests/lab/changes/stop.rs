//! Kills, signals, a held lock, damaged state and damaged snapshots, and what a reset takes away.

use crate::harness::{Image, Lab, Node, UP_TO_ETCD};
use crate::support::cluster::version;

const STATE: &str = "/var/lib/nodeboot";
const RESTORE: &str = "nodeboot etcd restore --yes /root/good.db";
/// A line for a shadowed tool: it kills the run that has called it, once.
const KILL_RUN: &str = "rm $0 && exec kill -KILL $PPID";

/// One master goes through all of these, for booting it costs more than they do.
#[test]
#[ignore = "slow"]
fn scenario_in_which_a_master_outlives_damaged_state_a_held_lock_and_a_killed_restore_and_is_reset() {
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let node = cluster.master(Image::Baked, 0);
    let extras = r#"
hooks: [{name: count, after: files, when: once, run: 'echo run >>/root/runs'}]
files:
  - {path: /opt/own/note, content: mine}
  - {path: /etc/systemd/system/own.service, content: "[Service]\nExecStart=/bin/sleep 1d\n[Install]\nWantedBy=multi-user.target\n"}
units: [{name: own.service}]
mounts: [{source: tmpfs, mountPoint: /srv/own, filesystem: tmpfs}]
"#;
    node.write("/run/extras", 0o600, extras);
    node.sh("cat /run/extras >>/root/node/node.yaml");
    node.apply("--wait ready").exits(0);

    damaged_state_is_set_aside_and_a_newer_format_is_refused(&node);
    background_work_gives_way_and_another_holder_is_named(&node);
    a_restore_that_is_killed_after_the_swap_still_restarts_the_api_server(&node);
    a_reset_stops_for_a_signal_and_then_takes_all_away(&node);
}

fn damaged_state_is_set_aside_and_a_newer_format_is_refused(node: &Node) {
    node.sh(&format!("cd {STATE}; : >once.json; truncate -s 100 last-run.json; echo x >artifacts/cni.json"));
    let listing = || node.sh(&format!("find {STATE} -type f -printf '%p %s %T@\\n' | sort"));
    let before = listing();
    assert!(node.sh("nodeboot status").contains("last-run.json is damaged"));
    assert!(node.is_healthy().contains("once.json is damaged"));
    node.sh("nodeboot plan");
    assert_eq!(listing(), before);

    node.run("nodeboot apply").exits(0).reports("once.json.damaged").reports("last-run.json.damaged");
    node.sh("nodeboot apply");
    assert_eq!(node.read("/root/runs"), "run\n");

    let config = format!("{STATE}/config.json");
    node.sh(&format!(r#"sed -i 's/"formatVersion": 1/"formatVersion": 2/' {config}"#));
    let newer = node.read(&config);
    node.apply("").exits(2).reports("has format version 2");
    assert_eq!(node.read(&config), newer);
    node.write(&config, 0o600, "{");
    node.run("nodeboot repair").exits(2).reports("config.json is damaged").reports("with the node's input");
    node.apply("").exits(0).reports("config.json is damaged");
    assert_eq!(node.read(&format!("{config}.damaged")), "{");
}

fn background_work_gives_way_and_another_holder_is_named(node: &Node) {
    node.sh("systemd-run --unit holder flock /run/nodeboot.lock sleep 1d");
    node.eventually("! flock -n /run/nodeboot.lock true");
    let pid = node.sh("systemctl show -P MainPID holder");
    node.run("nodeboot repair --deadline 1s").exits(6).reports(&format!("`flock` (pid {pid})"));
    node.sh("systemctl stop holder");

    // The add-ons wait for a frozen API server. `repair --undo` needs the lock, and no API server.
    node.kubectl("label node lab-master-0 node-role.kubernetes.io/control-plane-");
    node.sh("pkill -STOP -x kube-apiserver; systemd-run --unit addons -r nodeboot internal addons");
    node.eventually("(nodeboot doctor || true) | grep 'nodeboot internal addons'");
    node.run("nodeboot repair --undo none --deadline 60s").exits(2).reports("no such backup");
    node.sh("pkill -CONT -x kube-apiserver");
    node.eventually("[[ $(systemctl show -P SubState addons) == exited ]]");
    assert!(node.kubectl("get node lab-master-0 --show-labels").contains("node-role.kubernetes.io/control-plane="));
}

fn a_restore_that_is_killed_after_the_swap_still_restarts_the_api_server(node: &Node) {
    node.sh("nodeboot etcd snapshot --out /root/good.db");
    node.kubectl("create configmap later");
    let server = node.sh("pgrep -x kube-apiserver");
    node.shadow(
        "systemctl",
        &format!(r#"[[ $* == "restart etcd.service" ]] && $REAL "$@" && {KILL_RUN}; exec $REAL "$@""#),
    );
    assert!(!node.succeeds(RESTORE));
    let doctor = node.run("nodeboot doctor").exits(1);
    assert!(doctor.stdout.contains("has not finished"), "{doctor}");

    node.sh("nodeboot repair");
    assert_ne!(node.sh("pgrep -x kube-apiserver"), server);
    assert!(!node.kubectl("get configmaps -o name").contains("later"));
    node.is_healthy();
}

fn a_reset_stops_for_a_signal_and_then_takes_all_away(node: &Node) {
    node.sh(
        "ip link show cbr0 || ip link add cbr0 type bridge; ip route add 10.244.9.0/24 via 10.240.255.99 proto 110",
    );
    node.sh("mkdir -p /var/lib/kubelet/plugins/v; mount --bind /srv /var/lib/kubelet/plugins/v");
    node.shadow("umount", "[[ $(</proc/$PPID/comm) == nodeboot ]] || exec $REAL \"$@\"; kill $PPID; exec sleep 1d");
    node.run("nodeboot reset --yes").exits(143).reports("unmounting /");
    node.unshadow("umount");

    node.sh("nodeboot reset --yes");
    for left in [
        "ip link show cbr0",
        "ip route | grep 10.244.",
        "systemctl is-active own.service",
        "test -e /opt/own/note",
        "findmnt /srv/own",
        "grep /srv/own /etc/fstab",
        "ls /var/lib/nodeboot | grep -E '^(history|made.json|change|originals)$'",
    ] {
        assert!(!node.succeeds(left), "{left}");
    }
    node.sh(&format!("cd {STATE}/backups/v1; ls */opt/own/note */{STATE}/history; test -e /var/lib/etcddisk/member"));
    node.sh("nodeboot reset --yes --delete-etcd-data");
    assert_eq!(node.sh("find /var/lib/etcddisk /etc/kubernetes -name 'member*' -o -name etcd-has-had-data"), "");
}

#[test]
fn a_damaged_snapshot_or_a_full_disk_stops_nothing_and_a_killed_restore_is_finished() {
    let lab = Lab::new();
    let node = lab.boot_with_disk(Image::Baked, &lab.master(0));
    node.apply(UP_TO_ETCD).exits(0);
    let value = || {
        node.eventually("systemctl is-active etcd");
        node.etcdctl("get word --print-value-only")
    };
    node.etcdctl("put word before");
    node.etcdctl("put bulk $(head -c 90000 /dev/urandom | base64 -w0)");
    node.sh("nodeboot etcd snapshot --out /root/good.db; cp /var/lib/etcddisk/member/snap/db /root/copy.db");
    node.etcdctl("put word after");

    let member = node.sh("pgrep -x etcd");
    for (damage, cause) in [
        ("head -c -32 good.db", "checksum is missing"),
        ("head -c -544 good.db", "cut short"),
        ("head -c -41000 good.db", "cut short"),
        ("head -c 8192 good.db", "cut short"),
        ("{ head -c 20000 good.db; printf flaw; tail -c +20005 good.db; }", "does not match"),
        ("head -c 16384 copy.db", "cut short"),
        ("{ head -c 8192 copy.db; tail -c +8193 copy.db | tr '\\1-\\377' '\\0'; }", "is damaged: page"),
    ] {
        node.run(&format!("cd /root; {damage} >bad.db; nodeboot etcd restore --yes bad.db")).exits(15).reports(cause);
    }
    node.sh("cd /var/lib/etcddisk; fallocate -l $(($(df -B1 --output=avail . | tail -1) - 20000000)) filler");
    node.run(RESTORE).exits(15).reports("too little free space");
    node.sh("rm /var/lib/etcddisk/filler");
    assert_eq!(node.sh("pgrep -x etcd"), member);

    // Killed with the snapshot unpacked and the old data in place. If etcd has run since, that data stays.
    let kill_restore = |snapshot: &str| {
        node.shadow("sync", KILL_RUN);
        assert!(!node.succeeds(&format!("nodeboot etcd restore --yes /root/{snapshot}")));
        node.run("nodeboot doctor").exits(1).prints("`nodeboot etcd restore` has not finished");
    };
    kill_restore("good.db");
    node.sh("systemctl start etcd");
    node.apply(UP_TO_ETCD).exits(0).reports("is given up");
    assert_eq!(value(), "after");

    for snapshot in ["good.db", "copy.db"] {
        node.etcdctl("put word after");
        kill_restore(snapshot);
        node.apply(UP_TO_ETCD).exits(0).reports("restore from");
        assert_eq!(value(), "before");
    }
    assert_eq!(node.sh("ls -d /var/lib/etcddisk/member.before-* | wc -l"), "2");
}
