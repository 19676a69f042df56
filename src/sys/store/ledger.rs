//! The work done on this VM that leaves no trace to check.
//!
//! Doing such work twice can do harm: a script runs again, or a VM gets new host keys. So if the ledger is damaged, work
//! that may have been done is taken as done.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::state;
use crate::error::{ErrorKind, Result, ResultExt};
use crate::sys::dmi;
use crate::sys::root::Root;

/// Where `boot`, like cloud-init, makes a directory for each instance that it has provisioned.
const INSTANCES: &str = "/var/lib/cloud/instances";
/// The start of the name of a first boot's work. The instance's id follows.
const BOOT_PREFIX: &str = "boot ";

/// The names of the work that is done, and the VM that it was done on.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    instance: String,
    done: BTreeSet<String>,
    /// The entries of the node's own work were lost, and no whole run has noted them anew since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_incomplete: bool,
    /// The instances that had been provisioned when the entries were lost, by the names of their directories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    provisioned_instances: Vec<String>,
}

/// What the ledger says of a piece of work.
#[derive(Debug, PartialEq)]
pub enum Entry {
    Done,
    NotDone,
    /// It may have been among the entries that were lost.
    Unknown,
}

/// The directory of the instance with this id.
pub fn instance_directory(id: &str) -> PathBuf {
    Path::new(INSTANCES).join(as_file_name(id))
}

fn as_file_name(text: &str) -> String {
    text.replace(['/', '.'], "_")
}

impl Ledger {
    /// Its name in the state directory.
    pub const FILE: &str = "once.json";

    /// The ledger of this VM. What a captured image brings along does not count.
    fn load(root: &Root) -> Result<Self> {
        let instance = dmi::instance_id(root);
        let stored = state::load::<Self>(root, Self::FILE)?.filter(|ledger| ledger.instance == instance);
        Ok(stored.unwrap_or(Self { instance, ..Self::default() }))
    }

    /// The ledger that stands in for a damaged one.
    pub fn after_loss(root: &Root, is_in_service: bool) -> Self {
        let directories = root.list(INSTANCES);
        let names = directories.iter().filter_map(|directory| Some(directory.file_name()?.to_str()?.to_owned()));
        Self {
            instance: dmi::instance_id(root),
            done: BTreeSet::new(),
            is_incomplete: is_in_service,
            provisioned_instances: names.collect(),
        }
    }

    /// What is known of the work called `name` on this VM.
    pub fn look_up(root: &Root, name: &str) -> Result<Entry> {
        let ledger = match Self::load(root) {
            Err(error) if error.kind == ErrorKind::Damaged => Self::after_loss(root, true),
            loaded => loaded?,
        };
        if ledger.done.contains(name) {
            return Ok(Entry::Done);
        }
        let Some(id_and_work) = name.strip_prefix(BOOT_PREFIX).map(as_file_name) else {
            return Ok(if ledger.is_incomplete { Entry::Unknown } else { Entry::NotDone });
        };
        let is_provisioned = ledger.provisioned_instances.iter().any(|id| id_and_work.starts_with(&format!("{id} ")));
        Ok(if is_provisioned { Entry::Done } else { Entry::NotDone })
    }

    /// Whether the work called `name` has been done on this VM, or may have been.
    pub fn has(root: &Root, name: &str) -> Result<bool> {
        Ok(Self::look_up(root, name)? != Entry::NotDone)
    }

    /// Notes that the work called `name` is done.
    pub fn add(root: &Root, name: &str) -> Result<()> {
        Self::edit(root, |ledger| {
            ledger.done.insert(name.into());
        })
    }

    /// Has the work called `name` be done again.
    pub fn remove(root: &Root, name: &str) -> Result<()> {
        if !Self::has(root, name)? {
            return Ok(());
        }
        Self::edit(root, |ledger| {
            ledger.done.remove(name);
        })
    }

    /// Notes that a run has gone through all of the node's work, so that whatever is not listed from now on is new.
    pub fn mark_complete(root: &Root) -> Result<()> {
        if !Self::load(root)?.is_incomplete {
            return Ok(());
        }
        Self::edit(root, |ledger| ledger.is_incomplete = false)
    }

    fn edit(root: &Root, change: impl FnOnce(&mut Self)) -> Result<()> {
        // A script of `boot` may start a run of its own.
        state::prepare(root)?;
        let failure = || format!("cannot lock {}", state::DIRECTORY);
        let directory = File::open(root.join(state::DIRECTORY)).with_context(failure)?;
        directory.lock().with_context(failure)?;
        let mut ledger = Self::load(root)?;
        change(&mut ledger);
        state::save(root, Self::FILE, &ledger)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::root::Attributes;

    fn write(root: &Root, path: &str, text: &str) {
        root.write(path.as_ref(), Attributes::mode(0o600), text.as_bytes()).unwrap();
    }

    #[test]
    fn work_done_on_the_captured_vm_is_not_done_on_its_copy() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        write(&root, "/sys/class/dmi/id/product_uuid", "AAAA\n");
        Ledger::add(&root, "keys").unwrap();
        Ledger::add(&root, "users").unwrap();
        write(&root, "/sys/class/dmi/id/product_uuid", "aaaa\n");
        assert!(Ledger::has(&root, "keys").unwrap());

        write(&root, "/sys/class/dmi/id/product_uuid", "bbbb\n");
        Ledger::add(&root, "users").unwrap();
        assert!(!Ledger::has(&root, "keys").unwrap());
    }

    #[test]
    fn after_a_loss_a_nodes_work_is_unknown_until_a_run_has_gone_through_it() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        write(&root, "/var/lib/nodeboot/once.json", "{");
        assert_eq!(Ledger::look_up(&root, "hook a").unwrap(), Entry::Unknown);

        state::replace_damaged(&root, Ledger::FILE, &Ledger::after_loss(&root, true)).unwrap();
        Ledger::add(&root, "hook a").unwrap();
        assert_eq!(Ledger::look_up(&root, "hook b").unwrap(), Entry::Unknown);
        Ledger::mark_complete(&root).unwrap();
        assert_eq!(Ledger::look_up(&root, "hook a").unwrap(), Entry::Done);
        assert_eq!(Ledger::look_up(&root, "hook b").unwrap(), Entry::NotDone);
    }

    #[test]
    fn after_a_loss_only_an_instance_that_was_never_provisioned_gets_a_first_boot() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        write(&root, "/var/lib/nodeboot/once.json", "");
        write(&root, "/var/lib/cloud/instances/vm_1/boot-finished", "");
        state::replace_damaged(&root, Ledger::FILE, &Ledger::after_loss(&root, false)).unwrap();
        assert!(Ledger::has(&root, "boot vm.1 SSH host keys").unwrap());
        assert!(!Ledger::has(&root, "boot vm.12 SSH host keys").unwrap());
        assert!(!Ledger::has(&root, "hook a").unwrap());
    }
}
