//! `change/change.json`: the change that has begun and has not ended, and the unit that finishes it at boot.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::terms::Terms;
use crate::builder::locations::own_file;
use crate::engine::journal;
use crate::error::{Error, Result};
use crate::resource::entry::OwnBinary;
use crate::spec::paths;
use crate::sys::root::{Attributes, Root};
use crate::sys::store::state;

/// The directory of the change and its journal, within the state directory.
pub const DIRECTORY: &str = "change";
/// Its name in the state directory.
pub const FILE: &str = "change/change.json";
const UNIT: &str = "nodeboot-resume.service";

/// How far a change has come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Applying,
    /// It has failed, and is left as it is until the operator acts.
    Kept,
    /// It has failed, and the journal's files are being put back.
    PuttingBack,
    /// They are back, and the old config's plan is being run.
    Returning,
}

/// A change whose journal is open.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub stage: Stage,
    /// The number of its config in the history.
    pub entry: u32,
    /// The number of the config that the journal leads back to.
    pub previous: u32,
    pub terms: Terms,
}

fn unit_link() -> PathBuf {
    paths::unit("multi-user.target.wants").join(UNIT)
}

impl Pending {
    /// The node's unfinished change, if it has one.
    pub fn load(root: &Root) -> Result<Option<Self>> {
        state::load_usable(root, FILE)
    }

    /// Whether it has failed, and its undo has begun.
    pub fn is_being_undone(&self) -> bool {
        matches!(self.stage, Stage::PuttingBack | Stage::Returning)
    }

    /// Stores it, with the unit that takes it up at boot unless it is to be left alone.
    pub fn save(&self, root: &Root) -> Result<()> {
        if self.stage == Stage::Kept {
            state::save(root, FILE, self)?;
            return remove_unit(root);
        }
        if !root.exists(unit_link()) {
            // The node's copy may be of a release that knows no journal.
            OwnBinary(own_file("nodeboot")).require(root)?;
            let unit = include_str!("../../../units/nodeboot-resume.service");
            root.write(&paths::unit(UNIT), Attributes::mode(0o644), unit.as_bytes())?;
            root.symlink(&unit_link(), &Path::new("..").join(UNIT))?;
        }
        state::save(root, FILE, self)
    }

    /// Ends the change for good, and drops its journal.
    pub fn close(root: &Root) -> Result<()> {
        root.remove(&state::path(FILE))?;
        remove_unit(root)?;
        journal::FILES.clear(root)?;
        root.remove(&state::path(DIRECTORY))
    }
}

fn remove_unit(root: &Root) -> Result<()> {
    root.remove(&unit_link())?;
    root.remove(&paths::unit(UNIT))
}

/// Fails while a change is unfinished, for its undo would take back what is done to the node's files now.
pub fn require_none(root: &Root) -> Result<()> {
    match Pending::load(root)? {
        Some(pending) => Err(unfinished(&pending)),
        None => Ok(()),
    }
}

/// The same, but an undo that has put its files back may stay unfinished, for it may be waiting for etcd's quorum.
pub fn require_settled_files(root: &Root) -> Result<()> {
    match Pending::load(root)? {
        Some(pending) if pending.stage != Stage::Returning => Err(unfinished(&pending)),
        _ => Ok(()),
    }
}

fn unfinished(pending: &Pending) -> Error {
    Error::input(format!("the change to config {} has not ended", pending.entry))
        .remedy("First finish it with `nodeboot repair`, or undo it with `nodeboot rollback`.")
}
