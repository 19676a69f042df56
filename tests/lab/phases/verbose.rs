//! `apply --verbose` shows what is run and asked, and no secret.

use crate::harness::{Image, Lab};
use crate::support::http::Reply;

const NO_KUBELET: &str = "--skip network,runtime,control-plane,kubelet,finish --wait none";

fn assert_shown(stderr: &str, text: &str) {
    let is_shown = stderr.lines().any(|line| line.starts_with("debug: ") && line.contains(text));
    assert!(is_shown, "no debug line has `{text}` in:\n{stderr}");
}

#[test]
fn commands_and_requests_are_shown_and_no_secret_is() {
    let lab = Lab::new();
    let host = lab.server(80);
    // Nothing about a path says that it is secret, so only the node's own list of secrets can hide this one.
    let in_path = "client-secret-41c7";
    let mut secrets = lab.cluster.secret_fragments();
    secrets.extend([in_path, "mirror-password", "sas-signature"].map(String::from));
    let node = lab.boot_with_disk(Image::Baked, &lab.master(0));

    let output = node.apply(&format!("--verbose {NO_KUBELET}")).exits(0).reveals_none_of(&secrets);
    for text in ["mkfs.ext4", "systemctl", "POST https://127.0.0.1:2379/v3/"] {
        assert_shown(&output.stderr, text);
    }
    let output = node.run("nodeboot doctor --verbose").reveals_none_of(&secrets);
    assert_shown(&output.stderr, "/v3/maintenance/status");
    let journal = node.sh("journalctl --identifier nodeboot");
    assert!(journal.contains("etcd.service") && !journal.contains("/v3/"), "only progress goes there:\n{journal}");

    host.serve(&format!("/{in_path}/node.tar.gz"), Reply::status(404));
    let url = format!("http://reader:mirror-password@artifacts.lab.test/{in_path}/node.tar.gz?sig=sas-signature");
    node.receive(lab.master(0).set("KUBE_BINARY_URL", url));
    let flags = format!("--verbose --output json --only artifacts --set azure.clientSecret={in_path}");
    let output = node.apply(&flags).exits(31).reveals_none_of(&secrets);
    assert_shown(&output.stderr, "GET http://artifacts.lab.test/<redacted>/node.tar.gz?<redacted>");
    // aks-engine's command line prints the date first.
    let (_, json) = output.stdout.split_once('\n').unwrap();
    assert_eq!(serde_json::from_str::<serde_json::Value>(json).unwrap()["exitCode"], 31);
}
