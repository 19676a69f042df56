//! `etcd restore`: this master becomes a cluster of one, from a snapshot. The others then join it.

use std::path::{Path, PathBuf};

use nix::sys::statvfs::statvfs;

use super::outage::Rejoined;
use super::{outage, target};
use crate::command::load::{self, Inputs, Loaded, Purpose};
use crate::command::session::Session;
use crate::command::{CommandError, Confirm};
use crate::component::change::guards::encryption::require_readable_snapshot;
use crate::component::etcd::data::cluster_version;
use crate::component::etcd::integrity::{self, Verified};
use crate::component::etcd::joining::drop_in;
use crate::component::etcd::member::LocalMember;
use crate::component::etcd::outage::{Outage, Source, Work};
use crate::component::etcd::runner::Runner;
use crate::component::etcd::upgrade::data_version;
use crate::engine::options::RunOptions;
use crate::error::exit::ExitCode;
use crate::error::{Error, ErrorKind, Result, ResultExt};
use crate::facts;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::retry::reporter::Reporter;
use crate::secret::Url;
use crate::sys::abandonable;
use crate::sys::process::Command;

/// What etcd sets aside for the first file of a new log.
const LOG_SEGMENT: u64 = 64_000_000;

/// What `etcd restore` is asked to do.
pub struct Request<'a> {
    pub snapshot: &'a Path,
    /// The file is a copy of a database, and so has no checksum.
    pub is_copy: bool,
    /// Client URLs of members that the config may not list.
    pub peers: &'a [Url],
}

/// Makes `config` the saved one of a blank machine, once it has passed the checks of a first run. Nothing is started.
pub async fn save_config(session: &mut Session, config: PathBuf) -> Result<(), CommandError> {
    if facts::is_kubeadms(&session.root) {
        return Err(Error::input("kubeadm has built this node")
            .remedy("Omit --config; on this node, the restore uses kubeadm's files.")
            .into());
    }
    if facts::has_served(&session.root) {
        return Err(Error::input("this machine is a node already")
            .remedy("Omit --config; on this node, the restore uses the saved config.")
            .into());
    }
    let inputs = Inputs { config: Some(config), ..Inputs::default() };
    let Loaded { node, facts, mut plan, secrets, .. } =
        load::load(&inputs, Purpose::Change { replace_pki: false, wait: None })?;
    LocalMember::of(&node, &facts)?;
    plan.end_at(Barrier::Checked.into());
    Ok(session.run_part(plan, &secrets, RunOptions::default()).await?)
}

/// Restores a snapshot.
pub async fn restore(
    session: &mut Session,
    request: Request<'_>,
    confirm: Confirm<'_>,
) -> Result<Rejoined, CommandError> {
    let member = target::replaceable_member(&session.root)?;
    let path = request.snapshot.canonicalize().with_context(|| request.snapshot.display());
    let path = path.map_err(|error| error.code(ExitCode::Input).remedy("Check the snapshot's path."))?;
    let snapshot = usable_snapshot(session, &member, &path, request.is_copy).await?;
    let spec = load::installed_node(None)?.node.spec;
    let root = session.root.clone();
    session.run_with_deadline("snapshot", async |_| require_readable_snapshot(&root, &spec, &path).await).await?;
    let peers = target::with_other_masters(session, &member, request.peers, Some(&path)).await?;
    session.run_with_deadline("peers", async |_| member.require_no_quorum_elsewhere(&peers).await).await?;
    confirm(&format!(
        "The cluster will be restored from {}, with this master as its only etcd member. All changes since that \
         snapshot will be lost.",
        path.display()
    ))?;

    let source = Source::Snapshot { path: path.clone(), digest: snapshot.digest };
    let mut work = outage::plan(&member, source, &peers);
    let mut old_data = work.old_data.clone();
    if let Some(earlier) = Outage::load(&session.root)?.and_then(|outage| outage.work)
        && session.root.exists(&earlier.old_data)
    {
        // An earlier restore was killed between its two moves. This one may fail, and must not leave no data then.
        if matches!(earlier.source, Source::Snapshot { .. }) {
            swap(session, &member, &earlier).await?;
        }
        old_data = earlier.old_data;
    }
    unpack(session, &member, &mut work, &path, snapshot.length).await?;
    swap(session, &member, &work).await?;
    outage::end(session, &member, old_data).await
}

/// Checks that the file at `path` is whole, and that the installed etcd can start on it.
pub(super) async fn usable_snapshot(
    session: &mut Session,
    member: &LocalMember,
    path: &Path,
    is_copy: bool,
) -> Result<Verified> {
    let refused = |error: Error| error.or_code(ExitCode::Input);
    let owned = path.to_owned();
    let verify = async |_: &Reporter| abandonable(move || integrity::verify(&owned, is_copy)).await;
    let verified = session.run_with_deadline("snapshot", verify).await.map_err(refused)?;
    if cluster_version(path).is_none() {
        return Err(integrity::not_a_snapshot(path));
    }
    let version = data_version(&session.root, path);
    member.runner.require_fit(&session.root, &session.system, version.as_ref()).await.map_err(refused)?;
    Ok(verified)
}

/// Stops the member, and makes new data beside its own from the `snapshot` of this `length`.
pub(super) async fn unpack(
    session: &mut Session,
    member: &LocalMember,
    work: &mut Work,
    snapshot: &Path,
    length: u64,
) -> Result<(), CommandError> {
    let (root, system) = (session.root.clone(), session.system.clone());
    let staged = member.staging_directory();
    // What an earlier restore has unpacked is about to go, so no run may count on it.
    if let Some(mut earlier) = Outage::load(&session.root)?.and_then(|outage| outage.work)
        && matches!(earlier.source, Source::Snapshot { .. })
    {
        earlier.is_prepared = false;
        outage::note(&session.root, Some(&earlier))?;
    }
    if outage::is_disk_mounted(&session.root, member)? {
        make_room(member, length)?;
    }
    let run_tool = async |reporter: &Reporter| {
        // Again, for the disk may have been mounted only now.
        make_room(member, length)?;
        member.runner.unpack(&root, &system, snapshot, &staged, &member.sole_member_flags(), reporter).await?;
        system.run(&Command::new("sync").arg("--file-system").arg(&staged).slow()).await
    };
    let prepare = async |session: &mut Session| {
        let Err(mut error) = session.run_with_deadline("restore", run_tool).await else { return Ok(()) };
        let _ = std::fs::remove_dir_all(&staged);
        if error.kind != ErrorKind::Interrupted {
            error.remedy.get_or_insert("The old data is as it was. Try another snapshot.".into());
        }
        Err(error.or_code(ExitCode::EtcdConfig))
    };
    outage::begin(session, member, work, prepare).await
}

/// Removes what a restore that was cut short has unpacked, and fails unless a snapshot of this length then fits.
fn make_room(member: &LocalMember, length: u64) -> Result<()> {
    // If it stays, etcd's tool says so.
    let _ = std::fs::remove_dir_all(member.staging_directory());
    let directory = &member.config.data_directory;
    // A directory that is not there yet is looked at again once it is.
    let Ok(disk) = statvfs(directory) else { return Ok(()) };
    let free = disk.blocks_available().saturating_mul(disk.fragment_size());
    let needed = length + LOG_SEGMENT;
    if free >= needed {
        return Ok(());
    }
    let cause = format!(
        "the disk of {} has too little free space: the restore needs {} MiB, and {} MiB are free",
        directory.display(),
        needed.div_ceil(1 << 20),
        free >> 20
    );
    let remedy = "The old data is as it was. Free up space on that disk, for example by moving a member.before-* \
        directory elsewhere.";
    Err(Error::new(cause).code(ExitCode::EtcdConfig).remedy(remedy))
}

/// Puts the unpacked data in the place of the member's own, unless that has been done.
pub(super) async fn swap(session: &mut Session, member: &LocalMember, work: &Work) -> Result<()> {
    let staged = member.staging_directory();
    if session.root.exists(staged.join("member")) {
        // Something may have started it since the work was cut short.
        member.runner.stop(&session.root, &session.system, &member.config).await?;
        drop_in::remove(&session.root, &session.system).await?;
        outage::move_data_aside(session, member, work)?;
        member.take_data_from(&session.root, &staged)?;
        if let Source::Snapshot { path, .. } = &work.source {
            session.did(Phase::Etcd, "data", format!("restore from {}", path.display()));
        }
    }
    if let Runner::Pod(pod) = &member.runner
        && member.has_data(&session.root)
    {
        pod.start_again(&session.root, &session.system).await?;
    }
    outage::note(&session.root, None)
}
