//! The steps that keep an empty member from starting until it is known whether it founds a cluster or joins one.

use std::net::SocketAddr;

use async_trait::async_trait;

use super::beacon::Beacon;
use super::enrol::Enrolment;
use super::survey::Verdict;
use super::{drop_in, survey};
use crate::builder::Builder;
use crate::component::etcd::access::{NOT_ADMITTED_TEXT, is_not_admitted};
use crate::component::etcd::member::{LocalMember, PEER_TIMEOUT};
use crate::engine::context::Context;
use crate::engine::plan::Point;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::fetch::http::HttpConfig;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::retry::backoff::Backoff;
use crate::secret::Url;
use crate::spec::node::Node;
use crate::spec::paths::ETCD_HAS_HAD_DATA;
use crate::sys::root::{Attributes, Root};
use crate::x509::KeyPair;

/// Adds the steps, and returns the point after which the member may be started with its own flags.
pub fn add(plan: &mut Builder<'_>, node: &Node, member: &LocalMember) -> Point {
    let has_peers = member.config.initial_cluster.len() > 1;
    let identity = node.spec.pki.etcd_peer.clone().filter(|_| has_peers);
    let bar = StartBar { member: member.clone(), is_wanted: identity.is_some() };
    plan.add(Phase::Etcd, StepName::task("etcd-start-bar", "bar on an empty etcd"), bar)
        .between(Barrier::Written, Barrier::Configured)
        .after(Barrier::Mounted)
        .housekeeping()
        .code(ExitCode::EtcdConfig);
    let Some(identity) = identity else { return Barrier::Enabled.into() };
    let admission = Admission { member: member.clone(), identity };
    plan.add(Phase::Etcd, StepName::task("etcd-admission", "place in etcd's cluster"), admission)
        .after(Barrier::Enabled)
        .code(ExitCode::EtcdConfig)
        .point()
}

/// The marker that keeps systemd from starting the empty member by itself, as it would after a reboot.
struct StartBar {
    member: LocalMember,
    /// The member has peers to ask. One that is alone loses what a run with a longer list has left.
    is_wanted: bool,
}

#[async_trait]
impl Resource for StartBar {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if self.member.has_data(&cx.root) {
            Ok(Status::Current)
        } else if self.is_wanted {
            Ok(Status::current_if(cx.root.exists(ETCD_HAS_HAD_DATA), ChangeKind::Prepare, "set"))
        } else {
            Ok(Status::current_if(!is_not_admitted(&cx.root), ChangeKind::Prepare, "lift"))
        }
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if self.is_wanted {
            return cx.root.write(ETCD_HAS_HAD_DATA.as_ref(), Attributes::mode(0o644), NOT_ADMITTED_TEXT.as_bytes());
        }
        drop_in::remove(&cx.root, &cx.system).await?;
        lift_bar(&cx.root)
    }
}

fn lift_bar(root: &Root) -> Result<()> {
    if is_not_admitted(root) { root.remove(ETCD_HAS_HAD_DATA.as_ref()) } else { Ok(()) }
}

/// The decision to found or to join, and the joining.
struct Admission {
    member: LocalMember,
    /// The member's peer certificate, which the others ask for.
    identity: KeyPair,
}

impl Admission {
    async fn ask_the_others(&self, cx: &Context) -> Result<Verdict> {
        let own = &self.member.config;
        let tls = HttpConfig { identity: Some(self.identity.clone()), ..self.member.endpoint.tls.clone() };
        let client = tls.direct_client(PEER_TIMEOUT)?;
        let beacon = Beacon::open(self.peer_address()?, &self.identity, &survey::list_digest(own)).await?;
        let ask = || async { survey::decide(own, &survey::ask_all(&client, own).await) };
        beacon.during(cx.reporter.retry(Backoff::POLL, ask)).await
    }

    fn peer_address(&self) -> Result<SocketAddr> {
        let urls = self.member.config.flags.value("listen-peer-urls").unwrap_or_default();
        let address = urls.split(',').find_map(|url| url.split_once("://")?.1.trim_end_matches('/').parse().ok());
        address.ok_or_else(|| Error::input("etcd's --listen-peer-urls has no address with a port"))
    }
}

#[async_trait]
impl Resource for Admission {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if cx.root.exists(drop_in::PATH) {
            return Ok(Status::differs(ChangeKind::Other, "finish joining the other masters"));
        }
        let has_data = self.member.has_data(&cx.root);
        Ok(Status::current_if(
            has_data,
            ChangeKind::Prepare,
            "contact the other masters, then join their cluster or create a new one",
        ))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let mut known: Vec<Url> = Vec::new();
        if !cx.root.exists(drop_in::PATH) {
            match self.ask_the_others(cx).await? {
                Verdict::Found => return lift_bar(&cx.root),
                Verdict::Join(urls) => known.extend(urls.iter().filter_map(|url| url.parse::<Url>().ok())),
            }
        }
        let peers = self.member.peers(&known).await;
        Enrolment::new(&self.member, &cx.root, &cx.system, peers).complete(&cx.reporter).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::access::HAS_HAD_DATA_TEXT;
    use crate::component::etcd::testing::local_member;
    use crate::engine::fixture::Fixture;

    #[tokio::test]
    async fn the_bar_goes_when_the_master_is_to_be_alone_after_all_but_the_mark_of_lost_data_stays() {
        let machine = Fixture::new();
        let bar = |is_wanted| StartBar { member: local_member(3), is_wanted };
        machine.converge(&bar(true)).await.unwrap();
        assert!(is_not_admitted(&machine.cx.root));
        machine.converge(&bar(false)).await.unwrap();
        assert_eq!(machine.read(ETCD_HAS_HAD_DATA), None);

        machine.write(ETCD_HAS_HAD_DATA, HAS_HAD_DATA_TEXT);
        assert_eq!((machine.pending(&bar(true)).await, machine.pending(&bar(false)).await), (None, None));
    }
}
