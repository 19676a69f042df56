//! The one place that knows the YAML crate. Its errors never quote the input, which holds secrets.

use serde::de::DeserializeOwned;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options, Tagged, options};

/// A scalar's text as it stands, and whether it is tagged `!!binary`.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub struct Scalar(Tagged<String>);

impl Scalar {
    pub fn text(&self) -> &str {
        &self.0.0
    }

    pub fn is_binary(&self) -> bool {
        self.0.1.as_deref().is_some_and(|tag| tag.ends_with(":binary") || tag == "!!binary")
    }
}

fn describe(error: &serde_saphyr::Error) -> String {
    let text = error.without_snippet().to_string();
    // What follows a quote mark or a colon may be a piece of the input.
    let reason = text.split(['`', '"', '\n']).next().unwrap_or_default();
    let reason = reason.split(" at line ").next().unwrap_or(reason).split(": ").next().unwrap_or(reason).trim();
    match error.location() {
        Some(at) => format!("not valid YAML at line {}, column {}: {reason}", at.line(), at.column()),
        None => format!("not valid YAML: {reason}"),
    }
}

/// As PyYAML reads it, and so cloud-init: `0644` is octal, and a repeated key takes its last value.
fn lenient() -> Options {
    options! {
        with_snippet: false,
        legacy_octal_numbers: true,
        ignore_binary_tag_for_string: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
    }
}

pub fn parse_lenient<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str_with_options(text, lenient()).map_err(|error| describe(&error))
}

/// As our own config is read: `no` and `0644` stay text, and a repeated key is an error.
fn strict() -> Options {
    options! { with_snippet: false, strict_booleans: true, leading_zero_numbers_as_strings: true }
}

pub fn parse(text: &str) -> Result<Value, String> {
    serde_saphyr::from_str_with_options(text, strict()).map_err(|error| describe(&error))
}

/// In the maps with these names, a number stays as it was typed: `1.10` is not `1.1`, nor `0x10` 16.
pub fn parse_keeping_text(text: &str, maps: &[&str]) -> Result<Value, String> {
    let mut value = parse(text)?;
    let second_reading = Retyped { value: &mut value, maps, is_text: false };
    serde_saphyr::with_deserializer_from_str_with_options(text, strict(), |reader| second_reading.deserialize(reader))
        .map_err(|error| describe(&error))?;
    Ok(value)
}

struct Retyped<'a> {
    value: &'a mut Value,
    maps: &'a [&'a str],
    is_text: bool,
}

impl<'de> DeserializeSeed<'de> for Retyped<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        match self.value {
            Value::Object(_) => reader.deserialize_map(self),
            Value::Number(number) if self.is_text => {
                let typed = String::deserialize(reader)?;
                if typed != number.to_string() {
                    *self.value = typed.into();
                }
                Ok(())
            }
            _ => IgnoredAny::deserialize(reader).map(drop),
        }
    }
}

impl<'de> Visitor<'de> for Retyped<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(name) = map.next_key::<String>()? {
            let is_text = self.is_text || self.maps.contains(&name.as_str());
            let value = self.value.get_mut(name);
            map.next_value_seed(Retyped { value: value.unwrap_or(&mut Value::Null), maps: self.maps, is_text })?;
        }
        Ok(())
    }
}

pub fn documents(text: &str) -> Result<Vec<Value>, String> {
    serde_saphyr::from_multiple_with_options(text, lenient()).map_err(|error| describe(&error))
}

pub fn write(value: &impl Serialize) -> crate::error::Result<String> {
    use crate::error::Because;
    serde_saphyr::to_string(value).because(|| "cannot encode YAML")
}

/// For people to edit: a small map of plain values stands on one line.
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

#[cfg(test)]
mod tests {
    #[test]
    fn errors_give_the_line_and_none_of_the_text() {
        for broken in [
            "a: 1\nkey: \"hunter2\nb: [",
            "a: 1\nkey: hunter2: x",
            "a: 1\nkey: *hunter2",
            "a: 1\nkey: !!int hunter2",
            "hunter2: 1\nhunter2: 2",
        ] {
            let error = super::parse(broken).unwrap_err();
            assert!(error.contains("at line ") && !error.contains("hunter2"), "{error}");
        }
    }
}
