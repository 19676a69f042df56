//! The `users`, `groups`, `ssh_authorized_keys` and `ssh_pwauth` keys.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::checks::{valid_name, valid_names, warn_of_other_keys};
use crate::input::cloud_config::values::{fields, is_false, is_true, one_or_many, scalar, texts};
use crate::secret::Secret;
use crate::spec::Problems;
use crate::spec::machine::{Machine, Password, User};
use crate::spec::validate::is_below_root;

const KEYS: &str = "expiredate gecos groups hashed_passwd homedir inactive lock_passwd name no_create_home no_log_init \
    no_user_group passwd plain_text_passwd primary_group shell ssh_authorized_keys sudo system uid";
/// The keys that become options of `useradd` with a value, each with that option.
const VALUE_OPTIONS: [(&str, &str); 6] = [
    ("gecos", "comment"),
    ("homedir", "home-dir"),
    ("shell", "shell"),
    ("uid", "uid"),
    ("expiredate", "expiredate"),
    ("inactive", "inactive"),
];
/// The keys that become switches of `useradd` with the same names.
const SWITCHES: [&str; 3] = ["system", "no_user_group", "no_log_init"];

/// Reads these keys into `boot`.
pub fn read(document: &Value, boot: &mut Machine, problems: &mut Problems) {
    boot.default_user_keys = texts(&document["ssh_authorized_keys"]);
    let passwords = &document["ssh_pwauth"];
    if is_true(passwords) || is_false(passwords) {
        boot.allows_passwords = Some(is_true(passwords));
    } else if scalar(passwords).is_some_and(|text| text != "unchanged") {
        problems.warn("ssh_pwauth", "is not true, false or `unchanged`, so sshd's setting is left as it is");
    }
    boot.groups = groups(&document["groups"], problems);

    let listed = &document["users"];
    boot.omits_default_user = !listed.is_null();
    boot.lists_users_as_map = listed.is_object() && listed["name"].is_null();
    let entries = if boot.lists_users_as_map { entries_of_map(listed) } else { one_or_many(listed).into() };
    for (index, entry) in entries.iter().enumerate() {
        let place = format!("users[{index}]");
        if !entry["snapuser"].is_null() {
            problems.warn(place, "is left out because nodeboot does not support `snapuser`");
            continue;
        }
        // An entry is one user's keys, or only names.
        let users = if entry.is_object() {
            vec![entry.clone()]
        } else {
            names(entry, &place, problems).into_iter().map(|name| json!({"name": name})).collect()
        };
        for keys in users {
            if keys["name"] == "default" {
                boot.omits_default_user = false;
            } else if let Some(user) = user(&keys, &place, problems) {
                boot.users.push(user);
            }
        }
    }
    if boot.omits_default_user && !boot.default_user_keys.is_empty() {
        let message = "applies to the default user, which `users` does not list; only the Azure admin user gets it";
        problems.warn("ssh_authorized_keys", message);
    }
}

/// The entries of a map from each name to its keys, or to whether it is wanted.
fn entries_of_map(listed: &Value) -> Vec<Value> {
    let mut entries = Vec::new();
    for (name, keys) in fields(listed) {
        if keys.is_object() || is_true(keys) {
            let mut keys = keys.as_object().cloned().unwrap_or_default();
            keys.insert("name".into(), name.as_str().into());
            entries.push(keys.into());
        }
    }
    entries
}

/// The names of users or groups in a list, or in text with commas.
fn names(value: &Value, place: &str, problems: &mut Problems) -> Vec<String> {
    let joined = texts(value).join(",");
    let words = joined.split(',').map(str::trim).filter(|word| !word.is_empty());
    valid_names(words.map(str::to_owned).collect(), "$", place, problems)
}

/// Each group with its members. An entry is only names, or a map from groups to members.
fn groups(listed: &Value, problems: &mut Problems) -> Vec<(String, Vec<String>)> {
    let mut groups = Vec::new();
    for entry in one_or_many(listed) {
        for group in names(entry, "groups", problems) {
            groups.push((group, Vec::new()));
        }
        for (group, members) in fields(entry) {
            let members = names(members, "groups", problems);
            if let Some(group) = problems.take("groups", valid_name(group.clone(), "")) {
                groups.push((group, members));
            }
        }
    }
    groups
}

/// One of a user's keys, which may be spelled with dashes.
fn field<'a>(keys: &'a Value, key: &str) -> &'a Value {
    keys.get(key).unwrap_or(&keys[key.replace('_', "-")])
}

fn user(keys: &Value, place: &str, problems: &mut Problems) -> Option<User> {
    warn_of_other_keys(keys, KEYS, place, problems);
    let field = |key: &str| field(keys, key);
    let name = problems.take(place, scalar(field("name")).ok_or("has no name"))?;
    let name = problems.take(place, valid_name(name, "$"))?;
    let password = password(keys);
    let home = scalar(field("homedir")).map(PathBuf::from);
    let has_line_break = password.as_ref().is_some_and(|password| password.text.expose().contains('\n'));
    if has_line_break || !home.as_deref().is_none_or(is_below_root) {
        problems.error(place, "the password must be one line, and `homedir` must be an absolute path");
        return None;
    }
    // Cluster API has a switch here, where `useradd` takes days.
    if field("inactive") == true {
        problems.warn(place, "`inactive: true` does nothing, as with cloud-init; give a number of days");
    }
    let mut groups = names(field("groups"), place, problems);
    groups.extend(valid_names(fields(field("groups")).map(|(group, _)| group.clone()).collect(), "$", place, problems));
    Some(User {
        name,
        options: useradd_options(keys),
        home,
        primary_group: names(field("primary_group"), place, problems).pop(),
        groups,
        password,
        is_locked: field("lock_passwd").is_null() || is_true(field("lock_passwd")),
        sudo: texts(field("sudo")).into_iter().filter(|rule| rule != "false").collect(),
        keys: texts(field("ssh_authorized_keys")),
    })
}

fn useradd_options(keys: &Value) -> Vec<String> {
    let mut options = Vec::new();
    for (key, option) in VALUE_OPTIONS {
        let value = field(keys, key);
        if let Some(value) = scalar(value).filter(|text| !value.is_boolean() && !text.is_empty()) {
            options.push(format!("--{option}={value}"));
        }
    }
    for key in SWITCHES {
        if is_true(field(keys, key)) {
            options.push(format!("--{}", key.replace('_', "-")));
        }
    }
    let has_no_home = is_true(field(keys, "no_create_home")) || is_true(field(keys, "system"));
    options.push(if has_no_home { "--no-create-home" } else { "--create-home" }.into());
    options
}

/// The first of these keys that has a value wins.
fn password(keys: &Value) -> Option<Password> {
    ["hashed_passwd", "plain_text_passwd", "passwd"].into_iter().find_map(|key| {
        let text = Secret::new(scalar(field(keys, key)).filter(|text| !text.is_empty())?);
        Some(Password { text, is_hashed: key != "plain_text_passwd", is_for_new_user_only: key == "passwd" })
    })
}
