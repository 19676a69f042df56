//! The `password`, `chpasswd`, `ssh_keys` and `ssh_deletekeys` keys. No message here quotes a value.

use serde_json::Value;

use super::checks::{map, warn_of_other_keys};
use crate::error::{Error, Result};
use crate::input::cloud_config::values::{fields, is_false, one_or_many, scalar};
use crate::secret::Secret;
use crate::spec::Problems;
use crate::spec::machine::{HostKey, Machine, NewPassword, Password};
use crate::spec::validate::is_name;

const ALGORITHMS: [&str; 3] = ["ecdsa", "ed25519", "rsa"];

/// Reads these keys into `boot`, which has its users already.
pub fn read(document: &Value, boot: &mut Machine, problems: &mut Problems) {
    boot.passwords = passwords(document, problems);
    if boot.omits_default_user && boot.passwords.iter().any(|change| change.user.is_none()) {
        problems.warn(
            "password",
            "applies to the default user, which `users` does not list; only the Azure admin user gets it",
        );
    }
    boot.host_keys = host_keys(map(document, "ssh_keys", problems), problems);
    boot.keeps_host_keys = is_false(&document["ssh_deletekeys"]);
}

fn passwords(document: &Value, problems: &mut Problems) -> Vec<NewPassword> {
    let settings = map(document, "chpasswd", problems);
    warn_of_other_keys(settings, "expire list users", "chpasswd", problems);
    let entries = |key: &str| one_or_many(&settings[key]).iter().filter(|entry| !entry.is_null());
    let mut given = Vec::new();
    for (index, entry) in entries("users").enumerate() {
        given.push((format!("chpasswd.users[{index}]"), from_entry(entry)));
    }
    // An entry that is not text has no colon, and so gets the same error.
    let list: Vec<_> = entries("list").map(|entry| scalar(entry).unwrap_or("?".into())).collect();
    for (index, line) in list.join("\n").lines().filter(|line| !line.trim().is_empty()).enumerate() {
        given.push((format!("chpasswd.list[{index}]"), from_line(line)));
    }
    if let Some(text) = scalar(&document["password"]).filter(|text| !text.is_empty()) {
        if given.is_empty() {
            given.push(("password".into(), Ok((None, guessed(&text)))));
        } else {
            problems.warn("password", "is left out, as it is by cloud-init, because `chpasswd` lists users");
        }
    }

    let expires = !is_false(&settings["expire"]);
    let mut passwords: Vec<NewPassword> = Vec::new();
    for (place, entry) in given {
        let Some((user, password)) = problems.take(&place, entry) else { continue };
        let is_unfit = |password: &Password| password.text.expose().is_empty() || password.text.expose().contains('\n');
        if user.as_ref().is_some_and(|name| !is_name(name, "$")) {
            problems.error(place, "the user name is not valid");
        } else if password.as_ref().is_some_and(is_unfit) {
            problems.error(place, "a password must be one line, and not empty");
        } else {
            passwords.retain(|earlier| earlier.user != user);
            passwords.push(NewPassword { user, password, expires });
        }
    }
    passwords
}

fn password(text: &str, is_hashed: bool) -> Password {
    Password { text: Secret::new(text), is_hashed, is_for_new_user_only: false }
}

/// A user's name and password. With no password, a random one is wanted.
type Entry = (Option<String>, Option<Password>);

fn from_entry(entry: &Value) -> Result<Entry> {
    let name = scalar(&entry["name"]).ok_or_else(|| Error::input("has no name"))?;
    let is_hashed = match entry["type"].as_str() {
        Some("RANDOM") => return Ok((Some(name), None)),
        Some("text") => false,
        Some("hash") | None => true,
        Some(_) => return Err(Error::input("`type` must be text, hash or RANDOM")),
    };
    let text = scalar(&entry["password"]).ok_or_else(|| Error::input("has no password"))?;
    // It would stand in /etc/shadow as it is, and let nobody in.
    if is_hashed && !text.starts_with(['$', '!', '*']) {
        return Err(Error::input("its password is not a hash; for a plain-text password, add `type: text`"));
    }
    Ok((Some(name), Some(password(&text, is_hashed))))
}

fn from_line(line: &str) -> Result<Entry> {
    let (name, text) = line.split_once(':').ok_or_else(|| Error::input("must be `name:password`, with no space"))?;
    Ok((Some(name.trim().into()), guessed(text)))
}

/// A password whose kind is told by its look.
fn guessed(text: &str) -> Option<Password> {
    if ["R", "RANDOM"].contains(&text) {
        return None;
    }
    let is_hashed = match text.split('$').collect::<Vec<_>>()[..] {
        ["", method, _, _, ..] => ["1", "2a", "2b", "2y", "5", "6", "y"].contains(&method) && !text.contains(':'),
        _ => false,
    };
    Some(password(text, is_hashed))
}

fn host_keys(settings: &Value, problems: &mut Problems) -> Vec<HostKey> {
    for (key, _) in fields(settings) {
        let is_known = key.split_once('_').is_some_and(|(algorithm, part)| {
            ALGORITHMS.contains(&algorithm) && ["private", "public", "certificate"].contains(&part)
        });
        if !is_known {
            problems.warn("ssh_keys", format!("nodeboot does not act on `{key}`"));
        }
    }
    let mut keys = Vec::new();
    for algorithm in ALGORITHMS {
        // OpenSSH cannot read a private key whose last line has no end.
        let part =
            |name: &str| scalar(&settings[format!("{algorithm}_{name}")]).map(|text| format!("{}\n", text.trim()));
        let (public, certificate) = (part("public"), part("certificate"));
        let place = format!("ssh_keys.{algorithm}_private");
        match part("private") {
            Some(text) if text.contains("PRIVATE KEY-----") => {
                keys.push(HostKey { algorithm, private: Secret::new(text), public, certificate });
            }
            Some(_) => problems.error(place, "is not a private key"),
            None if public.is_some() || certificate.is_some() => {
                problems.warn(place, "is missing, so its public key and certificate are ignored");
            }
            None => {}
        }
    }
    keys
}
