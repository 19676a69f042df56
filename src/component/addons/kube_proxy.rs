//! `doctor`'s check that kube-proxy runs on this node, unless it is a static pod.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome, ask};
use crate::component::control_plane::access;
use crate::component::control_plane::pods::{PodProcess, process_stat};
use crate::spec::node::Node;
use crate::spec::{Addon, Capability, NetworkPlugin, NetworkPolicy, paths};
use crate::sys::process::Command;
use crate::sys::root::Root;

/// The name of its program, its pod and its add-on.
pub const NAME: &str = "kube-proxy";
/// The chain of the nat table that holds its rules for Services.
pub const SERVICES_CHAIN: &str = "KUBE-SERVICES";
/// The time between two looks. A rollout makes a node's new pod only when its old one is gone.
const SECOND_LOOK: Duration = Duration::from_secs(1);

/// Check `addons.kube-proxy`: A kube-proxy that is frozen, or has no pod on this node. A missing pod is only a warning
/// if kube-proxy has not run since boot.
pub struct KubeProxyRuns;

/// The id of this node's kube-proxy, be it a pod's or a unit's.
pub fn process(root: &Root) -> Option<i32> {
    let network = |directory: &Path| root.join(directory.join("ns/net")).read_link().ok();
    let is_it = |directory: &PathBuf| {
        root.text(directory.join("comm")).is_some_and(|name| name == NAME)
            && network(directory) == network(Path::new("/proc/self"))
    };
    let named =
        root.list("/proc").into_iter().find(is_it).and_then(|directory| directory.file_name()?.to_str()?.parse().ok());
    // It may be a part of hyperkube.
    named.or_else(|| Some(PodProcess::find(root, NAME)?.pid.as_raw()))
}

/// The command that lists a chain of the nat table.
pub fn nat_listing(chain: &str) -> Command {
    Command::new("iptables").args(["-w", "1", "-t", "nat", "-S", chain])
}

/// Whether a kube-proxy has written its rules on this node since it booted.
pub async fn has_rules(cx: &CheckContext) -> bool {
    let iptables = nat_listing(SERVICES_CHAIN);
    let nftables = Command::new("nft").args(["list", "chain", "ip", "kube-proxy", "services"]);
    let (iptables, nftables) = tokio::join!(ask(cx.system.run(&iptables)), ask(cx.system.run(&nftables)));
    iptables.is_ok() || nftables.is_ok()
}

/// Whether this node's config says that the cluster has none. Only a master's can.
pub fn is_turned_off(node: &Node) -> bool {
    matches!(node.spec.addons.get(NAME), Some(Addon::Switch(false)))
}

/// Whether the network's add-on may do kube-proxy's work.
fn may_be_replaced(node: &Node) -> bool {
    let network = &node.spec.network;
    matches!(network.plugin, NetworkPlugin::Cilium | NetworkPlugin::Antrea | NetworkPlugin::Other)
        || network.policy.is_some_and(|policy| policy != NetworkPolicy::Azure)
}

fn is_kube_proxy(pod: &Value) -> bool {
    pod["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(NAME))
}

#[async_trait]
impl Check for KubeProxyRuns {
    fn id(&self) -> &'static str {
        "addons.kube-proxy"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        if is_turned_off(node) || cx.root.exists(paths::manifest(NAME)) || !access::registers(node) {
            return Err(NotRun::DoesNotApply);
        }
        if let Some(pid) = process(&cx.root) {
            let is_frozen = process_stat(&cx.root, pid).is_some_and(|stat| stat.state == 'T');
            let fault = Finding::fault(
                Layer::ControlPlane,
                NAME,
                "has been stopped by a signal, so this node's Service rules are out of date",
            );
            return Ok(if is_frozen { vec![fault.fix(format!("kill -CONT {pid}"))] } else { Vec::new() });
        }
        let has_run = has_rules(cx).await;
        if may_be_replaced(node) || (!has_run && !node.has(Capability::BuiltInAddons)) {
            return Err(NotRun::DoesNotApply);
        }
        for pause in [Duration::ZERO, SECOND_LOOK] {
            tokio::time::sleep(pause).await;
            // Why a pod does not start is for the check of the kubelet's pods to say.
            if ask(access::own_pods(&cx.root, node)).await?.iter().any(is_kube_proxy) {
                let fix = "if this persists, check the pod's events with kubectl -n kube-system describe pods -l \
                    k8s-app=kube-proxy";
                return Ok(vec![
                    Finding::warning(Layer::Cluster, NAME, "has a pod on this node that is not running yet").fix(fix),
                ]);
            }
        }

        let problem = "has no pod on this node, so this node's Service rules are out of date or do not work";
        let look = format!("kubectl -n kube-system describe daemonset {NAME}");
        let by_hand = format!(
            "{look}; if the DaemonSet is missing, run kubeadm init phase addon kube-proxy --config FILE on a master"
        );
        let fix = if node.is_master() { look } else { format!("run nodeboot doctor on a master, and then {look}") };
        // An agent is not told whether its cluster is meant to have one.
        Ok(vec![if has_run {
            Finding::fault(Layer::Cluster, NAME, problem).symptom(fix).or_by_hand(by_hand)
        } else {
            Finding::warning(Layer::Cluster, NAME, problem).fix(fix)
        }])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::TestNode;
    use crate::golden::support::http::{Reply, Server};

    fn agent(server: &Server, pods: &[&str]) -> TestNode {
        let items: Vec<_> = pods.iter().map(|name| json!({"metadata": {"name": name}})).collect();
        server.serve("/api/v1/pods", Reply::json(&json!({"items": items})));
        TestNode::agent(json!({"cluster": {"server": server.url("")}}))
    }

    #[tokio::test]
    async fn one_that_has_gone_is_a_fault_and_one_that_never_came_a_warning() {
        let server = Server::start();
        let machine = agent(&server, &["web"]);
        let findings = machine.findings(KubeProxyRuns).await;
        assert!(findings[0].is_fault() && findings[0].fix.starts_with("run nodeboot doctor on a master"));
        for program in ["iptables", "nft"] {
            machine.fakes.programs.fails(program, 1, "no such chain");
        }
        assert!(!machine.findings(KubeProxyRuns).await[0].is_fault());
    }

    #[tokio::test]
    async fn one_that_starts_or_is_replaced_is_not_missed() {
        let server = Server::start();
        let mut machine = agent(&server, &["kube-proxy-abcde"]);
        assert!(!machine.findings(KubeProxyRuns).await[0].is_fault());
        machine.node().spec.network.plugin = NetworkPlugin::Cilium;
        assert_eq!(machine.not_run(KubeProxyRuns).await, NotRun::DoesNotApply);
    }

    #[tokio::test]
    async fn one_that_runs_passes_unless_it_is_frozen() {
        let machine = TestNode::agent(json!({}));
        machine.add_process(40, NAME, 'S');
        machine.write("/proc/40/cgroup", "0::/system.slice/kube-proxy.service");
        assert!(machine.findings(KubeProxyRuns).await.is_empty());
        machine.add_process(40, NAME, 'T');
        assert_eq!(machine.findings(KubeProxyRuns).await[0].fix, "kill -CONT 40");
    }
}
