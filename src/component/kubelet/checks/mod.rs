//! `doctor`'s check of the kubelet.

pub mod address;
pub mod host_name;
pub mod hosts_file;
pub mod login;
pub mod manifests;
pub mod node_entry;
pub mod pods;
pub mod proxy;
pub mod reachable;
pub mod resolver;
pub mod state;

use async_trait::async_trait;

use super::health::require_healthy;
use super::unit::KUBELET;
use crate::component::check::{Check, CheckContext, Layer, Outcome, unit};
use crate::spec::Kubelet;

/// Check `kubelet.service`: A kubelet that does not run or is not healthy.
pub struct KubeletService;

#[async_trait]
impl Check for KubeletService {
    fn id(&self) -> &'static str {
        "kubelet.service"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let url = match &cx.node {
            Some(node) => node.spec.kubelet.health_url(),
            None => Kubelet::default().health_url(),
        };
        Ok(unit::examine(&cx.system, Layer::Kubelet, KUBELET, require_healthy(url.as_deref())).await)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};

    #[tokio::test]
    async fn a_kubelet_with_no_health_port_is_judged_by_its_unit_alone() {
        let machine = TestNode::agent(json!({"kubelet": {"flags": {"healthz-port": "0"}}}));
        assert_eq!(told(&machine.findings(KubeletService).await), ["kubelet.service: is not installed"]);
        machine.fakes.systemd.add_running(KUBELET);
        assert!(machine.findings(KubeletService).await.is_empty());
    }
}
