use serde_json::json;

use super::*;
use crate::component::check::fixture::TestNode;
use crate::spec::paths;

const NEW_STYLE: &str = r#"E0101 "Error syncing pod, skipping" err="failed to \"CreatePodSandbox\" for \"a_default(1)\" with CreatePodSandboxError: \"Failed to create sandbox: rpc error: code = Unknown desc = no \\\"runc\\\" here\"" pod="default/a" podUID="1""#;
const OLD_STYLE: &str = r#"E0101 Error syncing pod 1 ("a_default(1)"), skipping: failed to "CreatePodSandbox" for "a_default(1)" with CreatePodSandboxError: "rpc error: code = Unknown desc = no \"runc\" here""#;

/// A node that has had the pod with the id 1 for this long.
fn node(age: Duration) -> TestNode {
    let node = TestNode::agent(json!({}));
    node.write("/var/lib/kubelet/pods/1/etc-hosts", "");
    let directory = std::fs::File::open(node.cx.root.join("/var/lib/kubelet/pods/1")).unwrap();
    directory.set_modified(SystemTime::now() - age).unwrap();
    node
}

fn survey<'a>(node: &'a TestNode, log: &[&str], pods: Value) -> Survey<'a> {
    let pods = serde_json::from_value(pods).unwrap();
    Survey { cx: &node.cx, node: node.cx.node().unwrap(), log: log.join("\n"), pods, running: Vec::new() }
}

fn waiting_pod(image: &str, reason: &str) -> Value {
    json!({"status": {"containerStatuses": [{"image": image, "state": {"waiting": {"reason": reason, "message": "why"}}}]}})
}

#[test]
fn a_sandbox_that_keeps_failing_is_a_symptom_with_the_runtimes_words() {
    let node = node(RECENT);
    for line in [NEW_STYLE, OLD_STYLE] {
        let finding = survey(&node, &[line, line], json!({"default/a": {}})).failing_sandboxes().unwrap();
        assert_eq!(finding.problem, "keep failing for default/a");
        assert_eq!((finding.evidence.as_deref(), finding.is_symptom), (Some(r#"no "runc" here"#), true));
    }
}

#[test]
fn a_sandbox_is_no_fault_at_its_start_once_it_runs_or_is_deleted_or_for_its_pods_own_demands() {
    let (young, old, twice) = (node(Duration::ZERO), node(RECENT), [NEW_STYLE, NEW_STYLE]);
    let plain = || json!({"default/a": {}});
    assert!(survey(&young, &twice, plain()).failing_sandboxes().is_none());
    assert!(survey(&old, &[NEW_STYLE], plain()).failing_sandboxes().is_none());
    assert!(Survey { running: vec!["a".into()], ..survey(&old, &twice, plain()) }.failing_sandboxes().is_none());
    assert!(survey(&old, &twice, json!({})).failing_sandboxes().is_none());
    for spec in [
        json!({"runtimeClassName": "kata"}),
        json!({"securityContext": {"sysctls": []}}),
        json!({"containers": [{"resources": {"limits": {"memory": "128m"}}}]}),
    ] {
        assert!(survey(&old, &twice, json!({"default/a": {"spec": spec}})).failing_sandboxes().is_none());
    }
}

#[test]
fn containers_that_cannot_be_created_are_the_nodes_fault_across_images_or_in_our_pod() {
    let node = node(RECENT);
    let is_fault = |pods| survey(&node, &[], pods).failing_containers().is_some();
    let failing = |image| waiting_pod(image, "CreateContainerError");
    assert!(!is_fault(json!({"default/a": failing("a"), "default/b": failing("a")})));
    assert!(!is_fault(json!({"default/a": failing("a"), "default/b": waiting_pod("b", "CrashLoopBackOff")})));
    assert!(is_fault(json!({"default/a": failing("a"), "default/b": failing("b")})));
    assert!(is_fault(json!({"kube-system/kube-proxy-x": failing("a")})));
}

#[test]
fn only_the_images_of_our_pods_count_also_with_no_api_server() {
    let mut node = node(RECENT);
    let pods = json!({"default/a": waiting_pod("a", "ErrImagePull"), "kube-system/coredns-x": waiting_pod("dns", "ImagePullBackOff")});
    assert_eq!(Vec::from_iter(survey(&node, &[], pods).failed_pulls().into_keys()), ["dns"]);

    let manifest =
        json!({"metadata": {"name": "kube-apiserver"}, "spec": {"containers": [{"name": "c", "image": "api"}]}});
    node.write(paths::manifest("kube-apiserver"), manifest.to_string());
    node.cx.planned_paths.insert(paths::manifest("kube-apiserver"));
    let line = r#"err="failed to \"StartContainer\" for \"c\" with ErrImagePull: \"not found\"" pod="kube-system/kube-apiserver-node-0""#;
    let pulls = survey(&node, &[line], Value::Null).failed_pulls();
    assert_eq!(pulls["api"], ("kube-system/kube-apiserver".into(), Some("not found".into())));
}
