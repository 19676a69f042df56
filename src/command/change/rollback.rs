//! `rollback`: returns to a config that this node has run.

use serde::Serialize;

use super::Terms;
use super::pending::Pending;
use crate::command::change;
use crate::command::etcd;
use crate::command::inspect::history::diff;
use crate::command::inspect::history::store::{Entry, History};
use crate::command::load::{self, Inputs, Loaded};
use crate::command::session::Session;
use crate::command::{CommandError, Confirm};
use crate::compat::kubeadm;
use crate::engine::record::Record;
use crate::error::{Error, Result};

/// A rollback's run, or its preview.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollback {
    #[serde(flatten)]
    pub run: Record,
    /// The number of the config that it returns to.
    pub rollback_to: u32,
    /// How that differs from the saved config.
    pub diff: String,
}

/// Where a rollback goes.
struct Target {
    entry: Entry,
    diff: String,
    /// The unfinished change whose journal leads there, if there is one.
    undoes: Option<Pending>,
}

impl Target {
    fn find(session: &Session, number: Option<u32>) -> Result<Self> {
        kubeadm::refuse_takeover(&session.root)?;
        let history = History::load(&session.root)?;
        let pending = Pending::load(&session.root)?;
        let undoes = pending.filter(|pending| number.is_none_or(|number| number == pending.previous));
        let entry = match &undoes {
            Some(pending) => find(&history, pending.previous)?,
            None => choose(&history, number)?,
        };
        let diff = history.in_force().map(|saved| diff::between(&saved.config, &entry.config)).unwrap_or_default();
        Ok(Self { entry: entry.clone(), diff, undoes })
    }

    fn load(&self, terms: &mut Terms) -> Result<Loaded, CommandError> {
        terms.rollback_to = Some(self.entry.number);
        load::load(&Inputs { earlier: Some(self.entry.config.clone()), ..Inputs::default() }, terms.purpose())
    }
}

fn refuse(cause: String) -> Error {
    Error::input(cause).remedy("Run `nodeboot history` to list the configs.")
}

fn find(history: &History, number: u32) -> Result<&Entry> {
    history.get(number).ok_or_else(|| refuse(format!("this node has no config {number}")))
}

/// The entry with this number, or with none the last one that worked before the saved config.
fn choose(history: &History, number: Option<u32>) -> Result<&Entry> {
    let Some(number) = number else {
        return history
            .last_other(Entry::has_worked)
            .ok_or_else(|| refuse("no other config has worked on this node".into()));
    };
    let entry = find(history, number)?;
    if entry.has_worked() { Ok(entry) } else { Err(refuse(format!("config {number} has never worked on this node"))) }
}

/// What [`rollback`] would do.
pub async fn preview(session: &mut Session, number: Option<u32>, mut terms: Terms) -> Result<Rollback, CommandError> {
    crate::command::session::require_root()?;
    let target = Target::find(session, number)?;
    let mut loaded = target.load(&mut terms)?;
    if target.undoes.is_some() {
        loaded.plan.leave_out(|step| step.is_guard);
    }
    let run = session.run_node(loaded, terms.preview_options()).await;
    Ok(Rollback { run, rollback_to: target.entry.number, diff: target.diff })
}

/// Returns to the config with this number. It is a change like any other, and is undone if it fails.
pub async fn rollback(
    session: &mut Session,
    number: Option<u32>,
    mut terms: Terms,
    confirm: Confirm<'_>,
) -> Result<Rollback, CommandError> {
    let mut target = Target::find(session, number)?;
    let Entry { number, started, .. } = &target.entry;
    confirm(
        format!("This node will roll back to config {number}, which was applied at {started}.\n{}", target.diff)
            .trim_end(),
    )?;
    etcd::resume::finish(session).await?;
    let run = match target.undoes.take() {
        Some(pending) => change::finish_undo(session, pending).await?,
        None => {
            let loaded = target.load(&mut terms)?;
            change::run(session, loaded, &terms).await?
        }
    };
    Ok(Rollback { run, rollback_to: target.entry.number, diff: target.diff })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::command::inspect::history::store::Verdict;
    use crate::engine::fixture::Fixture;
    use crate::sys::store::state;

    #[test]
    fn the_default_is_the_last_config_that_worked_and_one_that_never_did_is_refused() {
        let machine = Fixture::new();
        let root = &machine.cx.root;
        let chosen = |number| choose(&History::load(root).unwrap(), number).map(|entry| entry.number);
        assert_eq!(chosen(None).unwrap_err().cause, "no other config has worked on this node");
        for (number, outcome) in (1..).zip([Verdict::Succeeded, Verdict::Unproven, Verdict::Undone, Verdict::Succeeded])
        {
            Entry { outcome, ..Entry::begin(number, std::time::UNIX_EPOCH, json!({"it": number})) }.save(root).unwrap();
        }
        state::save(root, state::CONFIG, &json!({"it": 4})).unwrap();

        assert_eq!(chosen(None).unwrap(), 2);
        assert_eq!(chosen(Some(1)).unwrap(), 1);
        assert_eq!(chosen(Some(3)).unwrap_err().cause, "config 3 has never worked on this node");
        assert_eq!(chosen(Some(9)).unwrap_err().cause, "this node has no config 9");
    }
}
