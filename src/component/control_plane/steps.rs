//! The built-in static pods, and the restart of any static pod whose files have changed.

use std::path::PathBuf;

use super::host_paths::{self, HostPaths};
use super::pods::API_SERVER;
use super::probes;
use super::restart::{Reads, StaticPod};
use super::static_pod::{self, Pod, Program};
use super::{flags, kube_proxy};
use crate::builder::Builder;
use crate::cloud::integration::Integration;
use crate::component::os::proxy;
use crate::component::runtime::saved_images;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::File;
use crate::spec::node::{Master, Node};
use crate::spec::{Capability, Pairs, paths, sensitivity};

const CLOUD_CONTROLLER: &str = "cloud-controller-manager";

/// Adds the static pods that nodeboot renders. Those that an input brings come with its files.
pub fn add(plan: &mut Builder<'_>, node: &Node, cloud: &Integration) -> Result<()> {
    if let Some(master) = node.master()
        && node.has(Capability::StaticPods)
    {
        add_pods(plan, node, master, cloud)?;
    }
    if kube_proxy::is_static(node) {
        static_pod::add(plan, node, Phase::Network, &kube_proxy::pod(node, plan.secrets))?;
    }
    for (name, ..) in node.spec.control_plane.pods() {
        add_restart(plan, node, Phase::ControlPlane, name);
    }
    add_restart(plan, node, Phase::Network, "kube-proxy");
    Ok(())
}

fn add_pods(plan: &mut Builder<'_>, node: &Node, master: &Master, cloud: &Integration) -> Result<()> {
    let settings = &node.spec.control_plane;
    let policy = settings.audit_policy.as_deref().unwrap_or(include_str!("../../../assets/audit-policy.yaml"));
    plan.default_file(Phase::ControlPlane, File::new(flags::AUDIT_POLICY, policy));
    if let Some(text) = flags::authentication_config(node) {
        plan.default_file(Phase::ControlPlane, File::new(flags::AUTHENTICATION_CONFIG, text));
    }
    let defaults = [
        flags::api_server(node, master, cloud),
        flags::controller_manager(node, cloud),
        flags::scheduler(),
        flags::cloud_controller(node, cloud),
    ];
    for ((name, _, overrides), mut flags) in settings.pods().into_iter().zip(defaults) {
        if name == CLOUD_CONTROLLER && !cloud.has_external_provider {
            continue;
        }
        flags.extend(overrides.flags.0.clone());
        if name == API_SERVER {
            flags::reconcile_api_server(&mut flags, &overrides.flags);
        }
        if name != CLOUD_CONTROLLER
            && let Some(gates) = node.spec.kubernetes.gates_over(&flags)
        {
            flags.insert("feature-gates".into(), gates);
        }
        let pod = pod(plan, node, cloud, name, &flags, &overrides.mounts);
        static_pod::add(plan, node, Phase::ControlPlane, &pod)?;
    }
    Ok(())
}

fn pod(
    plan: &Builder<'_>,
    node: &Node,
    cloud: &Integration,
    name: &'static str,
    flags: &Pairs,
    mounts: &[PathBuf],
) -> Pod {
    let mut other_mounts: HostPaths = mounts.iter().map(|path| (path.clone(), false)).collect();
    let mut environment = Pairs::default();
    let mut sensitivity = sensitivity::of_flags(flags, plan.secrets);
    let runs_provider = flags.contains_key("cloud-provider");
    if name == API_SERVER || runs_provider {
        other_mounts.extend(static_pod::cloud_mounts(plan.facts, cloud));
        environment = cloud.client_environment.clone();
    }
    if runs_provider || flags.contains_key("oidc-issuer-url") {
        environment.extend(proxy::variables(&node.spec.proxy).0);
        sensitivity = sensitivity.max(node.spec.proxy.sensitivity());
    }

    let mut mounts = host_paths::named_by(flags);
    for path in other_mounts.keys() {
        mounts.entry(path.clone()).or_default();
    }
    if name == API_SERVER {
        mounts.extend(further_certificates(node).into_iter().map(|path| (path, false)));
    }
    let mut earlier_mounts = host_paths::of_release_1(flags, name == API_SERVER);
    earlier_mounts.extend(other_mounts);
    let probes = probes::of(node, name, flags);
    Pod { name, program: Program::new(node, name, flags), mounts, earlier_mounts, environment, probes, sensitivity }
}

/// The keys and certificates that the built-in API server reads because a file of the operator's names them.
fn further_certificates(node: &Node) -> Vec<PathBuf> {
    let overrides = &node.spec.control_plane.api_server;
    let mut mounts = host_paths::named_by(&overrides.flags);
    mounts.extend(overrides.mounts.iter().map(|path| (path.clone(), false)));
    host_paths::certificates_named_within(&mounts, &node.spec)
}

/// Restarts a pod, built in or given, whose files are newer than it. It reads them only when it starts.
fn add_restart(plan: &mut Builder<'_>, node: &Node, phase: Phase, name: &'static str) {
    let manifest = paths::manifest(name);
    if !plan.owns(&manifest) {
        return;
    }
    let archives = saved_images::archives(&node.spec).into_iter();
    let mut inputs: Vec<_> = archives.filter(|(component, _)| *component == name).map(|(_, path)| path).collect();
    if name == API_SERVER && node.spec.file(&manifest).is_none() {
        inputs.extend(further_certificates(node));
    }
    inputs.push(manifest);
    plan.add(phase, StaticPod::step_name(name), StaticPod { name, reads: Reads::Also(inputs) })
        .between(Barrier::KubeletMayStart, Barrier::KubeletStarted)
        .code(ExitCode::KubernetesRunning);
}
