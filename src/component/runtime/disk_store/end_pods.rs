//! Ends every pod without containerd's help. Pods outlive it, and a new store would know nothing of them.

use std::path::Path;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::layout::{NAMESPACE, state_directory};
use crate::engine::context::Context;
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::sys::disk::fstab;
use crate::sys::listeners;
use crate::sys::process::Command;
use crate::sys::root::Root;

/// How long processes have to end after each signal.
const GRACE: Backoff = Backoff::POLL.timeout(Duration::from_secs(10));
/// What containerd's state directory holds of pods, beside the directories of their namespace.
const CRI_STATE: [&str; 2] = ["io.containerd.grpc.v1.cri", "io.containerd.sandbox.controller.v1.shim"];

/// Whether a process, by its id or as `self`, belongs to a pod. One that has ended has no program.
fn is_in_pod(root: &Root, process: &str) -> bool {
    let file = |name| root.text(format!("/proc/{process}/{name}")).unwrap_or_default();
    file("cgroup").contains("kubepods") && root.join(format!("/proc/{process}/exe")).read_link().is_ok()
}

fn is_shim(root: &Root, process: &str) -> bool {
    let file = |name| root.text(format!("/proc/{process}/{name}")).unwrap_or_default();
    file("comm").starts_with("containerd-shim") && file("cmdline").contains(&format!("-namespace\0{NAMESPACE}\0"))
}

/// Fails if this very process would be ended with the pods.
pub fn require_outside_pod(root: &Root) -> Result<()> {
    if is_in_pod(root, "self") {
        return Err(Error::new("this command is running in a pod, so it would kill itself when it stops the pods")
            .remedy("Run it from a login shell on the node, or with `systemd-run nodeboot repair --yes`."));
    }
    Ok(())
}

/// Ends the pods' processes and shims, and takes away their mounts and what else is left of them in `/run`.
pub async fn end_pods(cx: &Context) -> Result<()> {
    end(cx, is_in_pod, &[Signal::SIGTERM, Signal::SIGKILL]).await?;
    end(cx, is_shim, &[Signal::SIGKILL]).await?;
    let state = state_directory(&cx.root);
    let mut directories: Vec<_> = cx.root.list(&state).iter().map(|part| part.join(NAMESPACE)).collect();
    directories.extend(CRI_STATE.map(|name| state.join(name)));
    directories.retain(|directory| cx.root.join(directory).is_dir());

    let is_network = |path: &Path| path.starts_with("/run/netns") && path.to_string_lossy().contains("/cni-");
    for mount in fstab::mounted(&cx.root)?.into_iter().rev() {
        if is_network(&mount.path) || directories.iter().any(|directory| mount.path.starts_with(directory)) {
            // A shared mount is listed twice and goes at once. One that stays fails the removal below.
            cx.system.output(&Command::new("umount").arg("--lazy").arg(&mount.path)).await?;
        }
    }
    directories.extend(cx.root.list("/run/netns").into_iter().filter(|path| is_network(path)));
    for directory in directories {
        cx.root.remove(&directory)?;
    }
    Ok(())
}

async fn end(cx: &Context, is_meant: fn(&Root, &str) -> bool, signals: &[Signal]) -> Result<()> {
    let left = || listeners::pids(&cx.root).into_iter().filter(|pid| is_meant(&cx.root, &pid.to_string()));
    let have_ended = || async {
        match left().next() {
            Some(pid) => Err(Error::new(format!("pod process {pid} has not exited")).transient()),
            None => Ok(()),
        }
    };
    for signal in signals {
        for pid in left() {
            // It may have just ended.
            let _ = kill(Pid::from_raw(pid.cast_signed()), *signal);
        }
        if cx.reporter.retry(GRACE, have_ended).await.is_ok() {
            return Ok(());
        }
    }
    have_ended().await.map_err(Error::permanent)
}
