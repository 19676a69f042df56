//! Mounts that change while they are mounted.

use crate::harness::{Disk, Image, LUN_0, Lab, Node, Output};

fn mount(node: &Node, fields: &str) -> Output {
    node.apply(&format!("--only disks --set 'mounts=[{{mountPoint: /srv/my data, {fields}}}]'"))
}

#[track_caller]
fn assert_options(node: &Node, path: &str, present: &[&str], absent: &[&str]) {
    let listed = node.sh(&format!("findmnt -no OPTIONS '{path}'"));
    let has = |wanted: &&str| listed.split(',').any(|option| option == *wanted);
    assert!(present.iter().all(has) && !absent.iter().any(has), "{listed}");
}

#[test]
fn a_mount_follows_its_options_and_its_source_or_says_why_not() {
    const PATH: &str = "/srv/my data";
    const TMPFS: &str = "source: tmpfs, filesystem: tmpfs";
    let lab = Lab::new();
    let mut node = lab.boot(Image::Stock, &lab.agent());
    mount(&node, &format!("{TMPFS}, options: \"size=1m,noexec,noatime\"")).exits(0);
    node.sh(&format!("echo kept >'{PATH}/file'; mkdir /srv/one /srv/two; touch /srv/one/first /srv/two/second"));

    mount(&node, &format!("{TMPFS}, options: \"size=2m,nosuid\"")).exits(0);
    assert_options(&node, PATH, &["size=2048k", "nosuid"], &["noexec", "noatime"]);
    node.sh(&format!("mount -o remount,suid '{PATH}'"));
    mount(&node, &format!("{TMPFS}, options: \"size=2m,nosuid\"")).exits(0);
    assert_options(&node, PATH, &["nosuid"], &[]);
    mount(&node, TMPFS).exits(0);
    assert_options(&node, PATH, &["rw"], &["size=2048k", "nosuid"]);

    let table = node.read("/etc/fstab");
    mount(&node, &format!("{TMPFS}, options: mode=0700")).exits(13).reports("a remount does not change mode");
    mount(&node, &format!("{TMPFS}, options: bogus")).exits(13).reports("the remount failed");
    mount(&node, "source: /srv/one, options: bind").exits(13).reports("holds files in memory");
    assert_eq!((node.read("/etc/fstab"), node.sh(&format!("cat '{PATH}/file'"))), (table, "kept".into()));

    node.sh(&format!("rm '{PATH}/file'"));
    mount(&node, &format!("{TMPFS}, options: mode=0700")).exits(0);
    assert_eq!(node.sh(&format!("stat -c %a '{PATH}'")), "700");
    mount(&node, "source: /srv/one, options: bind").exits(0);
    mount(&node, "source: /srv/one, options: \"bind,ro\"").exits(0);
    node.sh(&format!("test -e '{PATH}/first' -a ! -w '{PATH}'; touch /srv/one/more"));
    mount(&node, "source: /srv/two, options: bind").exits(0);
    node.sh(&format!("test -e '{PATH}/second' -a -w '{PATH}'"));

    node.attach(&Disk::blank(), LUN_0);
    let disk =
        |more: &str| format!("--only disks --set 'disks=[{{device: 0, filesystem: ext4, mountPoint: /data{more}}}]'");
    node.apply(&disk("")).exits(0);
    node.sh("systemd-run --service-type=exec --working-directory=/data sleep infinity");
    node.apply(&disk(", mountOptions: \"noatime,nodev,commit=30\"")).exits(0);
    assert_options(&node, "/data", &["noatime", "nodev", "commit=30"], &[]);
    node.apply(&disk("")).exits(0);
    assert_options(&node, "/data", &["relatime"], &["nodev", "commit=30"]);
    node.is_settled(&disk(""));
}
