//! Real child processes: a clean environment, bounded output, and none left behind.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use super::command::{Command, Output, Processes};
use super::versions;
use crate::error::{Error, ErrorKind, Result, ResultExt};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin";
const KEPT_OUTPUT: usize = 512 << 10;
/// How long to read on after the child has ended, when something that it started holds the pipes.
const LINGER: Duration = Duration::from_millis(200);

/// Runs commands as children of this process.
pub struct Children;

#[async_trait]
impl Processes for Children {
    fn find(&self, program: &Path) -> Option<PathBuf> {
        PATH.split(':').map(|directory| Path::new(directory).join(program)).find(|path| is_runnable(path))
    }

    async fn version_text(&self, program: &Path) -> Result<String> {
        let command = Command::new(program).arg("--version");
        let answer = self.find(program).map(|path| versions::answer_of(&path)).unwrap_or_default();
        answer.get_or_try_init(|| self.run(&command)).await.cloned()
    }

    async fn execute(&self, command: &Command, log: Option<File>) -> Result<Output> {
        // Also before, so that a command that hangs is seen.
        log::debug!("running `{}`", command.line());
        let started = Instant::now();
        let result = supervise(command, log).await;
        let seconds = started.elapsed().as_secs_f64();
        match &result {
            Ok(output) => log::debug!("`{}` {} after {seconds:.3}s", command.line(), output.ending()),
            Err(error) => log::debug!("`{}` failed after {seconds:.3}s: {error}", command.line()),
        }
        result
    }
}

fn is_runnable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0 && file.permissions().mode() & 0o111 != 0)
}

/// Runs a command within its timeout.
async fn supervise(command: &Command, log: Option<File>) -> Result<Output> {
    let mut child = spawn(command, log)?;
    let mut group = ProcessGroup(child.id().map(|id| Pid::from_raw(id.cast_signed())));
    let timeout = command.timeout.unwrap_or(Duration::MAX);
    let Ok(ended) = tokio::time::timeout(timeout, wait(&mut child, command.stdin.as_deref())).await else {
        let hung = Error::new(format!("`{command}` timed out after {}s", timeout.as_secs()));
        return Err(hung.kind(ErrorKind::TimedOut).transient());
    };
    let output = ended.with_context(|| format!("cannot wait for `{command}`"))?;
    // What it has left in the background may stay.
    group.0 = None;
    Ok(output)
}

fn spawn(command: &Command, log: Option<File>) -> Result<Child> {
    let (stdout, stderr) = match log {
        Some(log) => (log.try_clone().with_context(|| "cannot share the log file")?.into(), log.into()),
        None => (Stdio::piped(), Stdio::piped()),
    };
    // Given a path, the standard library need not copy this process in order to start another.
    let program = Children.find(command.program.as_ref()).map_or(command.program.clone(), PathBuf::into_os_string);
    // Our own environment may hold every key of the cluster.
    tokio::process::Command::new(program)
        .arg0(&command.program)
        .args(&command.args)
        .env_clear()
        .envs([("PATH", PATH), ("LC_ALL", "C"), ("HOME", "/root")])
        .envs(command.env.iter().cloned())
        .current_dir("/")
        .stdin(if command.stdin.is_some() { Stdio::piped() } else { Stdio::null() })
        .stdout(stdout)
        .stderr(stderr)
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot run {}", command.program.display()))
}

/// Feeds a child its input and gathers its output until it ends.
async fn wait(child: &mut Child, input: Option<&[u8]>) -> std::io::Result<Output> {
    let in_pipe = child.stdin.take();
    let out_pipe = child.stdout.take();
    let err_pipe = child.stderr.take();
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let status = {
        let feed = async {
            if let (Some(mut pipe), Some(bytes)) = (in_pipe, input) {
                // A child that stops reading says why by its exit status.
                let _ = pipe.write_all(bytes).await;
            }
        };
        let mut pipes = std::pin::pin!(async {
            tokio::join!(feed, keep_tail(out_pipe, &mut stdout), keep_tail(err_pipe, &mut stderr));
        });
        tokio::select! {
            () = &mut pipes => child.wait().await?,
            status = child.wait() => {
                let _ = tokio::time::timeout(LINGER, pipes).await;
                status?
            }
        }
    };
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(Output { code: status.code(), stdout: text(&stdout), stderr: text(&stderr) })
}

async fn keep_tail(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    while pipe.read_buf(kept).await.is_ok_and(|count| count > 0) {
        if kept.len() > 2 * KEPT_OUTPUT {
            kept.drain(..kept.len() - KEPT_OUTPUT);
        }
    }
}

/// Ends a child and all that it started when the wait for it is given up.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = killpg(leader, Signal::SIGKILL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        Command::new("sh").args(["-c", script])
    }

    #[tokio::test]
    async fn a_child_inherits_no_variables() {
        let names = Children.run(&Command::new("env")).await.unwrap();
        let mut names: Vec<_> = names.lines().filter_map(|line| line.split('=').next()).collect();
        names.sort_unstable();
        assert_eq!(names, ["HOME", "LC_ALL", "PATH"]);
    }

    #[tokio::test]
    async fn a_failure_quotes_the_childs_last_words() {
        let error = Children.run(&shell("cat >&2; exit 32").stdin("wrong fs type")).await.unwrap_err();
        assert!(error.cause.ends_with("exited 32: wrong fs type"), "{error}");
    }

    #[tokio::test]
    async fn giving_up_ends_the_grandchildren_too() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("pid");
        let command = shell(&format!("sleep 600 & echo $! >{0}.new; mv {0}.new {0}; wait", file.display()));
        let until = async |done: &dyn Fn() -> bool| {
            while !done() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let started = || file.exists();
        tokio::select! { _ = Children.run(&command) => panic!("it ended"), () = until(&started) => {} }
        let stat = format!("/proc/{}/stat", std::fs::read_to_string(&file).unwrap().trim());
        let gone = || std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "));
        tokio::time::timeout(Duration::from_secs(300), until(&gone)).await.expect("sleep still runs");
    }
}
