//! The kubelet's configuration and start.

use serde_json::json;

use super::first_certificate::FirstCertificate;
use super::login::{KubeletLogin, makes_own_login};
use super::room::{RoomForPods, max_pods};
use super::unit::KUBELET;
use super::{settings, start_script};
use crate::builder::locations::{kubernetes_binary, url};
use crate::builder::{Builder, template};
use crate::component::control_plane::access;
use crate::component::runtime::client::RuntimeAccess;
use crate::component::runtime::{config, registries};
use crate::engine::plan::Point;
use crate::engine::resource::Host;
use crate::engine::step::StepName;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::facts::PROXY_ENVIRONMENT;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::File;
use crate::resource::held::Hold;
use crate::resource::service::Service;
use crate::spec::node::Node;
use crate::spec::{Spec, WaitFor, paths};

/// Flags that name a file which the kubelet reads only when it starts.
const FILE_FLAGS: [&str; 8] = [
    "bootstrap-kubeconfig",
    "client-ca-file",
    "cloud-config",
    "config",
    "image-credential-provider-config",
    "kubeconfig",
    "tls-cert-file",
    "tls-private-key-file",
];

/// Adds the kubelet's unit, its files and its start. `hold` keeps its settings back during an upgrade.
pub fn add(plan: &mut Builder<'_>, node: &Node, hold: Option<&Hold>) -> Result<()> {
    let (binary, mode) = (kubernetes_binary(plan.facts, "kubelet"), node.spec.mode_of_settings());
    let unit = template::render(include_str!("../../../units/kubelet.service"), json!({"binary": binary}))?;
    plan.default_file(Phase::Kubelet, File::new(paths::unit(KUBELET), unit).mode(mode));
    let drop_in = include_str!("../../../units/kubelet.conf");
    plan.default_file(Phase::Kubelet, File::new(paths::unit("kubelet.service.d/10-nodeboot.conf"), drop_in).mode(mode));
    settings::add(plan, &node.spec, hold)?;
    let helpers = start_script::add(plan, &node.spec);

    let service = Service::new(KUBELET)
        .reads([binary, helpers])
        .reads(["ca", "client", "kubeletserver"].into_iter().flat_map(|name| [paths::cert(name), paths::key(name)]))
        .reads([paths::KUBELET_DEFAULTS, paths::KUBELET_SCRIPT, PROXY_ENVIRONMENT])
        .reads(files_named_by_flags(&node.spec))
        .tested_later(!plan.facts.is_first_run())
        .waits_for_reboot(waits_for_reboot(node));
    plan.start(Phase::Kubelet, service)
        .between(Barrier::KubeletWritten, Barrier::KubeletStarted)
        .needs(hosts(node)?)
        .code(ExitCode::KubeletStart);
    // Only a limit that the config names, for the kubelet's own file or script may set another than the default.
    if !plan.facts.is_first_run()
        && !plan.facts.is_maintenance
        && node.spec.kubelet.setting("max-pods", "maxPods").is_some()
    {
        let room = RoomForPods { max_pods: max_pods(node), runtime: RuntimeAccess::of(node) };
        plan.add(Phase::Preflight, StepName::task("room-for-pods", "room for the running pods"), room)
            .between(Barrier::Begun, Barrier::Probed)
            .guard();
    }
    if makes_own_login(&node.spec) {
        let requested = add_first_certificate(plan, node);
        let login = KubeletLogin { node: node.name.clone(), server: node.server.clone(), ca: node.ca.clone() };
        let name = StepName::task_for("kubelet-login", paths::KUBELET_OWN_PAIR, "the kubelet's own login");
        plan.add(Phase::Kubelet, name, login)
            .between(Barrier::Enabled, Barrier::KubeletMayStart)
            .after(requested)
            .code(ExitCode::KubeletStart);
    }
    Ok(())
}

/// Has a new agent that waits for its cluster request its certificate early. Returns the point at which that is over.
fn add_first_certificate(plan: &mut Builder<'_>, node: &Node) -> Point {
    let is_joining = plan.facts.is_first_run() && !node.is_master() && node.wait >= WaitFor::Registered;
    let token = node.spec.cluster.bootstrap_token.clone();
    // A hook may prepare the network or the kubelet's directory.
    if !is_joining || token.is_none() || !node.spec.hooks.is_empty() || !node.version.is_at_least(1, 19) {
        return Barrier::Mounted.into();
    }
    let mut api = access::api(node);
    api.tls.token = token;
    let name = StepName::task("first-certificate", "kubelet client certificate");
    plan.add(Phase::Kubelet, name, FirstCertificate { api, node: node.name.clone() })
        .after(Barrier::Mounted)
        .code(ExitCode::KubeletStart)
        .housekeeping()
        .point()
}

/// Whether the kubelet is held back while a reboot is pending, so that an agent takes on no work.
pub fn waits_for_reboot(node: &Node) -> bool {
    !node.is_master() && !node.spec.packages.never_reboot
}

fn files_named_by_flags(spec: &Spec) -> Vec<&str> {
    let mut files = Vec::new();
    for flag in FILE_FLAGS {
        // A kubelet that joins by token writes its own kubeconfig.
        if flag == "kubeconfig" && spec.asks_for_certificate() {
            continue;
        }
        if let Some(path) = spec.kubelet.flags.value(flag)
            && path.starts_with('/')
        {
            files.push(path);
        }
    }
    files
}

/// The hosts that a running kubelet needs.
fn hosts(node: &Node) -> Result<Vec<Host>> {
    let mut hosts = match config::pause_image(node.software()) {
        Some(image) => registries::for_image(&node.spec, &image),
        None => Vec::new(),
    };
    hosts.push(Host::new(url(&node.server)?.host(), "the API server"));
    for proxy in [&node.spec.proxy.http, &node.spec.proxy.https].into_iter().flatten() {
        hosts.push(Host::new(proxy.host(), "the proxy"));
    }
    Ok(hosts)
}
