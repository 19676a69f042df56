//! ARM's functions by name. An error follows the function's name, and never quotes an argument.

mod collections;
mod numbers;
mod text;

use serde_json::Value as Json;

use self::Body::{Azure, Evaluator, Pure, State, Unknown};
use super::arguments::Arguments;
use super::azure::{self, Assumptions};
use super::value::Value;

const ANY: usize = usize::MAX;

/// What a function does.
#[derive(Clone, Copy)]
enum Body {
    /// It follows from its arguments alone.
    Pure(fn(&Arguments<'_>) -> Result<Json, String>),
    /// It needs something that only Azure may know.
    Azure(fn(&Assumptions, &Arguments<'_>) -> Result<Value, String>),
    /// Only Azure knows its value, which has no more to tell it by than the function's name.
    Unknown,
    /// It asks for the state of a resource.
    State,
    /// The evaluator does it, for it needs the template or must not evaluate every argument.
    Evaluator,
}

/// A function's name, the least and most arguments that it takes, and what it does.
type Function = (&'static str, usize, usize, Body);

const FUNCTIONS: &[Function] = &[
    ("parameters", 1, 1, Evaluator),
    ("variables", 1, 1, Evaluator),
    ("copyIndex", 0, 2, Evaluator),
    ("if", 3, 3, Evaluator),
    ("and", 2, ANY, Evaluator),
    ("or", 2, ANY, Evaluator),
    // Logic and numbers.
    ("true", 0, 0, Pure(|_| Ok(true.into()))),
    ("false", 0, 0, Pure(|_| Ok(false.into()))),
    ("null", 0, 0, Pure(|_| Ok(Json::Null))),
    ("not", 1, 1, Pure(|given| Ok((!given.boolean(0)?).into()))),
    ("bool", 1, 1, Pure(numbers::boolean)),
    ("int", 1, 1, Pure(numbers::integer)),
    ("float", 1, 1, Pure(numbers::float)),
    ("equals", 2, 2, Pure(|given| Ok((given.0[0] == given.0[1]).into()))),
    ("less", 2, 2, Pure(|given| Ok(numbers::order(given)?.is_lt().into()))),
    ("lessOrEquals", 2, 2, Pure(|given| Ok(numbers::order(given)?.is_le().into()))),
    ("greater", 2, 2, Pure(|given| Ok(numbers::order(given)?.is_gt().into()))),
    ("greaterOrEquals", 2, 2, Pure(|given| Ok(numbers::order(given)?.is_ge().into()))),
    ("add", 2, 2, Pure(|given| numbers::arithmetic(given, i64::checked_add))),
    ("sub", 2, 2, Pure(|given| numbers::arithmetic(given, i64::checked_sub))),
    ("mul", 2, 2, Pure(|given| numbers::arithmetic(given, i64::checked_mul))),
    ("div", 2, 2, Pure(|given| numbers::arithmetic(given, i64::checked_div))),
    ("mod", 2, 2, Pure(|given| numbers::arithmetic(given, i64::checked_rem))),
    ("min", 1, ANY, Pure(|given| numbers::extreme(given, i64::min))),
    ("max", 1, ANY, Pure(|given| numbers::extreme(given, i64::max))),
    ("range", 2, 2, Pure(numbers::range)),
    // Strings.
    ("string", 1, 1, Pure(|given| Ok(text::of(given.0[0]).into()))),
    ("json", 1, 1, Pure(|given| text::to_json(given.text(0)?))),
    ("toLower", 1, 1, Pure(|given| Ok(given.text(0)?.to_lowercase().into()))),
    ("toUpper", 1, 1, Pure(|given| Ok(given.text(0)?.to_uppercase().into()))),
    ("trim", 1, 1, Pure(|given| Ok(given.text(0)?.trim().into()))),
    ("startsWith", 2, 2, Pure(|given| Ok(given.folded(0)?.starts_with(&given.folded(1)?).into()))),
    ("endsWith", 2, 2, Pure(|given| Ok(given.folded(0)?.ends_with(&given.folded(1)?).into()))),
    ("substring", 2, 3, Pure(text::substring)),
    ("replace", 3, 3, Pure(text::replace)),
    ("split", 2, 2, Pure(text::split)),
    ("join", 2, 2, Pure(text::join)),
    ("padLeft", 2, 3, Pure(text::pad_left)),
    ("format", 1, ANY, Pure(text::format)),
    ("base64", 1, 1, Pure(|given| Ok(text::to_base64(given.text(0)?).into()))),
    ("base64ToString", 1, 1, Pure(|given| Ok(text::from_base64(given.text(0)?)?.into()))),
    ("base64ToJson", 1, 1, Pure(|given| text::to_json(&text::from_base64(given.text(0)?)?))),
    ("dataUri", 1, 1, Pure(text::data_uri)),
    ("dataUriToString", 1, 1, Pure(text::from_data_uri)),
    ("uri", 2, 2, Pure(text::uri)),
    ("uriComponent", 1, 1, Pure(text::uri_component)),
    ("uriComponentToString", 1, 1, Pure(|given| Ok(text::unescaped(given.text(0)?).into()))),
    // Arrays and objects, and strings as sequences.
    ("concat", 1, ANY, Pure(collections::concat)),
    ("length", 1, 1, Pure(|given| Ok(collections::length(given)?.into()))),
    ("empty", 1, 1, Pure(|given| Ok((collections::length(given)? == 0).into()))),
    ("contains", 2, 2, Pure(collections::contains)),
    ("indexOf", 2, 2, Pure(|given| collections::index_of(given, collections::End::First))),
    ("lastIndexOf", 2, 2, Pure(|given| collections::index_of(given, collections::End::Last))),
    ("first", 1, 1, Pure(|given| collections::end(given, collections::End::First))),
    ("last", 1, 1, Pure(|given| collections::end(given, collections::End::Last))),
    ("take", 2, 2, Pure(|given| Ok(collections::split_at(given)?.0))),
    ("skip", 2, 2, Pure(|given| Ok(collections::split_at(given)?.1))),
    ("array", 1, 1, Pure(collections::array)),
    ("createArray", 0, ANY, Pure(|given| Ok(given.0.iter().copied().cloned().collect()))),
    ("createObject", 0, ANY, Pure(collections::create_object)),
    ("coalesce", 1, ANY, Pure(collections::coalesce)),
    ("flatten", 1, 1, Pure(collections::flatten)),
    ("union", 2, ANY, Pure(collections::union)),
    ("intersection", 2, ANY, Pure(collections::intersection)),
    ("items", 1, 1, Pure(collections::items)),
    ("objectKeys", 1, 1, Pure(|given| Ok(given.object(0)?.keys().cloned().collect()))),
    ("tryGet", 2, ANY, Pure(collections::try_get)),
    // Azure.
    ("resourceId", 2, ANY, Azure(|azure, given| azure.resource_id(2, given))),
    ("subscriptionResourceId", 2, ANY, Azure(|azure, given| azure.resource_id(1, given))),
    ("tenantResourceId", 2, ANY, Azure(|azure, given| azure.resource_id(0, given))),
    ("extensionResourceId", 3, ANY, Pure(extension_resource_id)),
    ("uniqueString", 1, ANY, Azure(|_, given| azure::hash(false, given))),
    ("guid", 1, ANY, Azure(|_, given| azure::hash(true, given))),
    ("subscription", 0, 0, Unknown),
    ("resourceGroup", 0, 0, Unknown),
    ("tenant", 0, 0, Unknown),
    ("deployment", 0, 0, Unknown),
    ("environment", 0, 0, Unknown),
    ("providers", 1, 2, Unknown),
    ("pickZones", 3, 5, Unknown),
    ("newGuid", 0, 0, Unknown),
    ("utcNow", 0, 1, Unknown),
];

/// `reference()`, and every function whose name starts with `list`.
const STATE: Function = ("reference", 1, 3, State);

fn find(name: &str) -> Result<Function, String> {
    if azure::is_late(&name.to_lowercase()) {
        return Ok(STATE);
    }
    let known = FUNCTIONS.iter().find(|(own, ..)| own.eq_ignore_ascii_case(name));
    known.copied().ok_or_else(|| "is not a function that nodeboot can evaluate".into())
}

/// Refuses a function that is not supported, or that does not take `count` arguments.
pub fn check_call(name: &str, count: usize) -> Result<(), String> {
    let (_, least, most, _) = find(name)?;
    let wanted = match most {
        _ if (least..=most).contains(&count) => return Ok(()),
        ANY => format!("at least {least}"),
        _ if most == least => least.to_string(),
        _ => format!("{least} to {most}"),
    };
    Err(format!("has the wrong number of arguments: it takes {wanted}, but got {count}"))
}

/// Calls a function that has passed [`check_call`].
pub fn call(name: &str, arguments: &Arguments<'_>, assumptions: &Assumptions) -> Result<Value, String> {
    let (spelling, _, _, body) = find(name)?;
    match body {
        Pure(function) => function(arguments).map(Value::from),
        Azure(function) => function(assumptions, arguments),
        Unknown => Ok(assumptions.value(format!("{spelling}()"))),
        State => assumptions.state(name, arguments),
        Evaluator => Err("needs a template".into()),
    }
}

fn extension_resource_id(given: &Arguments<'_>) -> Result<Json, String> {
    let texts = given.texts()?;
    Ok(format!("{}{}", texts[0], azure::provider_path(texts[1], &texts[2..])?).into())
}
