//! The results of the commands that need no node.

use std::path::Path;

use super::words::{clipped, counted};
use crate::command::init::Cluster;
use crate::command::inspect::render::Rendering;
use crate::error::exit::Explanation;
use crate::spec::catalogue::Components;
use crate::spec::{Pairs, Problems, Spec};

/// Everything that is wrong with an input.
pub fn problems(problems: &Problems) -> String {
    let mut text = String::new();
    for warning in &problems.warnings {
        text += &format!("warning: {warning}\n");
    }
    for error in &problems.errors {
        text += &format!("error: {}\n", clipped(&error.to_string(), 600));
    }
    text + &format!("The input has {}. Nothing was changed.", counted(problems.errors.len(), "problem"))
}

/// What a valid input describes. It has no spec if it is user data alone.
pub fn valid(spec: Option<&Spec>) -> String {
    let Some(spec) = spec else {
        return "The input is valid: user data for `nodeboot boot`. It holds no nodeboot config.".into();
    };
    let role = if spec.is_master() { "a master" } else { "an agent" };
    // A valid spec has one.
    let version = spec.kubernetes.version.as_ref().map(ToString::to_string).unwrap_or_default();
    format!("The input is valid: {role} of Kubernetes {version}.")
}

/// The files that `render` wrote, and those that it left out.
pub fn rendering(rendering: &Rendering) -> String {
    let mut text = String::new();
    for file in &rendering.files {
        text += &format!("{} {:<10} {}\n", file.mode, file.owner, file.path.display());
    }
    for path in &rendering.left_out {
        text += &format!("not rendered, because its content is known only on the node: {}\n", path.display());
    }
    text + &format!("Wrote {}.", counted(rendering.files.len(), "file"))
}

/// The images and defaults of a Kubernetes version.
pub fn components(components: &Components) -> String {
    let rows = |pairs: &Pairs| pairs.iter().map(|(name, value)| format!("{name:<39} {value}\n")).collect::<String>();
    format!("{}\nDefaults:\n{}", rows(&components.images), rows(&components.defaults))
}

/// What `config init` wrote, and what to do with it.
pub fn new_cluster(cluster: &Cluster) -> String {
    let row = |path: &Path, purpose: &str| format!("{:<40} {purpose}\n", path.display());
    let mut text: String = cluster.masters.iter().map(|path| row(path, "a master")).collect();
    text += &row(&cluster.agent, "every agent");
    text += &row(&cluster.kubeconfig, "for kubectl");
    text += &row(&cluster.keys, "the CAs; keep them safe");
    text + "\nCopy each directory to its node, and run `nodeboot apply --config node.yaml` there."
}

/// What one exit code means, and what to do.
pub fn explanation(entry: &Explanation) -> String {
    let alias = if entry.alias.is_empty() { String::new() } else { format!(" ({})", entry.alias) };
    format!("{}{alias}: {}\n{}", entry.code, entry.meaning, entry.advice)
}

/// A table of exit codes.
pub fn exit_codes(all: &[Explanation]) -> String {
    all.iter().map(|entry| format!("{:>3}  {}\n", entry.code, entry.meaning)).collect()
}
