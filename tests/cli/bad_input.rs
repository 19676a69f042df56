//! Input that cannot work is refused, with every problem named. Input saved another way is not.

use crate::nodeboot::{CLUSTER, Scratch};
use crate::support::cluster::Cluster;
use crate::support::input::{Encoding, base64, gzip};

#[test]
fn every_problem_is_named_at_once_and_nothing_is_written() {
    let mut input = CLUSTER.master(0);
    input.unset("TENANT_ID").set("KUBELET_PRIVATE_KEY", base64(&CLUSTER.pki["kubeconfig"].key));
    input.set("CLOUDPROVIDER_BACKOFF_RETRIES", "six").set("NETWORK_PLUGIN", "weave");
    input.variables.get_mut("ETCD_SERVER_PRIVATE_KEY").unwrap().insert(1100, '%');
    input.edit("/etc/kubernetes/manifests/kube-scheduler.yaml", "[kube-scheduler]", "[kube-scheduler");
    let scratch = Scratch::new();

    scratch
        .run_on(&input, "render --out node")
        .exits(2)
        .reports("TENANT_ID: is missing")
        .reports("KUBELET_PRIVATE_KEY")
        .reports("CLOUDPROVIDER_BACKOFF_RETRIES: must be a number")
        .reports("NETWORK_PLUGIN: expected one of kubenet")
        .reports("ETCD_SERVER_PRIVATE_KEY: has invalid base64")
        .reports("kube-scheduler.yaml: not valid YAML at line")
        .reports("6 problems")
        .reveals_none_of(&CLUSTER.secret_fragments());
    assert!(!scratch.path("node").exists());

    let report = scratch.run_on(&input, "validate --output json").exits(2).json();
    assert_eq!((&report["valid"], report["errors"].as_array().unwrap().len()), (&false.into(), 6));
}

#[test]
fn a_certificate_of_another_cluster_is_refused() {
    let other = Cluster::new(1);
    let mut input = CLUSTER.agent(0);
    input.write("/etc/kubernetes/certs/ca.crt", 0o644, Encoding::Base64, &other.pki["ca"].certificate);
    Scratch::new().run_on(&input, "validate").exits(2).reports("not issued by the cluster's CA");
}

#[test]
fn a_file_that_is_cut_off_anywhere_is_refused() {
    let input = CLUSTER.master(1);
    let (command, custom_data) = (input.command_line(), input.custom_data());
    let scratch = Scratch::new();
    let secrets = CLUSTER.secret_fragments();
    for (name, whole) in [("command.sh", &command), ("custom-data.yaml", &custom_data)] {
        scratch.write("command.sh", &command);
        scratch.write("custom-data.yaml", &custom_data);
        for part in 0..20 {
            scratch.write(name, &whole[..whole.len() * part / 20]);
            scratch.run_on_saved(&input, "validate").exits(2).reveals_none_of(&secrets);
        }
    }
}

#[test]
fn files_are_read_as_people_save_them() {
    let input = CLUSTER.master(0);
    let scratch = Scratch::new();
    let clean = scratch.run_on(&input, "config show").exits(0).stdout;
    type Form = fn(&str) -> Vec<u8>;
    let forms: [(&str, Form); 6] = [
        ("CRLF", |text| format!("{text}\n").replace('\n', "\r\n").into()),
        ("BOM and blank lines", |text| format!("\u{feff}\n\n{text}\n\n").into()),
        ("UTF-16", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("gzip", |text| gzip(text.as_bytes())),
        ("base64", |text| base64(text).into()),
        ("base64 of gzip", |text| base64(gzip(text.as_bytes())).into()),
    ];
    for (name, form) in forms {
        scratch.write("command.sh", form(&input.command_line()));
        scratch.write("custom-data.yaml", form(&input.custom_data()));
        assert!(scratch.run_on_saved(&input, "config show").exits(0).stdout == clean, "{name}");
    }
}

#[test]
fn a_saved_command_is_never_run() {
    let input = CLUSTER.agent(0);
    let scratch = Scratch::new();
    scratch.write("custom-data.yaml", input.custom_data());
    scratch.write("command.sh", input.command_line().replace(" TAGS=", " TAGS=$(>ran)"));
    scratch.run_on_saved(&input, "validate").exits(2).reports("TAGS");
    assert!(!scratch.path("ran").exists());
}

#[test]
fn a_path_cannot_leave_the_directory() {
    let mut input = CLUSTER.agent(0);
    input.write("/../escaped", 0o644, Encoding::Plain, "x\n");
    let scratch = Scratch::new();
    scratch.run_on(&input, "render --out node").exits(2).reports("/../escaped");
    assert!(!scratch.path("escaped").exists());
}

#[test]
fn expansion_past_the_limits_is_refused() {
    let mut input = CLUSTER.agent(0);
    input.write("/etc/large", 0o644, Encoding::Gzip, &"0".repeat(9 << 20));
    Scratch::new().run_on(&input, "validate").exits(2).reports("/etc/large").reports("8 MiB");

    let levels = (1..12).map(|n| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(",")));
    let scratch = Scratch::new();
    scratch.write("node.yaml", format!("apiVersion: nodeboot/v1\nl0: &l0 x\n{}", levels.collect::<String>()));
    scratch.run("validate --config node.yaml").exits(2).reports("not valid YAML");
}

#[test]
fn a_typo_in_a_setting_gets_a_suggestion_and_an_unknown_key_a_warning() {
    let mut input = CLUSTER.agent(0);
    let scratch = Scratch::new();
    scratch.run_on(&input, "validate --set kubelet.lables.a=b").exits(2).reports("did you mean labels?");

    input.set("NOVELTY", "1").sections = "snap: {}\n".into();
    scratch.run_on(&input, "validate").exits(0).reports("NOVELTY").reports("snap");
}

#[test]
fn docker_is_refused_for_a_kubelet_that_cannot_use_it() {
    let mut input = CLUSTER.agent(0);
    input.set("CONTAINER_RUNTIME", "docker");
    Scratch::new().run_on(&input, "validate").exits(2).reports("CONTAINER_RUNTIME").reports("1.24");
    Scratch::new().run_on(input.set("KUBERNETES_VERSION", "1.23.17"), "validate").exits(0);
}
