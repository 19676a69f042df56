//! What a master does for the cluster once its API server is up.

use std::path::Path;

use super::apply::{Addon, RoleLabel, annotation};
use super::built_in;
use crate::builder::Builder;
use crate::builder::locations::kubernetes_binary;
use crate::cloud::integration::Integration;
use crate::component::change::leftovers::made::Earlier;
use crate::component::control_plane::access::api;
use crate::component::discovery::revocation::Revocation;
use crate::component::runtime::registries;
use crate::engine::claim::Claim;
use crate::engine::step::StepName;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::facts::Facts;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::File;
use crate::resource::postponed::Postponement;
use crate::spec::node::Node;
use crate::spec::{Capability, WaitFor, paths};
use crate::sys::process::Command;

/// The add-on that has the lasting token.
const JOINING: &str = "joining";

/// kubectl with a master's rights, ready to take a verb.
pub fn kubectl(facts: &Facts, node: &Node) -> Command {
    let kubeconfig =
        if node.has(Capability::Kubeconfigs) { paths::ADMIN_KUBECONFIG } else { paths::KUBELET_KUBECONFIG };
    Command::new(kubernetes_binary(facts, "kubectl")).args(["--kubeconfig", kubeconfig, "--request-timeout=30s"])
}

/// When the steps that need the API server are left to a unit: whenever this run will not wait for it.
pub fn postponement(node: &Node) -> Postponement {
    match node.wait {
        WaitFor::None | WaitFor::Kubelet => Postponement::always(),
        WaitFor::Registered if !node.spec.packages.never_reboot => Postponement::if_reboot_is_pending(),
        WaitFor::Registered | WaitFor::Ready => Postponement::never(),
    }
}

/// Writes each add-on's manifest.
pub fn add_files(plan: &mut Builder<'_>, node: &Node, cloud: &Integration) -> Result<()> {
    for (name, text) in built_in::manifests(node, cloud, plan.facts)? {
        let file = File::new(Path::new(paths::ADDONS).join(format!("{name}.yaml")), text.clone())
            .holding(built_in::sensitivity(node, &name, plan.secrets));
        plan.file(Phase::ControlPlane, file).needs(registries::for_manifest(&node.spec, &text));
    }
    Ok(())
}

/// Applies each add-on, and gives the master its role label.
pub fn add_with_api(plan: &mut Builder<'_>, node: &Node, cloud: &Integration, later: &Postponement) -> Result<()> {
    let kubectl = kubectl(plan.facts, node);
    for (name, text) in built_in::manifests(node, cloud, plan.facts)? {
        let addon = Addon::new(api(node), &kubectl, &node.version, &node.name, &name, &text);
        let step = plan
            .add(Phase::ControlPlane, StepName::task_for("addon", &name, format!("add-on {name}")), later.allow(addon))
            .between(Barrier::ApiReady, Barrier::Proven)
            .asks_services()
            .code(ExitCode::Addons);
        if name == JOINING
            && let Some((id, _)) = node.spec.cluster.token_parts()
        {
            step.claims(Claim::BootstrapToken { id: id.into() });
        }
    }
    if node.has(Capability::BuiltInAddons) {
        let label = RoleLabel { api: api(node), node: node.name.clone() };
        plan.add(Phase::ControlPlane, StepName::task("role-label", "role label"), later.allow(label))
            .between(Barrier::ApiReady, Barrier::Proven)
            .asks_services()
            .code(ExitCode::KubernetesRunning);
    }
    Ok(())
}

/// Revokes each token that an earlier config has published and this one does not. It must follow [`add_with_api`].
///
/// It waits for the API server even in a run that waits for little else, for nothing would come back to it later.
pub fn add_revocations(plan: &mut Builder<'_>, node: &Node, earlier: &Earlier) {
    let own = plan.draft().claims();
    let has_addon = plan.owns(Path::new(paths::ADDONS).join(format!("{JOINING}.yaml")));
    for claim in earlier.keys().filter(|claim| !own.contains_key(claim)) {
        let Claim::BootstrapToken { id } = claim else { continue };
        let stale_note = if has_addon { None } else { Some(annotation(&node.name, JOINING)) };
        let revocation = Revocation { api: api(node), id: id.clone(), stale_note };
        plan.add(Phase::ControlPlane, StepName::task_for("revoke", id, format!("bootstrap token {id}")), revocation)
            .between(Barrier::Proven, Barrier::Tidied)
            .asks_services()
            .code(ExitCode::Addons);
    }
}

/// Adds the unit that takes over the steps which `later` has postponed.
pub fn add_unit(plan: &mut Builder<'_>, later: Postponement) {
    const UNIT: &str = "nodeboot-addons.service";
    let text = include_str!("../../../units/nodeboot-addons.service");
    plan.default_file(Phase::ControlPlane, File::new(paths::unit(UNIT), text));
    plan.add(Phase::ControlPlane, StepName::unit(UNIT), later.left_to(UNIT))
        .between(Barrier::Proven, Barrier::Tidied)
        .code(ExitCode::Addons);
}
