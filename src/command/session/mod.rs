//! The right to change this machine: root, the lock, and the one deadline.

mod look_ahead;
mod node_run;
pub mod stored;
mod upkeep;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::engine::deadline::{Deadline, Stop};
use crate::engine::lock::Lock;
use crate::engine::options::RunOptions;
use crate::engine::plan::Plan;
use crate::engine::record::{Record, StepOutcome, StepRecord};
use crate::engine::{Engine, Observer};
use crate::error::{Error, ErrorKind, Result};
use crate::order::phase::Phase;
use crate::retry::backoff::Backoff;
use crate::retry::reporter::{Event, Reporter};
use crate::secret::Redactor;
use crate::sys::root::Root;
use crate::sys::system::System;
use crate::sys::{abandonable, cloud_init};

/// One command's hold on a machine, with the deadline that all its work shares.
pub struct Session {
    pub root: Root,
    pub system: System,
    pub observer: Arc<dyn Observer>,
    deadline: Deadline,
    lock: Option<Lock>,
    /// Warnings about the stored state, which belong in the record of the run that follows.
    state_warnings: Vec<String>,
}

/// Fails unless this process runs as root.
pub fn require_root() -> Result<()> {
    if nix::unistd::geteuid().is_root() {
        return Ok(());
    }
    let remedy = "Run it with sudo. `nodeboot render` and `nodeboot validate` work without root.";
    Err(Error::input("this command needs root").remedy(remedy))
}

impl Session {
    /// A session on any root and system, which has no lock yet.
    pub fn new(root: Root, system: System, deadline: Duration, observer: Arc<dyn Observer>) -> Result<Self> {
        Ok(Self {
            root,
            system,
            observer,
            deadline: Deadline::start(deadline)?,
            lock: None,
            state_warnings: Vec::new(),
        })
    }

    /// A session on this machine for work that changes nothing, and so waits for nobody.
    pub fn read_only(deadline: Duration, observer: Arc<dyn Observer>) -> Result<Self> {
        Self::new(Root::system(), System::real(), deadline, observer)
    }

    /// A session that may change this machine. It waits for any other run.
    pub async fn begin(deadline: Duration, observer: Arc<dyn Observer>) -> Result<Self> {
        require_root()?;
        let mut session = Self::read_only(deadline, observer)?;
        session.lock(false).await?;
        Ok(session)
    }

    /// Takes the lock once any other run has ended and, if `after_first_boot`, once cloud-init has too.
    ///
    /// Background work gives way to it. The stored state is then fit to rely on, or this fails.
    pub async fn lock(&mut self, after_first_boot: bool) -> Result<()> {
        let root = self.root.clone();
        let systemd = self.system.systemd.clone();
        let announcement = OnceLock::new();
        let take = || async {
            if after_first_boot && cloud_init::is_at_work(&root, &*systemd).await {
                let error = Error::new("cloud-init, or `nodeboot boot` in its place, is still running");
                let remedy = "Run `cloud-init status --long` or `nodeboot status` to see its progress.";
                return Err(error.remedy(remedy).transient());
            }
            let taken = Lock::take(&root);
            if taken.is_err()
                && let Some(waiting) = Lock::announce_wait(&root)
            {
                announcement.get_or_init(|| waiting);
            }
            taken
        };
        let lock = self.run_with_deadline("start", async |reporter| reporter.retry(Backoff::POLL, take).await).await?;
        self.lock = Some(lock);
        drop(announcement);
        self.check_state().await
    }

    /// Takes the lock for background work, once nobody else has or wants it. A lock that the session has is let go first.
    ///
    /// From then on its work ends with [`ErrorKind::GaveWay`] as soon as another command waits for the lock.
    pub async fn lock_in_background(&mut self) -> Result<()> {
        self.lock = None;
        self.deadline.gives_way_on = None;
        let root = self.root.clone();
        let take = || async {
            if Lock::is_wanted(&root) {
                return Err(Error::new("another command is waiting for the lock").transient());
            }
            Lock::take(&root)
        };
        let lock = self.run_with_deadline("start", async |reporter| reporter.retry(Backoff::POLL, take).await).await?;
        self.lock = Some(lock);
        self.deadline.gives_way_on = Some(root);
        self.check_state().await
    }

    /// Refuses the state of a later release, and sets aside what is damaged.
    async fn check_state(&mut self) -> Result<()> {
        let root = self.root.clone();
        let check = abandonable(move || {
            stored::require_known_formats(&root)?;
            Ok(stored::set_damaged_aside(&root))
        });
        self.state_warnings = self.run_with_deadline("state", async |_| check.await).await?;
        for warning in &self.state_warnings {
            self.observer.warned(warning);
        }
        Ok(())
    }

    /// Starts the deadline afresh, for work that must follow whatever used it up. A signal that has come still counts,
    /// and steps are still timed from the start of the command.
    pub fn renew_deadline(&mut self, length: Duration) {
        self.deadline.renew(length);
    }

    /// The time until the deadline, which is zero once it has passed.
    pub fn time_left(&self) -> Duration {
        self.deadline.time_left()
    }

    /// Whether SIGTERM or SIGINT has come. From then on no plan starts a step, other than its clean-up.
    pub fn was_signalled(&self) -> bool {
        self.deadline.was_signalled()
    }

    /// Runs work outside a plan, under the name `step`, until the deadline or a signal.
    ///
    /// Those are seen only while the work waits, so a call that can hang belongs in [`abandonable`](crate::sys::abandonable).
    pub async fn run_with_deadline<T>(
        &mut self,
        step: &'static str,
        work: impl AsyncFnOnce(&Reporter) -> Result<T>,
    ) -> Result<T> {
        let observer = self.observer.clone();
        let report = move |event: &Event| match event {
            Event::Waiting(Error { cause: text, .. }) | Event::Progress(text) => observer.waiting(step, text),
            Event::Warning(text) => observer.warned(text),
        };
        self.deadline.run(report, work).await
    }

    /// Tells the observer of a change that was made outside a plan.
    pub fn did(&self, phase: Phase, name: &str, summary: impl Into<String>) {
        self.observer.finished(&StepRecord {
            summary: Some(summary.into()),
            ..StepRecord::new(phase, name, StepOutcome::Changed)
        });
    }

    /// Runs a plan and fills in `record`.
    pub async fn run(&mut self, plan: Plan, secrets: &Redactor, options: RunOptions, record: &mut Record) {
        let engine = Engine {
            system: self.system.clone(),
            root: self.root.clone(),
            options,
            secrets,
            observer: &*self.observer,
        };
        if self.was_signalled() {
            record.failure.get_or_insert_with(|| Stop::Signal.before_start().into());
        }
        engine.run(plan, &mut self.deadline, record).await;
    }

    /// Runs work that should not stop halfway, such as rewriting a set of files.
    ///
    /// The deadline or a signal leaves it time to finish, so only a disk that hangs makes it fail with
    /// [`ErrorKind::TimedOut`].
    pub async fn run_with_grace<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match self.deadline.run_with_grace(work).await {
            Some(result) => result,
            None => Err(Error::new("the disk did not respond in time").kind(ErrorKind::TimedOut)),
        }
    }

    /// Runs a plan that is only a stage of the work, and keeps no record of it.
    pub async fn run_part(&mut self, plan: Plan, secrets: &Redactor, options: RunOptions) -> Result<()> {
        let mut record = Record::begin("", Vec::new());
        self.run(plan, secrets, options, &mut record).await;
        match record.failure {
            Some(failure) => Err(failure.into()),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    struct Deaf;

    impl Observer for Deaf {}

    fn session(machine: &Fixture) -> Session {
        Session::new(machine.cx.root.clone(), machine.cx.system.clone(), Duration::from_secs(5), Arc::new(Deaf))
            .unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn cloud_init_is_waited_for_only_when_asked_and_another_run_always() {
        let machine = Fixture::new();
        machine.write("/run/cloud-init/enabled", "");
        machine.systemd.edit("cloud-final.service", |unit| unit.has_job = true);
        let error = session(&machine).lock(true).await.unwrap_err();
        assert!(error.kind == ErrorKind::Deadline && error.cause.contains("cloud-init"), "{error}");

        let mut first = session(&machine);
        first.lock(false).await.unwrap();
        let error = session(&machine).lock(false).await.unwrap_err();
        assert!(error.kind == ErrorKind::Deadline && error.cause.contains("another nodeboot run"), "{error}");
    }

    #[tokio::test(start_paused = true)]
    async fn background_work_gives_way_to_an_operator_and_gets_the_lock_back_afterwards() {
        let machine = Fixture::new();
        machine.write("/run/other", "");
        let order = std::cell::RefCell::new(Vec::new());
        let mut background = session(&machine);
        background.lock_in_background().await.unwrap();
        let work = async {
            let stuck = background.run_with_deadline("work", async |_| std::future::pending::<Result<()>>().await);
            assert_eq!(stuck.await.unwrap_err().kind, ErrorKind::GaveWay);
            background.lock_in_background().await.unwrap();
            order.borrow_mut().push("background");
        };
        let operator = async {
            let mut operator = session(&machine);
            operator.lock(false).await.unwrap();
            order.borrow_mut().push("operator");
        };
        tokio::join!(work, operator);
        assert_eq!(*order.borrow(), ["operator", "background"]);
    }
}
