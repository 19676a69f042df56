//! What a command did, and assertions on it.

use std::fmt;
use std::process::Command;

use serde_json::Value;

pub struct Output {
    command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn new(command: String, output: &std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { command, code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    pub fn of(command: &mut Command) -> Self {
        Self::new(format!("{:?}", command.get_args().collect::<Vec<_>>()), &command.output().unwrap())
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self}"))
    }

    #[track_caller]
    pub fn reveals_none_of(self, secrets: &[String]) -> Self {
        let leaked = secrets.iter().find(|secret| self.stdout.contains(*secret) || self.stderr.contains(*secret));
        assert!(leaked.is_none(), "{leaked:?} is in the output of {self}");
        self
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code} from {self}");
        self
    }

    /// Asserts that the text is in standard output, where a command's result is.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} from {self}");
        self
    }

    /// What the run blames, if its deadline ended it.
    pub fn deadline_report(&self) -> Option<&str> {
        let (_, report) = self.stderr.rsplit_once("the deadline of ")?;
        Some(report)
    }

    /// Asserts that the text is in the last 4 KiB of standard error, which is all that Azure shows.
    #[track_caller]
    pub fn reports(self, text: &str) -> Self {
        let start = self.stderr.len().saturating_sub(4096);
        let tail = &self.stderr[self.stderr.ceil_char_boundary(start)..];
        assert!(tail.contains(text), "expected {text:?} from {self}");
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        write!(f, "{command}\nexit: {code:?}\nstdout:\n{stdout}\nstderr:\n{stderr}")
    }
}
