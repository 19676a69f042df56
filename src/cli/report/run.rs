//! A run's preview, summary and failure.

use std::collections::BTreeMap;

use super::words::{clipped, counted, seconds};
use crate::command::bake::Baked;
use crate::engine::record::{Failure, Outcome, Record, StepOutcome};
use crate::engine::record::{Undo, UndoOutcome};
use crate::resource::artifact::manifest as image;

/// The report of a failure. It always fits in the 4 KiB that Azure shows.
pub fn failure(failure: &Failure, node: Option<&str>) -> String {
    let mut text = String::from("nodeboot failed");
    if let Some(node) = node {
        text += &format!(" on {}", clipped(node, 100));
    }
    text += &format!(" with exit code {}\n", failure.exit_code);
    if let (Some(step), Some(phase)) = (&failure.step, failure.phase) {
        text += &format!("  step:  {} ({phase} phase)\n", clipped(step, 200));
    }
    text += &format!("  cause: {}\n", clipped(&failure.cause, 1400));
    if let Some(line) = &failure.evidence {
        text += &format!("  log:   {}\n", clipped(line, 1100));
    }
    if let Some(details) = &failure.undo {
        text += &format!("  undo:  {}\n", undo(details));
    }
    text + &format!("  next:  {}\n", clipped(&failure.remedy, 400))
}

fn undo(Undo { outcome, config, cause }: &Undo) -> String {
    let cause = clipped(cause.as_deref().unwrap_or_default(), 600);
    match outcome {
        UndoOutcome::NotNeeded => format!("nothing was changed; the node is still on config {config}"),
        UndoOutcome::Succeeded => format!("the change was undone; the node has rolled back to config {config}"),
        UndoOutcome::Failed => format!("FAILED; config {config} was restored, but the node does not work: {cause}"),
        UndoOutcome::Impossible => format!("NOT POSSIBLE; the node cannot roll back to config {config}: {cause}"),
        UndoOutcome::Unfinished => {
            format!(
                "pending; run `nodeboot repair` or reboot to finish the change, or run `nodeboot rollback` to \
                 return to config {config}"
            )
        }
        UndoOutcome::Declined => format!("not attempted, as requested; `nodeboot rollback` returns to config {config}"),
    }
}

/// What a run would change, with diffs, and the hosts that it would need.
pub fn preview(record: &Record) -> String {
    let mut text = String::new();
    for step in &record.steps {
        let sign = match step.outcome {
            StepOutcome::Changed => "~",
            StepOutcome::Failed => "!",
            _ => continue,
        };
        text += &format!("{sign} {:<13} {}: {}\n", step.phase, step.name, step.summary.as_deref().unwrap_or_default());
        if let Some(diff) = &step.diff {
            text.extend(diff.lines().map(|line| format!("    {line}\n")));
        }
    }
    text += &hosts(record);
    let changes = counted(record.count(StepOutcome::Changed), "step");
    text += &format!("{changes} to change, {} already up to date", record.count(StepOutcome::Unchanged));
    let unknown = record.count(StepOutcome::Failed);
    if unknown > 0 {
        text += &format!(", {unknown} that would fail or cannot be checked yet (!)");
    }
    text + "."
}

fn hosts(record: &Record) -> String {
    if record.hosts.is_empty() {
        return String::new();
    }
    let mut purposes: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for needed in &record.hosts {
        purposes.entry(&needed.host).or_default().push(&needed.purpose);
    }
    let rows: String = purposes.iter().map(|(host, purposes)| format!("  {host}: {}\n", purposes.join(", "))).collect();
    format!("\nHosts that this needs, and any that they redirect to:\n{rows}\n")
}

/// One line on how a run went.
pub fn summary(record: &Record) -> String {
    let Record { node, started, .. } = record;
    let verdict = match record.outcome {
        Outcome::Running => return format!("A run has been in progress on {node} since {started}."),
        Outcome::Interrupted if record.steps.is_empty() => {
            return format!(
                "The run that started at {started} on {node} was cut short. Run `nodeboot apply` to finish it."
            );
        }
        Outcome::Succeeded => "succeeded",
        Outcome::Failed => "failed",
        Outcome::Interrupted => "was stopped",
    };
    let took = seconds(record.duration_ms);
    let changed = record.count(StepOutcome::Changed);
    let unchanged = record.count(StepOutcome::Unchanged);
    let warnings = counted(record.warnings.len(), "warning");
    let reboot = if record.reboot_pending { " A reboot is pending." } else { "" };
    format!("nodeboot {verdict} on {node} in {took}: {changed} changed, {unchanged} unchanged, {warnings}.{reboot}")
}

/// What a baked image holds, and whether it is sealed.
pub fn baked(Baked { manifest, sealed }: &Baked) -> String {
    let versions = Vec::from_iter(manifest.kubernetes_versions.iter().map(String::as_str)).join(", ");
    let images = counted(manifest.images.len(), "container image");
    let sealed = if sealed.is_empty() {
        "It is not sealed.".into()
    } else {
        format!("Verified as removed: {}.", sealed.join(", "))
    };
    format!("The image contains Kubernetes {versions} and {images}; see {}\n{sealed}", image::PATH)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::record::StepRecord;
    use crate::engine::resource::Host;
    use crate::error::Error;
    use crate::error::exit::ExitCode;
    use crate::order::phase::Phase;

    #[test]
    fn the_longest_failure_report_fits_in_what_azure_shows() {
        let long = || "é".repeat(10_000);
        let details = Failure {
            phase: Some(Phase::ControlPlane),
            step: Some(long()),
            cause: long(),
            evidence: Some(long()),
            remedy: long(),
            undo: Some(Undo { outcome: UndoOutcome::Impossible, config: u32::MAX, cause: Some(long()) }),
            ..Failure::from(Error::new("").code(ExitCode::ClusterInit))
        };
        assert!(failure(&details, Some(&long())).len() < 4096);
    }

    #[test]
    fn a_preview_shows_only_what_would_change_or_fail_and_each_host_once() {
        let step =
            |name, outcome| StepRecord { summary: Some("why".into()), ..StepRecord::new(Phase::Files, name, outcome) };
        let mut record = Record::begin("node", Vec::new());
        record.steps = vec![
            StepRecord { diff: Some("-a\n+b".into()), ..step("/a", StepOutcome::Changed) },
            step("/b", StepOutcome::Unchanged),
            step("/c", StepOutcome::Failed),
            step("wait", StepOutcome::Verified),
        ];
        record.hosts.extend([Host::new("mirror.test", "etcd"), Host::new("mirror.test", "cni")]);
        let expected = [
            "~ files         /a: why\n    -a\n    +b",
            "! files         /c: why\n",
            "Hosts that this needs, and any that they redirect to:\n  mirror.test: cni, etcd\n",
            "1 step to change, 1 already up to date, 1 that would fail or cannot be checked yet (!).",
        ];
        assert_eq!(preview(&record), expected.join("\n"));
    }
}
