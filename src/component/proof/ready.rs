//! The proofs that each component serves, as far as the run asks.

use super::baseline::{Baseline, TakeBaseline};
use super::input_units::UnitProof;
use super::watchdog::Watchdog;
use crate::builder::Builder;
use crate::component::control_plane::access::{self, api};
use crate::component::control_plane::client::Api;
use crate::component::control_plane::daemon_set::KubeProxyRollout;
use crate::component::control_plane::pod_proof::PodProof;
use crate::component::control_plane::pods::API_SERVER;
use crate::component::control_plane::{health, kube_proxy};
use crate::component::etcd::health::EtcdAnswers;
use crate::component::etcd::peer_urls::PeerUrls;
use crate::component::etcd::runner::MemberWatchdog;
use crate::component::kubelet::health::KubeletHealthy;
use crate::component::kubelet::registration::NodeRegistered;
use crate::component::kubelet::serving::certificate::IsSigned;
use crate::component::kubelet::test_pod::TestPod;
use crate::component::network::cni::setup::Setup;
use crate::component::runtime::client::RuntimeAccess;
use crate::component::runtime::health::RuntimeAnswers;
use crate::component::{etcd, runtime};
use crate::engine::plan::{Added, Point};
use crate::engine::resource::{Late, Resource};
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::wait::Proof;
use crate::spec::Capability;
use crate::spec::node::{EtcdMember, Master, Node};
use crate::spec::{NetworkPlugin, WaitFor, paths};

/// Adds the proofs of the local services, and then those of the pods and of the node's registration.
///
/// `runtime_started` is the step that starts the runtime.
pub fn add(plan: &mut Builder<'_>, node: &Node, runtime_started: Point) {
    if node.wait == WaitFor::None {
        return;
    }
    let registers = access::registers(node);
    let waits_for_cluster = node.wait >= WaitFor::Registered;
    let baseline = Baseline { had_network: Late::new(), was_ready: Late::new() };
    if waits_for_cluster && !plan.facts.is_first_run() {
        take_baseline(plan, node, &baseline);
    }
    let mut local_services = vec![
        prove_runtime(plan, node, &baseline, runtime_started),
        prove_kubelet(plan, node, !(waits_for_cluster && registers)),
    ];
    if let Some(master) = node.master()
        && let Some(member) = node.etcd_member()
    {
        local_services.push(prove_etcd(plan, node, master, member));
    }
    // A kubelet that does not register is no reason to take a change to the control plane on trust.
    if !waits_for_cluster || (!registers && plan.facts.is_first_run()) {
        return;
    }
    // Someone who asks for Ready means it, even with a reboot ahead.
    let waits_despite_reboot = node.spec.packages.never_reboot || (node.wait == WaitFor::Ready && node.is_master());
    let api = Api { yields_to_reboot: !waits_despite_reboot, ..api(node) };
    if node.is_master() {
        prove_api_server(plan, node, &api, &local_services);
    }
    let mut joined = Point::from(Barrier::ApiReady);
    if registers {
        joined = prove_registration(plan, node, &api, &baseline);
        prove_kube_proxy_daemon_set(plan, node, &api);
        prove_serving_certificate(plan, node);
    }
    prove_static_pods(plan, node, &api, joined);
    if !plan.facts.is_first_run() {
        prove_changes(plan, node, &baseline);
    }
}

/// Adds the proofs that only a change calls for: the test pod, and the input's own units.
fn prove_changes(plan: &mut Builder<'_>, node: &Node, baseline: &Baseline) {
    for unit in &node.spec.units {
        let name = StepName::task_for("unit-health", &unit.name, format!("{} health", unit.name));
        add_proof(plan, &[Phase::System], name, UnitProof::new(&unit.name))
            .between(Barrier::Proven, Barrier::Tidied)
            .code(ExitCode::UnitStart);
    }
    if let Some(pod) = TestPod::of(node, baseline) {
        add_proof(plan, &[Phase::Runtime, Phase::Kubelet], StepName::task("test-pod", "test pod"), pod)
            .between(Barrier::ApiReady, Barrier::Proven)
            .code(ExitCode::KubeletStart);
    }
}

/// Adds a step of the `ready` phase. On a node in service, `--only` with one of `phases` takes it too.
fn add_proof<'a>(
    plan: &'a mut Builder<'_>,
    phases: &[Phase],
    name: StepName,
    proof: impl Resource + 'static,
) -> Added<'a> {
    let phases = if plan.facts.is_first_run() { Vec::new() } else { phases.to_vec() };
    plan.add(Phase::Ready, name, proof).serves(phases)
}

fn take_baseline(plan: &mut Builder<'_>, node: &Node, baseline: &Baseline) {
    let runtime = RuntimeAccess::of(node);
    let look = TakeBaseline { baseline: baseline.clone(), runtime, api: api(node), node: node.name.clone() };
    let name = StepName::task("baseline", "what works now");
    add_proof(plan, &[Phase::Runtime, Phase::Kubelet], name, Proof::that("the current state is recorded", look))
        .between(Barrier::Begun, Barrier::Fetched);
}

fn prove_runtime(plan: &mut Builder<'_>, node: &Node, baseline: &Baseline, started: Point) -> Point {
    let name = node.spec.runtime.name;
    let probe = RuntimeAnswers::new(&node.spec.runtime, RuntimeAccess::of(node), baseline.had_network.clone());
    // A kubelet in service is not restarted onto a runtime that does not work. A first one is not kept waiting.
    let (earlier, later) = if plan.facts.is_first_run() {
        (Barrier::KubeletStarted.into(), Barrier::ApiReady)
    } else {
        (started, Barrier::KubeletMayStart)
    };
    add_proof(
        plan,
        &[Phase::Runtime],
        StepName::task("runtime-health", "runtime health"),
        Proof::that("it answers", probe),
    )
    .between(earlier, later)
    .code(runtime::health::exit_code(name))
    .point()
}

fn prove_kubelet(plan: &mut Builder<'_>, node: &Node, is_last_probe: bool) -> Point {
    let probe = KubeletHealthy {
        url: node.spec.kubelet.health_url(),
        is_last_probe,
        is_in_service: !plan.facts.is_first_run(),
        watchdog: Watchdog::kubelet(),
    };
    add_proof(
        plan,
        &[Phase::Kubelet],
        StepName::task("kubelet-health", "kubelet health"),
        Proof::that("it answers", probe),
    )
    .between(Barrier::KubeletStarted, Barrier::ApiReady)
    .code(ExitCode::KubeletStart)
    .point()
}

/// Waits for a quorum, and then corrects the member's own entry in the cluster.
fn prove_etcd(plan: &mut Builder<'_>, node: &Node, master: &Master, member: &EtcdMember) -> Point {
    let endpoint = etcd::access::endpoint(node, master);
    let probe = EtcdAnswers { endpoint: endpoint.clone(), watchdog: MemberWatchdog::of(node) };
    let started = if node.has(Capability::EtcdUnit) { Barrier::EtcdStarted } else { Barrier::KubeletStarted };
    let proof = Proof::that("it answers a linearizable read", probe);
    let healthy = add_proof(plan, &[Phase::Etcd], StepName::task("etcd-health", "etcd health"), proof)
        .between(started, Barrier::ApiReady)
        .code(ExitCode::EtcdRunning)
        .point();
    if !node.has(Capability::OwnConfig) {
        return healthy;
    }
    let entry = PeerUrls { endpoint, name: member.name.clone(), urls: member.peer_urls.clone() };
    plan.add(Phase::Etcd, StepName::task("etcd-peer-url", "etcd peer URL"), entry)
        .between(healthy, Barrier::Proven)
        .asks_services()
        .code(ExitCode::EtcdConfig);
    healthy
}

fn prove_api_server(plan: &mut Builder<'_>, node: &Node, api: &Api, local_services: &[Point]) {
    let proof = health::proof(plan, node, api.clone());
    let mut step = add_proof(plan, &[Phase::ControlPlane], StepName::task("api-server-health", "API server"), proof)
        .before(Barrier::ApiReady)
        .code(ExitCode::KubernetesRunning);
    for service in local_services {
        step = step.after(*service);
    }
}

fn prove_registration(plan: &mut Builder<'_>, node: &Node, api: &Api, baseline: &Baseline) -> Point {
    let must_be_ready = node.wait == WaitFor::Ready;
    let probe = NodeRegistered {
        api: api.clone(),
        name: node.name.clone(),
        token: node.spec.cluster.bootstrap_token.clone(),
        must_be_ready,
        was_ready: baseline.was_ready.clone(),
        is_in_service: !plan.facts.is_first_run(),
        is_agent: !node.is_master(),
        addon_network: Setup::of(node).filter(|_| node.spec.network.plugin == NetworkPlugin::Other),
        watchdog: Watchdog::kubelet(),
    };
    let condition = if must_be_ready { "it is Ready" } else { "it is registered with this boot's ID" };
    let name = StepName::task("registration", format!("node {}", node.name));
    add_proof(plan, &[Phase::Kubelet], name, Proof::that(condition, probe))
        .between(Barrier::ApiReady, Barrier::Proven)
        .code(ExitCode::KubernetesRunning)
        .point()
}

/// Proves each static pod but the API server. kube-proxy needs the node's entry, which is there after `joined`.
fn prove_static_pods(plan: &mut Builder<'_>, node: &Node, api: &Api, joined: Point) {
    let is_first_run = plan.facts.is_first_run();
    for (path, _) in plan.static_pods.clone() {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let proof = PodProof::new(node, api.clone(), path.clone(), is_first_run);
        // The kubelet passes over hidden files.
        if path == paths::manifest(API_SERVER) || name.starts_with('.') || (is_first_run && !proof.is_component()) {
            continue;
        }
        let (phase, earlier) = if name == "kube-proxy" {
            (Phase::Network, joined)
        } else {
            (Phase::ControlPlane, Barrier::ApiReady.into())
        };
        let phases = if proof.is_component() { [phase] } else { [Phase::Files] };
        add_proof(plan, &phases, StepName::task_for("pod-health", &name, format!("{name} health")), proof)
            .between(earlier, Barrier::Proven)
            .code(ExitCode::KubernetesRunning);
    }
}

/// A first run waits for this pod only if it waits for Ready, for the cluster has yet to make it.
fn prove_kube_proxy_daemon_set(plan: &mut Builder<'_>, node: &Node, api: &Api) {
    let is_first_run = plan.facts.is_first_run();
    if !kube_proxy::is_own_daemon_set(node) || (is_first_run && node.wait < WaitFor::Ready) {
        return;
    }
    let proof = Proof::that("it is serving", KubeProxyRollout::new(node, api.clone(), is_first_run));
    // The add-on has been applied by then.
    add_proof(plan, &[Phase::ControlPlane], StepName::task("kube-proxy-rollout", "kube-proxy health"), proof)
        .between(Barrier::Proven, Barrier::Tidied)
        .code(ExitCode::Addons);
}

/// A first run waits for it only if it waits for Ready, for the controller manager has yet to start and sign it.
fn prove_serving_certificate(plan: &mut Builder<'_>, node: &Node) {
    if !node.spec.has_signed_kubelets() || (plan.facts.is_first_run() && node.wait < WaitFor::Ready) {
        return;
    }
    let proof = Proof::that("the cluster has signed it", IsSigned(node.clone()));
    // A master's own `nodeboot watch` approves it, and has been started by then.
    add_proof(plan, &[Phase::Kubelet], StepName::task("serving-certificate", "signed serving certificate"), proof)
        .between(Barrier::Proven, Barrier::Tidied)
        .code(ExitCode::KubeletStart);
}
