//! What a master keeps in the cluster: add-ons, and its own role.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};

use crate::component::control_plane::client::{Api, KUBE_SYSTEM, Server};
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::fetch::digest::Algorithm;
use crate::retry::backoff::Backoff;
use crate::spec::Version;
use crate::sys::process::Command;

/// Enough for a custom resource's definition, or a webhook, to come into force.
const RETRIES: Backoff = Backoff::GENTLE.timeout(Duration::from_secs(60));

/// The annotation of `kube-system` in which a master notes what it has applied of an add-on.
pub fn annotation(node: &str, addon: &str) -> String {
    format!("{node}.nodeboot/{addon}")
}

/// The command that applies the objects on its standard input.
pub fn from_stdin(kubectl: &Command, version: &Version) -> Command {
    let apply = kubectl.clone().args(["apply", "-f", "-"]);
    // The older way keeps a copy in an annotation, which a large object does not fit in.
    if version.is_at_least(1, 22) { apply.args(["--server-side", "--force-conflicts"]) } else { apply }
}

/// Merges `metadata` into that of the object at `path`.
async fn patch_metadata(cx: &Context, api: &Api, path: &str, metadata: Value) -> Result<()> {
    let (server, patch) = (Server::new(&api.url, &api.tls)?, json!({"metadata": metadata}));
    // A new API server may refuse a request until it has loaded its roles.
    let attempt =
        || async { server.request(Method::PATCH, path, Some(&patch)).await?.object().map_err(Error::transient) };
    cx.reporter.retry(RETRIES, attempt).await?;
    Ok(())
}

/// A manifest that is applied to the cluster whenever it has changed.
///
/// The digest that this master last applied is noted on `kube-system`, so an emptied etcd gets it again.
pub struct Addon {
    api: Api,
    annotation: String,
    digest: String,
    apply: Command,
}

impl Addon {
    /// The add-on `name`, as the master `node` applies it. `kubectl` is ready to take a verb.
    pub fn new(api: Api, kubectl: &Command, version: &Version, node: &str, name: &str, manifest: &str) -> Self {
        let annotation = annotation(node, name);
        let digest = Algorithm::Sha256.of(manifest.as_bytes()).hex;
        let apply = from_stdin(kubectl, version).stdin(manifest);
        Self { api, annotation, digest, apply }
    }

    /// The digest that this master last applied, as far as the API server tells.
    async fn noted_digest(&self) -> Result<Option<String>> {
        let namespace = Server::new(&self.api.url, &self.api.tls)?.object(KUBE_SYSTEM).await;
        Ok(namespace
            .ok()
            .and_then(|found| found["metadata"]["annotations"][&self.annotation].as_str().map(str::to_owned)))
    }

    /// Notes a digest, or takes the note away.
    async fn note(&self, cx: &Context, digest: Option<&str>) -> Result<()> {
        patch_metadata(cx, &self.api, KUBE_SYSTEM, json!({"annotations": {&self.annotation: digest}})).await
    }
}

#[async_trait]
impl Resource for Addon {
    async fn check(&self, _: &Context) -> Result<Status> {
        let is_noted = self.noted_digest().await?.as_ref() == Some(&self.digest);
        Ok(Status::current_if(is_noted, ChangeKind::Other, "apply"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        // If this run ends halfway, the manifest that was noted must not pass for applied.
        if self.noted_digest().await?.is_some() {
            self.note(cx, None).await?;
        }
        cx.reporter.retry(RETRIES, || cx.system.attempt(&self.apply)).await?;
        self.note(cx, Some(&self.digest)).await
    }
}

/// The label that marks a node as a master. The admin sets it, for a kubelet may not give itself a role.
pub struct RoleLabel {
    pub api: Api,
    pub node: String,
}

impl RoleLabel {
    const LABEL: &str = "node-role.kubernetes.io/control-plane";

    fn api_path(&self) -> String {
        format!("/api/v1/nodes/{}", self.node)
    }

    async fn is_set(&self) -> Result<bool> {
        let node = Server::new(&self.api.url, &self.api.tls)?.object(&self.api_path()).await?;
        Ok(node["metadata"]["labels"][Self::LABEL].is_string())
    }
}

#[async_trait]
impl Resource for RoleLabel {
    async fn check(&self, _: &Context) -> Result<Status> {
        // A node that has not registered has no label yet.
        Ok(Status::current_if(self.is_set().await.unwrap_or(false), ChangeKind::Other, "set"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        // The node must have registered first.
        cx.reporter.retry(Backoff::POLL, || self.is_set()).await?;
        patch_metadata(cx, &self.api, &self.api_path(), json!({"labels": {Self::LABEL: ""}})).await
    }
}
