//! nodeboot's own config files and `--set`, laid over a document.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::decode::DecodeError;
use super::file;
use crate::error::{Error, Result};
use crate::secret::REDACTED;
use crate::spec::document::TEXT_MAPS;
use crate::spec::{Problems, document, yaml};

/// The maps in which `env` and `file` are names like any other, as the ends of JSON pointers.
const FREE_MAPS: [&str; 4] = ["/labels", "/flags", "/environment", "/config"];
/// The lists that are merged and not replaced, each with the field that identifies an entry.
const KEYED_LISTS: [(&str, &str); 5] =
    [("disks", "device"), ("files", "path"), ("hooks", "name"), ("mounts", "mountPoint"), ("units", "name")];

/// A `{file: ...}` or `{env: ...}` that has been replaced by its text.
pub struct Reference {
    /// Where it stood, as a JSON pointer.
    pub pointer: String,
    /// The reference itself, with a file's path made absolute.
    pub source: Value,
    /// What took its place.
    pub text: String,
}

/// Lays a config file and then each `--set` over `base`, and returns the references that it replaced.
///
/// A file that the config names is looked for beside the config, and any other in the working directory.
pub fn overlay(base: &mut Value, file: Option<&Path>, settings: &[String], problems: &mut Problems) -> Vec<Reference> {
    let mut resolver = Resolver { directory: PathBuf::new(), found: Vec::new(), problems };
    if let Some(path) = file
        && let Some(mut top) = resolver.problems.take(path.display(), read_config(path))
    {
        resolver.directory = path.parent().unwrap_or(Path::new("")).into();
        resolver.resolve(&mut top, "");
        warn_of_idle_nulls(base, &top, "", resolver.problems);
        keep_other_entries(base, &mut top);
        document::overlay(base, top);
    }
    for setting in settings {
        if let Err(error) = document::set(base, setting) {
            resolver.problems.error("--set", error.to_string());
        }
    }
    resolver.directory = PathBuf::new();
    resolver.resolve(base, "");
    resolver.found
}

fn read_config(path: &Path) -> Result<Value> {
    parse_config(&file::read_text(path)?)
}

/// Parses the text of a config file. Its references are left as they stand.
pub fn parse_config(text: &str) -> Result<Value> {
    match yaml::parse_keeping_text(text, None, &TEXT_MAPS).map_err(|error| Error::input(error.to_string()))? {
        Value::Object(mut fields) if fields.contains_key("apiVersion") => {
            // The first is for editors, and the second is in a saved config.
            fields.retain(|name, value| name != "$schema" && !(name == "formatVersion" && *value == 1));
            Ok(fields.into())
        }
        _ => Err(Error::input("is not a nodeboot config, which must start with `apiVersion: nodeboot/v1`")),
    }
}

/// A config that adds one file or hook must not take away those of the input below it.
fn keep_other_entries(base: &Value, top: &mut Value) {
    for (list, key) in KEYED_LISTS {
        let (Value::Array(below), Some(Value::Array(own))) = (&base[list], top.get_mut(list)) else { continue };
        let mut others = below.clone();
        others.retain(|other| own.iter().all(|entry| entry[key] != other[key]));
        own.splice(..0, others);
    }
}

/// `name:` with no value looks like an empty label or a flag taken away, and is neither.
fn warn_of_idle_nulls(base: &Value, top: &Value, place: &str, problems: &mut Problems) {
    let Value::Object(fields) = top else { return };
    let is_text_map = TEXT_MAPS.iter().any(|map| place.ends_with(&format!("{map}.")));
    for (name, field) in fields {
        if is_text_map && field.is_null() && base[name].is_null() {
            problems.warn(format!("{place}{name}"), "has no value, so it has no effect; write \"\" for an empty value");
        }
        warn_of_idle_nulls(&base[name], field, &format!("{place}{name}."), problems);
    }
}

/// Whether the map at this JSON pointer is one in which `env` and `file` are names like any other.
pub fn has_free_names(pointer: &str) -> bool {
    FREE_MAPS.iter().any(|name| pointer.ends_with(name))
}

/// Replaces the references in a document by their text.
struct Resolver<'a> {
    /// What a relative path starts from.
    directory: PathBuf,
    found: Vec<Reference>,
    problems: &'a mut Problems,
}

impl Resolver<'_> {
    fn resolve(&mut self, value: &mut Value, pointer: &str) {
        if let Some((source, text)) = self.look_up(value, pointer) {
            let place = pointer.trim_start_matches('/').replace('/', ".");
            // Empty text stands in after an error, so that the rest of the document can be checked.
            let text = self.problems.take(place, text).unwrap_or_default();
            *value = text.as_str().into();
            self.found.push(Reference { pointer: pointer.into(), source, text });
        } else if let Value::Object(fields) = value {
            for (name, field) in fields {
                let escaped = name.replace('~', "~0").replace('/', "~1");
                self.resolve(field, &format!("{pointer}/{escaped}"));
            }
        } else if let Value::Array(items) = value {
            for (index, item) in items.iter_mut().enumerate() {
                self.resolve(item, &format!("{pointer}/{index}"));
            }
        }
    }

    /// The source and the text of `value`, or `None` if it is not a reference.
    fn look_up(&self, value: &Value, pointer: &str) -> Option<(Value, Result<String>)> {
        if value.as_object()?.len() != 1 || has_free_names(pointer) {
            return None;
        }
        if let Some(name) = value["file"].as_str() {
            // The empty path cannot be read either, and that is reported.
            let path = std::path::absolute(self.directory.join(name)).unwrap_or_default();
            let text = file_text(&path, pointer).map_err(|error| Error::input(format!("{name} {error}")));
            return Some((json!({"file": path.to_string_lossy()}), text));
        }
        let name = value["env"].as_str()?;
        let text = std::env::var(name).map_err(|_| Error::input(format!("the environment variable {name} is not set")));
        Some((value.clone(), text))
    }
}

/// A file's content is kept byte for byte. Other text loses Windows line ends, and a single line its end.
fn file_text(path: &Path, pointer: &str) -> Result<String, DecodeError> {
    let text = file::read_verbatim(path)?;
    if pointer.ends_with("/content") {
        return Ok(text);
    }
    let trimmed = text.trim_end_matches(['\r', '\n']);
    Ok(if trimmed.contains('\n') { text.replace("\r\n", "\n") } else { trimmed.to_owned() })
}

/// Puts back from `whole` what `config show` hid, wherever `edited` still reads as it was `shown`.
pub fn restore_hidden(edited: &mut Value, shown: &Value, whole: &Value) {
    match edited {
        Value::String(text) if text.contains(REDACTED) && shown == text.as_str() => *edited = whole.clone(),
        Value::Object(fields) => {
            for (name, field) in fields {
                restore_hidden(field, &shown[name], &whole[name]);
            }
        }
        Value::Array(items) if shown.as_array() == Some(items) => *edited = whole.clone(),
        Value::Array(items) => {
            let Value::Array(shown_items) = shown else { return };
            for item in items {
                // An entry that has moved is found only if no other looks the same.
                let alike: Vec<_> = (0..shown_items.len()).filter(|&index| shown_items[index] == *item).collect();
                if let [index] = alike[..] {
                    *item = whole[index].clone();
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lays `config` and `settings` over `base`. The file `text`, with Windows line ends, lies beside the config.
    fn overlaid(mut base: Value, config: &str, settings: &[String]) -> (Value, Problems) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("node.yaml");
        std::fs::write(&path, format!("apiVersion: nodeboot/v1\n{config}")).unwrap();
        std::fs::write(directory.path().join("text"), "line\r\n").unwrap();
        let mut problems = Problems::default();
        overlay(&mut base, Some(&path), settings, &mut problems);
        (base, problems)
    }

    #[test]
    fn a_referenced_token_loses_its_line_end_and_a_files_content_does_not() {
        let config = "cluster: {bootstrapToken: {file: text}}\nfiles: [{path: /a, content: {file: text}}]";
        let (document, _) = overlaid(json!({}), config, &[]);
        assert_eq!(document["cluster"]["bootstrapToken"], "line");
        assert_eq!(document["files"][0]["content"], "line\r\n");
    }

    #[test]
    fn a_label_called_env_is_not_a_reference() {
        let (document, problems) = overlaid(json!({}), "kubelet: {labels: {env: prod}}", &[]);
        assert_eq!(document["kubelet"]["labels"], json!({"env": "prod"}));
        assert!(problems.errors.is_empty());
    }

    #[test]
    fn a_config_replaces_only_the_files_that_it_names() {
        let base = json!({"files": [{"path": "/a", "content": "old"}, {"path": "/b"}]});
        let (document, _) = overlaid(base, "files: [{path: /a, content: new}]", &[]);
        assert_eq!(document["files"], json!([{"path": "/b"}, {"path": "/a", "content": "new"}]));
    }

    #[test]
    fn a_setting_wins_over_the_file() {
        let (document, _) = overlaid(json!({}), "role: agent", &["role=master".into()]);
        assert_eq!(document["role"], "master");
    }

    #[test]
    fn a_flag_with_no_value_is_warned_of_unless_it_takes_one_away() {
        let base = json!({"kubelet": {"flags": {"given": "1"}}});
        let (_, problems) = overlaid(base, "kubelet: {flags: {given: null, other: null}}", &[]);
        let places: Vec<_> = problems.warnings.iter().map(|warning| &warning.place).collect();
        assert_eq!(places, ["kubelet.flags.other"]);
    }

    #[test]
    fn a_hidden_entry_that_has_moved_is_restored_only_if_it_is_unmistakable() {
        let entry = |name: &str, token: &str| json!({"name": name, "token": token});
        let shown = json!([entry("a", REDACTED), entry("b", REDACTED), entry("b", REDACTED)]);
        let whole = json!([entry("a", "1"), entry("b", "2"), entry("b", "3")]);
        let mut edited = json!([entry("b", REDACTED), entry("a", REDACTED)]);
        restore_hidden(&mut edited, &shown, &whole);
        assert_eq!(edited, json!([entry("b", REDACTED), entry("a", "1")]));
    }
}
