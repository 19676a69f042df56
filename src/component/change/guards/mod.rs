//! The refusals of a change that the node could not survive. They come before anything is touched.
//!
//! Each compares the config with what is installed, or with etcd's data. `docs/guards.md` has the rules.

mod addresses;
mod cluster_skew;
mod data_place;
pub mod encryption;
mod installed;
mod keyring;
mod node_network;
pub mod partial;
mod ranges;
mod skew;

use self::cluster_skew::{AgentSkew, NewMasterSkew};
use self::data_place::DataStays;
use self::encryption::DataDecrypts;
use self::installed::PodChange;
use self::node_network::NodeNetwork;
use self::partial::VersionsAreFetched;
use self::ranges::RangesFit;
use self::skew::MasterSkew;
use crate::builder::Builder;
use crate::builder::locations::kubernetes_binary;
use crate::component::control_plane::access;
use crate::engine::step::StepName;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::guard::Guard;
use crate::resource::wait::{Probe, Wait};
use crate::spec::node::Node;
use crate::spec::{Addon, Capability, WaitFor, paths};

/// When a guard runs: its phase, and the barriers around it.
type Time = (Phase, Barrier, Barrier);

/// Before anything is changed or saved.
const AT_FIRST: Time = (Phase::Preflight, Barrier::Begun, Barrier::Probed);

/// Adds every guard that this node needs.
pub fn add(plan: &mut Builder<'_>, node: &Node) {
    add_version_guard(plan, node);
    // What differs from the node's own saved config is damage, which a repair is there to undo.
    if plan.facts.is_maintenance {
        return;
    }
    if !plan.facts.is_first_run() {
        let name = StepName::task("partial-run", "selected phases");
        add_guard(plan, AT_FIRST, name, VersionsAreFetched::of(node, plan.facts));
        add_guard(plan, AT_FIRST, StepName::task("node-network", "the pods' network"), NodeNetwork::of(node));
    }
    if let Some(member) = node.etcd_member() {
        let name = StepName::task("etcd-data-place", "place of etcd's data");
        add_guard(plan, AT_FIRST, name, DataStays::of(&node.spec, member));
    }
    if node.is_master() {
        add_data_guards(plan, node);
    }
}

fn add_guard(plan: &mut Builder<'_>, (phase, earlier, later): Time, name: StepName, probe: impl Probe + 'static) {
    plan.add(phase, name, Guard(probe)).between(earlier, later).guard();
}

fn add_version_guard(plan: &mut Builder<'_>, node: &Node) {
    if node.spec.kubernetes.allow_any_version {
        return;
    }
    let name = StepName::task("kubernetes-version", "Kubernetes version");
    let kubelet = kubernetes_binary(plan.facts, "kubelet");
    if node.is_master() {
        let is_given = node.spec.file(paths::manifest("kube-apiserver")).is_some();
        let probe = MasterSkew {
            kubelet,
            wanted: node.version.clone(),
            api_server: PodChange::of(plan, "kube-apiserver"),
            manifest_phase: if is_given { Phase::Files } else { Phase::ControlPlane },
            log: node.etcd_member().map(|member| member.log()),
            is_maintenance: plan.facts.is_maintenance,
        };
        add_guard(plan, AT_FIRST, name, probe);
        if plan.facts.is_first_run()
            && node.wait >= WaitFor::Registered
            && let Some(probe) = NewMasterSkew::of(node)
        {
            // It only warns, so no service waits for masters that do not answer.
            let name = StepName::task("other-masters", "other masters");
            plan.add(Phase::Ready, name, Wait::until("their version has been checked", probe))
                .between(Barrier::KubeletStarted, Barrier::Proven);
        }
    } else if !plan.facts.is_first_run() && !plan.facts.is_maintenance {
        add_guard(plan, AT_FIRST, name, AgentSkew { kubelet, wanted: node.version.clone(), api: access::api(node) });
    }
}

/// Adds the guards that read etcd's data.
fn add_data_guards(plan: &mut Builder<'_>, node: &Node) {
    let time = time_of_data(plan, node);
    let database = node.etcd_member().map(|member| member.database());
    if let Some(database) = database.clone() {
        let probe = DataDecrypts::of(&node.spec, database, PodChange::of(plan, "kube-apiserver"));
        add_guard(plan, time, StepName::task("encryption-key", "encryption key"), probe);
    }
    let has_own_dns = node.has(Capability::BuiltInAddons)
        && matches!(node.spec.addons.get("coredns"), None | Some(Addon::Switch(true)));
    let probe = RangesFit {
        api_server: PodChange::of(plan, "kube-apiserver"),
        controller_manager: PodChange::of(plan, "kube-controller-manager"),
        dns_service: if has_own_dns { node.spec.network.dns_ip() } else { None },
        database,
    };
    add_guard(plan, time, StepName::task("ranges", "address ranges"), probe);
}

/// The first time at which etcd's data can be read. A new VM has to mount its old disk for that.
fn time_of_data(plan: &Builder<'_>, node: &Node) -> Time {
    let Some(mount) = node.etcd_member().and_then(|member| member.mount.as_ref()) else { return AT_FIRST };
    if !plan.facts.is_first_run() || plan.facts.os.mount_points.contains(mount) {
        AT_FIRST
    } else if node.spec.disks.iter().any(|disk| disk.mount_point.as_ref() == Some(mount)) {
        // No key is written before this, since an installed one would win over the right config's.
        (Phase::Disks, Barrier::DataDisksMounted, Barrier::Packaged)
    } else {
        (Phase::Etcd, Barrier::Mounted, Barrier::Configured)
    }
}
