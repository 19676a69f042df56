//! `config init`, `config schema`, and reading back what `config show` prints.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::nodeboot::{CLUSTER, Output, Scratch, config_of};

#[test]
fn five_masters_get_their_own_keys_and_an_agent_gets_none() {
    let scratch = Scratch::new();
    let masters: String = (1..=5).map(|n| format!(" --master M{n}=10.1.0.{n}")).collect();
    let flags =
        "--server https://api.example.test:6443 --set network.serviceCidr=10.96.0.0/12 --set addons.coredns=false";
    let made = scratch.run(&format!("config init --out c --output json {flags} {masters}")).exits(0).json();
    assert_eq!((made["masters"][4].as_str(), &made["warnings"]), (Some("c/M5/node.yaml"), &Value::Array(vec![])));

    let names = |directory: &str| {
        let mut names: Vec<_> =
            fs::read_dir(scratch.path(directory)).unwrap().map(|e| e.unwrap().file_name()).collect();
        names.sort();
        names.into_iter().map(|name| name.into_string().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(names("c/agent"), ["bootstrap-token", "ca.crt", "node.yaml"]);
    for directory in ["c/agent", "c/keys", "c/M3"] {
        assert_eq!(scratch.mode(directory), 0o700);
        for name in names(directory).iter().filter(|name| !name.ends_with(".crt")) {
            assert_eq!(scratch.mode(&format!("{directory}/{name}")), 0o600, "{name}");
        }
    }
    assert_eq!(scratch.mode("c/admin.kubeconfig"), 0o600);
    assert_eq!(scratch.read("c/M1/service-account.key"), scratch.read("c/M5/service-account.key"));
    assert_ne!(scratch.read("c/M1/client.key"), scratch.read("c/M5/client.key"));
    for check in ["-verify_hostname api.example.test", "-verify_ip 10.96.0.1", "-verify_ip 10.1.0.3"] {
        let words = format!("verify -CAfile ca.crt -purpose sslserver {check} apiserver.crt");
        Output::of(Command::new("openssl").args(words.split(' ')).current_dir(scratch.path("c/M3"))).exits(0);
    }

    scratch.run("render --config c/M3/node.yaml --out .").exits(0);
    let etcd = scratch.read("etc/default/etcd");
    assert!(etcd.contains("--name=M3") && etcd.contains("M5=https://10.1.0.5:2380") && etcd.contains("etcdpeer2.crt"));
    assert!(scratch.read("etc/kubernetes/manifests/kube-apiserver.yaml").contains("--secure-port=6443"));
    assert!(!scratch.path("etc/kubernetes/addons/coredns.yaml").exists());
}

#[test]
fn nothing_is_overwritten_and_nothing_is_left_of_a_refusal() {
    let scratch = Scratch::new();
    scratch.write("precious", "x");
    scratch.run("config init --out .").exits(2).reports("already exists");
    for (flags, cause) in [
        ("--master 10.1.0.1,10.1.0.2", "2 masters"),
        ("--master ../x=10.1.0.1", "cannot be called"),
        ("--master 10.1.0.1,10.1.0.1,10.1.0.3", "has the same name or address"),
        ("--master 10.0.0.4 --set network.serviceCidr=10.0.0.0/16", "a node's address"),
        ("--set netwrk.mtu=1", "did you mean network?"),
    ] {
        scratch.run(&format!("config init --out c {flags}")).exits(2).reports(cause);
        assert_eq!(fs::read_dir(scratch.path("c")).map_or(0, Iterator::count), 0);
    }
}

#[test]
fn a_new_config_names_its_defaults_and_a_service_range_that_suits_its_addresses() {
    for (flags, range) in [
        ("--master 10.0.1.4", "10.96.0.0/16"),
        ("--master 10.96.0.4", "172.30.0.0/16"),
        ("--set network.dnsServiceIp=10.0.0.53", "10.0.0.0/16"),
    ] {
        let scratch = Scratch::new();
        scratch.run(&format!("config init --out c {flags}")).exits(0);
        let agent = scratch.run("config show --config c/agent/node.yaml --output json").exits(0).json();
        assert_eq!(agent["network"]["serviceCidr"], range, "{flags}");
        assert_eq!((&agent["defaults"], &agent["artifacts"]["requireDigest"]), (&2.into(), &true.into()));
        assert!(!agent["kubernetes"]["version"].as_str().unwrap().ends_with(".0"));
    }
}

#[test]
fn what_is_shown_reads_back_as_the_same_node() {
    let scratch = Scratch::new();
    for node in ["first", "agent"] {
        let shown = scratch.run(&format!("config show --config {}", config_of(node))).exits(0).stdout;
        assert!(!shown.contains("PRIVATE KEY"));
        scratch.write("shown.yaml", &shown);
        assert_eq!(scratch.run("config show --config shown.yaml").exits(0).stdout, shown);
        scratch.run(&format!("render --config {} --out {node}/a", config_of(node))).exits(0);
        scratch.run(&format!("render --config shown.yaml --out {node}/b")).exits(0);
        Output::of(Command::new("diff").args(["-r", "a", "b"]).current_dir(scratch.path(node))).exits(0);
    }
}

#[test]
fn the_shortest_agent_config_takes_its_token_from_the_environment() {
    let scratch = Scratch::new();
    scratch.write("ca.crt", CLUSTER.pki["ca"].certificate.replace('\n', "\r\n"));
    scratch.write(
        "agent.yaml",
        "apiVersion: nodeboot/v1\nrole: agent\nkubernetes: {version: 1.34.3}\n\
        cluster: {server: 'https://10.240.255.5:443', ca: {file: ca.crt}, bootstrapToken: {env: TOKEN}}\n\
        kubelet: {labels: {env: prod}, flags: {max-pods: 60}}",
    );
    scratch
        .run("validate --config agent.yaml")
        .exits(2)
        .reports("cluster.bootstrapToken: the environment variable TOKEN");

    let mut render = scratch.command("render --config agent.yaml --out . --hostname Pool-00000A");
    Output::of(render.env("TOKEN", "abcdef.0123456789abcdef")).exits(0);
    assert!(scratch.read("var/lib/kubelet/bootstrap-kubeconfig").contains("token: abcdef.0123456789abcdef"));
    let defaults = scratch.read("etc/default/kubelet");
    assert!(
        ["--hostname-override=pool-00000a", "--max-pods=60", "LABELS=env=prod"]
            .iter()
            .all(|part| defaults.contains(part))
    );
}

#[test]
fn the_schema_accepts_real_configs_and_refuses_wrong_ones() {
    let scratch = Scratch::new();
    let schema = scratch.run("config schema").exits(0).json();
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:nodeboot", schema.clone()).unwrap();
    let index = compiler.compile("urn:nodeboot", &mut schemas).unwrap();
    let verdict = |text: &str| {
        let document: Value = serde_saphyr::from_str(text).unwrap();
        schemas.validate(&document, index).map_err(|error| format!("{error:#}"))
    };
    verdict(&fs::read_to_string(config_of("first")).unwrap()).unwrap();
    verdict(&scratch.run_on(&CLUSTER.master(0), "config show").exits(0).stdout).unwrap();
    for wrong in ["kubelt: {}", "role: boss", "cluster: {ca: {path: x}}", "hooks: [{name: a, run: b, before: lunch}]"] {
        assert!(verdict(&format!("apiVersion: nodeboot/v1\n{wrong}")).is_err(), "{wrong}");
    }
}
