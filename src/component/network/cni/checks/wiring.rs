//! Each running pod, against the network that new pods get.

use async_trait::async_trait;

use super::range::OwnNetwork;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Outcome, ask};
use crate::component::network::cni::cures::{RestartPods, RestoreLeases, lies_outside, pod_names};
use crate::component::network::cni::host;
use crate::component::network::cni::records::{Lease, Results};
use crate::component::runtime::client::RuntimeAccess;
use crate::component::runtime::sandbox::Sandbox;
use crate::sys::root::Root;

/// Check `network.pods`: Running pods that are on another network, are detached from the bridge, share an IP address or
/// have lost their address leases.
pub struct PodWiring;

/// Why a pod is cut off.
#[derive(Clone, Copy, PartialEq)]
enum Stray {
    OtherNetwork,
    OffBridge,
    SharedAddress,
}

impl Stray {
    const ALL: [(Self, &str); 3] = [
        (Self::OtherNetwork, "on a network that this node no longer has"),
        (Self::OffBridge, "not connected to the bridge"),
        (Self::SharedAddress, "with an address that another pod has been given"),
    ];
}

/// What the machine shows of the network, after the sandboxes were listed.
struct Survey<'a> {
    root: &'a Root,
    network: &'a OwnNetwork,
    sandboxes: &'a [Sandbox],
    leases: Vec<Lease>,
    results: Results,
}

impl Survey<'_> {
    fn stray(&self, sandbox: &Sandbox) -> Option<Stray> {
        let OwnNetwork { config, ranges } = self.network;
        let subnets: Vec<_> = ranges.iter().map(|range| range.subnet).collect();
        let mut attachments = self.results.of(self.root, &sandbox.id);
        attachments.retain(|attachment| attachment.interface == "eth0");
        let is_elsewhere =
            !attachments.is_empty() && attachments.iter().all(|attachment| attachment.network != config.name);
        if is_elsewhere || (!subnets.is_empty() && lies_outside(sandbox, &subnets)) {
            return Some(Stray::OtherNetwork);
        }
        if let Some(bridge) = config.bridge() {
            let mut interfaces = attachments.iter().flat_map(|attachment| &attachment.host_interfaces);
            let is_loose =
                |interface: &String| interface.starts_with("veth") && !host::is_port(self.root, bridge, interface);
            if host::is_up(self.root, bridge).is_none() || interfaces.any(is_loose) {
                return Some(Stray::OffBridge);
            }
        }
        let is_anothers =
            |lease: &Lease| lease.holder != sandbox.id && self.sandboxes.iter().any(|other| other.id == lease.holder);
        let is_shared =
            self.leases.iter().any(|lease| sandbox.addresses.contains(&lease.address) && is_anothers(lease));
        is_shared.then_some(Stray::SharedAddress)
    }

    /// The leases that a sandbox should have, and that nobody has.
    fn lost_leases(&self, sandbox: &Sandbox) -> Vec<Lease> {
        let mut lost = Vec::new();
        for &address in &sandbox.addresses {
            if !self.network.ranges.is_empty() && !self.leases.iter().any(|lease| lease.address == address) {
                let path = self.network.config.lease_directory().join(address.to_string());
                lost.push(Lease { path, address, holder: sandbox.id.clone() });
            }
        }
        lost
    }
}

#[async_trait]
impl Check for PodWiring {
    fn id(&self) -> &'static str {
        "network.pods"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let network = OwnNetwork::find(cx).await?;
        let access = RuntimeAccess::of(cx.node()?);
        let runtime = access.client(&cx.root, &cx.system);
        let mut sandboxes = ask(runtime.networked_sandboxes()).await?;
        let directory = network.config.lease_directory();
        let leases = Lease::all(&cx.root, &directory);
        if access == RuntimeAccess::Docker {
            // Only its lease tells a sandbox's address. One with none may be starting or ending.
            for sandbox in &mut sandboxes {
                sandbox.addresses =
                    leases.iter().filter(|lease| lease.holder == sandbox.id).map(|lease| lease.address).collect();
            }
            sandboxes.retain(|sandbox| !sandbox.addresses.is_empty());
        }
        let survey = Survey {
            root: &cx.root,
            network: &network,
            sandboxes: &sandboxes,
            leases,
            results: Results::list(&cx.root),
        };
        let mut seen: Vec<_> = sandboxes.iter().map(|sandbox| (sandbox, survey.stray(sandbox))).collect();
        // containerd stops a sandbox before it takes its network down, so one that still runs was not ending.
        let now = ask(runtime.all_sandboxes()).await?;
        seen.retain(|(sandbox, _)| now.iter().any(|same| same.id == sandbox.id && same.is_running));

        let mut findings = Vec::new();
        for (kind, state) in Stray::ALL {
            let strays = seen.iter().filter(|(_, stray)| *stray == Some(kind));
            let sandboxes: Vec<_> = strays.map(|(sandbox, _)| (*sandbox).clone()).collect();
            if !sandboxes.is_empty() {
                let fault = Finding::fault(Layer::Runtime, "pods", format!("{state}: {}", pod_names(&sandboxes)));
                findings.push(fault.cure(Cure::treat(RestartPods { sandboxes, runtime: access.clone() })));
            }
        }
        let others = seen.iter().filter(|(_, stray)| stray.is_none());
        let leases: Vec<_> = others.flat_map(|(sandbox, _)| survey.lost_leases(sandbox)).collect();
        if let Some(first) = leases.first() {
            let problem =
                format!("has no lease for {}, so a new pod may get the address of a running pod", first.address);
            let fault = Finding::fault(Layer::Runtime, directory.display(), problem);
            findings.push(fault.cure(Cure::treat(RestoreLeases { directory, leases })));
        }
        Ok(findings)
    }
}
