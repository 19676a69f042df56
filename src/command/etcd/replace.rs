//! `etcd replace-member`: this master leaves its cluster and joins it again with no data.

use super::outage::Rejoined;
use super::{outage, target};
use crate::command::session::Session;
use crate::command::{CommandError, Confirm};
use crate::component::etcd::client::Endpoint;
use crate::component::etcd::joining::enrol::{Enrolment, no_learners};
use crate::component::etcd::member::LocalMember;
use crate::component::etcd::outage::{Outage, Source, Work};
use crate::component::etcd::runner::Runner;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::order::phase::Phase;
use crate::retry::reporter::Reporter;
use crate::secret::Url;

/// Replaces this master's member. `peers` are client URLs of members that the config may not list.
pub async fn replace(session: &mut Session, peers: &[Url], confirm: Confirm<'_>) -> Result<Rejoined, CommandError> {
    let member = target::replaceable_member(&session.root)?;
    let peers = &target::with_other_masters(session, &member, peers, None).await?;
    let peer = find_peer(session, &member, peers).await?;
    let name = &member.config.name;
    confirm(&format!("{name} will leave the cluster at {}, and rejoin it with an empty data directory.", peer.url))?;

    let mut work = outage::plan(&member, Source::Cluster, peers);
    let earlier = Outage::load(&session.root)?.and_then(|outage| outage.work);
    if let Some(earlier) = earlier.filter(|earlier| session.root.exists(&earlier.old_data)) {
        work.old_data = earlier.old_data;
    }
    rejoin(session, &member, &peer, &mut work).await?;
    outage::end(session, &member, work.old_data).await
}

/// A member to join through.
pub(super) async fn find_peer(session: &mut Session, member: &LocalMember, peers: &[Url]) -> Result<Endpoint> {
    let (root, system) = (session.root.clone(), session.system.clone());
    let find = async |_: &Reporter| {
        let peer = member.healthy_peer(&root, peers).await?;
        // A unit's version may yet change, for its programs are installed only later.
        if let Runner::Pod(_) = member.runner {
            let version = peer.connect()?.cluster_version().await?;
            if !version.is_at_least(3, 4) {
                return Err(no_learners());
            }
            member.runner.require_fit(&root, &system, Some(&version)).await?;
        }
        Ok(peer)
    };
    session.run_with_deadline("peers", find).await.map_err(|error| error.or_code(ExitCode::EtcdConfig))
}

/// Moves the member's data aside, and has it join the cluster of `peer` anew. It can be repeated from any point.
pub(super) async fn rejoin(
    session: &mut Session,
    member: &LocalMember,
    peer: &Endpoint,
    work: &mut Work,
) -> Result<(), CommandError> {
    outage::begin(session, member, work, async |_| Ok(())).await?;
    outage::move_data_aside(session, member, work)?;
    complete(session, member, vec![peer.clone()]).await
}

/// Has the member join through `peers`, or finish doing so.
pub(super) async fn complete(
    session: &mut Session,
    member: &LocalMember,
    peers: Vec<Endpoint>,
) -> Result<(), CommandError> {
    let (root, system) = (session.root.clone(), session.system.clone());
    let mut enrolment = Enrolment::new(member, &root, &system, peers);
    enrolment.replaces_namesake = true;
    session.run_with_deadline("membership", async |reporter| enrolment.complete(reporter).await).await?;
    session.did(Phase::Etcd, "membership", "add this master as a new member");
    Ok(outage::note(&session.root, None)?)
}
