use super::*;
use crate::component::check::fixture::TestNode;

const FATAL: &str = "F1226 11:04:45.1 1 hooks.go:204] PostStartHook failed";
const ORDINARY: &str = "E1226 11:04:46.1 1 status.go:71] Error: the handshake timed out";

fn write_log(machine: &TestNode, restarts: u32, lines: &[&str]) {
    let text: String = lines.iter().map(|line| format!("2026-12-26T11:04:45Z stderr F {line}\n")).collect();
    machine.write(format!("/var/log/pods/kube-system_kube-apiserver-m_1/kube-apiserver/{restarts}.log"), text);
}

/// A server that runs after its fifth container ended with `lines`.
fn restarted_after(lines: &[&str]) -> TestNode {
    let machine = TestNode::unknown();
    write_log(&machine, 4, lines);
    write_log(&machine, 5, &[ORDINARY]);
    machine.add_process(40, API_SERVER, 'S');
    machine
}

fn state(machine: &TestNode) -> ServerState {
    ServerState::read(&machine.cx.root)
}

#[test]
fn a_slow_server_is_reported_as_running_on_a_starved_machine() {
    let machine = TestNode::unknown();
    write_log(&machine, 0, &[ORDINARY]);
    machine.add_process(40, API_SERVER, 'R');
    machine.write("/proc/pressure/cpu", "some avg10=10.00 avg60=96.20 avg300=50.00 total=1\nfull avg60=0.00\n");
    let mut state = state(&machine);
    state.process.as_mut().unwrap().1 = Duration::from_millis(480_500);
    assert_eq!(
        state.to_string(),
        "the API server (pid 40) has run for 8m and has not been restarted; this machine is short of CPU (tasks \
         waited for a CPU for 96% of the last minute)"
    );
    assert_eq!(state.evidence, None);
}

#[test]
fn a_server_that_never_started_is_not_said_to_have_ended() {
    let machine = TestNode::unknown();
    machine.write("/proc/pressure/cpu", "some avg10=90.00 avg60=12.00 avg300=3.00 total=1\n");
    assert_eq!(state(&machine).to_string(), "the API server has not been started");
}

#[test]
fn a_fatal_line_far_from_the_end_is_found() {
    let machine = restarted_after(&[[FATAL].as_slice(), &[ORDINARY; 5000]].concat());
    let state = state(&machine);
    assert!(state.to_string().ends_with("was restarted 5 times; the last time, it exited by itself"), "{state}");
    assert_eq!(state.evidence.as_deref(), Some(FATAL));
}

#[test]
fn a_killed_server_is_laid_to_watch_only_if_that_noted_it() {
    let machine = TestNode::unknown();
    write_log(&machine, 0, &[ORDINARY]);
    assert_eq!(state(&machine).ending, Some(Ending::Other));
    pods::note_restart(&machine.cx.root, API_SERVER, Restart::Hung);
    assert_eq!(state(&machine).ending, Some(Ending::Hung));
}

#[test]
fn nodeboots_own_restart_explains_the_container_that_it_ended_and_no_later_one() {
    let machine = TestNode::unknown();
    write_log(&machine, 0, &[ORDINARY]);
    pods::note_restart(&machine.cx.root, API_SERVER, Restart::Wanted);
    write_log(&machine, 1, &[]);
    assert_eq!(state(&machine).ending, Some(Ending::OwnRestart));
    write_log(&machine, 1, &[FATAL]);
    assert_eq!(state(&machine).ending, Some(Ending::FatalError));
}

#[test]
fn a_fatal_line_is_found_in_dockers_log_too() {
    let log = r#"{"log":"Error: unknown flag\n","stream":"stderr"}"#;
    assert_eq!(last_fatal_line(log).as_deref(), Some("Error: unknown flag"));
}
