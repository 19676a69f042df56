//! `doctor`'s check for pods that cannot start because of their node.
//!
//! The API server has each pod's waiting reasons. Why a sandbox fails is only in events, which a node may not read, and
//! in the kubelet's log, where it stands beside a reason of the same fixed kind.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde_json::Value;

use super::manifests;
use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome, ask};
use crate::component::control_plane::access;
use crate::component::kubelet::effective;
use crate::component::kubelet::unit::KUBELET;
use crate::component::pod::manifest::Manifest;
use crate::component::runtime::client::{Runtime, RuntimeAccess};
use crate::component::runtime::saved_images;
use crate::spec::RuntimeName;
use crate::spec::node::Node;

/// The kubelet tries a pod again every 15 seconds or sooner, so a failure that lasts is logged twice in this time.
const RECENT: Duration = Duration::from_secs(45);
/// A pod or a kubelet that is younger than this is still starting, perhaps before its network add-on.
const STARTING: Duration = Duration::from_secs(15);
/// So many failures fill the part of the log that is read, before any pod has come up twice.
const MANY_FAILURES: usize = 25;
/// It leaves time to ask the runtime afterwards.
const API_TIMEOUT: Duration = Duration::from_secs(2);
const PULL_FAILURES: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
/// How the names of the add-ons' pods begin, without which no Service works.
const ADDONS: [&str; 2] = ["kube-system/kube-proxy-", "kube-system/coredns-"];

/// Check `kubelet.pods`: Pod sandboxes that keep failing, container creation that fails for several images, or a
/// component's missing image. A pod's own crash, image or resource demands are not a fault.
pub struct PodsStart;

/// One time that the kubelet has failed to start a pod.
struct Failure<'a> {
    /// As `namespace/name`.
    pod: String,
    uid: &'a str,
    reason: &'a str,
    message: &'a str,
}

impl<'a> Failure<'a> {
    /// Reads `failed to "CreatePodSandbox" for "NAME_NAMESPACE(UID)" with REASON: MESSAGE`, however it is quoted.
    fn of_sandbox(line: &'a str) -> Option<Self> {
        let (before, after) = line.split_once("CreatePodSandbox")?.1.split_once(" with ")?;
        let (name, uid) = before.rsplit(' ').next()?.trim_matches(['"', '\\', ')']).split_once('(')?;
        let (name, namespace) = name.split_once('_')?;
        let (reason, message) = after.split_once(": ")?;
        Some(Self { pod: format!("{namespace}/{name}"), uid, reason, message })
    }
}

/// The runtime's own words in a message that the kubelet has wrapped and quoted.
fn plain(message: &str) -> String {
    let message = message.split("\" pod=").next().unwrap_or(message);
    message.rsplit("desc = ").next().unwrap_or(message).replace('\\', "").trim_matches('"').into()
}

/// The pods that the API server has for this node and that are not being deleted, by `namespace/name`.
async fn pods_of(cx: &CheckContext, node: &Node) -> Option<BTreeMap<String, Value>> {
    let path = format!("/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName%3D{}", node.name);
    let server = access::api(node).connect(&cx.root).ok()?;
    let mut list = tokio::time::timeout(API_TIMEOUT, server.object(&path)).await.ok()?.ok()?;
    let mut pods = BTreeMap::new();
    for pod in list["items"].as_array_mut()?.drain(..).filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()) {
        pods.insert(format!("{}/{}", pod["metadata"]["namespace"].as_str()?, pod["metadata"]["name"].as_str()?), pod);
    }
    Some(pods)
}

/// Whether a pod asks for something that can fail its sandbox on a node where others start.
fn has_own_demands(pod: &Value) -> bool {
    let spec = &pod["spec"];
    let mut annotations = pod["metadata"]["annotations"].as_object().into_iter().flat_map(|map| map.keys());
    let mut limits =
        each(&spec["containers"]).filter_map(|container| container["resources"]["limits"]["memory"].as_str());
    !spec["runtimeClassName"].is_null()
        || spec["hostUsers"] == false
        || ["sysctls", "seLinuxOptions"].iter().any(|field| !spec["securityContext"][field].is_null())
        || spec["securityContext"]["seccompProfile"]["type"] == "Localhost"
        || spec["setHostnameAsFQDN"] == true
        || annotations.any(|name| name.contains("cni") || name.ends_with("-bandwidth"))
        || limits.any(is_tiny)
}

/// Whether runc itself may not fit into this much memory.
fn is_tiny(quantity: &str) -> bool {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let unit = match quantity[number.len()..].chars().next() {
        Some('m') => 1e-3,
        None => 1.0,
        Some('k' | 'K') => 1e3,
        Some('M') => 1e6,
        Some(_) => 1e9,
    };
    number.parse::<f64>().is_ok_and(|number| number * unit < 16e6)
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The status of each container of a pod that waits for one of these reasons.
fn waiting<'a>(pod: &'a Value, reasons: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let statuses = each(&pod["status"]["initContainerStatuses"]).chain(each(&pod["status"]["containerStatuses"]));
    statuses.filter(|status| reasons.iter().any(|reason| status["state"]["waiting"]["reason"] == *reason))
}

fn waiting_message(status: &Value) -> Option<String> {
    status["state"]["waiting"]["message"].as_str().map(plain)
}

fn listed(pods: &[&str]) -> String {
    match pods {
        [] | [_] | [_, _] => pods.join(" and "),
        [first, rest @ ..] => format!("{first} and {} more", rest.len()),
    }
}

/// What is known of the node's pods.
struct Survey<'a> {
    cx: &'a CheckContext,
    node: &'a Node,
    /// What the kubelet has logged of late.
    log: String,
    /// `None` if the API server has not answered.
    pods: Option<BTreeMap<String, Value>>,
    /// The names of those whose sandboxes run.
    running: Vec<String>,
}

impl Survey<'_> {
    /// Whether it is a part of Kubernetes that the config puts on this node.
    fn is_ours(&self, pod: &str) -> bool {
        let in_manifest = pod.strip_suffix(&self.node.name).and_then(|pod| pod.strip_suffix('-'));
        ADDONS.iter().any(|start| pod.starts_with(start))
            || in_manifest.is_some_and(|pod| self.components().contains_key(pod))
    }

    /// The manifests of those that are static pods. The config's other manifests are the operator's.
    fn components(&self) -> BTreeMap<String, PathBuf> {
        let mut pods = manifests::our_pods(self.cx, self.node);
        pods.retain(|pod, _| pod.starts_with("kube-system/kube-") || pod == "kube-system/cloud-controller-manager");
        pods
    }

    /// Whether the pod is still wanted, is past its ordinary start and has no sandbox.
    fn is_stuck(&self, failure: &Failure<'_>) -> bool {
        let directory = effective::directory(Some(self.node)).join("pods").join(failure.uid);
        let made = self.cx.root.join(directory).metadata().and_then(|directory| directory.modified());
        made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age >= STARTING))
            && !self.running.iter().any(|name| failure.pod.split_once('/').is_some_and(|(_, pod)| pod == name))
    }

    fn failing_sandboxes(&self) -> Option<Finding> {
        let failures = self.log.lines().filter_map(Failure::of_sandbox);
        let failures: Vec<_> = failures.filter(|failure| failure.reason == "CreatePodSandboxError").collect();
        let mut last_of_pod = BTreeMap::new();
        for failure in &failures {
            let is_repeated = failures.iter().filter(|other| other.uid == failure.uid).count() > 1;
            if (is_repeated || failures.len() >= MANY_FAILURES) && self.is_stuck(failure) {
                last_of_pod.insert(failure.pod.as_str(), failure);
            }
        }
        let is_plain =
            |pod: &str| self.pods.as_ref().and_then(|pods| pods.get(pod)).is_some_and(|pod| !has_own_demands(pod));
        last_of_pod.retain(|pod, _| self.is_ours(pod) || is_plain(pod));
        let evidence = plain(last_of_pod.values().next()?.message);
        let pods: Vec<_> = last_of_pod.into_keys().collect();
        // All that a master then lacks follows from this, even etcd if that is a pod.
        let stops_master = pods.iter().any(|pod| pod.starts_with("kube-system/kube-apiserver-"));
        let layer = if stops_master { Layer::Runtime } else { Layer::Cluster };
        let fault = Finding::fault(layer, "pod sandboxes", format!("keep failing for {}", listed(&pods)));
        Some(fault.symptom(self.runtime_log()).evidence(Some(evidence)))
    }

    fn failing_containers(&self) -> Option<Finding> {
        let (mut pods, mut images, mut evidence) = (Vec::new(), BTreeSet::new(), None);
        for (name, pod) in self.pods.iter().flatten() {
            if let Some(status) = waiting(pod, &["CreateContainerError"]).next() {
                pods.push(name.as_str());
                images.insert(status["image"].as_str());
                evidence = waiting_message(status);
            }
        }
        // The pods of one image may all have one mistake of their author's.
        if images.len() < 2 && !pods.iter().any(|pod| self.is_ours(pod)) {
            return None;
        }
        let fault = Finding::fault(Layer::Cluster, "containers", format!("cannot be created for {}", listed(&pods)));
        Some(fault.symptom(self.runtime_log()).evidence(evidence))
    }

    fn runtime_log(&self) -> String {
        format!(
            "fix the cause given in the runtime's error; journalctl -u {} has more detail",
            self.node.spec.runtime.unit()
        )
    }

    /// The images that the kubelet has failed to get for our pods, each with one such pod and the reason.
    fn failed_pulls(&self) -> BTreeMap<String, (String, Option<String>)> {
        let mut pulls = BTreeMap::new();
        // On a master, the API server itself may be the pod that lacks its image.
        for (pod, path) in self.components() {
            let Ok(manifest) = Manifest::read(&self.cx.root, &path, &self.node.name) else { continue };
            let mut lines = self.log.lines().rev().filter(|line| line.contains(&manifest.name.pod));
            let message = |line: &str| {
                PULL_FAILURES.iter().find_map(|reason| Some(plain(line.split_once(reason)?.1.strip_prefix(": ")?)))
            };
            if let Some(message) = lines.find_map(message) {
                pulls.insert(manifest.image, (pod, Some(message)));
            }
        }
        for (name, pod) in self.pods.iter().flatten().filter(|(name, _)| self.is_ours(name)) {
            for status in waiting(pod, &PULL_FAILURES) {
                let image = status["image"].as_str().unwrap_or_default();
                pulls.entry(image.into()).or_insert((name.clone(), waiting_message(status)));
            }
        }
        // The plan imports these, and reports one that is gone.
        for (name, _) in saved_images::archives(&self.node.spec) {
            pulls.remove(self.node.components.image(name));
        }
        pulls
    }

    async fn missing_images(&self, runtime: &Runtime<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (image, (pod, evidence)) in self.failed_pulls() {
            if matches!(ask(runtime.image_id(&image)).await, Ok(Some(_))) {
                continue;
            }
            let load = match self.node.spec.runtime.name {
                RuntimeName::Containerd => "ctr -n k8s.io images import FILE",
                RuntimeName::Docker => "docker load -i FILE",
            };
            let fix = format!(
                "make sure that the node can reach the registry, or load the image with {load}; if the image name is \
                 wrong"
            );
            let fault = Finding::fault(
                Layer::Kubelet,
                format!("image {image}"),
                format!("is missing, and cannot be pulled for {pod}"),
            );
            let finding = fault.fix(format!("{fix}, run nodeboot apply with the right one"));
            findings.push(finding.or_by_hand(format!("{fix}, correct it in the pod's manifest")).evidence(evidence));
        }
        findings
    }
}

#[async_trait]
impl Check for PodsStart {
    fn id(&self) -> &'static str {
        "kubelet.pods"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let runtime = RuntimeAccess::of(node).client(&cx.root, &cx.system);
        let (unit, log, pods, running) = tokio::join!(
            ask(cx.system.systemd.show(KUBELET)),
            ask(cx.system.systemd.journal(KUBELET, SystemTime::now() - RECENT)),
            pods_of(cx, node),
            ask(runtime.running_pods())
        );
        let unit = unit?;
        if !unit.is_active() {
            return Err(NotRun::Unable("the kubelet is not running".into()));
        }
        let survey = Survey { cx, node, log: log?, pods, running: running? };
        let mut findings = survey.missing_images(&runtime).await;
        if unit.uptime() >= Some(STARTING) {
            findings.extend(survey.failing_sandboxes());
            findings.extend(survey.failing_containers());
        }
        if findings.is_empty() && survey.pods.is_none() {
            return Err(NotRun::Unable("the API server does not list this node's pods".into()));
        }
        Ok(findings)
    }
}

#[cfg(test)]
mod tests;
