//! The control plane's pods as the machine shows them: processes and logs. No runtime has to answer.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use procfs_core::FromRead;
use procfs_core::process::Stat;

use crate::spec::ControlPlane;
use crate::sys::root::{Attributes, Root};
use crate::sys::systemd::monotonic;

/// The name of the API server's pod, container and program.
pub const API_SERVER: &str = "kube-apiserver";
const TICKS_PER_SECOND: u64 = 100;
/// The kernel cuts a process's name short. One shorter than this, such as `kube`, could be the start of too many.
const MIN_NAME_LENGTH: usize = 10;

/// The names of the control plane's static pods.
pub fn control_plane() -> [&'static str; 4] {
    ControlPlane::default().pods().map(|(name, ..)| name)
}

/// What the kernel says of a process, if it exists.
pub fn process_stat(root: &Root, pid: impl std::fmt::Display) -> Option<Stat> {
    Stat::from_read(root.text(format!("/proc/{pid}/stat"))?.as_bytes()).ok()
}

/// The process of a static pod.
pub struct PodProcess {
    pub pid: Pid,
    /// Its command line.
    pub words: Vec<String>,
    /// When it started, on the [`monotonic`] clock.
    pub started: Duration,
}

impl PodProcess {
    /// The process that runs `program` in one of this node's own pods.
    pub fn find(root: &Root, program: &str) -> Option<Self> {
        root.list("/proc").iter().find_map(|directory| Self::at(root, directory, program))
    }

    /// The process of the static pod `name` of the node `node`. Unlike [`Self::find`], it is never that of another pod
    /// on the host's network, but it takes the kubelet's directory of logs to tell.
    pub fn find_static(root: &Root, name: &str, node: &str) -> Option<Self> {
        let prefix = format!("kube-system_{name}-{}_", node.to_lowercase());
        let mut cgroups = Vec::new();
        for directory in root.list("/var/log/pods") {
            let pod = directory.file_name().unwrap_or_default().to_string_lossy();
            // Before 1.14 the name is the UID alone. A static pod's is a hash, without the dashes of any other's.
            let uid = pod.strip_prefix(&prefix).unwrap_or(&pod);
            if uid.chars().all(|digit| digit.is_ascii_hexdigit()) {
                cgroups.push(format!("pod{uid}"));
            }
        }
        let is_in_pod = |process: &Self| {
            let own = root.text(format!("/proc/{}/cgroup", process.pid)).unwrap_or_default();
            cgroups.iter().any(|cgroup| own.contains(cgroup))
        };
        root.list("/proc").iter().filter_map(|directory| Self::at(root, directory, name)).find(is_in_pod)
    }

    fn at(root: &Root, directory: &Path, program: &str) -> Option<Self> {
        let pid = Pid::from_raw(directory.file_name()?.to_str()?.parse().ok()?);
        // The name comes first, for reading the command line of a process that is stuck on a disk would block.
        let name = root.text(directory.join("comm"))?;
        let is_cut_short = name.len() >= MIN_NAME_LENGTH && program.starts_with(&name);
        let may_be_it = name == program || name == "hyperkube" || is_cut_short;
        if !may_be_it {
            return None;
        }
        let words: Vec<_> = root.text(directory.join("cmdline"))?.split('\0').map(str::to_owned).collect();
        let runs_it = words.iter().take(2).any(|word| word.rsplit('/').next() == Some(program));
        let is_in_pod = root.text(directory.join("cgroup"))?.contains("kubepods");
        // A tenant's pod may run a program of the same name, but not in the host's network.
        let network = |directory: &Path| root.join(directory.join("ns/net")).read_link().ok();
        if !(runs_it && is_in_pod && network(directory) == network(Path::new("/proc/self"))) {
            return None;
        }
        // Rounded up, so that a file written just before it started is not taken for a newer one.
        let ticks = process_stat(root, pid)?.starttime + 1;
        let since_boot = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
        let age = since_boot.saturating_sub(Duration::from_millis(ticks * 1000 / TICKS_PER_SECOND));
        Some(Self { pid, words, started: monotonic().saturating_sub(age) })
    }

    /// Whether it has yet to end.
    pub fn is_running(&self, root: &Root) -> bool {
        process_stat(root, self.pid).is_some_and(|stat| stat.state != 'Z')
    }
}

/// The logs of a pod's containers, oldest first, each with its count of restarts.
pub fn logs(root: &Root, name: &str) -> Vec<(u32, PathBuf)> {
    let mut logs = Vec::new();
    for pod in root.list("/var/log/pods") {
        if !pod.to_string_lossy().contains(&format!("/kube-system_{name}-")) {
            continue;
        }
        for log in root.list(pod.join(name)) {
            if let Some(restarts) = log.file_stem().and_then(|stem| stem.to_str()?.parse().ok()) {
                logs.push((restarts, log));
            }
        }
    }
    logs.sort_by_cached_key(|(_, log)| root.join(log).metadata().and_then(|log| log.modified()).ok());
    logs
}

/// Why nodeboot ends a pod's container.
#[derive(Clone, Copy)]
pub enum Restart {
    /// A run wants it to start afresh.
    Wanted,
    /// `watch` has found that it does not answer.
    Hung,
}

/// The file that names the log of the pod's container that nodeboot ended last for this reason.
fn restart_note(name: &str, reason: Restart) -> PathBuf {
    let directory = match reason {
        Restart::Wanted => "/run/nodeboot/restarted",
        Restart::Hung => "/run/nodeboot/hung",
    };
    Path::new(directory).join(name)
}

/// Notes that nodeboot is about to end a pod's container, so that a report can tell this from a crash.
pub fn note_restart(root: &Root, name: &str, reason: Restart) {
    if let Some((_, log)) = logs(root, name).last() {
        // It only improves a report, which is no reason to leave a pod as it is.
        let _ = root.write(&restart_note(name, reason), Attributes::mode(0o600), log.to_string_lossy().as_bytes());
    }
}

/// Whether nodeboot ended the container that wrote `log`, for this reason.
pub fn was_restarted(root: &Root, name: &str, log: &Path, reason: Restart) -> bool {
    root.text(restart_note(name, reason)).is_some_and(|noted| Path::new(&noted) == log)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::TestNode;

    #[test]
    fn a_program_is_found_by_a_name_that_the_kernel_has_cut_short() {
        let machine = TestNode::unknown();
        machine.add_process(40, "kube-controller-manager", 'S');
        assert_eq!(PodProcess::find(&machine.cx.root, "kube-controller-manager").unwrap().pid.as_raw(), 40);
        assert!(PodProcess::find(&machine.cx.root, API_SERVER).is_none());
    }

    #[test]
    fn a_tenants_api_server_is_not_taken_for_this_nodes() {
        let machine = TestNode::unknown();
        machine.add_process(40, API_SERVER, 'S');
        machine.add_process(41, API_SERVER, 'S');
        for (process, network) in [("self", "host"), ("40", "tenant"), ("41", "host")] {
            let directory = machine.cx.root.join(format!("/proc/{process}/ns"));
            std::fs::create_dir_all(&directory).unwrap();
            std::os::unix::fs::symlink(network, directory.join("net")).unwrap();
        }
        assert_eq!(PodProcess::find(&machine.cx.root, API_SERVER).unwrap().pid.as_raw(), 41);
    }

    #[test]
    fn a_tenants_server_on_the_hosts_network_is_not_the_static_pods() {
        let machine = TestNode::unknown();
        let pods = [(40, "tenant_kube-apiserver-m_1a", "1a"), (41, "kube-system_kube-apiserver-m_2b-3c", "2b-3c")];
        let add = |(pid, directory, uid): (u32, &str, &str)| {
            machine.add_process(pid, API_SERVER, 'S');
            machine.write(format!("/proc/{pid}/cgroup"), format!("0::/kubepods/burstable/pod{uid}/0"));
            machine.write(format!("/var/log/pods/{directory}/{API_SERVER}/0.log"), "");
            PodProcess::find_static(&machine.cx.root, API_SERVER, "M").map(|process| process.pid.as_raw())
        };
        assert_eq!(pods.map(add), [None, None]);
        assert_eq!(add((42, "kube-system_kube-apiserver-m_4d", "4d")), Some(42));
    }
}
