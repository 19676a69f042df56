//! Google Compute Engine.

mod defaults;
mod integration;
pub mod metadata;
mod resolves;
pub mod steps;

use super::integration::Integration;
use super::interface::Cloud;
use crate::builder::Builder;
use crate::error::Result;
use crate::facts::Facts;
use crate::spec::Spec;
use crate::spec::node::Node;

/// The cloud of a spec that has the `gce` section.
pub struct GceCloud;

impl Cloud for GceCloud {
    fn name(&self) -> &'static str {
        "GCE"
    }

    fn is_configured(&self, spec: &Spec) -> bool {
        spec.gce.is_some()
    }

    fn set_defaults(&self, spec: &mut Spec, facts: &Facts) {
        defaults::set(spec, facts);
    }

    fn integrate(&self, spec: &Spec, facts: &Facts, integration: &mut Integration) {
        integration::fill(spec, facts, integration);
    }

    fn add_steps(&self, plan: &mut Builder<'_>, node: &Node) -> Result<()> {
        steps::add_steps(plan, node)
    }
}
