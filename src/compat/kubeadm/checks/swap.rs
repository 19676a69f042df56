//! Swap that has come back at a boot, because it was turned off only for kubeadm's run.

use async_trait::async_trait;

use crate::compat::kubeadm::node;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, Treatment, ask};
use crate::component::kubelet::unit::KUBELET;
use crate::engine::context::Context;
use crate::engine::resource::Resource;
use crate::error::Result;
use crate::resource::storage::swap::{self, SwapOff};

/// Check `kubeadm.swap`: On a kubeadm node: active swap that keeps the kubelet from starting.
pub struct Swap;

#[async_trait]
impl Check for Swap {
    fn id(&self) -> &'static str {
        "kubeadm.swap"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        if node::of(cx)?.spec.kubelet.setting("fail-swap-on", "failSwapOn").as_deref() == Some("false") {
            return Err(NotRun::DoesNotApply);
        }
        if !swap::is_on(&cx.root) {
            return Ok(Vec::new());
        }
        let kubelet = ask(cx.system.systemd.show(KUBELET)).await?;
        let observe = if kubelet.is_active() && !kubelet.is_failing() { Finding::warning } else { Finding::fault };
        Ok(vec![
            observe(Layer::Machine, "swap", "is on, and the kubelet refuses to start with swap enabled")
                .cure(Cure::treat(TurnOff)),
        ])
    }
}

#[derive(Debug)]
struct TurnOff;

#[async_trait]
impl Treatment for TurnOff {
    fn summary(&self) -> String {
        "turn it off, and keep it off after reboots".into()
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        SwapOff.apply(cx).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compat::kubeadm::testing::TestCluster;

    #[tokio::test]
    async fn swap_is_a_fault_unless_the_kubelet_is_told_to_bear_it() {
        let mut machine = TestCluster::new().worker();
        machine.write("/proc/swaps", "Filename Type\n");
        assert!(machine.findings(Swap).await.is_empty());
        machine.write("/proc/swaps", "Filename Type\n/swap.img file\n");
        assert!(machine.findings(Swap).await[0].is_fault());
        machine.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--fail-swap-on=false");
        machine.read_kubeadm_node();
        assert_eq!(machine.not_run(Swap).await, NotRun::DoesNotApply);
    }
}
