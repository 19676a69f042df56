//! The probe of the API server's health.

use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::access::readiness_path;
use super::client::Api;
use super::pod_proof::is_left_out;
use super::pods::API_SERVER;
use super::server_state::ServerState;
use crate::builder::Builder;
use crate::component::pod::log;
use crate::component::pod::watch::PodWatch;
use crate::component::proof::watchdog::{Throttle, Watchdog};
use crate::component::runtime::client::RuntimeAccess;
use crate::engine::context::Context;
use crate::engine::resource::Resource;
use crate::error::{Error, Result};
use crate::resource::wait::{Probe, Proof};
use crate::spec::node::Node;
use crate::spec::paths;

/// A server that has not come up in this time may be starved, and from then on is asked only every [`SLOW_PAUSE`].
const SLOW_AFTER: Duration = Duration::from_secs(30);
const SLOW_PAUSE: Duration = Duration::from_secs(2);

/// The wait until a container of the present manifest runs, and this master's API server is ready.
pub fn proof(plan: &Builder<'_>, node: &Node, api: Api) -> impl Resource + use<> {
    let path = readiness_path(node);
    let has_pod = plan.owns(paths::manifest(API_SERVER));
    let pod = has_pod.then(|| PodWatch::new(RuntimeAccess::of(node), plan.facts.is_first_run()));
    Proof::that("it is ready", ApiServerReady::new(api, path, &node.name, pod))
}

/// A probe that passes once this master's API server is ready, and until then says what has become of its process.
struct ApiServerReady {
    api: Api,
    path: &'static str,
    node: String,
    /// The watch on its static pod, unless the config has none for it.
    pod: Option<Mutex<PodWatch>>,
    watchdog: Watchdog,
    first_failure: OnceLock<Instant>,
    state_throttle: Throttle,
    state: Mutex<Option<ServerState>>,
}

impl ApiServerReady {
    /// A probe of the health endpoint at `path`, on the master named `node`.
    fn new(api: Api, path: &'static str, node: &str, pod: Option<PodWatch>) -> Self {
        Self {
            api,
            path,
            node: node.into(),
            pod: pod.map(Mutex::new),
            watchdog: Watchdog::kubelet(),
            first_failure: OnceLock::new(),
            state_throttle: Throttle::every(Duration::from_secs(5)),
            state: Mutex::default(),
        }
    }

    /// Asks the server only once its pod has a container of the present manifest, for the old one would answer too.
    async fn require_ready(&self, cx: &Context) -> Result<()> {
        let ask = async || self.api.connect(&cx.root)?.require_healthy(self.path).await;
        let manifest = paths::manifest(API_SERVER);
        let Some(watch) = &self.pod else { return ask().await };
        if is_left_out(cx, &manifest) {
            return ask().await;
        }
        let mut watch = watch.lock().await;
        let state = watch.look_at_file(cx, &manifest, &self.node).await?;
        let container = state.running(&cx.root)?;
        let answer = ask().await.map_err(|error| error.evidence(log::last_words(&cx.root, container)));
        watch.require_settled(cx, container, answer)
    }

    /// Adds to `error` what has become of the server's process.
    async fn explain(&self, cx: &Context, mut error: Error) -> Error {
        let mut state = self.state.lock().await;
        if self.state_throttle.is_due() || !error.is_transient() {
            *state = Some(ServerState::read(&cx.root));
        }
        if let Some(state) = &*state {
            error.cause = format!("{}; {state}", error.cause);
            if error.evidence.is_none() {
                error.evidence.clone_from(&state.evidence);
            }
        }
        error
    }

    /// Puts the next try off once the wait has grown long, for each costs the server a TLS handshake.
    fn slowed(&self, mut error: Error) -> Error {
        let waited = self.first_failure.get_or_init(Instant::now).elapsed();
        if error.is_transient() && waited >= SLOW_AFTER {
            error.retry_after = error.retry_after.max(Some(SLOW_PAUSE));
        }
        error
    }
}

#[async_trait]
impl Probe for ApiServerReady {
    async fn look(&self, cx: &Context) -> Result<()> {
        if self.api.is_wait_dropped(&cx.root) {
            return Ok(());
        }
        let answer = self.require_ready(cx).await;
        match self.watchdog.screen(&cx.system, answer).await {
            // One with a code of its own is about the kubelet or an image.
            Err(error) if error.code.is_none() => Err(self.slowed(self.explain(cx, error).await)),
            result => result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::fetch::http::HttpConfig;

    fn probe() -> ApiServerReady {
        let api = Api { url: "https://127.0.0.1:1".into(), tls: HttpConfig::default(), yields_to_reboot: false };
        ApiServerReady::new(api, "/readyz", "m", None)
    }

    fn silence() -> Error {
        Error::new("timed out waiting for the server").transient()
    }

    #[tokio::test]
    async fn silence_is_explained_by_what_has_become_of_the_process() {
        let machine = Fixture::new();
        machine.write("/var/log/pods/kube-system_kube-apiserver-m_1/kube-apiserver/5.log", "Error: unknown flag");
        let waiting = probe().explain(&machine.cx, silence()).await;
        assert!(waiting.is_transient());
        assert!(
            waiting
                .cause
                .starts_with("timed out waiting for the server; the API server is not running and was restarted 5")
        );
        assert_eq!(waiting.evidence.as_deref(), Some("Error: unknown flag"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_wait_asks_less_often_and_a_lasting_error_stays_lasting() {
        let probe = probe();
        assert_eq!(probe.slowed(silence()).retry_after, Some(Duration::ZERO));
        tokio::time::advance(SLOW_AFTER).await;
        assert_eq!(probe.slowed(silence()).retry_after, Some(SLOW_PAUSE));
        assert!(!probe.slowed(Error::new("it keeps exiting")).is_transient());
    }
}
