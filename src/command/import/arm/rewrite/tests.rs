use serde_json::json;

use super::frame::SCRIPT_WAIT as WAIT;
use super::*;
use crate::fetch::digest::Algorithm;
use crate::input::aks_engine::RETRY;

const RUN: &str = r#"/usr/bin/nohup /bin/bash -c "/bin/bash /opt/azure/containers/provision.sh >> /var/log/azure/cluster-provision.log 2>&1""#;

/// A template with odd spacing, whose one command is on line 3.
fn template(command: &str, variables: &Value) -> String {
    format!("{{\r\n\t\"variables\":{variables},\r\n \"commandToExecute\" :  {}, \"z\": 1.0 }}", json!(command))
}

/// A template as aks-engine writes it, with this expression for the command's variables.
fn generated(expression: &str, variables: &Value) -> String {
    template(&format!("[concat('{WAIT}', {expression}, ' {RUN}')]"), variables)
}

fn command_of(template: &str) -> String {
    next_command(template).unwrap().1
}

fn binary(url: &str) -> Binary {
    Binary { url: url.parse().unwrap(), digest: Algorithm::Sha256.of(b"") }
}

#[test]
fn only_the_commands_string_changes() {
    let result = rewrite_text(&generated("'A=1'", &json!({})), None).unwrap();
    let command = command_of(&result.template);
    assert_eq!(result.template, template(&command, &json!({})));
    assert!(command.starts_with("[concat('', 'A=1', ' /usr/bin/nohup"), "{command}");
    assert!(command.contains("nodeboot apply --cse-env") && !command.contains("provision.sh"), "{command}");
}

#[test]
fn rewriting_again_replaces_the_download_or_leaves_it() {
    let original = generated("'A=1'", &json!({}));
    let rewritten = |text: &str, url: Option<&str>| rewrite_text(text, url.map(binary).as_ref()).unwrap().template;
    let first = rewritten(&original, Some("https://a.test/1"));
    assert_eq!(rewritten(&first, None), first);
    assert_eq!(rewritten(&first, Some("https://a.test/2")), rewritten(&original, Some("https://a.test/2")));
}

#[test]
fn quotes_are_doubled_in_an_expression_and_none_comes_from_the_url() {
    let binary = binary("https://a.test/it's");
    let command = |text: &str| command_of(&rewrite_text(text, Some(&binary)).unwrap().template);
    assert!(command(&generated("'A=1'", &json!({}))).contains(" ''https://a.test/it%27s'' "));
    assert!(command(&template(RUN, &json!({}))).contains(" 'https://a.test/it%27s' "));
}

#[test]
fn an_unknown_call_of_the_script_is_refused_with_its_line() {
    let error = rewrite_text(&template("sh /opt/azure/containers/provision.sh", &json!({})), None).err().unwrap();
    assert_eq!(error.to_string(), "the command at line 3 runs provision.sh in a way that is not known");
}

#[test]
fn a_windows_command_is_left_alone_and_does_not_count() {
    let windows = template("powershell.exe", &json!({}));
    assert!(rewrite_text(&windows, None).is_err());
    let result = rewrite_text(&format!("[{windows},{}]", template(RUN, &json!({}))), None).unwrap();
    assert!(result.template.starts_with(&format!("[{windows},")));
    assert_eq!(result.commands, 1);
}

#[test]
fn a_command_that_is_too_long_is_refused_and_one_that_may_be_is_warned_of() {
    let with_text_of = |bytes: usize| {
        let variables = json!({"text": "x".repeat(bytes)});
        rewrite_text(&generated("'A=', variables('text'), parameters('caPrivateKey')", &variables), None)
    };
    assert!(with_text_of(120 << 10).unwrap().warnings.is_empty());
    assert_eq!(with_text_of(126 << 10).unwrap().warnings.len(), 1);
    assert!(with_text_of(128 << 10).is_err());
}

#[test]
fn variables_that_name_each_other_are_measured_in_bounded_time() {
    let variables = json!({"a": format!("[concat({})]", ["variables('a')"; 10].join(","))});
    assert_eq!(rewrite_text(&generated("variables('a')", &variables), None).unwrap().commands, 1);
}

/// The refusal of a generated command in which `old` has become `new`.
fn refusal(old: &str, new: &str) -> String {
    let command = format!("echo $(date),$(hostname); {WAIT}A=1 {RUN}");
    assert!(command.contains(old), "{old}");
    rewrite_text(&template(&command.replacen(old, new, 1), &json!({})), None).err().expect(new).to_string()
}

#[test]
fn whatever_was_added_to_a_generated_command_is_refused_and_never_quoted() {
    for (old, new, cause) in [
        (".sh >>", ".sh hidden >>", "positional arguments"),
        ("echo", "hidden; echo", "something before"),
        ("A=1", "sed -i hidden /opt/azure/containers/provision.sh && A=1", "something before"),
        ("sleep 1;", "sleep 1; hidden;", "something before"),
        ("A=1", "A=1; B=hidden", "something before"),
        ("A=1", "A=1 hidden", "not known"),
        (".sh >>", ".sh && hidden >>", "something after"),
        ("2>&1\"", "2>&1; hidden\"", "something after"),
        ("2>&1\"", "2>&1\" || hidden", "something after"),
        ("2>&1\"", "2>&1\" hidden", "not known"),
        (".sh >>", ".sh.hidden >>", "not known"),
        ("cluster-provision", "hidden", "redirects"),
        ("2>&1\"", "2>&1\" &", "detaches"),
    ] {
        let error = refusal(old, new);
        assert!(error.contains(cause) && !error.contains("hidden"), "{new}: {error}");
    }
}

#[test]
fn what_a_variable_adds_is_seen_too() {
    let variables = json!({"extra": "[concat('reboot; ', 'A=1')]", "run": RUN});
    let error = |text: String| rewrite_text(&text, None).err().unwrap().to_string();
    assert!(error(generated("variables('Extra')", &variables)).contains("something before"));
    assert!(error(template("[variables('run')]", &variables)).contains("in a variable"));
    let positional = RUN.replace(".sh ", ".sh ', parameters('a'), ' ");
    assert!(error(template(&format!("[concat('{positional}')]"), &variables)).contains("positional"));
}

#[test]
fn the_generators_own_test_of_the_network_stays_and_its_background_run_is_warned_of() {
    let test = format!("{} ERR_A=50; retrycmd_if_failure 50 1 3 nc -vz a.test 443 || exit $ERR_A; ", RETRY);
    let command = format!("{test}{WAIT}A=1 {}", RUN.replace("2>&1", "2>&1 &"));
    let result = rewrite_text(&template(&command, &json!({})), None).unwrap();
    assert!(command_of(&result.template).starts_with(&format!("{test}A=1 ")));
    assert!(matches!(&result.warnings[..], [warning] if warning.contains("background")));
    assert!(rewrite_text(&template(&command.replace("ERR_A=50", "reboot"), &json!({})), None).is_err());
}

#[test]
fn an_addition_to_our_command_stays_unless_it_is_within_the_download_that_is_replaced() {
    let first = rewrite_text(&generated("'A=1'", &json!({})), Some(&binary("https://a.test/1"))).unwrap().template;
    let again = |text: String| rewrite_text(&text, Some(&binary("https://a.test/2")));
    assert!(again(first.replace("'A=1'", "'own; A=1'")).unwrap().template.contains("own; A=1"));
    assert!(again(first.replace("curl ", "curl -x proxy ")).is_err());
}

#[test]
fn a_command_in_a_comment_stays_and_one_on_several_lines_is_rewritten() {
    let comment = format!("/* \"commandToExecute\": {} */", json!(RUN));
    let text = generated("'A=1'", &json!({})).replace("'A=1'", "\n'A=1'");
    let result = rewrite_text(&format!("{comment}{text}"), None).unwrap();
    assert!(result.commands == 1 && result.template.starts_with(&comment));
}
