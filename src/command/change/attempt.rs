//! The forward half: runs a config, and decides from how that went whether there is anything to undo.

use std::sync::Arc;

use super::pending::{Pending, Stage};
use super::terms::Terms;
use super::{stuck_kubelet, undo};
use crate::command::CommandError;
use crate::command::inspect::history::store::{self, Entry, History, Verdict};
use crate::command::load::Loaded;
use crate::command::session::Session;
use crate::component::change::leftovers::made::{Made, Transition};
use crate::engine::journal::{self, Journal};
use crate::engine::options::RunOptions;
use crate::engine::record::{Failure, Record, Undo, UndoOutcome};
use crate::error::{ErrorKind, Result};
use crate::order::phase::Phase;
use crate::spec::document;
use crate::sys::root::Root;
use crate::sys::store::state;

/// Runs a config on this node. If that changes a node in service and fails, the change is undone.
pub async fn run(session: &mut Session, loaded: Loaded, terms: &Terms) -> Result<Record, CommandError> {
    let history = History::load(&session.root)?;
    let pending = Pending::load(&session.root)?;
    let is_new_config = loaded.saved_claims.is_some() && !loaded.facts.is_first_run();
    let previous = match (&pending, history.in_force()) {
        (Some(pending), _) => pending.previous,
        (None, Some(in_force)) if is_new_config => in_force.number,
        (None, _) => return run_without_journal(session, loaded, terms, &history).await,
    };

    let verdict = verdict_of_success(&loaded, terms);
    let restarts = stuck_kubelet::restarts_for_change(session, &loaded);
    let options = RunOptions { restarts, proof_timeout: Some(terms.proof_timeout.0), ..terms.run_options() };
    let config = document::with_secrets(&loaded.given);
    let resumed = pending.and_then(|pending| history.get(pending.entry)).filter(|entry| entry.config == config);
    let entry = match resumed {
        Some(entry) => Entry { outcome: Verdict::Running, ..entry.clone() },
        None => Entry {
            previous: Some(previous),
            rollback_to: terms.rollback_to,
            ..Entry::begin(history.next_number(), options.started, config)
        },
    };
    let opening = Arc::new(Opening {
        pending: Pending { stage: Stage::Applying, entry: entry.number, previous, terms: terms.clone() },
        entry,
        in_force: history.in_force().cloned(),
        transition: loaded.transition(),
    });
    let journal = {
        let opening = opening.clone();
        Journal::new(move |root| opening.write(root))
    };

    let mut record = session.run_node(loaded, RunOptions { journal: Some(journal.clone()), ..options }).await;

    if record.failure.is_none() {
        let succeed = move |root: &Root| {
            // `--only preflight` does not save a new version, and such a config has not run here.
            if state::load(root, state::CONFIG)?.as_ref() != Some(&opening.entry.config) {
                return Ok(());
            }
            opening.write_history(root)?;
            store::conclude(root, opening.entry.number, verdict, None)?;
            Pending::close(root)
        };
        session.keep_note("the end of this change", succeed).await;
    } else {
        after_failure(session, &mut record, opening, journal.is_open()).await?;
    }
    Ok(record)
}

fn verdict_of_success(loaded: &Loaded, terms: &Terms) -> Verdict {
    if terms.proves(loaded) { Verdict::Succeeded } else { Verdict::Unproven }
}

/// What is written before a change touches the node.
struct Opening {
    pending: Pending,
    entry: Entry,
    /// The saved config's entry, which may have no file yet.
    in_force: Option<Entry>,
    transition: Option<Transition>,
}

impl Opening {
    fn write(&self, root: &Root) -> Result<()> {
        // A journal that is open goes on, so that it still leads back to the config that worked.
        if Pending::load(root)?.is_none() {
            journal::FILES.clear(root)?;
        }
        self.write_history(root)?;
        self.pending.save(root)?;
        match &self.transition {
            Some(transition) => Made::note(root, transition),
            None => Ok(()),
        }
    }

    fn write_history(&self, root: &Root) -> Result<()> {
        if let Some(in_force) = &self.in_force {
            in_force.save(root)?;
        }
        self.entry.save(root)
    }
}

/// Whether a guard or a check of the input has ended the run.
fn is_refusal(failure: &Failure) -> bool {
    failure.kind == ErrorKind::Input || failure.phase == Some(Phase::Preflight)
}

fn cause_of(failure: &Failure) -> String {
    let parts = [failure.step.as_ref(), Some(&failure.cause), failure.evidence.as_ref()];
    Vec::from_iter(parts.into_iter().flatten().map(String::as_str)).join(": ")
}

/// What a failed run does next.
#[derive(Debug, PartialEq)]
enum Sequel {
    /// The node is as it was.
    Nothing,
    /// A later run, or the next boot, takes the change up.
    Wait,
    Keep,
    Undo,
}

/// `stage` is that of the open journal, if there is one, and `has_changed` says whether this run has added to it.
fn sequel(failure: &Failure, stage: Option<Stage>, has_changed: bool, terms: &Terms) -> Sequel {
    let Some(stage) = stage else { return Sequel::Nothing };
    let was_stopped = failure.kind == ErrorKind::Interrupted;
    if stage == Stage::Kept && !has_changed && (was_stopped || is_refusal(failure)) {
        Sequel::Keep
    } else if was_stopped {
        Sequel::Wait
    } else if terms.undoes {
        Sequel::Undo
    } else {
        Sequel::Keep
    }
}

async fn after_failure(
    session: &mut Session,
    record: &mut Record,
    opening: Arc<Opening>,
    has_changed: bool,
) -> Result<()> {
    let Some(failure) = record.failure.clone() else { return Ok(()) };
    let previous = opening.pending.previous;
    let pending = Pending::load(&session.root)?;
    let sequel = sequel(&failure, pending.as_ref().map(|pending| pending.stage), has_changed, &opening.pending.terms);
    let cause = Some(cause_of(&failure));
    let is_own = pending.as_ref().is_some_and(|pending| pending.entry == opening.entry.number);
    // A config that was refused has not run here, and may be another cluster's.
    if !is_own && !is_refusal(&failure) {
        let (opening, cause) = (opening.clone(), cause.clone());
        let note = move |root: &Root| {
            opening.write_history(root)?;
            store::conclude(root, opening.entry.number, Verdict::NotApplied, cause)
        };
        session.keep_note("this change", note).await;
    }
    let cause = cause.filter(|_| is_own);

    let undo = match (sequel, pending) {
        (Sequel::Nothing, _) | (_, None) => Undo::new(UndoOutcome::NotNeeded, previous),
        (Sequel::Wait, _) => Undo::new(UndoOutcome::Unfinished, previous),
        (Sequel::Keep, Some(pending)) => {
            let keep = move |root: &Root| {
                store::conclude(root, pending.entry, Verdict::Failed, cause)?;
                Pending { stage: Stage::Kept, ..pending }.save(root)
            };
            session.keep_note("this change", keep).await;
            Undo::new(UndoOutcome::Declined, previous)
        }
        (Sequel::Undo, Some(pending)) => {
            let number = pending.entry;
            session.keep_note("this change", move |root| store::conclude(root, number, Verdict::Running, cause)).await;
            tell(session, record, Undo::new(UndoOutcome::Unfinished, previous)).await;
            session.observer.warned(&format!("{}; rolling back to config {previous}", cause_of(&failure)));
            undo::undo(session, pending).await.undo
        }
    };
    tell(session, record, undo).await;
    Ok(())
}

/// Puts what became of the change into its record, and stores that.
async fn tell(session: &mut Session, record: &mut Record, undo: Undo) {
    if let Some(failure) = &mut record.failure {
        failure.undo = Some(undo);
    }
    session.save_as_last_run(record).await;
}

/// A first provisioning, or the config that is in force again. Neither has a journal to go back by.
async fn run_without_journal(
    session: &mut Session,
    loaded: Loaded,
    terms: &Terms,
    before: &History,
) -> Result<Record, CommandError> {
    let is_first_run = loaded.facts.is_first_run();
    let verdict = verdict_of_success(&loaded, terms);
    // This run is then the proof that the change before it did not wait for.
    let on_probation = before.in_force().filter(|entry| entry.is_on_probation() && before.is_stored(entry));
    let good = before
        .last_other(|entry| entry.outcome == Verdict::Succeeded)
        .filter(|_| on_probation.is_some() && !is_first_run);
    // A node that has never been seen to work may still be waiting for the other masters.
    let has_worked = !is_first_run && before.in_force().is_some_and(|entry| entry.outcome == Verdict::Succeeded);
    let proof_timeout = (has_worked || good.is_some()).then_some(terms.proof_timeout.0);

    let mut record = session.run_node(loaded, RunOptions { proof_timeout, ..terms.run_options() }).await;

    let history = History::load(&session.root)?;
    let Some(entry) = history.in_force() else { return Ok(record) };
    let number = entry.number;
    let is_known_good = entry.outcome == Verdict::Succeeded && history.is_stored(entry);
    match record.failure.clone() {
        None if is_known_good => {}
        None => session.keep_note("this config", move |root| store::conclude(root, number, verdict, None)).await,
        Some(failure) if failure.kind == ErrorKind::Interrupted || is_refusal(&failure) => {}
        Some(failure) if is_first_run || good.is_some() => {
            let cause = Some(cause_of(&failure));
            session.keep_note("this config", move |root| store::conclude(root, number, Verdict::Failed, cause)).await;
            if let Some(good) = good.filter(|_| terms.undoes) {
                session.observer.warned(&format!("{}; rolling back to config {}", cause_of(&failure), good.number));
                let undo = undo::fall_back(session, good, terms).await.undo;
                tell(session, &mut record, undo).await;
            }
        }
        Some(_) => {}
    }
    Ok(record)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn only_a_failure_with_a_journal_is_undone_and_a_wreck_outlasts_a_run_that_is_refused() {
        use {ErrorKind::*, Stage::*};
        for (kind, stage, has_changed, undoes, expected) in [
            (Other, None, false, true, Sequel::Nothing),
            (Interrupted, None, false, true, Sequel::Nothing),
            (Other, Some(Applying), true, true, Sequel::Undo),
            (Deadline, Some(Applying), true, true, Sequel::Undo),
            (Input, Some(Applying), false, true, Sequel::Undo),
            (Interrupted, Some(Applying), true, true, Sequel::Wait),
            (Other, Some(Applying), true, false, Sequel::Keep),
            (Input, Some(Kept), false, true, Sequel::Keep),
            (Interrupted, Some(Kept), false, true, Sequel::Keep),
            (Other, Some(Kept), false, true, Sequel::Undo),
        ] {
            let failure = Failure::from(Error::new("").kind(kind));
            let terms = Terms { undoes, ..Terms::default() };
            assert_eq!(
                sequel(&failure, stage, has_changed, &terms),
                expected,
                "{kind:?} {stage:?} {has_changed} {undoes}"
            );
        }
    }
}
