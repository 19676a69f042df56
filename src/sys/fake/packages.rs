//! Packages in memory.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::secret::Url;
use crate::sys::packages::manager::{Installed, Operation, Package, PackageManager};
use crate::sys::process::{Command, Output};
use crate::sys::root::Root;

/// A package manager that installs what it has been told is on offer.
#[derive(Default)]
pub struct FakePackages(Mutex<State>);

#[derive(Default)]
struct State {
    is_absent: bool,
    installed: BTreeMap<String, Installed>,
    offers: Vec<Package>,
    files: BTreeMap<String, Package>,
    refresh_trouble: Option<String>,
    complaint: Option<String>,
    locked_for: u32,
    operations: Vec<Operation>,
}

impl State {
    fn install(&mut self, wanted: &str) {
        let is_meant = |offer: &&Package| wanted == offer.name || wanted == format!("{}={}", offer.name, offer.version);
        if let Some(Package { name, version }) = self.files.get(wanted).or(self.offers.iter().find(is_meant)).cloned() {
            self.installed.insert(name, Installed { version, is_held: false });
        }
    }
}

impl FakePackages {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Makes this a system with no package manager.
    pub fn be_absent(&self) {
        self.state().is_absent = true;
    }

    /// Has a package be installed already.
    pub fn add_installed(&self, name: &str, version: &str) {
        self.state().installed.insert(name.into(), Installed { version: version.into(), is_held: false });
    }

    /// Puts a version of a package on offer, after those that are there.
    pub fn offer(&self, name: &str, version: &str) {
        self.state().offers.push(Package { name: name.into(), version: version.into() });
    }

    /// Has `path` be a package file.
    pub fn add_file(&self, path: &str, name: &str, version: &str) {
        self.state().files.insert(path.into(), Package { name: name.into(), version: version.into() });
    }

    /// Has every refresh of the lists report `trouble`.
    pub fn break_source(&self, trouble: &str) {
        self.state().refresh_trouble = Some(trouble.into());
    }

    /// Has every operation fail with these last words.
    pub fn fail_with(&self, complaint: &str) {
        self.state().complaint = Some(complaint.into());
    }

    /// Has another process hold the lock for the next so many looks at it.
    pub fn lock_for(&self, looks: u32) {
        self.state().locked_for = looks;
    }

    /// Each operation that was attempted, in order.
    pub fn operations(&self) -> Vec<Operation> {
        self.state().operations.clone()
    }
}

#[async_trait]
impl PackageManager for FakePackages {
    fn name(&self) -> &'static str {
        "apt"
    }

    async fn owns(&self, path: &std::path::Path) -> bool {
        path.starts_with("/usr/lib")
    }

    fn is_present(&self) -> bool {
        !self.state().is_absent
    }

    fn sources(&self, _: &Root) -> Vec<Url> {
        vec!["http://packages.example/".parse().unwrap()]
    }

    fn is_source_list(&self, text: &str) -> bool {
        !text.is_empty()
    }

    fn repository_files(&self, name: &str, list: &str, _: &str) -> Option<Vec<(PathBuf, Vec<u8>)>> {
        Some(vec![(format!("/etc/repositories/{name}").into(), list.into())])
    }

    fn pin_file(&self, packages: &[Package]) -> (PathBuf, String) {
        ("/etc/pins".into(), packages.iter().map(|package| format!("{}={}\n", package.name, package.version)).collect())
    }

    fn require_unlocked(&self, _: &Root) -> Result<()> {
        let mut state = self.state();
        if state.locked_for == 0 {
            return Ok(());
        }
        state.locked_for -= 1;
        Err(Error::new("another process holds the lock").transient())
    }

    async fn recover(&self, _: &Root) -> Result<()> {
        Ok(())
    }

    async fn installed(&self, names: &[&str]) -> Result<BTreeMap<String, Installed>> {
        let mut installed = self.state().installed.clone();
        installed.retain(|name, _| names.is_empty() || names.contains(&name.as_str()));
        Ok(installed)
    }

    async fn available(&self, names: &[&str]) -> Result<Vec<Package>> {
        Ok(self.state().offers.iter().filter(|offer| names.contains(&offer.name.as_str())).cloned().collect())
    }

    async fn package_in(&self, file: &str) -> Option<Package> {
        self.state().files.get(file).cloned()
    }

    async fn refresh(&self) -> Result<Option<String>> {
        Ok(self.state().refresh_trouble.clone())
    }

    async fn perform(&self, operation: &Operation) -> Result<()> {
        let mut state = self.state();
        assert_eq!(state.locked_for, 0, "{operation:?} did not wait for the lock");
        state.operations.push(operation.clone());
        if let Some(complaint) = &state.complaint {
            let output = Output { code: Some(100), stdout: String::new(), stderr: complaint.clone() };
            return Err(Command::new("apt-get").failure(&output).transient());
        }
        match operation {
            Operation::Install(selection) => {
                for wanted in &selection.packages {
                    state.install(wanted);
                }
            }
            Operation::Purge(name) => {
                state.installed.remove(name);
            }
            Operation::Hold(name) | Operation::Unhold(name) => {
                if let Some(package) = state.installed.get_mut(name) {
                    package.is_held = matches!(operation, Operation::Hold(_));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
