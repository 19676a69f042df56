//! The functions of numbers, and those that convert to or compare them.

use std::cmp::Ordering;

use serde_json::{Number, Value as Json};

use crate::input::arm::arguments::Arguments;

const MAX_RANGE: i64 = 10_000;

/// `bool()`.
pub fn boolean(given: &Arguments<'_>) -> Result<Json, String> {
    let holds = match given.0[0] {
        Json::Bool(holds) => Some(*holds),
        Json::String(text) => text.trim().to_lowercase().parse().ok(),
        other => other.as_i64().map(|number| number != 0),
    };
    Ok(holds.ok_or("needs true, false or an integer")?.into())
}

/// `int()`, which takes no boolean.
pub fn integer(given: &Arguments<'_>) -> Result<Json, String> {
    let number = match given.0[0] {
        Json::String(text) => text.trim().parse().ok(),
        other => other.as_i64(),
    };
    Ok(number.ok_or("needs an integer, or a string that contains one")?.into())
}

/// `float()`.
pub fn float(given: &Arguments<'_>) -> Result<Json, String> {
    let number = match given.0[0] {
        Json::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    Ok(number.and_then(Number::from_f64).ok_or("needs a number, or a string that contains one")?.into())
}

/// How two integers or two strings compare. Strings go by the alphabet, and then small letters come first.
pub fn order(given: &Arguments<'_>) -> Result<Ordering, String> {
    if given.0[0].is_string() {
        return Ok(given.folded(0)?.cmp(&given.folded(1)?).then(given.text(1)?.cmp(given.text(0)?)));
    }
    Ok(given.integer(0)?.cmp(&given.integer(1)?))
}

/// An operation on two integers.
pub fn arithmetic(given: &Arguments<'_>, operation: fn(i64, i64) -> Option<i64>) -> Result<Json, String> {
    Ok(operation(given.integer(0)?, given.integer(1)?).ok_or("overflows, or divides by zero")?.into())
}

/// `min()` or `max()`, of the arguments or of one array.
pub fn extreme(given: &Arguments<'_>, choose: fn(i64, i64) -> i64) -> Result<Json, String> {
    let numbers: Option<Vec<_>> = match given.0[..] {
        [Json::Array(items)] => items.iter().map(Json::as_i64).collect(),
        _ => given.0.iter().map(|item| item.as_i64()).collect(),
    };
    Ok(numbers.and_then(|numbers| numbers.into_iter().reduce(choose)).ok_or("needs one or more integers")?.into())
}

/// `range(START, COUNT)`.
pub fn range(given: &Arguments<'_>) -> Result<Json, String> {
    let (start, count) = (given.integer(0)?, given.integer(1)?);
    if !(0..=MAX_RANGE).contains(&count) || start.saturating_add(count) > i32::MAX.into() {
        return Err(format!("can produce only 0 to {MAX_RANGE} integers, with values up to {}", i32::MAX));
    }
    Ok((start..start + count).collect())
}
