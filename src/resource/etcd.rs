//! The local etcd member's version, and its entry in the cluster.

use std::path::PathBuf;

use async_trait::async_trait;

use super::wait::Probe;
use super::{Context, Resource, Status};
use crate::api::etcd::{Endpoint, Member};
use crate::config::Version;
use crate::error::{Error, Result};
use crate::host::process::Command;
use crate::notes::Backoff;

/// etcd reads the data of its own minor version and of the one before.
pub struct VersionFits {
    pub binary: PathBuf,
    pub log: PathBuf,
    pub wanted: Version,
}

#[async_trait]
impl Probe for VersionFits {
    async fn look(&self, cx: &Context) -> Result<()> {
        // On a new OS disk the image's binary says nothing about the data.
        let has_run_here = cx.root.exists(&self.log) && cx.root.exists("/etc/default/etcd");
        let output = Command::new(&self.binary).arg("--version").run().await.ok().filter(|_| has_run_here);
        let Some(installed) = output.and_then(|output| Version::first_in(&output)) else { return Ok(()) };
        match self.wanted.minor.checked_sub(installed.minor) {
            Some(0 | 1) => Ok(()),
            _ => Err(Error::new(format!("etcd {} cannot take over the data of {installed}", self.wanted))
                .remedy(format!("Keep it with --set etcd.version={installed}, or go up one minor version at a time."))),
        }
    }
}

/// A member that kept its disk is still listed under the address that it first had.
pub struct PeerUrls {
    pub endpoint: Endpoint,
    pub name: String,
    pub urls: Vec<String>,
}

impl PeerUrls {
    async fn outdated(&self) -> Result<Option<Member>> {
        let is_outdated = |member: &Member| self.urls.iter().any(|url| !member.peer_urls.contains(url));
        Ok(self.endpoint.connect()?.members().await?.into_iter().find(|m| m.name == self.name).filter(is_outdated))
    }
}

#[async_trait]
impl Resource for PeerUrls {
    async fn check(&self, _: &Context) -> Result<Status> {
        // Whether etcd answers is another step's concern.
        let is_outdated = matches!(self.outdated().await, Ok(Some(_)));
        Ok(Status::current_if(!is_outdated, format!("set to {}", self.urls.join(", "))))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let update = || async {
            match self.outdated().await? {
                Some(member) => self.endpoint.connect()?.set_peer_urls(&member, &self.urls).await,
                None => Ok(()),
            }
        };
        cx.notes.retry(Backoff::GENTLE.attempts(6), update).await
    }
}
