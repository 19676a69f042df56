use serde_json::json;

use super::*;
use crate::facts::Os;
use crate::spec::machine::Instance;

fn on_azure(id: &str) -> Variables {
    let compute = json!({"location": "westeurope", "platformFaultDomain": "1", "tagsList": [{"name": "a"}]});
    let meta_data = json!({"imds": {"compute": compute}, "odd.key-name": 7}).as_object().cloned().unwrap();
    let instance = Instance { id: id.into(), hostname: Some("Node-0".into()), meta_data, ..Instance::default() };
    Variables::of_vm("Azure", &instance, "image", &Os { id: "ubuntu".into(), ..Os::default() })
}

fn offline() -> Variables {
    Variables::offline("node-0", "10.0.0.4".parse().ok())
}

fn rendering(body: &str, variables: &Variables) -> Rendering {
    render(&format!("## template: jinja\n{body}"), variables, &mut BTreeSet::new())
}

#[track_caller]
fn text(body: &str, variables: &Variables) -> String {
    match rendering(body, variables) {
        Rendering::Text(text) => text.trim_start().into(),
        other => panic!("{body}: {other:?}"),
    }
}

#[track_caller]
fn failure(body: &str, variables: &Variables) -> String {
    match rendering(body, variables) {
        Rendering::Failed(reason) => reason,
        other => panic!("{body}: {other:?}"),
    }
}

#[test]
fn variables_have_cloud_inits_names_and_aliases() {
    for (expression, expected) in [
        ("ds.meta_data['local_hostname']", "Node-0"),
        ("ds.meta_data['local-hostname'].lower()", "node-0"),
        ("ds.meta_data.odd_key_name + 1", "8"),
        ("ds.meta_data.imds.compute.tagsList[0].name", "a"),
        (
            "[v1.region, region, v1.availability_zone, cloud_name, distro] | join(' ')",
            "westeurope westeurope 1 azure ubuntu",
        ),
        ("v1['instance-id'].split('-')[-1] | int * 2", "2"),
        ("ds.meta_data.get('absent', 'other')", "other"),
        ("absent | default('none')", "none"),
        ("'imds' in ds.meta_data.keys()", "True"),
    ] {
        assert_eq!(text(&format!("{{{{ {expression} }}}}"), &on_azure("vm-1")), expected, "{expression}");
    }
}

#[test]
fn a_block_takes_its_newline_with_it_and_nothing_is_escaped() {
    let body = "{% for n in (1, 2) %}\n- <{{ n }}>{{ '&\"' }}\n{% endfor %}\n{% if absent %}x{% endif %}end\n";
    assert_eq!(text(body, &offline()), "- <1>&\"\n- <2>&\"\nend\n");
}

#[test]
fn a_failure_names_its_line_in_the_file_and_quotes_no_value() {
    for (line, expected) in [
        ("{{ v1.regoin }}", "`v1.regoin` is not a known variable; did you mean region?"),
        ("{{ ds.meta_data['absent'] }}", "`ds.meta_data.absent`"),
        ("{{ absent.field }}", "`absent`"),
        ("{% for x in absent %}{% endfor %}", "`absent`"),
        ("{% endor %}", "not valid Jinja"),
        ("{{ 'hunter2' 'hunter2' hunter2 }}", "not valid Jinja"),
        ("echo ${#list[@]}", "`${#name}` starts a Jinja comment"),
        ("docker ps --format '{{.Names}}'", "Go's template language"),
        ("{{ 'hunter2' | b64encode }}", "b64encode"),
        ("{{ 'hunter2' - 1 }}", "is not valid for its values"),
    ] {
        for variables in [on_azure("vm-1"), offline()] {
            let reason = failure(&format!("#cloud-config\npassword: hunter2 {line}\nlast: line\n"), &variables);
            assert!(reason.starts_with("line 3: ") && reason.contains(expected), "{line}: {reason}");
            assert!(!reason.contains("hunter2"), "{reason}");
        }
    }
}

#[test]
fn work_output_and_recursion_are_bounded() {
    for (body, expected) in [
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "limit of 500000 steps"),
        ("{% set n = namespace(s='x') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}", "steps"),
        ("{% set s = 'x' * 1000000 %}{% for a in range(9) %}{{ s }}{% endfor %}", "limit of 8 MiB"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "nested more than 100 levels deep"),
        (&format!("{{{{ {}1 }}}}", "(".repeat(100_000)), "not valid Jinja"),
        ("{% include '/etc/passwd' %}", "not valid Jinja"),
    ] {
        let reason = failure(body, &offline());
        assert!(reason.contains(expected), "{reason}");
    }
}

#[test]
fn offline_what_only_the_vm_knows_gets_a_stand_in_and_is_listed() {
    let body = "## template: jinja\n{{ local_hostname }} {{ v1.region }} {{ ds.meta_data.imds.compute.zone | lower }} \
        {{ ds.meta_data.imds.network.interface[0].ipv4.ipAddress[0].privateIpAddress }}";
    let mut unknown = BTreeSet::new();
    let rendered = render(body, &offline(), &mut unknown);
    assert_eq!(rendered, Rendering::Text(format!("\nnode-0 {STAND_IN} {STAND_IN} 10.0.0.4")));
    assert_eq!(Vec::from_iter(unknown), ["ds.meta_data.imds.compute.zone", "v1.region"]);
}

#[test]
fn offline_no_template_fails_that_the_vms_values_could_make_work() {
    for body in [
        "{{ {'westeurope': 1}[v1.region] }}",
        "{{ 'a' + ds.meta_data.imds.compute.location }}",
        "{{ v1.availability_zone | int + 1 }}",
        "{% for tag in ds.meta_data.imds.compute.tagsList %}{{ tag.name }}{% endfor %}",
        "{% if cloud_name != 'azure' %}{{ ds.meta_data.ami_id }}{% endif %}",
    ] {
        text(body, &on_azure("vm-1"));
        assert!(!matches!(rendering(body, &offline()), Rendering::Failed(_)), "{body}");
    }
    assert!(failure("{{ v1.region }} {{ v1.absent }}", &offline()).contains("`v1.absent`"));
}

#[test]
fn a_random_choice_is_the_same_at_each_reading_on_one_vm() {
    let draw = |id| text("{{ range(9999) | random }}", &on_azure(id));
    assert_eq!(draw("vm-1"), draw("vm-1"));
    assert_ne!(draw("vm-1"), draw("vm-2"));
}
