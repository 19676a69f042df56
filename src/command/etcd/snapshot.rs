//! `etcd snapshot`, which is a copy of the local member's data, and `etcd snapshots`, which lists those on the node.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::Serialize;

use super::target::{self, Target};
use crate::command::CommandError;
use crate::command::session::{Session, require_root};
use crate::component::etcd::client::Endpoint;
use crate::component::etcd::download;
use crate::component::etcd::etcdctl::snapshot_path;
use crate::component::etcd::member::with_quorum;
use crate::component::timers::snapshots::{self, Held, Kind};
use crate::error::exit::ExitCode;
use crate::error::{Error, ResultExt};
use crate::retry::reporter::Reporter;
use crate::sys::root::Root;
use crate::sys::store::{backups, state};

/// A snapshot that has been saved.
#[derive(Serialize)]
pub struct Snapshot {
    pub path: PathBuf,
    pub bytes: u64,
}

/// Saves the local member's data in a new file. It needs no quorum, unless the member has had none since it started.
pub async fn snapshot(session: &mut Session, out: Option<PathBuf>) -> Result<Snapshot, CommandError> {
    require_root()?;
    let target = target::find()?;
    let root = session.root.clone();
    let system = session.system.clone();
    let path = match out {
        Some(out) => std::path::absolute(out).with_context(|| "--out")?,
        None => {
            state::prepare(&root)?;
            snapshot_path(&backups::name(SystemTime::now()))
        }
    };
    if root.exists(&path) {
        let error = Error::input(format!("{} already exists", path.display()));
        return Err(error.remedy("Pass --out a file name that does not exist yet.").into());
    }
    let take = async |_: &Reporter| match &target {
        Target::Local(member) => {
            member.endpoint.connect()?.status().await?;
            member.save_snapshot(&root, &system, &path).await
        }
        Target::External(servers) => download::save_snapshot(&best_of(servers).await?, &root, &path).await,
    };
    session.run_with_deadline("snapshot", take).await.map_err(|error| error.code(ExitCode::EtcdRunning))?;
    Ok(Snapshot { bytes: root.metadata(&path)?.map_or(0, |file| file.len()), path })
}

/// A server that is part of a quorum, or else the first that answers.
async fn best_of(servers: &[Endpoint]) -> Result<Endpoint, Error> {
    if let Some(server) = with_quorum(servers).await.pop() {
        return Ok(server.endpoint);
    }
    let mut failure = Error::new("the API server has no etcd servers configured");
    for server in servers {
        match server.connect()?.status().await {
            Ok(_) => return Ok(server.clone()),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// One snapshot, as it is listed.
#[derive(Serialize)]
pub struct Listed {
    pub path: PathBuf,
    pub kind: Kind,
    pub bytes: u64,
    /// RFC 3339, in UTC.
    pub taken: String,
}

/// The snapshots in the state directory, the oldest first.
pub fn list() -> Result<Vec<Listed>, CommandError> {
    require_root()?;
    let listed = |Held { path, kind, bytes, taken }| Listed {
        path,
        kind,
        bytes,
        taken: humantime::format_rfc3339_seconds(taken).to_string(),
    };
    Ok(snapshots::all(&Root::system()).into_iter().map(listed).collect())
}
