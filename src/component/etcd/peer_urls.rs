//! The local member's entry in etcd's list of members.

use async_trait::async_trait;

use super::client::{Endpoint, Member};
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::retry::backoff::Backoff;

/// The addresses under which the cluster lists this member. One that kept its disk still has those that it first had.
pub struct PeerUrls {
    pub endpoint: Endpoint,
    /// The member's name.
    pub name: String,
    pub urls: Vec<String>,
}

impl PeerUrls {
    /// This member's entry, if it lacks one of the addresses.
    async fn outdated_entry(&self) -> Result<Option<Member>> {
        let members = self.endpoint.connect()?.members().await?;
        let own = members.into_iter().find(|member| member.name == self.name);
        Ok(own.filter(|own| self.urls.iter().any(|url| !own.peer_urls.contains(url))))
    }
}

#[async_trait]
impl Resource for PeerUrls {
    async fn check(&self, _: &Context) -> Result<Status> {
        // Whether etcd answers is another step's concern.
        let is_outdated = matches!(self.outdated_entry().await, Ok(Some(_)));
        Ok(Status::current_if(!is_outdated, ChangeKind::Other, format!("set to {}", self.urls.join(", "))))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let update = || async {
            match self.outdated_entry().await? {
                Some(member) => self.endpoint.connect()?.set_peer_urls(&member, &self.urls).await,
                None => Ok(()),
            }
        };
        cx.reporter.retry(Backoff::GENTLE.attempts(6), update).await
    }
}
