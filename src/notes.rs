//! How running work tells what it waits for, and the retry loop that does so.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub enum Note {
    /// The latest reason why the work is not done. It is the cause reported if the deadline passes.
    Waiting(Error),
    Progress(String),
    Warning(String),
}

#[derive(Clone)]
pub struct Notes(Arc<dyn Fn(Note) + Send + Sync>);

impl Notes {
    pub fn new(receive: impl Fn(Note) + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }

    pub fn warn(&self, text: impl Into<String>) {
        (self.0)(Note::Warning(text.into()));
    }

    pub fn progress(&self, text: impl Into<String>) {
        (self.0)(Note::Progress(text.into()));
    }

    pub fn waiting(&self, reason: Error) {
        (self.0)(Note::Waiting(reason));
    }

    /// Repeats `attempt` while it fails transiently. The caller's deadline ends it by dropping it.
    pub async fn retry<T, F>(&self, mut backoff: Backoff, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let started = Instant::now();
        loop {
            match attempt().await {
                Err(error) if error.is_transient() && backoff.allows_more(started) => {
                    let pause = backoff.next_pause().max(error.retry_after.unwrap_or_default());
                    self.waiting(error);
                    tokio::time::sleep(pause).await;
                }
                result => return result.map_err(Error::permanent),
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pause: Duration,
    longest: Duration,
    attempts: Option<u32>,
    patience: Option<Duration>,
}

impl Backoff {
    /// For a local condition that is cheap to test.
    pub const POLL: Self = Self::between(Duration::from_millis(20), Duration::from_millis(250));
    /// For a server that may be overloaded, or a command that is costly to repeat.
    pub const GENTLE: Self = Self::between(Duration::from_millis(400), Duration::from_secs(30));

    /// For a platform's own services, which ask for about one try a second.
    pub const STEADY: Self = Self::between(Duration::from_millis(500), Duration::from_secs(2));

    const fn between(pause: Duration, longest: Duration) -> Self {
        Self { pause, longest, attempts: None, patience: None }
    }

    pub const fn attempts(mut self, attempts: u32) -> Self {
        self.attempts = Some(attempts);
        self
    }

    pub const fn patience(mut self, patience: Duration) -> Self {
        self.patience = Some(patience);
        self
    }

    fn allows_more(&self, started: Instant) -> bool {
        self.attempts.is_none_or(|left| left > 1) && self.patience.is_none_or(|limit| started.elapsed() < limit)
    }

    /// Jittered, so that the nodes of a scale set do not all come back at once.
    pub fn next_pause(&mut self) -> Duration {
        let pause = self.pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.pause = (self.pause * 2).min(self.longest);
        self.attempts = self.attempts.map(|left| left.saturating_sub(1));
        pause
    }
}
