//! The node's side of the pod network.

use serde_json::json;

use super::azure;
use super::checks::ForeignConfigs;
use super::setup::Setup;
use crate::builder::{Builder, template};
use crate::cloud::integration::Integration;
use crate::component::change::leftovers::made::Earlier;
use crate::component::check::preflight;
use crate::engine::claim::Claim;
use crate::engine::step::StepName;
use crate::error::Result;
use crate::facts::REBOOT_MARKER;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::entry::Marker;
use crate::resource::file::File;
use crate::spec::node::Node;
use crate::spec::runtime_file::CNI_TEMPLATE;
use crate::spec::{Capability, NetworkPlugin, RuntimeName};

const ETHERNET_MTU: u32 = 1500;
/// The names that the pods' bridge has in our CNI config and kubenet's, and in most others.
pub const BRIDGES: [&str; 2] = ["cbr0", "cni0"];

/// Adds the CNI config of the node's plugin.
pub fn add(plan: &mut Builder<'_>, node: &Node, cloud: &Integration) -> Result<()> {
    let network = &node.spec.network;
    match network.plugin {
        NetworkPlugin::Azure => azure::add(plan, network, cloud),
        NetworkPlugin::Kubenet if has_bridge(node) && node.spec.runtime.name == RuntimeName::Containerd => {
            // containerd makes the real config of it, once the node has its range.
            let own = plan.facts.network.interface.mtu.filter(|_| node.has(Capability::InterfaceSettings));
            let mtu = network.mtu.or(own).or(cloud.mtu).unwrap_or(ETHERNET_MTU);
            let text = template::render(include_str!("../../../../assets/bridge.conflist"), json!({"mtu": mtu}))?;
            plan.default_file(Phase::Network, File::new(CNI_TEMPLATE, text));
        }
        NetworkPlugin::Cilium if plan.facts.is_first_run() => {
            // cilium's BPF mount is meant to be there from boot.
            plan.add(Phase::Network, StepName::path(REBOOT_MARKER), Marker(REBOOT_MARKER.into()))
                .between(Barrier::Written, Barrier::Configured);
        }
        _ => {}
    }
    Ok(())
}

/// Refuses a run behind another network's config, unless the run itself may take that away.
pub fn add_refusal(plan: &mut Builder<'_>, node: &Node, earlier: &Earlier) {
    let Some(setup) = Setup::of(node) else { return };
    let mut claimed = earlier.keys().filter_map(Claim::path);
    if !claimed.any(|path| path.starts_with(&setup.directory) && !plan.owns(path)) {
        preflight::add(plan, node, "CNI configs", &ForeignConfigs);
    }
}

/// Whether nodeboot has set up a bridge for the node's pods.
pub fn has_bridge(node: &Node) -> bool {
    node.has(Capability::PodNetwork) && node.spec.network.is_bridged()
}

/// Whether nodes keep their own routes to each other's pods, for there is no cloud to do it.
pub fn keeps_own_routes(node: &Node, cloud: &Integration) -> bool {
    has_bridge(node) && !cloud.has_provider()
}
