//! What aks-engine's input relies on its scripts and its image to do.
//!
//! Each part is turned on by a capability, or by a file of the input that needs it.

pub mod addons;
pub mod image;
mod network;
mod placeholders;
mod scripts;

use crate::builder::Builder;
use crate::component::os::audit;
use crate::engine::plan::Point;
use crate::engine::step::StepName;
use crate::error::Result;
use crate::facts::Facts;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::command::SkipIf;
use crate::resource::package::maintenance::Maintenance;
use crate::spec::node::Node;
use crate::spec::{Capability, Spec};
use crate::sys::packages::Operation;

/// The node as the components are to see it: with what aks-engine leaves to its scripts filled in, and without
/// the files that [`addons`] writes in its own time.
pub fn adapt(node: &Node, facts: &Facts) -> Result<Node> {
    let mut adapted = node.clone();
    adapted.spec.files.retain(|file| !addons::writes(node, &file.path));
    for file in &mut adapted.spec.files {
        placeholders::fill(node, file)?;
    }
    network::adapt(&mut adapted.spec, &facts.network.manager);
    Ok(adapted)
}

/// Adds the steps that need no API server.
pub fn add_steps(plan: &mut Builder<'_>, node: &Node) -> Result<()> {
    scripts::add(plan, node);
    network::add(plan, node);
    addons::add_aci_connector(plan, node)
}

/// Purges the auditd of an Ubuntu image at the first run, once the step `installed` has installed the packages.
pub fn purge_auditd(plan: &mut Builder<'_>, spec: &Spec, installed: Point) {
    let is_unwanted = spec.has(Capability::PurgeAuditd) && !spec.system.auditd;
    if is_unwanted && plan.facts.is_first_run() && plan.facts.os.id == "ubuntu" {
        let purge = Maintenance::new(Operation::Purge("auditd".into()), SkipIf::when(audit::is_off));
        plan.add(Phase::Packages, StepName::task("purge-auditd", "auditd"), purge)
            .between(installed, Barrier::Packaged);
    }
}
