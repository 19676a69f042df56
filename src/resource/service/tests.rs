use std::time::SystemTime;

use super::enabling::Enabled;
use super::*;
use crate::engine::fixture::Fixture;
use crate::engine::options::RunOptions;
use crate::order::phase::Phase;
use crate::sys::systemd::monotonic;

const UNIT: &str = "a.service";

fn running() -> Fixture {
    let machine = Fixture::new();
    machine.systemd.add_running(UNIT);
    machine
}

fn enabled(services: &[(Phase, Service)]) -> Enabled {
    let mut enabled = Enabled::default();
    for (phase, service) in services {
        enabled.add(*phase, service);
    }
    enabled
}

#[tokio::test]
async fn a_running_service_is_restarted_only_for_a_file_that_it_reads() {
    let machine = running();
    machine.systemd.edit(UNIT, |unit| unit.started = Some(Duration::from_micros(1)));
    machine.touch("/etc/a.conf", SystemTime::UNIX_EPOCH);
    let service = Service::new(UNIT).reads(["/etc/a.conf"]);
    machine.cx.shared.note_rewritten(vec!["/etc/b.conf".into()]);
    assert_eq!(machine.pending(&service).await, None);

    machine.cx.shared.note_rewritten(vec!["/etc/a.conf".into()]);
    assert_eq!(machine.converge(&service).await.unwrap(), Some(ChangeKind::Restart(Some("/etc/a.conf".into()))));
    assert_eq!(machine.pending(&service).await, None);
}

#[tokio::test]
async fn a_run_can_ask_for_a_restart_that_no_file_calls_for() {
    let mut machine = running();
    machine.next_run(RunOptions { restarts: [UNIT.into()].into(), ..RunOptions::default() });
    assert_eq!(machine.pending(&Service::new(UNIT)).await, Some(ChangeKind::Restart(None)));
}

#[tokio::test]
async fn a_restart_to_be_sure_happens_once() {
    let machine = running();
    let service = Service::new(UNIT).restarted_once();
    machine.converge(&service).await.unwrap();
    machine.converge(&service).await.unwrap();
    assert_eq!(machine.systemd.calls(), ["restart a.service"]);
}

#[tokio::test]
async fn a_masked_and_failed_unit_is_freed_before_it_is_started() {
    let machine = Fixture::new();
    machine.systemd.edit(UNIT, |unit| {
        unit.file_state = "masked".into();
        unit.state = "failed".into();
    });
    assert_eq!(machine.converge(&Service::new(UNIT)).await.unwrap(), Some(ChangeKind::Start));
    let verbs = ["unmask", "enable", "reset-failed", "restart"];
    assert_eq!(machine.systemd.calls(), verbs.map(|verb| format!("{verb} {UNIT}")));
}

#[tokio::test]
async fn an_optional_unit_that_is_missing_or_masked_is_left_alone() {
    let machine = Fixture::new();
    machine.systemd.edit(UNIT, |unit| unit.file_state = "masked".into());
    assert_eq!(machine.pending(&Service::new(UNIT).optional()).await, None);
    assert_eq!(machine.pending(&Service::new("missing.service").optional()).await, None);
}

#[tokio::test]
async fn a_unit_that_may_exit_is_started_again_only_if_it_failed() {
    for (state, change) in [("inactive", None), ("failed", Some(ChangeKind::Start))] {
        let machine = Fixture::new();
        machine.systemd.edit(UNIT, |unit| {
            unit.state = state.into();
            unit.started = Some(monotonic());
        });
        assert_eq!(machine.pending(&Service::new(UNIT).may_exit()).await, change);
        assert_eq!(machine.pending(&Service::new(UNIT)).await, Some(ChangeKind::Start));
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_that_keeps_failing_quotes_the_journal_and_is_only_a_warning_if_optional() {
    let machine = Fixture::new();
    machine.systemd.add_stopped(UNIT);
    machine.systemd.break_unit(UNIT);
    machine.systemd.logs(UNIT, "panic: bad flag\nFailed to start a.");
    let error = machine.converge(&Service::new(UNIT)).await.unwrap_err();
    assert_eq!(error.evidence.unwrap(), "panic: bad flag");
    assert_eq!(machine.systemd.calls().iter().filter(|call| call.starts_with("restart")).count(), 3);

    machine.converge(&Service::new(UNIT).optional()).await.unwrap();
    assert_eq!(machine.warnings(), ["panic: bad flag"]);
}

#[tokio::test]
async fn the_units_of_the_selected_phases_are_enabled_with_one_reload() {
    let machine = Fixture::with_options(RunOptions::only(&[Phase::Kubelet]));
    machine.systemd.add_running("enabled.service");
    machine.systemd.add_stopped("disabled.service");
    let units = enabled(&[
        (Phase::Kubelet, Service::new("enabled.service")),
        (Phase::Kubelet, Service::new("disabled.service").optional()),
        (Phase::Kubelet, Service::new("new.service")),
        (Phase::Kubelet, Service::new("missing.service").optional()),
        (Phase::Etcd, Service::new("unselected.service")),
    ]);
    machine.converge(&units).await.unwrap();
    assert_eq!(machine.systemd.calls(), ["enable --no-reload disabled.service new.service", "daemon-reload"]);
    assert_eq!(machine.pending(&units).await, None);
}

#[tokio::test]
async fn a_unit_file_changed_by_this_run_or_by_hand_calls_for_a_reload() {
    let units = enabled(&[(Phase::Kubelet, Service::new(UNIT))]);
    let rewritten = running();
    rewritten.cx.shared.note_rewritten(vec![paths::unit("other.service")]);
    let edited = running();
    edited.systemd.edit(UNIT, |unit| unit.needs_reload = true);
    for machine in [rewritten, edited] {
        machine.converge(&units).await.unwrap();
        assert_eq!(machine.systemd.calls(), ["daemon-reload"]);
    }
}

#[tokio::test]
async fn the_reload_waits_only_if_systemd_holds_no_outdated_copy_of_what_a_start_needs() {
    for (new_file, waits) in [
        ("/etc/systemd/system/new.service", true),
        ("/etc/systemd/system/a.service", false),
        ("/etc/systemd/system/a.service.d/1.conf", false),
        ("/etc/systemd/system.conf.d/proxy.conf", false),
    ] {
        let machine = running();
        machine.systemd.add_stopped("new.service");
        machine.write(new_file, "");
        let mut units = enabled(&[(Phase::Kubelet, Service::new(UNIT)), (Phase::Kubelet, Service::new("new.service"))]);
        let late_reload = units.reload_later();
        machine.converge(&units).await.unwrap();
        assert_eq!(machine.converge(&late_reload).await.unwrap().is_some(), waits, "{new_file}");
        assert_eq!(machine.systemd.calls(), ["enable --no-reload new.service", "daemon-reload"], "{new_file}");
    }
}

#[tokio::test]
async fn only_units_that_run_or_would_start_at_boot_are_disabled() {
    let machine = Fixture::new();
    machine.systemd.edit("running", |unit| unit.state = "active".into());
    machine.systemd.edit("enabled", |unit| unit.file_state = "enabled".into());
    machine.systemd.add_stopped("stopped");
    machine.converge(&Disabled(&["running", "enabled", "stopped", "missing"])).await.unwrap();
    assert_eq!(machine.systemd.calls(), ["disable --now running enabled"]);
}
