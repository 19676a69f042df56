//! The operator's hooks.

use crate::harness::{Image, Lab};
use crate::support::cluster::version;

const HOOKS: &str = r#"hooks=[
    {name: last, after: finish, run: "test -e /opt/azure/containers/provision.complete; echo last >>/run/order"},
    {name: started, after: kubelet, run: "systemctl is-active kubelet; echo started >>/run/order"},
    {name: b, before: kubelet, run: "ctr version; test ! -e /var/lib/kubelet/pki; sleep 1; echo b >>/run/order"},
    {name: c, before: kubelet, run: "echo c $NODEBOOT_ROLE $NODEBOOT_NODE >>/run/order"},
    {name: first, before: preflight, run: "test ! -e /etc/kubernetes; echo first >>/run/order"},
    {name: each, after: files, when: always, run: "echo >>/run/each"}]"#;

#[test]
fn hooks_run_in_their_places_once_and_fail_as_their_policy_says() {
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[HOOKS]);
    let node = cluster.agent(Image::Baked);
    for _ in 0..2 {
        node.apply("--wait kubelet").exits(0);
    }
    assert_eq!(node.read("/run/order"), "first\nb\nc agent lab-agent-0\nstarted\nlast\n");
    assert_eq!(node.read("/run/each"), "\n\n");

    let with =
        |fields: &str| node.apply(&format!("--only system --set 'hooks=[{{name: x, before: system, {fields}}}]'"));
    with(r#"run: "echo no licence >&2; false; true""#).exits(6).reports("hook x").reports("no licence");
    assert!(node.sh("nodeboot history").contains("undone"), "an agent's undo must not need its API server");
    with(r#"run: "sleep 7777 & wait", timeout: 1s"#).exits(6).reports("stopped after 1s");
    node.eventually("! pgrep -fx 'sleep 7777'");
    with(r##"run: "#!/usr/bin/env bash\nexit $((1 + 2))", onFailure: warn"##).exits(0).reports("exited 3");
}
