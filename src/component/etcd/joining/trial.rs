//! A run of etcd with the member's flags, as a cluster of one on the loopback that is thrown away.
//!
//! Before 3.4 a new member counts towards the quorum at once, so one that could not start would stop a cluster of one.

use std::net::TcpListener;
use std::time::Duration;

use crate::component::etcd::etcdctl::Access;
use crate::component::etcd::unit::ETCD;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result, ResultExt};
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::spec::node::EtcdMember;
use crate::sys::accounts;
use crate::sys::process::Command;
use crate::sys::root::{Attributes, Root};
use crate::sys::system::System;
use crate::sys::systemd::fatal_line;

/// The name of its data directory, beside the member's own.
const DIRECTORY: &str = ".trial";

/// Fails unless etcd starts with these flags, keys and this disk, and answers.
pub async fn run(root: &Root, system: &System, member: &EtcdMember, access: &Access) -> Result<()> {
    let directory = member.data_directory.join(DIRECTORY);
    root.remove(&directory)?;
    let owner = accounts::ids(root, "etcd", None)?;
    root.make_directory(&directory, Attributes { mode: 0o700, owner: Some(owner) })?;

    let [peer_url, client_url] = free_urls()?;
    let mut flags = member.flags.clone();
    flags.retain(|name, _| !["wal-dir", "listen-metrics-urls"].contains(&name.as_str()));
    for (name, value) in [
        ("data-dir", directory.display().to_string()),
        ("initial-cluster", format!("{}={peer_url}", member.name)),
        ("initial-cluster-state", "new".into()),
        ("initial-advertise-peer-urls", peer_url.clone()),
        ("listen-peer-urls", peer_url),
        ("advertise-client-urls", client_url.clone()),
        ("listen-client-urls", client_url.clone()),
    ] {
        flags.insert(name.into(), value);
    }
    let etcd = Command::new("setpriv")
        .args(["--reuid", &owner.uid.to_string(), "--regid", &owner.gid.to_string(), "--init-groups"])
        .args(["--pdeathsig", "KILL"])
        .arg(access.directory.join("etcd"))
        .args(flags.as_flags());

    let client = access.endpoint.at(&client_url).connect()?;
    let quiet = Reporter::new(|_| ());
    let result = tokio::select! {
        ended = system.output(&etcd) => {
            Err(Error::new("etcd exited").evidence(ended.ok().and_then(|output| fatal_line(&output.stderr, ETCD))))
        }
        answer = quiet.retry(Backoff::POLL.timeout(Duration::from_secs(90)), || client.require_quorum()) => answer,
    };
    // Whatever is left is removed before the next trial.
    let _ = root.remove(&directory);
    result.map_err(|error| {
        error
            .context("a trial start of etcd failed, so this master was not added to the cluster")
            .permanent()
            .code(ExitCode::EtcdStart)
    })
}

/// Two URLs on the loopback at which nothing listens.
fn free_urls() -> Result<[String; 2]> {
    let failure = || "cannot find a free port";
    let listeners = [
        TcpListener::bind("127.0.0.1:0").with_context(failure)?,
        TcpListener::bind("127.0.0.1:0").with_context(failure)?,
    ];
    let url = |listener: &TcpListener| {
        listener.local_addr().map(|address| format!("https://{address}")).with_context(failure)
    };
    Ok([url(&listeners[0])?, url(&listeners[1])?])
}
