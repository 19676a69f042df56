//! A master's leaving of etcd, which comes before anything else of a reset.

use crate::command::session::Session;
use crate::component::etcd::client::Member;
use crate::component::etcd::leaving::RollCall;
use crate::component::etcd::member::LocalMember;
use crate::error::exit::ExitCode;
use crate::error::{Error, ErrorKind, Result};
use crate::order::phase::Phase;
use crate::sys::root::Root;

/// What the member has to do about its cluster.
pub enum Departure {
    /// Nothing: it is the whole cluster, has never been in one, or is forced to go as it is.
    None,
    /// It leaves these members.
    Due(Box<(RollCall, Member)>),
    /// The cluster has removed it already.
    Done,
}

impl Departure {
    /// Finds that out. It fails if the reset would cost the others their quorum, or may do so, unless `is_forced`.
    pub async fn plan(session: &mut Session, member: &LocalMember, is_forced: bool) -> Result<Self> {
        let root = session.root.clone();
        match session.run_with_deadline("members", async |_| Self::of(&root, member).await).await {
            Err(error) if error.kind == ErrorKind::Input && is_forced => {
                session
                    .observer
                    .warned(&format!("{error}; resetting this master anyway, so it stays in etcd's member list"));
                Ok(Self::None)
            }
            Err(error) if error.kind == ErrorKind::Input => {
                let remedy = error.remedy.clone().unwrap_or_default();
                Err(error.remedy(format!("Nothing was changed. {remedy} To reset it anyway, add --force.")))
            }
            planned => planned,
        }
    }

    async fn of(root: &Root, own: &LocalMember) -> Result<Self> {
        if own.has_data_of_its_own(root) {
            return Ok(Self::None);
        }
        let roll = match RollCall::take(own, &[]).await {
            Ok(roll) => roll,
            Err(_) if !own.has_data(root) => return Ok(Self::None),
            Err(_) if own.config.cluster_size <= 1 && !own.knows_others(root) => return Ok(Self::None),
            Err(_) => {
                let error = Error::input("no etcd member answers, so this master cannot leave the cluster");
                return Err(error.remedy("Run `nodeboot doctor` on the masters."));
            }
        };
        match roll.members.iter().map(|(entry, _)| entry).find(|entry| own.is_own(entry)).cloned() {
            Some(_) if roll.members.len() == 1 => Ok(Self::None),
            Some(entry) => {
                roll.require_quorum_without(&entry)?;
                Ok(Self::Due(Box::new((roll, entry))))
            }
            None => Ok(Self::Done),
        }
    }

    /// Whether the member's data is of no cluster afterwards.
    pub fn ends_membership(&self) -> bool {
        !matches!(self, Self::None)
    }

    /// Leaves, if that is due.
    pub async fn perform(&self, session: &mut Session) -> Result<()> {
        let Self::Due(due) = self else { return Ok(()) };
        let (roll, entry) = &**due;
        let removed =
            session.run_with_deadline("membership", async |reporter| roll.remove(entry, reporter).await).await;
        removed.map_err(|error| error.or_code(ExitCode::EtcdConfig))?;
        session.did(Phase::Etcd, "membership", "leave the cluster");
        Ok(())
    }
}
