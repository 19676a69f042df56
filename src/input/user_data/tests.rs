use super::*;
use crate::spec::machine::{MachineFile, Runs, Stage};

fn message(parts: &[(&str, &str)]) -> String {
    let mut text = "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n".to_owned();
    for (mime_type, body) in parts {
        text += &format!("--b\nContent-Type: {mime_type}\n\n{body}\n");
    }
    text + "--b--\n"
}

fn read_text(text: &str) -> (Machine, Problems) {
    let mut problems = Problems::default();
    (read(text.as_bytes(), &mut problems), problems)
}

#[test]
fn scripts_come_before_runcmd_and_each_has_its_stage() {
    let (machine, _) = read_text(&message(&[
        ("text/cloud-config", "runcmd: [a]"),
        ("text/plain", "#cloud-boothook\necho hook"),
        ("text/x-shellscript-per-boot", "#!/bin/bash\necho again"),
        ("text/x-shellscript", "echo once"),
    ]));
    let scripts: Vec<_> =
        machine.scripts.iter().map(|script| (script.name.as_str(), script.stage, script.runs)).collect();
    let expected = [
        ("script-1", Stage::Network, Runs::AtEveryBoot),
        ("script-2", Stage::Final, Runs::AtEveryBoot),
        ("script-3", Stage::Final, Runs::UntilSuccess),
        ("runcmd", Stage::Final, Runs::UntilSuccess),
    ];
    assert_eq!(scripts, expected);
    assert_eq!(machine.scripts[0].text.trim_end(), "#!/bin/sh\necho hook");
}

#[test]
fn a_later_part_replaces_only_the_keys_that_it_has() {
    let parts = [("text/cloud-config", "hostname: a\npackages: [x]"), ("text/plain", "#cloud-config\nhostname: b")];
    let (machine, _) = read_text(&message(&parts));
    assert_eq!(machine.hostname.as_deref(), Some("b"));
    assert_eq!(machine.packages, ["x"]);
}

#[test]
fn nothing_runs_from_a_message_that_is_cut_off() {
    let whole = message(&[("text/x-shellscript", "#!/bin/sh\necho a")]);
    let (machine, problems) = read_text(whole.trim_end_matches("--b--\n"));
    assert!(machine.scripts.is_empty());
    assert_eq!(problems.errors.len(), 1);
}

#[test]
fn a_node_config_is_told_from_a_script_that_writes_one() {
    let (config, _) = read_text("{\"apiVersion\": \"nodeboot/v1\"}");
    assert!(config.node.is_some());
    let (script, _) = read_text("#!/bin/sh\ncat >node.yaml <<END\napiVersion: nodeboot/v1\nEND\n");
    assert!(script.node.is_none());
    assert_eq!(script.scripts.len(), 1);
}

#[test]
fn a_part_of_another_type_is_not_run_whatever_it_starts_with() {
    let (machine, problems) = read_text(&message(&[("text/part-handler", "#!/bin/sh\necho a")]));
    assert!(machine.scripts.is_empty());
    assert!(problems.errors[0].message.contains("text/part-handler"));
}

#[test]
fn any_user_data_that_is_passed_over_is_reported() {
    let pieces: [&[u8]; 21] = [
        b"## template: jinja\n",
        b"#cloud-config-archive\n",
        b"{{ ",
        b"#cloud-config\n",
        b"#!",
        b"#cloud-boothook\n",
        b"#include\n",
        b"apiVersion: nodeboot/v1\n",
        b"runcmd: [a]\n",
        b"MIME-Version: 1.0\n",
        b"Content-Type: multipart/mixed; boundary=b\n",
        b"Content-Transfer-Encoding: base64\n",
        b"--b\n",
        b"--b--\n",
        b"\n",
        b"\r\n",
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"\x1f\x8b",
        b"H4sI",
        b"\0",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut understood = 0;
    let variables = Variables::offline("vm", None);
    for _ in 0..20_000 {
        let bytes: Vec<u8> =
            (0..random.usize(..9)).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect();
        let mut problems = Problems::default();
        let text = String::from_utf8_lossy(&bytes);
        let machine = read_in(Setting::Offline(&variables), &bytes, &mut problems).machine;
        let has_effect = !machine.scripts.is_empty() || machine.node.is_some();
        understood += usize::from(has_effect);
        // In a MIME message it may be a header, or stand outside the parts.
        if text.contains("\nruncmd") && !text.contains("MIME") {
            assert!(has_effect || !problems.errors.is_empty() || !problems.warnings.is_empty(), "{text:?}");
        }
    }
    assert!(understood > 500);
}

fn offline(text: &str) -> (Machine, Problems) {
    let mut problems = Problems::default();
    let variables = Variables::offline("vm", None);
    (read_in(Setting::Offline(&variables), text.as_bytes(), &mut problems).machine, problems)
}

fn script_names(machine: &Machine) -> Vec<&str> {
    machine.scripts.iter().map(|script| script.name.as_str()).collect()
}

#[test]
fn what_would_do_nothing_is_an_error_that_names_it() {
    for (text, expected) in [
        ("#part-handler\ndef list_types(): pass", "`#part-handler`"),
        ("#cloud-config-jsonp\n[]", "`#cloud-config-jsonp`"),
        (r#"{"ignition": {"version": "2.3.0"}}"#, "Ignition"),
        ("#cloud-init\nruncmd: [a]", "unknown header `#cloud-init`"),
        ("runcmd: [a]", "has no header"),
        ("## template: basic\n#cloud-config\nruncmd: [a]", "unsupported kind"),
        ("## template: jinja\nruncmd: [a]", "as rendered: has no header"),
        ("#cloud-config\nchef: {}\npuppet: {}", "none of its keys: `chef`, `puppet`"),
        ("#cloud-config\n# nothing yet\nruncmd:", "has no cloud-config key"),
        ("#cloud-config-archive\n[]", "has no cloud-config key"),
        ("#cloud-config-archive\nruncmd: [a]", "must be a YAML list"),
        ("#cloud-config-archive\n- '#!/bin/sh'\n- {type: text/cloud-config}", "part 2: must be a string"),
        ("#include\n", "has no cloud-config key"),
        ("#include\nftp://host/file", "line 2"),
        (&message(&[("text/jinja2", "#!/bin/sh")]), "no `## template: jinja` line"),
    ] {
        let errors = offline(text).1.errors;
        assert!(errors.len() == 1 && errors[0].to_string().contains(expected), "{text}: {errors:?}");
    }
}

#[test]
fn a_template_is_what_it_renders_to_wherever_it_lies() {
    let script = "## template: jinja\n#!/bin/sh\necho {{ v1.local_hostname }}";
    let archive = format!("#cloud-config-archive\n- {script:?}\n- 'hostname: archived'");
    let parts = [
        ("text/jinja2", script),
        ("text/x-shellscript", script),
        ("text/plain", &archive),
        ("text/plain", "#!/bin/sh\necho vm"),
    ];
    let (machine, problems) = read_text(&message(&parts));
    assert!(problems.errors.is_empty(), "{problems:?}");
    // The scripts that the first release ran keep their names.
    assert_eq!(script_names(&machine), ["part-1", "script-1", "part-3.1", "script-2"]);
    assert!(machine.scripts.iter().all(|script| script.text.trim_end() == "#!/bin/sh\necho vm"));
    assert_eq!(machine.hostname.as_deref(), Some("archived"));
}

#[test]
fn a_template_saved_on_windows_gives_the_same_and_yaml_errors_keep_their_lines() {
    let text = "\u{feff}## template: jinja\r\n#cloud-config\r\nhostname: {{ local_hostname }}-a\r\n";
    assert_eq!(read_text(text).0.hostname.as_deref(), Some("vm-a"));
    let (_, problems) = read_text(&format!("{text}a: b: c\r\n"));
    assert!(problems.errors[0].message.contains("line 4"), "{problems:?}");
}

#[test]
fn an_error_that_a_stand_in_may_cause_is_a_warning_and_others_stay() {
    let head = "## template: jinja\n#cloud-config\nwrite_files: [{path: /a, permissions: {{ ds.meta_data.imds.compute.tags }} }]";
    let (_, problems) = offline(head);
    assert!(problems.errors.is_empty() && problems.warnings.len() == 2, "{problems:?}");
    assert_eq!(offline(&format!("{head}\nruncmd: 1")).1.errors.len(), 1);
}

fn with_includes(text: &str, served: &[(&str, &str)]) -> (Reading, Problems) {
    let key = |url| include::entries(url, false).remove(0).unwrap().key();
    let included = served.iter().map(|(url, text)| (key(url), text.as_bytes().to_vec())).collect();
    let variables = Variables::offline("vm", None);
    let mut problems = Problems::default();
    (read_in(Setting::Online { variables: &variables, included: &included }, text.as_bytes(), &mut problems), problems)
}

#[test]
fn includes_nest_and_those_not_at_hand_are_listed() {
    let text = "#include http://h/a\n# a comment\n#include-once\nfile:///b\nhttp://h/c?sig=hunter2";
    let served = [("http://h/a", "#include\n/script"), ("/script", "#!/bin/sh"), ("/b", "#cloud-config\nhostname: b")];
    let (reading, _) = with_includes(text, &served);
    assert_eq!(script_names(&reading.machine), ["part-1.1"]);
    assert_eq!(reading.machine.hostname.as_deref(), Some("b"));
    assert!(matches!(reading.missing[..], [Include { is_once: true, .. }]));

    let (_, problems) = offline(text);
    assert!(problems.errors.is_empty() && problems.warnings.len() == 3, "{problems:?}");
    assert!(!format!("{problems:?}").contains("hunter2"));
}

#[test]
fn an_include_that_leads_back_to_itself_ends() {
    let text = "#include\nhttp://h/a\nhttp://h/a\nhttp://h/a";
    let (_, problems) = with_includes(text, &[("http://h/a", text)]);
    assert!(problems.errors[0].message.contains("includes itself"), "{problems:?}");
}

#[test]
fn a_part_says_how_it_is_merged() {
    for (how, expected) in [
        ("null", "c"),
        ("'dict(no_replace,recurse_list)+list(append)'", "a b c"),
        ("[{name: dict, settings: [recurse_array]}, {name: list, settings: [prepend]}]", "c a b"),
        ("[[dict, recurse_list], [list]]", "c b"),
        ("'dict(no_replace)+list(append)'", "a b"),
        ("'list(append)'", "a b c"),
    ] {
        let second = format!("merge_how: {how}\npackages: [c]");
        let (machine, problems) =
            read_text(&message(&[("text/cloud-config", "packages: [a, b]"), ("text/cloud-config", &second)]));
        assert_eq!(machine.packages.join(" "), expected, "{how}");
        assert!(problems.errors.is_empty(), "{problems:?}");
    }
}

#[test]
fn files_of_several_parts_keep_their_bytes_and_modes_when_they_are_joined() {
    let first = "write_files: [{path: /a, content: !!binary /wA=, permissions: 0750}, {path: /b, content: 1.10}]";
    let second = "text/cloud-config\nMerge-Type: dict(recurse_list)+list(append)";
    let third = r#"write_files: [{path: /c, content: "\x7f\x85\u2028é"}]"#;
    let (machine, problems) = read_text(&message(&[("text/cloud-config", first), (second, third)]));
    assert!(problems.errors.is_empty() && problems.warnings.is_empty(), "{problems:?}");
    let alone = [first, third].map(|part| read_text(&format!("#cloud-config\n{part}")).0.files);
    let told = |file: &MachineFile| (file.spec.path.clone(), file.spec.content.0.clone(), file.spec.mode.0);
    assert_eq!(Vec::from_iter(machine.files.iter().map(told)), Vec::from_iter(alone.iter().flatten().map(told)));
    assert_eq!(machine.files.len(), 3);
}
