//! All that nodeboot keeps up on a node of kubeadm's: what kubeadm requires of the machine, and that its services run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::pod::{CONTROL_PLANE, ETCD, Pod};
use crate::builder::Builder;
use crate::component::control_plane::restart::{Reads, StaticPod};
use crate::component::kubelet::unit::KUBELET;
use crate::component::network::cni::config::Config;
use crate::component::network::cni::setup::config_in_use;
use crate::component::proof::ready;
use crate::component::runtime::disk_store::image_list::KeepImageList;
use crate::component::runtime::health;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::kernel::{Module, Sysctls};
use crate::resource::service::Service;
use crate::spec::node::Node;
use crate::spec::{flag_paths, paths};
use crate::sys::root::Root;

/// Adds the steps. None of them writes a file of kubeadm's.
pub fn add(plan: &mut Builder<'_>, root: &Root, node: &Node) {
    add_kernel_settings(plan, root, node);
    let runtime_started = plan
        .start(Phase::Runtime, Service::of_another(node.spec.runtime.unit()))
        .between(Barrier::Enabled, Barrier::KubeletMayStart)
        .code(health::exit_code(node.spec.runtime.name))
        .point();
    if node.is_master() {
        for name in CONTROL_PLANE.into_iter().chain([ETCD]) {
            add_pod(plan, root, name);
        }
    }
    // After the pods have ended, for a new kubelet starts them with no back-off.
    plan.start(Phase::Kubelet, Service::of_another(KUBELET))
        .between(Barrier::KubeletWritten, Barrier::KubeletStarted)
        .code(ExitCode::KubeletStart);
    ready::add(plan, node, runtime_started);
    if node.spec.runtime.is_containerd() {
        plan.add(Phase::Runtime, StepName::task("image-list", "names of the images"), KeepImageList::Always)
            .between(Barrier::Proven, Barrier::Tidied)
            .housekeeping();
    }
    plan.add_enabling();
}

/// The running kernel alone is set. What sets it at a boot is the operator's, or the image's.
fn add_kernel_settings(plan: &mut Builder<'_>, root: &Root, node: &Node) {
    if node.address.is_some_and(|address| address.is_ipv6()) {
        return;
    }
    let mut values = BTreeMap::from([("net.ipv4.ip_forward".into(), "1".into())]);
    let has_bridge = |config: Config| config.programs().iter().any(|program| ["bridge", "flannel"].contains(program));
    if config_in_use(root, node).is_some_and(has_bridge) {
        const MODULE: &str = "br_netfilter";
        plan.add(
            Phase::System,
            StepName::task_for("module", MODULE, format!("module {MODULE}")),
            Module(MODULE.into()),
        )
        .between(Barrier::Packaged, Barrier::ModulesLoaded)
        .code(ExitCode::Modprobe);
        values.insert("net.bridge.bridge-nf-call-iptables".into(), "1".into());
    }
    plan.add(Phase::System, StepName::task("sysctls", "sysctls"), Sysctls { values, demanded: Vec::new() })
        .between(Barrier::ModulesLoaded, Barrier::Configured)
        .code(ExitCode::Sysctl);
}

/// Restarts a pod whose credentials are newer than it. Any other file may be one that the operator is still editing.
fn add_pod(plan: &mut Builder<'_>, root: &Root, name: &'static str) {
    let Some(pod) = Pod::read(root, name) else { return };
    let mut credentials = Vec::new();
    for (flag, value) in pod.flags.iter() {
        let is_pem =
            |file: &Path| ["crt", "key", "pub", "pem"].iter().any(|kind| file.extension() == Some(kind.as_ref()));
        let files = flag_paths::read_by(flag, value).filter(|file| is_pem(file) || flag.ends_with("kubeconfig"));
        credentials.extend(files.map(PathBuf::from));
    }
    let phase = if name == ETCD { Phase::Etcd } else { Phase::ControlPlane };
    let restart = StaticPod { name, reads: Reads::Only(credentials) };
    plan.add(phase, StaticPod::step_name(name), restart)
        .between(Barrier::KubeletMayStart, Barrier::KubeletWritten)
        .code(ExitCode::KubernetesRunning);
    if name != ETCD {
        let manifest = paths::manifest(name);
        plan.static_pods.push((manifest.clone(), root.text(manifest).unwrap_or_default()));
    }
}
