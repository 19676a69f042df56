//! The disks and the hardware of a VM like Azure's.

use crate::harness::azure::{INSTANCE, Platform, instance, ovf};
use crate::harness::vm::Vm;
use crate::harness::{Lab, binary, optional_part};
use crate::support::http::Reply;
use crate::support::input::Input;

pub const UNITS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/units");
pub const DISC: &str = "-drive file=disc.iso,media=cdrom,if=ide";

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
