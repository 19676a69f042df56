use super::*;

fn changed(phase: Phase, id: StepId, change: ChangeKind) -> StepRecord {
    StepRecord {
        id: Some(id),
        change: Some(change),
        summary: Some("do it".into()),
        ..StepRecord::new(phase, "a step", StepOutcome::Changed)
    }
}

fn file(path: &str, change: ChangeKind) -> StepRecord {
    changed(Phase::Files, StepId::Path(path.into()), change)
}

fn unit(phase: Phase, change: ChangeKind) -> StepRecord {
    changed(phase, StepId::Unit("some.service".into()), change)
}

fn every_kind() -> Vec<(ChangeKind, Option<&'static str>)> {
    let names = |one: &str, other: &str| vec![one.to_owned(), other.to_owned()];
    let other = Some("does not match the config; needed change: do it");
    vec![
        (ChangeKind::Create, Some("is missing")),
        (ChangeKind::Update, Some("differs from the config")),
        (ChangeKind::Generate, Some("is missing, damaged or expired")),
        (ChangeKind::Install(names("/bin/a", "/bin/b")), Some("is not as it was installed: /bin/a, /bin/b")),
        (ChangeKind::Install(names("jq", "socat")), Some("is not as it was installed: jq socat")),
        (ChangeKind::Enable(names("a.service", "b.timer")), Some("a.service, b.timer will not start at boot")),
        (ChangeKind::Start, Some("is stopped")),
        (ChangeKind::Restart(Some("/etc/a".into())), Some("has not been restarted since /etc/a changed")),
        (ChangeKind::SetOwner, Some("has the wrong owner; do it")),
        (ChangeKind::Restart(None), other),
        (ChangeKind::SetMode, other),
        (ChangeKind::Remove, other),
        (ChangeKind::Run, other),
        (ChangeKind::Other, other),
        (ChangeKind::WriteLater, None),
        (ChangeKind::Download, None),
    ]
}

#[test]
fn each_kind_of_change_is_told_as_what_is_wrong_now() {
    for (kind, problem) in every_kind() {
        let found = finding(&file("/etc/a", kind.clone())).map(|finding| finding.problem);
        assert_eq!(found.as_deref(), problem, "{kind:?}");
    }
}

#[test]
fn no_wording_of_a_label_or_summary_changes_a_findings_kind_or_cure() {
    let known = [Finding::fault(Layer::Kubelet, "kubelet.service", "is stopped").fix("").about("kubelet.service")];
    let verdict = |step: &StepRecord| {
        let found = findings(std::slice::from_ref(step), &Baseline::Saved, &known).pop();
        found.map(|finding| (finding.severity, finding.layer, finding.fix, finding.cure))
    };
    let wordings =
        [("hook a", "restart"), ("fetch a", "start"), ("/etc/nodeboot", "write it"), ("kubelet.service", "download")];
    for phase in [Phase::Files, Phase::Etcd, Phase::ControlPlane] {
        for (kind, _) in every_kind() {
            let step = unit(phase, kind);
            for (label, summary) in wordings {
                let reworded = StepRecord { name: label.into(), summary: Some(summary.into()), ..step.clone() };
                assert_eq!(verdict(&reworded), verdict(&step), "{reworded:?}");
            }
        }
    }
}

#[test]
fn a_stopped_service_is_in_its_components_layer_and_its_files_are_not() {
    for (phase, expected) in [
        (Phase::Runtime, Layer::Runtime),
        (Phase::Etcd, Layer::Etcd),
        (Phase::Kubelet, Layer::Kubelet),
        (Phase::Network, Layer::ControlPlane),
    ] {
        assert_eq!(layer(&unit(phase, ChangeKind::Start)), expected);
        assert_eq!(layer(&changed(phase, StepId::Path("/etc/a".into()), ChangeKind::Update)), Layer::Files);
    }
}

#[test]
fn of_the_control_plane_only_what_is_in_etc_counts_as_files() {
    let layer_of = |id| layer(&changed(Phase::ControlPlane, id, ChangeKind::Other));
    assert_eq!(layer_of(StepId::Path(paths::manifest("kube-apiserver"))), Layer::Files);
    assert_eq!(layer_of(StepId::Task("role-label", None)), Layer::Cluster);
}

#[test]
fn housekeeping_and_preflight_are_no_drift_unless_their_check_fails() {
    let housekeeping = StepRecord { is_housekeeping: true, ..file("/etc/a", ChangeKind::Create) };
    let preflight = StepRecord { phase: Phase::Preflight, ..file("/etc/a", ChangeKind::Create) };
    for step in [housekeeping, preflight] {
        assert!(finding(&step).is_none());
        let failed = StepRecord { outcome: StepOutcome::Failed, change: None, ..step };
        assert_eq!(finding(&failed).unwrap().cure, None);
    }
}

#[test]
fn a_wait_is_no_drift() {
    assert!(finding(&StepRecord { outcome: StepOutcome::Verified, ..unit(Phase::Ready, ChangeKind::Other) }).is_none());
}

#[test]
fn a_fault_hides_the_drift_of_the_same_thing_but_a_warning_does_not() {
    let steps = [unit(Phase::Kubelet, ChangeKind::Start), file("/etc/a", ChangeKind::Update)];
    let count = |known: Finding| findings(&steps, &Baseline::Saved, &[known]).len();
    assert_eq!(count(Finding::fault(Layer::Kubelet, "other words", "").fix("").about("some.service")), 1);
    assert_eq!(count(Finding::fault_at(Layer::Credentials, Path::new("/etc/a"), "").fix("")), 1);
    assert_eq!(count(Finding::warning(Layer::Kubelet, "other words", "").fix("").about("some.service")), 2);
}

#[test]
fn without_a_saved_config_only_credentials_and_missing_files_of_the_input_are_compared() {
    let baseline = Baseline::Discovered { given_files: vec!["/etc/given".into()] };
    let fix = |step| findings(&[step], &baseline, &[]).pop().map(|finding| finding.fix);
    for step in [
        file("/etc/kubernetes/certs/ca.crt", ChangeKind::Update),
        file(paths::AZURE_JSON, ChangeKind::SetMode),
        file("/etc/given", ChangeKind::Create),
    ] {
        assert_eq!(fix(step).unwrap(), "nodeboot adopt, then nodeboot repair");
    }
    assert_eq!(fix(file("/etc/given", ChangeKind::Update)), None);
    assert_eq!(fix(file("/etc/other", ChangeKind::Create)), None);
    assert_eq!(fix(unit(Phase::Kubelet, ChangeKind::Start)), None);
}

#[test]
fn what_a_service_seems_to_lack_counts_only_if_it_has_answered() {
    let id = StepId::Task("pause-image", None);
    let verdict = |outcome, runtime: Outcome| {
        let step = StepRecord { outcome, ..changed(Phase::Runtime, id.clone(), ChangeKind::Create) };
        let asking = BTreeSet::from([id.clone()]);
        let preview = Preview { baseline: Baseline::Saved, is_unfinished: false, asking, steps: Ok(vec![step]) };
        preview.reports(&[Report::new("runtime.service", runtime)]).map(|report| report.outcome)
    };
    let down = || Ok(vec![Finding::fault(Layer::Runtime, "containerd", "is stopped").fix("")]);
    assert_eq!(verdict(StepOutcome::Changed, Ok(Vec::new())), [Verdict::Passed, Verdict::Fault]);
    assert_eq!(verdict(StepOutcome::Changed, down()), [Verdict::Passed, Verdict::NotRun]);
    assert_eq!(verdict(StepOutcome::Failed, Ok(Vec::new())), [Verdict::Passed, Verdict::NotRun]);
}

#[test]
fn a_drop_in_that_is_yet_to_be_read_is_a_fault_only_if_it_is_the_configs() {
    let path = "/etc/systemd/system/some.service.d/50-mine.conf";
    let restart = unit(Phase::Runtime, ChangeKind::Restart(Some(path.into())));
    let written = StepRecord { outcome: StepOutcome::Unchanged, ..file(path, ChangeKind::Update) };
    assert!(!findings(std::slice::from_ref(&restart), &Baseline::Saved, &[])[0].is_fault());
    assert!(findings(&[written, restart], &Baseline::Saved, &[])[0].is_fault());
}
