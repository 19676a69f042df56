//! The add-ons that aks-engine's scripts handle themselves, and the hand-over of the rest to its add-on manager.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::placeholders::{self, ACI_CONNECTOR};
use crate::builder::Builder;
use crate::component::addons::steps::kubectl;
use crate::component::pki;
use crate::engine::step::StepName;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::command::{RunCommands, SkipIf};
use crate::resource::entry::{Absent, Directory};
use crate::resource::file::{File, Wanted};
use crate::resource::postponed::Postponement;
use crate::retry::backoff::Backoff;
use crate::spec::node::Node;
use crate::spec::{FileSpec, paths};
use crate::x509::KeyType;

const MANAGER: &str = "/etc/kubernetes/manifests/kube-addon-manager.yaml";
const INIT: &str = "/etc/kubernetes/addons/init";
const RETRIES: Backoff = Backoff::GENTLE.timeout(Duration::from_secs(600));

fn addon(name: &str) -> PathBuf {
    Path::new(paths::ADDONS).join(name)
}

/// Whether this module writes that file of the input in its own time, or never.
pub fn writes(node: &Node, path: &Path) -> bool {
    let is_aci_connector = aci_connector(node).is_some_and(|file| file.path == path);
    node.is_master() && (path == Path::new(MANAGER) || path.starts_with(INIT) || is_aci_connector)
}

fn aci_connector(node: &Node) -> Option<&FileSpec> {
    ACI_CONNECTOR.iter().find_map(|name| node.spec.file(addon(name)))
}

/// Writes the ACI connector's manifest with a certificate that the master makes for it.
pub fn add_aci_connector(plan: &mut Builder<'_>, node: &Node) -> Result<()> {
    let Some(given) = aci_connector(node) else { return Ok(()) };
    if !node.is_master() {
        return Ok(());
    }
    let mut manifest = given.clone();
    placeholders::fill(node, &mut manifest)?;
    let text = manifest.text().into_owned();
    let files = ["cert", "key"].map(|part| Path::new(paths::CERTS).join(format!("aci-connector-{part}.pem")));
    let name = StepName::task("aci-connector-certificate", "ACI connector certificate");
    let (pair, made) =
        pki::steps::add_self_signed(plan, name, "virtualkubelet".into(), Vec::new(), KeyType::Rsa, files);
    let file = File::composed(&manifest.path, move |_, _| {
        let Some(pair) = pair.get() else { return Ok(Wanted::Unknown) };
        let [cert, key] = [pair.cert.pem(), pair.key.expose()].map(|pem| BASE64_STANDARD.encode(pem));
        Ok(Wanted::Content(text.replace("<cert>", &cert).replace("<key>", &key).into()))
    });
    plan.file(Phase::ControlPlane, file.private()).after(made);
    Ok(())
}

/// Adds a master's steps that need the API server. `later` says when they are left to a unit.
pub fn add_with_api(plan: &mut Builder<'_>, node: &Node, later: &Postponement) {
    if let Some(manager) = node.spec.file(MANAGER) {
        hand_over(plan, node, manager, later);
    }
    if node.spec.file(addon("azure-policy-deployment.yaml")).is_some() {
        exclude_from_azure_policy(plan, node, later);
    }
    let is_first_master = match node.etcd_member() {
        Some(member) => member.is_first,
        None => plan.facts.network.hostname.ends_with('0'),
    };
    if is_first_master && let Some(manifest) = node.spec.file(paths::script("cluster-init.yaml")) {
        let apply = kubectl(plan.facts, node).args(["apply", "-f"]).arg(&manifest.path);
        let apply = RunCommands::new("apply", [apply], SkipIf::once_for("cluster-init", &manifest.content.0));
        plan.add(
            Phase::ControlPlane,
            StepName::task("cluster-init", "cluster-init"),
            later.allow(apply.backoff(RETRIES)),
        )
        .between(Barrier::ApiReady, Barrier::Proven)
        .code(ExitCode::ClusterInit);
    }
}

/// Keeps the policy webhook away from the pods that it needs in order to run.
fn exclude_from_azure_policy(plan: &mut Builder<'_>, node: &Node, later: &Postponement) {
    let words = ["label", "--overwrite", "namespace", "kube-system", "control-plane=controller-manager"];
    let label = kubectl(plan.facts, node).args(words);
    let label = RunCommands::new("label kube-system", [label], SkipIf::Once("azure policy label".into()));
    let name = StepName::task("azure-policy-exclusion", "Azure Policy's exclusion");
    plan.add(Phase::ControlPlane, name, later.allow(label.backoff(RETRIES)))
        .between(Barrier::ApiReady, Barrier::Proven)
        .code(ExitCode::KubernetesRunning);
}

/// Applies the objects of `addons/init`, and only then writes the add-on manager's final manifest.
///
/// The manager must not see the add-ons before those objects exist, so the input points it at that directory first.
fn hand_over(plan: &mut Builder<'_>, node: &Node, manager: &FileSpec, later: &Postponement) {
    let manifest = manager.text().replace(INIT, paths::ADDONS);
    let init: Vec<_> = node.spec.files.iter().filter(|file| file.path.starts_with(INIT)).collect();
    let mut first: Vec<_> = init.iter().map(|file| file.text()).collect();
    if manager.text().contains(INIT)
        && let Some(policy) = node.spec.file(addon("pod-security-policy.yaml"))
    {
        first.push(policy.text());
    }
    // The manager warns every minute if this directory is missing.
    plan.default_file(Phase::ControlPlane, Directory::new("/etc/kubernetes/admission-controls"));
    plan.static_pods.push((MANAGER.into(), manifest.clone()));
    let file = File::new(MANAGER, manifest.clone()).mode(manager.mode.0);
    if first.is_empty() {
        plan.file(Phase::ControlPlane, file);
        return;
    }

    let apply = kubectl(plan.facts, node).args(["apply", "-f", "-"]).stdin(first.join("\n---\n"));
    let is_handed_over = SkipIf::when(move |root| root.text(MANAGER).is_some_and(|text| text == manifest.trim()));
    let apply = RunCommands::new("apply", [apply], is_handed_over).backoff(RETRIES);
    let applied = plan
        .add(Phase::ControlPlane, StepName::task("first-addons", "first add-ons"), later.allow(apply))
        .after(Barrier::ApiReady)
        .code(ExitCode::Addons)
        .point();
    let written = plan
        .add_path(Phase::ControlPlane, later.allow(file))
        .between(applied, Barrier::Proven)
        .code(ExitCode::Addons)
        .point();
    for file in init {
        plan.add_path(Phase::ControlPlane, later.allow(Absent(file.path.clone())))
            .between(written, Barrier::Proven)
            .code(ExitCode::Addons);
    }
}
