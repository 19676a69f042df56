//! An image with no cloud-init comes up as on Azure, and becomes a master.

use crate::harness::azure::{INSTANCE, Platform, instance, ovf};
use crate::harness::vm::Vm;
use crate::harness::{Lab, binary, optional_part};
use crate::support::http::Reply;
use crate::support::input::Input;

pub const UNITS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/units");
pub const DISC: &str = "-drive file=disc.iso,media=cdrom,if=ide";

/// Tells a guest that is short of processor time from an API server that exited, and from one that was ended.
const API_SERVER_HISTORY: &str = r#"set +e
    echo "Share of the time that tasks waited for a processor, in percent: $(head -1 /proc/pressure/cpu)"
    ps -eo times,etimes,comm --sort -times | head -8
    echo 'Runs of the API server, counted from 0:'; ls /var/log/pods/*_kube-apiserver-*/*
    echo 'Its own fatal lines:'; grep -hE ' F[0-9]{4} |command failed' /var/log/pods/*_kube-apiserver-*/*/*.log
    echo 'Ended by nodeboot watch:'; journalctl -q -u nodeboot-watch | grep restarting
    echo 'Ended for want of memory:'; dmesg | grep 'Killed process'"#;

/// A root partition that is smaller than its disk, a resource disk as Azure leaves it, and blank data disks.
pub fn make_disks(vm: &Vm<'_>, platform: &Platform) {
    make_disks_from(vm, &format!("{}/root", optional_part("vm")), &platform.flags(), "");
}

/// The same from another system, with these flags for `boot`. `edit` is a script that may replace files in `root`.
pub fn make_disks_from(vm: &Vm<'_>, image: &str, flags: &str, edit: &str) {
    vm.save("nodeboot", binary());
    vm.beside(&format!(
        r#"cp -al {image} root
        {edit}
        install nodeboot root/usr/local/bin/
        cp {UNITS}/nodeboot-{{local,network,final}}.service root/etc/systemd/system/
        systemctl --quiet --root root enable nodeboot-final
        echo 'BOOT_FLAGS={flags}' >root/etc/default/nodeboot
        truncate -s 6G os; truncate -s 1G etcd nvme; truncate -s 100M resource; truncate -s 99M ntfs
        echo ,3G | sfdisk -q os; mkfs.ext4 -q -L root -E offset=1048576 -d root os 3G
        echo ,,7 | sfdisk -q resource; mkntfs -qFQ -L 'Temporary Storage' ntfs 2>/dev/null
        dd if=ntfs of=resource bs=1M seek=1 conv=notrunc,sparse status=none
        cp root/boot/vmlinuz-* kernel; cp root/boot/initrd.img-* initrd; rm -r root"#
    ));
}

/// The SCSI disks get their letters in the order given.
pub fn hardware(scsi: [&str; 2]) -> String {
    let disk = |name: &str| {
        let serial = if name == "etcd" { "scsi-lun0" } else { name };
        format!("-drive file={name},format=raw,if=none,id={name} -device scsi-hd,drive={name},serial={serial}")
    };
    format!(
        "-kernel kernel -initrd initrd -append 'root=LABEL=root console=ttyS0 net.ifnames=0 quiet mitigations=off' \
         -drive file=os,format=raw,if=virtio -device virtio-scsi {} {} \
         -drive file=nvme,format=raw,if=none,id=nvme -device nvme,drive=nvme,serial=nvme-lun1",
        disk(scsi[0]),
        disk(scsi[1])
    )
}

pub fn boot_master<'a>(lab: &'a Lab, platform: &Platform, input: &Input) -> Vm<'a> {
    let mut vm = lab.vm();
    make_disks(&vm, platform);
    platform.imds.serve(INSTANCE, Reply::json(&instance(&[&vm.public_key()])));
    vm.make_disc(&ovf(&input.hostname, None, input.custom_data()), true);
    vm.start(&format!("{} {DISC}", hardware(["resource", "etcd"])));
    vm
}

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
