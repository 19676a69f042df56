//! `reset`: undoes a node. Its packages, binaries, images, disks and users stay.

mod additions;
mod again;
mod departure;
mod files;
mod network;
mod volumes;

use std::path::PathBuf;
use std::time::SystemTime;

use serde::Serialize;

use self::departure::Departure;
use self::files::NodeFiles;
use super::load::Loaded;
use super::session::Session;
use super::{CommandError, Confirm, load};
use crate::component::etcd::joining::drop_in;
use crate::component::etcd::member::LocalMember;
use crate::component::runtime::teardown::remove_pods;
use crate::engine::options::RunOptions;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::order::phase::Phase;
use crate::retry::reporter::Reporter;
use crate::sys::abandonable;
use crate::sys::store::backups;
use crate::sys::systemd::{Action, Pace};

/// What a reset has kept.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reset {
    /// The backup of the config and the keys, without which kept data cannot be read.
    pub backup: PathBuf,
    /// etcd's data directory, if it stays.
    pub etcd_data: Option<PathBuf>,
    /// The master is no member of its etcd cluster any more.
    pub has_left_etcd: bool,
}

/// What `reset` is asked to do.
#[derive(Clone, Copy)]
pub struct Request {
    pub deletes_etcd_data: bool,
    /// A master goes even if it cannot leave etcd first, or the others then lose their quorum.
    pub is_forced: bool,
}

/// Ends the node's pods and units, and removes its files. One that is cut short can be run again.
pub async fn reset(
    session: &mut Session,
    Request { deletes_etcd_data, is_forced }: Request,
    confirm: Confirm<'_>,
) -> Result<Reset, CommandError> {
    let root = session.root.clone();
    let system = session.system.clone();
    if let Some(backup) = again::backup_of_last_reset(&root) {
        return again::reset(session, backup, deletes_etcd_data, confirm).await;
    }
    let started = SystemTime::now();
    let loaded = load::saved_node(None)?;
    let removal = additions::removal(&root, &loaded)?;
    let Loaded { node, facts, plan, secrets, .. } = loaded;
    let etcd_data = node.etcd_member().map(|member| member.data_directory.clone());
    let (kept_data, doomed_data, fate) = match etcd_data {
        None => (None, None, ""),
        Some(data) if deletes_etcd_data => (None, Some(data), " etcd's data will be DELETED."),
        Some(data) => (Some(data), None, " etcd's data will be kept."),
    };
    let hostname = &facts.network.hostname;
    let member = LocalMember::of(&node, &facts).ok();
    let departure = match &member {
        Some(member) => Departure::plan(session, member, is_forced).await?,
        None => Departure::None,
    };
    let leaving = if matches!(departure, Departure::Due(_)) { " It will leave the etcd cluster." } else { "" };
    confirm(&format!(
        "{hostname} stops being a node: its pods will be stopped, and their local data deleted.{leaving}{fate}"
    ))?;
    departure.perform(session).await?;

    let files = NodeFiles::new(root.clone(), plan.paths(), doomed_data);
    on_files(session, &files, move |files| files.back_up(started)).await?;
    let stop = async |reporter: &Reporter| {
        let units = files.units();
        if !units.is_empty() {
            system.systemd.perform(Action::DisableNow, &units, Pace::Slow).await?;
        }
        remove_pods(&system, node.spec.runtime.name).await?;
        volumes::unmount_all(&root, &system, reporter).await
    };
    session.run_with_deadline("pods", stop).await.map_err(|error| error.or_code(ExitCode::UnitStop))?;
    session.did(Phase::Kubelet, "pods and units", "stop");

    drop_in::remove(&root, &system).await?;
    let has_left_etcd = departure.ends_membership();
    if let Some(member) = member.filter(|_| has_left_etcd) {
        session.write_state(move |root| member.retire_data(root)).await?;
    }
    on_files(session, &files, NodeFiles::remove).await?;
    session.run_part(removal, &secrets, RunOptions { started, ..RunOptions::default() }).await?;
    let clear = async |_: &Reporter| {
        network::remove(&system, &node, &facts).await;
        system.systemd.reload().await
    };
    session.run_with_deadline("network", clear).await?;
    // Last, so that a reset that was cut short can be run again.
    on_files(session, &files, move |files| files.remove_state(started)).await?;
    Ok(Reset { backup: backups::path(&backups::name(started)), etcd_data: kept_data, has_left_etcd })
}

/// Works on the node's files under the deadline, for a disk may hang.
async fn on_files(
    session: &mut Session,
    files: &NodeFiles,
    work: impl FnOnce(&NodeFiles) -> Result<()> + Send + 'static,
) -> Result<()> {
    let files = files.clone();
    session.run_with_deadline("files", async |_| abandonable(move || work(&files)).await).await
}
