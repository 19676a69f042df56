//! One step of a plan, and the id that code knows it by.

use std::path::{Path, PathBuf};

use super::claim::Claim;
use super::resource::{Host, Resource};
use crate::error::exit::ExitCode;
use crate::order::phase::{Phase, Selection};
use crate::sys::root::Root;

/// What a step is about. Code tells steps apart by this, so that a label can be reworded freely.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepId {
    /// It looks after this file, directory or link.
    Path(PathBuf),
    /// It starts this systemd unit.
    Unit(String),
    /// It downloads and verifies this artifact, which a later step installs.
    Fetch(String),
    /// It runs this hook of the operator's.
    Hook(String),
    /// Any other work, with the thing that it is done to if there can be several.
    Task(&'static str, Option<String>),
}

/// A step's id, with its label for people.
pub struct StepName {
    pub id: StepId,
    pub label: String,
}

impl StepName {
    /// Work that a plan holds once, such as `("swap-off", "swap")`.
    pub fn task(id: &'static str, label: impl Into<String>) -> Self {
        Self { id: StepId::Task(id, None), label: label.into() }
    }

    /// Work that a plan holds once for each `subject`, such as a user or a kernel module.
    pub fn task_for(id: &'static str, subject: impl Into<String>, label: impl Into<String>) -> Self {
        Self { id: StepId::Task(id, Some(subject.into())), label: label.into() }
    }

    /// The step that looks after `path`.
    pub fn path(path: impl AsRef<Path>) -> Self {
        Self { id: StepId::Path(path.as_ref().into()), label: path.as_ref().display().to_string() }
    }

    /// The step that starts `unit`.
    pub fn unit(unit: &str) -> Self {
        Self { id: StepId::Unit(unit.into()), label: unit.into() }
    }

    /// The step that downloads `artifact`.
    pub fn fetch(artifact: &str) -> Self {
        Self { id: StepId::Fetch(artifact.into()), label: format!("fetch {artifact}") }
    }

    /// The step that runs the hook `name`.
    pub fn hook(name: &str) -> Self {
        Self { id: StepId::Hook(name.into()), label: format!("hook {name}") }
    }
}

/// One resource, with its place in a run.
pub struct Step {
    pub id: StepId,
    /// What people read. No decision is made from it.
    pub label: String,
    pub phase: Phase,
    /// Other phases that need it, so that it runs with any of them.
    pub serves: Vec<Phase>,
    /// The exit code of a failure that does not bring its own.
    pub code: ExitCode,
    /// It runs at the very end, however the run went.
    pub is_cleanup: bool,
    /// If it fails in a first boot, nobody can log in, and the platform is told so.
    pub is_essential: bool,
    /// That it has work to do says nothing of the node's health, or only repeats another step.
    pub is_housekeeping: bool,
    /// Its check asks the runtime, etcd or the API server, and tells nothing while they are down.
    pub asks_services: bool,
    /// It refuses a change that cannot work, and so runs whatever phases are selected. An undo has no use for it.
    pub is_guard: bool,
    /// This run skips it, whatever phases are selected.
    pub is_left_out: bool,
    /// What it needs in order to take effect, such as the registry of a manifest's images.
    pub hosts: Vec<Host>,
    /// What it puts on the node.
    pub claims: Vec<Claim>,
    pub resource: Box<dyn Resource>,
}

impl Step {
    /// A step with no special treatment, whose failure exits with [`ExitCode::File`].
    pub fn new(phase: Phase, name: StepName, resource: impl Resource + 'static) -> Self {
        Self {
            id: name.id,
            label: name.label,
            phase,
            serves: Vec::new(),
            code: ExitCode::File,
            is_cleanup: false,
            is_essential: false,
            is_housekeeping: false,
            asks_services: false,
            is_guard: false,
            is_left_out: false,
            hosts: Vec::new(),
            claims: resource.claims(),
            resource: Box::new(resource),
        }
    }

    /// The hosts that it needs on the machine under `root`, apart from the package manager's sources.
    pub fn needed_hosts(&self, root: &Root) -> Vec<Host> {
        [self.hosts.clone(), self.resource.hosts(root)].concat()
    }

    /// Whether a run of these phases takes this step.
    pub fn is_in(&self, selection: &Selection) -> bool {
        let is_selected = self.serves.iter().chain([&self.phase]).any(|phase| selection.includes(*phase));
        !self.is_left_out && (is_selected || self.is_guard)
    }
}
