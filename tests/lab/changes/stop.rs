//! One master that meets damaged state, a held lock, a kill and a signal, and is then reset.

use crate::harness::{Image, Lab, Node};
use crate::support::cluster::version;

const STATE: &str = "/var/lib/nodeboot";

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
    node.kill_at_systemctl(r#"[[ $* == "restart etcd.service" ]] && $REAL "$@""#);
    assert!(!node.succeeds("nodeboot etcd restore --yes /root/good.db"));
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
