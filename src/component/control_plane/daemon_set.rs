//! The proof that kube-proxy serves, where it is the DaemonSet that a master applies.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::client::{Api, Server};
use crate::component::pod::log;
use crate::component::pod::manifest::Manifest;
use crate::component::pod::watch::PodWatch;
use crate::component::runtime::client::RuntimeAccess;
use crate::engine::context::Context;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::resource::wait::Probe;
use crate::spec::Version;
use crate::spec::node::Node;

const DAEMON_SET: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
const PODS: &str = "/api/v1/namespaces/kube-system/pods";
/// How long a pod on another node must be seen running. Its status comes a few seconds late.
const SETTLED: Duration = Duration::from_secs(6);
/// A rollout that has started no pod in this time is held up by a node that is down.
const STALLED: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(500);

/// A probe that passes once a pod of the DaemonSet's present template serves: this node's, or the first to be replaced.
pub struct KubeProxyRollout {
    api: Api,
    node: String,
    version: Version,
    is_first_run: bool,
    seen: Mutex<Seen>,
}

struct Seen {
    own_pod: PodWatch,
    began: Option<Instant>,
    /// The container on another node that runs, and since when it has been seen to.
    elsewhere: Option<(Value, Instant)>,
}

/// What the status of a pod says of its container.
#[derive(Debug, PartialEq)]
enum Progress {
    Pending,
    Running,
    KeepsExiting,
    NoImage,
}

fn progress(pod: &Value) -> Progress {
    let status = &pod["status"]["containerStatuses"][0];
    if status["state"]["running"].is_object() {
        Progress::Running
    } else if status["restartCount"].as_u64() >= Some(2) {
        Progress::KeepsExiting
    } else if matches!(status["state"]["waiting"]["reason"].as_str(), Some("ImagePullBackOff" | "InvalidImageName")) {
        Progress::NoImage
    } else {
        Progress::Pending
    }
}

/// Whether a pod is of this template and is meant to stay.
fn is_current(pod: &Value, template: &Value) -> bool {
    let (actual, wanted) = (&pod["spec"]["containers"][0], &template["spec"]["containers"][0]);
    pod["metadata"]["deletionTimestamp"].is_null() && ["image", "command"].iter().all(|key| actual[key] == wanted[key])
}

async fn pods(server: &Server, query: &str) -> Result<Vec<Value>> {
    let mut list = server.object(&format!("{PODS}?labelSelector=k8s-app%3Dkube-proxy&{query}")).await?;
    Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
}

impl KubeProxyRollout {
    /// A probe on this master.
    pub fn new(node: &Node, api: Api, is_first_run: bool) -> Self {
        let seen = Seen { own_pod: PodWatch::new(RuntimeAccess::of(node), is_first_run), began: None, elsewhere: None };
        Self { api, node: node.name.clone(), version: node.version.clone(), is_first_run, seen: Mutex::new(seen) }
    }

    async fn require_own_pod(&self, cx: &Context, pod: &Value, watch: &mut PodWatch) -> Result<()> {
        let manifest = Manifest::of(pod).ok_or_else(|| Error::new("the kube-proxy pod has no container"))?;
        let state = watch.look(cx, manifest).await?;
        let answer = state.serving(&cx.root, &self.version).await.map(drop);
        watch.require_settled(cx, state.running(&cx.root)?, answer)
    }

    /// Judges the rollout by the other nodes, for one that fails there never comes here.
    async fn require_other_pod(&self, cx: &Context, server: &Server, template: &Value, seen: &mut Seen) -> Result<()> {
        let mut pods = pods(server, "limit=300").await?;
        pods.retain(|pod| is_current(pod, template) && pod["spec"]["nodeName"] != self.node.as_str());
        if let Some(running) = pods.iter().find(|pod| progress(pod) == Progress::Running) {
            let id = &running["status"]["containerStatuses"][0]["containerID"];
            match &seen.elsewhere {
                Some((known, since)) if known == id && since.elapsed() >= SETTLED => return Ok(()),
                Some((known, _)) if known == id => {}
                _ => seen.elsewhere = Some((id.clone(), Instant::now())),
            }
        } else if let Some(failed) = pods.iter().find(|pod| progress(pod) != Progress::Pending) {
            return Err(failure(server, failed).await);
        } else if seen.began.get_or_insert_with(Instant::now).elapsed() >= STALLED {
            cx.reporter.warn(
                "the kube-proxy rollout has stalled; \
                 see `kubectl -n kube-system get pods -l k8s-app=kube-proxy -o wide`",
            );
            return Ok(());
        }
        Err(Error::new("the kube-proxy rollout has not reached this node yet").transient())
    }
}

/// The error for a pod on another node that cannot start.
async fn failure(server: &Server, pod: &Value) -> Error {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let node = text(&pod["spec"]["nodeName"]);
    if progress(pod) == Progress::NoImage {
        let message = text(&pod["status"]["containerStatuses"][0]["state"]["waiting"]["message"]);
        let error = Error::new(format!("the image of kube-proxy cannot be pulled on {node}"));
        return error.evidence(Some(message)).code(ExitCode::ImagePull);
    }
    let log = server.text(&format!("{PODS}/{}/log?tailLines=500", text(&pod["metadata"]["name"]))).await;
    Error::new(format!("kube-proxy keeps exiting on {node}"))
        .evidence(log.ok().and_then(|log| log::last_words_in(&log)))
}

#[async_trait]
impl Probe for KubeProxyRollout {
    async fn look(&self, cx: &Context) -> Result<()> {
        if self.api.is_wait_dropped(&cx.root) {
            return Ok(());
        }
        let server = self.api.connect(&cx.root)?;
        // A run that leaves out the add-ons has not made it.
        let Some(daemon_set) = server.find(DAEMON_SET).await? else { return Ok(()) };
        let template = &daemon_set["spec"]["template"];
        let own = pods(&server, &format!("fieldSelector=spec.nodeName%3D{}", self.node)).await?;
        let seen = &mut *self.seen.lock().await;
        let answer = match own.iter().find(|pod| is_current(pod, template)) {
            Some(pod) => self.require_own_pod(cx, pod, &mut seen.own_pod).await,
            None if own
                .iter()
                .any(|pod| progress(pod) == Progress::Running && pod["metadata"]["deletionTimestamp"].is_null()) =>
            {
                self.require_other_pod(cx, &server, template, seen).await
            }
            None => Err(Error::new("the DaemonSet has not created this node's pod yet").transient()),
        };
        answer.map_err(|mut error| {
            if error.is_transient() && !self.is_first_run {
                error.retry_after = Some(PAUSE);
            }
            error
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_elsewhere_is_given_up_only_after_a_second_restart_or_a_failed_pull() {
        for (state, restarts, expected) in [
            (json!({"waiting": {"reason": "ContainerCreating"}}), 0, Progress::Pending),
            (json!({"waiting": {"reason": "CrashLoopBackOff"}}), 1, Progress::Pending),
            (json!({"terminated": {}}), 2, Progress::KeepsExiting),
            (json!({"running": {}}), 9, Progress::Running),
            (json!({"waiting": {"reason": "ImagePullBackOff"}}), 0, Progress::NoImage),
        ] {
            let pod = json!({"status": {"containerStatuses": [{"state": state, "restartCount": restarts}]}});
            assert_eq!(progress(&pod), expected, "{pod}");
        }
    }
}
