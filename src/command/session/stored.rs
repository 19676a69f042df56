//! The look that a command takes at nodeboot's own state before it relies on it.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::command::boot::record::BootRecord;
use crate::command::change::pending::{self, Pending};
use crate::command::inspect::history::store;
use crate::component::change::drain::CordonNote;
use crate::component::change::labels;
use crate::component::change::leftovers::made::{Made, ORIGINALS};
use crate::component::etcd::outage::Outage;
use crate::component::runtime::disk_store::image_list::ImageList;
use crate::component::timers::attempt::{self, Attempt};
use crate::engine::journal;
use crate::engine::record::Record;
use crate::error::{Error, ErrorKind, Result};
use crate::facts::Running;
use crate::facts::is_provisioned;
use crate::resource::artifact::Receipt;
use crate::resource::first_boot::script::outcome::Outcomes;
use crate::sys::root::Root;
use crate::sys::store::ledger::Ledger;
use crate::sys::store::state;

/// The directory of the artifacts' receipts, within the state directory.
const RECEIPTS: &str = "artifacts";
/// The directories there that hold documents, beside the state directory itself.
const DIRECTORIES: [&str; 5] = [RECEIPTS, store::DIRECTORY, pending::DIRECTORY, journal::FILES.0, ORIGINALS.0];

/// A stored document that is damaged, or of a newer format.
pub struct Unusable {
    /// Its name in the state directory.
    pub name: String,
    pub error: Error,
}

/// The documents that cannot be used. It changes nothing.
pub fn unusable(root: &Root) -> Vec<Unusable> {
    let mut found = Vec::new();
    let mut paths = root.list(state::DIRECTORY);
    for directory in DIRECTORIES {
        paths.extend(root.list(state::path(directory)));
    }
    for path in paths {
        let Some(name) = path.strip_prefix(state::DIRECTORY).ok().and_then(|name| name.to_str()) else { continue };
        if name.ends_with(".json")
            && let Err(error) = check(root, name)
            && matches!(error.kind, ErrorKind::Damaged | ErrorKind::NewerFormat)
        {
            found.push(Unusable { name: name.into(), error });
        }
    }
    found
}

/// Reads a document as the type that it is stored from.
fn check(root: &Root, name: &str) -> Result<()> {
    fn read_as<T: DeserializeOwned>(root: &Root, name: &str) -> Result<()> {
        state::load::<T>(root, name).map(drop)
    }
    match name {
        Record::FILE => read_as::<Record>(root, name),
        BootRecord::FILE => read_as::<BootRecord>(root, name),
        Outcomes::FILE => read_as::<Outcomes>(root, name),
        Ledger::FILE => read_as::<Ledger>(root, name),
        Outage::FILE => read_as::<Outage>(root, name),
        Running::FILE => read_as::<Running>(root, name),
        ImageList::FILE => read_as::<ImageList>(root, name),
        attempt::SNAPSHOT | attempt::RENEWAL => read_as::<Attempt>(root, name),
        Made::FILE => read_as::<Made>(root, name),
        CordonNote::FILE => read_as::<CordonNote>(root, name),
        labels::Record::FILE => read_as::<labels::Record>(root, name),
        pending::FILE => read_as::<Pending>(root, name),
        _ if Path::new(name).starts_with(RECEIPTS) => read_as::<Receipt>(root, name),
        _ if Path::new(name).starts_with(store::DIRECTORY) => read_as::<store::Entry>(root, name),
        _ => read_as::<Value>(root, name),
    }
}

/// Fails if a later release has stored anything here, for this one would undo what it does not understand.
pub fn require_known_formats(root: &Root) -> Result<()> {
    match unusable(root).into_iter().find(|document| document.error.kind == ErrorKind::NewerFormat) {
        Some(newer) => Err(newer.error),
        None => Ok(()),
    }
}

/// Sets every damaged document aside, and returns a warning for each.
pub fn set_damaged_aside(root: &Root) -> Vec<String> {
    let mut warnings = Vec::new();
    for Unusable { name, error } in unusable(root) {
        if error.kind != ErrorKind::Damaged {
            continue;
        }
        warnings.push(match set_aside(root, &name) {
            Ok(outcome) => format!("{error}; {outcome}"),
            // A full disk may be what the run is to fix.
            Err(failure) => format!("{error}, and could not be moved aside: {failure}"),
        });
    }
    warnings
}

/// Sets one document aside, with a stand-in where having none would be unsafe. Returns what came of it, in words.
fn set_aside(root: &Root, name: &str) -> Result<String> {
    let kept = format!("moved to {}", state::damaged_path(name).display());
    match name {
        // Until a run brings another, that it is damaged is the true cause of whatever needs it.
        state::CONFIG => Ok(format!("the next run that is given an input will have it {kept}")),
        Ledger::FILE => {
            let is_in_service = is_provisioned(root);
            state::replace_damaged(root, name, &Ledger::after_loss(root, is_in_service))?;
            Ok(if is_in_service {
                format!("it was {kept}, and run-once scripts are assumed to have run already")
            } else {
                format!("it was {kept}, and the scripts of the unfinished provisioning may run again")
            })
        }
        CordonNote::FILE => {
            state::replace_damaged(root, name, &CordonNote::default())?;
            Ok(format!("it was {kept}, and the Node object will determine whether the node is uncordoned"))
        }
        Outage::FILE => {
            state::replace_damaged(root, name, &Outage::RESTARTS_ONLY)?;
            Ok(format!("it was {kept}, and the control plane will be restarted in case etcd's data was replaced"))
        }
        _ => {
            state::set_aside(root, name)?;
            Ok(format!("it was {kept}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    #[test]
    fn every_kind_of_damaged_document_is_kept_and_warned_of_once() {
        let names = [
            Record::FILE,
            BootRecord::FILE,
            Ledger::FILE,
            Outage::FILE,
            Made::FILE,
            pending::FILE,
            "artifacts/cni.json",
            "history/v1/000001.json",
        ];
        for text in ["", "{\"formatVersion\": 1, \"ste", r#"{"formatVersion": 1}"#] {
            let machine = Fixture::new();
            let root = &machine.cx.root;
            for name in names {
                machine.write(state::path(name), text);
            }
            require_known_formats(root).unwrap();
            assert_eq!(set_damaged_aside(root).len(), names.len(), "{text}");
            for name in names {
                assert_eq!(machine.read(state::damaged_path(name)).unwrap(), text);
            }
            assert!(unusable(root).is_empty());
            assert!(Outage::load(root).unwrap().unwrap().owes_restarts);
        }
    }

    #[test]
    fn a_damaged_config_stays_and_a_newer_document_is_refused_and_stays() {
        let machine = Fixture::new();
        let root = &machine.cx.root;
        machine.write(state::path(state::CONFIG), "{");
        machine.write(state::path("unheard-of.json"), r#"{"formatVersion": 2}"#);
        assert_eq!(require_known_formats(root).unwrap_err().kind, ErrorKind::NewerFormat);
        assert_eq!(set_damaged_aside(root).len(), 1);
        assert_eq!(unusable(root).len(), 2);
    }
}
