//! What only etcd's own tools can do: take a snapshot, and make a data directory of one.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::client::Endpoint;
use crate::error::{Result, ResultExt};
use crate::retry::reporter::Reporter;
use crate::spec::Pairs;
use crate::sys::abandonable;
use crate::sys::process::Command;
use crate::sys::root::{Attributes, Root};
use crate::sys::store::state;
use crate::sys::system::System;

/// The variable without which `etcdctl` before 3.4 speaks the old API.
pub(super) const API_VERSION: (&str, &str) = ("ETCDCTL_API", "3");

/// A member's endpoint, with what etcd's own tools need in order to reach it.
#[derive(Clone)]
pub struct Access {
    pub endpoint: Endpoint,
    /// Where etcd's programs are.
    pub directory: PathBuf,
    /// The CA, the certificate and the key.
    pub tls_files: Option<[PathBuf; 3]>,
}

/// Where the snapshot of this name is kept.
pub fn snapshot_path(name: &str) -> PathBuf {
    state::path(&format!("snapshots/v1/{name}.db"))
}

/// A temporary directory that only root may enter.
pub(super) fn private_directory_in(parent: &Path) -> std::io::Result<TempDir> {
    std::fs::create_dir_all(parent)?;
    tempfile::Builder::new().prefix(".nodeboot").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

impl Access {
    fn tool(&self, name: &str) -> Command {
        Command::new(self.directory.join(name)).env(API_VERSION.0, API_VERSION.1).slow()
    }

    /// Saves the member's data at `path`. The file appears whole or not at all, and only root may read it.
    pub async fn save_snapshot(&self, system: &System, root: &Root, path: &Path) -> Result<()> {
        let private = private_directory_in(&root.join(path.parent().unwrap_or(path)))
            .with_context(|| format!("cannot write {}", path.display()))?;
        let taken = private.path().join("snapshot");
        let mut command = self.tool("etcdctl").args(["--endpoints", &self.endpoint.url]);
        if let Some([ca, cert, key]) = &self.tls_files {
            command = command.arg("--cacert").arg(ca).arg("--cert").arg(cert).arg("--key").arg(key);
        }
        system.run(&command.args(["snapshot", "save"]).arg(&taken)).await?;
        let root = root.clone();
        let path = path.to_owned();
        abandonable(move || root.stage_from(&taken, &path, Attributes::mode(0o600))?.commit()).await
    }

    /// Makes `directory`, the data of a cluster with these flags. From 3.6 only `etcdutl` can.
    pub async fn restore(
        &self,
        system: &System,
        snapshot: &Path,
        directory: &Path,
        flags: &Pairs,
        reporter: &Reporter,
    ) -> Result<()> {
        let tool = if self.directory.join("etcdutl").exists() { "etcdutl" } else { "etcdctl" };
        let help = system.run(&self.tool(tool).args(["snapshot", "restore", "--help"])).await.unwrap_or_default();
        let command = self.tool(tool).args(restore_arguments(&help, snapshot, directory, flags, reporter));
        let mut output = system.output(&command).await?;
        if output.success() {
            return Ok(());
        }
        output.stderr = without_go_stack(&output.stderr);
        Err(command.failure(&output))
    }
}

/// The arguments with which a tool that prints this `help` makes `directory`, the data of a cluster with these flags.
pub(super) fn restore_arguments(
    help: &str,
    snapshot: &Path,
    directory: &Path,
    flags: &Pairs,
    reporter: &Reporter,
) -> Vec<OsString> {
    let mut arguments =
        vec!["snapshot".into(), "restore".into(), snapshot.into(), "--data-dir".into(), directory.into()];
    // With revisions beyond any that was handed out, every watcher in the cluster has to list afresh.
    if help.contains("--bump-revision") {
        arguments.extend(["--bump-revision=1000000000".into(), "--mark-compacted".into()]);
    } else {
        reporter.warn(
            "this etcd cannot advance the revision in a restore, so the cluster's watchers will miss it. Afterwards, run \
             `systemctl restart kubelet` on every agent, and restart any controllers that run in the cluster",
        );
    }
    arguments.extend(flags.as_flags().map(OsString::from));
    // A snapshot ends in its SHA-256. A copy of a database is whole pages, and has none.
    if snapshot.metadata().is_ok_and(|file| file.len() % 512 == 0) {
        arguments.push("--skip-hash-check".into());
    }
    arguments
}

/// What a Go program has printed, without the stack that follows the cause of a panic.
pub(super) fn without_go_stack(text: &str) -> String {
    let is_cause = |line: &str| line.starts_with("panic: ") || line.starts_with("fatal error: ");
    let mut kept = Vec::new();
    let mut lines = text.lines().take_while(|line| !line.starts_with("goroutine ")).peekable();
    while let Some(line) = lines.next() {
        // A frame is the name of a function, and then its file on an indented line.
        let is_frame = line.starts_with('\t') || lines.peek().is_some_and(|next| next.starts_with('\t'));
        if is_cause(line) || !is_frame {
            kept.push(line);
        }
    }
    kept.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fetch::http::HttpConfig;
    use crate::sys::fake::FakeSystem;

    /// The command that restores a file of this length, with a tool whose help is `help`.
    async fn restore_command(length: usize, help: &str) -> String {
        let directory = tempfile::tempdir().unwrap();
        let snapshot = directory.path().join("snapshot");
        std::fs::write(&snapshot, vec![0; length]).unwrap();
        let fakes = FakeSystem::default();
        fakes.programs.prints("", help);
        let endpoint = Endpoint { url: String::new(), tls: HttpConfig::default() };
        let access = Access { endpoint, directory: directory.path().into(), tls_files: None };
        access
            .restore(&fakes.system(), &snapshot, Path::new("/data"), &Pairs::default(), &Reporter::new(drop))
            .await
            .unwrap();
        fakes.programs.calls().pop().unwrap()
    }

    #[tokio::test]
    async fn only_a_copy_of_a_database_is_restored_without_its_hash() {
        assert!(restore_command(4096, "").await.contains("--skip-hash-check"));
        assert!(!restore_command(4096 + 32, "").await.contains("--skip-hash-check"));
    }

    #[test]
    fn a_panic_is_told_by_its_cause_and_not_by_its_stack() {
        let logged = "fatal\tno space left\nmain.save\n\t/src/a.go:1\nruntime.main\n\t/src/b.go:2\n";
        assert_eq!(without_go_stack(logged), "fatal\tno space left");
        let panicked =
            "panic: write: no space left\n\tpanic: again\ngoroutine 1 [running]:\nmain.main()\n\t/src/a.go:1\n";
        assert_eq!(without_go_stack(panicked), "panic: write: no space left");
    }

    #[test]
    fn the_operator_is_told_to_restart_the_watchers_only_if_the_revision_stays() {
        for (help, warnings) in [("--bump-revision uint", 0), ("--data-dir string", 1)] {
            let (sender, events) = std::sync::mpsc::channel();
            let reporter = Reporter::new(move |event| sender.send(event).unwrap());
            restore_arguments(help, "snapshot".as_ref(), "/data".as_ref(), &Pairs::default(), &reporter);
            assert_eq!(events.try_iter().count(), warnings, "{help}");
        }
    }

    #[tokio::test]
    async fn revisions_are_bumped_where_the_tool_can() {
        assert!(restore_command(32, "  --bump-revision uint").await.contains("--bump-revision="));
        assert!(!restore_command(32, "  --data-dir string").await.contains("--bump-revision"));
    }
}
