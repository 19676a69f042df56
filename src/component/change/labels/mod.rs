//! The labels and taints of a node in service. A kubelet sets them only when it first registers.

mod edit;
mod mark;
mod record;
mod steps;

pub use self::record::Record;
use self::steps::{FollowConfig, RememberOld};
use crate::builder::Builder;
use crate::component::control_plane::access::{self, api};
use crate::engine::step::StepName;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::spec::node::Node;
use crate::spec::{Spec, WaitFor};

/// Adds the steps of a node in service. Only what `given` names counts: a default is for a node's registration.
pub fn add(plan: &mut Builder<'_>, node: &Node, given: &Spec) {
    if plan.facts.is_first_run() || !access::registers(node) {
        return;
    }
    let wanted = mark::all_of(&given.kubelet);
    plan.add(Phase::Kubelet, StepName::task("old-labels", "old labels and taints"), RememberOld(wanted.clone()))
        .between(Barrier::Probed, Barrier::Fetched)
        .serves(Phase::all())
        .housekeeping();
    let step =
        FollowConfig { api: api(node), node: node.name.clone(), wanted, waits: node.wait >= WaitFor::Registered };
    // Only a change that has proved itself may move pods, as a taint does.
    plan.add(Phase::Kubelet, StepName::task("labels", "labels and taints"), step)
        .between(Barrier::Tidied, Barrier::Ended)
        .asks_services()
        .housekeeping();
}
