//! Several cloud-config parts as one document.

mod rules;

use serde::Deserialize;
use serde_json::{Map, Value};

use self::rules::Rules;
use crate::error::{Error, Result};
use crate::input::cloud_config::first_boot::{self, MERGE_KEYS};
use crate::spec::{Problems, yaml};

/// One cloud-config part.
pub struct CloudConfig {
    /// What its problems are noted under.
    pub place: String,
    pub text: String,
    /// Its `Merge-Type` header.
    pub merge_type: Option<String>,
}

/// The parts of user data that are cloud-config, merged.
#[derive(Default)]
pub struct Merged {
    /// Documents in which a later key replaces an earlier one. They are the parts as they were typed, for tags and
    /// spellings count, and then one with the keys that their mergers have given another value.
    pub texts: Vec<String>,
    /// Each part and key that, with no merger named, took the place of an earlier part's list.
    pub replaced: Vec<(String, String)>,
    keys: Map<String, Value>,
}

impl Merged {
    /// Merges `parts` in their order. One that cannot be read is an error, and is left out.
    pub fn of(parts: &[CloudConfig], problems: &mut Problems) -> Self {
        let mut merged = Self::default();
        let mut last_given = Map::new();
        for part in parts {
            let Some((keys, mut rules)) = problems.take(&part.place, read(part)) else { continue };
            if !keys.is_empty() && !keys.keys().any(|key| first_boot::acts_on(key)) {
                let names = Vec::from_iter(keys.keys().map(|key| format!("`{key}`"))).join(", ");
                problems.error(
                    &part.place,
                    format!("would do nothing because nodeboot supports none of its keys: {names}"),
                );
            }
            if rules.complete() {
                let advice = "cloud-init would drop this part; add `dict(no_replace,recurse_list)`";
                problems.warn(&part.place, format!("its `Merge-Type` or `merge_how` has no `dict`, so {advice}"));
            }
            for (key, value) in &keys {
                if rules.is_default() && merged.keys.get(key).is_some_and(|old| old.is_array() && old != value) {
                    merged.replaced.push((part.place.clone(), key.clone()));
                }
            }
            last_given.extend(keys.clone());
            rules.merge_maps(&mut merged.keys, keys);
            merged.texts.push(part.text.clone());
        }
        let mut corrections = Map::new();
        for (key, given) in last_given {
            let value = merged.keys.get(&key).unwrap_or(&Value::Null);
            if *value != given {
                corrections.insert(key, value.clone());
            }
        }
        if !corrections.is_empty() {
            merged.texts.push(as_yaml(&Value::Object(corrections)));
        }
        merged
    }

    /// Whether no key has a value.
    pub fn is_empty(&self) -> bool {
        self.keys.values().all(Value::is_null)
    }

    /// The texts, followed by one that empties each key with `word` anywhere in its value.
    pub fn texts_without_keys_holding(&self, word: &str) -> Vec<String> {
        let holders = self.keys.iter().filter(|(_, value)| value.to_string().contains(word));
        let emptied: Value = holders.map(|(key, _)| (key.clone(), Value::Null)).collect();
        [&self.texts[..], &[as_yaml(&emptied)]].concat()
    }
}

/// JSON, whose quotes keep every text a text, with escapes for the characters that YAML does not take as they are.
fn as_yaml(value: &Value) -> String {
    let mut text = String::new();
    for c in value.to_string().chars() {
        if c < '\x7f' {
            text.push(c);
        } else {
            text += &format!("\\U{:08x}", u32::from(c));
        }
    }
    text
}

/// The keys of a part, and the rules for merging them.
fn read(part: &CloudConfig) -> Result<(Map<String, Value>, Rules)> {
    let mut keys = match yaml::parse_cloud_config(&part.text).map_err(Error::input)? {
        Value::Object(keys) => keys,
        Value::Null => Map::new(),
        _ => return Err(Error::input("is not valid cloud-config, which must be a YAML map")),
    };
    let mut rules = Rules::default();
    for key in MERGE_KEYS {
        rules.add(&keys.shift_remove(key).unwrap_or_default()).map_err(|error| error.context(key))?;
    }
    rules.add(&part.merge_type.clone().into()).map_err(|error| error.context("Merge-Type"))?;
    if let Some(Value::Array(files)) = keys.get_mut("write_files") {
        spell_out_files(files, &part.text);
    }
    Ok((keys, rules))
}

/// Has entries of `write_files` say in plain values what their YAML says by a tag or a spelling, so that they mean the
/// same in a merged list.
fn spell_out_files(files: &mut [Value], text: &str) {
    #[derive(Deserialize)]
    struct Document {
        write_files: Vec<Option<Entry>>,
    }
    #[derive(Deserialize)]
    struct Entry {
        content: Option<yaml::Scalar>,
    }
    // The reader of `write_files` reports why this fails.
    let Ok(document) = yaml::parse_lenient::<Document>(text) else { return };
    for (file, entry) in files.iter_mut().zip(document.write_files) {
        let Some(file) = file.as_object_mut() else { continue };
        if let Some(mode) = file.get("permissions").and_then(Value::as_u64) {
            file.insert("permissions".into(), format!("0{mode:o}").into());
        }
        let Some(content) = entry.and_then(|entry| entry.content) else { continue };
        file.insert("content".into(), content.text().into());
        if content.is_binary() {
            let is_packed = file.get("encoding").and_then(Value::as_str).is_some_and(|name| name.starts_with("gz"));
            file.insert("encoding".into(), if is_packed { "gz+b64" } else { "b64" }.into());
        }
    }
}
