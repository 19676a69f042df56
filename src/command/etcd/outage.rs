//! What `restore` and `replace-member` share: the member stops, gets other data, and the node comes back.
//!
//! Each stage is noted before it begins, so that [`resume`](super::resume) can go on from wherever a kill came.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::Serialize;

use crate::command::load::Loaded;
use crate::command::session::Session;
use crate::command::{CommandError, saved};
use crate::component::etcd::member::LocalMember;
use crate::component::etcd::outage::{Outage, Source, Work};
use crate::component::etcd::runner::Runner;
use crate::component::etcd::static_pod::tools;
use crate::component::kubelet::unit::KUBELET;
use crate::engine::options::RunOptions;
use crate::engine::record::Record;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::storage::mount::mounted_at;
use crate::secret::Url;
use crate::spec::WaitFor;
use crate::sys::root::Root;

/// The phases that give a member all that it needs in order to start.
const PREREQUISITES: [Phase; 6] =
    [Phase::Accounts, Phase::Files, Phase::Disks, Phase::Artifacts, Phase::Pki, Phase::Etcd];

/// The run that brought a master back, with where its old data is.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rejoined {
    #[serde(flatten)]
    pub run: Record,
    pub old_data: Option<PathBuf>,
}

/// The work of giving `member` the data from `source`, before any of it is done.
pub fn plan(member: &LocalMember, source: Source, peers: &[Url]) -> Work {
    let peers = peers.iter().map(|url| url.expose().to_string()).collect();
    Work { source, peers, old_data: member.place_for_old_data(), stopped: None, is_prepared: false, had_data: false }
}

/// Stores how far the work has come, or with `None` that no more is to be done. Restarts that are owed stay so.
pub fn note(root: &Root, work: Option<&Work>) -> Result<()> {
    let owed_before = Outage::load(root)?.is_some_and(|earlier| earlier.owes_restarts);
    Outage { work: work.cloned(), owes_restarts: owed_before || work.is_some_and(|work| work.is_prepared) }.save(root)
}

/// Stops the member, has all there that it needs in order to start, and then runs `prepare`.
///
/// The data is untouched so far. So if any of that fails, the work is given up and the member runs as it did.
pub async fn begin(
    session: &mut Session,
    member: &LocalMember,
    work: &mut Work,
    prepare: impl AsyncFnOnce(&mut Session) -> Result<()>,
) -> Result<(), CommandError> {
    let (root, system) = (session.root.clone(), session.system.clone());
    match &member.runner {
        Runner::Unit(_) => run_until(session, Barrier::Fetched, &[Phase::Artifacts]).await?,
        Runner::Pod(pod) => {
            // What would keep the node from being brought back is refused now.
            saved::load(&root, None)?;
            let fetched = session.run_with_deadline("image", async |_| tools::fetch(pod, &root, &system).await).await;
            fetched.map_err(|error| error.or_code(ExitCode::EtcdConfig))?;
        }
    }
    let was_running = member.runner.is_running(&root, &system).await?;
    note(&session.root, Some(work))?;
    let prepared = match stop(session, member, work).await {
        Ok(()) => prepare(session).await.map_err(CommandError::from),
        failed => failed,
    };
    if prepared.is_err() {
        // If the note stays, the next run finds that the member has run since, and gives the work up too.
        let _ = note(&session.root, None);
        if was_running {
            member.runner.start_again(&root, &system).await?;
        } else if let Runner::Pod(_) = member.runner {
            system.systemd.start(KUBELET).await?;
        }
        return prepared;
    }
    work.is_prepared = true;
    work.had_data = session.root.exists(member.data());
    Ok(note(&session.root, Some(work))?)
}

/// Stops the member, and gives it its disk, be it a new one, and its files.
async fn stop(session: &mut Session, member: &LocalMember, work: &mut Work) -> Result<(), CommandError> {
    let (root, system) = (session.root.clone(), session.system.clone());
    session.run_with_deadline("etcd", async |_| member.runner.stop(&root, &system, &member.config).await).await?;
    work.stopped = Some(SystemTime::now());
    note(&session.root, Some(work))?;
    if let Runner::Unit(_) = member.runner {
        run_until(session, Barrier::Written, &PREREQUISITES).await?;
    }
    Ok(member.runner.prepare_data_directory(&root, &member.config)?)
}

/// Whether the member's data can be seen, for it is on the OS disk or its own disk is mounted.
pub fn is_disk_mounted(root: &Root, member: &LocalMember) -> Result<bool> {
    let Some(mount) = &member.config.mount else { return Ok(true) };
    Ok(mounted_at(root, mount)?.is_some())
}

/// Runs these phases of the saved config's plan, as far as `end`.
pub async fn run_until(session: &mut Session, end: Barrier, phases: &[Phase]) -> Result<(), CommandError> {
    let Loaded { mut plan, secrets, .. } = saved::load(&session.root, None)?;
    plan.end_at(end.into());
    let options = RunOptions { is_thorough: true, backs_up_all: true, ..RunOptions::only(phases) };
    Ok(session.run_part(plan, &secrets, options).await?)
}

/// Moves the member's data aside, if it has any, and tells the operator where to.
pub fn move_data_aside(session: &Session, member: &LocalMember, work: &Work) -> Result<()> {
    // If the old data is aside already, this is what a start of the member has made since.
    let aside = if session.root.exists(&work.old_data) { member.place_for_old_data() } else { work.old_data.clone() };
    if session.root.exists(member.data()) {
        session.root.rename(&member.data(), &aside)?;
        session.did(Phase::Etcd, "old data", format!("move to {}", aside.display()));
    }
    Ok(())
}

/// Brings the node back, with the restarts that the note says are owed.
pub async fn end(session: &mut Session, member: &LocalMember, old_data: PathBuf) -> Result<Rejoined, CommandError> {
    // Whether a node of kubeadm's is Ready is up to a network add-on, which it may never have had.
    let wait = matches!(member.runner, Runner::Pod(_)).then_some(WaitFor::Registered);
    let run = saved::follow(session, RunOptions::default(), wait).await?;
    Ok(Rejoined { run, old_data: Some(old_data).filter(|path| session.root.exists(path)) })
}
