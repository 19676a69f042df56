//! A run as it goes: live on a terminal, plain lines elsewhere, and the same lines in the journal.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use systemd_journal_logger::JournalLog;

use super::{err, report};
use crate::engine::Observer;
use crate::engine::record::{StepOutcome, StepRecord};

/// A wait shorter than this is not worth a line. Later lines come at growing intervals.
const FIRST_MENTION: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub struct Progress {
    started: Instant,
    shows_steps: bool,
    bar: Option<ProgressBar>,
    running: Mutex<BTreeMap<String, Running>>,
}

struct Running {
    since: Instant,
    next_mention: Duration,
    reason: Option<String>,
}

impl Running {
    fn new() -> Self {
        Self { since: Instant::now(), next_mention: FIRST_MENTION, reason: None }
    }
}

impl Progress {
    pub fn plain() -> Self {
        Self { started: Instant::now(), shows_steps: true, bar: None, running: Mutex::default() }
    }

    pub fn warnings_only() -> Self {
        Self { shows_steps: false, ..Self::plain() }
    }

    pub fn for_apply() -> Self {
        // Under a unit, standard error is the journal already.
        if !systemd_journal_logger::connected_to_journal()
            && JournalLog::new().is_ok_and(|journal| journal.install().is_ok())
        {
            log::set_max_level(log::LevelFilter::Info);
        }
        let style = ProgressStyle::with_template("{spinner} {pos}/{len} {elapsed} {wide_msg}").ok();
        let bar = style.filter(|_| std::io::stderr().is_terminal()).map(|style| {
            let bar = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
            bar.enable_steady_tick(Duration::from_millis(120));
            bar
        });
        Self { bar, ..Self::plain() }
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<String, Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn line(&self, level: log::Level, text: &str) {
        log::log!(level, "{text}");
        let line = match self.shows_steps {
            true => format!("[{:>6.1}s] {text}", self.started.elapsed().as_secs_f64()),
            false => text.into(),
        };
        match &self.bar {
            Some(bar) => bar.suspend(|| err(&line)),
            None => err(&line),
        }
    }

    /// Shows the step that has been running longest.
    fn refresh(&self) {
        let Some(bar) = &self.bar else { return };
        let running = self.running();
        let oldest = running.iter().min_by_key(|(_, step)| step.since);
        let message =
            oldest.map(|(name, step)| step.reason.as_ref().map_or(name.clone(), |reason| format!("{name}: {reason}")));
        bar.set_message(message.unwrap_or_default());
    }
}

impl Observer for Progress {
    fn begun(&self, steps: usize) {
        self.running().clear();
        self.bar.iter().for_each(|bar| bar.set_length(steps as u64));
    }

    fn started(&self, step: &str) {
        self.running().insert(step.into(), Running::new());
        self.refresh();
    }

    fn waiting(&self, step: &str, reason: &str) {
        let mut running = self.running();
        let entry = running.entry(step.into()).or_insert_with(Running::new);
        entry.reason = Some(reason.into());
        let waited = entry.since.elapsed();
        let is_due = waited >= entry.next_mention;
        if is_due {
            entry.next_mention = waited + waited.min(LONGEST_SILENCE);
        }
        drop(running);
        if is_due && self.bar.is_none() && self.shows_steps {
            self.line(log::Level::Info, &format!("waiting: {step}: {}", report::clipped(reason, 400)));
        }
        self.refresh();
    }

    fn warned(&self, warning: &str) {
        self.line(log::Level::Warn, &format!("warning: {warning}"));
    }

    fn finished(&self, step: &StepRecord) {
        self.running().remove(&step.name);
        self.bar.iter().for_each(|bar| bar.inc(1));
        self.refresh();
        let summary = match step.outcome {
            StepOutcome::Changed | StepOutcome::Verified => step.summary.as_deref().unwrap_or_default(),
            StepOutcome::Failed => "failed",
            _ => return,
        };
        if self.shows_steps {
            let took = if step.duration_ms >= 100 {
                format!(" ({})", report::seconds(step.duration_ms))
            } else {
                String::new()
            };
            self.line(
                log::Level::Info,
                &format!("{:<13} {}: {}{took}", step.phase, step.name, report::clipped(summary, 200)),
            );
        }
    }
}
