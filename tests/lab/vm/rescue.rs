//! A VM that its fstab stops from booting, whose disk a lab node mends.

use super::machine::{DISC, UNITS};
use crate::harness::azure::ovf;
use crate::harness::{Disk, Image, LUN_0, Lab, binary, optional_part};

/// A disk that is not attached. The wait for it is shorter than systemd's own 90 seconds.
const LINE: &str = "UUID=0badd15c-0000-4000-8000-000000000000 /data ext4 x-systemd.device-timeout=5 0 2";

#[test]
#[ignore = "slow"]
fn a_vm_that_stops_at_its_fstab_is_mended_from_another_machine_and_then_boots() {
    let lab = Lab::new();
    let (platform, disk, mut vm) = (lab.platform(), Disk::blank(), lab.vm());
    vm.save("nodeboot", binary());
    // The drop-in has the journal on the disk by the time that the console shows the prompt, and the power is cut.
    vm.beside(&format!(
        r#"cp -al {image}/root root; rm -r root/var/lib/containerd root/usr/local/bin/kube*
        install nodeboot root/usr/local/bin/
        cp {UNITS}/nodeboot-{{local,network,final}}.service root/etc/systemd/system/
        systemctl --quiet --root root enable nodeboot-final
        echo 'BOOT_FLAGS={flags}' >root/etc/default/nodeboot
        sed -i '$a {LINE}' root/etc/fstab
        mkdir root/etc/systemd/system/emergency.service.d
        printf '[Service]\nExecStartPre=journalctl --flush\nExecStartPre=journalctl --sync\nExecStartPre=sync\n' \
            >root/etc/systemd/system/emergency.service.d/sync.conf
        mkfs.ext4 -q -L root -d root {device}
        cp root/boot/vmlinuz-* kernel; cp root/boot/initrd.img-* initrd; rm -r root"#,
        image = optional_part("vm"),
        flags = platform.flags(),
        device = disk.device
    ));
    vm.make_disc(&ovf("patient", Some(&vm.public_key()), String::new()), true);
    let hardware = format!(
        "-kernel kernel -initrd initrd -append 'root=LABEL=root console=ttyS0 net.ifnames=0 quiet mitigations=off' \
         -drive file={},format=raw,if=virtio {DISC}",
        disk.device
    );

    vm.power_on(&hardware);
    vm.console_shows("You are in emergency mode");
    vm.cut_power();

    let mut rescuer = lab.boot_blank(Image::Stock, "rescuer", "10.240.0.9");
    rescuer.attach(&disk, LUN_0);
    rescuer.sh(&format!("mkdir /rescue; mount {LUN_0} /rescue"));
    let found = rescuer.run("nodeboot doctor --root /rescue").exits(1).stdout;
    println!("{found}");
    assert!(found.starts_with("fault    /etc/fstab: line 2 mounts UUID=0badd15c"), "{found}");
    assert!(found.contains("log: Timed out waiting for device") && found.contains("last boot: stopped"), "{found}");
    println!("{}", rescuer.sh("nodeboot repair --root /rescue 2>&1; nodeboot doctor --root /rescue; umount /rescue"));

    vm.start(&hardware);
    vm.eventually("systemctl is-active multi-user.target");
    assert!(vm.sh("cat /etc/fstab").contains(LINE), "the line was lost");
}
