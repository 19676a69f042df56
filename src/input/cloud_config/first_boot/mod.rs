//! What cloud-config asks of a first boot: every key that `nodeboot boot` acts on in cloud-init's place.

mod apt;
mod checks;
mod device_names;
mod ending;
mod keys;
mod login;
mod mounts;
mod scratch;
mod software;
mod space;
mod storage;
mod system;
#[cfg(test)]
mod tests;
mod users;

use std::path::Path;

use serde_json::{Map, Value};

pub use self::keys::{MERGE_KEYS, acts_on};
use super::values::{command_lines, parse};
use super::{NOT_A_MAP, PLACE, write_files};
use crate::spec::Problems;
use crate::spec::machine::{Machine, MachineFile, Runs, Script, Stage};
use crate::spec::validate::is_below_root;

/// Reads the cloud-config parts of user data. A later part's key replaces an earlier one's.
pub fn read(parts: &[String], problems: &mut Problems) -> Machine {
    let mut keys = Map::new();
    let mut part_with_files = "";
    for text in parts {
        match parse(text, PLACE, problems) {
            Some(Value::Object(part)) => {
                if part.contains_key("write_files") {
                    part_with_files = text;
                }
                keys.extend(part);
            }
            Some(Value::Null) | None => {}
            Some(_) => problems.error(PLACE, NOT_A_MAP),
        }
    }
    let document = Value::Object(keys);
    keys::warn_of_others(&document, problems);

    let mut boot = Machine {
        files: files(part_with_files, &document, problems),
        apt: apt::read(&document, problems),
        ending: ending::read(&document, problems),
        ..Machine::default()
    };
    system::read(&document, &mut boot, problems);
    users::read(&document, &mut boot, problems);
    login::read(&document, &mut boot, problems);
    storage::read(&document, &mut boot, problems);
    mounts::read(&document, &mut boot, problems);
    space::read(&document, &mut boot, problems);
    software::read(&document, &mut boot, problems);
    let commands = [("bootcmd", Stage::Network, Runs::AtEveryBoot), (Script::RUNCMD, Stage::Final, Runs::UntilSuccess)];
    for (key, stage, runs) in commands {
        if let Some(text) = script(&document, key, problems) {
            boot.scripts.push(Script { name: key.into(), text, stage, runs });
        }
    }
    boot
}

/// The lines under `key` are one script, which must not run with one of them missing.
fn script(document: &Value, key: &str, problems: &mut Problems) -> Option<String> {
    let lines: Vec<_> = command_lines(document, key, problems).into_iter().collect::<Option<_>>()?;
    if lines.is_empty() { None } else { Some(format!("#!/bin/sh\n{}\n", lines.join("\n"))) }
}

fn files(text: &str, document: &Value, problems: &mut Problems) -> Vec<MachineFile> {
    let mut given = write_files::read(text, document, problems);
    let mut files = Vec::new();
    for mut spec in given.files {
        let is_deferred = given.deferred.contains(&spec.path);
        let source = given.sources.remove(&spec.path);
        spec.path = Path::new("/").join(&spec.path);
        if is_below_root(&spec.path) {
            files.push(MachineFile { spec, is_deferred, source });
        } else {
            problems.error(spec.path.display(), "must be a path below /, without `..`");
        }
    }
    files
}
