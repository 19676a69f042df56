//! Starts steps as their needs are met, and records what comes of them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::context::{Context, Shared};
use super::converge::{StepResult, converge};
use super::deadline;
use super::deadline::{Deadline, GRACE, Stop};
use super::observer::Observer;
use super::options::RunOptions;
use super::plan::{Frontier, Plan};
use super::record::{Failure, Record, StepOutcome, StepRecord};
use super::resource::Host;
use super::step::Step;
use crate::error::{Error, ErrorKind, Result};
use crate::retry::reporter::{Event, Reporter};
use crate::secret::Redactor;
use crate::sys::root::Root;
use crate::sys::system::System;

/// How long steps may take to be dropped. One that is stuck in the kernel cannot be, and must not hold up the report.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs plans on a machine.
pub struct Engine<'a> {
    pub root: Root,
    pub system: System,
    pub options: RunOptions,
    /// What is kept out of the record and from the observer.
    pub secrets: &'a Redactor,
    pub observer: &'a dyn Observer,
}

impl Engine<'_> {
    /// Runs `plan` and fills in `record`. The first failure, the deadline or a signal ends the run.
    pub async fn run(&self, plan: Plan, deadline: &mut Deadline, record: &mut Record) {
        self.observer.learned(self.secrets);
        record.steps = plan.steps.iter().map(|step| self.untouched(step)).collect();
        self.observer.begun(record.count(StepOutcome::NotReached));

        let mut scheduler = Scheduler::new(self, plan, deadline.started, record);
        scheduler.run_steps(deadline).await;
        scheduler.mark_critical_path();
        scheduler.clean_up().await;
        record.end(deadline.started.elapsed());
    }

    /// The record of a step that has not started.
    fn untouched(&self, step: &Step) -> StepRecord {
        let outcome = if step.is_in(&self.options.selection) { StepOutcome::NotReached } else { StepOutcome::Skipped };
        StepRecord {
            id: Some(step.id.clone()),
            is_essential: step.is_essential,
            is_housekeeping: step.is_housekeeping,
            ..StepRecord::new(step.phase, &step.label, outcome)
        }
    }

    /// The other machines that applying `step` needs.
    fn hosts(&self, step: &Step) -> Vec<Host> {
        let mut hosts = step.needed_hosts(&self.root);
        if step.resource.uses_package_sources() {
            let sources = self.system.packages.sources(&self.root);
            hosts.extend(sources.iter().map(|url| Host::new(url.host(), "packages")));
        }
        hosts
    }
}

/// One run of one plan. Steps are known by their index, which is the same in the plan and in the record.
struct Scheduler<'a> {
    engine: &'a Engine<'a>,
    plan: Arc<Plan>,
    shared: Arc<Shared>,
    started: Instant,
    tasks: JoinSet<(usize, Result<StepResult>)>,
    sender: mpsc::UnboundedSender<(usize, Event)>,
    events: mpsc::UnboundedReceiver<(usize, Event)>,
    /// For each step, the latest event that says why it is not done.
    last_events: Vec<Option<Event>>,
    /// For each step, the one whose end let it start.
    released_by: Vec<Option<usize>>,
    last_finished: Option<usize>,
    record: &'a mut Record,
}

impl<'a> Scheduler<'a> {
    fn new(engine: &'a Engine<'a>, plan: Plan, started: Instant, record: &'a mut Record) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        Self {
            engine,
            started,
            last_events: vec![None; plan.steps.len()],
            released_by: vec![None; plan.steps.len()],
            last_finished: None,
            plan: Arc::new(plan),
            shared: Shared::new(engine.options.clone()),
            tasks: JoinSet::new(),
            sender,
            events,
            record,
        }
    }

    /// Runs every step but the clean-up, until all have ended or the run fails.
    async fn run_steps(&mut self, deadline: &mut Deadline) {
        let mut frontier = Frontier::new(&self.plan);
        while self.record.failure.is_none() {
            while let Some(index) = frontier.next_ready() {
                if self.plan.steps[index].is_cleanup || self.is_skipped(index) {
                    frontier.complete(index);
                } else {
                    self.start(index);
                }
            }
            tokio::select! {
                finished = self.next_finished() => match finished {
                    Some(index) => frontier.complete(index),
                    None => return,
                },
                stop = deadline.reached() => self.stop(stop),
            }
        }
        self.wind_down(deadline).await;
    }

    /// Lets the critical sections that are under way end, and cancels every step that is still running.
    async fn wind_down(&mut self, deadline: &mut Deadline) {
        let is_interrupted = self.record.failure.as_ref().is_some_and(|failure| failure.kind == ErrorKind::Interrupted);
        let out_of_time = async {
            if !is_interrupted {
                deadline.reached().await;
            }
            tokio::time::sleep(GRACE).await;
        };
        let shared = self.shared.clone();
        let _quiet = tokio::select! { quiet = shared.quiesce() => Some(quiet), () = out_of_time => None };
        self.cancel().await;
    }

    /// Marks the step that ended last, the one that let it start, and so on back.
    fn mark_critical_path(&mut self) {
        let mut next = self.last_finished;
        while let Some(index) = next {
            self.record.steps[index].critical = true;
            next = self.released_by[index];
        }
    }

    async fn clean_up(&mut self) {
        for index in 0..self.plan.steps.len() {
            if self.plan.steps[index].is_cleanup && !self.is_skipped(index) {
                self.start(index);
                if tokio::time::timeout(GRACE, self.next_finished()).await.is_err() {
                    self.stop(Stop::Deadline(GRACE));
                    self.cancel().await;
                }
            }
        }
    }

    fn is_skipped(&self, index: usize) -> bool {
        self.record.steps[index].outcome == StepOutcome::Skipped
    }

    fn elapsed_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    fn start(&mut self, index: usize) {
        self.engine.observer.started(&self.plan.steps[index].label);
        // It stays so unless it finishes.
        self.record.steps[index].outcome = StepOutcome::Cancelled;
        self.record.steps[index].start_ms = self.elapsed_ms();
        self.released_by[index] = self.last_finished;
        let cx = self.context_for(index);
        let plan = self.plan.clone();
        self.tasks.spawn(async move { (index, converge(&*plan.steps[index].resource, &cx).await) });
    }

    fn context_for(&self, index: usize) -> Context {
        let sender = self.sender.clone();
        let shared = self.shared.clone();
        let reporter = Reporter::new(move |event| {
            if matches!(event, Event::Waiting(_)) {
                shared.forget_units();
            }
            // A step that was abandoned may outlive the run.
            let _ = sender.send((index, event));
        });
        Context {
            root: self.engine.root.clone(),
            system: self.engine.system.clone(),
            reporter,
            shared: self.shared.clone(),
        }
    }

    /// Passes events on until a step ends. `None` when none is running.
    async fn next_finished(&mut self) -> Option<usize> {
        loop {
            tokio::select! {
                biased;
                Some((index, event)) = self.events.recv() => self.hear(index, &event),
                joined = self.tasks.join_next() => match joined? {
                    Ok((index, result)) => {
                        self.finish(index, result);
                        return Some(index);
                    }
                    Err(error) => {
                        self.record.failure = Some(Error::new(format!("a step crashed: {error}")).into());
                        return None;
                    }
                },
            }
        }
    }

    fn hear(&mut self, index: usize, event: &Event) {
        deadline::remember(&mut self.last_events[index], event);
        let Engine { observer, secrets, .. } = self.engine;
        let label = &self.plan.steps[index].label;
        match event {
            Event::Waiting(error) => observer.waiting(label, &secrets.clean(&error.cause)),
            Event::Progress(text) => observer.waiting(label, &secrets.clean(text)),
            Event::Warning(text) => {
                let warning = secrets.clean(&format!("{label}: {text}"));
                if !self.record.warnings.contains(&warning) {
                    observer.warned(&warning);
                    self.record.warnings.push(warning);
                }
            }
        }
    }

    fn finish(&mut self, index: usize, result: Result<StepResult>) {
        let result = match result {
            Ok(result) => result,
            Err(error) => self.fail(index, error),
        };
        if self.engine.options.is_preview && result.outcome != StepOutcome::Unchanged {
            self.record.hosts.extend(self.engine.hosts(&self.plan.steps[index]));
        }
        self.last_finished = Some(index);
        let now = self.elapsed_ms();
        let secrets = self.engine.secrets;
        let entry = &mut self.record.steps[index];
        entry.outcome = result.outcome;
        entry.change = result.change;
        entry.summary = result.summary.map(|text| secrets.clean(&text));
        entry.diff = result.diff.map(|text| secrets.clean(&text));
        entry.duration_ms = now - entry.start_ms;
        self.engine.observer.finished(entry);
    }

    /// Makes a step's error the run's failure, unless the run has one or goes on regardless.
    fn fail(&mut self, index: usize, error: Error) -> StepResult {
        let step = &self.plan.steps[index];
        let secrets = self.engine.secrets;
        let cause = secrets.clean(&error.cause);
        let ends_run = !self.engine.options.goes_on || error.kind == ErrorKind::Interrupted;
        if ends_run && self.record.failure.is_none() {
            let failure = Failure::from(error.or_code(step.code));
            self.record.failure = Some(Failure {
                phase: Some(step.phase),
                step: Some(step.label.clone()),
                cause: cause.clone(),
                remedy: secrets.clean(&failure.remedy),
                evidence: failure.evidence.map(|line| secrets.clean(&line)),
                ..failure
            });
        }
        StepResult { outcome: StepOutcome::Failed, change: None, summary: Some(cause), diff: None }
    }

    /// Ends the run from outside.
    fn stop(&mut self, stop: Stop) {
        if let Some(index) = self.step_to_blame() {
            let error = stop.explain(self.last_events[index].take());
            self.finish(index, Err(error));
        }
        self.record.failure.get_or_insert_with(|| stop.explain(None).into());
    }

    /// The earliest step that is stuck on an error, or else the earliest that is running.
    fn step_to_blame(&self) -> Option<usize> {
        let steps = &self.record.steps;
        let running = (0..steps.len()).filter(|&index| steps[index].outcome == StepOutcome::Cancelled);
        running.min_by_key(|&index| {
            let is_stuck = matches!(self.last_events[index], Some(Event::Waiting(_)));
            (!is_stuck, steps[index].start_ms, index)
        })
    }

    /// Drops every running step, which ends its children and removes what it had staged.
    async fn cancel(&mut self) {
        let _ = tokio::time::timeout(CANCEL_TIMEOUT, self.tasks.shutdown()).await;
        self.tasks.detach_all();
        let now = self.elapsed_ms();
        for step in &mut self.record.steps {
            if step.outcome == StepOutcome::Cancelled {
                step.duration_ms = now - step.start_ms;
            }
        }
    }
}
