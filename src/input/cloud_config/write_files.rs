//! The `write_files` key, and the unit drop-ins of Flatcar's `coreos` key.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::values::{fields, is_true, list, scalar};
use crate::error::{Error, Result};
use crate::input::decode::{self, DecodeError};
use crate::secret::Url;
use crate::spec::machine::RemoteSource;
use crate::spec::{Content, FileSpec, Mode, Owner, Problems, paths, yaml};

const KEYS: [&str; 8] = ["path", "source", "content", "encoding", "permissions", "owner", "append", "defer"];
const MAX_FILES: usize = 2000;

/// A second reading of the same text, which keeps the `!!binary` tags and the spelling of numbers.
#[derive(Deserialize)]
struct TaggedDocument {
    write_files: Vec<Option<TaggedEntry>>,
}

#[derive(Default, Deserialize)]
struct TaggedEntry {
    content: Option<yaml::Scalar>,
    permissions: Option<yaml::Scalar>,
}

/// The files that a document brings.
#[derive(Default)]
pub struct Files {
    /// One for each path.
    pub files: Vec<FileSpec>,
    /// The paths whose entries have an error.
    pub broken: Vec<PathBuf>,
    /// The paths that are to be written only once users and packages are there.
    pub deferred: Vec<PathBuf>,
    /// The paths whose content is to be downloaded.
    pub sources: BTreeMap<PathBuf, RemoteSource>,
}

/// Reads the files of `document`, which was parsed from `text`.
pub fn read(text: &str, document: &Value, problems: &mut Problems) -> Files {
    let mut files = Files::default();
    let entries = list(document, "write_files", problems);
    if entries.len() > MAX_FILES {
        problems.error("write_files", format!("has more than {MAX_FILES} entries"));
        return files;
    }
    if !entries.is_empty()
        && let Some(tagged) = problems.take("write_files", yaml::parse_lenient::<TaggedDocument>(text))
    {
        let mut room = decode::MAX_BYTES;
        for (index, (entry, tagged)) in entries.iter().zip(tagged.write_files).enumerate() {
            let Some(path) = entry["path"].as_str().filter(|path| !path.is_empty()) else {
                problems.error(format!("write_files[{index}]"), "has no path; the custom data may be truncated");
                continue;
            };
            if let Some(file) = files.read_entry(path, entry, tagged.unwrap_or_default(), room, problems) {
                room = room.saturating_sub(file.content.0.len());
                files.add(file);
            }
        }
    }
    for drop_in in flatcar_drop_ins(document) {
        files.add(drop_in);
    }
    files
}

impl Files {
    /// The file of one entry, whose content may take `room` bytes. What else the entry says of its path is recorded.
    fn read_entry(
        &mut self,
        path: &str,
        entry: &Value,
        TaggedEntry { content, permissions }: TaggedEntry,
        room: usize,
        problems: &mut Problems,
    ) -> Option<FileSpec> {
        for (key, _) in fields(entry) {
            if !KEYS.contains(&key.as_str()) {
                problems.warn(path, format!("nodeboot does not act on the key `{key}`"));
            }
        }
        let has_source = !entry["source"].is_null();
        if has_source {
            self.sources.insert(path.into(), problems.take(path, source(entry))?);
        }
        if is_true(&entry["defer"]) {
            self.deferred.push(path.into());
        }
        let encoding = if has_source && content.is_none() { &Value::Null } else { &entry["encoding"] };
        let content = problems.take(path, decoded(content.as_ref(), encoding, room));
        let mode = mode(&entry["permissions"], permissions.as_ref().map_or("", yaml::Scalar::text), path, problems);
        let (Some(content), Some(mode)) = (content, mode) else {
            self.broken.push(path.into());
            return None;
        };
        Some(FileSpec {
            path: path.into(),
            mode,
            owner: owner(&entry["owner"]),
            content: Content(content),
            append: is_true(&entry["append"]),
        })
    }

    /// A later entry for a path replaces or extends an earlier one.
    fn add(&mut self, mut file: FileSpec) {
        if let Some(index) = self.files.iter().position(|earlier| earlier.path == file.path) {
            let earlier = self.files.remove(index);
            if file.append {
                file.content.0.splice(..0, earlier.content.0);
                file.append = earlier.append;
            }
        }
        self.files.push(file);
    }
}

fn source(entry: &Value) -> Result<RemoteSource> {
    let source = &entry["source"];
    let uri = source["uri"].as_str().ok_or_else(|| Error::input("`source` has no uri"))?;
    let url = uri.parse::<Url>().map_err(|error| Error::input(error.to_string()))?;
    let headers = fields(&source["headers"]).filter_map(|(name, value)| Some((name, scalar(value)?))).collect();
    Ok(RemoteSource { url, headers, has_fallback: !entry["content"].is_null() })
}

/// The bytes of a `!!binary` value, without the `#EOF` lines that aks-engine 0.43 lets slip into some.
fn binary(text: &str) -> Result<Vec<u8>> {
    let base64: String = text.lines().filter(|line| line.trim() != "#EOF").collect();
    Ok(decode::base64(base64.as_bytes())?)
}

fn decoded(content: Option<&yaml::Scalar>, encoding: &Value, room: usize) -> Result<Vec<u8>> {
    let bytes = match content {
        Some(content) if content.is_binary() => binary(content.text())?,
        Some(content) => content.text().into(),
        None => Vec::new(),
    };
    let bytes = match scalar(encoding).unwrap_or_default().trim().to_lowercase().as_str() {
        "" | "text/plain" => bytes,
        "b64" | "base64" => decode::base64(&bytes)?,
        "gz" | "gzip" if bytes.is_empty() => {
            return Err(Error::input("has no content; the custom data may be truncated"));
        }
        "gz" | "gzip" => decode::gunzip(&bytes, room)?,
        "gz+b64" | "gz+base64" | "gzip+b64" | "gzip+base64" => decode::gunzip(&decode::base64(&bytes)?, room)?,
        other => {
            return Err(Error::input(format!("has the unknown encoding {other:?}; use base64, gzip or gzip+base64")));
        }
    };
    if bytes.len() > room { Err(DecodeError::TooLarge.into()) } else { Ok(bytes) }
}

/// Text is octal. A number is the mode itself, for YAML has read it as octal already if it was `typed` with a leading zero.
fn mode(permissions: &Value, typed: &str, path: &str, problems: &mut Problems) -> Option<Mode> {
    match permissions {
        Value::Null => Some(Mode::default()),
        Value::Number(number) => {
            let octal = format!("{:o}", number.as_u64().unwrap_or(u64::MAX));
            let mode = Mode::try_from(octal.clone());
            let looks_octal = !typed.starts_with('0') && typed.bytes().all(|digit| (b'0'..=b'7').contains(&digit));
            let is_odd = mode.as_ref().map_or(true, |mode| mode.0 > 0o777 && !typed.starts_with('0'));
            if is_odd || (looks_octal && octal != typed) {
                let message = format!(
                    "the unquoted number {number} is read as decimal, which is mode {octal}; for octal, put it in \
                     quotes"
                );
                problems.report(mode.is_err(), path, message);
            }
            mode.ok()
        }
        other => problems.take(path, Mode::try_from(scalar(other).unwrap_or_default())),
    }
}

/// A half that is left out stays root's.
fn owner(value: &Value) -> Owner {
    let text = scalar(value).unwrap_or_default();
    let (user, group) = text.split_once(':').unwrap_or((&text, ""));
    let [user, group] = [user, group].map(|name| match name.trim() {
        "" | "-1" | "none" | "None" => "root",
        name => name,
    });
    if user == "root" && group == "root" {
        return Owner::user(user);
    }
    Owner { user: user.into(), group: Some(group.into()) }
}

fn flatcar_drop_ins(document: &Value) -> Vec<FileSpec> {
    let mut files = Vec::new();
    let Value::Array(units) = &document["coreos"]["units"] else { return files };
    for unit in units {
        let (Value::String(unit_name), Value::Array(drop_ins)) = (&unit["name"], &unit["drop-ins"]) else { continue };
        for drop_in in drop_ins {
            let (Value::String(name), Value::String(text)) = (&drop_in["name"], &drop_in["content"]) else { continue };
            files.push(FileSpec {
                path: paths::unit(&format!("{unit_name}.d/{name}")),
                mode: Mode::default(),
                owner: Owner::default(),
                content: Content(text.clone().into()),
                append: false,
            });
        }
    }
    files
}
