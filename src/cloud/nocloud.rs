//! NoCloud: a VM that is described by a seed, which is a directory or volume with `meta-data` and `user-data`.
//!
//! It has no metadata service to ask, no guest agent, and nobody to report to. So it implements only detection.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::boot::{BootContext, Clue};
use super::interface::Cloud;
use crate::error::{Error, Result};
use crate::input::file::{read_bytes, read_verbatim};
use crate::spec::machine::Instance;
use crate::spec::{Problems, yaml};
use crate::sys::root::Root;

/// The label of a volume that is a seed.
const VOLUME_LABEL: &str = "cidata";
/// Where an image may hold a seed.
const SEED_DIRECTORIES: [&str; 2] = ["/var/lib/cloud/seed/nocloud", "/var/lib/cloud/seed/nocloud-net"];
/// The files of a seed that cloud-init reads and nodeboot does not.
const IGNORED_FILES: [&str; 2] = ["network-config", "vendor-data"];
/// The id of an instance whose seed names none.
const DEFAULT_INSTANCE_ID: &str = "nocloud";

/// The platform of a VM that has a seed.
pub struct NoCloud;

impl Cloud for NoCloud {
    fn name(&self) -> &'static str {
        "NoCloud"
    }

    fn sought(&self) -> Option<&'static str> {
        Some("NoCloud seed")
    }

    fn volume_label(&self) -> Option<&'static str> {
        Some(VOLUME_LABEL)
    }

    fn detect(&self, clue: &Clue, cx: &BootContext, problems: &mut Problems) -> Option<Result<Instance>> {
        let seed = match clue {
            Clue::CommandLine => cx.options.seed.clone()?,
            Clue::Volume(volume) if volume.has_label(VOLUME_LABEL) => volume.path.clone(),
            Clue::Machine => seed_in_image(&cx.root)?,
            Clue::Volume(_) | Clue::EarlierBoot => return None,
        };
        Some(read_seed(&seed, problems).map_err(|error| error.context("the NoCloud seed")))
    }
}

fn seed_in_image(root: &Root) -> Option<PathBuf> {
    SEED_DIRECTORIES.iter().map(|directory| root.join(directory)).find(|seed| seed.join("meta-data").exists())
}

fn read_seed(seed: &Path, problems: &mut Problems) -> Result<Instance> {
    let meta_data = read_meta_data(&seed.join("meta-data"))?;
    for name in IGNORED_FILES {
        if seed.join(name).metadata().is_ok_and(|file| file.len() > 0) {
            problems.warn(name, "nodeboot ignores this file in the NoCloud seed");
        }
    }
    Ok(Instance {
        id: scalar(&meta_data["instance-id"]).unwrap_or_else(|| DEFAULT_INSTANCE_ID.into()),
        hostname: scalar(&meta_data["local-hostname"]).map(without_domain),
        keys: public_keys(&meta_data["public-keys"]),
        user_data: read_user_data(&seed.join("user-data"))?,
        meta_data: meta_data.as_object().cloned().unwrap_or_default(),
        ..Instance::default()
    })
}

fn read_meta_data(path: &Path) -> Result<Value> {
    let text = read_verbatim(path).map_err(|error| Error::new(format!("meta-data {error}")))?;
    yaml::parse_cloud_config(&text).map_err(|error| Error::new(format!("meta-data {error}")))
}

/// The bytes of `user-data`, which a seed need not have.
fn read_user_data(path: &Path) -> Result<Vec<u8>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    read_bytes(path).map_err(|error| Error::new(format!("user-data {error}")))
}

/// A string, or a number as text, for YAML reads `instance-id: 1` as a number.
fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn without_domain(name: String) -> String {
    match name.split_once('.') {
        Some((host, _domain)) => host.into(),
        None => name,
    }
}

/// The SSH keys, which may be a list, a map by their names, or a text with one on each line.
fn public_keys(value: &Value) -> Vec<String> {
    match value {
        Value::Array(keys) => keys.iter().filter_map(scalar).collect(),
        Value::Object(keys) => keys.values().filter_map(scalar).collect(),
        other => scalar(other).map_or_else(Vec::new, |text| text.lines().map(str::to_owned).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &str)]) -> (Result<Instance>, Problems) {
        let seed = tempfile::tempdir().unwrap();
        for (name, content) in files {
            std::fs::write(seed.path().join(name), content).unwrap();
        }
        let mut problems = Problems::default();
        (read_seed(seed.path(), &mut problems), problems)
    }

    #[test]
    fn a_numeric_id_is_text_and_the_host_name_loses_its_domain() {
        let (instance, _) = read(&[("meta-data", "instance-id: 7\nlocal-hostname: vm.lab.test\n")]);
        let instance = instance.unwrap();
        assert_eq!(instance.id, "7");
        assert_eq!(instance.hostname.as_deref(), Some("vm"));
        assert!(instance.user_data.is_empty());
    }

    #[test]
    fn keys_may_be_a_list_a_map_or_lines() {
        for keys in ["[one, two]", "{a: one, b: two}", "\"one\\ntwo\""] {
            let (instance, _) = read(&[("meta-data", &format!("public-keys: {keys}\n"))]);
            assert_eq!(instance.unwrap().keys, ["one", "two"], "{keys}");
        }
    }

    #[test]
    fn an_ignored_file_is_warned_of_unless_it_is_empty() {
        let files = [("meta-data", "instance-id: a\n"), ("network-config", "version: 2\n"), ("vendor-data", "")];
        let (_, problems) = read(&files);
        let places: Vec<_> = problems.warnings.iter().map(|warning| &warning.place).collect();
        assert_eq!(places, ["network-config"]);
    }
}
