//! The probe of this node's entry in the cluster.

use std::time::Duration;

use async_trait::async_trait;

use super::unit::KUBELET;
use crate::component::control_plane::client::{Api, Server};
use crate::component::control_plane::lease;
use crate::component::control_plane::pods::{API_SERVER, PodProcess};
use crate::component::network::cni::setup::Setup;
use crate::component::pod::watch::age;
use crate::component::proof::watchdog::Watchdog;
use crate::engine::context::Context;
use crate::engine::options::Direction;
use crate::engine::resource::Late;
use crate::error::{Error, Result};
use crate::facts;
use crate::resource::wait::Probe;
use crate::secret::Secret;
use crate::spec::paths;
use crate::sys::root::Root;
use crate::sys::systemd::monotonic;

/// A kubelet renews its lease every ten seconds, so one of this age has been given up.
pub(super) const STALE: Duration = Duration::from_secs(120);

const INSTALL_ADDON: &str =
    "If the cluster has no CNI add-on, install one. If it has one, its pod on this node has not started yet.";

/// A probe that passes once the API server knows this node on this boot.
pub struct NodeRegistered {
    pub api: Api,
    /// The node's name in the cluster.
    pub name: String,
    /// The bootstrap token, with which the kubelet asks for its certificate.
    pub token: Option<Secret>,
    /// The node must also be Ready.
    pub must_be_ready: bool,
    /// Whether it was Ready before this run, and so must be again.
    pub was_ready: Late<bool>,
    /// An earlier kubelet has registered it, so that its entry says nothing of the present one.
    pub is_in_service: bool,
    /// The API server runs on another machine.
    pub is_agent: bool,
    /// Where the cluster's network add-on is to put its config, if nodeboot has no part in the pod network.
    pub addon_network: Option<Setup>,
    pub watchdog: Watchdog,
}

impl NodeRegistered {
    fn has_credentials(&self, root: &Root) -> bool {
        self.api.tls.identity.is_some() || self.api.tls.token.is_some() || root.exists(paths::KUBELET_OWN_PAIR)
    }

    async fn why_no_certificate(&self, server: &Server) -> Error {
        let error = match server.accepts_token(self.token.as_ref()).await {
            Err(unreachable) => return unreachable,
            Ok(false) if self.token.is_some() => {
                Error::new(format!("{} does not accept the bootstrap token", self.api.url)).remedy(
                    "Give this node the same cluster.bootstrapToken as the masters, and check that `nodeboot apply` \
                     has finished on them.",
                )
            }
            Ok(_) => Error::new("the kubelet's certificate signing request (CSR) has not been approved yet"),
        };
        error.transient()
    }

    /// Whether the kubelet that runs now has renewed the node's lease, which it does first thing.
    ///
    /// On a master the renewal must also be newer than the API server, which may have ceased to let the kubelet in.
    async fn has_heard_from_kubelet(&self, cx: &Context, server: &Server) -> Result<bool> {
        let Some(renewed) = lease::renewed(server, "kube-node-lease", &self.name).await? else { return Ok(true) };
        let Some(uptime) = cx.unit(KUBELET).await?.uptime() else { return Ok(false) };
        let mut limit = uptime.min(STALE);
        if !self.is_agent
            && let Some(api_server) = PodProcess::find(&cx.root, API_SERVER)
        {
            limit = limit.min(monotonic().saturating_sub(api_server.started));
        }
        Ok(age(renewed) < limit)
    }

    async fn require_registered(&self, cx: &Context, server: &Server) -> Result<()> {
        let status = server.node(&self.name).await?;
        let not_yet = |reason: &str| Err(Error::new(format!("node {} {reason}", self.name)).transient());
        // An upgrade replaces the VM and keeps its Node object.
        if Some(status.boot_id) != facts::boot_id(&cx.root) {
            return not_yet("still shows an earlier boot's ID");
        }
        if self.is_in_service && !self.has_heard_from_kubelet(cx, server).await? {
            return not_yet("has sent no heartbeat: its kubelet does not renew its lease");
        }
        let must_be_ready = self.must_be_ready || self.was_ready.get() == Some(&true);
        let Some(reason) = status.not_ready else { return Ok(()) };
        match (self.lacking_network(&cx.root), must_be_ready) {
            (Some(lack), true) => {
                not_yet(&format!("is not Ready: {lack}")).map_err(|error| error.remedy(INSTALL_ADDON))
            }
            (None, true) => not_yet(&format!("is not Ready: {reason}")),
            (Some(lack), false) => {
                cx.reporter.warn(format!("is registered, but not Ready yet: {lack}. {INSTALL_ADDON}"));
                Ok(())
            }
            (None, false) => Ok(()),
        }
    }

    fn lacking_network(&self, root: &Root) -> Option<String> {
        let setup = self.addon_network.as_ref().filter(|setup| setup.files(root).is_empty())?;
        Some(format!("no network add-on has put a config in {}", setup.directory.display()))
    }
}

#[async_trait]
impl Probe for NodeRegistered {
    async fn look(&self, cx: &Context) -> Result<()> {
        if self.api.is_wait_dropped(&cx.root) {
            return Ok(());
        }
        let server = self.api.connect(&cx.root)?;
        if self.is_agent
            && cx.shared.options.direction == Direction::Undo
            && let Err(error) = server.time().await
        {
            cx.reporter.warn(format!("was not verified because the API server is unreachable: {error}"));
            return Ok(());
        }
        let verdict = if self.has_credentials(&cx.root) {
            self.require_registered(cx, &server).await
        } else {
            Err(self.why_no_certificate(&server).await)
        };
        self.watchdog.screen(&cx.system, verdict).await
    }
}
