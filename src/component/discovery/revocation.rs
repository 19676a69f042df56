//! Takes a lasting token out of the cluster once it has left the config.

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde_json::json;

use super::token::{SECRETS, secret_name};
use crate::component::control_plane::client::{Api, KUBE_SYSTEM};
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::retry::backoff::Backoff;

/// The deletion of one token's Secret.
pub struct Revocation {
    pub api: Api,
    pub id: String,
    /// The annotation of `kube-system` by which the add-on that made the token would pass for applied, should the
    /// token come back. `None` if that add-on has been applied in another form.
    pub stale_note: Option<String>,
}

impl Revocation {
    fn secret(&self) -> String {
        format!("{SECRETS}/{}", secret_name(&self.id))
    }
}

#[async_trait]
impl Resource for Revocation {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_gone = matches!(self.api.connect(&cx.root)?.find(&self.secret()).await, Ok(None));
        Ok(Status::current_if(is_gone, ChangeKind::Remove, "revoke"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let server = self.api.connect(&cx.root)?;
        let revoke = || async {
            if let Some(note) = &self.stale_note {
                let patch = json!({"metadata": {"annotations": {note: null}}});
                server.request(Method::PATCH, KUBE_SYSTEM, Some(&patch)).await?.object()?;
            }
            let reply = server.request(Method::DELETE, &self.secret(), None).await?;
            if reply.status == StatusCode::NOT_FOUND { Ok(()) } else { reply.object().map(drop) }
        };
        cx.reporter.retry(Backoff::GENTLE.attempts(8), revoke).await
    }
}
