//! The builder that every plan is made with: a node's, an image's and a first boot's.

pub mod artifact;
pub mod encode;
pub mod first_boot;
pub mod locations;
pub mod template;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::engine::plan::{Added, Draft, Plan, Point};
use crate::engine::resource::Resource;
use crate::engine::step::{StepId, StepName};
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::facts::Facts;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::artifact::Downloads;
use crate::resource::service::Service;
use crate::resource::service::enabling::Enabled;
use crate::secret::Redactor;

/// The id of the step that enables the units.
pub const ENABLING: StepId = StepId::Task("enable-units", None);

/// A plan in the making, with what every step may need to know.
pub struct Builder<'a> {
    pub facts: &'a Facts,
    pub secrets: &'a Redactor,
    pub downloads: Arc<Downloads>,
    /// The path and the text of each static pod's manifest, built in or given.
    pub static_pods: Vec<(PathBuf, String)>,
    /// The paths that the saved config has put on the node, which are ours even if this plan drops them.
    pub earlier_paths: Vec<PathBuf>,
    /// Binaries go where an image keeps them.
    is_image: bool,
    draft: Draft,
    /// The units to enable, all in one reload.
    units: Enabled,
    /// The steps of the turn before this one, and of this one. See [`Builder::add_in_turn`].
    previous_turn: Vec<Point>,
    turn: Vec<Point>,
}

impl<'a> Builder<'a> {
    /// An empty plan, whose barriers are in their order.
    pub fn new(facts: &'a Facts, secrets: &'a Redactor, downloads: Arc<Downloads>) -> Self {
        let mut draft = Draft::default();
        for chain in Barrier::ORDER {
            for pair in chain.windows(2) {
                draft.order(pair[0], pair[1]);
            }
        }
        let units = Enabled::default();
        Self {
            facts,
            secrets,
            downloads,
            static_pods: Vec::new(),
            earlier_paths: Vec::new(),
            is_image: false,
            draft,
            units,
            previous_turn: Vec::new(),
            turn: Vec::new(),
        }
    }

    /// The same plan, for an image.
    pub fn for_image(self) -> Self {
        Self { is_image: true, ..self }
    }

    /// Adds a step, which the caller orders with [`Added::between`], [`Added::after`] or [`Added::before`].
    pub fn add(&mut self, phase: Phase, name: StepName, resource: impl Resource + 'static) -> Added<'_> {
        self.draft.add(phase, name, resource)
    }

    /// Adds a step that is named after the path which its resource owns. The caller orders it.
    pub fn add_path(&mut self, phase: Phase, resource: impl Resource + 'static) -> Added<'_> {
        let name = StepName::path(resource.path().unwrap_or(Path::new("")));
        self.add(phase, name, resource)
    }

    /// Adds a file, directory or link at the usual time: after the packages, and before anything reads it.
    pub fn file(&mut self, phase: Phase, resource: impl Resource + 'static) -> Added<'_> {
        self.add_path(phase, resource).between(Barrier::Packaged, Barrier::Written)
    }

    /// As [`Builder::file`], unless an earlier step owns the path, as the input's own file of that name does.
    pub fn default_file(&mut self, phase: Phase, resource: impl Resource + 'static) {
        if !resource.path().is_some_and(|path| self.owns(path)) {
            self.file(phase, resource);
        }
    }

    /// Enables a unit, and adds the step that starts it. The caller orders that step.
    pub fn start(&mut self, phase: Phase, service: Service) -> Added<'_> {
        self.enable(phase, &service);
        let claim = service.claim();
        let step = self.add(phase, StepName::unit(&service.unit), service).code(ExitCode::UnitStart);
        match claim {
            Some(claim) => step.claims(claim),
            None => step,
        }
    }

    /// Enables a unit for later boots.
    pub fn enable(&mut self, phase: Phase, service: &Service) {
        self.units.add(phase, service);
    }

    /// Lets systemd's reload wait until the node has proved itself, if no unit needs it in order to start.
    /// It follows the last [`Builder::start`].
    pub fn reload_later(&mut self) {
        let (phases, late_reload) = (self.units.phases(), self.units.reload_later());
        self.add(Phase::System, StepName::task("late-reload", "systemd"), late_reload)
            .between(Barrier::Proven, Barrier::Tidied)
            .serves(phases)
            .code(ExitCode::UnitStart);
    }

    /// Adds the step that enables all the units. It follows the last [`Builder::start`].
    pub fn add_enabling(&mut self) {
        let units = std::mem::take(&mut self.units);
        if !self.facts.is_first_run() {
            self.add(Phase::System, StepName::task("unit-states", "state of the units"), units.look_ahead())
                .between(Barrier::Begun, Barrier::Written);
        }
        let phases = units.phases();
        self.add(Phase::System, StepName { id: ENABLING, label: "units".into() }, units)
            .between(Barrier::Configured, Barrier::Enabled)
            .serves(phases)
            .code(ExitCode::UnitStart);
    }

    /// Adds a step that waits for those of the previous turn, and runs beside the others of this turn.
    ///
    /// It is for work whose order the input dictates, such as user data's.
    pub fn add_in_turn(&mut self, phase: Phase, name: StepName, resource: impl Resource + 'static) -> Added<'_> {
        let mut step = self.draft.add(phase, name, resource);
        for earlier in &self.previous_turn {
            step = step.after(*earlier);
        }
        self.turn.push(step.point());
        step
    }

    /// Begins a new turn, which waits for all of this one.
    pub fn next_turn(&mut self) {
        if !self.turn.is_empty() {
            self.previous_turn = std::mem::take(&mut self.turn);
        }
    }

    /// Lets later turns start without waiting for the steps of this one so far.
    pub fn detach_turn(&mut self) {
        self.turn.clear();
    }

    /// Whether a step of the plan owns `path`.
    pub fn owns(&self, path: impl AsRef<Path>) -> bool {
        self.draft.owns(path.as_ref())
    }

    /// The steps so far, for ordering that depends on them.
    pub fn draft(&mut self) -> &mut Draft {
        &mut self.draft
    }

    /// The finished plan. It fails on two owners of one path, and on steps that wait for each other.
    pub fn finish(self) -> Result<Plan> {
        self.draft.finish()
    }
}
