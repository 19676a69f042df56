//! Values that must never be printed, and a net for text that comes from outside.

mod address;
mod redactor;
mod url;

use std::fmt;

use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub use self::address::{Address, hide_in_urls};
pub use self::redactor::Redactor;
pub use self::url::{RedactedUrl, Url};

/// What is shown in place of a secret.
pub const REDACTED: &str = "<redacted>";
const MARK: &str = "$secret";
const SHOWN: &str = "$shown";

/// Whether a value may be seen by every user of the machine. A file has that of the values which go into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensitivity {
    Public,
    Secret,
}

impl Sensitivity {
    /// Secret if `is_secret`, and otherwise public.
    pub fn secret_if(is_secret: bool) -> Self {
        if is_secret { Self::Secret } else { Self::Public }
    }

    /// That of a whole which has these parts.
    pub fn of_all(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().max().unwrap_or(Self::Public)
    }
}

/// A text that must not be printed, and so has no `Display`. It serializes inside a marker, which [`unwrap_marked`]
/// opens or hides.
#[derive(Clone, Default, PartialEq, Eq, JsonSchema)]
#[schemars(description = "A secret.")]
pub struct Secret(String);

impl Secret {
    /// Wraps a secret text.
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    /// The text itself, for the file or request that needs it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_marked(serializer, &self.0, REDACTED)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) if text == REDACTED => {
                Err(serde::de::Error::custom("this is a redacted placeholder; use the real value"))
            }
            Value::String(text) => Ok(Self(text)),
            _ => Err(serde::de::Error::custom("expected text; put the value in quotes")),
        }
    }
}

fn serialize_marked<S: Serializer>(serializer: S, whole: &str, shown: &str) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(2))?;
    map.serialize_entry(MARK, whole)?;
    map.serialize_entry(SHOWN, shown)?;
    map.end()
}

/// Replaces each marker in `value` by `choose(whole, shown)`.
pub fn unwrap_marked(value: &mut Value, choose: &mut impl FnMut(&str, &str) -> String) {
    if let Some(whole) = value.get(MARK).and_then(Value::as_str)
        && let Some(shown) = value.get(SHOWN).and_then(Value::as_str)
    {
        *value = Value::String(choose(whole, shown));
        return;
    }
    match value {
        Value::Object(map) => {
            for item in map.values_mut() {
                unwrap_marked(item, choose);
            }
        }
        Value::Array(items) => {
            for item in items {
                unwrap_marked(item, choose);
            }
        }
        _ => {}
    }
}
