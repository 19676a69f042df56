//! `--set`, for each node that a setting concerns.

use serde_json::Value;

use super::node_directory::{NodeDirectory, each_reference, file_of};
use crate::command::init::configs::FOR_MASTERS;
use crate::command::init::directory::Slot;
use crate::error::{Error, Result};
use crate::input;
use crate::spec::{Problems, document};

/// The settings that follow from the list of masters and the cluster's keys.
const MANAGED: [&str; 6] = ["role", "pki", "cluster.ca", "cluster.masters", "node.hostname", "node.ip"];
const TOKEN: &str = "cluster.bootstrapToken";

/// Whether the setting at `path` is `field`, or lies within it.
fn is_within(path: &str, field: &str) -> bool {
    path.strip_prefix(field).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Applies one `path=value`.
pub fn apply(nodes: &mut [NodeDirectory], setting: &str, warnings: &mut Vec<String>) -> Result<()> {
    let (path, value) = setting.split_once('=').ok_or_else(|| Error::input("--set: expected path=value"))?;
    for node in nodes {
        if !node.is_master() && path == TOKEN && value == "null" {
            warnings.push(format!("{} keeps the revoked token, so new agents must use `nodeboot join`", node.name));
        } else if node.is_master() || !FOR_MASTERS.iter().any(|field| is_within(path, field)) {
            let before = node.config.clone();
            document::set(&mut node.config, setting).map_err(|error| Error::input(format!("--set: {error}")))?;
            require_managed_unchanged(&before, &node.config)?;
            read_new_references(&before, &mut node.config)?;
            keep_token_in_its_file(&before, node);
        }
    }
    Ok(())
}

fn pointer(path: &str) -> String {
    format!("/{}", path.replace('.', "/"))
}

fn require_managed_unchanged(before: &Value, after: &Value) -> Result<()> {
    match MANAGED.iter().find(|field| before.pointer(&pointer(field)) != after.pointer(&pointer(field))) {
        Some(field) => Err(Error::input(format!("--set cannot change {field}")).remedy(
            "Nothing was changed. Use --add-master and --remove-master to change the masters or their addresses.",
        )),
        None => Ok(()),
    }
}

/// Puts the text of each file that the setting names into the config, for no node has that file.
fn read_new_references(before: &Value, after: &mut Value) -> Result<()> {
    let mut problems = Problems::default();
    each_reference(after, "", &mut |reference, pointer| {
        if before.pointer(pointer) != Some(reference) {
            // How a file is read depends on the name of its field.
            let name = pointer.rsplit('/').next().unwrap_or_default();
            let mut alone = serde_json::json!({name: reference});
            input::overlay(&mut alone, None, &[], &mut problems);
            *reference = alone[name].take();
        }
    });
    match problems.errors.first() {
        Some(problem) => Err(Error::input(format!("--set: {problem}"))),
        None => Ok(()),
    }
}

fn keep_token_in_its_file(before: &Value, node: &mut NodeDirectory) {
    let slot = Slot::new(&pointer(TOKEN), "bootstrap-token");
    let reference = before.pointer(&slot.pointer).filter(|value| file_of(value).is_some());
    if let (Some(reference), Some(Value::String(token))) = (reference, node.config.pointer(&slot.pointer).cloned()) {
        slot.set(&mut node.config, reference.clone());
        node.put(&slot, &format!("{token}\n"));
    }
}
