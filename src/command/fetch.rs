//! `fetch`: one verified download.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::engine::deadline::Deadline;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result, ResultExt};
use crate::fetch::cache::open_verified;
use crate::fetch::digest::Digest;
use crate::fetch::download::Download;
use crate::fetch::http::HttpConfig;
use crate::retry::reporter::{Event, Reporter};
use crate::secret::Url;
use crate::sys::{abandonable, in_own_task};

/// What to download, and where to.
#[derive(Clone)]
pub struct Request {
    pub mirrors: Vec<Url>,
    pub digest: Digest,
    pub out: PathBuf,
    pub deadline: Duration,
    /// How long a server may be silent before it is asked again.
    pub stall_timeout: Duration,
}

/// The verified file.
#[derive(Serialize)]
pub struct Fetched {
    pub path: PathBuf,
    pub digest: Digest,
    /// False if the file was there already.
    pub downloaded: bool,
}

/// Puts the file with the digest at `out`, unless it is there. Nothing else ever takes the place of what was there.
pub async fn fetch(request: Request, report: impl Fn(&Event) + Send + Sync + 'static) -> Result<Fetched> {
    let existing = request.out.metadata().ok();
    if existing.as_ref().is_some_and(|file| !file.is_file()) {
        return Err(Error::input(format!("{} is not a regular file", request.out.display()))
            .remedy("Pass --out the path of a regular file."));
    }
    let permissions = existing.map_or(Permissions::from_mode(0o644), |file| file.permissions());
    let work = async |reporter: &Reporter| {
        if is_in_place(&request).await? {
            return Ok(false);
        }
        download(&request, permissions, reporter).await?;
        Ok(true)
    };
    let result = Deadline::start(request.deadline)?.run(report, work).await;
    let downloaded = result.map_err(|error| error.or_code(ExitCode::KubernetesDownload))?;
    Ok(Fetched { path: request.out, digest: request.digest, downloaded })
}

async fn is_in_place(request: &Request) -> Result<bool> {
    let path = request.out.clone();
    let digest = request.digest.clone();
    abandonable(move || Ok(open_verified(&path, &digest).is_some())).await
}

async fn download(request: &Request, permissions: Permissions, reporter: &Reporter) -> Result<()> {
    let failure = || format!("cannot write {}", request.out.display());
    let directory = match request.out.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    let partial = tempfile::Builder::new().prefix(".nodeboot-fetch").tempfile_in(directory).with_context(failure);
    let partial = partial.map_err(|error| {
        error.code(ExitCode::Input).remedy("Pass --out a path in a directory that you can write to.")
    })?;
    in_own_task(transfer(request.clone(), partial.path().to_owned(), permissions, reporter.clone())).await?;
    partial.persist(&request.out).with_context(failure)?;
    let directory = File::open(directory).with_context(failure)?;
    abandonable(move || Ok(directory.sync_all())).await?.with_context(failure)
}

async fn transfer(request: Request, partial: PathBuf, permissions: Permissions, reporter: Reporter) -> Result<()> {
    let download = Download {
        client: &HttpConfig::system().client(request.stall_timeout)?,
        reporter: &reporter,
        mirrors: &request.mirrors,
        digest: Some(&request.digest),
        require_digest: true,
        credentials: None,
        streaming: None,
    };
    let finish = |file: &mut File| {
        let synced = file.set_permissions(permissions.clone()).and_then(|()| file.sync_all());
        synced.with_context(|| format!("cannot write {}", request.out.display()))
    };
    download.to(&partial, finish).await?;
    Ok(())
}
