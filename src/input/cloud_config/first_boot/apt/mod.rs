//! The `apt` key.

mod keys;
mod sources;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use serde_json::Value;

use self::keys::file;
use super::checks::{map, warn_of_other_keys};
use crate::error::{Error, Result};
use crate::input::cloud_config::values::{fields, is_true, one_or_many, scalar, texts};
use crate::spec::machine::{Apt, SystemSources};
use crate::spec::{FileSpec, Problems};

const KEYS: &str = "conf ftp_proxy http_proxy https_proxy launchpad_api ppa_mirror preserve_sources_list primary proxy \
    security sources sources_list";
/// Debian's name for the architecture of this binary.
const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// Reads the key from `document`.
pub fn read(document: &Value, problems: &mut Problems) -> Apt {
    let settings = map(document, "apt", problems);
    warn_of_other_keys(settings, KEYS, "apt", problems);
    let mut apt = Apt { files: settings_files(settings), ..Apt::default() };
    read_mirrors(settings, &mut apt, problems);
    if settings["sources"].is_array() {
        problems.error("apt.sources", "must be a map from names to sources");
    }
    for (title, source) in fields(&settings["sources"]) {
        let place = format!("apt.sources.{title}");
        if let Err(error) = sources::read(title, source, settings, &place, &mut apt, problems) {
            problems.error(place, error.to_string());
        }
    }
    apt
}

fn settings_files(settings: &Value) -> Vec<FileSpec> {
    let mut files = Vec::new();
    if let Some(text) = scalar(&settings["conf"]) {
        files.push(file("/etc/apt/apt.conf.d/94cloud-init-config".into(), text, 0o644));
    }
    let mut proxies = String::new();
    for (key, scheme) in [("proxy", "http"), ("http_proxy", "http"), ("ftp_proxy", "ftp"), ("https_proxy", "https")] {
        if let Some(url) = scalar(&settings[key]) {
            proxies += &format!("Acquire::{scheme}::Proxy \"{url}\";\n");
        }
    }
    if !proxies.is_empty() {
        let mode = if proxies.contains('@') { 0o600 } else { 0o644 };
        files.push(file("/etc/apt/apt.conf.d/90cloud-init-aptproxy".into(), proxies, mode));
    }
    files
}

/// With `preserve_sources_list`, the mirrors only give `$MIRROR` and its like their values.
fn read_mirrors(settings: &Value, apt: &mut Apt, problems: &mut Problems) {
    let errors = problems.errors.len();
    let [primary, security] =
        ["primary", "security"].map(|name| entry_for_this_machine(&settings[name], name, problems));
    apt.primary = problems.take("apt.primary", address(primary)).flatten();
    apt.security = problems.take("apt.security", address(security)).flatten().or(apt.primary.clone());
    let template = scalar(&settings["sources_list"]);
    if is_true(&settings["preserve_sources_list"]) || (apt.security.is_none() && template.is_none()) {
        return;
    }
    if template.as_ref().is_some_and(|text| text.contains("{{")) {
        problems
            .error("apt.sources_list", "cannot be a Jinja template of its own; use $MIRROR, $SECURITY and $RELEASE");
    }
    let [primary_key, security_key] = [("primary", primary), ("security", security)].map(|(name, entry)| {
        let place = format!("apt.{name}");
        let path = PathBuf::from(format!("{}/{name}.gpg", keys::TRUSTED));
        let key = keys::read(entry, &place, problems);
        problems.take(place, key)??.add_to(apt, path.clone());
        Some(path)
    });
    // Otherwise the image's sources would give way to ones that cannot work.
    if problems.errors.len() == errors {
        apt.system_sources = Some(SystemSources { template, primary_key, security_key });
    }
}

/// The entry for this architecture, or else the default one. It is null if there is neither.
fn entry_for_this_machine<'a>(entries: &'a Value, name: &str, problems: &mut Problems) -> &'a Value {
    let place = format!("apt.{name}");
    let entries = if entries.is_null() { &[] } else { one_or_many(entries) };
    if entries.iter().any(|entry| entry["arches"].is_null()) {
        problems.warn(&place, "an entry with no `arches` is left out, as it is by cloud-init; add `arches: [default]`");
    }
    let is_for = |entry: &Value, wanted: &str| texts(&entry["arches"]).iter().any(|name| name == wanted);
    let own = entries.iter().find(|entry| is_for(entry, ARCHITECTURE));
    let entry = own.or(entries.iter().rfind(|entry| is_for(entry, "default"))).unwrap_or(&Value::Null);
    warn_of_other_keys(entry, "arches key keyid keyserver search uri", &place, problems);
    if entry["uri"].is_null() && texts(&entry["search"]).len() > 1 {
        problems.warn(place, "nodeboot uses only the first mirror in `search`, and does not try the others");
    }
    entry
}

fn address(entry: &Value) -> Result<Option<String>> {
    let address = scalar(&entry["uri"]).or(texts(&entry["search"]).into_iter().next());
    if address.as_ref().is_some_and(|text| !text.contains(":/") || text.contains(char::is_whitespace)) {
        return Err(Error::input("its mirror must be a URL"));
    }
    Ok(address)
}
