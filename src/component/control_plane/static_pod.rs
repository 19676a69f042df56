//! What the built-in static pods share.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::host_paths::HostPaths;
use crate::builder::Builder;
use crate::cloud::integration::Integration;
use crate::component::runtime::registries;
use crate::error::Result;
use crate::facts::Facts;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::File;
use crate::secret::Sensitivity;
use crate::spec::Capability;
use crate::spec::document::overlay;
use crate::spec::node::Node;
use crate::spec::{Pairs, WaitFor, paths, yaml};

/// The lock that every user of iptables takes. It is a file, which a new machine does not have yet.
pub const XTABLES_LOCK: &str = "/run/xtables.lock";

/// A pod of one container on the host's network.
pub struct Pod {
    pub name: &'static str,
    pub program: Program,
    pub mounts: HostPaths,
    /// The mounts that release 1 gave it.
    pub earlier_mounts: HostPaths,
    pub environment: Pairs,
    /// The container's fields for its probes.
    pub probes: Value,
    /// That of its flags and variables.
    pub sensitivity: Sensitivity,
}

/// A container's image and command line.
pub struct Program {
    pub image: String,
    pub command: Vec<String>,
}

impl Program {
    /// One of Kubernetes' programs. Microsoft's builds before 1.17 are all in one image, hyperkube.
    pub fn new(node: &Node, name: &str, flags: &Pairs) -> Self {
        let image = node.components.images.value(name).unwrap_or(node.components.image("hyperkube"));
        let mut command = Vec::new();
        if image.rsplit('/').next().is_some_and(|last| last.starts_with("hyperkube")) {
            command.push("/hyperkube".into());
        }
        command.push(name.into());
        command.extend(flags.as_flags());
        Self { image: image.into(), command }
    }
}

/// What a pod that talks to the cloud must see of the node: the CAs, and the cloud's own files.
pub fn cloud_mounts(facts: &Facts, cloud: &Integration) -> HostPaths {
    // The other two hold what the links in the first point to.
    let mut paths: Vec<PathBuf> = vec!["/etc/ssl/certs".into(), "/usr/share/ca-certificates".into()];
    if !facts.os.is_immutable() {
        paths.push("/usr/local/share/ca-certificates".into());
    }
    paths.extend(cloud.client_files.clone());
    paths.into_iter().map(|path| (path, false)).collect()
}

/// A container's `volumeMounts` and its pod's `volumes`.
pub fn volumes(paths: &HostPaths) -> (Vec<Value>, Vec<Value>) {
    let mut mounts = Vec::new();
    let mut volumes = Vec::new();
    for (index, (path, is_writable)) in paths.iter().enumerate() {
        let name = format!("host-{index}");
        let mut host_path = json!({"path": path});
        if path == Path::new(XTABLES_LOCK) {
            host_path["type"] = json!("FileOrCreate");
        }
        mounts.push(json!({"name": name, "mountPath": path, "readOnly": !is_writable}));
        volumes.push(json!({"name": name, "hostPath": host_path}));
    }
    (mounts, volumes)
}

/// A container's `env`.
pub fn variables(environment: &Pairs) -> Vec<Value> {
    environment.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

/// A word of a container's command, or a variable's value, as the kubelet must be given it. It reads `$$` as `$`.
fn literal(text: &str) -> String {
    text.replace("$$", "$$$$")
}

fn manifest(pod: &Pod, paths: &HostPaths, encode: fn(&str) -> String) -> Value {
    let (mounts, volumes) = volumes(paths);
    let command: Vec<_> = pod.program.command.iter().map(|word| encode(word)).collect();
    let environment: Pairs = pod.environment.iter().map(|(name, value)| (name, encode(value))).collect();
    let is_proxy = pod.name == "kube-proxy";
    let mut manifest = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod.name,
            "namespace": "kube-system",
            "labels": {"component": pod.name, "tier": if is_proxy { "node" } else { "control-plane" }},
        },
        "spec": {
            "hostNetwork": true,
            "priorityClassName": "system-node-critical",
            // A kubelet does not look the class up for a static pod.
            "priority": 2_000_001_000,
            "securityContext": {"runAsUser": 0},
            "containers": [{
                "name": pod.name,
                "image": pod.program.image,
                "command": command,
                "env": variables(&environment),
                "resources": {"requests": {"cpu": if pod.name == "kube-apiserver" { "250m" } else { "100m" }}},
                "securityContext": {"privileged": is_proxy},
                "volumeMounts": mounts,
            }],
            "volumes": volumes,
        },
    });
    overlay(&mut manifest["spec"]["containers"][0], pod.probes.clone());
    manifest
}

/// Writes a pod's manifest, unless the input brings its own.
pub fn add(plan: &mut Builder<'_>, node: &Node, phase: Phase, pod: &Pod) -> Result<()> {
    let path = paths::manifest(pod.name);
    if plan.owns(&path) {
        return Ok(());
    }
    let text = yaml::write(&manifest(pod, &pod.mounts, literal))?;
    plan.static_pods.push((path.clone(), text.clone()));
    // A newer nodeboot must not restart a pod that the operator has not changed.
    let earlier = yaml::write(&manifest(pod, &pod.earlier_mounts, str::to_owned))?;
    let file = File::new(&path, text).mode(node.spec.mode_of_settings()).holding(pod.sensitivity);
    let file = if node.has(Capability::Hardening) { file } else { file.or_earlier(earlier) };
    if node.spec.kubernetes.saved_images {
        // Any earlier, a running kubelet would try to pull the image.
        plan.add_path(phase, file).between(Barrier::ImagesImported, Barrier::KubeletMayStart);
    } else {
        let (earlier, later) = time_for(plan.facts, node, &path);
        plan.add_path(phase, file).between(earlier, later).needs(registries::for_image(&node.spec, &pod.program.image));
    }
    Ok(())
}

/// The barriers between which the file at `path` is written.
///
/// A controller manager that starts beside a new API server asks for its lease before `kube-system` exists, and then
/// sleeps for up to four seconds. So its first manifest waits for the API server, unless a script may look for it.
pub fn time_for(facts: &Facts, node: &Node, path: &Path) -> (Barrier, Barrier) {
    let spec = &node.spec;
    let is_new = facts.is_first_run() && !facts.history.manifests.iter().any(|manifest| manifest == path);
    let may_be_read_early = !spec.hooks.is_empty()
        || !spec.runcmd.is_empty()
        || ["manifests", "kube-controller-manager"].iter().any(|word| spec.kubelet.start_script.contains(word));
    let is_awaited = node.wait >= WaitFor::Registered;
    if path == paths::manifest("kube-controller-manager") && is_new && is_awaited && !may_be_read_early {
        (Barrier::ApiReady, Barrier::Proven)
    } else {
        (Barrier::Packaged, Barrier::Written)
    }
}
