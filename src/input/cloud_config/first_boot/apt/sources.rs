//! An entry of `apt.sources`.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::keys::{self, Key};
use crate::error::{Error, Result};
use crate::input::cloud_config::first_boot::checks::{valid_name, warn_of_other_keys};
use crate::input::cloud_config::values::{is_false, scalar};
use crate::secret::Url;
use crate::spec::Problems;
use crate::spec::machine::{Apt, AptList, KeyName, variables};
use crate::spec::validate::is_below_root;

const LISTS: &str = "/etc/apt/sources.list.d";
const LAUNCHPAD_API: &str = "https://api.launchpad.net/devel";
const PPA_MIRROR: &str = "https://ppa.launchpadcontent.net";

/// Adds one entry's key and line to `apt`. After an error it has added nothing. `settings` is all of the `apt` key.
pub fn read(
    title: &str,
    source: &Value,
    settings: &Value,
    place: &str,
    apt: &mut Apt,
    problems: &mut Problems,
) -> Result<()> {
    if !source.is_object() {
        return Err(Error::input("must be a map, with a `source`, a `key` or a `keyid`"));
    }
    warn_of_other_keys(source, "append filename key keyid keyserver source", place, problems);
    let path = list_path(&scalar(&source["filename"]).unwrap_or(title.into()))?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let mut text = scalar(&source["source"]).unwrap_or_default().trim().to_owned();

    let mut new_keys = Vec::new();
    let names_its_key = variables::mentions(&text, "KEY_FILE");
    if let Some(key) = keys::read(source, place, problems)? {
        let key_file = free_key_file(if names_its_key { keys::NAMED } else { keys::TRUSTED }, &stem, apt);
        text = variables::fill(&text, "KEY_FILE", &key_file.to_string_lossy());
        new_keys.push((key_file, key));
    } else if names_its_key {
        return Err(Error::input("`source` uses $KEY_FILE, but there is no `key` or `keyid`"));
    }
    if let Some(name) = text.strip_prefix("ppa:") {
        let key_file = free_key_file(keys::NAMED, &format!("{stem}-ppa"), apt);
        let (line, description) = ppa(name, &key_file, settings)?;
        new_keys.push((key_file, Key::Fetched(KeyName::Ppa(description), keys::server(source)?)));
        text = line;
    }
    if !text.is_empty() && !text.starts_with("deb") && !text.starts_with('#') {
        return Err(Error::input("`source` must be a complete `deb` line, or `ppa:OWNER/NAME`"));
    }

    if text.replace("$(ARCH)", "").contains("$(") {
        problems.warn(
            place,
            "`source` is not run through a shell, so its `$(…)` is not expanded; use $RELEASE for the suite",
        );
    }

    let fetched = new_keys.iter().filter(|(_, key)| matches!(key, Key::Fetched(..))).map(|(path, _)| path.clone());
    let lines = text.lines().map(str::to_owned).collect();
    add_list(
        apt,
        AptList { path: path.clone(), lines, appends: !is_false(&source["append"]), keys: fetched.collect() },
    );
    for (key_file, key) in new_keys {
        key.add_to(apt, key_file);
    }
    Ok(())
}

fn list_path(name: &str) -> Result<PathBuf> {
    let stem = name.strip_suffix(".list").unwrap_or(name);
    if is_below_root(Path::new(stem)) {
        return Ok(format!("{stem}.list").into());
    }
    Ok(Path::new(LISTS).join(valid_name(stem.into(), "")? + ".list"))
}

/// The file for a key, which is numbered if an earlier entry with the same `filename` has one.
fn free_key_file(directory: &str, stem: &str, apt: &Apt) -> PathBuf {
    let mut path = PathBuf::from(format!("{directory}/{stem}.gpg"));
    let mut number = 1;
    while apt.files.iter().any(|file| file.path == path) || apt.keys.iter().any(|key| key.path == path) {
        number += 1;
        path = format!("{directory}/{stem}-{number}.gpg").into();
    }
    path
}

/// The line of a PPA, and the address at which Launchpad describes it.
fn ppa(name: &str, key_file: &Path, settings: &Value) -> Result<(String, Url)> {
    let (owner, archive) = match name.trim_start_matches('~').split('/').collect::<Vec<_>>()[..] {
        [owner] => (owner, "ppa"),
        [owner, archive] | [owner, "ubuntu", archive] => (owner, archive),
        _ => return Err(Error::input("a PPA must be written as `ppa:OWNER/NAME`")),
    };
    let (owner, archive) = (valid_name(owner.into(), "+")?, valid_name(archive.into(), "+")?);
    let endpoint = |key: &str, default: &str, rest: String| {
        let base = scalar(&settings[key]).unwrap_or(default.into());
        Url::parse(&format!("{}/{rest}", base.trim_end_matches('/')))
            .map_err(|error| Error::input(format!("apt.{key}: {error}")))
    };
    let mirror = endpoint("ppa_mirror", PPA_MIRROR, format!("{owner}/{archive}/ubuntu"))?;
    let description = endpoint("launchpad_api", LAUNCHPAD_API, format!("~{owner}/+archive/ubuntu/{archive}"))?;
    Ok((format!("deb [signed-by={}] {} $RELEASE main", key_file.display(), mirror.expose()), description))
}

/// Entries with the same `filename` share a file.
fn add_list(apt: &mut Apt, list: AptList) {
    if list.lines.is_empty() {
        return;
    }
    match apt.lists.iter_mut().find(|earlier| earlier.path == list.path) {
        Some(earlier) if list.appends => {
            earlier.lines.extend(list.lines);
            earlier.keys.extend(list.keys);
        }
        Some(earlier) => *earlier = list,
        None => apt.lists.push(list),
    }
}
