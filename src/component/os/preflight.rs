//! What must be true of the machine before anything is changed, and the saving of the config.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use super::warnings::{PreflightWarnings, departures};
use crate::builder::Builder;
use crate::builder::locations::url;
use crate::component::change::guards::partial::UnlessOnlyChecked;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::stored::Stored;
use crate::resource::wait::Wait;
use crate::retry::backoff::Backoff;
use crate::spec::node::Node;
use crate::spec::{Spec, document};
use crate::sys::root::Root;
use crate::sys::store::state;

/// Adds the wait for the clock, and the warnings about the machine.
pub fn add(plan: &mut Builder<'_>, node: &Node) {
    let mut valid_from = node.ca.not_before;
    if let Some(client) = &node.spec.pki.client {
        valid_from = valid_from.max(client.cert.not_before);
    }
    let probe = move |_: &Root| require_begun(valid_from, SystemTime::now());
    let backoff = Backoff::POLL.timeout(Duration::from_secs(300));
    let clock = Wait { backoff, ..Wait::until("the time is past the certificates' NotBefore", probe) };
    plan.add(Phase::Preflight, StepName::task("clock", "clock"), clock)
        .between(Barrier::Begun, Barrier::Probed)
        .code(ExitCode::KubernetesRunning);

    let warnings = PreflightWarnings {
        resolver: node.spec.kubelet.setting("resolv-conf", "resolvConf"),
        departures: departures(node, plan.facts),
        own_address: node.etcd_member().and_then(|member| member.address),
        peers: etcd_peer_addresses(node),
    };
    plan.add(
        Phase::Preflight,
        StepName::task("warnings", "surroundings"),
        Wait::until("DNS, free space and routes have been checked", warnings),
    )
    .between(Barrier::Begun, Barrier::Probed);
}

/// Fails transiently while the clock is before the certificates' NotBefore, for time sync may yet correct it.
fn require_begun(valid_from: SystemTime, now: SystemTime) -> Result<()> {
    if now >= valid_from {
        return Ok(());
    }
    let [from, now] = [valid_from, now].map(humantime::format_rfc3339_seconds);
    Err(Error::new(format!(
        "the cluster's certificates are not valid before {from} (NotBefore), but this machine's time is {now}"
    ))
    .remedy("Correct the clock or fix time synchronization, then run `nodeboot apply`.")
    .transient())
}

fn etcd_peer_addresses(node: &Node) -> Vec<IpAddr> {
    let Some(member) = node.etcd_member() else { return Vec::new() };
    member.initial_cluster.iter().filter_map(|peer| url(&peer.url).ok()?.hostname().parse().ok()).collect()
}

/// Adds the step that saves the config. Every other step must be in the plan by now.
///
/// A first run saves it before any change, so that a plain `nodeboot apply` can finish a run that was killed. A node in
/// service keeps its config until every download is verified, so that `repair` never follows one that cannot be had.
pub fn save_config(plan: &mut Builder<'_>, given: &Spec) {
    let saved = UnlessOnlyChecked(Stored { name: state::CONFIG, document: document::with_secrets(given) });
    let step =
        plan.add(Phase::Preflight, StepName::task("save-config", "saved config"), saved).serves(Phase::all()).point();
    let barrier = if plan.facts.is_first_run() { Barrier::Checked } else { Barrier::Fetched };
    plan.draft().make_last_before(step, barrier.into());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_behind_the_certificates_is_waited_for() {
        let valid_from = SystemTime::UNIX_EPOCH + Duration::from_secs(86_400);
        let error = require_begun(valid_from, SystemTime::UNIX_EPOCH).unwrap_err();
        assert!(error.is_transient() && error.cause.contains("1970-01-02") && error.cause.contains("1970-01-01"));
        assert!(require_begun(valid_from, valid_from).is_ok());
    }
}
