//! What leaves the config leaves the node: applying A, then B, then A leaves the node as A alone does.

use fastrand::Rng;

use super::node_state::NodeState;
use crate::harness::{Image, Lab};
use crate::support::cluster::version;
use crate::support::pki::Pki;

const UNIT: &str = r#"{path: /etc/systemd/system/extra.service, content: "[Service]\nExecStart=/bin/sleep inf\n[Install]\nWantedBy=multi-user.target\n"}"#;
const POD: &str = r#"{path: /etc/kubernetes/manifests/extra.yaml, content: "---\n{apiVersion: v1, kind: Pod, metadata: {name: extra}, spec: {hostNetwork: true, containers: [{name: extra, image: \"registry.lab.test:5000/busybox:v1\", command: [sleep, \"4242\"]}]}}"}"#;

/// A config as flags. Each kind of thing is absent, or has one of two values.
fn random_config(random: &mut Rng, ca: &str, has_all: bool) -> String {
    let mut pick =
        || if has_all { Some(random.usize(1..3)) } else { Some(random.usize(..3)).filter(|value| *value > 0) };
    let (mut settings, mut files) = (Vec::new(), Vec::new());
    if let Some(value) = pick() {
        files.push(format!("{{path: /etc/made/for/it/{value}.conf, content: a}}"));
    }
    if let Some(value) = pick() {
        files.push(format!("{{path: /etc/issue, mode: \"0600\", content: replaced {value}}}"));
    }
    if let Some(value) = pick() {
        files.push(format!(r#"{{path: /etc/hosts, append: true, content: "192.0.2.{value} extra\n"}}"#));
    }
    if pick().is_some() {
        files.push(POD.into());
    }
    if pick().is_some() {
        files.push(UNIT.into());
        settings.push("units=[{name: extra.service}]".to_owned());
    }
    if let Some(value) = pick() {
        settings.push(format!("mounts=[{{source: tmpfs, filesystem: tmpfs, mountPoint: /srv/made/{value}}}]"));
        files.push(format!("{{path: /srv/made/{value}/on-the-mount, content: a}}"));
    }
    if let Some(value) = pick() {
        settings.push(format!("system.sysctls={{net.core.somaxconn: {}}}", 1000 + value));
    }
    if let Some(value) = pick() {
        settings
            .push(format!("runtime.registryLogin={{server: r{value}.example, username: u, password: login-password}}"));
    }
    if let Some(value) = pick() {
        settings.push(format!("runtime.registryMirrors={{r{value}.example: [\"https://mirror.example\"]}}"));
    }
    if let Some(value) = pick() {
        settings.push(format!("hooks=[{{name: hook-{value}, after: files, run: \"true\", when: always}}]"));
    }
    if let Some(value) = pick() {
        settings.push(format!("network.mtu={}", 1400 + value));
    }
    if pick().is_some() {
        settings.push("proxy.https=http://proxy.example:3128".into());
    }
    if pick().is_some() {
        settings.push(format!("system.trustedCas={:?}", [ca]));
    }
    settings.push(format!("files=[{}]", files.join(", ")));
    settings.iter().map(|setting| format!("--set '{setting}' ")).collect()
}

#[test]
#[ignore = "slow"]
fn scenario_a_then_b_then_a_leaves_the_node_as_a_alone() {
    let lab = Lab::new();
    let node = lab.init(&version("KUBERNETES_VERSION"), &[]).master(Image::Baked, 0);
    let ca = Pki::generate(&[])["ca"].certificate.clone();
    // The store is rebuilt when a CA leaves, and must then be as it was.
    node.sh("update-ca-certificates --fresh");
    node.apply("--wait ready").exits(0);
    let plain = NodeState::of(&node);

    node.apply(&random_config(&mut Rng::with_seed(0), &ca, true)).exits(0);
    node.eventually("pgrep -f '^sleep 4242'");
    let changed = plain.difference(&NodeState::of(&node)).join("\n");
    for sign in [
        "+ extra.service",
        "+ /srv/made/",
        "somaxconn",
        "mtu",
        "hook-",
        "config.json",
        "/etc/hosts",
        "ca-certificates.crt",
    ] {
        assert!(changed.contains(sign), "{sign} is not among {changed}");
    }
    let plan = node.sh("nodeboot plan --config /root/node/node.yaml");
    for line in
        ["extra.service: stop and disable", "manifests/extra.yaml: remove", "/etc/issue: restore", "remove the mount"]
    {
        assert!(plan.contains(line), "{line} is not in {plan}");
    }
    node.apply("").exits(0);
    plain.assert_still_that_of(&node, "a config with everything");
    node.eventually("! pgrep -f '^sleep 4242'");
    node.sh("grep -r sleep /var/lib/nodeboot/backups/v1/*/etc/kubernetes/manifests/extra.yaml");

    for seed in 1..=2 {
        let mut random = Rng::with_seed(seed);
        let [a, b] = [(); 2].map(|()| random_config(&mut random, &ca, false));
        node.apply(&a).exits(0);
        let alone = NodeState::of(&node);
        node.apply(&b).exits(0);
        node.apply(&a).exits(0);
        alone.assert_still_that_of(&node, &format!("seed {seed}"));
    }
    node.apply("").exits(0);
    plain.assert_still_that_of(&node, "every seed");
    node.is_settled("");
    node.is_healthy();
}
