//! From the inputs on a command line to a checked node and its plan, in five stages.
//!
//! 1. `read`: the main input, through its importer, as a document.
//! 2. `merge`: `--config` and `--set` over that, and then the keys that are installed on the node.
//! 3. `resolve`: the defaults that follow from the spec, its cloud and the machine.
//! 4. `check`: all that is wrong, at once.
//! 5. `plan`: the [`Node`] and its steps.
//!
//! A stage notes what is wrong in one list of problems and carries on if it can. Only a spec with no errors is planned.

mod check;
mod inputs;
pub mod kubeadm;
mod listing;
mod loaded;
mod merge;
mod plan;
mod purpose;
mod read;
mod resolve;
mod saved_claims;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod user_data;

use std::collections::BTreeSet;

pub use self::inputs::Inputs;
pub use self::loaded::{Loaded, Planned};
use self::merge::Merged;
pub use self::purpose::Purpose;
use self::read::MainInput;
pub use self::resolve::with_defaults;
use super::CommandError;
use crate::compat::kubeadm::refuse_takeover;
use crate::component::change::leftovers::made::Made;
use crate::facts::{self, Facts};
use crate::secret::Redactor;
use crate::spec::node::Node;
use crate::spec::{Problem, Problems, Spec, WaitFor, document};
use crate::sys::root::Root;

/// Loads the saved config for maintenance: for `doctor`, and whatever repairs a node.
pub fn saved_node(wait: Option<WaitFor>) -> Result<Loaded, CommandError> {
    load(&Inputs::default(), Purpose::Maintenance { wait })
}

/// Loads the node that this machine is, for maintenance: the saved config's, or the one that kubeadm has built.
pub fn installed_node(wait: Option<WaitFor>) -> Result<Loaded, CommandError> {
    let root = Root::system();
    if facts::is_kubeadms(&root) { Ok(kubeadm::load(&root, None, wait)?) } else { saved_node(wait) }
}

/// The node of the saved config, with the facts that it rests on. Nothing is checked and no plan is made.
pub fn saved_node_alone(root: &Root) -> Result<(Node, Facts), CommandError> {
    let purpose = Purpose::Maintenance { wait: None };
    let mut problems = Problems::default();
    let merged = merge::overlays(root, &Inputs::default(), purpose, read::saved_config(root)?, &mut problems);
    let Some(Merged { spec: mut given, .. }) = merged else { return Err(refuse(problems, &Redactor::default())) };
    let facts = resolve::facts(root, purpose, &given);
    merge::installed(root, purpose, &facts, &mut given, &mut problems);
    Ok((Node::resolve(with_defaults(&given, &facts), &facts)?, facts))
}

/// Loads an input that must describe a Kubernetes node.
pub fn load(inputs: &Inputs, purpose: Purpose) -> Result<Loaded, CommandError> {
    Ok(load_from(&Root::system(), inputs, purpose)?.require_node()?)
}

/// Loads any input, for the machine whose files are under `root`.
pub fn load_from(root: &Root, inputs: &Inputs, purpose: Purpose) -> Result<Planned, CommandError> {
    let mut problems = Problems::default();

    let (base, user_data) = match read::main_input(root, inputs, &mut problems)? {
        MainInput::Node(document) => (document, None),
        MainInput::NodeInUserData(document, machine) => (document, listing::beside_node(&machine)),
        MainInput::UserData(machine) => return plan::user_data(root, inputs, purpose, &machine, problems),
        MainInput::Unreadable => return Err(refuse(problems, &Redactor::default())),
    };
    if matches!(purpose, Purpose::Change { .. }) {
        refuse_takeover(root)?;
    }

    let Some(Merged { spec: mut given, references }) = merge::overlays(root, inputs, purpose, base, &mut problems)
    else {
        return Err(refuse(problems, &Redactor::default()));
    };
    check::custom_data_size(inputs, &given, &mut problems);
    if !check::limits(purpose, &given, &mut problems) {
        return Err(refuse(problems, &document::redactor(&given)));
    }
    let mut facts = resolve::facts(root, purpose, &given);
    if let Some(running) = &inputs.running {
        facts = facts.with_running(running.clone());
    }
    facts.has_stand_in_certificates = inputs.has_stand_in_certificates;
    merge::refuse_foreign(root, purpose, &given, &mut problems);
    merge::installed(root, purpose, &facts, &mut given, &mut problems);
    if matches!(purpose, Purpose::Change { .. }) {
        // The address may have been chosen only now.
        resolve::follow_address(root, &given, &mut facts);
    }

    let mut spec = with_defaults(&given, &facts);
    if purpose.is_for_this_machine() {
        resolve::note_etcd_data(root, &facts, &mut spec);
    }
    let mut secrets = document::redactor(&spec);
    let saved = if purpose.is_for_this_machine() { read::saved_config(root).ok() } else { None };
    let saved = saved.map(|saved| document::read(saved, &mut Problems::default()));
    if let Some(saved) = &saved {
        // A diff also shows what a file held before.
        secrets.mask_all(document::redactor(saved));
    }

    check::spec(&spec, &facts, &mut problems);
    let mut overlooked = check::overlook_errors(purpose, &spec, &mut problems);
    if !problems.errors.is_empty() {
        return Err(refuse(problems, &secrets));
    }

    let saved_claims = saved_claims::saved_claims(root, purpose, saved.as_ref(), &given);
    // Without the notes no more is taken away than the saved config claims, and no command is held up.
    let made = if purpose.is_for_this_machine() { Made::load(root).unwrap_or_default() } else { Made::default() };
    let earlier = made.earlier(saved_claims.as_ref().unwrap_or(&BTreeSet::new()));
    let Some((node, plan)) = plan::node(purpose, &given, spec, &facts, &secrets, &earlier, &mut problems) else {
        problems.errors.append(&mut overlooked);
        return Err(refuse(problems, &secrets));
    };
    redact(&mut problems.warnings, &secrets);
    redact(&mut overlooked, &secrets);
    Ok(Planned::Node(Box::new(Loaded {
        given,
        node,
        references,
        facts,
        secrets,
        problems,
        overlooked,
        saved_claims,
        earlier,
        plan,
        user_data,
    })))
}

/// Reads the settings for an image. With no input they are the defaults, and nothing need be complete.
pub fn for_image(inputs: &Inputs) -> Result<Spec, CommandError> {
    let root = Root::system();
    let mut problems = Problems::default();
    let merged = read::image_input(&root, inputs, &mut problems)
        .and_then(|base| merge::overlays(&root, inputs, Purpose::BlankVm, base, &mut problems));
    match merged {
        Some(merged) if problems.errors.is_empty() => Ok(merged.spec),
        _ => Err(CommandError::Problems(problems)),
    }
}

fn refuse(mut problems: Problems, secrets: &Redactor) -> CommandError {
    redact(&mut problems.errors, secrets);
    redact(&mut problems.warnings, secrets);
    CommandError::Problems(problems)
}

/// A message may quote a value that holds a secret.
fn redact(problems: &mut [Problem], secrets: &Redactor) {
    for problem in problems {
        problem.message = secrets.clean(problem.message.trim_end());
    }
}
