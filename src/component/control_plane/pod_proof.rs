//! The proof that a static pod other than the API server serves.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::client::Api;
use super::lease::{self, Leadership};
use crate::component::pod::log;
use crate::component::pod::manifest::Manifest;
use crate::component::pod::watch::PodWatch;
use crate::component::proof::watchdog::Watchdog;
use crate::component::runtime::client::RuntimeAccess;
use crate::component::runtime::container::Container;
use crate::engine::context::Context;
use crate::engine::resource::{Resource, Status};
use crate::error::Result;
use crate::resource::wait::{Probe, prove, skips_proofs};
use crate::spec::node::Node;
use crate::spec::{Version, paths};

/// A wait until a container of the pod's present manifest serves.
pub struct PodProof {
    manifest: PathBuf,
    node: String,
    version: Version,
    api: Api,
    is_first_run: bool,
    watchdog: Watchdog,
    seen: Mutex<(PodWatch, Leadership)>,
}

impl PodProof {
    /// The proof of the static pod at `manifest`.
    pub fn new(node: &Node, api: Api, manifest: PathBuf, is_first_run: bool) -> Self {
        let seen = Mutex::new((PodWatch::new(RuntimeAccess::of(node), is_first_run), Leadership::default()));
        let (node, version) = (node.name.clone(), node.version.clone());
        Self { manifest, node, version, api, is_first_run, watchdog: Watchdog::kubelet(), seen }
    }

    /// Whether it is a part of Kubernetes, without which the node does not work.
    pub fn is_component(&self) -> bool {
        lease::ELECTED.into_iter().chain(["kube-proxy"]).any(|name| self.manifest == paths::manifest(name))
    }

    /// The name of the lease that the pod's program takes, if its flags leave no doubt of it.
    fn lease(&self, manifest: &Manifest) -> Option<&'static str> {
        // A new cluster has no old leader to be mistaken for a new one.
        if self.is_first_run || !lease::is_taken_as_usual(&manifest.flags(), &self.version) {
            return None;
        }
        lease::ELECTED.into_iter().find(|name| self.manifest == paths::manifest(name))
    }

    /// Such a program answers before it leads, and only then starts the parts that a wrong setting can stop.
    async fn require_leader(
        &self,
        cx: &Context,
        lease: &str,
        container: &Container,
        seen: &mut Leadership,
    ) -> Result<()> {
        match lease::renewed(&self.api.connect(&cx.root)?, "kube-system", lease).await? {
            Some(renewed) => seen
                .require_leader(renewed, container.started)
                .map_err(|error| error.evidence(log::last_words(&cx.root, container))),
            None => Ok(()),
        }
    }

    async fn require_serving(&self, cx: &Context) -> Result<()> {
        let (watch, leadership) = &mut *self.seen.lock().await;
        let state = watch.look_at_file(cx, &self.manifest, &self.node).await?;
        let container = state.running(&cx.root)?;
        let mut answer = state.serving(&cx.root, &self.version).await.map(drop);
        if answer.is_ok()
            && let Some(lease) = self.lease(&state.manifest)
        {
            answer = self.require_leader(cx, lease, container, leadership).await;
        }
        watch.require_settled(cx, container, answer)
    }
}

/// Whether a manifest is missing because this run leaves out the phase that writes it.
pub fn is_left_out(cx: &Context, manifest: &Path) -> bool {
    let selection = &cx.shared.options.selection;
    let is_partial = !selection.only.is_empty() || !selection.skip.is_empty();
    is_partial && !cx.root.exists(manifest)
}

#[async_trait]
impl Probe for PodProof {
    async fn look(&self, cx: &Context) -> Result<()> {
        if self.api.is_wait_dropped(&cx.root) {
            return Ok(());
        }
        let answer = self.require_serving(cx).await;
        self.watchdog.screen(&cx.system, answer).await
    }
}

#[async_trait]
impl Resource for PodProof {
    async fn check(&self, cx: &Context) -> Result<Status> {
        // The operator's own pod is judged only by the run that changes it, and only if it is meant to stay.
        let is_due = self.is_component()
            || (cx.rewritten_since(&self.manifest, Duration::ZERO).is_some()
                && Manifest::read(&cx.root, &self.manifest, &self.node).map_or(true, |pod| pod.always_restarts));
        if !is_due || skips_proofs(cx) || is_left_out(cx, &self.manifest) {
            return Ok(Status::Current);
        }
        Ok(Status::Unproven("it is serving".into()))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        prove(cx, self).await
    }
}
