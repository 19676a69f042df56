//! An image with no cloud-init comes up as on Azure, and becomes a master.

use super::machine::{boot_master, hardware};
use crate::harness::Lab;

/// Tells a guest that is short of processor time from an API server that exited, and from one that was ended.
const API_SERVER_HISTORY: &str = r#"set +e
    echo "Share of the time that tasks waited for a processor, in percent: $(head -1 /proc/pressure/cpu)"
    ps -eo times,etimes,comm --sort -times | head -8
    echo 'Runs of the API server, counted from 0:'; ls /var/log/pods/*_kube-apiserver-*/*
    echo 'Its own fatal lines:'; grep -hE ' F[0-9]{4} |command failed' /var/log/pods/*_kube-apiserver-*/*/*.log
    echo 'Ended by nodeboot watch:'; journalctl -q -u nodeboot-watch | grep restarting
    echo 'Ended for want of memory:'; dmesg | grep 'Killed process'"#;

#[test]
#[ignore = "slow"]
fn a_vm_is_provisioned_becomes_a_master_and_keeps_its_disks_in_another_order() {
    const ONCE: &str = "cat /var/log/runcmd-runs /etc/ssh/*.pub /etc/fstab; findmnt -no UUID /var/lib/etcddisk";
    const ETCD_DEVICE: &str = "findmnt -no SOURCE /var/lib/etcddisk";
    let lab = Lab::new();
    let platform = lab.platform();
    let mut input = lab.master(0);
    input.runcmd.drain(..3);
    input.sections = input.sections.replace(
        "mounts:\n",
        "  - {device: /dev/disk/azure/data/by-lun/1, filesystem: xfs, label: fast}\nmounts:\n  - [LABEL=fast, /fast]\n",
    );
    let mut vm = boot_master(&lab, &platform, &input);

    vm.sh("nodeboot status --wait; ! command -v cloud-init");
    assert!(platform.reports()[0].contains("<State>Ready<"));
    assert_eq!(vm.sh("hostname; sshd -T | grep ^passwordauth"), "lab-master-0\npasswordauthentication no");
    assert_eq!(vm.sh("stat -fc %T /sys/fs/cgroup; findmnt -no FSTYPE /mnt"), "cgroup2fs\next4");
    assert_eq!(vm.sh("findmnt -no SOURCE /fast"), "/dev/nvme0n1");
    vm.sh("(($(findmnt -bno SIZE /) > 5 << 30)); touch /mnt/kept");

    let run = vm.run(&format!("{} --deadline 10m --wait ready", input.command_line()));
    let history = vm.run(API_SERVER_HISTORY).stdout;
    println!("{run}\n{history}");
    run.exits(0);
    let (once, device) = (vm.sh(ONCE), vm.sh(ETCD_DEVICE));
    assert!(once.starts_with("ran\n") && !once.contains("ran\nran"), "{once}");

    vm.sh("sync");
    vm.start(&hardware(["etcd", "resource"]));
    vm.sh("nodeboot status --wait; test -e /mnt/kept; findmnt /fast");
    vm.eventually(
        "systemctl is-active etcd kubelet; sudo -iu labadmin kubectl get node lab-master-0 -o json |
        jq -e --arg id $(cat /proc/sys/kernel/random/boot_id) '.status.nodeInfo.bootID == $id'",
    );
    assert_ne!(vm.sh(ETCD_DEVICE), device, "the disks kept their letters");
    assert_eq!(vm.sh(ONCE), once);
    assert_eq!(platform.reports().len(), 1);
}
