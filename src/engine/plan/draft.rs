//! A plan in the making.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::graph::{Plan, Point};
use crate::engine::claim::Claim;
use crate::engine::resource::{Host, Resource};
use crate::engine::step::{Step, StepName};
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::order::phase::Phase;

/// How many of the steps that wait for each other an error names.
const MAX_NAMED: usize = 5;

/// Steps and the order between them, not yet checked.
#[derive(Default)]
pub struct Draft {
    steps: Vec<Step>,
    /// Each is (earlier, later).
    edges: Vec<(Point, Point)>,
}

/// A step that has just been added, to say more about.
pub struct Added<'a> {
    draft: &'a mut Draft,
    index: usize,
}

impl Added<'_> {
    /// The point by which other steps can be ordered against it.
    pub fn point(&self) -> Point {
        Point::Step(self.index)
    }

    /// Has it wait for `earlier`.
    pub fn after(self, earlier: impl Into<Point>) -> Self {
        self.draft.order(earlier, Point::Step(self.index));
        self
    }

    /// Has `later` wait for it.
    pub fn before(self, later: impl Into<Point>) -> Self {
        self.draft.order(Point::Step(self.index), later);
        self
    }

    /// Has it wait for `earlier`, and `later` for it.
    pub fn between(self, earlier: impl Into<Point>, later: impl Into<Point>) -> Self {
        self.after(earlier).before(later)
    }

    /// Marks it as one without which nobody can log in: see [`Step::is_essential`].
    pub fn essential(self) -> Self {
        self.draft.steps[self.index].is_essential = true;
        self
    }

    /// Marks it as one that says nothing of the node's health: see [`Step::is_housekeeping`].
    pub fn housekeeping(self) -> Self {
        self.draft.steps[self.index].is_housekeeping = true;
        self
    }

    /// Marks it as one that no selection of phases skips: see [`Step::is_guard`].
    pub fn guard(self) -> Self {
        self.draft.steps[self.index].is_guard = true;
        self
    }

    /// Sets the exit code of a failure that does not bring its own.
    pub fn code(self, code: ExitCode) -> Self {
        self.draft.steps[self.index].code = code;
        self
    }

    /// Names the hosts that it needs in order to take effect.
    pub fn needs(self, hosts: Vec<Host>) -> Self {
        self.draft.steps[self.index].hosts = hosts;
        self
    }

    /// Names something that it puts on the node, beside what its resource names.
    pub fn claims(self, claim: Claim) -> Self {
        self.draft.steps[self.index].claims.push(claim);
        self
    }

    /// Names other phases that need it, so that it runs with any of them.
    pub fn serves(self, phases: Vec<Phase>) -> Self {
        self.draft.steps[self.index].serves = phases;
        self
    }

    /// Marks its check as one that needs running services: see [`Step::asks_services`].
    pub fn asks_services(self) -> Self {
        self.draft.steps[self.index].asks_services = true;
        self
    }

    /// Has it run at the very end, however the run went.
    pub fn cleanup(self) {
        self.draft.steps[self.index].is_cleanup = true;
    }
}

impl Draft {
    /// Adds a step that waits for nothing yet.
    pub fn add(&mut self, phase: Phase, name: StepName, resource: impl Resource + 'static) -> Added<'_> {
        self.steps.push(Step::new(phase, name, resource));
        Added { index: self.steps.len() - 1, draft: self }
    }

    /// Has `later` wait for `earlier`.
    pub fn order(&mut self, earlier: impl Into<Point>, later: impl Into<Point>) {
        self.edges.push((earlier.into(), later.into()));
    }

    /// Has `step` wait for all that `barrier` waits for so far, and `barrier` for it.
    pub fn make_last_before(&mut self, step: Point, barrier: Point) {
        for (_, later) in &mut self.edges {
            if *later == barrier {
                *later = step;
            }
        }
        self.order(step, barrier);
    }

    /// The steps of a phase, but for its clean-up.
    pub fn steps_of(&self, phase: Phase) -> Vec<Point> {
        let steps = self.steps.iter().enumerate().filter(|(_, step)| step.phase == phase && !step.is_cleanup);
        steps.map(|(index, _)| Point::Step(index)).collect()
    }

    /// The steps of a phase that `point` waits for, however indirectly.
    pub fn steps_before(&self, point: Point, phase: Phase) -> Vec<Point> {
        let mut needs: BTreeMap<Point, Vec<Point>> = BTreeMap::new();
        for &(earlier, later) in &self.edges {
            needs.entry(later).or_default().push(earlier);
        }
        let mut found = BTreeSet::new();
        let mut ahead = vec![point];
        while let Some(next) = ahead.pop() {
            let Some(earlier) = needs.remove(&next) else { continue };
            found.extend(earlier.iter().copied());
            ahead.extend(earlier);
        }
        self.steps_of(phase).into_iter().filter(|step| found.contains(step)).collect()
    }

    /// All that the steps so far put on the node, each with its step.
    pub fn claims(&self) -> BTreeMap<Claim, Point> {
        let mut claims = BTreeMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            claims.extend(step.claims.iter().map(|claim| (claim.clone(), Point::Step(index))));
        }
        claims
    }

    /// Whether a step looks after `path`.
    pub fn owns(&self, path: &Path) -> bool {
        self.steps.iter().any(|step| step.resource.path() == Some(path))
    }

    /// The phase of the step that looks after `path`, if one does.
    pub fn phase_of(&self, path: &Path) -> Option<Phase> {
        self.steps.iter().find(|step| step.resource.path() == Some(path)).map(|step| step.phase)
    }

    /// The paths that the steps look after.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.steps.iter().filter_map(|step| step.resource.path())
    }

    /// Makes the plan. It refuses two owners of one path, and steps that wait for each other.
    pub fn finish(self) -> Result<Plan> {
        self.require_one_owner_each()?;
        let plan = Plan::new(self.steps, &self.edges);
        let stuck: Vec<_> = plan.stuck_steps().iter().take(MAX_NAMED).map(|step| step.label.as_str()).collect();
        if !stuck.is_empty() {
            return Err(Error::input(format!("these steps have a circular dependency: {}", stuck.join(", "))));
        }
        Ok(plan)
    }

    fn require_one_owner_each(&self) -> Result<()> {
        let mut owners = BTreeMap::new();
        for step in &self.steps {
            let Some(path) = step.resource.path() else { continue };
            if let Some(other) = owners.insert(path, step.phase) {
                let cause =
                    format!("{} would be written by both the {other} and the {} phase", path.display(), step.phase);
                let remedy = "Remove that file from the input, and use nodeboot's settings for it instead.";
                return Err(Error::input(cause).remedy(remedy));
            }
        }
        Ok(())
    }
}
