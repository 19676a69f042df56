//! The functions of strings.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value as Json;

use crate::input::arm::arguments::Arguments;
use crate::input::arm::json;
use crate::input::arm::value::NODE_BYTES;
use crate::input::decode;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const MAX_DELIMITERS: usize = 256;

/// Refuses a result before it is made, for a few functions can make a huge one of small arguments.
fn require_room(count: usize, bytes_each: usize) -> Result<(), String> {
    if count.saturating_mul(bytes_each) > json::MAX_BYTES {
        Err("produces a value that is larger than ARM allows".into())
    } else {
        Ok(())
    }
}

/// A value as `string()` writes it, which is as .NET does.
pub fn of(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::Bool(true) => "True".into(),
        Json::Bool(false) => "False".into(),
        Json::Number(number) => number.to_string().trim_end_matches(".0").into(),
        Json::String(text) => text.clone(),
        Json::Array(_) | Json::Object(_) => value.to_string(),
    }
}

/// `json()`.
pub fn to_json(text: &str) -> Result<Json, String> {
    json::parse(text).map_err(|error| format!("cannot parse its argument: {error}"))
}

/// `base64()`.
pub fn to_base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// `base64ToString()`.
pub fn from_base64(text: &str) -> Result<String, String> {
    let bytes =
        decode::base64(text.as_bytes()).map_err(|error| format!("cannot decode its argument, which {error}"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// `substring(TEXT, START, [LENGTH])`, which must lie within the text.
pub fn substring(given: &Arguments<'_>) -> Result<Json, String> {
    let characters: Vec<char> = given.text(0)?.chars().collect();
    let start = given.count(1)?;
    let end = if given.0.len() > 2 { start.saturating_add(given.count(2)?) } else { characters.len() };
    let part = characters.get(start..end).ok_or("reaches past the end of its string")?;
    Ok(String::from_iter(part).into())
}

/// `replace(TEXT, OLD, NEW)`, which heeds case.
pub fn replace(given: &Arguments<'_>) -> Result<Json, String> {
    let (text, old, new) = (given.text(0)?, given.text(1)?, given.text(2)?);
    if old.is_empty() {
        return Err("cannot replace an empty string".into());
    }
    require_room(text.matches(old).count(), new.len())?;
    Ok(text.replace(old, new).into())
}

/// `split(TEXT, DELIMITER)`, with one delimiter or an array of them.
pub fn split(given: &Arguments<'_>) -> Result<Json, String> {
    let text = given.text(0)?;
    let mut delimiters = match given.0[1] {
        Json::Array(items) => Arguments(items.iter().collect()).texts().map_err(|_| "needs strings as delimiters")?,
        _ => vec![given.text(1)?],
    };
    delimiters.retain(|delimiter| !delimiter.is_empty());
    if delimiters.len() > MAX_DELIMITERS {
        return Err(format!("has more than {MAX_DELIMITERS} delimiters"));
    }
    let mut parts = Vec::new();
    let mut start = 0;
    for (at, _) in text.char_indices() {
        if at >= start
            && let Some(delimiter) = delimiters.iter().find(|delimiter| text[at..].starts_with(**delimiter))
        {
            parts.push(&text[start..at]);
            start = at + delimiter.len();
            require_room(parts.len(), NODE_BYTES)?;
        }
    }
    parts.push(&text[start..]);
    Ok(parts.into())
}

/// `join(ARRAY, DELIMITER)`.
pub fn join(given: &Arguments<'_>) -> Result<Json, String> {
    let (items, delimiter) = (given.array(0)?, given.text(1)?);
    require_room(items.len(), delimiter.len())?;
    Ok(items.iter().map(of).collect::<Vec<_>>().join(delimiter).into())
}

/// `padLeft(VALUE, LENGTH, [CHARACTER])`.
pub fn pad_left(given: &Arguments<'_>) -> Result<Json, String> {
    let text = if given.0[0].is_i64() { of(given.0[0]) } else { given.text(0)?.to_owned() };
    let padding = if given.0.len() > 2 { given.text(2)? } else { " " };
    if padding.chars().count() != 1 {
        return Err("needs exactly one character to pad with".into());
    }
    padded(&text, given.count(1)?, padding).map(Json::from)
}

fn padded(text: &str, length: usize, padding: &str) -> Result<String, String> {
    require_room(length, padding.len())?;
    Ok(padding.repeat(length.saturating_sub(text.chars().count())) + text)
}

/// `format(TEXT, VALUE...)`. Of .NET's formats it knows `{0}`, and `{0:D3}` for an integer.
pub fn format(given: &Arguments<'_>) -> Result<Json, String> {
    let mut rest = given.text(0)?;
    let mut result = String::new();
    while let Some(at) = rest.find(['{', '}']) {
        result += &rest[..at];
        rest = &rest[at..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            result += &rest[..1];
            rest = &rest[2..];
            continue;
        }
        let (item, after) =
            rest.strip_prefix('{').and_then(|item| item.split_once('}')).ok_or("has an unmatched brace")?;
        result += &format_item(item, &given.0[1..])?;
        require_room(result.len(), 1)?;
        rest = after;
    }
    Ok((result + rest).into())
}

fn format_item(item: &str, values: &[&Json]) -> Result<String, String> {
    const UNSUPPORTED: &str =
        "has a format item that nodeboot cannot evaluate; only the forms {0} and {0:D3} are supported";
    let (index, style) = item.split_once(':').unwrap_or((item, ""));
    let index: usize = index.parse().map_err(|_| UNSUPPORTED)?;
    let value = values.get(index).ok_or_else(|| format!("has no value for {{{index}}}"))?;
    if style.is_empty() {
        return Ok(of(value));
    }
    let digits = style.strip_prefix(['D', 'd']).and_then(|digits| digits.parse().ok());
    let (number, digits) = value.as_u64().zip(digits).ok_or(UNSUPPORTED)?;
    padded(&number.to_string(), digits, "0")
}

/// `dataUri()`.
pub fn data_uri(given: &Arguments<'_>) -> Result<Json, String> {
    Ok(format!("data:text/plain;charset=utf8;base64,{}", to_base64(given.text(0)?)).into())
}

/// `dataUriToString()`.
pub fn from_data_uri(given: &Arguments<'_>) -> Result<Json, String> {
    let parts = given.text(0)?.strip_prefix("data:").and_then(|rest| rest.split_once(','));
    let (header, data) = parts.ok_or("needs a data URI")?;
    Ok(if header.ends_with(";base64") { from_base64(data)? } else { unescaped(data) }.into())
}

/// `uri(BASE, RELATIVE)`.
pub fn uri(given: &Arguments<'_>) -> Result<Json, String> {
    let (base, relative) = (given.text(0)?, given.text(1)?);
    let joined = url::Url::parse(base).and_then(|base| base.join(relative));
    Ok(joined.map_err(|error| format!("cannot build a URI: {error}"))?.as_str().into())
}

/// `uriComponent()`.
pub fn uri_component(given: &Arguments<'_>) -> Result<Json, String> {
    Ok(utf8_percent_encode(given.text(0)?, RESERVED).to_string().into())
}

/// `uriComponentToString()`.
pub fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
