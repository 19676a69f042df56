//! Each test gives only the variables and files that it is about, and so overlooks the errors for the others.

use serde_json::{Value, json};

use super::*;
use crate::spec::{AzureCniMode, Capability};
use crate::sys::root::Attributes;

const HOSTNAME: &str = "master-0";

pub fn custom_data(files: &[(&str, &str)], runcmd: &[&str]) -> String {
    let files: Vec<Value> = files.iter().map(|(path, text)| json!({"path": path, "content": text})).collect();
    json!({"write_files": files, "runcmd": runcmd}).to_string()
}

pub fn import_text(variables: &str, custom_data: &str) -> (Spec, Problems) {
    let mut problems = Problems::default();
    let variables = CseVariables::from_command(variables, "command", &mut problems).unwrap();
    let data = cloud_config::read(custom_data, &mut problems);
    (import(variables, data, HOSTNAME, &mut problems), problems)
}

pub fn spec_of(variables: &str, files: &[(&str, &str)]) -> Spec {
    import_text(variables, &custom_data(files, &[])).0
}

fn text_of(spec: &Spec, path: &str) -> String {
    spec.files.iter().find(|file| file.path == Path::new(path)).unwrap().text().into_owned()
}

#[test]
fn an_input_without_scripts_is_read_as_of_2019_if_it_has_a_target_environment() {
    let today = spec_of("NETWORK_PLUGIN=azure", &[]);
    assert_eq!(today.network.azure_cni.mode, Some(AzureCniMode::Transparent));
    assert!(!today.azure.unwrap().write_config);

    let of_2019 = spec_of("NETWORK_PLUGIN=azure TARGET_ENVIRONMENT=", &[]);
    assert_eq!(of_2019.network.azure_cni.mode, None);
    assert!(of_2019.azure.unwrap().write_config);
}

#[test]
fn hyperkube_is_used_in_2019_and_before_1_17() {
    for (variables, is_used) in [
        ("KUBERNETES_VERSION=1.16.9", true),
        ("KUBERNETES_VERSION=1.17.0", false),
        ("KUBERNETES_VERSION=1.17.0 TARGET_ENVIRONMENT=AzurePublicCloud", true),
    ] {
        let spec = spec_of(&format!("HYPERKUBE_URL=registry.test/hyperkube:v1 {variables}"), &[]);
        assert_eq!(spec.artifacts.kubernetes.image.is_some(), is_used, "{variables}");
    }
}

#[test]
fn the_cloud_is_named_by_the_variable_then_the_script_then_the_location() {
    let cloud = |variables: &str, line: &str| {
        let files = [("/opt/azure/containers/provision_configs.sh", line)];
        spec_of(&format!("LOCATION=ChinaEast2 {variables}"), &files).azure.unwrap().cloud
    };
    assert_eq!(cloud("TARGET_ENVIRONMENT=A", r#""cloud": "B","#), "A");
    assert_eq!(cloud("", r#""cloud": "B","#), "B");
    assert_eq!(cloud("", r#""cloud": "${TARGET_ENVIRONMENT}","#), "AzureChinaCloud");
}

#[test]
fn provider_fields_get_their_json_types() {
    let variables = "SUBNET= USE_INSTANCE_METADATA=True CLOUDPROVIDER_RATELIMIT= CLOUDPROVIDER_RATELIMIT_QPS=1.5 \
        CLOUDPROVIDER_BACKOFF_MODE=v2 CLOUDPROVIDER_BACKOFF_JITTER=1";
    let expected = json!({
        "subnetName": "",
        "useInstanceMetadata": true,
        "cloudProviderRateLimitQPS": 1.5,
        "cloudProviderBackoffMode": "v2",
        "providerKeyName": "k8s",
    });
    assert_eq!(json!(spec_of(variables, &[]).azure.unwrap().provider), expected);
}

#[test]
fn only_variables_that_nothing_knows_are_warned_of() {
    let (_, problems) = import_text("MASTER_VM_NAME=a ETCD_VERSION=3.3.25 NOVELTY=1", &custom_data(&[], &[]));
    let places: Vec<_> = problems.warnings.iter().map(|warning| &warning.place).collect();
    assert_eq!(places, ["NOVELTY"]);
}

#[test]
fn only_a_master_with_a_member_gets_an_etcd_disk() {
    assert_eq!(spec_of("MASTER_NODE=true", &[]).disks, [Disk::for_etcd()]);

    let with_cosmos = spec_of("MASTER_NODE=true COSMOS_URI=db.test", &[]);
    assert_eq!(with_cosmos.cluster.external_etcd.as_deref(), Some("https://db.test:2379"));
    assert!(with_cosmos.etcd.is_none() && with_cosmos.disks.is_empty());

    let agent = spec_of("COSMOS_URI=db.test", &[]);
    assert!(agent.cluster.external_etcd.is_none() && agent.disks.is_empty());
}

#[test]
fn the_kubelets_defaults_become_flags_labels_and_environment() {
    let text = "# note\nKUBELET_CONFIG=--a=1 \\\n --v=4\nKUBELET_NODE_LABELS=\"x=1,y\"\nOTHER='z'\n";
    let kubelet = spec_of("A=1", &[(paths::KUBELET_DEFAULTS, text)]).kubelet;
    assert_eq!(kubelet.flags.joined(), "a=1,v=4,volume-plugin-dir=/etc/kubernetes/volumeplugins");
    assert_eq!(kubelet.labels.joined(), "x=1,y=");
    assert_eq!(kubelet.environment.joined(), "OTHER=z");
}

#[test]
fn the_kubelet_scripts_edits_are_made_now_and_leave_the_script() {
    let script = "for f in a b; do\n  sed -i \"s|<name>|$f|g\" /etc/$f\ndone\nmount x\n";
    let spec = spec_of("A=1", &[(paths::KUBELET_SCRIPT, script), ("/etc/a", "1 <name>"), ("/etc/b", "2 <name>")]);
    assert_eq!([text_of(&spec, "/etc/a"), text_of(&spec, "/etc/b")], ["1 a", "2 b"]);
    assert_eq!(spec.kubelet.start_script, "for f in a b; do\n  : 'nodeboot has made this edit'\ndone\nmount x\n");
}

#[test]
fn an_edit_that_cannot_be_made_whole_stays_in_the_script() {
    for script in [
        "sed -i s/old/new/ /etc/a /etc/not-in-the-input",
        "for f in a not-in-the-input; do\nsed -i s/old/new/ /etc/$f\ndone",
        "sed -i 's/o.d/new/' /etc/a",
        "sed -i s/old/$(hostname)/ /etc/a",
    ] {
        let spec = spec_of("A=1", &[(paths::KUBELET_SCRIPT, script), ("/etc/a", "old")]);
        assert_eq!(text_of(&spec, "/etc/a"), "old", "{script}");
        assert_eq!(spec.kubelet.start_script, script);
    }
}

#[test]
fn the_encryption_key_ends_up_in_neither_the_script_nor_the_file() {
    let placeholder = paths::ENCRYPTION_KEY_PLACEHOLDER;
    let script = format!(r#"sed -i "s|{placeholder}|\"c2VjcmV0\"|g" /etc/a"#);
    let spec = spec_of("A=1", &[(paths::KUBELET_SCRIPT, &script), ("/etc/a", placeholder)]);
    assert_eq!(text_of(&spec, "/etc/a"), placeholder);
    assert!(!spec.kubelet.start_script.contains("c2VjcmV0"));
    assert_eq!(spec.pki.encryption_key.unwrap().expose(), "c2VjcmV0");
}

#[test]
fn superseded_scripts_are_dropped_with_their_calls_and_the_operators_lines_stay() {
    let runcmd = [
        "set -x",
        ". /opt/azure/containers/provision_source.sh",
        "/bin/bash /opt/azure/containers/mountetcd.sh",
        "/opt/azure/containers/mine.sh",
    ];
    let (spec, _) = import_text("A=1", &custom_data(&[("/opt/azure/containers/mountetcd.sh", "x")], &runcmd));
    assert!(spec.files.is_empty());
    assert_eq!(spec.runcmd, ["/opt/azure/containers/mine.sh"]);
}

#[test]
fn a_function_is_a_setting_only_where_it_is_called() {
    let disables = |script| spec_of("A=1", &[("/opt/azure/containers/provision.sh", script)]).system.disable_sshd;
    assert!(disables("  disableSshd\n"));
    assert!(!disables("disableSshd() {\n}\n"));
}

#[test]
fn generated_custom_data_without_its_last_key_is_cut_off() {
    let (_, problems) = import_text("A=1", "write_files: [{path: /opt/azure/containers/provision.sh, content: x}]");
    assert_eq!(problems.errors[0].place, cloud_config::PLACE);
}

#[test]
fn a_command_that_cannot_be_read_gives_no_spec() {
    let directory = tempfile::tempdir().unwrap();
    let variables = Variables::Command(directory.path().join("absent"));
    let mut problems = Problems::default();
    assert!(read(&Root::new(directory.path()), &variables, None, HOSTNAME, &mut problems).is_none());
    assert_eq!(problems.errors.len(), 1);
}

#[test]
fn what_is_installed_wins_over_the_original_input() {
    let directory = tempfile::tempdir().unwrap();
    let root = Root::new(directory.path());
    for (path, text) in [
        ("/etc/edited", "new"),
        ("/etc/emptied", "\n"),
        (paths::AZURE_JSON, r#"{"aadClientId": "rotated"}"#),
        (paths::ETCD_DEFAULTS, "DAEMON_ARGS=--name old\nDAEMON_ARGS=--name renamed\n"),
    ] {
        root.write(path.as_ref(), Attributes::mode(0o600), text.as_bytes()).unwrap();
    }
    let command = "MASTER_NODE=true SERVICE_PRINCIPAL_CLIENT_ID=first KUBERNETES_VERSION=1.23.5-azs ETCD_VERSION=3.3.1";
    let found = Found {
        command: Some(crate::secret::Secret::new(command)),
        kubernetes: Some("1.23.5".into()),
        etcd: Some("3.3.25".into()),
    };
    let data = custom_data(&[("/etc/edited", "old"), ("/etc/emptied", "old")], &["echo once"]);
    let spec = read(&root, &Variables::Installed(found), Some(&data), HOSTNAME, &mut Problems::default()).unwrap();

    assert_eq!([text_of(&spec, "/etc/edited"), text_of(&spec, "/etc/emptied")], ["new", "old"]);
    assert_eq!(spec.capabilities.get(Capability::ScriptHelpers), Some(true));
    assert!(spec.runcmd.is_empty());
    assert_eq!(spec.azure.unwrap().client_id, "rotated");
    assert_eq!(spec.kubernetes.version.unwrap().to_string(), "1.23.5-azs");
    let etcd = spec.etcd.unwrap();
    assert_eq!(etcd.version.unwrap().to_string(), "3.3.25");
    assert_eq!(etcd.flags["name"], "renamed");
}
