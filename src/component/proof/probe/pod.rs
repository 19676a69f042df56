//! The probe's pod. It is a static one, for the kubelet ends any sandbox that it has not made itself.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::component::check::{CheckContext, NotRun};
use crate::component::control_plane::access;
use crate::component::kubelet::room::{has_room, max_pods, reads_static_pods};
use crate::component::network::cni::setup;
use crate::component::pod::complaints;
use crate::component::runtime::client::{Runtime, RuntimeAccess};
use crate::component::runtime::config;
use crate::component::runtime::container::{ContainerName, State};
use crate::error::{Error, Result};
use crate::spec::node::Node;
use crate::spec::paths;
use crate::sys::root::{Attributes, Root};

/// The start of its name, and its namespace. No cluster has that namespace, so the pod never shows there.
pub const NAME: &str = "nodeboot-probe";
/// The plugins that give an address to a pod which the API server does not know.
const SELF_SUFFICIENT: [&str; 13] = [
    "azure-vnet",
    "azure-vnet-ipam",
    "bandwidth",
    "bridge",
    "dhcp",
    "firewall",
    "flannel",
    "host-local",
    "ipvlan",
    "macvlan",
    "portmap",
    "ptp",
    "tuning",
];
const START_TIMEOUT: Duration = Duration::from_secs(25);
/// A pod that the kubelet has complained of by this time is not waited for.
const FIRST_COMPLAINT: Duration = Duration::from_secs(5);
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_millis(100);
/// After this many seconds the kubelet ends a pod whose manifest a killed probe has left, and frees its address.
const LIFETIME: u32 = 90;

/// The probes' manifests on a machine, which are removed when this is dropped.
pub struct Manifests<'a>(pub &'a Root);

/// The pod, which the kubelet is told to end however the probe ends.
pub struct ProbePod<'a> {
    cx: &'a CheckContext,
    manifests: Manifests<'a>,
    runtime: Runtime<'a>,
    name: ContainerName,
    placed: SystemTime,
}

/// Removes the manifest of this process's probe, and any that a process which has ended has left.
fn remove_manifests(root: &Root) {
    for path in root.list(paths::MANIFESTS) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let Some(Ok(pid)) = name.strip_prefix(NAME).and_then(|rest| rest.strip_prefix('-')).map(str::parse::<u32>)
        else {
            continue;
        };
        if pid == std::process::id()
            || root.text(format!("/proc/{pid}/comm")).is_none_or(|name| !name.contains("nodeboot"))
        {
            // One that stays is ended by its deadline, and removed by the next probe.
            let _ = root.remove(&path);
        }
    }
}

/// The image for the pod, unless the node's settings keep it from being tried.
fn image_for(root: &Root, node: &Node) -> Result<String, NotRun> {
    let unable = |reason: String| Err(NotRun::Unable(reason));
    if !access::registers(node) {
        return Err(NotRun::DoesNotApply);
    }
    if !reads_static_pods(node) {
        return unable(format!("the kubelet does not read static pods from {}", paths::MANIFESTS));
    }
    let Some(network) = setup::config_in_use(root, node) else { return unable("the node has no CNI config".into()) };
    if let Some(plugin) = network.programs().into_iter().find(|plugin| !SELF_SUFFICIENT.contains(plugin)) {
        return unable(format!("the CNI plugin {plugin} may work only for pods that exist in the API server"));
    }
    config::pause_image(node.software()).ok_or_else(|| NotRun::Unable("the pause image is not known".into()))
}

impl<'a> ProbePod<'a> {
    /// Hands the pod to the kubelet, or says why it cannot be tried here.
    pub async fn place(cx: &'a CheckContext) -> Result<Self, NotRun> {
        let node = cx.node()?;
        remove_manifests(&cx.root);
        let image = image_for(&cx.root, node)?;
        let runtime = RuntimeAccess::of(node).client(&cx.root, &cx.system);
        if !has_room(runtime.running_pods().await?.len(), max_pods(node)) {
            return Err(NotRun::Unable("the node has no room for another pod".into()));
        }
        // A name of its own, so that no earlier pod can pass for it.
        let pod = format!("{NAME}-{:08x}", fastrand::u32(..));
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": pod, "namespace": NAME},
            "spec": {
                "activeDeadlineSeconds": LIFETIME,
                "terminationGracePeriodSeconds": 1,
                "tolerations": [{"operator": "Exists"}],
                "containers": [{"name": NAME, "image": image, "imagePullPolicy": "IfNotPresent"}],
            },
        });
        let name =
            ContainerName { namespace: NAME.into(), pod: format!("{pod}-{}", node.name), container: NAME.into() };
        let placed = Self { cx, manifests: Manifests(&cx.root), runtime, name, placed: SystemTime::now() };
        let path = paths::manifest(&format!("{NAME}-{}", std::process::id()));
        cx.root.write(&path, Attributes::mode(0o600), manifest.to_string().as_bytes())?;
        Ok(placed)
    }

    /// Waits until its container runs, and returns the file of its network namespace if that can be entered.
    pub async fn started(&self) -> Result<Option<PathBuf>> {
        let began = Instant::now();
        let mut next_look_at_log = FIRST_COMPLAINT;
        loop {
            let containers = self.runtime.containers(&self.name).await.unwrap_or_default();
            if let Some(running) = containers.iter().find(|container| container.state == State::Running) {
                return self.runtime.network_namespace(&running.sandbox).await;
            }
            if began.elapsed() >= next_look_at_log {
                next_look_at_log += FIRST_COMPLAINT;
                if let Some(complaint) = complaints::failure(&self.cx.system, &self.name, self.placed).await {
                    return Err(Error::new("does not start").evidence(complaint.evidence));
                }
            }
            if began.elapsed() >= START_TIMEOUT {
                return Err(Error::new(format!("has not started within {}s", START_TIMEOUT.as_secs())));
            }
            sleep(PAUSE).await;
        }
    }

    /// Takes the pod from the kubelet, and waits until it has ended and given its address back.
    pub async fn remove(self) {
        drop(self.manifests);
        let pod = format!("{NAME}/{}", self.name.pod);
        let removal = async {
            loop {
                let mut sandboxes = self.runtime.all_sandboxes().await?;
                sandboxes.retain(|sandbox| sandbox.pod == pod);
                if !sandboxes.iter().any(|sandbox| sandbox.is_running) {
                    return Result::<_>::Ok(sandboxes);
                }
                sleep(PAUSE).await;
            }
        };
        // The kubelet does all of this in its own time, so no failure here is the node's fault.
        let _ = timeout(REMOVAL_TIMEOUT, async {
            if let (Ok(ended), Runtime::Cri(cri)) = (removal.await, &self.runtime) {
                for sandbox in ended {
                    if cri.stop_sandbox(&sandbox.id).await.is_ok() {
                        let _ = cri.remove_sandbox(&sandbox.id).await;
                    }
                }
            }
        })
        .await;
    }
}

impl Drop for Manifests<'_> {
    fn drop(&mut self) {
        remove_manifests(self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::TestNode;

    #[test]
    fn only_the_manifest_of_a_probe_that_still_runs_is_left() {
        let machine = TestNode::unknown();
        let own = format!("{NAME}-{}", std::process::id());
        for name in [&own, "nodeboot-probe-4000001", "nodeboot-probe-4000002", "nodeboot-probe-mine", "web"] {
            machine.write(paths::manifest(name), "");
        }
        machine.add_process(4_000_002, "nodeboot", 'S');
        remove_manifests(&machine.cx.root);
        let left = ["nodeboot-probe-4000002", "nodeboot-probe-mine", "web"].map(paths::manifest);
        assert_eq!(machine.cx.root.list(paths::MANIFESTS), left);
    }

    #[test]
    fn a_plugin_that_asks_the_api_server_for_the_pod_is_not_tried() {
        let flags = json!({"pod-manifest-path": paths::MANIFESTS, "pod-infra-container-image": "pause"});
        let machine = TestNode::agent(json!({"kubelet": {"flags": flags}}));
        for (plugin, can_run) in [("flannel", true), ("calico", false)] {
            machine.write("/etc/cni/net.d/10-a.conf", json!({"name": "a", "type": plugin}).to_string());
            assert_eq!(image_for(&machine.cx.root, machine.cx.node().unwrap()).is_ok(), can_run, "{plugin}");
        }
    }
}
