//! A pod that is run once after a restart of the kubelet or the runtime, for both can be healthy and start no pod.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use tokio::sync::Mutex;

use super::room::{has_room, max_pods, reads_static_pods};
use super::unit::KUBELET;
use crate::component::pod::watch::PodWatch;
use crate::component::proof::baseline::Baseline;
use crate::component::proof::watchdog::Watchdog;
use crate::component::runtime::client::RuntimeAccess;
use crate::component::runtime::config;
use crate::engine::context::Context;
use crate::engine::resource::{Late, Resource, Status};
use crate::error::{Error, Result};
use crate::order::phase::Phase;
use crate::resource::service::untested;
use crate::resource::wait::{Probe, prove, skips_proofs};
use crate::retry::backoff::Backoff;
use crate::spec::node::Node;
use crate::spec::{NetworkPlugin, paths};
use crate::sys::root::{Attributes, Root};

/// The name of its manifest and container. No cluster has a namespace of this name, so the pod never shows there.
const NAME: &str = "nodeboot-test-pod";
/// What the runtime reads for each new pod, without a restart.
const CNI_DIRECTORIES: [&str; 2] = ["/etc/cni/net.d", "/opt/cni/bin"];
const REMOVAL: Backoff = Backoff::POLL.timeout(Duration::from_secs(10));

/// A static pod of the pause image, which must come to run and is then removed.
pub struct TestPod {
    /// A name of its own in each run, so that no earlier pod can pass for it.
    pod: String,
    node: String,
    image: String,
    access: RuntimeAccess,
    max_pods: usize,
    /// The CNI plugin gives an address to a pod that the API server does not know.
    may_use_network: bool,
    was_ready: Late<bool>,
    watchdog: Watchdog,
    watch: Mutex<PodWatch>,
}

impl TestPod {
    /// The test for this node, unless its kubelet reads no static pods or its pause image is not known.
    pub fn of(node: &Node, baseline: &Baseline) -> Option<Self> {
        if !reads_static_pods(node) {
            return None;
        }
        let network = &node.spec.network;
        Some(Self {
            pod: format!("{NAME}-{:08x}", fastrand::u32(..)),
            node: node.name.clone(),
            image: config::pause_image(node.software())?,
            access: RuntimeAccess::of(node),
            max_pods: max_pods(node),
            may_use_network: network.is_bridged()
                || (network.plugin == NetworkPlugin::Azure && network.policy.is_none()),
            was_ready: baseline.was_ready.clone(),
            watchdog: Watchdog::kubelet(),
            watch: Mutex::new(PodWatch::new(RuntimeAccess::of(node), false)),
        })
    }

    fn manifest(&self) -> String {
        let uses_network = self.may_use_network && self.was_ready.get() == Some(&true);
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": self.pod, "namespace": NAME},
            "spec": {
                "hostNetwork": !uses_network,
                "terminationGracePeriodSeconds": 1,
                "containers": [{"name": NAME, "image": self.image, "imagePullPolicy": "Never"}],
            },
        });
        pod.to_string()
    }

    /// Why the pod cannot be tried here, if it cannot.
    async fn obstacle(&self, cx: &Context) -> Result<Option<&'static str>> {
        let runtime = self.access.client(&cx.root, &cx.system);
        if !has_room(runtime.running_pods().await?.len(), self.max_pods) {
            return Ok(Some("the node has no room for another pod"));
        }
        Ok(runtime.image_id(&self.image).await?.is_none().then_some("the node does not have the pause image"))
    }

    async fn run(&self, cx: &Context) -> Result<()> {
        let manifest = Placed(cx.root.clone(), paths::manifest(NAME));
        if let Some(obstacle) = cx.reporter.retry(Backoff::STEADY.attempts(5), || self.obstacle(cx)).await? {
            cx.reporter.warn(format!("was skipped because {obstacle}"));
            return Ok(());
        }
        cx.write(|| cx.root.write(&manifest.1, Attributes::mode(0o600), self.manifest().as_bytes())).await?;
        prove(cx, self).await?;
        drop(manifest);
        let runtime = self.access.client(&cx.root, &cx.system);
        let is_gone = || async {
            let is_running = runtime.running_pods().await?.iter().any(|pod| pod.starts_with(&self.pod));
            if is_running { Err(Error::new("it is still terminating").transient()) } else { Ok(()) }
        };
        // The kubelet ends it whether or not the run is there to see it.
        let _ = cx.reporter.retry(REMOVAL, is_gone).await;
        Ok(())
    }
}

/// A file that is removed however the step ends.
struct Placed(Root, PathBuf);

impl Drop for Placed {
    fn drop(&mut self) {
        // One that stays is found by the next run.
        let _ = self.0.remove(&self.1);
    }
}

#[async_trait]
impl Probe for TestPod {
    async fn look(&self, cx: &Context) -> Result<()> {
        let answer = self.watch.lock().await.look_at_file(cx, &paths::manifest(NAME), &self.node).await;
        self.watchdog.screen(&cx.system, answer.map(drop)).await
    }
}

#[async_trait]
impl Resource for TestPod {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let has_new_cni =
            CNI_DIRECTORIES.iter().any(|path| cx.rewritten_since(path.as_ref(), Duration::ZERO).is_some());
        let is_due = has_new_cni || untested::any(&cx.root) || cx.root.exists(paths::manifest(NAME));
        if !is_due || skips_proofs(cx) {
            return Ok(Status::Current);
        }
        // The test waits for the run that starts the kubelet.
        if !cx.shared.options.selection.includes(Phase::Kubelet) && !cx.unit(KUBELET).await?.is_active() {
            return Ok(Status::Current);
        }
        Ok(Status::Unproven("it runs".into()))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.run(cx).await?;
        untested::clear(&cx.root)
    }
}
