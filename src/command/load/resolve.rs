//! The third stage: what follows from a spec, its cloud and the machine.

use super::purpose::Purpose;
use crate::component::change::leftovers::made::{Made, Origin};
use crate::component::etcd::upgrade::data_version;
use crate::engine::claim::Claim;
use crate::engine::record::{Outcome, Record};
use crate::facts::{Facts, NodeQuery};
use crate::spec::Capability;
use crate::spec::{Spec, defaults};
use crate::sys::root::Root;
use crate::sys::system::System;
use crate::{cloud, facts};

/// Gathers the facts that a plan for `purpose` may rest on.
pub fn facts(root: &Root, purpose: Purpose, given: &Spec) -> Facts {
    let is_maintenance = matches!(purpose, Purpose::Maintenance { .. });
    let earlier = if is_maintenance { hostname_at_last_run(root) } else { None };
    let hostname = given.node.hostname.clone().or(earlier).unwrap_or_else(facts::hostname);
    if !purpose.is_for_this_machine() {
        return Facts::of_blank_vm(root, hostname);
    }
    let query = NodeQuery { hostname, admin_user: given.node.admin_user.as_deref(), is_maintenance };
    let mut facts = Facts::of_node(root, &System::real(), query);
    follow_address(root, given, &mut facts);
    facts
}

/// Has the facts describe the interface with the node's address, which on a machine with several may not be the first.
///
/// Its MTU is the one from before `network.mtu`, to which it returns when that setting goes or is undone.
pub fn follow_address(root: &Root, given: &Spec, facts: &mut Facts) {
    if given.has(Capability::InterfaceSettings)
        && let Some(address) = given.node.ip.or(facts.network.address)
    {
        facts.network.follow(root, address);
    }
    let interface = &mut facts.network.interface;
    let claim = Claim::Mtu { interface: interface.name.clone() };
    if !given.has(Capability::InterfaceSettings) || given.network.mtu.is_some() {
        // No plan rests on it then, and the run itself may change it.
        interface.mtu = None;
    } else if let Some(Origin::Found(mtu)) = Made::load(root).unwrap_or_default().origin_of(&claim) {
        interface.mtu = mtu.trim().parse().ok();
    }
}

/// The host name that a node in service was last run with.
///
/// Maintenance keeps to it. Under a new name the node would be another one, with another pod range and no pods.
fn hostname_at_last_run(root: &Root) -> Option<String> {
    let run = Record::load(root).ok()??;
    // A change that was cut short or has failed may have had a name that the saved config does not give.
    let is_settled = match &run.failure {
        Some(failure) => run.outcome == Outcome::Failed && failure.undo.is_none(),
        None => run.outcome == Outcome::Succeeded,
    };
    Some(run.node).filter(|name| is_settled && !name.is_empty() && facts::is_provisioned(root))
}

/// Notes the version of etcd's data on a machine that has yet to get its etcd, so that none is upgraded unasked.
pub fn note_etcd_data(root: &Root, facts: &Facts, spec: &mut Spec) {
    let Some(etcd) = &mut spec.etcd else { return };
    let has_own_etcd = !facts.is_first_run() && root.exists(facts.os.binary_directory("/usr/bin").join("etcd"));
    if etcd.version.is_none() && !has_own_etcd {
        etcd.data_version = data_version(root, &etcd.data_dir().join("member/snap/db"));
    }
}

/// A spec with its clouds' defaults, and then the general ones.
pub fn with_defaults(given: &Spec, facts: &Facts) -> Spec {
    let mut spec = given.clone();
    for cloud in cloud::configured(given) {
        cloud.set_defaults(&mut spec, facts);
    }
    defaults::complete(&spec, facts)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{APPLY, Machine};
    use super::*;
    use crate::engine::record::{Undo, UndoOutcome};
    use crate::error::Error;
    use crate::facts::PROVISIONED_MARKER;
    use crate::spec::paths;

    const EARLIER: &str = "an-earlier-name";

    fn keeps_name(purpose: Purpose, end: impl FnOnce(&mut Record)) -> bool {
        let machine = Machine::new();
        machine.write(PROVISIONED_MARKER, "");
        machine.write(paths::BOOTSTRAP_KUBECONFIG, "");
        let mut run = Record::begin(EARLIER, Vec::new());
        end(&mut run);
        run.save(&machine.root).unwrap();
        facts(&machine.root, purpose, &Spec::default()).network.hostname == EARLIER
    }

    #[test]
    fn only_maintenance_keeps_the_last_runs_host_name_and_not_that_of_a_change_that_came_to_nothing() {
        let maintenance = Purpose::Maintenance { wait: None };
        let fail = |run: &mut Record| run.fail(Error::new("no").into());
        assert!(keeps_name(maintenance, |run| run.outcome = Outcome::Succeeded));
        assert!(keeps_name(maintenance, fail));
        assert!(!keeps_name(APPLY, |run| run.outcome = Outcome::Succeeded));
        assert!(!keeps_name(maintenance, |run| run.outcome = Outcome::Running));
        assert!(!keeps_name(maintenance, |run| {
            fail(run);
            run.failure.as_mut().unwrap().undo = Some(Undo::new(UndoOutcome::Succeeded, 1));
        }));
    }
}
