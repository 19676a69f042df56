//! What a change does to the node's entry in the cluster: the drain, and its labels and taints.

use crate::harness::{Image, Lab, Node, apply_at_once, killed_when};
use crate::support::cluster::version;

/// A pod under a budget that lets none go, and a DaemonSet's pod.
const WORKLOAD: &str = r#"
apiVersion: v1
kind: Pod
metadata: {name: guarded, labels: {app: guarded}}
spec:
  nodeName: lab-agent-0
  terminationGracePeriodSeconds: 1
  containers: [{name: main, image: "registry.lab.test:5000/busybox:v1", command: [sleep, inf]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: one-must-stay}
spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: everywhere}
spec:
  selector: {matchLabels: {app: everywhere}}
  template:
    metadata: {labels: {app: everywhere}}
    spec:
      nodeSelector: {kubernetes.io/hostname: lab-agent-0}
      containers: [{name: main, image: "registry.lab.test:5000/busybox:v1", command: [sleep, inf]}]
"#;
const KUBELET_RUN: &str = "systemctl show -P InvocationID kubelet";

#[test]
#[ignore = "slow"]
fn scenario_a_change_drains_the_node_and_brings_its_labels_and_taints_along() {
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &["kubelet.labels={pool: blue, old: x}"]);
    let (master, agent) = (cluster.master(Image::Baked, 0), cluster.agent(Image::Baked));
    apply_at_once([&master, &agent], "--wait ready");
    master.write("/run/workload.yaml", 0o644, WORKLOAD);
    master.kubectl_eventually("apply --validate=false -f /run/workload.yaml");
    for node in [&master, &agent] {
        node.sh("sed -i 's/, old: x//' /root/node/node.yaml");
    }

    a_master_sets_its_own_labels_and_taints(&master);
    master.kubectl_eventually("get pdb one-must-stay -o json | jq -e '.status.currentHealthy == 1'");
    let daemon = master.kubectl_eventually("get pods -l app=everywhere -o json | jq -er '.items[0].metadata.uid'");
    a_budget_holds_the_change_up(&master, &agent);
    an_agent_drains_itself_and_leaves_its_taints_to_an_admin(&master, &agent);
    assert_eq!(master.kubectl("get pods -l app=everywhere -o jsonpath={.items[*].metadata.uid}"), daemon);
    only_our_own_cordon_is_lifted(&master, &agent);
    a_node_without_the_right_says_so_first(&master);
}

fn field(master: &Node, node: &Node, filter: &str) -> String {
    master.kubectl(&format!("get node {} -o json | jq -cr '{filter}'", node.name))
}

fn is_cordoned(master: &Node, node: &Node) -> bool {
    field(master, node, ".spec.unschedulable") == "true"
}

fn labels(master: &Node, node: &Node) -> String {
    field(master, node, ".metadata.labels | [.pool, .old, .theirs]")
}

fn taints(master: &Node, node: &Node) -> String {
    field(master, node, r#"[.spec.taints[]?.key | select(startswith("node.") | not)] | sort"#)
}

fn a_master_sets_its_own_labels_and_taints(master: &Node) {
    const CHANGE: &str = "--set kubelet.labels.pool=green --set 'kubelet.taints=[mine=1:NoSchedule]'";
    master.kubectl("label node lab-master-0 theirs=1");
    master.kubectl("taint node lab-master-0 theirs:PreferNoSchedule");

    master.apply(CHANGE).exits(0);

    assert_eq!(labels(master, master), r#"["green",null,"1"]"#);
    assert_eq!(taints(master, master), r#"["mine","theirs"]"#);
    let rerun = master.apply(&format!("{CHANGE} --drain --verbose")).exits(0);
    assert!(!rerun.stderr.contains("PATCH") && !rerun.stderr.contains("selfsubjectaccessreviews"), "{rerun}");
}

fn a_budget_holds_the_change_up(master: &Node, agent: &Node) {
    let before = (agent.sh(KUBELET_RUN), agent.read("/var/lib/nodeboot/config.json"));
    agent.apply_until_stuck("--drain", "one-must-stay").exits(30).reports("default/guarded cannot be evicted");
    assert!(before == (agent.sh(KUBELET_RUN), agent.read("/var/lib/nodeboot/config.json")), "the node was changed");
    assert!(!is_cordoned(master, agent));

    agent.apply_under(&killed_when(r#"grep -q "cannot be evicted""#), "--drain").exits(137);
    assert!(is_cordoned(master, agent));
    agent.run("nodeboot doctor").exits(1);
    agent.sh("nodeboot apply");
    assert!(!is_cordoned(master, agent));
    master.kubectl("get pod guarded");
}

fn an_agent_drains_itself_and_leaves_its_taints_to_an_admin(master: &Node, agent: &Node) {
    const CHANGE: &str = "--set 'kubelet.taints=[mine:PreferNoSchedule]'";
    const COMMAND: &str = "taint node lab-agent-0 mine:PreferNoSchedule --overwrite";
    master.kubectl("delete pdb one-must-stay");

    agent.apply(&format!("{CHANGE} --drain")).exits(0).reports(&format!("`kubectl {COMMAND}`"));

    assert_eq!(master.kubectl("get pod guarded --ignore-not-found"), "");
    assert!(!is_cordoned(master, agent));
    assert_eq!((labels(master, agent).as_str(), taints(master, agent).as_str()), (r#"["blue",null,null]"#, "[]"));
    agent.is_settled(CHANGE);
    assert!(agent.status()["warnings"].to_string().contains(COMMAND));
    master.kubectl(COMMAND);
    assert!(!agent.apply(CHANGE).exits(0).stderr.contains(COMMAND));
}

fn only_our_own_cordon_is_lifted(master: &Node, agent: &Node) {
    let failed = agent.run("nodeboot apply --drain --set kubelet.flags.max-pod=60").exits(34);
    assert!(failed.stderr.contains("cordon lab-agent-0 and evict"), "{failed}");
    assert!(!is_cordoned(master, agent), "{failed}");

    master.kubectl("cordon lab-agent-0");
    agent.sh("nodeboot apply --drain --set 'files=[{path: /etc/greeting, content: hello}]'");
    assert!(is_cordoned(master, agent));
}

fn a_node_without_the_right_says_so_first(master: &Node) {
    // The scheduler's credentials are good, and may neither cordon nor evict.
    let as_scheduler = "--set 'pki.admin={cert: {file: /run/scheduler.crt}, key: {file: /run/scheduler.key}}'";
    master.sh("cd /run; openssl req -newkey rsa:2048 -nodes -subj /CN=system:kube-scheduler -keyout scheduler.key |
        openssl x509 -req -CA /etc/kubernetes/certs/ca.crt -CAkey /etc/kubernetes/certs/ca.key -out scheduler.crt");
    let before = master.read("/etc/kubernetes/admin.conf");

    let run = master.run(&format!("nodeboot apply --drain --replace-pki {as_scheduler}")).exits(2);

    run.reports("has no right to cordon it or evict pods").reports("`kubectl drain lab-master-0 --ignore-daemonsets");
    assert!(master.read("/etc/kubernetes/admin.conf") == before);
    assert!(!is_cordoned(master, master));
}
