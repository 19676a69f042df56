//! `doctor`'s check that the rules of a running kube-proxy are still there.
//!
//! kube-proxy notices when its chains are deleted, but not when they are only emptied, as by `iptables -t nat -F`.

use std::time::Duration;

use async_trait::async_trait;
use nix::sys::signal::{Signal, kill};

use super::kube_proxy::{NAME, SERVICES_CHAIN, nat_listing};
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, Treatment, ask};
use crate::component::control_plane::pods::PodProcess;
use crate::engine::context::Context;
use crate::error::{Error, Result, ResultExt};
use crate::retry::backoff::Backoff;
use crate::sys::system::System;
use crate::sys::systemd::monotonic;

/// A kube-proxy that is younger may have made its chains, and be about to fill them.
const SETTLED: Duration = Duration::from_secs(15);
/// How long the kubelet has to start it again, and the new one to write its rules.
const RESTART: Duration = Duration::from_secs(90);

/// Check `addons.service-rules`: A kube-proxy pod whose rules have been flushed from the `nat` table.
pub struct ServiceRules;

/// Whether the chain of Services is there, but is empty or has nothing that leads to it.
async fn are_flushed(system: &System) -> Result<bool> {
    let services = system.output(&nat_listing(SERVICES_CHAIN)).await?.stdout;
    if !services.contains(SERVICES_CHAIN) {
        return Ok(false);
    }
    let has_rules = services.lines().any(|line| line.starts_with("-A "));
    Ok(!has_rules || !system.run(&nat_listing("OUTPUT")).await?.contains(SERVICES_CHAIN))
}

#[async_trait]
impl Check for ServiceRules {
    fn id(&self) -> &'static str {
        "addons.service-rules"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let process = PodProcess::find(&cx.root, NAME).ok_or(NotRun::DoesNotApply)?;
        if !ask(are_flushed(&cx.system)).await? {
            return Ok(Vec::new());
        }
        let problem = "has no rules in the nat table, so Services do not work";
        let is_settled = monotonic().saturating_sub(process.started) > SETTLED;
        let observe = if is_settled { Finding::fault } else { Finding::warning };
        Ok(vec![observe(Layer::Cluster, NAME, problem).cure(Cure::treat(StartAnew))])
    }
}

#[derive(Debug)]
struct StartAnew;

#[async_trait]
impl Treatment for StartAnew {
    fn summary(&self) -> String {
        "restart it, so that it rewrites its rules".into()
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if are_flushed(&cx.system).await?
            && let Some(process) = PodProcess::find(&cx.root, NAME)
        {
            kill(process.pid, Signal::SIGKILL).with_context(|| format!("cannot kill {NAME}"))?;
        }
        let look = || async {
            if are_flushed(&cx.system).await? {
                return Err(Error::new("kube-proxy has not written its rules yet").transient());
            }
            Ok(())
        };
        cx.reporter.retry(Backoff::STEADY.timeout(RESTART), look).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::TestNode;

    #[tokio::test]
    async fn an_emptied_chain_and_a_lost_jump_are_found_and_another_mode_has_neither() {
        let (full, jump) = ("-N KUBE-SERVICES\n-A KUBE-SERVICES -j KUBE-NODEPORTS", "-A OUTPUT -j KUBE-SERVICES");
        for (services, output, count) in [(full, jump, 0), ("-N KUBE-SERVICES", jump, 1), (full, "", 1), ("", "", 0)] {
            let machine = TestNode::unknown();
            machine.add_process(40, NAME, 'S');
            machine.fakes.programs.prints("iptables -w 1 -t nat -S KUBE-SERVICES", services);
            machine.fakes.programs.prints("iptables -w 1 -t nat -S OUTPUT", output);
            assert_eq!(machine.findings(ServiceRules).await.len(), count, "{services} {output}");
        }
    }
}
