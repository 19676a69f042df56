//! The two steps that bring packages: one downloads all that is missing, and one installs it.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;

use super::group::{Group, Offers, is_file, missing, name, offers};
use super::turn;
use super::turn::DEFAULT_ATTEMPTS;
use crate::engine::context::{Context, Exclusive};
use crate::engine::resource::{ChangeKind, Host, Resource, Status};
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::resource::artifact::Downloads;
use crate::retry::backoff::Backoff;
use crate::sys::packages::{Operation, Selection};
use crate::sys::process::Complaint;
use crate::sys::root::Root;

/// The resources that download and then install `groups`, which must run in that order.
pub fn steps(groups: Vec<Group>, downloads: &Arc<Downloads>) -> (Download, Install) {
    let transaction = Arc::new(Transaction { groups, due: OnceLock::new(), downloaded: OnceLock::new() });
    (Download { transaction: transaction.clone(), downloads: downloads.clone() }, Install(transaction))
}

/// What the download tells the install.
struct Transaction {
    groups: Vec<Group>,
    /// The index of each group that lacks something, with what it lacks.
    due: OnceLock<Vec<(usize, Vec<String>)>>,
    /// The same packages, less the optional ones that nobody offers, with versions made exact.
    downloaded: OnceLock<Selection>,
}

impl Transaction {
    /// Each group that lacks something, with what it lacks.
    fn due(&self) -> impl Iterator<Item = (&Group, &[String])> {
        let due = self.due.get().map(Vec::as_slice).unwrap_or_default();
        due.iter().map(|(index, packages)| (&self.groups[*index], packages.as_slice()))
    }

    fn due_packages(&self) -> Vec<String> {
        self.due().flat_map(|(_, packages)| packages).cloned().collect()
    }

    /// Gives `error` the exit code of the group that the package manager complains about, or else of the first.
    fn blame(&self, error: Error) -> Error {
        let is_named = |package: &String| Complaint::of(&error).is_some_and(|said| said.contains(name(package)));
        let named = self.due().find(|(_, packages)| packages.iter().any(is_named));
        match named.or(self.due().next()) {
            Some((group, _)) => error.or_code(group.code),
            None => error,
        }
    }
}

/// Finds out which packages are missing, and fetches them.
pub struct Download {
    transaction: Arc<Transaction>,
    downloads: Arc<Downloads>,
}

impl Download {
    /// Names the exact version of each package, adding a group's repository if that is what it takes.
    async fn resolve(&self, cx: &Context) -> Result<Vec<String>> {
        let manager = &*cx.system.packages;
        turn::wait_until_unlocked(cx).await?;
        let needs_lists = self.transaction.due_packages().iter().any(|package| !is_file(package));
        let mut trouble = if needs_lists { manager.refresh().await? } else { None };
        let mut resolved = Vec::new();
        for (group, packages) in self.transaction.due() {
            let mut offered = offers(manager, packages).await?;
            if !offered.lacking.is_empty()
                && let Some(repository) = &group.repository
            {
                repository.add(cx, &self.downloads).await?;
                trouble = manager.refresh().await?;
                offered = offers(manager, packages).await?;
            }
            require_enough(cx, group, &offered, trouble.as_deref())?;
            resolved.extend(offered.found);
        }
        if let Some(trouble) = trouble {
            cx.reporter.warn(format!(
                "an {} source is broken, but no required package comes from it: {trouble}",
                manager.name()
            ));
        }
        Ok(resolved)
    }
}

fn no_manager(name: &str, groups: &[&Group]) -> String {
    let packages: Vec<_> = groups.iter().flat_map(|group| &group.packages).map(String::as_str).collect();
    format!("this system has no {name} to install {} with", packages.join(", "))
}

/// Decides whether a group can do with what is on offer. `trouble` is what went wrong in refreshing the lists.
fn require_enough(cx: &Context, group: &Group, offered: &Offers, trouble: Option<&str>) -> Result<()> {
    if offered.lacking.is_empty() {
        return Ok(());
    }
    let cause = format!("no {} source offers {}", cx.system.packages.name(), offered.lacking.join(", "));
    if let Some(trouble) = trouble
        && (!group.is_optional || offered.found.is_empty())
    {
        return Err(Error::new(format!("{cause}: {trouble}")).code(ExitCode::AptUpdate).transient());
    }
    if !group.is_optional {
        return Err(Error::new(cause).code(group.code));
    }
    cx.reporter.warn(format!("{cause}; continuing, because that is optional"));
    Ok(())
}

#[async_trait]
impl Resource for Download {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let manager = &*cx.system.packages;
        let mut due = Vec::new();
        let mut lacking: Vec<&Group> = Vec::new();
        for (index, group) in self.transaction.groups.iter().enumerate() {
            if group.unless.holds(cx).await? {
                continue;
            }
            if !manager.is_present() {
                if group.is_optional {
                    cx.reporter.warn(no_manager(manager.name(), &[group]));
                } else {
                    lacking.push(group);
                }
                continue;
            }
            let missing = missing(manager, &group.packages).await?;
            if !missing.is_empty() {
                due.push((index, missing));
            }
        }
        if let Some(first) = lacking.first() {
            let error = Error::new(no_manager(manager.name(), &lacking)).code(first.code);
            return Err(error.remedy(
                "Install the missing packages with this system's own package manager, and run this command again.",
            ));
        }
        self.transaction.due.get_or_init(|| due);
        let packages = self.transaction.due_packages();
        Ok(Status::current_if(packages.is_empty(), ChangeKind::Download, format!("download {}", packages.join(" "))))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let _turn = cx.exclusive(Exclusive::Packages).await;
        let selection = Selection {
            packages: cx.reporter.retry(Backoff::GENTLE.attempts(10), || self.resolve(cx)).await?,
            with_recommends: self.transaction.groups.iter().any(|group| group.with_recommends),
        };
        let download = Operation::Download(selection.clone());
        turn::perform(cx, &download, DEFAULT_ATTEMPTS).await.map_err(|error| self.transaction.blame(error))?;
        self.transaction.downloaded.get_or_init(|| selection);
        Ok(())
    }

    fn hosts(&self, _: &Root) -> Vec<Host> {
        let groups: Vec<_> = match self.transaction.due.get() {
            Some(_) => self.transaction.due().map(|(group, _)| group).collect(),
            // Until a check has asked the machine, any of them may be missing.
            None => self.transaction.groups.iter().collect(),
        };
        let vendors = groups.into_iter().filter_map(|group| group.repository.as_ref());
        vendors.map(|repository| Host::new(repository.key.host(), "packages")).collect()
    }

    fn uses_package_sources(&self) -> bool {
        true
    }
}

/// Installs what its [`Download`] has fetched.
pub struct Install(Arc<Transaction>);

#[async_trait]
impl Resource for Install {
    async fn check(&self, _: &Context) -> Result<Status> {
        let packages = self.0.due_packages();
        let summary = format!("install {}", packages.join(" "));
        Ok(Status::current_if(packages.is_empty(), ChangeKind::Install(packages), summary))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let _turn = cx.exclusive(Exclusive::Packages).await;
        // A boot goes on after a failed download.
        let selection = self.0.downloaded.get().ok_or_else(|| Error::new("the packages were not downloaded"))?;
        let install = Operation::Install(selection.clone());
        turn::perform(cx, &install, DEFAULT_ATTEMPTS).await.map_err(|error| self.0.blame(error))?;
        for (group, _) in self.0.due() {
            group.unless.record(cx).await?;
        }
        Ok(())
    }
}
