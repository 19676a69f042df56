//! `repair --root`: the cures that need only files, and then the files of the tree's saved config.

use std::time::Duration;

use super::examine::{examine, reason_not_to_follow, run_options};
use super::layout;
use super::node::Rescue;
use crate::command::load::Loaded;
use crate::command::repair::cures::Cures;
use crate::command::repair::{self, Repair};
use crate::command::session::Session;
use crate::command::session::stored;
use crate::command::{CommandError, saved};
use crate::component::check::{Cure, Finding, REPAIR_WHEN_UP};
use crate::component::pki::renewal::{Due, Renewer};
use crate::engine::options::RunOptions;
use crate::engine::record::{Record, StepOutcome, StepRecord};
use crate::error::Result;
use crate::order::phase::Phase;
use crate::sys::abandonable;
use crate::sys::store::{backups, set_aside};

/// How often cures are applied at most. A unit can be enabled only once its file is back.
const MAX_ROUNDS: usize = 3;

/// The tree's config with the steps that can be done on it, or why its files are left as they are.
fn followed(rescue: &Rescue) -> Result<Loaded, String> {
    let mut loaded = match rescue.load() {
        Some(loaded) => loaded.map_err(|error| error.to_string())?,
        None => return Err("the --root directory has no saved config".into()),
    };
    if let Some(reason) = reason_not_to_follow(&rescue.root, &loaded) {
        return Err(reason.into());
    }
    layout::survey(rescue, Some(&mut loaded.plan));
    Ok(loaded)
}

fn warn(session: &Session, record: &mut Record, warning: String) {
    if !record.warnings.contains(&warning) {
        session.observer.warned(&warning);
        record.warnings.push(warning);
    }
}

/// Runs the steps of the config, and returns those that were looked at.
async fn follow(rescue: &Rescue, session: &mut Session, options: &RunOptions, record: &mut Record) -> Vec<StepRecord> {
    match followed(rescue) {
        Ok(loaded) => session.run(loaded.plan, &loaded.secrets, options.clone(), record).await,
        Err(reason) => warn(session, record, format!("files were not compared with the config: {reason}")),
    }
    let mut steps = std::mem::take(&mut record.steps);
    steps.retain(|step| step.outcome != StepOutcome::Skipped);
    steps
}

/// Runs the treatments, and returns their steps.
async fn treat(
    session: &mut Session,
    cures: &Cures,
    options: &RunOptions,
    record: &mut Record,
) -> Result<Vec<StepRecord>> {
    let secrets = saved::secrets(&session.root, None);
    session.run(cures.plan()?, &secrets, options.clone(), record).await;
    Ok(std::mem::take(&mut record.steps))
}

fn has_expired_certificates(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.cure == Some(Cure::RenewCertificates))
}

/// Gives new dates to the expired certificates whose CA's key is in the tree.
async fn renew(rescue: &Rescue, session: &mut Session, options: &RunOptions) -> Result<Vec<StepRecord>> {
    let Ok(loaded) = followed(rescue) else { return Ok(Vec::new()) };
    let renewer = Renewer {
        root: rescue.root.clone(),
        planned_paths: loaded.own_paths(&rescue.root),
        spec: loaded.node.spec,
        due: Due { within: Some(Duration::ZERO), includes_cas: false },
        given_keys: Vec::new(),
        started: options.started,
    };
    let mut steps = Vec::new();
    for path in session.run_with_grace(abandonable(move || renewer.rewrite())).await?.renewed {
        session.did(Phase::Pki, &path.to_string_lossy(), "renew");
        steps.push(repair::cures::change(Phase::Pki, &path.to_string_lossy(), "renew"));
    }
    Ok(steps)
}

/// What [`repair`] would do first.
pub async fn preview(rescue: &Rescue, session: &mut Session) -> Result<Record, CommandError> {
    let diagnosis = examine(rescue).await?.diagnosis;
    let options = RunOptions { is_preview: true, ..run_options() };
    let mut record = Record::begin(&diagnosis.node, Vec::new());
    let mut steps =
        treat(session, &Cures::untried(&diagnosis.findings, &Cures::default()), &options, &mut record).await?;
    if has_expired_certificates(&diagnosis.findings) {
        steps.push(repair::cures::change(Phase::Pki, "expired certificates", "renew"));
    }
    steps.extend(follow(rescue, session, &options, &mut record).await);
    record.steps = steps;
    record.hosts.clear();
    for Finding { subject, problem, fix, .. } in diagnosis.faults().filter(|fault| fault.needs_operator()) {
        warn(session, &mut record, format!("repair cannot fix this: {subject} {problem}; fix: {fix}"));
    }
    Ok(record)
}

/// Mends the tree. The node's record of its last run stays, for it may tell why the node is down.
pub async fn repair(rescue: &Rescue, session: &mut Session) -> Result<Repair, CommandError> {
    stored::require_known_formats(&rescue.root)?;
    let options = run_options();
    let mut diagnosis = examine(rescue).await?.diagnosis;
    let mut run = Record::begin(&diagnosis.node, Vec::new());
    let (mut tried, mut steps) = (Cures::default(), Vec::<StepRecord>::new());
    for round in 0..MAX_ROUNDS {
        let cures = Cures::untried(&diagnosis.findings, &tried);
        if round > 0 && (!cures.has_work() || run.failure.is_some()) {
            break;
        }
        steps.retain(|step| step.outcome != StepOutcome::Unchanged);
        steps.extend(treat(session, &cures, &options, &mut run).await?);
        if has_expired_certificates(&diagnosis.findings) {
            steps.extend(renew(rescue, session, &options).await?);
        }
        steps.extend(follow(rescue, session, &options, &mut run).await);
        tried.add(cures);
        diagnosis = examine(rescue).await?.diagnosis;
    }
    for step in steps.iter().filter(|step| step.outcome == StepOutcome::Failed) {
        warn(session, &mut run, format!("{}: {}", step.name, step.summary.as_deref().unwrap_or_default()));
    }
    run.steps = steps;

    let mut remaining: Vec<_> = diagnosis.faults().cloned().collect();
    for fault in remaining.iter_mut().filter(|fault| fault.fix == rescue.repair_command()) {
        fault.fix = format!("fix the problem reported in a warning above; otherwise {REPAIR_WHEN_UP}");
    }
    repair::account_for(&mut run, &remaining);
    let backup = Some(backups::name(options.started)).filter(|name| rescue.root.exists(backups::path(name)));
    let set_aside = Some(set_aside::place(options.started)).filter(|place| rescue.root.exists(place));
    Ok(Repair { run, backup, set_aside, remaining })
}
