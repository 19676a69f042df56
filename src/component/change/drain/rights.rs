//! Whether this node's credentials allow a drain, asked before anything is fetched or changed.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};

use super::cordon::Cordon;
use super::pods;
use crate::component::control_plane::client::Server;
use crate::engine::context::Context;
use crate::engine::resource::{Resource, Status};
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;

/// Enough for a load balancer to find a server that is up.
const RETRIES: Backoff = Backoff::STEADY.timeout(Duration::from_secs(10));

/// The refusal of `--drain` on a node that cannot drain itself. It changes nothing.
pub struct MayDrain(pub Cordon);

/// Whether the server would allow this client a request with these attributes.
async fn allows(server: &Server, attributes: Value) -> Result<bool> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": attributes},
    });
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let reply = server.request(Method::POST, path, Some(&review)).await?;
    Ok(!reply.is_refusal() && reply.object()?["status"]["allowed"] == true)
}

impl MayDrain {
    /// The parts of a drain that this node may not do.
    async fn forbidden(&self, cx: &Context) -> Result<Vec<&'static str>> {
        let Cordon { api, node } = &self.0;
        let server = api.connect(&cx.root)?;
        let mut forbidden = Vec::new();
        if !allows(&server, json!({"verb": "patch", "resource": "nodes", "name": node})).await? {
            forbidden.push("cordon it");
        }
        // A kubelet may list only its own pods, which a review cannot ask about in every version.
        if server.request(Method::GET, &pods::list_path(node, ""), None).await?.is_refusal() {
            forbidden.push("list its pods");
        }
        if !allows(&server, json!({"verb": "create", "resource": "pods", "subresource": "eviction"})).await? {
            forbidden.push("evict pods");
        }
        Ok(forbidden)
    }
}

#[async_trait]
impl Resource for MayDrain {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if !self.0.is_drain_due(cx).await? {
            return Ok(Status::Current);
        }
        let node = &self.0.node;
        let error = match cx.reporter.retry(RETRIES, || self.forbidden(cx)).await {
            Ok(forbidden) if forbidden.is_empty() => return Ok(Status::Current),
            Ok(forbidden) => Error::input(format!(
                "node {node} cannot drain itself because it has no right to {}",
                forbidden.join(" or ")
            )),
            Err(error) => error.context(format!("node {node} cannot be drained")),
        };
        Err(error.remedy(format!(
            "As an admin, run `kubectl drain {node} --ignore-daemonsets --delete-emptydir-data`. \
            Then make this change without --drain, and run `kubectl uncordon {node}`."
        )))
    }

    async fn apply(&self, _: &Context) -> Result<()> {
        Ok(())
    }
}
