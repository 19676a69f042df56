//! `doctor`'s check that the machine still has the name under which it became a node.

use async_trait::async_trait;

use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome};
use crate::spec::node::Node;

/// Check `kubelet.host-name`: A hostname that has changed since the last run, if the kubelet takes the node's name from
/// it.
pub struct HostName;

#[async_trait]
impl Check for HostName {
    fn id(&self) -> &'static str {
        "kubelet.host-name"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        if is_told_its_name(node) {
            return Err(NotRun::DoesNotApply);
        }
        let now = cx.root.text("/proc/sys/kernel/hostname");
        let now = now.ok_or_else(|| NotRun::Unable("the host name cannot be read from the kernel".into()))?;
        if now.eq_ignore_ascii_case(&node.name) {
            return Ok(Vec::new());
        }
        let name = &node.name;
        let problem = format!("is {now}, so the kubelet no longer starts as node {name}");
        let go_back = format!("hostnamectl set-hostname {name}; systemctl restart kubelet");
        let fix = format!("{go_back}. To register as node {now} instead, run nodeboot apply");
        Ok(vec![Finding::fault(Layer::Machine, "host name", problem).fix(fix).or_by_hand(go_back)])
    }
}

/// Whether the config gives the node its name, whatever the machine is called.
fn is_told_its_name(node: &Node) -> bool {
    let flag = node.spec.kubelet.flags.value("hostname-override");
    node.spec.node.hostname.is_some() || flag.is_some_and(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::component::check::fixture::{TestNode, told};

    fn machine(host_name: &str, settings: Value) -> TestNode {
        let machine = TestNode::agent(settings);
        machine.write("/proc/sys/kernel/hostname", format!("{host_name}\n"));
        machine
    }

    #[tokio::test]
    async fn another_name_is_a_fault_if_the_kubelet_goes_by_it_and_case_does_not_count() {
        assert!(machine("Node-0", json!({})).findings(HostName).await.is_empty());
        let findings = machine("other", json!({})).findings(HostName).await;
        assert_eq!(told(&findings), ["host name: is other, so the kubelet no longer starts as node node-0"]);
        assert!(findings[0].needs_operator());
    }

    #[tokio::test]
    async fn a_node_that_is_told_its_name_may_have_any_host_name() {
        let flags = json!({"kubelet": {"flags": {"hostname-override": "node-0"}}});
        for settings in [flags, json!({"node": {"hostname": "node-0"}})] {
            assert_eq!(machine("other", settings).not_run(HostName).await, NotRun::DoesNotApply);
        }
    }
}
