//! Checks of what goes into commands and system files at a first boot.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::input::cloud_config::values::fields;
use crate::spec::Problems;
use crate::spec::validate::is_name;

/// Warns of each key of a map that is not one of the words in `known`. A dash may stand for an underscore.
pub fn warn_of_other_keys(map: &Value, known: &str, place: &str, problems: &mut Problems) {
    for (key, _) in fields(map) {
        if !known.split_whitespace().any(|word| word == key || *word == key.replace('-', "_")) {
            // A line such as `root:PASSWORD` that is indented wrongly becomes a key.
            let name = key.split(':').next().unwrap_or_default();
            problems.warn(place, format!("nodeboot does not act on `{name}`"));
        }
    }
}

/// `text`, if it is a plain name. It may also have the characters in `extra`.
pub fn valid_name(text: String, extra: &str) -> Result<String> {
    if is_name(&text, extra) { Ok(text) } else { Err(Error::input(format!("{text:?} is not a valid name"))) }
}

/// The valid ones among `texts`. Each of the others is noted as an error under `place`.
pub fn valid_names(texts: Vec<String>, extra: &str, place: &str, problems: &mut Problems) -> Vec<String> {
    let mut names = Vec::new();
    for text in texts {
        if let Some(name) = problems.take(place, valid_name(text, extra)) {
            names.push(name);
        }
    }
    names
}

/// The map under `key`. It is null if the key is absent, or after an error.
pub fn map<'a>(document: &'a Value, key: &str, problems: &mut Problems) -> &'a Value {
    let value = &document[key];
    if value.is_object() || value.is_null() {
        return value;
    }
    problems.error(key, "must be a map");
    &Value::Null
}
