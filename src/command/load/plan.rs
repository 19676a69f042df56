//! The last stage: the steps that a checked input asks for.

use super::inputs::Inputs;
use super::listing::listing;
use super::loaded::Planned;
use super::purpose::Purpose;
use crate::command::CommandError;
use crate::component::change::leftovers::made::Earlier;
use crate::engine::plan::Plan;
use crate::facts::Facts;
use crate::input::kubeadm;
use crate::plans;
use crate::secret::Redactor;
use crate::spec::machine::Machine;
use crate::spec::node::Node;
use crate::spec::{Problems, Spec};
use crate::sys::root::Root;

/// Makes the node of `spec`, which is `given` with its defaults, and plans it. A failure is noted as the input's.
pub fn node(
    purpose: Purpose,
    given: &Spec,
    spec: Spec,
    facts: &Facts,
    secrets: &Redactor,
    earlier: &Earlier,
    problems: &mut Problems,
) -> Option<(Node, Plan)> {
    let wait = purpose.wait().unwrap_or(spec.wait);
    let planned = Node::resolve(spec, facts).and_then(|node| {
        let node = Node { wait, given: given.clone().into(), ..node };
        let plan = plans::node::plan(given, &node, facts, secrets, earlier)?;
        // An artifact gives way to the other owner, so a node that has such a config can still be looked after.
        if !matches!(purpose, Purpose::Maintenance { .. }) {
            plan.require_programs_unclaimed()?;
        }
        Ok((node, plan))
    });
    match planned {
        Ok(planned) => Some(planned),
        Err(error) => {
            problems
                .error("input", error.remedy.as_ref().map_or(error.to_string(), |remedy| format!("{error}. {remedy}")));
            None
        }
    }
}

/// Plans a first boot with user data that has no Kubernetes in it.
pub fn user_data(
    root: &Root,
    inputs: &Inputs,
    purpose: Purpose,
    machine: &Machine,
    mut problems: Problems,
) -> Result<Planned, CommandError> {
    if inputs.has_settings() {
        problems.error("--config and --set", "only apply to a Kubernetes node; add --cse-env or --cse-command FILE");
    }
    kubeadm::check(machine, &mut problems);
    if !problems.errors.is_empty() {
        return Err(CommandError::Problems(problems));
    }
    let facts = if purpose.is_for_this_machine() { Facts::gather(root) } else { Facts::default() };
    let plan = plans::first_boot::plan_user_data(machine, &facts)?;
    Ok(Planned::UserData {
        hostname: facts.network.hostname,
        plan: Box::new(plan),
        problems,
        listing: listing(machine),
        secrets: machine.secrets(),
    })
}
