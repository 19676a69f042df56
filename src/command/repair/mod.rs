//! `repair`: fixes what `doctor` finds, from the saved config, and can put back what it replaced.

pub mod cures;
pub mod undo;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use self::cures::Cures;
use super::change::pending::Pending;
use super::doctor::{Depth, Diagnosis};
use super::session::Session;
use super::{CommandError, Confirm, change, doctor, etcd, saved};
use crate::component::check::{Finding, Layer, REPAIR};
use crate::engine::Observer;
use crate::engine::options::RunOptions;
use crate::engine::record::{Record, StepOutcome};
use crate::error::exit::ExitCode;
use crate::error::{Error, ErrorKind, Result};
use crate::facts;
use crate::order::phase::Phase;
use crate::retry::backoff::Backoff;
use crate::spec::WaitFor;
use crate::sys::store::{backups, set_aside};

/// The wait for services to be well. The controllers may restart once after their API server has.
const SETTLING: Backoff = Backoff::STEADY.timeout(Duration::from_secs(90));
/// How often cures are applied at most. One fault can hide another, as a runtime that is down hides its leases.
const MAX_ROUNDS: usize = 4;
/// How long a component has to serve, on a node that has worked.
const PROOF_TIMEOUT: Duration = Duration::from_secs(300);
/// The same, behind a fault that only the operator can put right.
const HOPELESS_PROOF_TIMEOUT: Duration = Duration::from_secs(45);

/// What a repair did and left.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    #[serde(flatten)]
    pub run: Record,
    /// The name under which `--undo` finds what was replaced.
    pub backup: Option<String>,
    /// Where the files are that it took out of the way.
    pub set_aside: Option<PathBuf>,
    /// The faults that `doctor` still finds. With any, the run has failed.
    pub remaining: Vec<Finding>,
}

async fn examine(session: &mut Session, depth: Depth) -> Result<Diagnosis> {
    let system = session.system.clone();
    session.run_with_deadline("health", async |_| doctor::examine(&system, depth).await).await
}

/// What [`repair`] would do first.
pub async fn preview(deadline: Duration, observer: Arc<dyn Observer>) -> Result<Record, CommandError> {
    let mut session = Session::read_only(deadline, observer)?;
    let diagnosis = examine(&mut session, Depth::Look).await?;
    let cures = Cures::untried(&diagnosis.findings, &Cures::default());
    let options = RunOptions { restarts: cures.restarts.clone(), ..RunOptions::preview() };
    let mut record = saved::follow(&mut session, options, None).await?;
    record.steps.splice(..0, cures.preview());
    if Pending::load(&session.root)?.is_some() {
        record.steps.push(cures::change(Phase::Preflight, "unfinished change", "finish it, or undo it if it fails"));
    }
    // A symptom may go with its cause, but not in a run that changes nothing.
    let changes_nothing = record.count(StepOutcome::Changed) == 0;
    for fault in diagnosis.faults().filter(|fault| fault.needs_operator() || changes_nothing) {
        let warning = format!("repair cannot fix this: {} {}; fix: {}", fault.subject, fault.problem, fault.fix);
        session.observer.warned(&warning);
        record.warnings.push(warning);
    }
    Ok(record)
}

/// Applies the cures and follows the saved config, until the node is proven to work or no cure is left.
pub async fn repair(session: &mut Session, confirm: Confirm<'_>) -> Result<Repair, CommandError> {
    Box::pin(etcd::resume::finish(session)).await?;
    let warning = end_unfinished_change(session).await;
    let is_in_cluster = saved::load(&session.root, None)?.node.spec.wait >= WaitFor::Registered;
    let options = RunOptions::default();
    let mut diagnosis = examine(session, Depth::Look).await?;
    let (mut tried, mut cures) = (Cures::default(), Cures::untried(&diagnosis.findings, &Cures::default()));
    if let Some(consequence) = cures.consequence() {
        confirm(&consequence)?;
    }
    let (mut earlier_changes, mut rounds) = (Vec::new(), 0);
    let mut run = loop {
        earlier_changes.extend(cures.apply(session, &options).await?);
        let proof_timeout = facts::is_provisioned(&session.root).then(|| proof_timeout(&diagnosis));
        let options = RunOptions { restarts: cures.restarts.clone(), proof_timeout, ..options.clone() };
        let run = saved::follow(session, options, is_in_cluster.then_some(WaitFor::Ready)).await?;
        tried.add(cures);
        diagnosis = look_again(session, &run, &tried, is_in_cluster).await?;
        cures = Cures::untried(&diagnosis.findings, &tried);
        rounds += 1;
        let may_go_on = rounds < MAX_ROUNDS && !session.was_signalled() && !session.time_left().is_zero();
        if !may_go_on || !cures.has_work() || !is_agreed(session, &cures, confirm) {
            break run;
        }
        earlier_changes.extend(run.steps.into_iter().filter(|step| step.outcome == StepOutcome::Changed));
    };
    run.steps.splice(..0, earlier_changes);
    run.warnings.extend(warning);
    let remaining = what_remains(&diagnosis, &cures);
    account_for(&mut run, &remaining);
    session.save_as_last_run(&run).await;

    let backup = Some(backups::name(options.started)).filter(|name| session.root.exists(backups::path(name)));
    let set_aside = Some(set_aside::place(options.started)).filter(|place| session.root.exists(place));
    Ok(Repair { run, backup, set_aside, remaining })
}

/// However that goes, the node is left with a saved config, and the repair goes on with all its time.
///
/// It returns a warning if the change has not been finished.
async fn end_unfinished_change(session: &mut Session) -> Option<String> {
    let time_left = session.time_left();
    let cause = match Box::pin(change::resume(session)).await {
        Ok(run) => run.and_then(|run| run.failure).map(|failure| failure.cause),
        Err(error) => Some(error.to_string()),
    };
    session.renew_deadline(time_left);
    let warning = format!("the unfinished change has failed: {}", cause?);
    session.observer.warned(&warning);
    Some(warning)
}

fn proof_timeout(diagnosis: &Diagnosis) -> Duration {
    if diagnosis.faults().any(Finding::needs_operator) { HOPELESS_PROOF_TIMEOUT } else { PROOF_TIMEOUT }
}

/// Whether cures that have only now come to light may be applied. The run has changed things by now, so a no is no error.
fn is_agreed(session: &Session, cures: &Cures, confirm: Confirm<'_>) -> bool {
    let Some(consequence) = cures.consequence() else { return true };
    let is_agreed = confirm(&consequence).is_ok();
    if !is_agreed {
        session.observer.warned(&format!("{consequence}\nThis was skipped; run `nodeboot repair --yes` to do it."));
    }
    is_agreed
}

/// The state of the node once its services have had time to come up, or when the wait for that is ended.
async fn look_again(session: &mut Session, run: &Record, tried: &Cures, probes: bool) -> Result<Diagnosis> {
    let system = session.system.clone();
    let mut latest = session.run_with_grace(doctor::examine(&system, Depth::Look)).await?;
    if run.failure.is_some() {
        return Ok(latest);
    }
    let seen = tokio::sync::Mutex::new((&mut latest, true));
    let settled = || async {
        let (latest, is_fresh) = &mut *seen.lock().await;
        if !std::mem::take(is_fresh) {
            **latest = doctor::examine(&system, Depth::Look).await?;
        }
        if latest.healthy && probes {
            **latest = doctor::examine(&system, Depth::Probe).await?;
        }
        require_settled(&latest.findings, tried)
    };
    let waited = session.run_with_deadline("health", async |reporter| reporter.retry(SETTLING, settled).await).await;
    match waited {
        // The proof was cut short.
        Err(error) if latest.healthy => Err(error),
        _ => Ok(latest),
    }
}

/// Fails transiently if the first fault may pass by itself. One of the machine or its files will not.
fn require_settled(findings: &[Finding], tried: &Cures) -> Result<()> {
    match findings.first() {
        Some(first)
            if first.is_fault() && first.layer >= Layer::Runtime && !Cures::untried(findings, tried).has_work() =>
        {
            Err(Error::new(&first.problem).context(&first.subject).transient())
        }
        _ => Ok(()),
    }
}

/// The faults that are left. Another repair is advised only if it would do what this one has not.
fn what_remains(diagnosis: &Diagnosis, untried: &Cures) -> Vec<Finding> {
    let mut faults: Vec<_> = diagnosis.faults().cloned().collect();
    for fault in &mut faults {
        if fault.fix == REPAIR && untried.consequence().is_some() {
            fault.fix = "nodeboot repair --yes".into();
        } else if fault.fix == REPAIR && !untried.has_work() {
            fault.fix =
                "repair could not fix this; run nodeboot logs to collect the logs needed to find the cause".into();
        }
    }
    faults
}

/// Has a run fail that leaves a fault. If it has failed already, a known cause gives it its remedy.
pub fn account_for(run: &mut Record, remaining: &[Finding]) {
    let Some(first) = remaining.first() else { return };
    let remedy = format!("{} {}. Fix: {}", first.subject, first.problem, first.fix);
    match &mut run.failure {
        Some(failure) if failure.kind != ErrorKind::Interrupted && first.needs_operator() => failure.remedy = remedy,
        Some(_) => {}
        None => {
            let error = Error::new(format!("the node still has a fault: {} {}", first.subject, first.problem));
            run.fail(error.evidence(first.evidence.clone()).remedy(&first.fix).code(ExitCode::Fault).into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::{Cure, SetAside};
    use crate::engine::record::Outcome;

    fn fault(layer: Layer) -> Finding {
        Finding::fault(layer, "it", "is wrong").fix("mend it")
    }

    #[test]
    fn a_repair_waits_for_a_service_but_not_behind_a_fault_that_cannot_pass_or_has_a_new_cure() {
        let settled = |findings: &[Finding]| require_settled(findings, &Cures::default());
        assert!(settled(&[fault(Layer::ControlPlane)]).unwrap_err().is_transient());
        assert!(settled(&[fault(Layer::Disks), fault(Layer::ControlPlane)]).is_ok());
        let cure = Cure::treat(SetAside { files: Vec::new(), stops: None });
        assert!(settled(&[fault(Layer::Runtime).tries(cure)]).is_ok());
    }

    #[test]
    fn a_run_that_leaves_a_fault_has_failed() {
        let mut run = Record { outcome: Outcome::Succeeded, exit_code: Some(0), ..Record::begin("n", Vec::new()) };
        account_for(&mut run, &[]);
        assert_eq!(run.outcome, Outcome::Succeeded);
        account_for(&mut run, &[fault(Layer::Disks)]);
        assert_eq!((run.outcome, run.exit_code), (Outcome::Failed, Some(1)));
        assert_eq!(run.failure.unwrap().remedy, "mend it");
    }

    #[test]
    fn a_failed_run_keeps_its_code_and_takes_the_remedy_of_a_known_cause() {
        let mut run = Record::begin("n", Vec::new());
        run.fail(Error::new("etcd keeps exiting").code(ExitCode::EtcdRunning).into());
        account_for(&mut run, &[fault(Layer::Disks)]);
        assert_eq!(run.exit_code, Some(ExitCode::EtcdRunning as u8));
        assert_eq!(run.failure.unwrap().remedy, "it is wrong. Fix: mend it");
    }
}
