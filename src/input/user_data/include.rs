//! `#include` and `#include-once`: a list of places that hold further user data.

use std::fmt;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::fetch::digest::Algorithm;
use crate::secret::Url;

/// One line of an include list.
#[derive(Clone)]
pub struct Include {
    pub location: Location,
    /// It is fetched at the first boot of an instance alone, for its URL may work only once.
    pub is_once: bool,
}

/// Where included user data is. It prints without a URL's secrets.
#[derive(Clone)]
pub enum Location {
    Url(Url),
    File(PathBuf),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => url.fmt(f),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

impl Include {
    /// The name that its content is kept under. It is stored on VMs, and must never change.
    pub fn key(&self) -> String {
        let address = match &self.location {
            Location::Url(url) => url.expose().as_str().as_bytes(),
            Location::File(path) => path.as_os_str().as_encoded_bytes(),
        };
        Algorithm::Sha256.of(address).hex
    }
}

/// The entries of a list. A header line decides for itself and the lines below it whether they are fetched once.
pub fn entries(text: &str, mut is_once: bool) -> Vec<Result<Include>> {
    let mut entries = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let mut line = line.trim();
        let first_word = line.split_whitespace().next().unwrap_or_default();
        if ["#include", "#include-once"].contains(&first_word.to_lowercase().as_str()) {
            is_once = first_word.eq_ignore_ascii_case("#include-once");
            line = line[first_word.len()..].trim_start();
        }
        if !line.is_empty() && !line.starts_with('#') {
            let location = location(line).map_err(|error| error.context(format!("line {number}")));
            entries.push(location.map(|location| Include { location, is_once }));
        }
    }
    entries
}

fn location(line: &str) -> Result<Location> {
    let path = line.strip_prefix("file://").unwrap_or(line);
    if path.starts_with('/') {
        return Ok(Location::File(path.into()));
    }
    Url::parse(line).map(Location::Url).map_err(Error::input)
}
