//! One parameter: what is given for it, and the type and values that the template allows.

use serde_json::Value as Json;

use super::json;

/// What is given for one parameter.
pub enum ParameterValue {
    /// A value, in which nothing is evaluated.
    Given(Json),
    /// A value that cannot be had offline, with a stand-in of the right shape if one is known.
    Hidden { why: &'static str, stand_in: Option<String> },
}

/// The type of a parameter.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Text,
    Integer,
    Boolean,
    Array,
    Object,
}

impl Type {
    /// The type that a parameter is declared with.
    pub fn of(declared: &Json) -> Result<Self, String> {
        match type_name(declared).as_str() {
            "string" | "securestring" => Ok(Self::Text),
            "int" => Ok(Self::Integer),
            "bool" => Ok(Self::Boolean),
            "array" => Ok(Self::Array),
            "object" | "secureobject" => Ok(Self::Object),
            _ => Err("needs one of the types string, secureString, int, bool, array, object and secureObject".into()),
        }
    }

    fn includes(self, value: &Json) -> bool {
        match self {
            Self::Text => value.is_string(),
            Self::Integer => value.is_i64(),
            Self::Boolean => value.is_boolean(),
            Self::Array => value.is_array(),
            Self::Object => value.is_object(),
        }
    }
}

fn type_name(declared: &Json) -> String {
    json::field(declared, "type").as_str().unwrap_or_default().to_lowercase()
}

/// Whether ARM keeps a parameter's value out of its logs.
pub fn is_secure(declared: &Json) -> bool {
    type_name(declared).starts_with("secure")
}

/// Checks a parameter's value. The error never quotes it, for generators give some secrets a plain type.
pub fn check(declared: &Json, value: &Json) -> Result<(), String> {
    // Only a default can be null.
    if value.is_null() {
        return Ok(());
    }
    if !Type::of(declared)?.includes(value) {
        return Err(format!("is declared as {}, but its value is {}", type_name(declared), json::kind(value)));
    }
    if let Json::Array(allowed) = json::field(declared, "allowedValues") {
        check_allowed(allowed, value, is_secure(declared))?;
    }
    let (size, least, most) = match value {
        Json::String(text) => (i64::try_from(text.chars().count()).ok(), "minLength", "maxLength"),
        Json::Array(items) => (i64::try_from(items.len()).ok(), "minLength", "maxLength"),
        _ => (value.as_i64(), "minValue", "maxValue"),
    };
    let Some(size) = size else { return Ok(()) };
    if let Some(bound) = json::field(declared, least).as_i64().filter(|bound| size < *bound) {
        return Err(format!("is below its {least} of {bound}"));
    }
    if let Some(bound) = json::field(declared, most).as_i64().filter(|bound| size > *bound) {
        return Err(format!("is above its {most} of {bound}"));
    }
    Ok(())
}

fn check_allowed(allowed: &[Json], value: &Json, is_secure: bool) -> Result<(), String> {
    const MAX_SHOWN: usize = 12;
    let is_allowed = |value: &Json| {
        allowed.iter().any(|choice| match (choice, value) {
            (Json::String(choice), Json::String(text)) => choice.eq_ignore_ascii_case(text),
            _ => choice == value,
        })
    };
    if is_allowed(value) || value.as_array().is_some_and(|items| items.iter().all(is_allowed)) {
        return Ok(());
    }
    if is_secure || allowed.len() > MAX_SHOWN {
        return Err(format!("is not one of its {} allowedValues", allowed.len()));
    }
    Err(format!("is not one of its allowedValues, {}", Json::from(allowed)))
}
