//! Small value types.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// Whether a setting has its default. One that release 1 lacks is then not saved, so that release can read the config.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A version such as `1.34.3`, perhaps with a suffix such as `-azs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    patch: u32,
    suffix: String,
}

impl Version {
    /// Whether it is of this minor version or a later one.
    pub fn is_at_least(&self, major: u32, minor: u32) -> bool {
        (self.major, self.minor) >= (major, minor)
    }

    /// Whether it is of the same minor version as `earlier`, or of the next.
    pub fn can_follow(&self, earlier: &Self) -> bool {
        self.major == earlier.major && matches!(self.minor.checked_sub(earlier.minor), Some(0 | 1))
    }

    /// The major, minor and patch numbers, which order versions.
    pub fn numbers(&self) -> (u32, u32, u32) {
        (self.major, self.minor, self.patch)
    }

    /// The first version in what a program prints for `--version`.
    pub fn first_in(output: &str) -> Option<Self> {
        output.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| word.to_owned().try_into().ok())
    }

    /// The numbers alone, which is all that a binary is sure to report.
    pub fn release(&self) -> String {
        // Docker named these by year and month, as in 19.03.14.
        if (17..=19).contains(&self.major) {
            return format!("{}.{:02}.{}", self.major, self.minor, self.patch);
        }
        format!("{}.{}.{}", self.major, self.minor, self.patch)
    }
}

impl TryFrom<String> for Version {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim().trim_start_matches('v');
        let (numbers, suffix) = text.split_at(text.find(['-', '+', '~']).unwrap_or(text.len()));
        let is_plain = suffix.chars().all(|c| c.is_ascii_alphanumeric() || "-+~._".contains(c));
        match numbers.split('.').map(str::parse).collect::<Vec<_>>()[..] {
            [Ok(major), Ok(minor), Ok(patch)] if is_plain => Ok(Self { major, minor, patch, suffix: suffix.into() }),
            _ => Err("expected a version of three numbers, such as 1.34.3"),
        }
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.release(), self.suffix)
    }
}

/// A duration, written like `20s` or `5m`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl std::str::FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        let duration = humantime::parse_duration(text).ok().filter(|span| !span.is_zero() && *span <= YEAR);
        duration.map(Self).ok_or("expected a duration such as 20s, 5m or 7d, of at most 365d")
    }
}

impl TryFrom<String> for Span {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

/// Names with text values, such as flags or labels. Numbers and booleans are read as their text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(with = "BTreeMap<String, Value>")]
pub struct Pairs(pub BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let as_text = |(name, value): (String, Value)| match value {
            Value::String(text) => Ok((name, text)),
            Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
            _ => Err(D::Error::custom(format!("{name} must be text, a number or a boolean"))),
        };
        BTreeMap::deserialize(deserializer)?.into_iter().map(as_text).collect::<Result<_, _>>().map(Self)
    }
}

impl Deref for Pairs {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Pairs {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Pairs {
    /// Adds the pair unless that name has a value.
    pub fn set_default(&mut self, name: &str, value: impl ToString) {
        self.entry(name.into()).or_insert_with(|| value.to_string());
    }

    /// The pairs as one list: `a=1,b=2`.
    pub fn joined(&self) -> String {
        self.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
    }

    /// The pairs as flags: `--a=1`, `--b=2`.
    pub fn as_flags(&self) -> impl Iterator<Item = String> {
        self.iter().map(|(name, value)| format!("--{name}={value}"))
    }

    /// The value of `name`, if it has one.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.get(name).map(String::as_str)
    }
}
