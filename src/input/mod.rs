//! Importers. Whatever the input, the result is one [`NodeConfig`].

mod cloud_config;
mod cse;
pub mod custom_data;
mod decode;
mod sed;
mod shell;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::{NodeConfig, Problems, document, yaml};

/// Where the CustomScript variables are.
#[derive(Clone, Debug)]
pub enum Variables {
    Environment,
    Command(PathBuf),
}

pub fn read_text(path: &Path) -> Result<String, String> {
    decode::text(decode::read_file(path)?)
}

/// With its line ends as they are.
pub fn read_verbatim(path: &Path) -> Result<String, String> {
    decode::characters(&decode::read_file(path)?)
}

/// Imports what aks-engine gives a VM. `custom_data` is `None` if it could not be read.
pub fn aks_engine(
    variables: &Variables,
    custom_data: Option<&str>,
    hostname: &str,
    problems: &mut Problems,
) -> NodeConfig {
    let variables = match variables {
        Variables::Environment => Some(cse::Variables::from_environment()),
        Variables::Command(path) => {
            let text = problems.take(path.display(), read_text(path));
            text.and_then(|text| cse::Variables::from_command(&text, &path.display().to_string(), problems))
        }
    };
    let custom_data = custom_data.and_then(|text| cloud_config::read(text, problems));
    match variables {
        Some(variables) => cse::import(variables, custom_data, hostname, problems),
        None => NodeConfig::default(),
    }
}

/// Lays a config file over `base`.
pub fn overlay_file(base: &mut Value, path: &Path, problems: &mut Problems) {
    let parsed = read_text(path).and_then(|text| yaml::parse(&text)).and_then(|parsed| match parsed {
        Value::Object(ref fields) if fields.contains_key("apiVersion") => Ok(parsed),
        _ => Err("is not a nodeboot config, which starts with `apiVersion: nodeboot/v1`".into()),
    });
    if let Some(mut top) = problems.take(path.display(), parsed) {
        resolve_references(&mut top, path.parent().unwrap_or(Path::new("")), "", problems);
        document::overlay(base, top);
    }
}

/// Replaces each `{file: ...}` and `{env: ...}` by the text that it names.
pub fn resolve_references(value: &mut Value, folder: &Path, place: &str, problems: &mut Problems) {
    let only = |key: &str| value.as_object().filter(|fields| fields.len() == 1)?.get(key)?.as_str();
    let is_free_map = ["labels", "flags", "environment"].iter().any(|name| place.ends_with(name));
    let text = match (only("file"), only("env")) {
        _ if is_free_map => return,
        (Some(name), _) => referenced_file(&folder.join(name), place).map_err(|error| format!("{name} {error}")),
        (_, Some(name)) => std::env::var(name).map_err(|_| format!("the variable {name} is not set")),
        _ => {
            let mut descend = |name: &str, item: &mut Value| {
                resolve_references(item, folder, format!("{place}.{name}").trim_start_matches('.'), problems);
            };
            match value {
                Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| descend(name, field)),
                Value::Array(items) => {
                    items.iter_mut().enumerate().for_each(|(at, item)| descend(&at.to_string(), item))
                }
                _ => {}
            }
            return;
        }
    };
    *value = problems.take(place, text).unwrap_or_default().into();
}

/// A one-line secret loses the line end that an editor added. Anything else is kept byte for byte.
fn referenced_file(path: &Path, place: &str) -> Result<String, String> {
    let text = read_verbatim(path)?;
    let line = text.trim_end_matches(['\r', '\n']);
    Ok(if line.contains('\n') || place.ends_with("content") { text } else { line.to_owned() })
}
