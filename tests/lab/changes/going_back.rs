//! `history`, `rollback` and `--no-rollback`, and a change that is killed in either half.

use super::node_state::NodeState;
use crate::harness::{Image, Lab, Node};
use crate::support::cluster::version;

const BAD_FLAG: &str = "--set kubelet.flags.max-pod=60";
const RESTART: &str = "restart kubelet.service";
const HAS_BAD_FLAG: &str = "grep -q max-pod= /etc/default/kubelet";

fn master(lab: &Lab) -> Node {
    let node = lab.init(&version("KUBERNETES_VERSION"), &[]).master(Image::Baked, 0);
    node.apply("--wait ready").exits(0);
    node
}

fn outcomes(node: &Node) -> String {
    node.sh(
        "nodeboot history --output json | jq -r 'map(.outcome + if .inForce then \"*\" else \"\" end) | join(\" \")'",
    )
}

#[test]
#[ignore = "slow"]
fn scenario_an_operator_sees_each_config_and_returns_to_one() {
    let lab = Lab::new();
    let node = master(&lab);
    let first = NodeState::of(&node);
    let login = "--set 'runtime.registryLogin={server: r.example, username: u, password: login-password}'";
    node.run("nodeboot rollback --yes").exits(2).reports("no other config");

    node.apply(&format!("--set kubelet.flags.max-pods=50 {login}")).exits(0);
    let second = NodeState::of(&node);
    let history =
        node.run("nodeboot history; nodeboot history --output json").reveals_none_of(&["login-password".into()]);
    assert!(history.stdout.contains("+ kubelet.flags.max-pods: 50"), "{history}");
    node.run("nodeboot repair --undo --yes").exits(2).reports("from before the last change");
    assert!(node.sh("nodeboot rollback --dry-run").contains("- kubelet.flags.max-pods: 50"));
    node.run("nodeboot rollback").exits(2).reports("--yes");
    second.assert_still_that_of(&node, "commands that were only to look");

    node.run("nodeboot rollback --yes").exits(0);
    first.assert_still_that_of(&node, "a rollback");
    assert!(!node.succeeds("pgrep -af kubelet | grep -e '--max-pods=5[0]'"));

    node.apply(&format!("{BAD_FLAG} --no-rollback")).exits(34).reports("`nodeboot rollback` returns to config 3");
    node.sh(HAS_BAD_FLAG);
    node.run("nodeboot doctor").exits(1).prints("config 4 has not ended");
    node.run("nodeboot certs renew").exits(2).reports("has not ended");
    node.run("nodeboot rollback 4 --yes").exits(2).reports("never worked");
    node.run("nodeboot rollback --yes").exits(0);
    first.assert_still_that_of(&node, "the rollback of a wreck");

    // A config that nobody has waited for is not the last good one.
    node.apply(&format!("{BAD_FLAG} --wait none")).exits(0);
    node.run("nodeboot apply").exits(34).reports("rolled back to config 3");
    first.assert_still_that_of(&node, "the failure of a config that was not proven");
    assert_eq!(outcomes(&node), "succeeded succeeded succeeded* undone failed");

    node.run("nodeboot rollback 2 --yes").exits(0);
    second.assert_still_that_of(&node, "a rollback by number");
    node.sh("truncate -s 0 /var/lib/nodeboot/config.json; nodeboot rollback --yes");
    second.assert_still_that_of(&node, "a rollback from a damaged config");
    node.is_healthy();
}

/// Has nodeboot killed when it is about to run `systemctl` with these arguments, if `condition` holds.
fn kill_at(node: &Node, arguments: &str, condition: &str) {
    node.kill_at_systemctl(&format!("[[ $* == '{arguments}' ]] && {condition}"));
}

#[test]
fn a_change_that_is_killed_in_either_half_is_ended_by_the_next_run_or_boot() {
    let lab = Lab::new();
    let mut node = master(&lab);
    let first = NodeState::of(&node);
    // An undo always reloads systemd. It need not restart the kubelet, which systemd may have done by then.
    let is_put_back = format!("! {HAS_BAD_FLAG}");

    for (arguments, condition, next_run, code) in [
        (RESTART, HAS_BAD_FLAG, "apply", 34),
        (RESTART, HAS_BAD_FLAG, "repair", 0),
        ("daemon-reload", &is_put_back, "apply", 0),
    ] {
        kill_at(&node, arguments, condition);
        node.apply(BAD_FLAG).exits(137);
        node.run("nodeboot doctor").exits(1);
        node.run(&format!("nodeboot {next_run}")).exits(code);
        first.assert_still_that_of(&node, &format!("{next_run}, killed if {condition}"));
    }

    kill_at(&node, RESTART, HAS_BAD_FLAG);
    node.apply(BAD_FLAG).exits(137);
    node.restart();
    node.eventually("test ! -e /var/lib/nodeboot/change; nodeboot doctor");
    assert!(!node.succeeds(HAS_BAD_FLAG));
    assert_eq!(node.status()["failure"]["undo"]["outcome"], "succeeded");

    kill_at(&node, RESTART, "true");
    node.apply("--set kubelet.flags.max-pods=50").exits(137);
    node.run("nodeboot apply").exits(0);
    node.sh("pgrep -af kubelet | grep -e '--max-pods=5[0]'");
    assert_eq!(outcomes(&node), "succeeded undone undone undone undone succeeded*");
    node.sh("test ! -e /etc/systemd/system/nodeboot-resume.service");
}

#[test]
#[ignore = "slow"]
fn scenario_of_a_master_that_has_booted_with_an_api_server_that_cannot_start() {
    let lab = Lab::new();
    let mut node = master(&lab);
    for way_out in ["rollback --yes", "apply --config /root/node/node.yaml --set controlPlane.apiServer.flags.v=1"] {
        node.apply("--set controlPlane.apiServer.flags.misspelt=1 --no-rollback").exits(30);
        node.restart();
        node.eventually("journalctl -b -u kubelet | grep CrashLoopBackOff | grep -c apiserver");

        node.run(&format!("nodeboot {way_out}")).exits(0);

        node.is_healthy();
    }
}
