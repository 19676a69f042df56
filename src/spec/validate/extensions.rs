//! What an operator adds to a node: add-ons, an audit policy and hooks.

use super::labels;
use crate::spec::problems::unknown_name;
use crate::spec::{Addon, Problems, Spec, yaml};

/// The add-ons that `addons.NAME: false` can leave out.
const BUILT_IN_ADDONS: [&str; 7] =
    ["joining", "discovery", "kube-proxy", "coredns", "cloud-node-manager", "node-routes", "azure-ad-admins"];

/// Reports add-ons and policies that Kubernetes would refuse, and hooks that have no single place.
pub fn check(spec: &Spec, problems: &mut Problems) {
    for (name, addon) in &spec.addons {
        check_addon(name, addon, problems);
    }
    if let Some(text) = &spec.control_plane.audit_policy
        && let Some(policy) = problems.take("controlPlane.auditPolicy", yaml::parse(text))
        && policy["kind"] != "Policy"
    {
        problems.error(
            "controlPlane.auditPolicy",
            "must be a document with `kind: Policy`; to read it from a file, write {file: PATH}",
        );
    }
    for (index, hook) in spec.hooks.iter().enumerate() {
        if hook.before.is_some() == hook.after.is_some() {
            problems.error(format!("hooks[{index}]"), "needs exactly one of `before` and `after`, set to a phase");
        }
        if spec.hooks[..index].iter().any(|other| other.name == hook.name) {
            problems.error(format!("hooks[{index}]"), format!("another hook is called {}; rename one", hook.name));
        }
    }
}

fn check_addon(name: &str, addon: &Addon, problems: &mut Problems) {
    let place = format!("addons.{name}");
    if !labels::is_word(name) {
        problems.error(place, format!("the name must be {}", labels::WORD));
        return;
    }
    match addon {
        Addon::Manifest(text) => {
            let Some(mut objects) = problems.take(&place, yaml::documents(text)) else { return };
            objects.retain(|object| !object.is_null());
            if objects.is_empty() || objects.iter().any(|object| !object["kind"].is_string()) {
                problems.error(
                    place,
                    "must contain Kubernetes objects, each with a `kind`; to read them from a file, write {file: \
                     PATH}",
                );
            }
        }
        Addon::Switch(_) => {
            if !BUILT_IN_ADDONS.contains(&name) {
                problems.error(place, unknown_name("built-in add-on", name, BUILT_IN_ADDONS));
            }
        }
    }
}
