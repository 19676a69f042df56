//! A node's configs, and the return to one of them.

use super::run::{preview, summary};
use super::words::clipped;
use crate::command::change::rollback::Rollback;
use crate::command::inspect::history::Listed;
use crate::command::inspect::history::store::Verdict;

/// Each config with its outcome, and below it what it changed.
pub fn history(listed: &[Listed]) -> String {
    if listed.is_empty() {
        return "No config has been applied on this machine.".into();
    }
    let mut text = String::new();
    for entry in listed {
        let time = entry.started.split_once('.').map_or(entry.started.clone(), |(seconds, _)| format!("{seconds}Z"));
        text += &format!("{:>3}  {time}  {}", entry.number, outcome(entry.outcome));
        if let Some(version) = &entry.kubernetes_version {
            text += &format!(", Kubernetes {version}");
        }
        if let Some(number) = entry.rollback_to {
            text += &format!(", a rollback to {number}");
        }
        text += if entry.in_force { "  <- in force\n" } else { "\n" };
        if let Some(cause) = &entry.cause {
            text += &format!("     cause: {}\n", clipped(cause, 400));
        }
        text += &indented(entry.diff.as_deref().unwrap_or_default());
    }
    text
}

fn outcome(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Running => "running",
        Verdict::Succeeded => "succeeded",
        Verdict::Unproven => "applied, not verified",
        Verdict::NotApplied => "failed, nothing changed",
        Verdict::Undone => "failed, undone",
        Verdict::Failed => "failed",
        Verdict::Interrupted => "cut short",
    }
}

fn indented(diff: &str) -> String {
    diff.lines().map(|line| format!("     {}\n", clipped(line, 200))).collect()
}

/// What a rollback would change, in the config and on the node.
pub fn rollback_preview(rollback: &Rollback) -> String {
    format!(
        "Rolling back to config {} would make these changes:\n{}\n{}",
        rollback.rollback_to,
        indented(&rollback.diff),
        preview(&rollback.run)
    )
}

/// How a rollback that succeeded went.
pub fn rollback(rollback: &Rollback) -> String {
    format!("{}\nThe node has rolled back to config {}.", summary(&rollback.run), rollback.rollback_to)
}
