//! User data as `validate`, `render` and `plan` read it: away from its VM, and with no network.

use std::path::Path;

use serde_json::{Map, Value};

use super::inputs::Inputs;
use super::listing;
use crate::error::{Error, Result};
use crate::facts;
use crate::input::decode::DecodeError;
use crate::input::file;
use crate::input::user_data::{self, Setting, Variables};
use crate::spec::machine::Machine;
use crate::spec::{Problems, yaml};

/// Reads the user data at `path`. A file that cannot be read is reported, and asks for nothing.
pub fn read(inputs: &Inputs, path: &Path, problems: &mut Problems) -> Machine {
    let bytes = match file::read_bytes(path) {
        Ok(bytes) if bytes.is_empty() => Err(DecodeError::Empty),
        other => other,
    };
    let Some(bytes) = problems.take(path.display(), bytes) else { return Machine::default() };
    let meta_data = inputs.meta_data.as_ref().and_then(|path| problems.take(path.display(), read_meta_data(path)));
    let is_named = inputs.hostname.is_some() || meta_data.as_ref().is_some_and(|it| it.contains_key("local-hostname"));
    let hostname = inputs.hostname.clone().unwrap_or_else(facts::hostname);
    let variables = match meta_data {
        Some(meta_data) => Variables::offline_with(meta_data, &hostname, inputs.node_ip),
        None => Variables::offline(&hostname, inputs.node_ip),
    };
    let warnings_before = problems.warnings.len();
    let reading = user_data::read_in(Setting::Offline(&variables), &bytes, problems);
    let is_all_known = reading.missing.is_empty() && !reading.has_template && reading.machine.node.is_none();
    if is_all_known && problems.errors.is_empty() && listing::beside_node(&reading.machine).is_none() {
        // With nothing left out, it only spells out the defaults.
        let has_lost_some = problems.warnings.len() > warnings_before;
        problems.report(
            has_lost_some,
            path.display(),
            "asks for nothing beyond what a boot without user data already does",
        );
    }
    if reading.has_template && !is_named {
        problems.warn(
            path.display(),
            format!("was rendered with this machine's host name, {hostname}; see --hostname to use another"),
        );
    }
    reading.machine
}

fn read_meta_data(path: &Path) -> Result<Map<String, Value>> {
    match yaml::parse_cloud_config(&file::read_text(path)?).map_err(Error::input)? {
        Value::Object(fields) => Ok(fields),
        _ => Err(Error::input("must be a YAML map, like the `meta-data` file of a NoCloud seed")),
    }
}
