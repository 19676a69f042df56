//! A command line as plain data, what came of it, and the trait that runs it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::error::{Error, Result};

/// How long a command may take before it counts as hung.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Finds and runs programs.
#[async_trait]
pub trait Processes: Send + Sync {
    /// Where `program` is, if it is installed and can be run.
    fn find(&self, program: &Path) -> Option<PathBuf>;

    /// Runs a command to its end, with its output in `log` if there is one. It does not fail because of the exit status.
    async fn execute(&self, command: &Command, log: Option<File>) -> Result<Output>;

    /// Runs a command and returns its output, whatever its exit status.
    async fn output(&self, command: &Command) -> Result<Output> {
        self.execute(command, None).await
    }

    /// Runs a command and returns its standard output. Any exit status but 0 is a lasting error.
    async fn run(&self, command: &Command) -> Result<String> {
        let output = self.output(command).await?;
        if output.success() { Ok(output.stdout) } else { Err(command.failure(&output)) }
    }

    /// What `program --version` prints.
    async fn version_text(&self, program: &Path) -> Result<String> {
        self.run(&Command::new(program).arg("--version")).await
    }

    /// Like [`Self::run`], for a command that may work another time: its failure is transient.
    async fn attempt(&self, command: &Command) -> Result<String> {
        let output = self.output(command).await?;
        if output.success() { Ok(output.stdout) } else { Err(command.failure(&output).transient()) }
    }
}

/// A program with its arguments, environment and input.
#[derive(Clone)]
pub struct Command {
    pub(in crate::sys) program: OsString,
    pub(in crate::sys) args: Vec<OsString>,
    pub(in crate::sys) env: Vec<(String, String)>,
    pub(in crate::sys) stdin: Option<Vec<u8>>,
    pub(in crate::sys) timeout: Option<Duration>,
}

impl Command {
    /// A command that counts as hung after two minutes.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().into(),
            args: Vec::new(),
            env: Vec::new(),
            stdin: None,
            timeout: Some(TIMEOUT),
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets a variable. The child inherits none of ours.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets its standard input, which is the only way to hand a child a secret.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = Some(bytes.into());
        self
    }

    /// Lifts the timeout, for work that may rightly take long: only the run's deadline ends it.
    pub fn slow(mut self) -> Self {
        self.timeout = None;
        self
    }

    /// The program and all its arguments. Nothing is quoted, for that would hide a secret from the redactor.
    pub fn line(&self) -> String {
        let mut line = self.program.display().to_string();
        for arg in &self.args {
            line.push(' ');
            line.push_str(&arg.to_string_lossy());
        }
        line
    }

    /// The error for a run of this command that ended badly. Its source is a [`Complaint`].
    pub fn failure(&self, output: &Output) -> Error {
        let last_words = output.last_words();
        let error = Error::new(format!("`{self}` {}: {last_words}", output.ending()));
        Error { source: Some(Arc::new(Complaint(last_words))), ..error }
    }
}

/// The start of the command line, for messages.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        write!(f, "{}", self.program.display())?;
        for arg in self.args.iter().take(SHOWN) {
            write!(f, " {}", arg.display())?;
        }
        if self.args.len() > SHOWN {
            f.write_str(" ...")?;
        }
        Ok(())
    }
}

/// How a command ended, and what it printed.
#[derive(Clone, Debug)]
pub struct Output {
    /// The exit status; `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Whether it exited with 0.
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }

    /// The last three lines of its standard error, or else of its standard output, on one line.
    pub fn last_words(&self) -> String {
        let text = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        lines[lines.len().saturating_sub(3)..].join("; ")
    }

    pub(super) fn ending(&self) -> String {
        match self.code {
            Some(code) => format!("exited {code}"),
            None => "was killed".into(),
        }
    }
}

/// The last words of a program that failed, with none of ours among them.
#[derive(Debug)]
pub struct Complaint(pub String);

impl Complaint {
    /// What the program said, if `error` is the failure of one.
    pub fn of(error: &Error) -> Option<&str> {
        let complaint: &Self = error.source.as_ref()?.downcast_ref()?;
        Some(&complaint.0)
    }
}

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Complaint {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_quotes_the_last_three_lines_and_prefers_standard_error() {
        let output = Output { code: Some(2), stdout: "noise".into(), stderr: "a\nb\n\n c \nd\n".into() };
        let error = Command::new("mount").arg("/x").failure(&output).context("disk");
        assert_eq!(error.cause, "disk: `mount /x` exited 2: b; c; d");
        assert_eq!(Complaint::of(&error), Some("b; c; d"));

        let killed = Output { code: None, stdout: "half".into(), stderr: " \n".into() };
        assert_eq!(Command::new("mkfs").failure(&killed).cause, "`mkfs` was killed: half");
    }

    #[test]
    fn a_message_shortens_the_line_and_the_log_shows_all_but_the_input() {
        let command = Command::new("x").args("1 2 3 4 5 6 7 8 9".split(' ')).env("KEY", "secret").stdin("secret");
        assert_eq!(command.to_string(), "x 1 2 3 4 5 6 7 8 ...");
        assert_eq!(command.line(), "x 1 2 3 4 5 6 7 8 9");
    }
}
