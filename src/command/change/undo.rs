//! The way back: the journal's files, and then the plan of the config that they belong to.

use std::time::{Duration, SystemTime};

use super::pending::{Pending, Stage};
use super::stuck_kubelet;
use super::terms::Terms;
use crate::command::CommandError;
use crate::command::inspect::history::store::{self, Entry, History, Verdict};
use crate::command::load::{self, Inputs, Loaded, Purpose};
use crate::command::session::Session;
use crate::component::change::upgrade::stop_newer_kubelet;
use crate::component::etcd::version_guard::require_readable;
use crate::engine::journal;
use crate::engine::options::{Direction, RunOptions};
use crate::engine::record::{Record, Undo, UndoOutcome};
use crate::engine::step::StepId;
use crate::error::{Error, ErrorKind, Result};
use crate::order::phase::Phase;
use crate::resource::command::program_version;
use crate::spec::Version;
use crate::spec::paths::MANIFESTS;
use crate::sys::root::Root;
use crate::sys::store::state;

/// An undo's time beside its proofs'. With their default it fits between our deadline and that of Azure's extension.
const MARGIN: Duration = Duration::from_secs(180);

/// What came of an undo.
pub struct Returned {
    pub undo: Undo,
    /// The run of the old config, if it came to that.
    pub run: Result<Record, CommandError>,
}

impl Returned {
    fn of(config: u32, run: Result<Record, CommandError>) -> Self {
        let error = match &run {
            Ok(record) => record.failure.clone().map(Error::from),
            Err(CommandError::Error(error)) => Some(error.clone()),
            Err(problems) => Some(Error::input(problems.to_string())),
        };
        let undo = match error {
            None => Undo::new(UndoOutcome::Succeeded, config),
            Some(error) if error.kind == ErrorKind::Interrupted => Undo::new(UndoOutcome::Unfinished, config),
            Some(error) => {
                let cause = error.evidence.map_or(error.cause.clone(), |line| format!("{}: {line}", error.cause));
                Undo { outcome: UndoOutcome::Failed, config, cause: Some(cause) }
            }
        };
        Self { undo, run }
    }

    fn impossible(config: u32, error: Error) -> Self {
        let cause = error.remedy.as_ref().map_or(error.cause.clone(), |remedy| format!("{error}. {remedy}"));
        Self { undo: Undo { outcome: UndoOutcome::Impossible, config, cause: Some(cause) }, run: Err(error.into()) }
    }
}

/// Takes the node back from a change, or goes on doing so. Only a signal, or a file that will not go back, leaves the
/// journal open: putting its files back a second time would undo whatever the operator has done since.
pub async fn undo(session: &mut Session, pending: Pending) -> Returned {
    let Pending { entry, previous, .. } = pending;
    session.renew_deadline(proof_timeout(&pending.terms) + MARGIN);
    let history = History::load(&session.root).ok();
    let old = history.as_ref().and_then(|history| history.get(previous));

    if !pending.is_being_undone()
        && let Err(error) = require_readable_etcd(session, old).await
    {
        end(session, entry, Verdict::Failed).await;
        return Returned::impossible(previous, error);
    }
    if pending.stage != Stage::Returning
        && let Err(error) = put_back(session, &pending, old).await
    {
        return Returned::impossible(previous, error.remedy("Fix that, then run `nodeboot rollback` to continue."));
    }

    let started = history.as_ref().and_then(|history| history.get(entry)).map(Entry::start_time);
    let restarts = stuck_kubelet::restarts_for_undo(session, started.unwrap_or(SystemTime::UNIX_EPOCH)).await;
    let options = RunOptions { started: started.unwrap_or_else(SystemTime::now), restarts, ..options(&pending.terms) };
    let returned = Returned::of(previous, run_old_config(session, &pending.terms, options).await);
    match returned.undo.outcome {
        UndoOutcome::Unfinished => return returned,
        UndoOutcome::Succeeded => end(session, entry, Verdict::Undone).await,
        _ => end(session, entry, Verdict::Failed).await,
    }

    let is_old_in_doubt = old.is_some_and(|old| old.is_on_probation() || old.outcome == Verdict::Failed);
    if returned.undo.outcome == UndoOutcome::Failed
        && is_old_in_doubt
        && let Ok(history) = History::load(&session.root)
        && let Some(good) = history.last_other(|entry| entry.outcome == Verdict::Succeeded)
    {
        let cause = returned.undo.cause.clone();
        session.keep_note("this config", move |root| store::conclude(root, previous, Verdict::Failed, cause)).await;
        session.observer.warned(&format!(
            "config {previous} has never worked on this node; rolling back to config {}",
            good.number
        ));
        return fall_back(session, good, &pending.terms).await;
    }
    returned
}

/// A change may be given little time so that it fails soon. That is no reason to give up on the way back.
fn proof_timeout(terms: &Terms) -> Duration {
    terms.proof_timeout.0.max(Terms::default().proof_timeout.0)
}

async fn end(session: &mut Session, entry: u32, verdict: Verdict) {
    session.keep_note("this change", move |root| store::conclude(root, entry, verdict, None)).await;
    session.keep_note("the end of this change", Pending::close).await;
}

/// Fails if the change has brought an etcd that has since made the data too new for the old one.
async fn require_readable_etcd(session: &Session, old: Option<&Entry>) -> Result<()> {
    let root = &session.root;
    let Some(old) = old else { return Ok(()) };
    let inputs = Inputs { earlier: Some(old.config.clone()), ..Inputs::default() };
    // A config that cannot be loaded is reported once its files are back.
    let Ok(Loaded { node, facts, .. }) = load::load(&inputs, Purpose::Maintenance { wait: None }) else {
        return Ok(());
    };
    let Some(member) = node.etcd_member() else { return Ok(()) };
    let binary = facts.os.binary_directory("/usr/bin").join("etcd");
    if !journal::FILES.has(root, &binary) {
        return Ok(());
    }
    // A config that names no version ran whichever was installed.
    let kept = program_version(&session.system, root.join(journal::FILES.copy_of(&binary))).await;
    require_readable(root, &member.database(), kept.as_ref().unwrap_or(&member.version))
}

async fn put_back(session: &mut Session, pending: &Pending, old: Option<&Entry>) -> Result<()> {
    let [putting_back, returning] =
        [Stage::PuttingBack, Stage::Returning].map(|stage| Pending { stage, ..pending.clone() });
    // On a full disk these notes cannot be written, and the files can still be put back.
    session.keep_note("the rollback's progress", move |root| putting_back.save(root)).await;
    stop_kubelet_that_must_go_first(session, old).await;
    session.write_state(put_files_back).await?;
    session.keep_note("the rollback's progress", move |root| returning.save(root)).await;
    session.did(Phase::Files, "files", format!("restore the files of config {}", pending.previous));
    Ok(())
}

/// Keeps the kubelet of a master's failed upgrade from starting the old API server. The old config's plan starts its own.
async fn stop_kubelet_that_must_go_first(session: &mut Session, old: Option<&Entry>) {
    let Some(config) = old.map(|old| &old.config).filter(|config| config["role"] == "master") else { return };
    let Some(version) = config["kubernetes"]["version"].as_str().and_then(Version::first_in) else { return };
    let system = session.system.clone();
    if let Err(error) =
        session.run_with_deadline("kubelet", async |_| stop_newer_kubelet(&system, &version).await).await
    {
        session.observer.warned(&format!("the newer kubelet could not be stopped before the rollback: {error}"));
    }
}

/// Puts back all that can be, and fails with the first that cannot. The saved config goes first, and the manifests
/// after the kubelet that is to run them.
fn put_files_back(root: &Root) -> Result<()> {
    let mut paths = journal::FILES.paths(root)?;
    paths.sort_by_key(|path| (!path.starts_with(state::DIRECTORY), path.starts_with(MANIFESTS)));
    let results: Vec<_> = paths.iter().map(|path| journal::FILES.put_back(root, path)).collect();
    results.into_iter().collect()
}

/// The options of an undo. It keeps to the phases of the change, and is proven even if the change was not to be.
fn options(terms: &Terms) -> RunOptions {
    let mut selection = terms.selection.clone();
    selection.skip.retain(|phase| *phase != Phase::Ready);
    if !selection.only.is_empty() {
        selection.only.push(Phase::Ready);
    }
    RunOptions {
        selection,
        direction: Direction::Undo,
        proof_timeout: Some(proof_timeout(terms)),
        ..RunOptions::default()
    }
}

async fn run_old_config(session: &mut Session, terms: &Terms, options: RunOptions) -> Result<Record, CommandError> {
    session.system.systemd.reload().await?;
    let mut loaded = load::saved_node(terms.wait)?;
    // Hooks and the package manager may need the network, and neither has been taken back.
    loaded
        .plan
        .leave_out(|step| step.is_guard || matches!(step.id, StepId::Hook(_)) || step.resource.uses_package_sources());
    Ok(run_aside(session, loaded, options).await)
}

/// Returns to a config that no journal leads to, by running it as a rollback would.
pub async fn fall_back(session: &mut Session, good: &Entry, terms: &Terms) -> Returned {
    session.renew_deadline(proof_timeout(terms) + MARGIN);
    let inputs = Inputs { earlier: Some(good.config.clone()), ..Inputs::default() };
    let loaded = match load::load(&inputs, Purpose::Change { replace_pki: false, wait: terms.wait }) {
        Ok(loaded) => loaded,
        Err(error) => return Returned::impossible(good.number, Error::input(error.to_string())),
    };
    let options = RunOptions {
        direction: Direction::Rollback,
        proof_timeout: Some(proof_timeout(terms)),
        ..RunOptions::default()
    };
    Returned::of(good.number, Ok(run_aside(session, loaded, options).await))
}

/// Runs a config without making that the last run, which stays the one that failed.
async fn run_aside(session: &mut Session, loaded: Loaded, options: RunOptions) -> Record {
    let mut record = Record::begin(&loaded.facts.network.hostname, Vec::new());
    session.run_config(loaded, options, &mut record).await;
    record
}
