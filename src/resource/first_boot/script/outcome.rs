//! What went wrong in the user data's scripts, kept across boots for `boot` and `doctor`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::sys::root::Root;
use crate::sys::store::state;

/// The last run of each script that had a failure, or that has kubeadm in it and has not ended. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcomes {
    pub instance_id: String,
    /// By the script's name.
    pub scripts: BTreeMap<String, Outcome>,
}

/// What went wrong in one run of a script.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// When this was noted, in seconds since 1970.
    pub time: f64,
    pub kubeadm: Kubeadm,
    /// The failure for which the script counts as failed.
    pub error: Option<Failure>,
    /// The failures that the script went on past.
    pub warnings: Vec<Failure>,
}

/// How far a script's `kubeadm init` or `kubeadm join` has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kubeadm {
    /// The script has none, or ended before it.
    #[default]
    NotRun,
    /// The script has begun, and its end was not seen.
    Unknown,
    Failed,
    Succeeded,
}

/// One command that failed. It holds no secret that could be recognised.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// How it ended and where, such as "exited 1 at line 2".
    pub what: String,
    /// Its own words.
    pub cause: Option<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) => write!(f, "{}: {}", self.what, cause.trim_end_matches('.')),
            None => f.write_str(&self.what),
        }
    }
}

impl Outcomes {
    /// Its name in the state directory.
    pub const FILE: &str = "scripts.json";

    /// Those of the instance that last ran a script.
    pub fn load(root: &Root) -> Result<Self> {
        Ok(state::load_usable(root, Self::FILE)?.unwrap_or_default())
    }

    /// The outcome of one script of this instance.
    pub fn of(root: &Root, instance_id: &str, name: &str) -> Result<Option<Outcome>> {
        let mut all = Self::load(root)?;
        Ok(all.scripts.remove(name).filter(|_| all.instance_id == instance_id))
    }

    /// Stores the outcome of one script, or with `None` forgets it. Those of another instance go.
    pub fn set(root: &Root, instance_id: &str, name: &str, outcome: Option<&Outcome>) -> Result<()> {
        let stored = Self::load(root)?;
        if stored.scripts.is_empty() && outcome.is_none() {
            return Ok(());
        }
        let mut scripts = if stored.instance_id == instance_id { stored.scripts } else { BTreeMap::new() };
        match outcome {
            Some(outcome) => scripts.insert(name.into(), outcome.clone()),
            None => scripts.remove(name),
        };
        state::save(root, Self::FILE, &Self { instance_id: instance_id.into(), scripts })
    }
}
