//! `config update`, and `config init` with a CA that exists.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::nodeboot::{Output, Scratch};

fn cluster(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&format!("config init --out c --master m0=10.1.0.1 {flags}")).exits(0);
    scratch
}

fn update(scratch: &Scratch, flags: &str) -> Value {
    scratch.run(&format!("config update --dir c --output json {flags}")).exits(0).json()
}

fn steps(update: &Value) -> Vec<String> {
    let steps = update["steps"].as_array().unwrap().iter();
    steps.map(|step| format!("{} {}", step["action"].as_str().unwrap(), step["node"].as_str().unwrap())).collect()
}

fn openssl(scratch: &Scratch, words: &str) -> Output {
    Output::of(Command::new("openssl").args(words.split(' ')).current_dir(scratch.path(".")))
}

fn files(scratch: &Scratch) -> BTreeMap<String, String> {
    let listed =
        Output::of(Command::new("find").args(["c", "-type", "f"]).current_dir(scratch.path("."))).exits(0).stdout;
    listed.lines().map(|path| (path.to_owned(), scratch.read(path))).collect()
}

#[test]
fn masters_are_added_moved_and_removed_with_only_the_certificates_that_each_needs() {
    let scratch = cluster("");
    let edited = format!(
        "# Ours.\n{}files:\n- {{path: /etc/motd2, content: {{file: motd}}}}  # greeting\n",
        scratch.read("c/m0/node.yaml")
    );
    scratch.write("c/m0/node.yaml", edited.replace('\n', "\r\n"));
    scratch.write("c/m0/motd", "hello\n");
    assert_eq!(update(&scratch, ""), json!({"issued": [], "steps": [], "previous": null, "warnings": []}));

    let grown = update(&scratch, "--add-master m1=10.1.0.2 --add-master m2=10.1.0.3");
    assert_eq!(steps(&grown), ["add m1", "add m2", "apply-on-master m0"]);
    assert!(grown["issued"].as_array().unwrap().iter().all(|path| !path.as_str().unwrap().contains("m0")));
    for master in ["m0", "m2"] {
        let text = scratch.read(&format!("c/{master}/node.yaml"));
        assert!(text.starts_with("# Ours.\n") && text.contains("}}  # greeting\n"), "{text}");
        scratch.run(&format!("render --config c/{master}/node.yaml --out {master}")).exits(0);
        assert_eq!(scratch.read(&format!("{master}/etc/motd2")), "hello\n");
        assert!(scratch.read(&format!("{master}/etc/default/etcd")).contains("m1=https://10.1.0.2:2380"));
    }
    assert_ne!(scratch.read("c/m0/etcdpeer.key"), scratch.read("c/m1/etcdpeer.key"));
    assert_eq!((scratch.mode("c/m1"), scratch.mode("c/m1/etcdpeer.key")), (0o700, 0o600));
    assert_eq!(update(&scratch, "--add-master m1=10.1.0.2")["steps"], json!([]));

    let moved = update(&scratch, "--add-master m2=10.1.0.9");
    assert_eq!(moved["issued"], json!(["c/m2/apiserver.crt", "c/m2/etcdserver.crt", "c/m2/etcdpeer.crt"]));
    assert_eq!(steps(&moved)[0], "move m2");
    let verify = |address: &str| {
        openssl(&scratch, &format!("verify -CAfile c/keys/ca.crt -verify_ip {address} c/m2/apiserver.crt"))
    };
    verify("10.1.0.9").exits(0);
    verify("10.1.0.3").exits(2);

    let shrunk = update(&scratch, "--remove-master m0");
    assert_eq!(steps(&shrunk), ["apply-on-master m1", "apply-on-master m2", "apply-on-agents agent", "remove-last m0"]);
    for file in ["c/agent/node.yaml", "c/admin.kubeconfig"] {
        assert!(scratch.read(file).contains("https://10.1.0.2:443"), "{file}");
    }
    assert!(
        !scratch.path("c/m0").exists() && scratch.path(shrunk["previous"].as_str().unwrap()).join("m0/ca.key").exists()
    );
}

#[test]
fn a_setting_reaches_the_nodes_that_it_concerns() {
    let scratch = cluster("");
    let named = update(&scratch, "--set cluster.apiServerNames=[API.example.test,192.0.2.1]");
    assert_eq!(
        (&named["issued"], steps(&named)),
        (&json!(["c/m0/apiserver.crt"]), vec!["apply-on-master m0".to_owned()])
    );
    openssl(&scratch, "verify -CAfile c/keys/ca.crt -verify_hostname api.example.test c/m0/apiserver.crt").exits(0);

    scratch.write("token", "second.0123456789abcdef\n");
    let set = update(&scratch, r#"--set kubelet.labels.pool=1.10 --set cluster.bootstrapToken={"file":"token"}"#);
    assert_eq!(steps(&set), ["apply-on-master m0", "apply-on-agents agent"]);
    assert_eq!(scratch.read("c/agent/bootstrap-token"), "second.0123456789abcdef\n");
    let shown = scratch.run("config show --config c/agent/node.yaml --output json").exits(0).json();
    assert_eq!(shown["kubelet"]["labels"]["pool"], "1.10");
}

#[test]
fn an_update_that_is_refused_changes_nothing() {
    let scratch = cluster("");
    let before = files(&scratch);
    for (flags, cause) in [
        ("--remove-master m0 --add-master m1=10.1.0.2", "no master would be left"),
        ("--remove-master m7", "there is no master"),
        ("--add-master m1=10.1.0.1", "has the same name or address"),
        ("--add-master m1=10.1.0.2 --add-master m1=10.1.0.3", "is added twice"),
        ("--add-master m1=127.0.0.1", "no other master can reach"),
        ("--add-master agent=10.1.0.2", "cannot be called"),
        ("--add-master m1=10.1.0.2 --set netwrk.mtu=1", "did you mean network?"),
        ("--set cluster.apiServerNames=[https://api.test]", "not a DNS name or an IP address"),
        ("--set node.ip=10.1.0.5", "--add-master"),
    ] {
        scratch.run(&format!("config update --dir c {flags}")).exits(2).reports(cause);
        assert_eq!(files(&scratch), before, "{flags}");
    }
    Output::of(Command::new("cp").args(["-a", "c/m0", "c/m0.bak"]).current_dir(scratch.path("."))).exits(0);
    scratch.run("config update --dir c").exits(2).reports("m0 and m0.bak are both for");
    fs::remove_dir_all(scratch.path("c/m0.bak")).unwrap();
    scratch.run("config update --dir c/m0").exits(2).reports("has no master's directory");
    fs::write(scratch.path("c/keys/ca.key"), scratch.read("c/keys/etcd-ca.key")).unwrap();
    scratch.run("config update --dir c").exits(2).reports("does not match");
}

#[test]
fn a_ca_that_was_made_elsewhere_issues_the_clusters_certificates() {
    let scratch = Scratch::new();
    let subject = "-subj /DC=test/DC=corp/OU=a/OU=b/CN=corp -days 400";
    openssl(
        &scratch,
        &format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes -keyout k.pem -out c.pem {subject}"),
    )
    .exits(0);
    scratch.run("config init --out c --ca-cert k.pem --ca-key k.pem").exits(2).reports("k.pem holds a private key");
    scratch.run("config init --out c --ca-cert c.pem --ca-key k.pem --master m0=10.1.0.1 --valid 10d").exits(0);
    openssl(&scratch, "x509 -in c/m0/apiserver.crt -checkend 1000000").exits(1);

    // What is about to expire gets new dates with any update.
    update(&scratch, "--add-master m1=10.1.0.2");
    for file in ["m0/apiserver", "m0/admin", "m1/admin", "m1/client"] {
        openssl(&scratch, &format!("verify -CAfile c.pem c/{file}.crt")).exits(0);
        openssl(&scratch, &format!("x509 -in c/{file}.crt -checkend 10000000")).exits(0);
    }
}
