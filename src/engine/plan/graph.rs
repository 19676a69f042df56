//! The finished plan, and the walk through it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::engine::claim::Claim;
use crate::engine::step::{Step, StepId};
use crate::error::{Error, Result};
use crate::order::barrier::Barrier;

/// A step, or a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Point {
    Step(usize),
    Barrier(Barrier),
}

impl From<Barrier> for Point {
    fn from(barrier: Barrier) -> Self {
        Self::Barrier(barrier)
    }
}

/// Steps that are ready to run, with the order between them.
pub struct Plan {
    pub steps: Vec<Step>,
    /// For each step, and then each barrier, the indexes of the points that wait for it.
    followers: Vec<Vec<usize>>,
    /// The index of each barrier that an edge names.
    barriers: BTreeMap<Barrier, usize>,
}

impl Plan {
    /// Links `steps` by `edges`, each of which is an earlier and a later point.
    pub(super) fn new(steps: Vec<Step>, edges: &[(Point, Point)]) -> Self {
        let mut plan = Self { followers: vec![Vec::new(); steps.len()], steps, barriers: BTreeMap::new() };
        for &(earlier, later) in edges {
            let earlier = plan.index_or_add(earlier);
            let later = plan.index_or_add(later);
            plan.followers[earlier].push(later);
        }
        plan
    }

    fn index_or_add(&mut self, point: Point) -> usize {
        match point {
            Point::Step(index) => index,
            Point::Barrier(barrier) => *self.barriers.entry(barrier).or_insert_with(|| {
                self.followers.push(Vec::new());
                self.followers.len() - 1
            }),
        }
    }

    /// The steps that could never start, because they are in a cycle or wait for one.
    pub(super) fn stuck_steps(&self) -> Vec<&Step> {
        let mut frontier = Frontier::new(self);
        while let Some(index) = frontier.next_ready() {
            frontier.complete(index);
        }
        self.steps.iter().zip(frontier.unmet).filter(|(_, unmet)| *unmet > 0).map(|(step, _)| step).collect()
    }

    /// The paths that its steps look after.
    pub fn paths(&self) -> BTreeSet<PathBuf> {
        self.steps.iter().filter_map(|step| step.resource.path()).map(PathBuf::from).collect()
    }

    /// All that its steps put on the node.
    pub fn claims(&self) -> BTreeSet<Claim> {
        self.steps.iter().flat_map(|step| step.claims.clone()).collect()
    }

    /// Fails if a step looks after a path at which another installs a program.
    pub fn require_programs_unclaimed(&self) -> Result<()> {
        for installer in &self.steps {
            for program in installer.resource.programs() {
                if let Some(other) = self.steps.iter().find(|step| step.resource.path() == Some(&program)) {
                    let (path, phase) = (program.display(), other.phase);
                    let cause = format!(
                        "{path} would be written by both the {phase} phase and the artifact {}",
                        installer.label
                    );
                    let remedy =
                        "Remove that file from the input, and configure your own build under `artifacts` instead.";
                    return Err(Error::input(cause).remedy(remedy));
                }
            }
        }
        Ok(())
    }

    /// Leaves out every step that waits for `point`, however indirectly.
    pub fn end_at(&mut self, point: Point) {
        let start = match point {
            Point::Step(index) => Some(index),
            Point::Barrier(barrier) => self.barriers.get(&barrier).copied(),
        };
        let Some(start) = start else { return };
        let mut found = BTreeSet::new();
        let mut ahead = vec![start];
        while let Some(next) = ahead.pop() {
            for &later in &self.followers[next] {
                if found.insert(later) {
                    ahead.push(later);
                }
            }
        }
        for (index, step) in self.steps.iter_mut().enumerate() {
            step.is_left_out |= found.contains(&index);
        }
    }

    /// Has all else that waits for `barrier` wait for the step `id` too, if the plan has both.
    ///
    /// That step must itself wait for nothing later than `barrier`.
    pub fn put_first_after(&mut self, barrier: Barrier, id: &StepId) {
        let Some(first) = self.steps.iter().position(|step| step.id == *id) else { return };
        let Some(&barrier) = self.barriers.get(&barrier) else { return };
        let others: Vec<_> = self.followers[barrier].iter().copied().filter(|other| *other != first).collect();
        self.followers[first].extend(others);
    }

    /// Leaves out these steps. Those that wait for them still run.
    pub fn leave_out(&mut self, is_unwanted: impl Fn(&Step) -> bool) {
        for step in &mut self.steps {
            step.is_left_out |= is_unwanted(step);
        }
    }
}

#[cfg(test)]
impl Plan {
    /// Each pair of an earlier and a later point, as indexes. Those past the last step are barriers.
    pub fn edges(&self) -> Vec<(usize, usize)> {
        let mut edges = Vec::new();
        for (earlier, followers) in self.followers.iter().enumerate() {
            edges.extend(followers.iter().map(|later| (earlier, *later)));
        }
        edges
    }

    /// A step's label, or a barrier's name in brackets.
    pub fn name_of(&self, index: usize) -> String {
        match self.barriers.iter().find(|(_, at)| **at == index) {
            Some((name, _)) => format!("[{name:?}]"),
            None => self.steps[index].label.clone(),
        }
    }
}

/// Hands out the steps whose needs are met.
pub struct Frontier {
    followers: Vec<Vec<usize>>,
    step_count: usize,
    unmet: Vec<usize>,
    ready: BTreeSet<usize>,
}

impl Frontier {
    /// The frontier before anything has run.
    pub fn new(plan: &Plan) -> Self {
        let mut unmet = vec![0; plan.followers.len()];
        for &later in plan.followers.iter().flatten() {
            unmet[later] += 1;
        }
        let ready = (0..unmet.len()).filter(|&index| unmet[index] == 0).collect();
        Self { followers: plan.followers.clone(), step_count: plan.steps.len(), unmet, ready }
    }

    /// The index of the first step that may start now. Barriers are passed on the way.
    pub fn next_ready(&mut self) -> Option<usize> {
        loop {
            match self.ready.pop_first()? {
                step if step < self.step_count => return Some(step),
                barrier => self.complete(barrier),
            }
        }
    }

    /// Notes that a step has ended.
    pub fn complete(&mut self, index: usize) {
        for &later in &self.followers[index] {
            self.unmet[later] -= 1;
            if self.unmet[later] == 0 {
                self.ready.insert(later);
            }
        }
    }
}
