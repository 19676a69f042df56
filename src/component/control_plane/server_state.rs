//! What has become of the API server's process, for the report of a wait that it does not answer.
//!
//! From outside, a server that is starved and one that is ended again and again look the same.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use nix::unistd::Pid;

use super::pods;
use super::pods::{API_SERVER, PodProcess, Restart};
use crate::component::pod::log::last_fatal_line;
use crate::sys::blocking;
use crate::sys::root::Root;
use crate::sys::systemd::monotonic;

/// The machine is short of processor time if tasks waited for this percentage of the last minute.
const STARVED: f64 = 80.0;

/// The API server's process and its past, as the machine shows them.
pub struct ServerState {
    /// Its process and how long that has run.
    process: Option<(Pid, Duration)>,
    /// How often the kubelet has restarted its container. `None` if it has never made one.
    restarts: Option<u32>,
    /// Why the last container that ended did.
    ending: Option<Ending>,
    /// Its last fatal line.
    pub evidence: Option<String>,
    /// The percentage of the last minute in which tasks waited for a processor.
    processor_wait: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    OwnRestart,
    FatalError,
    Hung,
    Other,
}

impl ServerState {
    /// Looks at `/proc` and the pod's logs.
    pub fn read(root: &Root) -> Self {
        let process = PodProcess::find(root, API_SERVER);
        let mut state = Self {
            process: process.map(|process| (process.pid, monotonic().saturating_sub(process.started))),
            restarts: None,
            ending: None,
            evidence: None,
            processor_wait: processor_wait(root),
        };
        // The kubelet deletes old logs, so it is the newest one's number that counts.
        let Some((restarts, newest)) = pods::logs(root, API_SERVER).pop() else { return state };
        state.restarts = Some(restarts);
        let newest_lines = root.tail(&newest);
        if state.process.is_none() && !newest_lines.is_empty() {
            state.explain_ending(root, &newest);
        } else if restarts > 0 {
            state.explain_ending(root, &newest.with_file_name(format!("{}.log", restarts - 1)));
        }
        // A starved server may outlive its fatal line by a minute.
        if let Some(line) = last_fatal_line(&newest_lines) {
            state.evidence = Some(line);
        }
        state
    }

    fn explain_ending(&mut self, root: &Root, log: &Path) {
        // All of it, for a dump of every goroutine may follow the fatal line. The kubelet keeps each log small.
        self.evidence = blocking(|| last_fatal_line(&root.text(log)?));
        self.ending = Some(if pods::was_restarted(root, API_SERVER, log, Restart::Wanted) {
            Ending::OwnRestart
        } else if pods::was_restarted(root, API_SERVER, log, Restart::Hung) {
            Ending::Hung
        } else if self.evidence.is_some() {
            Ending::FatalError
        } else {
            Ending::Other
        });
    }
}

/// `None` where the kernel keeps no such count.
fn processor_wait(root: &Root) -> Option<f64> {
    let pressure = root.text("/proc/pressure/cpu")?;
    let some_tasks = pressure.lines().find_map(|line| line.strip_prefix("some "))?;
    some_tasks.split(' ').find_map(|field| field.strip_prefix("avg60="))?.parse().ok()
}

impl fmt::Display for ServerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.process {
            Some((pid, age)) => {
                let age = humantime::format_duration(Duration::from_secs(age.as_secs()));
                write!(f, "the API server (pid {pid}) has run for {age}")?;
            }
            None if self.restarts.is_none() => f.write_str("the API server has not been started")?,
            None => f.write_str("the API server is not running")?,
        }
        match self.restarts {
            None => {}
            Some(0) => f.write_str(" and has not been restarted")?,
            Some(1) => f.write_str(" and was restarted once")?,
            Some(restarts) => write!(f, " and was restarted {restarts} times")?,
        }
        match self.ending {
            None => {}
            Some(Ending::OwnRestart) => f.write_str("; the last time, nodeboot restarted it on purpose")?,
            Some(Ending::FatalError) => f.write_str("; the last time, it exited by itself")?,
            Some(Ending::Hung) => {
                f.write_str("; the last time, `nodeboot watch` killed it because it was not responding")?
            }
            Some(Ending::Other) => f.write_str(
                "; the last time, something else stopped it, such as a reboot, the kubelet or the kernel's OOM killer",
            )?,
        }
        match self.processor_wait {
            Some(share) if share >= STARVED => {
                write!(f, "; this machine is short of CPU (tasks waited for a CPU for {share:.0}% of the last minute)")
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests;
