//! Checks on a whole spec that has its defaults. They refuse only what cannot work.
//!
//! These hold on every node. Each cloud checks its own section.

mod certificates;
mod completeness;
mod extensions;
mod files;
mod flags;
mod kubelet;
mod labels;
mod layout;
mod names;
mod network;
mod pod_paths;
mod ranges;
mod software;
#[cfg(test)]
mod tests;
mod unused;
mod upkeep;

pub use self::files::{check_limits, is_below_root};
pub use self::flags::{check_flags, check_gate, gate_names};
pub use self::labels::is_reserved as is_reserved_label;
pub use self::names::{certificate_name, is_name};
pub use self::ranges::Ranges;
use super::{Problems, Spec, etcd};
use crate::facts::Facts;

/// Checks that the settings are all there, are well formed, and fit each other and the machine.
pub fn check(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    // A field that an importer could not fill has been reported under its own name.
    if problems.errors.is_empty() {
        completeness::check(spec, problems);
    }
    certificates::check(spec, facts, problems);
    check_role(spec, facts, problems);
    names::check(spec, problems);
    labels::check(spec, facts, problems);
    kubelet::check(spec, problems);
    etcd::validate::check(spec, facts, problems);
    files::check(spec, problems);
    layout::check(spec, facts, problems);
    pod_paths::check(spec, problems);
    extensions::check(spec, problems);
    ranges::check(spec, facts, problems);
    network::check(spec, facts, problems);
    software::check(spec, facts, problems);
    upkeep::check(spec, problems);
}

/// Finds what should be taken out: flags that this version has dropped, and settings that this node does not read.
pub fn check_leftovers(spec: &Spec, problems: &mut Problems) {
    flags::check(spec, problems);
    unused::check(spec, problems);
}

/// The checks that apply to an image, which has no cluster and no machine yet.
pub fn check_image(spec: &Spec, problems: &mut Problems) {
    names::check(spec, problems);
    software::check(spec, &Facts::default(), problems);
}

fn check_role(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    if spec.is_master() {
        return;
    }
    if spec.pki.ca_key.is_some() || spec.pki.service_account_key.is_some() {
        problems.error("role", "is not `master`, but `pki` contains a master's keys");
    } else if !facts.is_first_run() && facts.history.saved_as_master {
        problems.error(
            "role",
            "is not `master`, but this machine is already a master; run `nodeboot reset` first to change its role",
        );
    }
}
