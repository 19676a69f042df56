//! Work on packages other than installing them: holds, upgrades and purges.

use async_trait::async_trait;

use super::turn;
use super::turn::DEFAULT_ATTEMPTS;
use crate::engine::context::{Context, Exclusive};
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::resource::command::SkipIf;
use crate::sys::packages::Operation;
use crate::sys::packages::manager::Package;
use crate::sys::root::Attributes;

/// How often work that the node can do without is tried.
const OPTIONAL_ATTEMPTS: u32 = 2;

/// Keeps a package from being upgraded, or lets it be again.
#[derive(Clone, Copy)]
pub struct Hold {
    pub package: &'static str,
    pub is_held: bool,
}

impl Hold {
    fn operation(&self) -> Operation {
        let name = self.package.into();
        if self.is_held { Operation::Hold(name) } else { Operation::Unhold(name) }
    }
}

#[async_trait]
impl Resource for Hold {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if !cx.system.packages.is_present() {
            return Ok(Status::Current);
        }
        let installed = cx.system.packages.installed(&[self.package]).await?;
        let is_current = installed.values().all(|found| found.is_held == self.is_held);
        Ok(Status::current_if(is_current, ChangeKind::Other, summary(&self.operation())))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let _turn = cx.exclusive(Exclusive::Packages).await;
        turn::perform(cx, &self.operation(), DEFAULT_ATTEMPTS).await
    }
}

/// An upgrade, a purge or the like. A system with no package manager has none to do.
pub struct Maintenance {
    operation: Operation,
    skip_if: SkipIf,
    /// Packages that keep the version that is installed.
    pinned: Vec<String>,
}

impl Maintenance {
    /// Does `operation` unless `skip_if` holds.
    pub fn new(operation: Operation, skip_if: SkipIf) -> Self {
        Self { operation, skip_if, pinned: Vec::new() }
    }

    /// The same, leaving those of these packages that are installed as they are.
    pub fn pinning(self, pinned: Vec<String>) -> Self {
        Self { pinned, ..self }
    }

    /// Does the operation with the pins in place, and takes them away however it ends.
    ///
    /// A hold would do as well, but after a kill it could not be told from the operator's own.
    async fn perform(&self, cx: &Context, attempts: u32) -> Result<()> {
        if self.pinned.is_empty() {
            return turn::perform(cx, &self.operation, attempts).await;
        }
        let names: Vec<_> = self.pinned.iter().map(String::as_str).collect();
        let installed = cx.system.packages.installed(&names).await?;
        let packages: Vec<_> =
            installed.into_iter().map(|(name, found)| Package { name, version: found.version }).collect();
        let (path, text) = cx.system.packages.pin_file(&packages);
        cx.write(|| cx.root.write(&path, Attributes::mode(0o644), text.as_bytes())).await?;
        let performed = turn::perform(cx, &self.operation, attempts).await;
        cx.root.remove(&path)?;
        performed
    }

    /// Whether it needs fresh lists of what is on offer.
    fn refreshes_lists(&self) -> bool {
        matches!(self.operation, Operation::DistUpgrade | Operation::Check | Operation::UnattendedUpgrade)
    }

    /// Whether the node works without it, so that a failure is only a warning.
    fn is_optional(&self) -> bool {
        matches!(self.operation, Operation::UnattendedUpgrade | Operation::RestartServices | Operation::Purge(_))
    }
}

#[async_trait]
impl Resource for Maintenance {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_current = !cx.system.packages.is_present() || self.skip_if.holds(cx).await?;
        Ok(Status::current_if(is_current, ChangeKind::Other, summary(&self.operation)))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let _turn = cx.exclusive(Exclusive::Packages).await;
        if self.refreshes_lists() {
            turn::wait_until_unlocked(cx).await?;
            if let Some(trouble) = cx.system.packages.refresh().await? {
                cx.reporter.warn(format!(
                    "some updates may be missed because the package lists could not be refreshed: {trouble}"
                ));
            }
        }
        if !self.is_optional() {
            self.perform(cx, DEFAULT_ATTEMPTS).await?;
        } else if let Err(error) = self.perform(cx, OPTIONAL_ATTEMPTS).await {
            cx.reporter.warn(format!("this step is optional, so nodeboot is going on without it: {error}"));
        }
        self.skip_if.record(cx).await
    }

    fn uses_package_sources(&self) -> bool {
        self.refreshes_lists()
    }
}

fn summary(operation: &Operation) -> &'static str {
    match operation {
        Operation::Download(_) => "download",
        Operation::Install(_) => "install",
        Operation::DistUpgrade | Operation::UnattendedUpgrade => "upgrade",
        Operation::Check => "update",
        Operation::RestartServices => "restart",
        Operation::Purge(_) => "purge",
        Operation::Hold(_) => "hold",
        Operation::Unhold(_) => "unhold",
    }
}
