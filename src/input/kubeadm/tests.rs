use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::golden::support::kubeadm::{self, Verdict};
use crate::input::user_data;
use crate::spec::Problems;
use crate::spec::machine::Machine;

const PATH: &str = "/run/kubeadm/kubeadm.yaml";
const BAD_RANGE: &str =
    "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nnetworking: {podSubnet: RANGE}\n";

fn machine(user_data: &Value) -> Machine {
    let mut problems = Problems::default();
    let machine = user_data::read(format!("#cloud-config\n{user_data}").as_bytes(), &mut problems);
    assert_eq!(problems.errors, []);
    machine
}

fn check(user_data: &Value) -> Problems {
    let mut problems = Problems::default();
    super::check(&machine(user_data), &mut problems);
    problems
}

fn check_text(text: &str) -> Problems {
    check(&json!({"write_files": [{"path": PATH, "encoding": "b64", "content": BASE64_STANDARD.encode(text)}]}))
}

#[test]
fn each_case_gets_its_verdict_with_the_file_and_the_field_and_no_token_also_as_windows_saves_it() {
    for case in kubeadm::cases() {
        for text in [case.text.clone(), format!("\u{feff}{}", case.text.replace('\n', "\r\n"))] {
            let Problems { errors, warnings, .. } = check_text(&text);
            let (expected, unexpected) = match case.ours {
                Verdict::Error => (errors, warnings),
                Verdict::Warning => (warnings, errors),
                Verdict::Valid => (Vec::new(), [errors, warnings].concat()),
            };
            assert_eq!(unexpected, [], "{text}");
            assert_eq!(expected.len(), usize::from(case.ours != Verdict::Valid), "{expected:?} in {text}");
            for line in expected.iter().map(ToString::to_string) {
                assert!(line.starts_with(PATH) && line.contains(&case.names), "{line} in {text}");
                assert!(!line.contains("0123456789"), "{line}");
            }
        }
    }
}

#[test]
fn a_file_that_only_quotes_a_config_is_not_checked() {
    let nested = BAD_RANGE.replace('\n', "\n    ");
    for text in [
        format!("#!/bin/sh\ncat <<END\n---\n{BAD_RANGE}---\nEND\n"),
        format!("cat >a.yaml <<END\n---\n{BAD_RANGE}---\nEND\n"),
        format!("apiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    {nested}"),
    ] {
        let problems = check_text(&text);
        assert_eq!([problems.errors, problems.warnings].concat(), [], "{text}");
    }
}

#[test]
fn a_file_is_checked_as_its_entries_leave_it() {
    let (start, end) = BAD_RANGE.split_at(BAD_RANGE.find("networking").unwrap());
    let appended = [json!({"path": PATH, "content": start}), json!({"path": PATH, "content": end, "append": true})];
    assert_eq!(check(&json!({"write_files": appended})).errors.len(), 1);
    let replaced = [json!({"path": PATH, "content": BAD_RANGE}), json!({"path": PATH, "content": start})];
    assert_eq!(check(&json!({"write_files": replaced})).errors, []);
}

#[test]
fn what_a_script_may_fill_in_is_only_a_warning() {
    let counts = |command: &str| {
        let problems = check(&json!({"write_files": [{"path": PATH, "content": BAD_RANGE}], "runcmd": [command]}));
        (problems.errors.len(), problems.warnings.len())
    };
    assert_eq!(counts(&format!("kubeadm init --config {PATH} && kubeadm init --config='{PATH}'")), (1, 0));
    assert_eq!(counts(&format!("sed -i s,RANGE,$PODS, {PATH}; kubeadm init --config {PATH}")), (0, 1));
}

#[test]
fn a_boot_is_only_warned() {
    let mut problems = Problems::default();
    super::advise(&machine(&json!({"write_files": [{"path": PATH, "content": BAD_RANGE}]})), &mut problems);
    assert_eq!((problems.errors.len(), problems.warnings.len()), (0, 1));
}
