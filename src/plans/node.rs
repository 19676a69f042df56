//! The plan of a master or an agent.

use super::software;
use crate::builder::Builder;
use crate::cloud;
use crate::cloud::integration::Integration;
use crate::compat::aks_engine;
use crate::component::change::leftovers;
use crate::component::change::leftovers::made::Earlier;
use crate::component::change::{drain, guards, labels, upgrade};
use crate::component::control_plane::kube_proxy;
use crate::component::network::{cni, firewall, ports, routes};
use crate::component::pki::front_proxy::AgreementMode;
use crate::component::proof::ready;
use crate::component::{
    addons, check, control_plane, drop_ins, etcd, hardware, input_files, kubelet, os, pki, runtime, timers, watch,
};
use crate::engine::plan::Plan;
use crate::error::{Error, Result};
use crate::facts::Facts;
use crate::resource::postponed::Postponement;
use crate::secret::Redactor;
use crate::spec::Spec;
use crate::spec::node::Node;

/// The steps that make the machine this node. `given` is the spec to save, without its defaults. Of the
/// `earlier` claims, the plan takes away those that it does not make itself.
///
/// The order of the calls does not order the steps. It decides who owns a path: the first to add it.
pub fn plan(given: &Spec, original: &Node, facts: &Facts, secrets: &Redactor, earlier: &Earlier) -> Result<Plan> {
    let node = &aks_engine::adapt(original, facts)?;
    let cloud = &cloud::node::integration(&node.spec, facts);
    let mut builder = software::builder(&node.spec, facts, secrets);
    let plan = &mut builder;

    plan.earlier_paths = earlier.keys().filter_map(|claim| claim.path().map(Into::into)).collect();

    os::preflight::add(plan, node);
    os::accounts::add(plan, node);
    input_files::add(plan, node)?;
    let kubernetes = software::add(plan, node.software(), cloud)?;
    hardware::add(plan, &node.spec)?;
    os::disks::add(plan, &node.spec);
    pki::steps::add(plan, node);
    pki::kubeconfig::add(plan, node)?;
    pki::tokens::add(plan, node, cloud);
    cloud::node::add_steps(plan, node)?;
    aks_engine::add_steps(plan, original)?;
    os::kernel::add(plan, node);
    os::services::add(plan, node);
    os::hardening::add(plan, &node.spec.system);
    os::network::add(plan, &node.spec.network);
    cni::steps::add(plan, node, cloud)?;
    let runtime_started = runtime::steps::add(plan, node, cloud)?;
    etcd::steps::add(plan, node)?;
    let kubelet_hold = upgrade::kubelet_hold(facts, node);
    kubelet::steps::add(plan, node, kubelet_hold.as_ref())?;
    control_plane::steps::add(plan, node, cloud)?;
    if node.is_master() {
        let later = addons::steps::postponement(node);
        addons::steps::add_files(plan, node, cloud)?;
        add_with_api(plan, original, cloud, &later)?;
        addons::steps::add_revocations(plan, node, earlier);
        addons::steps::add_unit(plan, later);
        timers::steps::add(plan, node)?;
    }
    firewall::steps::add(plan, node);
    routes::steps::add(plan, node, cloud);
    watch::steps::add(plan, node);
    // It compares the static pods, so they must be in the plan by now.
    guards::add(plan, node);
    cni::steps::add_refusal(plan, node, earlier);
    check::preflight::add(plan, node, "ports", &ports::checks::HeldPorts);
    check::preflight::add(plan, node, "others' units and drop-ins", &drop_ins::checks::ForeignSettings);
    check::preflight::add(plan, node, "others' manifests", &kubelet::checks::manifests::StrayManifests);
    runtime::pull::add(plan, node, kube_proxy::daemon_set_image(node));
    ready::add(plan, node, runtime_started);
    os::finish::add(plan, &node.spec.packages);
    labels::add(plan, node, given);
    upgrade::add(plan, node, &kubernetes, kubelet_hold.as_ref());
    drain::add(plan, node);

    // These need every other step to be in the plan.
    // Until a reload, systemd forgets a unit as soon as it ends, and an input's one-shot unit would be run again.
    if facts.is_first_run() && node.spec.units.is_empty() {
        plan.reload_later();
    }
    plan.add_enabling();
    os::hooks::add(plan, node);
    leftovers::steps::add(plan, node, earlier);
    os::preflight::save_config(plan, given);
    builder.finish()
}

/// A part of a master's plan that is run by itself.
#[derive(Clone, Copy)]
pub enum SubPlan {
    /// The front-proxy certificates, for `certs renew` and for aks-engine's `rotate-certs`.
    FrontProxy(AgreementMode),
    /// What a run that did not wait for the API server left to do.
    Addons,
}

/// The steps of one part alone.
pub fn sub_plan(part: SubPlan, node: &Node, facts: &Facts, secrets: &Redactor) -> Result<Plan> {
    let cloud = &cloud::node::integration(&node.spec, facts);
    let mut plan = software::builder(&node.spec, facts, secrets);
    match part {
        SubPlan::FrontProxy(mode) => {
            let master = node.master().ok_or_else(|| Error::input("this node has no access to etcd"))?;
            pki::steps::add_front_proxy(&mut plan, node, master, mode);
        }
        SubPlan::Addons => add_with_api(&mut plan, node, cloud, &Postponement::never())?,
    }
    plan.finish()
}

/// The steps that take away what is in `earlier`, and no others.
pub fn removal(earlier: &Earlier, node: &Node, facts: &Facts, secrets: &Redactor) -> Result<Plan> {
    let mut plan = software::builder(&node.spec, facts, secrets);
    leftovers::steps::add(&mut plan, node, earlier);
    plan.finish()
}

fn add_with_api(plan: &mut Builder<'_>, node: &Node, cloud: &Integration, later: &Postponement) -> Result<()> {
    aks_engine::addons::add_with_api(plan, node, later);
    addons::steps::add_with_api(plan, node, cloud, later)
}
