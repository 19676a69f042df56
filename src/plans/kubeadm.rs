//! The plan of a node that kubeadm built, which `repair` follows in place of a config's.

use super::software;
use crate::compat::kubeadm;
use crate::engine::plan::Plan;
use crate::error::Result;
use crate::facts::Facts;
use crate::secret::Redactor;
use crate::spec::node::Node;
use crate::sys::root::Root;

/// The steps that have the node's services run, and prove that they serve.
pub fn plan(root: &Root, node: &Node, facts: &Facts, secrets: &Redactor) -> Result<Plan> {
    let mut builder = software::builder(&node.spec, facts, secrets);
    kubeadm::steps::add(&mut builder, root, node);
    builder.finish()
}
