//! What the engine asks of a resource: to check itself, and to put itself right.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::context::Context;
use crate::error::Result;
use crate::sys::root::Root;

/// Something on the machine that can be compared with what is wanted, and put right.
#[async_trait]
pub trait Resource: Send + Sync {
    /// Looks at the machine and changes nothing.
    async fn check(&self, cx: &Context) -> Result<Status>;

    /// Makes the change. It is called only after a check that did not say [`Status::Current`].
    async fn apply(&self, cx: &Context) -> Result<()>;

    /// The path that no other step may own.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// What it puts on the node, which is taken away again when the config drops it.
    fn claims(&self) -> Vec<Claim> {
        Vec::new()
    }

    /// The programs that it installs and cannot do without, which no other step may own either.
    fn programs(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What applying it would contact, as far as that depends on the machine.
    fn hosts(&self, _root: &Root) -> Vec<Host> {
        Vec::new()
    }

    /// Whether applying it would also contact the package manager's repositories.
    fn uses_package_sources(&self) -> bool {
        false
    }

    /// Whether it needs nothing but the files under `root`, and so works on the disk of a machine that is down.
    fn works_on_tree(&self, _root: &Root) -> bool {
        false
    }

    /// Writes what the input alone determines under `root`, with no privilege and no network.
    fn render(&self, _root: &Root) -> Result<Rendered> {
        Ok(Rendered::Nothing)
    }
}

/// Another machine that a run needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Host {
    pub host: String,
    /// What it is needed for, in words.
    pub purpose: String,
}

impl Host {
    /// A host that is needed for `purpose`.
    pub fn new(host: &str, purpose: &str) -> Self {
        Self { host: host.into(), purpose: purpose.into() }
    }
}

/// What a check found.
pub enum Status {
    /// There is nothing to do.
    Current,
    /// This change would put it right.
    Differs(Change),
    /// A condition to wait for. Applying it changes nothing.
    Unproven(String),
}

impl Status {
    /// The machine differs, and this change would put it right.
    pub fn differs(kind: ChangeKind, summary: impl Into<String>) -> Self {
        Self::Differs(Change::new(kind, summary))
    }

    /// [`Status::Current`] if `is_current`, and otherwise as [`Status::differs`].
    pub fn current_if(is_current: bool, kind: ChangeKind, summary: impl Into<String>) -> Self {
        if is_current { Self::Current } else { Self::differs(kind, summary) }
    }
}

/// The kind of a change. Code decides by this, and never by the summary.
#[derive(Clone, Debug, PartialEq)]
pub enum ChangeKind {
    /// Make a file, directory, account or image that is missing.
    Create,
    /// Give a file other content.
    Update,
    /// Write a file whose content an earlier step has yet to provide.
    WriteLater,
    SetMode,
    SetOwner,
    Remove,
    /// Make or agree on keys that are missing, damaged or expired.
    Generate,
    /// Fetch what a later step installs.
    Download,
    /// Get ready for a change, as a snapshot or a drain does, in a way that leaves nothing on the node to undo.
    Prepare,
    /// Install these files or packages.
    Install(Vec<String>),
    /// Have these units start at boot.
    Enable(Vec<String>),
    /// Start a unit that is stopped.
    Start,
    /// Restart a unit or pod, for this file of its if that is the reason.
    Restart(Option<PathBuf>),
    /// Run a script or command.
    Run,
    /// Work that no other kind describes, such as a mount or a kernel setting.
    Other,
}

/// What applying a resource would do.
pub struct Change {
    pub kind: ChangeKind,
    /// The same in words, for people.
    pub summary: String,
    /// How a file would change, for a preview.
    pub diff: Option<String>,
    /// Files that get new content, so that the services which read them restart.
    pub rewrites: Vec<PathBuf>,
}

impl Change {
    /// A change that rewrites no file.
    pub fn new(kind: ChangeKind, summary: impl Into<String>) -> Self {
        Self { kind, summary: summary.into(), diff: None, rewrites: Vec::new() }
    }
}

/// What rendering a resource wrote.
pub enum Rendered {
    /// It is not a thing that can be rendered.
    Nothing,
    Written {
        path: PathBuf,
        mode: u32,
        owner: String,
    },
    /// The content of this file is known only on the node.
    LeftOut(PathBuf),
}

/// A value that one step makes and later ones use. It is empty in a preview unless the machine has it already.
pub struct Late<T>(Arc<OnceLock<T>>);

impl<T> Late<T> {
    /// A value that is not there yet.
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// The value, once it is there.
    pub fn get(&self) -> Option<&T> {
        self.0.get()
    }

    /// Provides the value. The first that is provided stands.
    pub fn set(&self, value: T) {
        let _ = self.0.set(value);
    }
}

impl<T> Clone for Late<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
