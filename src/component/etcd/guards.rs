//! The checks that keep a member from founding a second cluster, or from starting where it cannot work.

use std::net::IpAddr;
use std::time::Duration;

use super::access::{HAS_HAD_DATA_TEXT, is_not_admitted};
use super::etcdctl::Access;
use super::least_patch::{self, PatchIsRecent};
use super::version_guard::VersionFits;
use crate::builder::Builder;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::facts;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::{File, Wanted};
use crate::resource::guard::Guard;
use crate::resource::wait::Wait;
use crate::retry::backoff::Backoff;
use crate::spec::Bootstrap;
use crate::spec::node::EtcdMember;
use crate::spec::paths::ETCD_HAS_HAD_DATA;
use crate::sys::root::Root;

/// Whether the member is the whole cluster, and so needs nobody for a quorum.
pub fn is_alone(member: &EtcdMember) -> bool {
    member.cluster_size <= 1 && member.initial_cluster.len() <= 1 && !member.is_joining
}

/// Whether the member is told of fewer masters than there are.
///
/// `aks-engine upgrade` tells master 0 that it is alone, and relies on the old disk to say otherwise.
pub fn is_listed_apart(member: &EtcdMember) -> bool {
    member.initial_cluster.len() < member.cluster_size && !member.is_joining
}

/// Adds the checks of the address, the version and the data.
pub fn add(plan: &mut Builder<'_>, member: &EtcdMember, access: &Access) {
    if let Some(wanted) = member.address {
        let probe = move |_: &Root| require_address(wanted, facts::addresses().into_iter().map(|(_, ip)| ip).collect());
        let backoff = Backoff::POLL.timeout(Duration::from_secs(30));
        let address = Wait { backoff, ..Wait::until(format!("this machine has the address {wanted}"), probe) };
        plan.add(Phase::Preflight, StepName::task("etcd-address", "address"), address)
            .between(Barrier::Begun, Barrier::Probed)
            .code(ExitCode::EtcdConfig);
    }
    add_version_check(plan, member, access);
    add_witness(plan, member);
    if !member.is_joining {
        let member = member.clone();
        let guard = Wait::until("starting etcd will not create a second cluster", move |root: &Root| {
            refuse_second_cluster(root, &member)
        });
        plan.add(Phase::Etcd, StepName::task("etcd-membership", "etcd membership"), guard)
            .between(Barrier::Written, Barrier::Configured)
            .after(Barrier::Mounted)
            .code(ExitCode::EtcdConfig);
    }
}

/// Refuses an etcd that cannot read the data. It is not marked as a guard, for an undo must stop here too.
fn add_version_check(plan: &mut Builder<'_>, member: &EtcdMember, access: &Access) {
    let binary = access.directory.join("etcd");
    let probe = VersionFits { database: member.database(), named: member.named_version.clone(), binary };
    // `etcd restore` runs a few phases in order to replace the very data that would be refused.
    let phases = if plan.facts.is_maintenance { Vec::new() } else { Phase::all() };
    plan.add(Phase::Preflight, StepName::task("etcd-version", "etcd version"), Guard(probe))
        .between(Barrier::Begun, Barrier::Probed)
        .serves(phases)
        .code(ExitCode::EtcdConfig);
    if let Some(wanted) = member.named_version.clone().filter(|wanted| least_patch::before(wanted).is_some())
        && !plan.facts.is_maintenance
    {
        let probe = PatchIsRecent { wanted, database: member.database(), access: access.clone() };
        // A new VM has to mount its old disk first, and has no etcd of its own to replace.
        let (earlier, later) = if plan.facts.is_first_run() {
            (Barrier::Mounted, Barrier::Configured)
        } else {
            (Barrier::Begun, Barrier::Probed)
        };
        plan.add(Phase::Preflight, StepName::task("etcd-patch", "etcd's patch level"), Guard(probe))
            .between(earlier, later)
            .guard()
            .code(ExitCode::EtcdConfig);
    }
}

/// Fails transiently while the machine lacks the address, for DHCP may yet give it.
fn require_address(wanted: IpAddr, own: Vec<IpAddr>) -> Result<()> {
    if own.contains(&wanted) {
        return Ok(());
    }
    let own: Vec<_> = own.iter().filter(|ip| ip.is_ipv4() && !ip.is_loopback()).map(ToString::to_string).collect();
    Err(Error::new(format!("etcd is configured to listen on {wanted}, but this machine has {}", own.join(", ")))
        .remedy("Check that this input is meant for this master, and that its NIC has the right address.")
        .transient())
}

/// Notes on the OS disk that this member has had data, so that the loss of its own disk can be told.
fn add_witness(plan: &mut Builder<'_>, member: &EtcdMember) {
    if !plan.facts.is_first_run() && !plan.facts.history.has_saved_config {
        // aks-engine's scripts built this master, and left no such file. Its disk may be lost already.
        plan.add_path(Phase::Etcd, File::new(ETCD_HAS_HAD_DATA, HAS_HAD_DATA_TEXT))
            .between(Barrier::Probed, Barrier::Checked)
            .serves(Phase::all());
        return;
    }
    let log = member.log();
    let witness = File::composed(ETCD_HAS_HAD_DATA, move |root, _| {
        Ok(if root.list(&log).is_empty() { Wanted::Nothing } else { Wanted::Content(HAS_HAD_DATA_TEXT.into()) })
    });
    plan.add_path(Phase::Etcd, witness).between(Barrier::Proven, Barrier::Tidied);
}

/// Fails if the member has no data although its cluster exists.
fn refuse_second_cluster(root: &Root, member: &EtcdMember) -> Result<()> {
    const REJOIN: &str =
        "Attach this master's old etcd disk, or use `nodeboot etcd replace-member` or `nodeboot etcd restore`.";
    let refusal = |reason: &str| {
        Error::new(format!("the etcd disk holds no data, and {reason}; starting etcd would create a second cluster"))
    };
    if !root.list(member.log()).is_empty() {
        return Ok(());
    }
    if is_listed_apart(member) {
        let listed = member.initial_cluster.len();
        let reason = format!("the input lists only {listed} of the cluster's {} members", member.cluster_size);
        return Err(refusal(&reason).remedy(REJOIN));
    }
    if member.bootstrap == Bootstrap::Join && member.initial_cluster.len() <= 1 {
        let remedy = "List the cluster's other masters, or use `nodeboot etcd restore`. For a new cluster, add \
            `--set etcd.bootstrap=auto`.";
        return Err(refusal(
            "this master was added to an existing cluster, but its config does not list the other masters",
        )
        .remedy(remedy));
    }
    if root.exists(ETCD_HAS_HAD_DATA) && !is_not_admitted(root) {
        let remedy = format!("{REJOIN} To start with no data, delete {ETCD_HAS_HAD_DATA}.");
        return Err(refusal("this master has been in service before").remedy(remedy));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::testing;
    use crate::golden::machines::FakeMachine;

    const LOG: &str = "/data/member/wal/0.wal";

    /// A member that is told of `listed` of the cluster's `cluster_size` masters.
    fn member(listed: usize, cluster_size: usize) -> EtcdMember {
        EtcdMember { cluster_size, ..testing::member(listed) }
    }

    #[test]
    fn a_new_member_that_knows_all_its_peers_may_start_empty() {
        assert!(refuse_second_cluster(&FakeMachine::empty().root, &member(3, 3)).is_ok());
    }

    #[test]
    fn a_member_that_is_listed_apart_starts_only_on_its_data() {
        let error = refuse_second_cluster(&FakeMachine::empty().root, &member(1, 3)).unwrap_err();
        assert!(!error.is_transient() && error.cause.contains("1 of the cluster's 3"), "{error}");
        assert!(refuse_second_cluster(&FakeMachine::empty().with(LOG, "").root, &member(1, 3)).is_ok());
    }

    #[test]
    fn a_member_that_has_had_data_does_not_start_without_it() {
        let machine = FakeMachine::empty().with(ETCD_HAS_HAD_DATA, "");
        assert!(refuse_second_cluster(&machine.root, &member(1, 1)).is_err());
        assert!(refuse_second_cluster(&machine.with(LOG, "").root, &member(1, 1)).is_ok());
    }

    #[test]
    fn an_added_master_that_is_left_alone_in_its_list_founds_nothing() {
        let added = |listed| EtcdMember { bootstrap: Bootstrap::Join, ..member(listed, listed) };
        assert!(refuse_second_cluster(&FakeMachine::empty().root, &added(1)).is_err());
        assert!(refuse_second_cluster(&FakeMachine::empty().root, &added(3)).is_ok());
    }

    #[test]
    fn a_joining_member_is_neither_alone_nor_apart() {
        assert!(is_alone(&member(1, 1)) && !is_alone(&member(1, 3)));
        assert!(!is_alone(&EtcdMember { is_joining: true, ..member(1, 1) }));
        assert!(!is_listed_apart(&EtcdMember { is_joining: true, ..member(1, 3) }));
    }

    #[test]
    fn a_missing_address_is_waited_for_and_the_machines_own_are_named() {
        let own = vec!["127.0.0.1".parse().unwrap(), "10.0.0.6".parse().unwrap()];
        let error = require_address("10.0.0.5".parse().unwrap(), own.clone()).unwrap_err();
        assert!(error.is_transient() && error.cause.ends_with("has 10.0.0.6"), "{error}");
        assert!(require_address(own[1], own).is_ok());
    }
}
