//! Templates, archives, includes and merging on a VM, and beside Debian's cloud-init.

use std::thread;

use serde_json::json;

use super::provisioning::{KEY, boot, on_azure};
use crate::harness::azure::{INSTANCE, instance, ovf};
use crate::harness::{Image, Lab, Node};
use crate::support::cluster::fixture;
use crate::support::http::Reply;

const CLOUD_INIT: &str = "set +e; rm /etc/cloud/cloud-init.disabled
    printf '%s\n' 'datasource_list: [NoCloud]' 'network: {config: disabled}' >/etc/cloud/cloud.cfg.d/99-lab.cfg
    cloud-init init --local; cloud-init init; cloud-init modules --mode config; cloud-init modules --mode final
    grep -A8 WARN /var/log/cloud-init.log";

fn seeded(lab: &Lab, image: Image, ip: &str, user_data: &str) -> Node {
    let node = lab.boot_blank(image, "image", ip);
    let meta_data = "instance-id: one\nlocal-hostname: Seeded.lab.test\nrack-name: r1\nnested: {a.b: [1, two]}\n";
    node.write("/var/lib/cloud/seed/nocloud/meta-data", 0o644, meta_data);
    node.write("/var/lib/cloud/seed/nocloud/user-data", 0o600, user_data);
    node
}

#[test]
fn templates_archives_includes_and_mergers_give_what_cloud_init_gives() {
    let lab = Lab::new();
    let host = lab.server(80);
    host.serve("/template", Reply::ok(fixture("user-data/template.yaml")));
    host.serve("/archive", Reply::ok(fixture("user-data/archive.yaml")));
    let user_data = format!("#include\n{}\n#include-once\n{}\n", host.url("/template"), host.url("/archive"));
    let [theirs, ours] = ["10.240.0.20", "10.240.0.21"].map(|ip| seeded(&lab, Image::CloudInit, ip, &user_data));

    let log = thread::scope(|scope| {
        scope.spawn(|| ours.run("nodeboot boot").exits(0));
        theirs.run(CLOUD_INIT)
    });

    let survey = "cd /srv/compared; stat -c '%n %a %s' *; tail -n +1 *; grep ^said: /var/log/cloud-init-output.log";
    let [theirs, ours] = [theirs, ours].map(|node| node.run(survey).stdout);
    let diff = similar::TextDiff::from_lines(&theirs, &ours);
    assert!(theirs == ours, "- cloud-init, + nodeboot\n{}\n{}", diff.unified_diff().context_radius(0), log.stdout);
    for sign in
        ["Seeded.lab.test Seeded r1", "binary 750 2", "hook one\nscript Seeded\nfirst\nsecond 1\n", "said: last"]
    {
        assert!(ours.contains(sign), "no {sign} in\n{ours}");
    }
}

#[test]
fn scripts_wait_for_an_include_and_only_one_that_is_not_for_once_is_fetched_again() {
    let lab = Lab::new();
    let host = lab.server(80);
    let script = |text: &str| Reply::ok(format!("#cloud-boothook\necho {text} >>/root/log\n"));
    host.serve(
        "/once",
        Reply::ok("#cloud-config\nwrite_files: [{path: /run/needed}]\nruncmd: [ls /run/needed >>/root/log]"),
    );
    host.script("/always", [Reply::status(404), Reply::status(503), script("a"), script("b"), Reply::status(404)]);
    let user_data = format!("#include {}?sig=hunter2\n#include-once {}", host.url("/always"), host.url("/once"));
    let mut node = seeded(&lab, Image::Stock, "10.240.0.20", &user_data);

    node.run("nodeboot boot")
        .exits(6)
        .prints("404")
        .prints("wait for the next boot")
        .reveals_none_of(&["hunter2".into()]);
    for _ in 0..3 {
        node.restart();
        node.run("nodeboot boot").exits(0);
    }

    assert_eq!(node.read("/root/log"), "a\n/run/needed\nb\nb\n");
    node.run("nodeboot status --wait").exits(2).prints("using the copy of an earlier boot");
    assert_eq!(host.requests_for("/once").len(), 1);
}

#[test]
fn a_template_on_azure_has_the_instance_document_and_a_failed_line_is_named() {
    let lab = Lab::new();
    let platform = lab.platform();
    let mut document = instance(&[]);
    document["compute"]["location"] = json!("westeurope");
    platform.imds.serve(INSTANCE, Reply::json(&document));
    let user_data = "## template: jinja\n#cloud-config\nhostname: {{ local_hostname }}-{{ v1.region }}
runcmd:\n- ls /absent\n- echo {{ ds.meta_data.imds.compute.vmId }} {{ cloud_name }} $? $(hostname) >/root/out\n- ls /gone\n- 'true'";
    let node = on_azure(&lab, &ovf("vm", Some(KEY), user_data));

    boot(&node, &platform).exits(0).prints("exited 2 at line 3, `ls /gone`: ls: cannot access '/gone'");

    assert_eq!(node.read("/root/out"), "vm-1 azure 2 vm-westeurope\n");
    node.run("nodeboot status --wait").exits(2).prints("at line 3");
    node.run("nodeboot doctor").prints("at line 3");
    assert_eq!(platform.imds.requests().len(), 1);
}
