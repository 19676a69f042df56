//! A static pod's program, which is ended when a file that it read is newer than it. The kubelet starts it again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use nix::sys::signal::{Signal, kill};

use super::pods::{self, PodProcess};
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::engine::step::StepName;
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::spec::{flag_paths, paths};

/// How long a program has to end after each signal. An API server would go on serving open watches for a minute.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The running program of a static pod. One that does not run is in order, for it will read its files anew.
pub struct StaticPod {
    /// The program's name, such as `kube-apiserver`.
    pub name: &'static str,
    pub reads: Reads,
}

/// The files whose change restarts a pod.
pub enum Reads {
    /// Those that its flags name, and these.
    Also(Vec<PathBuf>),
    Only(Vec<PathBuf>),
}

impl StaticPod {
    /// The name of the step that restarts the pod `name`.
    pub fn step_name(name: &str) -> StepName {
        StepName::task_for("restart-pod", name, format!("pod {name}"))
    }

    /// Whether a program with this command line, which started at this monotonic time, must restart.
    fn status(&self, cx: &Context, command_line: &[String], started: Duration) -> Status {
        let inputs = match &self.reads {
            Reads::Also(files) => [files_named_in(command_line), files.clone()].concat(),
            Reads::Only(files) => files.clone(),
        };
        if let Some(input) = cx.newer_input(&inputs, started) {
            let summary = format!("restart because {} changed", input.display());
            return Status::differs(ChangeKind::Restart(Some(input)), summary);
        }
        Status::current_if(!cx.shared.options.restarts.contains(self.name), ChangeKind::Restart(None), "restart")
    }
}

/// The files that a command line's flags give to read, with those that the kubelet's kubeconfig names in its turn.
fn files_named_in(command_line: &[String]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for (flag, value) in command_line.iter().filter_map(|word| word.strip_prefix("--")?.split_once('=')) {
        files.extend(flag_paths::read_by(flag, value).map(Path::to_owned));
    }
    if files.iter().any(|path| path == Path::new(paths::KUBELET_KUBECONFIG)) {
        files.extend([paths::cert("ca"), paths::cert("client"), paths::key("client")]);
    }
    files
}

#[async_trait]
impl Resource for StaticPod {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let Some(process) = PodProcess::find(&cx.root, self.name) else { return Ok(Status::Current) };
        Ok(self.status(cx, &process.words, process.started))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Some(process) = PodProcess::find(&cx.root, self.name) else { return Ok(()) };
        let has_ended = || async {
            if process.is_running(&cx.root) {
                Err(Error::new("the process is still shutting down").transient())
            } else {
                Ok(())
            }
        };
        pods::note_restart(&cx.root, self.name, pods::Restart::Wanted);
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            // It may have just ended.
            let _ = kill(process.pid, signal);
            if cx.reporter.retry(Backoff::POLL.timeout(TIMEOUT), has_ended).await.is_ok() {
                return Ok(());
            }
        }
        Err(Error::new(format!("process {} did not exit after SIGTERM and SIGKILL", process.pid)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::engine::options::RunOptions;

    const LONG_AGO: Duration = Duration::ZERO;
    const AFTER_EVERY_WRITE: Duration = Duration::MAX;

    /// The restart that an API server with `flag` needs, once this run has rewritten `file`.
    fn restart(options: RunOptions, flag: &str, file: &Path, started: Duration) -> Option<ChangeKind> {
        let machine = Fixture::with_options(options);
        machine.cx.shared.note_rewritten(vec![file.into()]);
        let pod = StaticPod { name: "kube-apiserver", reads: Reads::Also(vec!["/etc/kubernetes/azure.json".into()]) };
        match pod.status(&machine.cx, &["kube-apiserver".into(), flag.into()], started) {
            Status::Differs(change) => Some(change.kind),
            Status::Current | Status::Unproven(_) => None,
        }
    }

    #[test]
    fn a_pod_restarts_for_a_file_that_changed_after_it_started() {
        let key = Path::new("/pki/api.key");
        let restart_if_started = |at| restart(RunOptions::default(), "--tls-private-key-file=/pki/api.key", key, at);
        assert_eq!(restart_if_started(LONG_AGO), Some(ChangeKind::Restart(Some(key.into()))));
        assert_eq!(restart_if_started(AFTER_EVERY_WRITE), None);
    }

    #[test]
    fn a_pod_restarts_for_an_input_that_no_flag_names() {
        let file = Path::new("/etc/kubernetes/azure.json");
        assert!(restart(RunOptions::default(), "--v=2", file, LONG_AGO).is_some());
        assert!(restart(RunOptions::default(), "--v=2", Path::new("/etc/motd"), LONG_AGO).is_none());
    }

    #[test]
    fn a_pod_does_not_restart_for_what_it_writes_itself() {
        for flag in ["--audit-log-path=/out", "--cert-dir=/out", "--log-file=/out"] {
            assert_eq!(restart(RunOptions::default(), flag, Path::new("/out"), LONG_AGO), None, "{flag}");
        }
    }

    #[test]
    fn a_pod_with_the_kubelets_kubeconfig_restarts_for_the_keys_that_it_names() {
        let flag = format!("--kubeconfig={}", paths::KUBELET_KUBECONFIG);
        assert!(restart(RunOptions::default(), &flag, &paths::key("client"), LONG_AGO).is_some());
        assert!(restart(RunOptions::default(), "--kubeconfig=/other", &paths::key("client"), LONG_AGO).is_none());
    }

    #[test]
    fn a_repair_can_restart_a_pod_whose_files_are_unchanged() {
        let options = RunOptions { restarts: ["kube-apiserver".into()].into(), ..RunOptions::default() };
        assert_eq!(restart(options, "--v=2", Path::new("/etc/motd"), LONG_AGO), Some(ChangeKind::Restart(None)));
    }

    #[test]
    fn adopting_a_node_restarts_no_pod() {
        let options = RunOptions { is_adopting: true, ..RunOptions::default() };
        assert_eq!(restart(options, "--client-ca-file=/ca.crt", Path::new("/ca.crt"), LONG_AGO), None);
    }
}
