//! `doctor`'s check of `nodeboot watch` itself.

use async_trait::async_trait;

use super::process::{Activity, Process};
use super::unit::{API_SERVER_MONITOR, KUBELET_MONITOR, RUNTIME_MONITOR, WATCH};
use crate::component::check::unit::UnitTrouble;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, ask};
use crate::component::etcd::unit::ETCD_MONITOR;
use crate::error::Error;
use crate::facts::MONITOR_SCRIPT;
use crate::spec::paths;
use crate::sys::root::Root;
use crate::sys::systemd::Unit;

const MONITORS: [&str; 4] = [RUNTIME_MONITOR, KUBELET_MONITOR, ETCD_MONITOR, API_SERVER_MONITOR];

/// Check `watch.service`: `nodeboot watch` is not running, or has been told to leave a service alone.
pub struct WatchService;

#[async_trait]
impl Check for WatchService {
    fn id(&self) -> &'static str {
        "watch.service"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let units = ask(cx.system.systemd.show_all(&[&[WATCH], &MONITORS[..]].concat())).await?;
        let [watch, monitors @ ..] = &units[..] else { return Err(NotRun::DoesNotApply) };
        if !watch.loaded && cx.root.exists(MONITOR_SCRIPT) {
            let problem = "has not yet taken over from the shell scripts of an earlier release";
            return Ok(vec![Finding::warning(Layer::Cluster, "nodeboot watch", problem).cure(Cure::FollowConfig)]);
        }
        // On a node of ours, a unit's file that is missing is drift.
        if !watch.loaded {
            return Err(NotRun::DoesNotApply);
        }
        // The last layer, for nothing else fails at once for want of it.
        if let Some(trouble) = trouble(&cx.root, watch) {
            return Ok(vec![trouble.into_finding(&cx.system, Layer::Cluster, WATCH).await]);
        }
        let mut findings = Vec::new();
        for (name, unit) in MONITORS.iter().zip(monitors) {
            let is_ours =
                cx.planned_paths.contains(&paths::unit(name)) && cx.node()?.spec.file(paths::unit(name)).is_none();
            if is_ours && unit.state == "inactive" && !unit.has_job {
                let problem = "is stopped, so `nodeboot watch` will not restart the service that it monitors";
                findings.push(Finding::warning(Layer::Cluster, name, problem).fix(format!("systemctl start {name}")));
            }
        }
        Ok(findings)
    }
}

fn trouble(root: &Root, unit: &Unit) -> Option<UnitTrouble> {
    if unit.is_masked() {
        Some(UnitTrouble::Masked)
    } else if unit.has_job {
        None
    } else if unit.has_failed() {
        Some(UnitTrouble::Failed)
    } else if unit.is_between_restarts() && unit.restarts > 0 {
        Some(UnitTrouble::KeepsExiting)
    } else if unit.state == "inactive" {
        Some(UnitTrouble::Stopped)
    } else if Process::of(unit).and_then(|process| process.activity(root)) == Some(Activity::Frozen) {
        Some(UnitTrouble::Unresponsive(Error::new("a signal has stopped it")))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};

    #[tokio::test]
    async fn a_node_that_still_has_the_scripts_works() {
        let machine = TestNode::unknown();
        assert_eq!(machine.not_run(WatchService).await, NotRun::DoesNotApply);
        machine.write(MONITOR_SCRIPT, "");
        assert!(!machine.findings(WatchService).await[0].is_fault());
    }

    #[tokio::test]
    async fn a_stopped_watch_is_a_fault_and_a_stopped_monitor_a_warning() {
        let mut machine = TestNode::agent(json!({}));
        machine.cx.planned_paths.insert(paths::unit(KUBELET_MONITOR));
        machine.fakes.systemd.add_stopped(KUBELET_MONITOR);
        machine.fakes.systemd.add_stopped(WATCH);
        assert_eq!(told(&machine.findings(WatchService).await), ["nodeboot-watch.service: is stopped"]);

        machine.fakes.systemd.add_running(WATCH);
        let findings = machine.findings(WatchService).await;
        assert_eq!((findings.len(), findings[0].is_fault()), (1, false));
        machine.fakes.systemd.add_running(KUBELET_MONITOR);
        assert!(machine.findings(WatchService).await.is_empty());
    }
}
