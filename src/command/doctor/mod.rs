//! `doctor`: what is wrong with this node, causes first. Unless it is asked to probe, it changes nothing.

mod boot_scripts;
pub mod checks;
mod diagnosis;
pub mod drift;
pub mod own_state;
pub mod report;
pub mod saved_config;

use std::sync::Arc;

pub use self::diagnosis::Diagnosis;
use self::report::Report;
use super::load::Loaded;
use super::session::require_root;
use super::{CommandError, load, saved};
use crate::command::import::adopt;
use crate::component::check::{CheckContext, NotRun};
use crate::component::proof::probe::pod::Manifests;
use crate::error::Result;
use crate::facts;
use crate::sys::root::Root;
use crate::sys::system::System;

/// How far `doctor` goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// It only reads and asks.
    Look,
    /// It also starts a sandbox, and uses the network from it.
    Probe,
}

/// The saved config, or without one what can be told from the machine.
pub async fn known_node(root: &Root, system: &System) -> Result<Loaded, CommandError> {
    if saved::exists(root) || facts::is_kubeadms(root) {
        load::installed_node(None)
    } else {
        adopt::discover(root, system).await
    }
}

/// What the checks are given on the machine at `root`.
pub fn check_context(root: &Root, system: &System, loaded: Option<&Loaded>) -> CheckContext {
    let mut cx = CheckContext::new(root.clone(), system.clone());
    if let Some(loaded) = loaded {
        cx.node = Some(loaded.node.clone());
        cx.planned_paths = loaded.own_paths(root);
        cx.other_cas = loaded.other_cas(root);
    }
    cx
}

/// Runs every check on this machine, while it is compared with its config.
pub async fn examine(system: &System, depth: Depth) -> Result<Diagnosis> {
    // Its state is large, and callers that hold it in theirs would outgrow the stack.
    Box::pin(run_checks(system, depth)).await
}

async fn run_checks(system: &System, depth: Depth) -> Result<Diagnosis> {
    require_root()?;
    let root = &Root::system();
    let loaded = known_node(root, system).await;
    let mut reports = vec![saved_config::report_on(root, loaded.as_ref().err())];
    let loaded = loaded.ok();
    let cx = Arc::new(check_context(root, system, loaded.as_ref()));
    let secrets = saved::secrets(root, loaded.as_ref());
    let name = loaded.as_ref().map_or_else(facts::hostname, |loaded| loaded.node.name.clone());

    let (checked, drift) = tokio::join!(checks::run(checks::ALL, &cx, checks::LIMIT), drift::preview(root, loaded));
    reports.extend(checked);
    let drift = drift.reports(&reports);
    reports.extend(drift);
    if depth == Depth::Probe {
        let probed = probe(&cx, &reports).await;
        reports.extend(probed);
    }
    Ok(Diagnosis::new(name, reports, &secrets))
}

/// Runs the probes, unless the runtime that they need is known to be down.
async fn probe(cx: &Arc<CheckContext>, reports: &[Report]) -> Vec<Report> {
    if drift::has_passed(reports, drift::Service::Runtime) {
        // The checks run in tasks of their own, which outlive a command that is cut short.
        let _manifests = Manifests(&cx.root);
        return checks::run(checks::PROBES, cx, checks::PROBE_LIMIT).await;
    }
    let not_run = || Err(NotRun::Unable("the container runtime is down".into()));
    checks::PROBES.iter().map(|probe| Report::new(probe.id(), not_run())).collect()
}
