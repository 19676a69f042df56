//! User data in cloud-init's formats: cloud-config, scripts or a nodeboot config, alone or within a MIME message, an
//! archive, a template or an `#include`.

mod archive;
mod include;
mod jinja;
mod kind;
mod merge;
mod mime;
mod parts;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use self::include::{Include, Location};
use self::jinja::STAND_IN;
pub use self::jinja::Variables;
use self::merge::Merged;
use self::parts::Parts;
use super::aks_engine;
use super::cloud_config::{PLACE, first_boot};
use crate::spec::Problems;
use crate::spec::machine::Machine;

/// Where user data is read, which decides what can be known of its templates and includes.
#[derive(Clone, Copy)]
pub enum Setting<'a> {
    /// Away from the VM. Includes, and the values that only the VM has, are named in warnings.
    Offline(&'a Variables),
    /// On the VM, before it has a network. Templates and includes are passed over.
    BeforeNetwork,
    /// On the VM, with the content of the includes that have been fetched, by [`Include::key`].
    Online { variables: &'a Variables, included: &'a BTreeMap<String, Vec<u8>> },
}

/// What user data asks for, and what it needs from outside itself.
pub struct Reading {
    pub machine: Machine,
    /// The includes whose content was not at hand.
    pub missing: Vec<Include>,
    /// Whether a template was rendered.
    pub has_template: bool,
}

/// Reads what user data asks of a first boot. Entries with a problem are left out, and the rest stands.
pub fn read_in(setting: Setting<'_>, bytes: &[u8], problems: &mut Problems) -> Reading {
    let errors_before = problems.errors.len();
    let parts = Parts::of(setting, bytes, problems);
    let merged = Merged::of(&parts.cloud_configs, problems);
    let mut machine = read_cloud_config(&merged, !parts.unknown.is_empty(), problems);
    if matches!(setting, Setting::Offline(_)) {
        for (place, key) in &merged.replaced {
            problems
                .warn(place, format!("its `{key}` replaces that of an earlier part; use `merge_how` to merge them"));
        }
        warn_of_unknowns(&parts, problems);
        let is_all_known = parts.missing.is_empty() && parts.unknown.is_empty();
        let is_empty = merged.is_empty() && parts.scripts.is_empty() && parts.node.is_none();
        if is_empty && is_all_known && problems.errors.len() == errors_before {
            problems.error(PLACE, "would do nothing: it has no cloud-config key, script or nodeboot config");
        }
    }
    aks_engine::first_boot::adapt(&mut machine);
    // As cloud-init has it, boot hooks go before `bootcmd`, and scripts before `runcmd`.
    machine.scripts.splice(..0, parts.scripts);
    machine.node = parts.node;
    Reading { machine, missing: parts.missing, has_template: parts.has_template }
}

/// Reads user data as a VM called `vm` does, with no includes at hand.
#[cfg(test)]
pub fn read(bytes: &[u8], problems: &mut Problems) -> Machine {
    let variables = Variables::offline("vm", None);
    read_in(Setting::Online { variables: &variables, included: &BTreeMap::new() }, bytes, problems).machine
}

/// Whether user data may need more of the platform than the VM's name. An include may turn out to be a template.
pub fn needs_metadata(bytes: &[u8]) -> bool {
    let variables = Variables::offline("vm", None);
    let parts = Parts::of(Setting::Offline(&variables), bytes, &mut Problems::default());
    !parts.unknown.is_empty() || !parts.missing.is_empty()
}

/// An error under a key that holds a stand-in is only a warning, for the VM's own value may be right.
fn read_cloud_config(merged: &Merged, has_stand_ins: bool, problems: &mut Problems) -> Machine {
    if !has_stand_ins {
        return first_boot::read(&merged.texts, problems);
    }
    let mut certain = Problems::default();
    first_boot::read(&merged.texts_without_keys_holding(STAND_IN), &mut certain);
    let mut found = Problems::default();
    let machine = first_boot::read(&merged.texts, &mut found);
    for error in std::mem::take(&mut found.errors) {
        if certain.errors.contains(&error) {
            found.errors.push(error);
        } else {
            found
                .warn(error.place, format!("{}, unless that is caused by the placeholder `{STAND_IN}`", error.message));
        }
    }
    problems.add_all(&found);
    machine
}

fn warn_of_unknowns(parts: &Parts<'_>, problems: &mut Problems) {
    for include in &parts.missing {
        problems.warn(
            PLACE,
            format!("includes {}, which is read only on the node and is not checked here", include.location),
        );
    }
    if !parts.unknown.is_empty() {
        let names = Vec::from_iter(parts.unknown.iter().map(String::as_str)).join(", ");
        problems.warn(
            PLACE,
            format!("the placeholder `{STAND_IN}` is used for values that are known only on the node: {names}"),
        );
    }
}
