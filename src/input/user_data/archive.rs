//! `#cloud-config-archive`: the parts of a MIME message, as a YAML list.

use serde_json::Value;

use super::kind::{PLAIN, PartKind};
use super::mime::{MERGE_HEADERS, Part};
use crate::error::{Error, Result};
use crate::input::decode;
use crate::spec::yaml;

/// The parts of an archive, each of which may be unreadable by itself.
pub fn parts(text: &str) -> Result<Vec<Result<Part>>> {
    match yaml::parse_cloud_config(text).map_err(Error::input)? {
        Value::Array(entries) => Ok(entries.iter().map(read_entry).collect()),
        Value::Null => Ok(Vec::new()),
        _ => Err(Error::input("is a `#cloud-config-archive`, which must be a YAML list")),
    }
}

fn read_entry(entry: &Value) -> Result<Part> {
    let Some(content) = entry.as_str().or(entry["content"].as_str()) else {
        return Err(Error::input("must be a string, or a map with a string as its `content`"));
    };
    // `!!binary` content comes as base64. A script of one word only looks like that.
    let text = decode::text(content.into()).unwrap_or_else(|_| content.into());
    let mime_type = match entry["type"].as_str() {
        Some(given) => given.to_lowercase(),
        None if PartKind::by_header(&text).is_some() => PLAIN.into(),
        None => "text/cloud-config".into(),
    };
    let mut fields = entry.as_object().into_iter().flatten();
    let merge_type = fields.find(|(name, _)| MERGE_HEADERS.iter().any(|header| header.eq_ignore_ascii_case(name)));
    Ok(Part { mime_type, text, merge_type: merge_type.and_then(|(_, value)| value.as_str()).map(str::to_owned) })
}
