//! `--custom-data` alone, with no Kubernetes in it.

use crate::nodeboot::Scratch;
use crate::support::cluster::fixture;

#[test]
fn it_is_rendered_with_its_modes_and_owners() {
    let scratch = Scratch::new();
    scratch.write("files.yaml", fixture("cloud-config/files.yaml"));

    let listing = scratch.run("render --custom-data files.yaml --out out").exits(0).stdout;

    assert_eq!(scratch.read("out/srv/compared/gzip"), "hello\n");
    assert_eq!([scratch.mode("out/srv/compared/b64"), scratch.mode("out/srv/compared/gz+b64")], [0o600, 0o755]);
    assert_eq!(scratch.read("out/etc/hostname"), "compared\n");
    assert!(listing.contains("0644 late:late  /srv/compared/deferred"), "{listing}");
    scratch.run("plan --custom-data files.yaml").exits(0).prints("runcmd: run");
}

#[test]
fn what_cannot_be_honoured_is_named_and_words_stay_words() {
    let scratch = Scratch::new();
    scratch.write(
        "message",
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\
         Content-Type: text/cloud-config\nX-Merge-Type: list(append)\n\n\
         hostname: y\npackages: [nginx/backports, lamp-server^]\nruncmd: [[git, checkout, 12e3456]]\n\
         write_files: [{path: /a, content: 1234e56}]\ndisk_setup: {ephemeral0: {layout: [66, [33, 82]]}}\n\
         fs_setup: [{device: ephemeral0.1, filesystem: ext4}, {device: ephemeral0.2, filesystem: swap}]\n\
         mounts: [[ephemeral0.1, /mnt], [ephemeral0.2, none, swap]]\n--b--\n",
    );

    let output = scratch.run("render --custom-data message --out out").exits(0);

    output.reports("Merge-Type");
    assert_eq!([scratch.read("out/etc/hostname"), scratch.read("out/a")], ["y\n", "1234e56"]);
}

#[test]
fn every_problem_is_named() {
    let scratch = Scratch::new();
    scratch.write(
        "bad.yaml",
        "#cloud-config\nchef: {}\nusers: [-x]\nruncmd: [{a: b}]\nwrite_files: [{path: /a, encoding: b64, content: '%'}]",
    );
    let output = scratch.run("validate --custom-data bad.yaml").exits(2);
    output.reports("does not act on `chef`").reports("users[0]").reports("runcmd[0]").reports("/a: has invalid base64");

    scratch.write("cut", "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\n#!/bin/sh\nrm -r /t");
    scratch.run("validate --custom-data cut").exits(2).reports("is truncated");
}

#[test]
fn a_template_is_rendered_offline_and_what_only_the_vm_knows_is_named() {
    let scratch = Scratch::new();
    scratch.write(
        "data",
        "## template: jinja\n#cloud-config\nwrite_files:\n- path: /a\n  content: >-\n    \
         {{ ds.meta_data['local_hostname'] }} {{ v1.region }}\n    \
         {{ ds.meta_data.imds.network.interface[0].ipv4.ipAddress[0].privateIpAddress }}\n",
    );

    let output = scratch.run("render --custom-data data --hostname vm-7 --node-ip 10.0.0.7 --out out").exits(0);

    output.reports("known only on the node: v1.region");
    assert_eq!(scratch.read("out/a"), "vm-7 unknown-until-boot 10.0.0.7");
    scratch.run("validate --custom-data data").exits(0).reports("see --hostname");
    scratch.run("plan --custom-data data").exits(0).prints("/a");
}

#[test]
fn an_unknown_name_is_refused_with_its_line_unless_the_seed_gives_it() {
    let scratch = Scratch::new();
    scratch.write("data", "## template: jinja\n#cloud-config\nhostname: {{ ds.meta_data.rack_name }}\n");
    scratch.write("meta-data", "rack-name: r1\n");

    scratch.run("validate --custom-data data").exits(2).reports("line 3: `ds.meta_data.rack_name` is not a known");

    scratch.run("render --custom-data data --meta-data meta-data --out out").exits(0);
    assert_eq!(scratch.read("out/etc/hostname"), "r1\n");
}

const EVERYTHING: &str = "#cloud-config
users: [{name: ops, groups: docker, plain_text_passwd: first-sesame}]
chpasswd: {list: ['root:second-sesame']}
ssh_keys: {rsa_private: 'a PRIVATE KEY----- third-sesame'}
write_files: [{path: /etc/token, permissions: '0600', content: fourth-sesame}]
disk_setup: {/dev/disk/azure/scsi1/lun0: {table_type: gpt, layout: true}}
fs_setup: [{device: /dev/disk/azure/scsi1/lun0, filesystem: ext4, label: etcd_disk}]
mounts: [[LABEL=etcd_disk, /var/lib/etcddisk], [//files.example/share, /share, cifs, 'user=a,password=fifth-sesame']]
swap: {size: 2G}
packages: [jq]
runcmd: [[kubeadm, join, --token, sixth-sesame], 'curl https://a:seventh-sesame@files.example', 'echo first-sesame']
power_state: {mode: reboot}
";

#[test]
fn plan_and_config_show_list_all_that_it_does_and_no_secret() {
    let scratch = Scratch::new();
    scratch.write("all.yaml", EVERYTHING);

    for command in ["config show", "plan"] {
        let text =
            scratch.run(&format!("{command} --custom-data all.yaml")).exits(0).reveals_none_of(&["sesame".into()]);
        for word in
            ["ops", "docker", "/etc/token", "LUN 0", "/var/lib/etcddisk", "/swap.img", "jq", "kubeadm", "reboot"]
        {
            assert!(text.stdout.contains(word), "no {word} in\n{}", text.stdout);
        }
        let output = scratch.run(&format!("{command} --custom-data all.yaml --output json"));
        let listing = &output.exits(0).reveals_none_of(&["sesame".into()]).json()["userData"];
        assert_eq!(listing["users"][0]["groups"][0], "docker");
        assert_eq!(listing["disks"]["filesystems"][0]["label"], "etcd_disk");
        assert_eq!(listing["packages"]["install"][0], "jq");
    }
}

#[test]
fn render_lists_what_is_known_only_on_the_node() {
    let scratch = Scratch::new();
    scratch.write(
        "late.yaml",
        "#cloud-config
manage_etc_hosts: true
write_files: [{path: /opt/tool, source: {uri: 'https://files.example/tool'}}]
apt:
  sources:
    fixed: {source: 'deb https://apt.example stable main', keyid: 0123456789ABCDEF}
    release: {source: 'deb https://apt.example ${RELEASE} main'}
    mirror: {source: 'deb $MIRROR stable universe'}
",
    );

    let rendering = scratch.run("render --custom-data late.yaml --out out --output json").exits(0).json();

    let lists = ["mirror", "release"].map(|name| format!("/etc/apt/sources.list.d/{name}.list"));
    let left_out = [&lists[0], &lists[1], "/etc/apt/trusted.gpg.d/fixed.gpg", "/etc/hosts", "/opt/tool"];
    assert_eq!(rendering["leftOut"], serde_json::json!(left_out));
    assert_eq!(scratch.read("out/etc/apt/sources.list.d/fixed.list"), "deb https://apt.example stable main\n");
}
