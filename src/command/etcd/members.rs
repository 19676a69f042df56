//! `etcd members` and `etcd remove-member`.

use serde::Serialize;

use super::target::{self, Target};
use crate::command::session::{Session, require_root};
use crate::command::{CommandError, Confirm};
use crate::component::etcd::client::{Endpoint, Member, MemberStatus, hexadecimal};
use crate::component::etcd::leaving::RollCall;
use crate::component::etcd::member::LocalMember;
use crate::component::etcd::runner::Runner;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::order::phase::Phase;
use crate::secret::Url;

/// The cluster's members.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Members {
    pub cluster_id: Option<String>,
    pub has_quorum: bool,
    pub members: Vec<Listed>,
}

/// One member, as it is listed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub id: String,
    /// Empty for one that has never started.
    pub name: String,
    pub state: State,
    /// Its release, if it answers.
    pub version: Option<String>,
    pub peer_urls: Vec<String>,
    pub client_urls: Vec<String>,
}

/// How a member is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Leader,
    Follower,
    Learner,
    /// It was added, and has never been part of a quorum.
    Unstarted,
    /// It does not answer.
    Silent,
}

fn state(member: &Member, status: Option<&MemberStatus>) -> State {
    match status {
        None if member.has_served() => State::Silent,
        None => State::Unstarted,
        Some(_) if member.is_learner => State::Learner,
        Some(status) if status.is_leader => State::Leader,
        Some(_) => State::Follower,
    }
}

async fn roll_call(session: &mut Session, own: &LocalMember, given: &[Url]) -> Result<RollCall, CommandError> {
    let peers = target::with_other_masters(session, own, given, None).await?;
    let roll = session.run_with_deadline("members", async |_| RollCall::take(own, &peers).await).await;
    Ok(roll.map_err(|error| error.or_code(ExitCode::EtcdRunning))?)
}

async fn external_roll_call(session: &mut Session, mut servers: Vec<Endpoint>, given: &[Url]) -> Result<RollCall> {
    if let Some(first) = servers.first().cloned() {
        servers.extend(given.iter().map(|url| first.at(url.expose().as_str())));
    }
    let roll = session.run_with_deadline("members", async |_| RollCall::take_at(servers).await).await;
    roll.map_err(|error| {
        error
            .or_code(ExitCode::EtcdRunning)
            .remedy("Check the etcd servers listed in the --etcd-servers flag of the API server.")
    })
}

/// Lists the members. `peers` are client URLs of members that the config may not list.
pub async fn list(session: &mut Session, peers: &[Url]) -> Result<Members, CommandError> {
    require_root()?;
    let RollCall { has_quorum, members, .. } = match target::find()? {
        Target::Local(own) => roll_call(session, &own, peers).await?,
        Target::External(servers) => external_roll_call(session, servers, peers).await?,
    };
    let cluster_id = members.iter().find_map(|(_, status)| Some(hexadecimal(&status.as_ref()?.cluster_id)));
    let listed = |(member, status): (Member, Option<MemberStatus>)| Listed {
        id: member.id(),
        state: state(&member, status.as_ref()),
        version: status.map(|status| status.version),
        name: member.name,
        peer_urls: member.peer_urls,
        client_urls: member.client_urls,
    };
    Ok(Members { cluster_id, has_quorum, members: members.into_iter().map(listed).collect() })
}

/// Removes a member that is gone, given its name, id or peer URL, and lists those that are left.
pub async fn remove(
    session: &mut Session,
    name: &str,
    peers: &[Url],
    confirm: Confirm<'_>,
) -> Result<Members, CommandError> {
    let own = target::local_member()?;
    let roll = roll_call(session, &own, peers).await?;
    let reset = match own.runner {
        Runner::Unit(_) => "nodeboot reset",
        Runner::Pod(_) => "kubeadm reset",
    };
    let leaver = find_gone(&roll, name, reset)?;
    roll.require_quorum_without(leaver)?;
    confirm(&format!(
        "{} will be removed from the etcd cluster. It can never rejoin with its current data.",
        leaver.title()
    ))?;
    let removed = session.run_with_deadline("membership", async |reporter| roll.remove(leaver, reporter).await).await;
    removed.map_err(|error| error.or_code(ExitCode::EtcdConfig))?;
    session.did(Phase::Etcd, "membership", format!("remove {}", leaver.title()));
    list(session, peers).await
}

/// `reset` is the command with which a master that is still there leaves.
fn find_gone<'a>(roll: &'a RollCall, name: &str, reset: &str) -> Result<&'a Member> {
    let is_meant = |member: &Member| {
        member.title().eq_ignore_ascii_case(name)
            || member.id() == name
            || member.peer_urls.iter().any(|url| url == name)
    };
    let Some((member, status)) = roll.members.iter().find(|(member, _)| is_meant(member)) else {
        let titles: Vec<_> = roll.members.iter().map(|(member, _)| member.title()).collect();
        return Err(Error::input(format!("etcd has no member {name:?}"))
            .remedy(format!("The members are: {}.", titles.join(", "))));
    };
    if status.is_some() && !member.is_learner {
        let error = Error::input(format!("{} is not gone: it answers", member.title()));
        return Err(error.remedy(format!("Run `{reset}` on that master instead, which removes it from etcd.")));
    }
    Ok(member)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::testing::{self, entry};

    #[test]
    fn only_a_member_that_does_not_answer_is_removed_and_one_with_no_name_goes_by_its_url() {
        let members =
            vec![(entry("m0", 0), Some(MemberStatus::default())), (entry("m1", 1), None), (entry("", 2), None)];
        let roll = RollCall { source: testing::local_member(1).endpoint, has_quorum: true, members };
        let find = |name| find_gone(&roll, name, "reset");
        assert!(find("M1").is_ok() && find("https://192.0.2.2:2380").is_ok());
        assert_eq!(find("m0").unwrap_err().cause, "m0 is not gone: it answers");
        assert_eq!(find("").unwrap_err().remedy.unwrap(), "The members are: m0, m1, https://192.0.2.2:2380.");
        let states = roll.members.iter().map(|(member, status)| state(member, status.as_ref()));
        assert_eq!(Vec::from_iter(states), [State::Follower, State::Silent, State::Unstarted]);
    }
}
