//! YAML values as cloud-init reads them, which is loosely: a number may stand for text, and one value for a list.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::spec::{Problems, yaml};

/// The list under `key`. It is empty if the key is absent, or after an error.
pub fn list<'a>(document: &'a Value, key: &str, problems: &mut Problems) -> &'a [Value] {
    match &document[key] {
        Value::Array(items) => items,
        Value::Null => &[],
        _ => {
            problems.error(key, "must be a list");
            &[]
        }
    }
}

/// A list's items, or else the value itself.
pub fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A map's keys and values. Anything else has none.
pub fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Text, a number or a boolean, as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// One scalar or a list of them, as text.
pub fn texts(value: &Value) -> Vec<String> {
    one_or_many(value).iter().filter_map(scalar).collect()
}

/// Whether the value is one of cloud-init's words for true.
pub fn is_true(value: &Value) -> bool {
    scalar(value).is_some_and(|text| ["true", "yes", "on", "1"].contains(&text.trim().to_lowercase().as_str()))
}

/// Whether the value is one of cloud-init's words for false. A value that is left out is neither true nor false.
pub fn is_false(value: &Value) -> bool {
    scalar(value).is_some_and(|text| ["false", "no", "off", "0"].contains(&text.trim().to_lowercase().as_str()))
}

/// The lines of shell under a key such as `runcmd`. An item that has an error is `None`.
pub fn command_lines(document: &Value, key: &str, problems: &mut Problems) -> Vec<Option<String>> {
    let mut lines = Vec::new();
    for (index, item) in list(document, key, problems).iter().enumerate() {
        if !item.is_null() {
            lines.push(problems.take(format!("{key}[{index}]"), command_line(item)));
        }
    }
    lines
}

/// Text is shell as it stands, and each word of a list is quoted.
fn command_line(item: &Value) -> Result<String> {
    let text = |value| {
        scalar(value)
            .ok_or_else(|| Error::input("must be a string or a list of arguments; a line with `: ` in it needs quotes"))
    };
    let Value::Array(words) = item else { return text(item) };
    let mut quoted = Vec::new();
    for word in words {
        quoted.push(format!("'{}'", text(word)?.replace('\'', r"'\''")));
    }
    Ok(quoted.join(" "))
}

/// Parses a cloud-config, and warns of each key that a map has more than once.
pub fn parse(text: &str, place: &str, problems: &mut Problems) -> Option<Value> {
    let document = problems.take(place, yaml::parse_cloud_config(text))?;
    for key in yaml::repeated_keys(text) {
        problems.warn(key, "is given more than once, and only its last value is used");
    }
    Some(document)
}
