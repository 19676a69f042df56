//! The one error type: a cause, and what is known about fixing it.

pub mod exit;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use self::exit::ExitCode;

/// A result that fails with an [`Error`] unless it names another type.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as a caller may act on it. No decision is made from an error's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ErrorKind {
    /// The input or the command line cannot work.
    Input,
    /// A signal stopped the work.
    Interrupted,
    /// The run's deadline passed.
    Deadline,
    /// A server or program did not answer in time.
    TimedOut,
    /// A server's certificate was refused.
    Untrusted,
    /// A download arrived, but was not what it should be.
    WrongContent,
    /// A stored file cannot be parsed.
    Damaged,
    /// A stored file has the format of a later release.
    NewerFormat,
    /// Background work stopped so that an operator's command could have the lock.
    GaveWay,
    /// Anything else.
    #[default]
    Other,
}

impl ErrorKind {
    /// Whether a signal or the deadline has stopped the run, so that nothing may go on past the error.
    pub fn is_stop(self) -> bool {
        matches!(self, Self::Interrupted | Self::Deadline)
    }
}

/// A failure, with what is known about fixing it.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    /// What happened, for people. It includes the text of every source.
    pub cause: String,
    /// The failing service's own fatal line.
    pub evidence: Option<String>,
    /// What the operator can do. It takes the place of the exit code's usual advice.
    pub remedy: Option<String>,
    /// The exit code. It takes the place of the step's usual one.
    pub code: Option<ExitCode>,
    /// Set when trying again may help: the least time to wait first.
    pub retry_after: Option<Duration>,
    /// The typed error that this one came from.
    pub source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// A lasting error of no special kind.
    pub fn new(cause: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Other,
            cause: cause.into(),
            evidence: None,
            remedy: None,
            code: None,
            retry_after: None,
            source: None,
        }
    }

    /// An error in the input or the command line.
    pub fn input(cause: impl Into<String>) -> Self {
        Self::new(cause).kind(ErrorKind::Input).code(ExitCode::Input)
    }

    /// The same error, of this kind.
    pub fn kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// The same error, with what the operator can do about it.
    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    /// The same error, with the failing service's own fatal line.
    pub fn evidence(mut self, line: Option<String>) -> Self {
        self.evidence = line;
        self
    }

    /// The same error, with this exit code.
    pub fn code(mut self, code: ExitCode) -> Self {
        self.code = Some(code);
        self
    }

    /// The same error, with this exit code unless it has one already.
    pub fn or_code(mut self, code: ExitCode) -> Self {
        self.code.get_or_insert(code);
        self
    }

    /// The same error, as one that trying again may cure.
    pub fn transient(mut self) -> Self {
        self.retry_after.get_or_insert_default();
        self
    }

    /// The same error, as one that ends a retry.
    pub fn permanent(mut self) -> Self {
        self.retry_after = None;
        self
    }

    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        self.retry_after.is_some()
    }

    /// Says what was going on when this happened.
    pub fn context(mut self, what: impl fmt::Display) -> Self {
        self.cause = format!("{what}: {}", self.cause);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// Turns a foreign error into ours, with every source in its chain.
pub trait ResultExt<T> {
    /// Makes the error ours, with `what` before its text.
    fn with_context<S: fmt::Display>(self, what: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> ResultExt<T> for Result<T, E> {
    fn with_context<S: fmt::Display>(self, what: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| {
            let mut cause = format!("{}: {error}", what());
            for source in std::iter::successors(error.source(), |source| source.source()) {
                let text = source.to_string();
                if !cause.contains(&text) {
                    cause = format!("{cause}: {text}");
                }
            }
            Error { source: Some(Arc::new(error)), ..Error::new(cause) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug)]
    struct Layer(&'static str, Option<Box<Layer>>);

    impl fmt::Display for Layer {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }
    }

    impl std::error::Error for Layer {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            self.1.as_deref().map(|layer| layer as _)
        }
    }

    #[test]
    fn each_source_is_quoted_once() {
        let refused = Layer("refused", None);
        let connect = Layer("connect: refused", Some(Box::new(refused)));
        let result: Result<(), _> = Err(Layer("request", Some(Box::new(connect))));
        assert_eq!(result.with_context(|| "fetch").unwrap_err().cause, "fetch: request: connect: refused");
    }
}
