//! The one place that knows the YAML crate. Its errors never quote the input, which holds secrets.

mod any_value;
pub mod patch;
mod repeated;
#[cfg(test)]
mod tests;

use serde::de::{DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options, Tagged, options};

use self::any_value::AnyValue;
use super::problems::FormatError;
use crate::error::ResultExt;

/// A scalar's text as it stands, and whether it is tagged `!!binary`.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub struct Scalar(Tagged<String>);

impl Scalar {
    /// The text as it was typed.
    pub fn text(&self) -> &str {
        &self.0.0
    }

    /// Whether the text stands for bytes, in base64.
    pub fn is_binary(&self) -> bool {
        self.0.1.as_deref().is_some_and(|tag| tag.ends_with(":binary") || tag == "!!binary")
    }
}

fn describe(error: &serde_saphyr::Error) -> FormatError {
    let text = error.without_snippet().to_string();
    // What follows a quote mark or a colon may be a piece of the input.
    let reason = text.split(['`', '"', '\n']).next().unwrap_or_default();
    let reason = reason.split(" at line ").next().unwrap_or(reason).split(": ").next().unwrap_or(reason).trim();
    FormatError::new(match error.location() {
        Some(at) => format!("not valid YAML at line {}, column {}: {reason}", at.line(), at.column()),
        None => format!("not valid YAML: {reason}"),
    })
}

/// The text of the one document in `text`, without the empty ones that a spare `---` makes. Lines keep their numbers.
fn only_document(text: &str) -> Result<String, FormatError> {
    let mut document = String::new();
    let mut has_begun = false;
    let mut has_ended = false;
    for (line, number) in text.trim_start_matches('\u{feff}').split_inclusive('\n').zip(1..) {
        // At the start of a line these are markers, even within a quoted or block scalar.
        let after_marker = line.strip_prefix("---").or(line.strip_prefix("..."));
        let after_marker = after_marker.filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n']));
        let content = after_marker.unwrap_or(line).trim();
        let is_empty = content.is_empty() || (content.starts_with('#') && !content.contains('\r'));
        has_ended |= has_begun && after_marker.is_some();
        if has_ended && !is_empty {
            let fix = "merge the two, or remove one";
            return Err(FormatError::new(format!("a second YAML document begins at line {number}; {fix}")));
        }
        // A directive, such as `%YAML 1.2`, changes nothing that is read here.
        let is_preamble = !has_begun && (is_empty || line.starts_with('%'));
        if is_preamble {
            document.push('\n');
        } else if !has_ended {
            has_begun = true;
            document += line;
        }
    }
    Ok(document)
}

/// As PyYAML reads it, and so cloud-init: `0644` is octal, and a repeated key takes its last value.
fn lenient() -> Options {
    options! {
        with_snippet: false,
        legacy_octal_numbers: true,
        ignore_binary_tag_for_string: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
    }
}

/// Parses YAML that others wrote, by PyYAML's rules for numbers and repeated keys.
pub fn parse_lenient<T: DeserializeOwned>(text: &str) -> Result<T, FormatError> {
    serde_saphyr::from_str_with_options(&only_document(text)?, lenient()).map_err(|error| describe(&error))
}

/// Parses a cloud-config. It is as lenient, and as in PyYAML neither `y` nor `12e34` is anything but a word.
pub fn parse_cloud_config(text: &str) -> Result<Value, FormatError> {
    let mut value = parse_lenient(text)?;
    // The second reading stops at a repeated key whose values differ in kind. The first then stands for the rest.
    let _ = retype(&mut value, text, lenient(), Words::PyYamls);
    Ok(value)
}

/// The place of each key that a map in `text` has more than once, such as `users[0].name`.
pub fn repeated_keys(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    let search = repeated::Search { place: String::new(), found: &mut found };
    if let Ok(text) = only_document(text) {
        // What is wrong with the text is for its parser to say.
        let _ = serde_saphyr::with_deserializer_from_str_with_options(&text, lenient(), |reader| {
            search.deserialize(reader)
        });
    }
    found
}

/// As our own config is read: `no` and `0644` stay text, and a repeated key is an error.
fn strict() -> Options {
    options! { with_snippet: false, strict_booleans: true, leading_zero_numbers_as_strings: true }
}

/// Parses YAML strictly, as our own config is read.
pub fn parse(text: &str) -> Result<Value, FormatError> {
    serde_saphyr::from_str_with_options(&only_document(text)?, strict()).map_err(|error| describe(&error))
}

/// Parses strictly, and in the maps with these names keeps each value as typed: `1.10` is not `1.1`, nor `True` `true`.
///
/// Only `null`, or no value at all, is null there. `name` is that of the field which `text` is the value of, if any.
pub fn parse_keeping_text(text: &str, name: Option<&str>, maps: &[&str]) -> Result<Value, FormatError> {
    let mut options = strict();
    // `~`, `.inf` and `1e999` can be texts like any other.
    options.null_as_string = true;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    let AnyValue(mut value) = serde_saphyr::from_str_with_options(&only_document(text)?, options.clone())
        .map_err(|error| describe(&error))?;
    let words = if name.is_some_and(|name| maps.contains(&name)) { Words::TextMap } else { Words::Below(maps) };
    retype(&mut value, text, options, words)?;
    Ok(value)
}

fn retype(value: &mut Value, text: &str, options: Options, words: Words<'_>) -> Result<(), FormatError> {
    let second_reading = Retyped { value, words };
    let text = only_document(text)?;
    serde_saphyr::with_deserializer_from_str_with_options(&text, options, |reader| second_reading.deserialize(reader))
        .map_err(|error| describe(&error))
}

/// Which scalars are text, though they look like something else.
#[derive(Clone, Copy, PartialEq)]
enum Words<'a> {
    /// The values in the maps with these names.
    Below(&'a [&'a str]),
    /// The values in this map.
    TextMap,
    /// This value.
    Text,
    PyYamls,
}

/// A second reading of a text, which corrects the kinds of the scalars in `value`.
struct Retyped<'a> {
    value: &'a mut Value,
    words: Words<'a>,
}

impl<'de> DeserializeSeed<'de> for Retyped<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        match self.value {
            Value::Object(_) => reader.deserialize_map(self),
            Value::Array(_) if self.words == Words::PyYamls => reader.deserialize_seq(self),
            Value::Number(_) | Value::Bool(_) | Value::Null if self.words == Words::PyYamls => {
                let Some(typed) = Option::<String>::deserialize(reader)? else { return Ok(()) };
                let is_word = match &*self.value {
                    Value::Bool(_) => typed.len() == 1,
                    // A number too large to hold has become null.
                    other => (other.is_f64() || other.is_null()) && typed.parse::<f64>().is_ok(),
                };
                if is_word && !typed.contains('.') {
                    *self.value = typed.into();
                }
                Ok(())
            }
            Value::Number(_) | Value::Bool(_) | Value::Null if self.words == Words::Text => {
                let typed = String::deserialize(reader)?;
                let is_omitted = typed.is_empty();
                if !is_omitted && serde_json::to_string(self.value).is_ok_and(|read| read != typed) {
                    *self.value = typed.into();
                }
                Ok(())
            }
            // It may be a number that JSON cannot hold, in another spelling.
            Value::String(text) if self.words == Words::Text => {
                *text = String::deserialize(reader)?;
                Ok(())
            }
            _ => IgnoredAny::deserialize(reader).map(drop),
        }
    }
}

impl<'de> Visitor<'de> for Retyped<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        if let Value::Array(values) = self.value {
            for value in values {
                items.next_element_seed(Retyped { value, words: self.words })?;
            }
        }
        items.next_element::<IgnoredAny>().map(drop)
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(name) = map.next_key::<String>()? {
            let words = match self.words {
                Words::Below(maps) if maps.contains(&name.as_str()) => Words::TextMap,
                Words::TextMap => Words::Text,
                same => same,
            };
            match self.value.get_mut(name) {
                Some(value) => map.next_value_seed(Retyped { value, words })?,
                None => {
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        Ok(())
    }
}

/// Parses every document of a stream, leniently.
pub fn documents(text: &str) -> Result<Vec<Value>, FormatError> {
    serde_saphyr::from_multiple_with_options(text, lenient()).map_err(|error| describe(&error))
}

/// Encodes a value as YAML.
pub fn write(value: &impl Serialize) -> crate::error::Result<String> {
    serde_saphyr::to_string(value).with_context(|| "cannot encode YAML")
}

/// Encodes a value as YAML for people to edit: a small map of plain values stands on one line.
pub fn write_compact(value: &Value) -> crate::error::Result<String> {
    struct Compact<'a>(&'a Value);

    impl Serialize for Compact<'_> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let is_small = |value: &Value| value.to_string().len() <= 80 && !value.to_string().contains("\\n");
            match self.0 {
                Value::Object(fields) if is_small(self.0) => serde_saphyr::FlowMap(fields).serialize(serializer),
                Value::Object(fields) => {
                    serializer.collect_map(fields.iter().map(|(name, field)| (name, Compact(field))))
                }
                Value::Array(items) => serializer.collect_seq(items.iter().map(Compact)),
                plain => plain.serialize(serializer),
            }
        }
    }
    write(&Compact(value))
}
