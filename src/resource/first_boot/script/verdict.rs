//! From the statuses of a script's commands to what counts as its failure.

use super::kubeadm::{self, Finder, SENTINEL};
use super::outcome::{Failure, Kubeadm, Outcome};
use super::output::Log;
use super::redact;
use super::trace::{Mark, Statement};
use crate::secret::Redactor;

/// How many failures that a script went on past are reported.
const MAX_WARNINGS: usize = 20;

/// How a command or a script ended.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Exited(i32),
    Killed,
    /// It was still running when the machine went down, or `boot` was stopped.
    CutShort,
}

/// One run of a script.
pub struct Run<'a> {
    /// A script that is not traced is one statement, with 0 as its line.
    pub statements: &'a [Statement],
    pub marks: &'a [Mark],
    pub end: End,
    /// `None` if the run was at an earlier time.
    pub log: Option<&'a Log>,
    pub secrets: &'a Redactor,
    pub kubeadm: &'a Finder,
    /// Whether Cluster API's sentinel exists. `None` if the machine may have restarted since.
    pub has_sentinel: Option<bool>,
    /// Whether kubeadm's files have appeared during the run.
    pub has_begun_kubeadm: bool,
}

impl Run<'_> {
    /// The script fails by its last command, as in cloud-init, or by a kubeadm that has not succeeded.
    pub fn outcome(&self) -> Outcome {
        let mut outcome = Outcome::default();
        let Some(last_statement) = self.statements.len().checked_sub(1) else { return outcome };
        let last = self.marks.len().min(last_statement);
        let runs_kubeadm = |&index: &usize| self.kubeadm.is_in(&self.statements[index].text);
        let kubeadm = (0..=last).rfind(runs_kubeadm);
        let promises_sentinel = self.statements.iter().any(|statement| statement.text.contains(SENTINEL));
        let lacks_sentinel = promises_sentinel && self.has_sentinel == Some(false);

        let failed_kubeadm = kubeadm.filter(|&index| self.has_failed(index));
        let culprit = failed_kubeadm.or(Some(last).filter(|&index| self.has_failed(index)));
        outcome.error = culprit.map(|index| self.failure(index, kubeadm == Some(index)));
        if culprit.is_none() && lacks_sentinel {
            let index = kubeadm.unwrap_or(last);
            let what = format!("did not write {SENTINEL}{}", self.place(index));
            outcome.error = Some(Failure { what, cause: self.cause(index, kubeadm.is_some()) });
        }
        outcome.kubeadm = match kubeadm {
            Some(_) if failed_kubeadm.is_some() || lacks_sentinel => Kubeadm::Failed,
            Some(_) => Kubeadm::Succeeded,
            None if self.has_begun_kubeadm && outcome.error.is_some() => Kubeadm::Failed,
            None => Kubeadm::NotRun,
        };
        for index in 0..=last {
            if self.has_failed(index) && culprit != Some(index) && !self.is_test(index) {
                outcome.warnings.push(self.failure(index, runs_kubeadm(&index)));
            }
        }
        outcome.warnings.truncate(MAX_WARNINGS);
        outcome
    }

    fn end_of(&self, index: usize) -> End {
        self.marks.get(index).map_or(self.end, |mark| End::Exited(mark.code))
    }

    fn has_failed(&self, index: usize) -> bool {
        self.end_of(index) != End::Exited(0)
    }

    /// Whether a status is an answer and no failure: the next command reads it, or it is that of `[ … ] && …`.
    fn is_test(&self, index: usize) -> bool {
        let text = self.statements[index].text.trim_start();
        let is_guard = (text.starts_with("[ ") || text.starts_with("test ")) && text.contains("&&");
        let is_read = self.statements.get(index + 1).is_some_and(|next| next.text.contains("$?"));
        is_read || (is_guard && self.end_of(index) == End::Exited(1) && self.output(index).is_empty())
    }

    fn failure(&self, index: usize, is_kubeadm: bool) -> Failure {
        let end = match self.end_of(index) {
            End::Exited(code) => format!("exited {code}"),
            End::Killed => "was killed".into(),
            End::CutShort => "was cut short".into(),
        };
        Failure { what: format!("{end}{}", self.place(index)), cause: self.cause(index, is_kubeadm) }
    }

    fn place(&self, index: usize) -> String {
        match &self.statements[index] {
            Statement { line: 0, .. } => String::new(),
            Statement { line, text } => format!(" at line {line}, `{}`", self.secrets.clean(&redact::outline(text))),
        }
    }

    fn output(&self, index: usize) -> String {
        let Some(log) = self.log else { return String::new() };
        let length_after = |index: usize| self.marks.get(index)?.log_length;
        log.text(index.checked_sub(1).and_then(length_after).unwrap_or(log.start), length_after(index))
    }

    fn cause(&self, index: usize, is_kubeadm: bool) -> Option<String> {
        let output = self.output(index);
        let line = if is_kubeadm {
            kubeadm::error_in(&output)?
        } else {
            // What `set -x` prints is no cause, and has the values of variables in it.
            let is_said = |line: &&str| !line.trim().is_empty() && !line.starts_with('+');
            self.secrets.scrub(&output).lines().rfind(is_said)?.to_owned()
        };
        Some(redact::cause(&line, self.secrets))
    }
}
