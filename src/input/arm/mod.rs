//! ARM templates: evaluates one offline, and tells what each of its VMs would receive.
//!
//! What only Azure knows gets a stand-in. Each value remembers the stand-ins that went into it, so that a caller can say
//! what its verdict rests on.

mod arguments;
mod azure;
mod declaration;
mod definitions;
mod evaluator;
pub mod expression;
mod functions;
pub mod json;
mod machines;
mod parameters;
mod position;
mod resources;
#[cfg(test)]
mod tests;
mod value;
mod vault;
mod walk;

use serde_json::Value as Json;

pub use self::azure::{Assumptions, Guess};
use self::evaluator::Evaluator;
pub use self::machines::{Deployment, Machine, Script};
pub use self::parameters::Parameters;
use crate::spec::Problems;

/// The most entries that ARM takes in each section of a template.
const SECTION_LIMITS: [(&str, usize); 3] = [("parameters", 256), ("variables", 512), ("outputs", 64)];

/// Evaluates the whole of a template, as ARM does before it makes anything. `None` if ARM would refuse it.
pub fn evaluate(
    template: &Json,
    parameters: &Parameters,
    assumptions: &Assumptions,
    problems: &mut Problems,
) -> Option<Deployment> {
    for (section, limit) in SECTION_LIMITS {
        let count = json::entries(template, section).count();
        if count > limit {
            problems.error(section, format!("has {count} entries, but ARM allows at most {limit}"));
        }
    }
    if !problems.errors.is_empty() {
        return None;
    }
    let mut evaluator = Evaluator::new(template, parameters, assumptions, problems);
    evaluator.definitions();
    let resources = evaluator.resources();
    evaluator.outputs();
    problems.errors.is_empty().then(|| Deployment::of(&resources))
}
