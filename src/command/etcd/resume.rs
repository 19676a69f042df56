//! Finishes the work on etcd's data of a `restore` or `replace-member` that was killed.
//!
//! The restarts that follow are left to the caller's own run, so that a saved config which does not work cannot stand in
//! the way of the run that is to correct it.

use std::path::Path;

use super::{outage, replace, restore, target};
use crate::command::CommandError;
use crate::command::session::Session;
use crate::component::etcd::member::LocalMember;
use crate::component::etcd::outage::{Outage, Source, Work};
use crate::component::etcd::runner::Runner;
use crate::error::{Error, Result};
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::secret::Url;
use crate::sys::root::Root;

/// Gives the member the data that an interrupted command was to give it, if there is such a command.
///
/// Work that cannot be finished is a warning. It is given up if the old data is still in place.
pub async fn finish(session: &mut Session) -> Result<(), CommandError> {
    let Some(mut work) = Outage::load(&session.root)?.and_then(|outage| outage.work) else { return Ok(()) };
    let command = work.source.command();
    session.observer.warned(&format!("`{command}` was interrupted, so this run resumes it first"));
    let member = match member_with_disk(session).await {
        Ok(member) => member,
        Err(error) => return warn_or_stop(session, error, &format!("`{command}` cannot be finished yet")),
    };
    let Err(error) = go_on(session, &member, &mut work).await else { return Ok(()) };
    // A failure before the data is touched drops the note, but here that is decided below.
    outage::note(&session.root, Some(&work))?;
    if has_old_data_in_place(&session.root, &member, &work) {
        warn_or_stop(session, error, &format!("`{command}` is given up, and etcd keeps the data that it had"))?;
        let _ = std::fs::remove_dir_all(member.staging_directory());
        outage::note(&session.root, None)?;
        // The caller's run starts a unit, but knows nothing of a manifest that is moved aside.
        if let Runner::Pod(pod) = &member.runner
            && let Err(error) = pod.start_again(&session.root, &session.system).await
        {
            return warn_or_stop(session, error.into(), "etcd cannot be started yet");
        }
        return Ok(());
    }
    warn_or_stop(session, error, &format!("`{command}` cannot be finished yet"))
}

/// Makes a warning of `error`, unless it is a signal or the deadline.
fn warn_or_stop(session: &Session, error: CommandError, consequence: &str) -> Result<(), CommandError> {
    if matches!(&error, CommandError::Error(error) if error.kind.is_stop()) {
        return Err(error);
    }
    session.observer.warned(&format!("{consequence}: {error}"));
    Ok(())
}

/// The member, with its disk mounted. Only that shows how far the work had come.
async fn member_with_disk(session: &mut Session) -> Result<LocalMember, CommandError> {
    let member = target::replaceable_member(&session.root)?;
    if !outage::is_disk_mounted(&session.root, &member)? {
        outage::run_until(session, Barrier::Written, &[Phase::Accounts, Phase::Disks]).await?;
    }
    Ok(member)
}

async fn go_on(session: &mut Session, member: &LocalMember, work: &mut Work) -> Result<(), CommandError> {
    let is_running = member.runner.is_running(&session.root, &session.system).await?;
    if has_old_data_in_place(&session.root, member, work)
        && (is_running || has_written_since_stop(&session.root, member, work))
    {
        // The operator agreed to lose what was there then, and not what has been written since.
        return Err(Error::new(
            "etcd has run on the old data since the interruption; run the command again if you still want to \
             replace that data",
        )
        .into());
    }
    let peers: Vec<Url> = work.peers.iter().filter_map(|url| url.parse().ok()).collect();
    match work.source.clone() {
        Source::Snapshot { path, digest } => {
            if !work.is_prepared {
                unpack_again(session, member, work, &path, &digest, &peers).await?;
            }
            Ok(restore::swap(session, member, work).await?)
        }
        // The data that it has by now is the cluster's.
        Source::Cluster
            if work.is_prepared
                && member.has_data(&session.root)
                && !has_old_data_in_place(&session.root, member, work) =>
        {
            let peers = member.peers(&peers).await;
            replace::complete(session, member, peers).await
        }
        Source::Cluster => {
            let peer = replace::find_peer(session, member, &peers).await?;
            replace::rejoin(session, member, &peer, work).await
        }
    }
}

/// Unpacks the snapshot at `path`, if it is still the one with this `digest` and the cluster is still lost.
async fn unpack_again(
    session: &mut Session,
    member: &LocalMember,
    work: &mut Work,
    path: &Path,
    digest: &str,
    peers: &[Url],
) -> Result<(), CommandError> {
    // The digest stands in for the checksum of a file that has none.
    let snapshot = restore::usable_snapshot(session, member, path, true).await?;
    if snapshot.digest != digest {
        return Err(Error::new(format!("the snapshot {} has changed since the restore started", path.display())).into());
    }
    session.run_with_deadline("peers", async |_| member.require_no_quorum_elsewhere(peers).await).await?;
    restore::unpack(session, member, work, path, snapshot.length).await
}

/// Whether the member's data is still what it was before the work began.
fn has_old_data_in_place(root: &Root, member: &LocalMember, work: &Work) -> bool {
    let is_untouched = !work.is_prepared || work.had_data;
    is_untouched && root.exists(member.data()) && !root.exists(&work.old_data)
}

/// Whether the member's log has changed since it was stopped for the work, as it does when the machine restarts.
fn has_written_since_stop(root: &Root, member: &LocalMember, work: &Work) -> bool {
    let Some(stopped) = work.stopped else { return false };
    let modified = |path| root.join(path).metadata().and_then(|file| file.modified());
    root.list(member.config.log()).into_iter().any(|path| modified(path).is_ok_and(|time| time > stopped))
}
