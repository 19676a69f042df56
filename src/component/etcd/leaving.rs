//! The cluster's members as they are now, and the removal of one in a way that the rest keep their quorum.

use std::time::Duration;

use super::client::{Endpoint, Member, MemberStatus};
use super::member::{LocalMember, PEER_TIMEOUT, QuorumPeer, members_known_to, with_quorum};
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::secret::Url;

/// etcd changes no list within five seconds of a member's connecting, or while it has no leader.
const PATIENCE: Backoff = Backoff::STEADY.timeout(Duration::from_secs(60));

/// Every member, each with what it says of itself if it answers.
pub struct RollCall {
    /// The member that gave the list.
    pub source: Endpoint,
    /// That member is part of a quorum, so the list is the present one.
    pub has_quorum: bool,
    pub members: Vec<(Member, Option<MemberStatus>)>,
}

impl RollCall {
    /// Asks this master's own member, or else the others. One with a quorum is preferred.
    pub async fn take(own: &LocalMember, given: &[Url]) -> Result<Self> {
        let mut endpoints = vec![own.endpoint.clone()];
        let mut healthy = with_quorum(&endpoints).await;
        if healthy.is_empty() {
            let peers = own.peers(given).await;
            healthy = own.in_service(&peers).await;
            endpoints.extend(peers);
        }
        Self::ask(healthy, endpoints).await
    }

    /// Asks the members of an etcd that runs elsewhere.
    pub async fn take_at(endpoints: Vec<Endpoint>) -> Result<Self> {
        Self::ask(with_quorum(&endpoints).await, endpoints).await
    }

    async fn ask(healthy: Vec<QuorumPeer>, endpoints: Vec<Endpoint>) -> Result<Self> {
        let healthy = healthy.into_iter().map(|peer| (peer.endpoint, true));
        for (source, has_quorum) in healthy.chain(endpoints.into_iter().map(|endpoint| (endpoint, false))) {
            let mut members = members_known_to(&source).await?;
            members.sort_by(|one, other| one.title().cmp(other.title()));
            if !members.is_empty() {
                let answers = source.ask_each(&members, PEER_TIMEOUT).await;
                return Ok(Self { source, has_quorum, members: members.into_iter().zip(answers).collect() });
            }
        }
        Err(Error::new("no etcd member is responding").remedy("Run `nodeboot doctor` on the masters."))
    }

    /// The voters but `leaver`, and those of them that answer.
    fn voters_without(&self, leaver: &Member) -> (usize, Vec<&Member>) {
        let others =
            self.members.iter().filter(|(member, _)| !member.is_learner && member.peer_urls != leaver.peer_urls);
        (others.clone().count(), others.filter(|(_, status)| status.is_some()).map(|(member, _)| member).collect())
    }

    /// Fails unless the cluster can agree to lose `leaver`, and has a quorum without it.
    pub fn require_quorum_without(&self, leaver: &Member) -> Result<()> {
        let silent = self.members.iter().filter(|(_, status)| status.is_none()).map(|(member, _)| member.title());
        let silent = Vec::from_iter(silent).join(", ");
        if !self.has_quorum {
            return Err(Error::input(format!(
                "etcd has no quorum, so no member can be removed; not responding: {silent}"
            ))
            .remedy(
                "Bring the other masters back. If a majority of the masters is permanently lost, \
                 use `nodeboot etcd restore`.",
            ));
        }
        let (voters, answering) = self.voters_without(leaver);
        if answering.len() > voters / 2 {
            return Ok(());
        }
        let cause = format!(
            "without {}, only {} of the {voters} other members would be up, which leaves no quorum; not responding: \
             {silent}",
            leaver.title(),
            answering.len()
        );
        Err(Error::input(cause)
            .remedy("Repair the members that are not responding, or remove them with `nodeboot etcd remove-member`."))
    }

    /// Takes `leaver` out of the cluster, through a member that stays. It returns once that one has a quorum without it.
    pub async fn remove(&self, leaver: &Member, reporter: &Reporter) -> Result<()> {
        self.require_quorum_without(leaver)?;
        let (_, staying) = self.voters_without(leaver);
        let endpoint_of = |member: &Member| member.client_urls.first().map(|url| self.source.at(url));
        let Some((successor, stays)) = staying.iter().find_map(|member| Some((*member, endpoint_of(member)?))) else {
            return Err(Error::new("no other member serves clients"));
        };
        let is_leader = self.members.iter().any(|(member, status)| {
            member.peer_urls == leaver.peer_urls && status.as_ref().is_some_and(|status| status.is_leader)
        });
        if is_leader && let Some(leader) = endpoint_of(leaver) {
            // If this fails, the others hold an election.
            let _ = leader.connect()?.hand_over(successor).await;
        }
        let client = stays.connect()?;
        let attempt = || async {
            client.require_quorum().await?;
            if client.members().await?.iter().any(|member| member.id() == leaver.id()) {
                client.remove_member(leaver).await?;
                client.require_quorum().await?;
            }
            Ok(())
        };
        reporter.retry(PATIENCE, attempt).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::testing::{entry, local_member};

    /// Whether `m0` may leave a cluster whose members are up (`+`), down (`-`) or learners that are up (`l`).
    fn may_leave(states: &str) -> bool {
        let mut members = Vec::new();
        for (index, state) in states.chars().enumerate() {
            let mut member = entry(&format!("m{index}"), index);
            member.is_learner = state == 'l';
            members.push((member, (state != '-').then(MemberStatus::default)));
        }
        let roll = RollCall { source: local_member(1).endpoint, has_quorum: true, members };
        roll.require_quorum_without(&entry("m0", 0)).is_ok()
    }

    #[test]
    fn a_member_may_leave_only_if_most_of_the_other_voters_are_up() {
        for states in ["+++", "-++", "++", "++++-", "l+", "-+++-"] {
            assert!(may_leave(states), "{states}");
        }
        for states in ["++-", "+++--", "+", "+l", "++-l"] {
            assert!(!may_leave(states), "{states}");
        }
    }
}
