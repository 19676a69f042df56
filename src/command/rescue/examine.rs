//! `doctor --root`: the checks that need only files, and the files against the tree's saved config.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::layout;
use super::node::Rescue;
use crate::command::change::pending::Pending;
use crate::command::doctor::own_state::StoredState;
use crate::command::doctor::report::Report;
use crate::command::doctor::{self, Diagnosis, checks, drift, saved_config};
use crate::command::load::Loaded;
use crate::command::saved;
use crate::component::check::{Check, Cure, Finding, Layer, Needs, NotRun, Outcome, REPAIR_WHEN_UP};
use crate::component::pki::inventory;
use crate::component::{os, startup};
use crate::engine::Unobserved;
use crate::engine::options::RunOptions;
use crate::engine::record::{Record, StepOutcome, StepRecord};
use crate::engine::resource::ChangeKind;
use crate::engine::step::StepId;
use crate::error::Result;
use crate::sys::root::Root;
use crate::sys::tree;

/// How long the checks, and the comparison, may take. A disk that was just attached is cold, and nobody polls this.
const LIMIT: Duration = Duration::from_secs(120);
/// The checks whose advice is for the rescuing machine. That of the others is for the node.
const KNOW_OF_TREES: [&dyn Check; 4] = [
    &os::file_systems::DiskSpace,
    &startup::fstab::Fstab,
    &startup::units::UnitFiles,
    &startup::journal::LastBootsJournal,
];

/// What `doctor` found in a tree.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Examination {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// Where the tree is. Every other path is the node's own.
    pub root: PathBuf,
    /// The checks that were not run, for they need a live node.
    pub needs_live_node: Vec<&'static str>,
    /// The mount points whose disks are not in the tree, so that nothing was looked for there.
    pub not_attached: BTreeSet<PathBuf>,
}

/// The options of a run on a tree. One file that cannot be written is no reason to leave the others.
pub fn run_options() -> RunOptions {
    RunOptions { is_on_tree: true, goes_on: true, is_thorough: true, backs_up_all: true, ..RunOptions::default() }
}

/// Why the files must not be made to follow the config, if so.
pub fn reason_not_to_follow(root: &Root, loaded: &Loaded) -> Option<&'static str> {
    if !loaded.other_cas(root).is_empty() {
        Some("the CA on the node differs from the one in its config")
    } else if Pending::load(root).is_ok_and(|change| change.is_some()) {
        Some("a config change has not ended, and only the running node can finish or undo it")
    } else {
        None
    }
}

/// Examines the tree.
pub async fn examine(rescue: &Rescue) -> Result<Examination> {
    let root = &rescue.root;
    let loaded = rescue.load();
    let mut reports = vec![match &loaded {
        Some(loaded) => saved_config::report_on(root, loaded.as_ref().err()),
        None => {
            let warning =
                Finding::warning(Layer::Files, "saved config", "there is none, so files cannot be checked for drift");
            Report::new(
                saved_config::ID,
                Ok(vec![warning.fix("run nodeboot adopt, or nodeboot apply with the node's input")]),
            )
        }
    }];
    let mut loaded = loaded.and_then(Result::ok);
    let mut cx = doctor::check_context(root, &tree::system(), loaded.as_ref());
    let tree = layout::survey(rescue, loaded.as_mut().map(|loaded| &mut loaded.plan));
    let not_attached = tree.not_attached.clone();
    cx.tree = Some(tree);
    let secrets = saved::secrets(root, loaded.as_ref());
    let name = loaded.as_ref().map_or(rescue.running.hostname.clone(), |loaded| loaded.node.name.clone());

    let (possible, live): (Vec<&dyn Check>, Vec<_>) =
        checks::ALL.iter().partition(|check| check.needs() == Needs::Files);
    reports.extend(checks::run(&possible, &Arc::new(cx), LIMIT).await);
    let follows = loaded.as_ref().is_some_and(|loaded| reason_not_to_follow(root, loaded).is_none());
    let known: Vec<_> = reports.iter().flat_map(|report| report.findings.clone()).collect();
    reports.push(Report::new(drift::ON_NODE, compare(rescue, loaded, &known).await));
    for finding in reports.iter_mut().flat_map(|report| &mut report.findings) {
        advise(rescue, finding, follows);
    }
    let needs_live_node: Vec<_> = live.iter().map(|check| check.id()).chain([drift::IN_SERVICES]).collect();
    reports.extend(
        needs_live_node.iter().map(|id| Report::new(id, Err(NotRun::Unable("it needs a running node".into())))),
    );
    let diagnosis = Diagnosis::new(name, reports, &secrets);
    Ok(Examination { diagnosis, root: rescue.directory.clone(), needs_live_node, not_attached })
}

/// The files and programs that differ from the config, but for those that `known` tells of.
async fn compare(rescue: &Rescue, loaded: Option<Loaded>, known: &[Finding]) -> Outcome {
    let loaded = loaded.ok_or_else(|| NotRun::Unable("the node's config is not known".into()))?;
    if let Some(reason) = reason_not_to_follow(&rescue.root, &loaded) {
        return Err(NotRun::Unable(reason.into()));
    }
    let mut record = Record::begin("", Vec::new());
    let options = RunOptions { is_preview: true, ..run_options() };
    rescue.session(LIMIT, Arc::new(Unobserved))?.run(loaded.plan, &loaded.secrets, options, &mut record).await;
    if let Some(step) = record.steps.iter().find(|step| step.outcome == StepOutcome::Cancelled) {
        return Err(NotRun::Unable(format!("timed out while checking {}", step.name)));
    }
    // A pair that is to be generated has a finding of its own, which stands for its files.
    let generates = record.steps.iter().any(|step| step.change == Some(ChangeKind::Generate));
    let mut findings = Vec::new();
    for step in &record.steps {
        match out_of_reach(&rescue.root, step, generates) {
            Some(finding) => findings.push(finding),
            None => findings.extend(drift::from_saved_config(step, known)),
        }
    }
    Ok(findings)
}

/// The fault of what only a live node can download, or get from its cluster.
fn out_of_reach(root: &Root, step: &StepRecord, generates: bool) -> Option<Finding> {
    let fault = match step.id.as_ref()? {
        StepId::Fetch(artifact) if step.outcome == StepOutcome::Failed => {
            Finding::fault(Layer::Files, artifact, step.summary.clone().unwrap_or_default())
        }
        StepId::Path(path) if step.change == Some(ChangeKind::WriteLater) && !generates && !root.exists(path) => {
            Finding::fault_at(Layer::Files, path, "is missing")
        }
        _ => return None,
    };
    Some(fault.fix(REPAIR_WHEN_UP))
}

/// Whether `repair --root` has the cure. `follows` says whether it will follow the config.
fn cures_on_tree(root: &Root, finding: &Finding, follows: bool) -> bool {
    match finding.cure {
        // What stands in for a damaged ledger must name the VM, which only its firmware can.
        Some(Cure::FollowConfig) => follows && finding.check != StoredState.id(),
        Some(Cure::Treat(_)) => true,
        Some(Cure::RenewCertificates) => {
            follows && inventory::pki_files(root).iter().any(|path| path.ends_with("ca.key"))
        }
        _ => false,
    }
}

/// Makes the advice true for somebody at the rescuing machine, where the node's commands would act on the wrong one.
fn advise(rescue: &Rescue, finding: &mut Finding, follows: bool) {
    if cures_on_tree(&rescue.root, finding, follows) {
        finding.fix = rescue.repair_command();
        return;
    }
    let is_for_rescuer = KNOW_OF_TREES.iter().any(|check| check.id() == finding.check) && finding.cure.is_none();
    finding.cure = None;
    if !is_for_rescuer && finding.fix != REPAIR_WHEN_UP {
        finding.fix = format!("on the node itself: {}", finding.fix);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::TestNode;
    use crate::spec::paths;

    #[test]
    fn advice_never_sends_the_operator_to_repair_the_rescuer() {
        let machine = TestNode::unknown();
        let root = machine.cx.root.clone();
        let rescue =
            Rescue { root, directory: "/rescue".into(), running: Default::default(), last_boot: Default::default() };
        let advised = |cure| {
            let mut finding = Finding::fault(Layer::Files, "a", "b").cure(cure);
            advise(&rescue, &mut finding, true);
            (finding.fix, finding.cure.is_some())
        };
        let here = ("nodeboot repair --root /rescue".to_owned(), true);
        let there = ("on the node itself: nodeboot repair".to_owned(), false);
        assert_eq!(advised(Cure::FollowConfig), here);
        assert_eq!(advised(Cure::Restart("kubelet.service")), there);
        assert_eq!(advised(Cure::RenewCertificates), there);
        machine.write(paths::key("ca"), "key");
        assert_eq!(advised(Cure::RenewCertificates), here);
    }
}
