//! `doctor`'s check of what the cluster says of this node.

use async_trait::async_trait;
use serde_json::Value;

use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, ask};
use crate::component::control_plane::client::NodeStatus;
use crate::component::control_plane::{access, lease};
use crate::component::kubelet::registration::STALE;
use crate::component::kubelet::unit::KUBELET;
use crate::component::pod::watch::age;
use crate::facts;

const KUBELETS_LOG: &str = "look for the cause in journalctl -u kubelet";
/// The conditions that keep new pods off a node while they hold, each with what to look at.
const PRESSURES: [(&str, &str); 4] = [
    (
        "DiskPressure",
        "find the full disk with df -h and df -i, and free space until it is above the kubelet's evictionHard \
         threshold",
    ),
    (
        "MemoryPressure",
        "find the largest processes with ps -eo rss,cmd --sort -rss | head, and free memory until it is above the \
         kubelet's evictionHard threshold",
    ),
    ("PIDPressure", "find the processes with the most threads with ps -eo nlwp,cmd --sort -nlwp | head"),
    ("NetworkUnavailable", "check that the network add-on is running, or that the cloud has created this node's route"),
];
/// The taint that a cloud controller takes off a node that it knows.
const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// Check `kubelet.node`: A Node that is unregistered, NotReady, sending no heartbeats, rejected by the API server,
/// under pressure or cordoned.
pub struct NodeEntry;

#[async_trait]
impl Check for NodeEntry {
    fn id(&self) -> &'static str {
        "kubelet.node"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        if !access::registers(node) {
            return Err(NotRun::DoesNotApply);
        }
        let server = access::api(node).connect(&cx.root)?;
        let path = format!("/api/v1/nodes/{}", node.name);
        let (reply, renewed) = tokio::join!(
            ask(server.request(reqwest::Method::GET, &path, None)),
            ask(lease::renewed(&server, "kube-node-lease", &node.name))
        );
        let (reply, subject) = (reply?, format!("node {}", node.name));
        let fault = |problem: &str| Finding::fault(Layer::Cluster, &subject, problem);
        if reply.status == reqwest::StatusCode::NOT_FOUND {
            // A kubelet registers only when it starts.
            return Ok(vec![fault("has not registered").cure(Cure::Restart(KUBELET)).unless_caused()]);
        }
        let is_refusal = reply.is_refusal();
        let object = match reply.object() {
            Ok(object) => object,
            Err(error) if is_refusal => {
                let advice =
                    "run nodeboot doctor on the masters, or run nodeboot apply with this cluster's credentials";
                let finding = fault(&format!("is rejected by the API server: {error}")).symptom(advice);
                return Ok(vec![finding.or_by_hand("run nodeboot doctor on the masters")]);
            }
            Err(error) => return Err(error.into()),
        };
        let mut findings = judge(&subject, &object, facts::boot_id(&cx.root).as_deref());
        // With no controller manager at work, a node that has fallen silent stays Ready.
        if !findings.iter().any(Finding::is_fault) && renewed?.is_some_and(|renewed| age(renewed) > STALE) {
            let fault = fault("has stopped sending heartbeats: its kubelet does not renew its lease");
            findings.push(fault.symptom(KUBELETS_LOG).tries(Cure::Restart(KUBELET)));
        }
        Ok(findings)
    }
}

fn judge(subject: &str, node: &Value, boot_id: Option<&str>) -> Vec<Finding> {
    let fault = |problem: &str| Finding::fault(Layer::Cluster, subject, problem);
    let warning = |problem: &str| Finding::warning(Layer::Cluster, subject, problem);
    let status = NodeStatus::of(node);
    if boot_id != Some(&status.boot_id) {
        return vec![
            fault("still shows an earlier boot's ID, or that of another machine with the same name")
                .symptom(KUBELETS_LOG),
        ];
    }
    let mut findings = Vec::new();
    if let Some(reason) = status.not_ready {
        findings.push(fault(&format!("is not Ready: {reason}")).symptom(KUBELETS_LOG));
    }
    for condition in node["status"]["conditions"].as_array().into_iter().flatten() {
        if let Some((name, advice)) = PRESSURES.iter().find(|(name, _)| condition["type"] == *name)
            && condition["status"] == "True"
        {
            let message = condition["message"].as_str().unwrap_or_default();
            findings.push(fault(&format!("has {name}, so no pods are scheduled on it: {message}")).symptom(*advice));
        }
    }
    if node["spec"]["unschedulable"] == true {
        findings.push(
            warning("is cordoned, so no pods are scheduled on it")
                .fix(format!("kubectl uncordon {}", subject.replace(' ', "/"))),
        );
    }
    if node["spec"]["taints"].as_array().into_iter().flatten().any(|taint| taint["key"] == UNINITIALIZED) {
        findings.push(
            warning("has not been initialized by the cloud controller manager, so no pods are scheduled on it")
                .fix("check the cloud controller manager's log for errors about this node"),
        );
    }
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::golden::support::http::{Reply, Server};

    fn node(conditions: &[(&str, &str)]) -> Value {
        let conditions: Vec<_> =
            conditions.iter().map(|(name, status)| json!({"type": name, "status": status, "message": "why"})).collect();
        json!({"status": {"nodeInfo": {"bootID": "this"}, "conditions": conditions}})
    }

    fn problems(node: &Value, boot_id: &str) -> Vec<String> {
        judge("node a", node, Some(boot_id)).into_iter().map(|finding| finding.problem).collect()
    }

    #[test]
    fn a_node_is_well_only_if_it_is_ready_on_this_boot_and_under_no_pressure() {
        let ready = node(&[("DiskPressure", "False"), ("SomebodysOwn", "True"), ("Ready", "True")]);
        assert!(problems(&ready, "this").is_empty());
        assert!(problems(&ready, "later")[0].starts_with("still shows an earlier boot"));
        assert_eq!(problems(&node(&[("Ready", "False")]), "this"), ["is not Ready: why"]);
        let pressed = node(&[("DiskPressure", "True"), ("Ready", "True")]);
        assert_eq!(problems(&pressed, "this"), ["has DiskPressure, so no pods are scheduled on it: why"]);
    }

    #[test]
    fn a_cordon_is_only_a_warning() {
        let mut cordoned = node(&[("Ready", "True")]);
        cordoned["spec"]["unschedulable"] = true.into();
        let findings = judge("node a", &cordoned, Some("this"));
        assert_eq!((findings[0].is_fault(), findings[0].fix.as_str()), (false, "kubectl uncordon node/a"));
    }

    #[tokio::test]
    async fn a_missing_node_and_a_stale_lease_are_faults_unless_it_is_told_not_to_register() {
        let server = Server::start();
        let machine = TestNode::agent(json!({"cluster": {"server": server.url("")}}));
        machine.write("/proc/sys/kernel/random/boot_id", "this\n");
        assert_eq!(told(&machine.findings(NodeEntry).await), ["node node-0: has not registered"]);
        server.serve("/api/v1/nodes/node-0", Reply::json(&node(&[("Ready", "True")])));
        assert!(machine.findings(NodeEntry).await.is_empty());
        let lease = json!({"spec": {"holderIdentity": "node-0", "renewTime": "2020-01-01T00:00:00Z"}});
        server.serve("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/node-0", Reply::json(&lease));
        assert!(machine.findings(NodeEntry).await[0].problem.starts_with("has stopped sending heartbeats"));

        let unregistered = TestNode::agent(json!({"kubelet": {"flags": {"register-node": "false"}}}));
        assert_eq!(unregistered.not_run(NodeEntry).await, NotRun::DoesNotApply);
    }
}
