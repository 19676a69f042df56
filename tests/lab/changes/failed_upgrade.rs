//! An upgrade whose new API server cannot start ends on the old version, however it is cut short.

use fastrand::Rng;

use super::node_state::NodeState;
use crate::harness::{Image, Lab, Node, killed_when};
use crate::support::cluster::version;

const OLD: &str = "1.33.4";

fn upgrade() -> String {
    format!(
        "--set kubernetes.version={} --set controlPlane.apiServer.flags.gone-by-now=1",
        version("KUBERNETES_VERSION")
    )
}

fn old_master(lab: &Lab) -> (Node, NodeState) {
    let node = lab.init(OLD, &[]).master(Image::Baked, 0);
    node.apply("--wait ready").exits(0);
    node.kubectl("create secret generic kept --from-literal word=before");
    let state = NodeState::of(&node);
    (node, state)
}

#[track_caller]
fn assert_healthy_on_the_old_version(node: &Node) {
    node.is_healthy();
    assert_eq!(node.kubectl("get --raw /version | jq -r .minor"), "33");
    assert_eq!(node.sh("/proc/$(systemctl show -P MainPID kubelet)/exe --version"), format!("Kubernetes v{OLD}"));
    assert_eq!(node.kubectl("get secret kept -o jsonpath={.data.word} | base64 -d"), "before");
}

#[test]
#[ignore = "slow"]
fn scenario_of_an_upgrade_whose_api_server_cannot_start() {
    let lab = Lab::new();
    let (node, before) = old_master(&lab);

    node.apply(&upgrade()).exits(30).reports("unknown flag: --gone-by-now").reports("the change was undone");

    before.assert_still_that_of(&node, "the upgrade");
    assert_healthy_on_the_old_version(&node);
    node.sh("ls /var/lib/nodeboot/snapshots/v1/before-*");
}

/// Each kill comes after a seeded number of the run's lines, which spreads the kills over both halves on any machine.
#[test]
#[ignore = "slow"]
fn scenario_of_such_an_upgrade_that_is_killed_at_seeded_moments() {
    let lab = Lab::new();
    let (mut node, before) = old_master(&lab);
    let whole = node.apply(&format!("{} --verbose", upgrade())).exits(30);
    let lines = whole.stderr.lines().filter(|line| line.starts_with('[')).count();
    let (mut random, mut stages) = (Rng::with_seed(14), Vec::new());

    const ROUNDS: usize = 6;
    for round in 0..ROUNDS {
        let count = random.usize(round * lines / ROUNDS..(round + 1) * lines / ROUNDS) + 1;
        let kill = killed_when(&format!(r#"grep -m {count} "^\[" | wc -l | grep -qx {count}"#));
        let run = node.apply_under(&kill, &format!("{} --verbose", upgrade()));
        assert!(matches!(run.code, Some(30 | 137)), "{run}");
        stages.push(node.sh("jq -r .stage /var/lib/nodeboot/change/change.json || echo none"));

        println!("round {round}: killed in {stages:?}");
        match round % 3 {
            0 => drop(node.run("nodeboot repair").exits(0)),
            1 => assert!(matches!(node.run("nodeboot apply").code, Some(0 | 30))),
            _ => node.restart(),
        }
        node.eventually("test ! -e /var/lib/nodeboot/change/change.json");
        assert_healthy_on_the_old_version(&node);
        let mut difference = before.difference(&NodeState::of(&node));
        // A boot starts and stops units of the image's.
        difference.retain(|line| !line.ends_with(".service") || line.contains('/'));
        assert!(difference.is_empty(), "round {round}: {difference:#?}");
    }
    assert!(stages.contains(&"applying".into()) && stages.contains(&"returning".into()), "{stages:?}");
}
