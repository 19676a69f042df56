//! auditd on an image: installed with its rules, for the nodes that turn it on.

use crate::builder::Builder;
use crate::facts::IMAGE_MANIFEST;
use crate::order::phase::Phase;
use crate::resource::entry::Absent;
use crate::resource::file::File;
use crate::spec::{Capability, Spec, paths};
use crate::sys::root::Root;

const RULES: &str = "/etc/audit/rules.d/nodeboot.rules";
const DAEMON: &str = "auditd.service";
/// From auditd 4 on, this unit loads the rules. The daemon's unit starts it.
const RULES_LOADER: &str = "audit-rules.service";

/// Adds the rules. Where the image's nodes want no auditd unless they ask for it, it is left disabled.
pub fn add_to_image(plan: &mut Builder<'_>, spec: &Spec) {
    plan.default_file(Phase::System, File::new(RULES, include_str!("../../../assets/audit.rules")).mode(0o640));
    if spec.has(Capability::PurgeAuditd) {
        for unit in [DAEMON, RULES_LOADER] {
            plan.default_file(Phase::System, Absent(paths::enabled_link(unit)));
        }
    }
}

/// Whether the machine has no auditd, or only the one that `bake` has left disabled.
pub fn is_off(root: &Root) -> bool {
    let is_enabled = root.join(paths::enabled_link(DAEMON)).symlink_metadata().is_ok();
    !root.exists("/sbin/auditd") || (root.exists(IMAGE_MANIFEST) && !is_enabled)
}
