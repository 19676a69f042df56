//! What can be asked of a package manager.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::error::Result;
use crate::secret::Url;
use crate::sys::root::Root;

/// Work that needs the package manager to itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Fetch packages and all that they need, and install nothing.
    Download(Selection),
    /// Install packages, even if that is a downgrade.
    Install(Selection),
    /// Upgrade everything, adding and removing packages as that requires.
    DistUpgrade,
    /// Verify that no dependency is broken.
    Check,
    /// Install the security updates.
    UnattendedUpgrade,
    /// Restart the services that still use a library which has been upgraded.
    RestartServices,
    /// Remove a package with its configuration.
    Purge(String),
    /// Keep a package from being upgraded.
    Hold(String),
    /// Let a package be upgraded again.
    Unhold(String),
}

/// The packages of one transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// Each is `NAME`, `NAME=VERSION`, `NAME/SUITE`, `TASK^`, or the path of a package file.
    pub packages: Vec<String>,
    /// What they only recommend comes too.
    pub with_recommends: bool,
}

/// One version of a package.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    pub name: String,
    pub version: String,
}

/// The state of a package that is installed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installed {
    pub version: String,
    /// It is kept from being upgraded.
    pub is_held: bool,
}

/// A distribution's package manager.
#[async_trait]
pub trait PackageManager: Send + Sync {
    /// What messages call it.
    fn name(&self) -> &'static str;

    /// Whether this system has it.
    fn is_present(&self) -> bool;

    /// The repositories that it is set to use.
    fn sources(&self, root: &Root) -> Vec<Url>;

    /// Whether `text` describes a repository in its format.
    fn is_source_list(&self, text: &str) -> bool;

    /// The files that add a repository, in the order to write them. `None` if `key` holds no armoured PGP key.
    fn repository_files(&self, name: &str, list: &str, key: &str) -> Option<Vec<(PathBuf, Vec<u8>)>>;

    /// The file that keeps upgrades from moving these packages off these versions, with its text.
    fn pin_file(&self, packages: &[Package]) -> (PathBuf, String);

    /// Fails transiently, naming the holder, while another process has one of its locks.
    fn require_unlocked(&self, root: &Root) -> Result<()>;

    /// Finishes what an interrupted run of it left half done.
    async fn recover(&self, root: &Root) -> Result<()>;

    /// Those of `names` that are installed, by name; every installed package if `names` is empty.
    async fn installed(&self, names: &[&str]) -> Result<BTreeMap<String, Installed>>;

    /// Each version on offer of each of `names`, the preferred ones first.
    async fn available(&self, names: &[&str]) -> Result<Vec<Package>>;

    /// Whether an installed package has brought this file.
    async fn owns(&self, path: &Path) -> bool;

    /// The package that a file holds, if the file can be read as one.
    async fn package_in(&self, file: &str) -> Option<Package>;

    /// Refreshes the lists and returns what went wrong, which matters only if a needed package is then missing.
    async fn refresh(&self) -> Result<Option<String>>;

    /// Makes one attempt at `operation`. Its failure is transient.
    async fn perform(&self, operation: &Operation) -> Result<()>;
}
