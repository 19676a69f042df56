//! Takes up a change, or an undo, that a signal, a kill or a power cut has cut short.

use super::pending::{Pending, Stage};
use super::terms::Terms;
use super::{attempt, undo};
use crate::command::CommandError;
use crate::command::inspect::history::store::History;
use crate::command::load::{self, Inputs};
use crate::command::session::Session;
use crate::engine::record::Record;

/// Ends the node's unfinished change, one way or the other. `None` if it has none.
///
/// One that has saved its config is finished, and undone if that fails. An earlier one has lost its input, and is undone.
pub async fn resume(session: &mut Session) -> Result<Option<Record>, CommandError> {
    let Some(pending) = Pending::load(&session.root)? else { return Ok(None) };
    let is_saved = History::load(&session.root)?.in_force().is_some_and(|entry| entry.number == pending.entry);
    if is_saved
        && !pending.is_being_undone()
        && let Ok(loaded) = load::load(&Inputs::default(), pending.terms.purpose())
    {
        session.observer.warned(&format!("the change to config {} has not ended; finishing it", pending.entry));
        // Whoever takes up a change that was left for study wants a node that works.
        let terms = Terms { undoes: pending.terms.undoes || pending.stage == Stage::Kept, ..pending.terms };
        return Ok(Some(attempt::run(session, loaded, &terms).await?));
    }
    Ok(Some(finish_undo(session, pending).await?))
}

/// Undoes an unfinished change, and returns the run of the old config.
pub async fn finish_undo(session: &mut Session, pending: Pending) -> Result<Record, CommandError> {
    let Pending { entry, previous, .. } = pending;
    session.observer.warned(&format!("the change to config {entry} has not ended; rolling back to config {previous}"));
    let returned = undo::undo(session, pending).await;
    let mut last = Record::load(&session.root).ok().flatten();
    // The run that failed stays the last one, for it tells why. One that was killed tells nothing.
    if let Some(last) = &mut last
        && let Some(failure) = &mut last.failure
        && failure.undo.is_some()
    {
        failure.undo = Some(returned.undo);
        session.save_as_last_run(last).await;
    } else if let Ok(run) = &returned.run {
        session.save_as_last_run(run).await;
    }
    returned.run
}
