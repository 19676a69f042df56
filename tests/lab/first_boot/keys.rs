//! Keys of cloud-config that the comparison with cloud-init cannot reach: Azure's disks, Launchpad, and later boots.

use std::process::Command;

use serde_json::json;

use super::provisioning::{KEY, boot, on_azure, seed};
use crate::harness::azure::ovf;
use crate::harness::{Disk, Image, Lab, Node};
use crate::support::http::{Reply, Server};

const RESOURCE: &str = "/dev/disk/azure/resource";

/// A node shares its host's kernel, so these programs only note their calls.
pub fn disarm(node: &Node) {
    for program in ["swapon", "shutdown"] {
        node.stand_in(program, "");
        node.sh(&format!("ln -sf /usr/local/sbin/{program} /usr/sbin/{program}"));
    }
}

/// Has the artifact host answer as a key server with the key of its apt repository. Returns its fingerprint.
pub fn serve_key(host: &Server, node: &Node) -> String {
    let key = node.sh("curl -fsS http://artifacts.lab.test/keys/microsoft.asc | tee /run/key.asc");
    host.serve("/pks/lookup", Reply::ok(key));
    node.sh("gpg --homedir /run --show-keys --with-colons /run/key.asc | grep -m1 ^fpr | cut -d: -f10")
}

/// Plugs in a resource disk as Azure hands one over: one partition, with an empty NTFS.
fn attach_resource_disk(node: &mut Node) {
    let image = tempfile::NamedTempFile::new().unwrap();
    image.as_file().set_len(4 << 20).unwrap();
    let made = Command::new("mkntfs").args(["-qFQ", "-L", "Temporary Storage"]).arg(image.path()).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    node.write("/run/ntfs", 0o600, std::fs::read(image.path()).unwrap());
    node.attach(&Disk::blank(), RESOURCE);
    node.sh(&format!(
        "dd if=/run/ntfs of={RESOURCE} bs=1M seek=1 status=none
        echo ,,7 | sfdisk -q --no-reread --no-tell-kernel --wipe-partitions=never {RESOURCE}; partx --update {RESOURCE}"
    ));
    node.eventually(&format!("blkid -p {RESOURCE}-part1 | grep ntfs"));
}

#[test]
fn cluster_apis_disks_are_set_up_with_and_without_a_resource_disk() {
    const USER_DATA: &str = "#cloud-config
disk_setup: {/dev/disk/azure/scsi1/lun0: {table_type: gpt, layout: true, overwrite: false}}
fs_setup:
- {label: etcd_disk, filesystem: ext4, device: /dev/disk/azure/scsi1/lun0, extra_opts: [-E, lazy_itable_init=1]}
- {label: ephemeral0, filesystem: ext4, device: ephemeral0.1, replace_fs: ntfs}
mounts: [[LABEL=etcd_disk, /var/lib/etcddisk]]
users: [{name: ops, inactive: false, groups: 'adm, docker'}]";
    let lab = Lab::new();
    let platform = lab.platform();
    let mut node = on_azure(&lab, &ovf("capz", Some(KEY), USER_DATA));
    node.attach(&Disk::blank(), "/dev/disk/azure/scsi1/lun0");

    boot(&node, &platform).exits(0);
    node.run("nodeboot status --wait").exits(0);
    node.sh(
        "test $(findmnt -no SOURCE /var/lib/etcddisk) -ef /dev/disk/azure/scsi1/lun0-part1; id ops; ! findmnt /mnt",
    );

    attach_resource_disk(&mut node);
    boot(&node, &platform).exits(0);
    node.run("nodeboot status --wait").exits(0);
    assert_eq!(node.sh("blkid -p -o value -s LABEL $(findmnt -no SOURCE /mnt)"), "ephemeral0");
}

#[test]
fn swap_on_the_resource_disk_outlasts_a_kill_and_the_disks_replacement() {
    const USER_DATA: &str = "#cloud-config
disk_setup: {ephemeral0: {table_type: gpt, layout: [66, [33, 82]], overwrite: true}}
fs_setup: [{device: ephemeral0.1, filesystem: ext4}, {device: ephemeral0.2, filesystem: swap}]
mounts: [[ephemeral0.1, /mnt], [ephemeral0.2, none, swap, 'sw,x-systemd.requires=cloud-init.service', '0', '0']]
swap: {filename: /mnt/swapfile, size: 8M}";
    let lab = Lab::new();
    let platform = lab.platform();
    let mut node = on_azure(&lab, &ovf("swapping", Some(KEY), USER_DATA));
    disarm(&node);
    let assert_set_up = |node: &Node| {
        let uuid = node.sh(&format!("blkid -p -u other -o value -s UUID {RESOURCE}-part2"));
        let mut lines: Vec<_> = node.sh("grep ' swap ' /etc/fstab").lines().map(String::from).collect();
        lines.sort();
        let partition = format!("UUID={uuid} none swap sw,nofail,x-nodeboot.resource-disk 0 0");
        assert_eq!(lines, ["/mnt/swapfile none swap sw,nofail 0 0", &partition]);
        assert_eq!(node.sh("findmnt -no FSTYPE /mnt; blkid -p -o value -s TYPE /mnt/swapfile"), "ext4\nswap");
    };
    attach_resource_disk(&mut node);

    node.shadow("mkswap", "kill -9 $PPID");
    boot(&node, &platform);
    node.sh(&format!("blkid -p {RESOURCE}-part1 | grep ext4; ! findmnt /mnt"));
    node.unshadow("mkswap");
    boot(&node, &platform).exits(0);
    assert_set_up(&node);
    assert_eq!(node.calls(), ["swapon --all"; 2]);

    node.sh("touch /mnt/kept; sync --file-system /mnt");
    node.restart();
    boot(&node, &platform).exits(0);
    node.sh("test -e /mnt/kept");

    node.restart_without(RESOURCE);
    attach_resource_disk(&mut node);
    boot(&node, &platform).exits(0);
    assert_set_up(&node);
    assert_eq!(node.calls(), ["swapon --all"; 2]);

    node.restart_without(RESOURCE);
    node.attach(&Disk::blank(), RESOURCE);
    node.sh(&format!("mkdir /run/old; echo precious >/run/old/file; mkfs.ext4 -q -d /run/old {RESOURCE}"));
    boot(&node, &platform).exits(0).reports("may hold data");
    assert_eq!(node.sh(&format!("debugfs -R 'cat file' {RESOURCE}")), "precious");
}

#[test]
fn a_ppa_is_signed_by_its_own_key_and_a_source_with_the_wrong_key_is_not_written() {
    let lab = Lab::new();
    let host = lab.artifact_host();
    let node = lab.boot_blank(Image::CloudInit, "image", "10.240.0.20");
    let fingerprint = serve_key(&host, &node);
    host.serve("/~team/+archive/ubuntu/tools", Reply::json(&json!({"signing_key_fingerprint": fingerprint})));
    for file in ["dists/trixie/InRelease", "dists/trixie/main/binary-amd64/Packages"] {
        let moved = Reply::status(302).header("location", &format!("http://artifacts.lab.test/apt/{file}"));
        host.serve(&format!("/team/tools/ubuntu/{file}"), moved);
    }
    let user_data = "#cloud-config
apt:
  launchpad_api: http://artifacts.lab.test
  ppa_mirror: http://artifacts.lab.test
  sources:
    tools: {source: 'ppa:team/tools', keyserver: 'hkp://artifacts.lab.test:80'}
    wrong: {source: 'deb http://artifacts.lab.test/apt trixie main', keyid: 0123456789ABCDEF, keyserver: 'hkp://artifacts.lab.test:80'}";
    seed(&node, "one", user_data);

    node.run("nodeboot boot").exits(6).prints("it sent no key whose own id is 0123456789ABCDEF");

    node.sh("apt-cache policy moby-runc | grep team/tools/ubuntu; ! ls /etc/apt/*/wrong.*");
    let asked: Vec<_> = host.requests_for("/pks/lookup").into_iter().map(|request| request.query).collect();
    assert!(asked.contains(&format!("op=get&options=mr&search=0x{fingerprint}")), "{asked:?}");
}

#[test]
fn the_power_goes_off_once_and_only_after_the_result_is_written() {
    let lab = Lab::new();
    let node = lab.boot_blank(Image::Stock, "image", "10.240.0.20");
    disarm(&node);
    let condition = "test -e /run/cloud-init/result.json -a -e /root/ran";
    seed(
        &node,
        "one",
        format!("#cloud-config\nruncmd: [touch /root/ran]\npower_state: {{mode: poweroff, condition: {condition}}}"),
    );

    node.sh("nodeboot boot; nodeboot boot");

    assert_eq!(node.calls(), ["shutdown --poweroff -- now"]);
}
