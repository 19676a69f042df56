//! `logs`: one archive for a support case. Every text in it has been scrubbed.

mod archive;
mod files;

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use tokio::task::JoinSet;

pub use self::archive::{Archive, Bundle};
pub use self::files::file_members;
use super::status;
use crate::command::certs::list;
use crate::command::load::Loaded;
use crate::command::session::require_root;
use crate::command::{doctor, saved};
use crate::error::{Result, ResultExt};
use crate::facts;
use crate::sys::process::Command;
use crate::sys::root::Root;
use crate::sys::system::System;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
/// The services whose journals are taken.
pub const UNITS: [&str; 9] = [
    "containerd",
    "docker",
    "etcd",
    "kubelet",
    "nodeboot-addons",
    "nodeboot-final",
    "nodeboot-local",
    "nodeboot-network",
    "nodeboot-watch",
];
const LINES: &str = "--lines=3000";
const COMMANDS: [(&str, &[&str]); 10] = [
    ("addresses", &["ip", "address"]),
    ("disks", &["lsblk", "--fs"]),
    ("inodes", &["df", "--local", "--inodes"]),
    ("iptables", &["iptables-save"]),
    ("journal-kernel", &["journalctl", "--no-pager", "--dmesg", LINES]),
    ("journal-nodeboot", &["journalctl", "--no-pager", "--identifier=nodeboot", LINES]),
    // Without their arguments, which may be anybody's secrets.
    ("processes", &["ps", "-eo", "pid,ppid,user,stat,etime,rss,comm"]),
    ("routes", &["ip", "route"]),
    ("space", &["df", "--local", "--human-readable"]),
    ("units", &["systemctl", "--no-pager", "list-units", "--all", "--type=service,mount"]),
];
/// One file of the archive, before it is scrubbed.
pub struct Member {
    pub name: String,
    pub text: String,
}

impl Member {
    /// A report as JSON, or else why there is none.
    pub fn report(name: &str, report: Result<impl Serialize>) -> Self {
        let json = report.and_then(|report| serde_json::to_string_pretty(&report).with_context(|| name));
        Self { name: name.into(), text: json.unwrap_or_else(|error| error.cause) }
    }

    /// What a command prints, or else why it did not.
    async fn output(system: System, name: String, command: Command) -> Self {
        let text = match tokio::time::timeout(COMMAND_TIMEOUT, system.output(&command)).await {
            Ok(Ok(output)) => output.stdout + &output.stderr,
            Ok(Err(error)) => error.cause,
            Err(_) => format!("`{command}` timed out"),
        };
        Self { name: format!("{name}.txt"), text }
    }
}

fn start_commands(system: &System) -> JoinSet<Member> {
    let mut outputs = JoinSet::new();
    for unit in UNITS {
        let command = Command::new("journalctl").args(["--no-pager", LINES, "--unit", unit]);
        outputs.spawn(Member::output(system.clone(), format!("journal-{unit}"), command));
    }
    for (name, words) in COMMANDS {
        outputs.spawn(Member::output(system.clone(), name.into(), Command::new(words[0]).args(&words[1..])));
    }
    outputs
}

/// Writes the archive to `out`, or under a name of its own in the current directory.
pub async fn collect(system: &System, out: Option<PathBuf>) -> Result<Bundle> {
    require_root()?;
    let root = Root::system();
    let archive = Archive::create(&facts::hostname(), out)?;

    let outputs = start_commands(system);
    // `doctor.json` says why there is none.
    let loaded = doctor::known_node(&root, system).await.ok();
    let secrets = saved::secrets(&root, loaded.as_ref());
    let mut members = vec![
        Member::report("doctor.json", doctor::examine(system, doctor::Depth::Look).await),
        Member::report("status.json", status::now()),
        Member::report("certificates.json", list::list()),
        Member::report("config.json", Ok(loaded.as_ref().map(Loaded::shown))),
    ];
    members.extend(outputs.join_all().await);
    members.extend(file_members(&root));
    archive.write(members, &secrets)
}
