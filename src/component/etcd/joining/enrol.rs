//! A master's way into a cluster that exists. Each step follows from the list of members, so it goes on from any point.

use std::sync::OnceLock;
use std::time::Duration;

use super::{drop_in, trial};
use crate::component::etcd::client::{Endpoint, EtcdClient, Member};
use crate::component::etcd::member::{LocalMember, PEER_TIMEOUT, members_known_to, with_quorum};
use crate::component::etcd::runner::{MemberWatchdog, Runner};
use crate::component::etcd::unit::ETCD;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::sys::root::Root;
use crate::sys::system::System;

/// How long no other master may add itself after this one has set out to. From then on the list of members holds them up.
const TURN: Duration = Duration::from_secs(15);

/// One master's joining.
pub struct Enrolment<'a> {
    member: &'a LocalMember,
    root: &'a Root,
    system: &'a System,
    /// The members to join through.
    peers: Vec<Endpoint>,
    /// An entry with this member's name and another address is its own old one.
    pub replaces_namesake: bool,
    has_passed_trial: OnceLock<()>,
    /// Set once etcd has been started as a member.
    watchdog: OnceLock<MemberWatchdog>,
}

/// What a master with no data does next.
#[derive(Debug)]
enum Next<'a> {
    /// Take out the entry that stands for data which it no longer has.
    Remove(&'a Member),
    Add,
    Start,
}

fn not_yet(reason: impl Into<String>) -> Error {
    Error::new(reason).transient()
}

/// The refusal to add a static pod's member as a voter at once, which would stop the cluster if it could not start.
pub fn no_learners() -> Error {
    Error::input(
        "this cluster's etcd is older than 3.4 and does not support learners, so this master's etcd pod cannot join \
         safely",
    )
    .remedy("Run `kubeadm reset` and `kubeadm join --control-plane` on this master instead.")
}

impl<'a> Enrolment<'a> {
    /// The joining of `member` through any of `peers`.
    pub fn new(member: &'a LocalMember, root: &'a Root, system: &'a System, peers: Vec<Endpoint>) -> Self {
        Self {
            member,
            root,
            system,
            peers,
            replaces_namesake: false,
            has_passed_trial: OnceLock::new(),
            watchdog: OnceLock::new(),
        }
    }

    /// Goes on until the member has its vote and is part of a quorum.
    pub async fn complete(&self, reporter: &Reporter) -> Result<()> {
        reporter.retry(Backoff::POLL, || self.advance()).await.map_err(|error| error.or_code(ExitCode::EtcdConfig))?;
        self.member.runner.end_joining(self.root, self.system).await
    }

    async fn advance(&self) -> Result<()> {
        if self.member.has_data(self.root) {
            return self.finish().await;
        }
        let (peer, members) = self.ask_for_members().await?;
        // etcd may have started by itself meanwhile, and then the entry is not an old one.
        if self.member.has_data(self.root) {
            return self.finish().await;
        }
        let client = peer.connect()?;
        match next(self.member, &members, self.replaces_namesake)? {
            Next::Remove(old) => {
                self.require_others_well(&peer, &members).await?;
                client.remove_member(old).await?;
                Err(not_yet("this master's old member has been removed"))
            }
            Next::Add => {
                self.require_others_well(&peer, &members).await?;
                self.add(&client, &members).await?;
                Err(not_yet("this master has been added to the etcd cluster"))
            }
            Next::Start => {
                let watchdog = self.start(&members).await?;
                watchdog.screen(self.root, self.system, Err(not_yet("etcd is starting"))).await
            }
        }
    }

    /// The members, from a peer that has a quorum if any does. There is none while an added voter has yet to start.
    async fn ask_for_members(&self) -> Result<(Endpoint, Vec<Member>)> {
        let healthy = with_quorum(&self.peers).await.into_iter().map(|peer| peer.endpoint);
        for peer in healthy.chain(self.peers.iter().cloned()) {
            let members = members_known_to(&peer).await?;
            if !members.is_empty() {
                return Ok((peer, members));
            }
        }
        let urls: Vec<_> = self.peers.iter().map(|peer| peer.url.as_str()).collect();
        Err(not_yet(format!("the etcd cluster that this master should join does not answer at {}", urls.join(", ")))
            .remedy("Run `nodeboot doctor` on the other masters."))
    }

    /// Fails while another member is down or is still joining, for this one would then put the quorum at risk.
    async fn require_others_well(&self, peer: &Endpoint, members: &[Member]) -> Result<()> {
        let others: Vec<_> = members.iter().filter(|entry| !self.member.is_own(entry)).cloned().collect();
        for (other, status) in others.iter().zip(peer.ask_each(&others, PEER_TIMEOUT).await) {
            let title = other.title();
            let remedy = format!(
                "Finish setting up that master or repair it, or run `nodeboot etcd remove-member {title}` on another \
                 master."
            );
            let is_configured = self.member.config.initial_cluster.iter().any(|listed| listed.name == other.name);
            if other.is_learner && is_configured && status.is_some() {
                // Its own run may have been killed.
                let _ = peer.connect()?.promote(other).await;
            }
            if other.is_learner || !other.has_served() {
                return Err(not_yet(format!("{title} is still joining, and masters join one at a time")).remedy(remedy));
            }
            if status.is_none() {
                return Err(not_yet(format!("the member {title} does not answer")).remedy(remedy));
            }
        }
        Ok(())
    }

    async fn add(&self, peer: &EtcdClient, members: &[Member]) -> Result<()> {
        let own = &self.member.config;
        let version = peer.cluster_version().await?;
        let runner = &self.member.runner;
        runner.require_fit(self.root, self.system, Some(&version)).await?;
        let has_learners = version.is_at_least(3, 4);
        if !has_learners && self.has_passed_trial.get().is_none() {
            let Runner::Unit(access) = runner else { return Err(no_learners()) };
            trial::run(self.root, self.system, own, access).await?;
            self.has_passed_trial.get_or_init(|| ());
        }
        let turn = peer.take_turn("join", &own.name, TURN).await?;
        if peer.members().await?.len() != members.len() {
            return Err(not_yet("etcd's member list is changing"));
        }
        if let Runner::Unit(_) = runner {
            drop_in::write(self.root, self.system, own, members).await?;
        }
        if has_learners {
            peer.add_learner(&own.peer_urls).await?;
            return peer.end_turn(&turn).await;
        }
        // It exits until it is listed, and systemd starts it again. So a kill after the next line harms nobody.
        self.system.systemd.start(ETCD).await?;
        peer.add_member(&own.peer_urls).await
    }

    /// Starts etcd as one of `members`, unless it runs, and returns the watch on it.
    async fn start(&self, members: &[Member]) -> Result<&MemberWatchdog> {
        if let Some(watchdog) = self.watchdog.get() {
            return Ok(watchdog);
        }
        let LocalMember { config, runner, .. } = self.member;
        let watchdog = runner.start_joining(self.root, self.system, config, members).await?;
        Ok(self.watchdog.get_or_init(|| watchdog))
    }

    /// Has a member that has data get its vote.
    async fn finish(&self) -> Result<()> {
        // Its data has the list of members by now.
        let watchdog = self.start(&[]).await?;
        let vote = async {
            let own = self.member.endpoint.connect_for(PEER_TIMEOUT)?;
            let status = own.status().await?;
            if self.member.runner.restart_as_usual(self.root, self.system).await? {
                return Err(not_yet("etcd is starting with its usual flags"));
            }
            if status.is_learner {
                let (peer, members) = self.ask_for_members().await?;
                if let Some(learner) = members.iter().find(|entry| entry.is_learner && self.member.is_own(entry)) {
                    peer.connect()?.promote(learner).await?;
                }
            }
            own.require_quorum().await
        };
        watchdog.screen(self.root, self.system, vote.await).await
    }
}

fn next<'a>(own: &LocalMember, members: &'a [Member], replaces_namesake: bool) -> Result<Next<'a>> {
    let Some(entry) = members.iter().find(|entry| own.is_own(entry)) else { return Ok(Next::Add) };
    // This machine has that address, so no other can be running that member.
    let has_own_address = entry.peer_urls.iter().any(|url| own.config.peer_urls.contains(url));
    if has_own_address && !entry.has_served() {
        return Ok(Next::Start);
    }
    if has_own_address || replaces_namesake {
        return Ok(Next::Remove(entry));
    }
    let Member { name, peer_urls, .. } = entry;
    Err(Error::new(format!("the etcd cluster already has a member named {name}, at {}", peer_urls.join(", ")))
        .remedy(format!("If that machine is gone, run `nodeboot etcd remove-member {name}` on another master.")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::testing::{entry, local_member};

    #[test]
    fn a_master_is_added_once_and_takes_the_place_of_its_own_lost_member() {
        let own = local_member(3);
        assert!(matches!(next(&own, &[entry("m1", 1)], false), Ok(Next::Add)));
        assert!(matches!(next(&own, &[entry("m1", 1), entry("", 0)], false), Ok(Next::Start)));
        assert!(
            matches!(next(&own, &[entry("m1", 1), entry("old", 0)], false), Ok(Next::Remove(old)) if old.name == "old")
        );
    }

    #[test]
    fn a_namesake_at_another_address_is_removed_only_on_request() {
        let members = [entry("m1", 1), entry("m0", 9)];
        assert!(!next(&local_member(3), &members, false).unwrap_err().is_transient());
        assert!(matches!(next(&local_member(3), &members, true), Ok(Next::Remove(_))));
    }
}
