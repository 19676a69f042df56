//! The functions of arrays and objects. Many take a string too, as a sequence of characters.

use std::collections::HashSet;

use serde_json::{Map, Value as Json, json};

use super::text;
use crate::input::arm::arguments::Arguments;
use crate::input::arm::json;

const SEQUENCE: &str = "a string or an array";
const COLLECTION: &str = "a string, an array or an object";

/// One end of a sequence.
#[derive(Clone, Copy)]
pub enum End {
    First,
    Last,
}

/// `concat()`, of arrays or of single values, but never of both.
pub fn concat(given: &Arguments<'_>) -> Result<Json, String> {
    if given.0[0].is_array() {
        return Ok(arrays(given)?.concat().into());
    }
    if let Some(index) = given.0.iter().position(|part| part.is_array() || part.is_object()) {
        return Err(given.mismatch(index, "a string"));
    }
    Ok(given.0.iter().map(|part| text::of(part)).collect::<String>().into())
}

fn arrays<'a>(given: &Arguments<'a>) -> Result<Vec<&'a [Json]>, String> {
    (0..given.0.len()).map(|index| given.array(index)).collect()
}

/// `length()`.
pub fn length(given: &Arguments<'_>) -> Result<usize, String> {
    match given.0[0] {
        Json::Null => Ok(0),
        Json::String(text) => Ok(text.chars().count()),
        Json::Array(items) => Ok(items.len()),
        Json::Object(fields) => Ok(fields.len()),
        _ => Err(given.mismatch(0, COLLECTION)),
    }
}

/// `contains()`, which heeds case except in an object's keys.
pub fn contains(given: &Arguments<'_>) -> Result<Json, String> {
    match given.0[0] {
        Json::String(whole) => Ok(whole.contains(&text::of(given.0[1])).into()),
        Json::Array(items) => Ok(items.contains(given.0[1]).into()),
        Json::Object(_) => Ok(json::entry(given.0[0], given.text(1)?).is_some().into()),
        _ => Err(given.mismatch(0, COLLECTION)),
    }
}

/// `indexOf()` or `lastIndexOf()`, which ignore case in a string but not in an array.
pub fn index_of(given: &Arguments<'_>, end: End) -> Result<Json, String> {
    let index = match (given.0[0], end) {
        (Json::Array(items), End::First) => items.iter().position(|item| item == given.0[1]),
        (Json::Array(items), End::Last) => items.iter().rposition(|item| item == given.0[1]),
        _ => {
            let (whole, part) = (given.folded(0)?, given.folded(1)?);
            let at = match end {
                End::First => whole.find(&part),
                End::Last => whole.rfind(&part),
            };
            at.map(|at| whole[..at].chars().count())
        }
    };
    Ok(index.map_or(json!(-1), Json::from))
}

/// `first()` or `last()`.
pub fn end(given: &Arguments<'_>, end: End) -> Result<Json, String> {
    match (given.0[0], end) {
        (Json::Array(items), End::First) => Ok(items.first().cloned().unwrap_or_default()),
        (Json::Array(items), End::Last) => Ok(items.last().cloned().unwrap_or_default()),
        (Json::String(text), End::First) => Ok(String::from_iter(text.chars().next()).into()),
        (Json::String(text), End::Last) => Ok(String::from_iter(text.chars().next_back()).into()),
        _ => Err(given.mismatch(0, SEQUENCE)),
    }
}

/// What `take()` and `skip()` give. Any number will do.
pub fn split_at(given: &Arguments<'_>) -> Result<(Json, Json), String> {
    let count = usize::try_from(given.integer(1)?).unwrap_or(0);
    match given.0[0] {
        Json::Array(items) => {
            let (taken, rest) = items.split_at(count.min(items.len()));
            Ok((taken.into(), rest.into()))
        }
        Json::String(text) => {
            let (taken, rest) = text.split_at(text.char_indices().nth(count).map_or(text.len(), |(at, _)| at));
            Ok((taken.into(), rest.into()))
        }
        _ => Err(given.mismatch(0, SEQUENCE)),
    }
}

/// `array()`.
pub fn array(given: &Arguments<'_>) -> Result<Json, String> {
    Ok(if given.0[0].is_array() { given.0[0].clone() } else { json!([given.0[0]]) })
}

/// `createObject(KEY, VALUE, ...)`.
pub fn create_object(given: &Arguments<'_>) -> Result<Json, String> {
    let mut fields = Map::new();
    for index in (0..given.0.len()).step_by(2) {
        let value = *given.0.get(index + 1).ok_or("needs a value for each key")?;
        fields.insert(given.text(index)?.into(), value.clone());
    }
    Ok(fields.into())
}

/// `coalesce()`.
pub fn coalesce(given: &Arguments<'_>) -> Result<Json, String> {
    Ok(given.0.iter().copied().find(|value| !value.is_null()).cloned().unwrap_or_default())
}

/// `flatten()`.
pub fn flatten(given: &Arguments<'_>) -> Result<Json, String> {
    let inner = arrays(&Arguments(given.array(0)?.iter().collect())).map_err(|_| "needs an array of arrays")?;
    Ok(inner.concat().into())
}

/// `union()`. Objects are merged at every depth, and a later value wins.
pub fn union(given: &Arguments<'_>) -> Result<Json, String> {
    if given.0[0].is_array() {
        return Ok(distinct(arrays(given)?.into_iter().flatten()));
    }
    let mut merged = Map::new();
    for index in 0..given.0.len() {
        merge(&mut merged, given.object(index)?);
    }
    Ok(merged.into())
}

fn merge(merged: &mut Map<String, Json>, fields: &Map<String, Json>) {
    for (key, value) in fields {
        if let (Some(Json::Object(old)), Json::Object(new)) = (merged.get_mut(key), value) {
            merge(old, new);
        } else {
            merged.insert(key.clone(), value.clone());
        }
    }
}

fn distinct<'a>(items: impl Iterator<Item = &'a Json>) -> Json {
    let mut seen = HashSet::new();
    items.filter(|item| seen.insert(*item)).cloned().collect()
}

/// `intersection()`.
pub fn intersection(given: &Arguments<'_>) -> Result<Json, String> {
    if let Json::Array(first) = given.0[0] {
        let sets: Vec<HashSet<_>> = arrays(given)?.into_iter().map(HashSet::from_iter).collect();
        return Ok(distinct(first.iter().filter(|item| sets.iter().all(|set| set.contains(item)))));
    }
    let mut common = given.object(0)?.clone();
    for index in 1..given.0.len() {
        let other = given.object(index)?;
        common.retain(|key, value| other.get(key) == Some(value));
    }
    Ok(common.into())
}

/// `items()`, in the order of the keys.
pub fn items(given: &Arguments<'_>) -> Result<Json, String> {
    let mut fields: Vec<_> = given.object(0)?.iter().collect();
    fields.sort_by_cached_key(|(key, _)| key.to_lowercase());
    Ok(fields.into_iter().map(|(key, value)| json!({"key": key, "value": value})).collect())
}

/// `tryGet(VALUE, KEY...)`, which gives null for what is not there.
pub fn try_get(given: &Arguments<'_>) -> Result<Json, String> {
    let mut value = given.0[0];
    for (index, key) in given.0.iter().enumerate().skip(1) {
        value = match key {
            Json::String(name) => json::field(value, name),
            _ => &value[usize::try_from(given.integer(index)?).unwrap_or(usize::MAX)],
        };
    }
    Ok(value.clone())
}
