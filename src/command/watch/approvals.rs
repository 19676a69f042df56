//! On a master, judges the kubelets' requests for serving certificates as they come.
//!
//! That changes nothing on this machine, so it goes on during a run, which may be waiting for it.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;

use super::post::{Post, Trouble};
use crate::component::control_plane::access::api;
use crate::component::control_plane::client::Api;
use crate::component::kubelet::serving::approval::{Approver, SERVING_REQUESTS};
use crate::component::network::routes::splitter::{Piece, Splitter};
use crate::error::{Result, ResultExt};
use crate::fetch::http;
use crate::spec::node::Node;

const WATCH_LENGTH: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

/// What it takes to judge them.
pub struct Approvals {
    api: Api,
    approver: Approver,
}

impl Approvals {
    /// `None` unless `node` is a master of a cluster that signs these certificates.
    pub fn of(node: &Node) -> Option<Self> {
        Some(Self { approver: Approver::of(node)?, api: api(node) })
    }

    /// Judges the requests that there are, and those that come, until the server ends the watch.
    async fn follow(&self, post: &Post<'_>) -> Result<()> {
        let server = self.api.connect(&post.root)?;
        let path = format!("{SERVING_REQUESTS}&watch=1&timeoutSeconds={}", WATCH_LENGTH.as_secs());
        let mut response = server.stream(&path, WATCH_LENGTH * 2).await?;
        let mut splitter = Splitter::default();
        while let Some(chunk) = response.chunk().await.map_err(http::transport_error)? {
            let mut events: Vec<Value> = Vec::new();
            splitter.feed(&chunk, |piece| {
                if let Piece::Document(event) = piece {
                    events.push(serde_json::from_slice(event).with_context(|| "cannot read a CSR")?);
                }
                Ok(())
            })?;
            for mut event in events.into_iter().filter(|event| event["type"] == "ADDED") {
                match self.approver.decide(&server, event["object"].take()).await {
                    Ok(Some(verdict)) => post.tell(&verdict),
                    Ok(None) => {}
                    // The next watch brings it again.
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => post.tell(&format!("cannot decide whether to approve a CSR: {error}")),
                }
            }
        }
        Ok(())
    }
}

/// Judges for good, if there is anything to judge by.
pub async fn keep(post: &Post<'_>, approvals: Option<&Approvals>) -> Infallible {
    let Some(approvals) = approvals else { return std::future::pending().await };
    let mut trouble = Trouble::default();
    let mut retry = FIRST_RETRY;
    loop {
        let result = approvals.follow(post).await;
        retry = if result.is_ok() { FIRST_RETRY } else { LONGEST_RETRY.min(retry * 2) };
        trouble.note(post, "kubelet serving certificate CSRs", result);
        tokio::time::sleep(retry).await;
    }
}
