//! The last run as a timeline.

use super::summary;
use crate::engine::record::{Record, StepRecord};

const WIDTH: u64 = 40;

/// A quick step is shown only if it is on the critical path.
pub fn timeline(record: &Record) -> String {
    let total = record.duration_ms.max(1);
    let mut steps: Vec<_> =
        record.steps.iter().filter(|step| step.critical || step.duration_ms * 100 > total).collect();
    steps.sort_by_key(|step| (step.start_ms, step.duration_ms));
    let row = |step: &&StepRecord| {
        let [from, to] = [step.start_ms, step.start_ms + step.duration_ms]
            .map(|time| (time.min(total - 1) * WIDTH / total) as usize);
        let bar = format!("{}{}", " ".repeat(from), if step.critical { "#" } else { "-" }.repeat(to - from + 1));
        format!(
            "{:>7} {:>7}  |{bar:<width$}|  {} {}\n",
            step.start_ms,
            step.duration_ms,
            step.phase,
            step.name,
            width = WIDTH as usize
        )
    };
    format!(
        "{}\n\n  at ms took ms  # is the critical path\n{}",
        summary(record),
        steps.iter().map(row).collect::<String>()
    )
}
