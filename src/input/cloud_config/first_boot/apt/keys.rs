//! The `key`, `keyid` and `keyserver` of a source or mirror.

use std::path::PathBuf;

use serde_json::Value;

use crate::error::{Error, Result};
use crate::input::cloud_config::values::scalar;
use crate::secret::Url;
use crate::spec::machine::{Apt, AptKey, KeyId, KeyName};
use crate::spec::{Content, FileSpec, Mode, Owner, Problems};
use crate::sys::packages::apt::dearmor;

/// The directory of keys that may sign any source.
pub const TRUSTED: &str = "/etc/apt/trusted.gpg.d";
/// The directory of keys that count only where a source names them.
pub const NAMED: &str = "/etc/apt/cloud-init.gpg.d";
const DEFAULT_SERVER: &str = "hkps://keyserver.ubuntu.com";
const HKP_PORT: u16 = 11371;

/// A signing key.
pub enum Key {
    Given(Vec<u8>),
    Fetched(KeyName, Url),
}

impl Key {
    /// Has it written to `path`.
    pub fn add_to(self, apt: &mut Apt, path: PathBuf) {
        match self {
            Self::Given(key) => apt.files.push(file(path, key, 0o644)),
            Self::Fetched(name, server) => apt.keys.push(AptKey { path, name, server }),
        }
    }
}

/// One of apt's files, which is root's.
pub fn file(path: PathBuf, content: impl Into<Vec<u8>>, mode: u32) -> FileSpec {
    FileSpec { path, mode: Mode(mode), owner: Owner::default(), content: Content(content.into()), append: false }
}

/// The key of `entry`, if it has one. `key` wins over `keyid`.
pub fn read(entry: &Value, place: &str, problems: &mut Problems) -> Result<Option<Key>> {
    if let Some(armored) = scalar(&entry["key"]) {
        return Ok(Some(Key::Given(dearmor(&armored).ok_or_else(|| Error::input("`key` is not a PGP public key"))?)));
    }
    let Some(text) = scalar(&entry["keyid"]) else { return Ok(None) };
    let id = KeyId::parse(&text)
        .ok_or_else(|| Error::input("`keyid` must be a fingerprint, or its last 8 or 16 hex digits, in quotes"))?;
    if id.is_short() {
        problems.warn(place, "anyone can create a key with the same short `keyid`; give the full fingerprint");
    }
    Ok(Some(Key::Fetched(KeyName::Id(id), server(entry)?)))
}

/// The web address of the key server that `entry` names as `gpg` would take it.
pub fn server(entry: &Value) -> Result<Url> {
    let given = scalar(&entry["keyserver"]).unwrap_or(DEFAULT_SERVER.into());
    let (scheme, rest) = given.split_once("://").unwrap_or(("hkp", &given));
    let host = rest.trim_end_matches('/');
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let address = match scheme {
        "hkp" if has_port => format!("http://{host}"),
        "hkp" => format!("http://{host}:{HKP_PORT}"),
        "hkps" => format!("https://{host}"),
        _ => given.clone(),
    };
    Url::parse(&address).map_err(|_| Error::input("`keyserver` must be a host, or a URL with hkp, hkps, http or https"))
}
