//! What ends a run from outside: the one deadline, signals, and for background work an operator who wants the lock.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::Instant;

use super::lock::Lock;
use crate::error::exit::ExitCode;
use crate::error::{Error, ErrorKind, Result, ResultExt};
use crate::retry::reporter::{Event, Reporter};
use crate::sys::root::Root;

/// How often background work looks whether the lock is wanted.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// How long delicate work, and then each piece of clean-up, may go on once the run is out of time.
pub const GRACE: Duration = Duration::from_secs(20);

/// The time that a command has in all, and the signals that end it sooner.
pub struct Deadline {
    /// When the command began.
    pub started: Instant,
    length: Duration,
    end: Instant,
    /// Whether a signal has come. It never turns false again.
    signalled: watch::Sender<bool>,
    /// It has stopped some work already.
    was_reached: bool,
    /// The machine on which the work gives way to a command that waits for the lock, if it does.
    pub gives_way_on: Option<Root>,
}

/// Why work is stopped from outside.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// It has had this long.
    Deadline(Duration),
    /// SIGTERM or SIGINT has come.
    Signal,
    /// An operator's command waits for the lock.
    LockWanted,
}

impl Stop {
    /// The error for work that was not started.
    pub fn before_start(self) -> Error {
        self.explain(Some(Event::Waiting(Error::new("the remaining steps were not started"))))
    }

    /// The error for work that was stopped, given the last thing that it said.
    pub fn explain(self, last: Option<Event>) -> Error {
        let error = match last {
            Some(Event::Waiting(error)) => error.permanent(),
            Some(Event::Progress(text)) => Error::new(format!("still in progress: {text}")),
            _ => Error::new("still in progress"),
        };
        match self {
            Self::Deadline(length) => error
                .context(format!("the deadline of {} passed", humantime::format_duration(in_milliseconds(length))))
                .kind(ErrorKind::Deadline),
            Self::Signal => Error::new(format!("stopped by a signal: {error}"))
                .kind(ErrorKind::Interrupted)
                .code(ExitCode::Interrupted),
            Self::LockWanted => {
                error.context("stopped so that another command could take the lock").kind(ErrorKind::GaveWay)
            }
        }
    }
}

/// Ends once a command waits for the lock of this machine, and with no machine never.
async fn lock_wanted(root: Option<&Root>) {
    let Some(root) = root else { return std::future::pending().await };
    while !Lock::is_wanted(root) {
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}

/// Keeps the latest event that says why work is not done. An error outranks the progress of the retry after it.
pub fn remember(last: &mut Option<Event>, event: &Event) {
    let is_kept = match event {
        Event::Waiting(_) => true,
        Event::Progress(_) => !matches!(last, Some(Event::Waiting(_))),
        Event::Warning(_) => false,
    };
    if is_kept {
        *last = Some(event.clone());
    }
}

impl Deadline {
    /// Starts the clock. From now on SIGTERM and SIGINT no longer end the process by themselves.
    pub fn start(length: Duration) -> Result<Self> {
        let listen = |kind| signal(kind).with_context(|| "cannot listen for signals");
        let mut terminate = listen(SignalKind::terminate())?;
        let mut interrupt = listen(SignalKind::interrupt())?;
        let signalled = watch::Sender::new(false);
        let sender = signalled.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            sender.send_replace(true);
        });
        let started = Instant::now();
        Ok(Self { started, length, end: started + length, signalled, was_reached: false, gives_way_on: None })
    }

    /// Gives the command `length` more from now. A signal that has come still counts.
    pub fn renew(&mut self, length: Duration) {
        self.length = length;
        self.end = Instant::now() + length;
        self.was_reached = false;
    }

    /// The time until the deadline, which is zero once it has passed.
    pub fn time_left(&self) -> Duration {
        self.end.saturating_duration_since(Instant::now())
    }

    /// Whether SIGTERM or SIGINT has come at any time since the start.
    pub fn was_signalled(&self) -> bool {
        *self.signalled.borrow()
    }

    /// Waits for a reason to stop. Once there is one, it returns at once.
    pub async fn reached(&mut self) -> Stop {
        let mut signalled = self.signalled.subscribe();
        let stop = tokio::select! {
            biased;
            _ = signalled.wait_for(|has_come| *has_come) => Stop::Signal,
            () = tokio::time::sleep_until(self.end) => Stop::Deadline(self.length),
            () = lock_wanted(self.gives_way_on.as_ref()) => Stop::LockWanted,
        };
        self.was_reached = true;
        stop
    }

    /// Runs work that is wanted even when the run is being stopped, such as saving its record.
    ///
    /// From the deadline or a signal on, it has [`GRACE`] to end; `None` if it did not.
    pub async fn run_with_grace<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        if !self.was_reached {
            tokio::select! {
                result = &mut work => return Some(result),
                _ = self.reached() => {}
            }
        }
        tokio::time::timeout(GRACE, work).await.ok()
    }

    /// Runs work outside a plan, and drops it at the deadline or on a signal. After a signal it does not start.
    pub async fn run<T>(
        &mut self,
        report: impl Fn(&Event) + Send + Sync + 'static,
        work: impl AsyncFnOnce(&Reporter) -> Result<T>,
    ) -> Result<T> {
        if self.was_signalled() {
            return Err(Stop::Signal.before_start());
        }
        let last = Arc::new(Mutex::new(None));
        let kept = last.clone();
        let reporter = Reporter::new(move |event| {
            remember(&mut kept.lock().unwrap_or_else(PoisonError::into_inner), &event);
            report(&event);
        });
        tokio::select! {
            result = work(&reporter) => result,
            stop = self.reached() => Err(stop.explain(last.lock().unwrap_or_else(PoisonError::into_inner).take())),
        }
    }
}

#[cfg(test)]
impl Deadline {
    /// Acts as if a signal had come.
    pub fn interrupt(&mut self) {
        self.signalled.send_replace(true);
    }
}

/// A deadline that is what remains of another has digits that nobody wants to read.
fn in_milliseconds(length: Duration) -> Duration {
    Duration::new(length.as_secs(), length.subsec_millis() * 1_000_000)
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn the_last_error_outranks_later_progress_and_warnings() {
        let work = async |reporter: &Reporter| {
            reporter.waiting(Error::new("refused").transient());
            reporter.waiting(Error::new("HTTP 503").code(ExitCode::ImagePull).transient());
            reporter.progress("0 of 9 MB");
            reporter.warn("slow");
            pending::<Result<()>>().await
        };
        let error = Deadline::start(MINUTE).unwrap().run(|_| {}, work).await.unwrap_err();
        assert_eq!(error.cause, "the deadline of 1m passed: HTTP 503");
        assert_eq!((error.kind, error.code), (ErrorKind::Deadline, Some(ExitCode::ImagePull)));
        assert!(!error.is_transient());
    }

    #[tokio::test(start_paused = true)]
    async fn work_with_grace_is_given_up_a_little_after_the_deadline() {
        let mut deadline = Deadline::start(MINUTE).unwrap();
        assert_eq!(deadline.run_with_grace(pending::<()>()).await, None);
        assert_eq!(deadline.started.elapsed(), MINUTE + GRACE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_signal_during_work_with_grace_stops_the_work_after_it() {
        let mut deadline = Deadline::start(MINUTE).unwrap();
        deadline.interrupt();
        assert_eq!(deadline.run_with_grace(tokio::time::sleep(GRACE / 2)).await, Some(()));
        assert!(deadline.reached().await == Stop::Signal);
    }

    #[tokio::test(start_paused = true)]
    async fn a_renewed_deadline_counts_from_now_and_keeps_its_start() {
        let mut deadline = Deadline::start(MINUTE).unwrap();
        deadline.reached().await;
        assert_eq!(deadline.time_left(), Duration::ZERO);
        deadline.renew(2 * MINUTE);
        assert_eq!(deadline.time_left(), 2 * MINUTE);
        assert!(deadline.reached().await == Stop::Deadline(2 * MINUTE));
        assert_eq!(deadline.started.elapsed(), 3 * MINUTE);
    }

    #[tokio::test(start_paused = true)]
    async fn no_work_starts_after_a_signal_even_with_a_renewed_deadline() {
        let mut deadline = Deadline::start(MINUTE).unwrap();
        deadline.interrupt();
        deadline.reached().await;
        deadline.renew(MINUTE);
        assert!(deadline.was_signalled());
        let error = deadline.run(|_| {}, async |_| Ok(())).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Interrupted);
    }
}
