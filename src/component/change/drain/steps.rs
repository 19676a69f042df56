//! The drain, and the two ways in which its cordon is lifted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;

use super::cordon::Cordon;
use super::pods::Pod;
use crate::component::control_plane::client::Server;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;

/// Enough for an API server that the run has restarted, and has not waited for.
const RETRIES: Backoff = Backoff::STEADY.timeout(Duration::from_secs(60));
/// A run that is ending has only seconds left.
const LAST_TRIES: Backoff = Backoff::STEADY.attempts(3);
/// How many of the pods that are left an error names.
const MAX_NAMED: usize = 5;

/// The cordon and the evictions, if the run asks for them. It waits for disruption budgets until the deadline.
pub struct Drain {
    cordon: Cordon,
    /// This run has cordoned the node, and has not emptied it.
    is_unfinished: Arc<AtomicBool>,
}

impl Drain {
    /// The drain of the node that `cordon` is for.
    pub fn new(cordon: Cordon) -> Self {
        Self { cordon, is_unfinished: Arc::default() }
    }

    /// The clean-up for a run that ends during this step.
    pub fn if_unfinished(&self) -> GiveUp {
        GiveUp { cordon: self.cordon.clone(), is_unfinished: self.is_unfinished.clone() }
    }

    /// Evicts those of the pods with these ids that are still there. It fails transiently until none is.
    async fn evict(&self, server: &Server, ids: &BTreeSet<String>, cx: &Context) -> Result<()> {
        let version = server.minor_version().await?;
        let mut blocked = Vec::new();
        let mut ending = Vec::new();
        for pod in Pod::all_on(server, &self.cordon.node).await? {
            if !ids.contains(&pod.uid) {
                continue;
            }
            let obstacle = if pod.is_ending { None } else { pod.evict(server, version).await? };
            match obstacle {
                Some(obstacle) => blocked.push(format!("{pod} cannot be evicted: {obstacle}")),
                None => ending.push(format!("{pod} is terminating")),
            }
            if !pod.has_controller && !pod.is_ending {
                cx.reporter.warn(format!("{pod} has no controller, so it will not be recreated after it is evicted"));
            }
        }
        require_none_left([blocked, ending].concat())
    }
}

fn require_none_left(mut left: Vec<String>) -> Result<()> {
    if left.is_empty() {
        return Ok(());
    }
    let unnamed = left.split_off(left.len().min(MAX_NAMED)).len();
    if unnamed > 0 {
        left.push(format!("and {unnamed} more"));
    }
    let remedy = "Make room for those pods on other nodes or relax their PodDisruptionBudgets, or run without --drain.";
    Err(Error::new(left.join("; ")).remedy(remedy).transient())
}

#[async_trait]
impl Resource for Drain {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let summary = format!("cordon {} and evict its pods", self.cordon.node);
        Ok(Status::current_if(!self.cordon.is_drain_due(cx).await?, ChangeKind::Prepare, summary))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let server = &self.cordon.api.connect(&cx.root)?;
        // The cordon of an earlier run may be keeping pods off a node that is half changed.
        self.is_unfinished.store(!Cordon::is_noted(&cx.root), Ordering::Relaxed);
        cx.reporter.retry(RETRIES, || self.cordon.set(server, cx)).await?;
        // A pod that tolerates the cordon comes back each time, so only those that are here now count.
        let pods = cx.reporter.retry(RETRIES, || Pod::all_on(server, &self.cordon.node)).await?;
        let ids = pods.into_iter().map(|pod| pod.uid).collect();
        cx.reporter.retry(Backoff::STEADY, || self.evict(server, &ids, cx)).await?;
        self.is_unfinished.store(false, Ordering::Relaxed);
        self.cordon.note_drained(cx).await
    }
}

/// Lifts the cordon of a drain that has failed or was stopped. The node is as it was, so it can take pods again.
pub struct GiveUp {
    cordon: Cordon,
    is_unfinished: Arc<AtomicBool>,
}

#[async_trait]
impl Resource for GiveUp {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_due = self.is_unfinished.load(Ordering::Relaxed) && Cordon::is_noted(&cx.root);
        Ok(Status::current_if(!is_due, ChangeKind::Prepare, format!("uncordon {}", self.cordon.node)))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.cordon.lift(cx, LAST_TRIES).await
    }
}

/// Lifts our cordon at the end of a run that has succeeded, whichever run has set it.
pub struct Uncordon(pub Cordon);

#[async_trait]
impl Resource for Uncordon {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let options = &cx.shared.options;
        let is_due = Cordon::is_noted(&cx.root) || (options.is_preview && options.drains);
        Ok(Status::current_if(!is_due, ChangeKind::Other, format!("uncordon {}", self.0.node)))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.0.lift(cx, RETRIES).await
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::component::control_plane::client::Api;
    use crate::engine::fixture::Fixture;
    use crate::engine::options::RunOptions;
    use crate::fetch::http::HttpConfig;
    use crate::sys::store::state;

    #[test]
    fn a_long_list_of_pods_is_cut_short() {
        require_none_left(Vec::new()).unwrap();
        let error = require_none_left((1..=7).map(|number| number.to_string()).collect()).unwrap_err();
        assert!(error.is_transient());
        assert_eq!(error.cause, "1; 2; 3; 4; 5; and 2 more");
    }

    fn cordon_by(silent: &TcpListener) -> Cordon {
        let url = format!("http://{}", silent.local_addr().unwrap());
        Cordon { api: Api { url, tls: HttpConfig::default(), yields_to_reboot: false }, node: "new".into() }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_node_that_is_drained_already_is_changed_without_the_api_server() {
        let machine = Fixture::with_options(RunOptions { drains: true, ..RunOptions::default() });
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let step = Drain::new(cordon_by(&silent));
        for is_drained in [false, true] {
            machine.write(state::path("cordon.json"), format!(r#"{{"formatVersion": 1, "isDrained": {is_drained}}}"#));
            assert_eq!(machine.pending(&step).await.is_none(), is_drained);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_cordon_that_cannot_be_lifted_fails_no_run_and_is_left_to_the_next() {
        let machine = Fixture::new();
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let step = Uncordon(cordon_by(&silent));
        assert_eq!(machine.pending(&step).await, None);
        machine.write(state::path("cordon.json"), r#"{"formatVersion": 1, "node": "old"}"#);
        machine.converge(&step).await.unwrap();
        assert!(machine.warnings()[0].contains("`kubectl uncordon old`"));
        assert!(machine.pending(&step).await.is_some());
    }
}
