//! `nodeboot watch`: against services that hang, a firewall that is reloaded, and a scripted API server.

mod footprint;
mod network;
mod scripted;
mod services;

use crate::harness::Node;

/// Has the service, once it is installed, make its rounds ten times a second, and log its questions.
fn hurry(node: &Node) {
    let command = "[Service]\nExecStart=\nExecStart=/opt/nodeboot/nodeboot watch --interval 100ms --verbose\n\
        LogRateLimitIntervalSec=0\n";
    node.write("/etc/systemd/system/nodeboot-watch.service.d/hurry.conf", 0o644, command);
}

/// Starts it on a node that has a saved config and no unit for it.
fn start_by_hand(node: &Node, flags: &str) {
    node.sh(&format!(
        "systemd-run --quiet --unit nodeboot-watch -p LogRateLimitIntervalSec=0 /usr/local/bin/nodeboot watch {flags}"
    ));
}

/// The lines of its log that hold `words`.
fn logged(node: &Node, words: &str) -> Vec<String> {
    let log = node.sh("journalctl --sync; journalctl -q -o cat -u nodeboot-watch");
    log.lines().filter(|line| line.contains(words)).map(String::from).collect()
}

/// Has each later call of `tool` by the service noted, for [`wait_for_calls`].
fn note_calls(node: &Node, tool: &str) {
    node.shadow(tool, r#"grep -q nodeboot-watch /proc/self/cgroup && echo "$*" >>/run/watch-calls; exec $REAL "$@""#);
}

/// Waits until it has made `count` more calls that end in `words`.
fn wait_for_calls(node: &Node, words: &str, count: usize) {
    node.sh(": >/run/watch-calls");
    node.eventually(&format!("(($(grep -c -- '{words}$' /run/watch-calls) >= {count}))"));
}

/// Waits until a service that runs with `--verbose` has asked systemd about `unit` `count` more times.
fn wait_for_questions(node: &Node, unit: &str, count: usize) {
    let since = node.sh("date +@%s.%N | cut -c -18");
    node.eventually(&format!(
        "(($(journalctl -q -o cat -u nodeboot-watch --since {since} | grep -c 'asked systemd about {unit} in') >= {count}))"
    ));
}

/// Runs `work` while another process holds the lock of runs.
fn under_lock(node: &Node, work: impl FnOnce()) {
    node.sh("systemd-run --quiet --unit holder flock /run/nodeboot.lock sh -c 'touch /run/held; exec sleep infinity'");
    node.eventually("rm /run/held");
    work();
    node.sh("systemctl stop holder");
}
