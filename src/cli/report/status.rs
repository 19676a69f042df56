//! This boot's provisioning, and the last run by phase or as a timeline.

use std::collections::BTreeMap;

use super::run::{failure, summary};
use super::words::{counted, seconds};
use crate::command::boot::record::BootRecord;
use crate::command::inspect::status::{LastRun, Status};
use crate::engine::record::{Record, StepOutcome};
use crate::order::phase::Phase;

/// The width of the timeline's bars, in columns.
const WIDTH: usize = 40;

/// The warnings and errors of this boot's provisioning, and whether it has ended.
pub fn boot(record: &BootRecord) -> String {
    let errors = record.errors();
    let warnings = record.warnings();
    let mut text = String::new();
    text.extend(warnings.iter().map(|warning| format!("warning: {warning}\n")));
    text.extend(errors.iter().map(|error| format!("error: {error}\n")));
    let state = if record.is_finished() { "has ended" } else { "has not ended" };
    let counts = format!("{}, {}", counted(errors.len(), "error"), counted(warnings.len(), "warning"));
    text + &format!("Provisioning from {} {state} on this boot: {counts}.", record.platform)
}

/// The report of `status`.
pub fn status(status: &Status, as_timeline: bool) -> String {
    let run = match &status.run {
        LastRun::Recorded(record) if as_timeline => timeline(record),
        LastRun::Recorded(record) => last_run(record),
        LastRun::Never { .. } if status.boot.is_some() => {
            "The machine has no nodeboot config. That is normal if its user data sets it up, as Cluster API's does."
                .into()
        }
        LastRun::Never { .. } => "`nodeboot apply` has not run on this machine.".into(),
        LastRun::Unknown { .. } => "The result of the last run is not known.".into(),
    };
    let warnings: String = status.damaged.iter().map(|cause| format!("warning: {cause}\n")).collect();
    match &status.boot {
        Some(record) => format!("{warnings}{}\n\n{run}", boot(record)),
        None => warnings + &run,
    }
}

/// When the steps of one phase ran, and how many changed something.
#[derive(Debug, PartialEq)]
struct PhaseSpan {
    start_ms: u64,
    end_ms: u64,
    changed: usize,
}

fn phase_spans(record: &Record) -> BTreeMap<Phase, PhaseSpan> {
    let mut spans = BTreeMap::new();
    for step in &record.steps {
        if matches!(step.outcome, StepOutcome::Skipped | StepOutcome::NotReached) {
            continue;
        }
        let span = spans.entry(step.phase).or_insert(PhaseSpan { start_ms: step.start_ms, end_ms: 0, changed: 0 });
        span.start_ms = span.start_ms.min(step.start_ms);
        span.end_ms = span.end_ms.max(step.start_ms + step.duration_ms);
        if step.outcome == StepOutcome::Changed {
            span.changed += 1;
        }
    }
    spans
}

fn last_run(record: &Record) -> String {
    let mut text = format!("{}\n", summary(record));
    let spans = phase_spans(record);
    if !spans.is_empty() {
        text += &format!("Started {} by nodeboot {}.\n\n", record.started, record.nodeboot_version);
        text += "phase             from       to  changed\n";
    }
    for (phase, PhaseSpan { start_ms, end_ms, changed }) in spans {
        text += &format!("{phase:<13} {:>8} {:>8} {changed:>8}\n", seconds(start_ms), seconds(end_ms));
    }
    text.extend(record.warnings.iter().map(|warning| format!("\nwarning: {warning}")));
    if let Some(details) = &record.failure {
        text += &format!("\n\n{}", failure(details, Some(&record.node)));
    }
    text
}

/// A bar for each step that took over a hundredth of the run, or is on the critical path.
fn timeline(record: &Record) -> String {
    let total = record.duration_ms.max(1);
    let column = |time: u64| (time.min(total - 1) * WIDTH as u64 / total) as usize;
    let mut steps: Vec<_> =
        record.steps.iter().filter(|step| step.critical || step.duration_ms * 100 > total).collect();
    steps.sort_by_key(|step| (step.start_ms, step.duration_ms));
    let mut text = format!("{}\n\n  at ms took ms  # is the critical path\n", summary(record));
    for step in steps {
        let from = column(step.start_ms);
        let to = column(step.start_ms + step.duration_ms);
        let mark = if step.critical { "#" } else { "-" };
        let bar = " ".repeat(from) + &mark.repeat(to - from + 1);
        text +=
            &format!("{:>7} {:>7}  |{bar:<WIDTH$}|  {} {}\n", step.start_ms, step.duration_ms, step.phase, step.name);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::record::StepRecord;

    fn step(name: &str, outcome: StepOutcome, start_ms: u64, duration_ms: u64) -> StepRecord {
        StepRecord { start_ms, duration_ms, ..StepRecord::new(Phase::Files, name, outcome) }
    }

    fn run(steps: Vec<StepRecord>) -> Record {
        Record { duration_ms: 1000, steps, ..Record::begin("node", Vec::new()) }
    }

    #[test]
    fn a_phase_spans_the_steps_that_ran() {
        let record = run(vec![
            step("short", StepOutcome::Changed, 300, 100),
            step("long", StepOutcome::Unchanged, 200, 500),
            step("never", StepOutcome::NotReached, 0, 0),
        ]);
        assert_eq!(phase_spans(&record)[&Phase::Files], PhaseSpan { start_ms: 200, end_ms: 700, changed: 1 });
    }

    #[test]
    fn a_quick_step_is_on_the_timeline_only_if_it_is_critical_and_no_bar_leaves_the_frame() {
        let record = run(vec![
            StepRecord { critical: true, ..step("last", StepOutcome::Changed, 1000, 1) },
            step("quick", StepOutcome::Changed, 0, 10),
            step("slow", StepOutcome::Changed, 0, 499),
        ]);
        let text = timeline(&record);
        let bars: Vec<_> = text.lines().filter_map(|line| line.split('|').nth(1)).collect();
        assert_eq!(bars, ["-".repeat(20) + &" ".repeat(20), " ".repeat(39) + "#"]);
    }
}
