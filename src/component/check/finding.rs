//! One thing that is wrong with a node, and the advice that goes with it.

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

use super::cure::Cure;

/// The advice of a finding that `repair` has a cure for, and of no other.
pub const REPAIR: &str = "nodeboot repair";

/// The part of a node that a finding is in. Each depends on those before it, so an earlier fault may be the cause of
/// a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layer {
    Machine,
    Disks,
    Credentials,
    Files,
    Runtime,
    Etcd,
    Kubelet,
    ControlPlane,
    Cluster,
}

/// How bad a finding is. Only a fault makes a node unhealthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Fault,
    Warning,
}

/// What a check has seen. It becomes a [`Finding`] only with its advice, so that none is given by default.
#[must_use]
pub struct Observation(Finding);

impl Observation {
    /// The finding, with what the operator should run or do.
    pub fn fix(self, fix: impl Into<String>) -> Finding {
        Finding { fix: fix.into(), ..self.0 }
    }

    /// The finding, which `repair` puts right in this way.
    pub fn cure(self, cure: Cure) -> Finding {
        self.fix(REPAIR).tries(cure)
    }

    /// The finding, which has many possible causes. It keeps this advice only if no check finds one.
    pub fn symptom(self, fix: impl Into<String>) -> Finding {
        self.fix(fix).unless_caused()
    }

    /// The finding about a program that will not stay up with the files that it has. `command` shows its log.
    pub fn see_log(self, command: &str) -> Finding {
        let advice = "if it blames a setting, run nodeboot rollback, or correct the setting with nodeboot apply --set";
        self.symptom(format!("read the log with {command}; {advice}"))
            .or_by_hand(format!("read the log with {command}, and fix the error that it shows"))
    }
}

/// One thing that is wrong with a node. Its texts are for people. Only a `fix` that is exactly [`REPAIR`] decides anything.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The id of the check that found it, which `doctor` fills in.
    pub check: &'static str,
    pub severity: Severity,
    pub layer: Layer,
    pub subject: String,
    pub problem: String,
    /// The service's own fatal line.
    pub evidence: Option<String>,
    /// What the operator should run or do.
    pub fix: String,
    /// The same on a node whose files are another tool's, if `fix` would not do there.
    #[serde(skip)]
    pub fix_by_hand: Option<String>,
    #[serde(skip)]
    pub cure: Option<Cure>,
    /// The path, unit or program that it is about, by its name on the machine. A fault stands for any drift of that.
    #[serde(skip)]
    pub about: Option<String>,
    /// An earlier fault, if there is one, is taken to be its cause and gives it its advice.
    #[serde(skip)]
    pub is_symptom: bool,
    /// It is only a step that an unfinished run has left, and comes after everything else.
    #[serde(skip)]
    pub is_left_to_do: bool,
}

impl Finding {
    /// Something that makes the node unhealthy.
    pub fn fault(layer: Layer, subject: impl Display, problem: impl Into<String>) -> Observation {
        Observation(Self {
            check: "",
            severity: Severity::Fault,
            layer,
            subject: subject.to_string(),
            problem: problem.into(),
            evidence: None,
            fix: String::new(),
            fix_by_hand: None,
            cure: None,
            about: None,
            is_symptom: false,
            is_left_to_do: false,
        })
    }

    /// A fault of a file, directory or mount point.
    pub fn fault_at(layer: Layer, path: &Path, problem: impl Into<String>) -> Observation {
        Observation(Self::fault(layer, path.display(), problem).0.about(path.display()))
    }

    /// Something that the operator should know of a node that works.
    pub fn warning(layer: Layer, subject: impl Display, problem: impl Into<String>) -> Observation {
        Observation(Self { severity: Severity::Warning, ..Self::fault(layer, subject, problem).0 })
    }

    /// The same finding and advice, with something for `repair` to try.
    pub fn tries(self, cure: Cure) -> Self {
        Self { cure: Some(cure), ..self }
    }

    /// The same finding, with the advice for a node that has no config to `nodeboot apply`.
    pub fn or_by_hand(self, fix: impl Into<String>) -> Self {
        Self { fix_by_hand: Some(fix.into()), ..self }
    }

    /// The same finding, whose advice holds only if no earlier fault explains it.
    pub fn unless_caused(self) -> Self {
        Self { is_symptom: true, ..self }
    }

    /// The same finding, with a line from a log.
    pub fn evidence(self, evidence: Option<String>) -> Self {
        Self { evidence, ..self }
    }

    /// The same finding, about the path, unit or program of this name.
    pub fn about(self, name: impl Display) -> Self {
        Self { about: Some(name.to_string()), ..self }
    }

    /// Whether it makes the node unhealthy.
    pub fn is_fault(&self) -> bool {
        self.severity == Severity::Fault
    }

    /// Whether it is a cause that `repair` can do nothing about.
    pub fn needs_operator(&self) -> bool {
        self.is_fault() && self.cure.is_none() && !self.is_symptom
    }
}
