//! Kernel modules and the host's clock. An Intel NIC's clock, under another name, stands for Hyper-V's.

use super::machine::{DISC, hardware, make_disks};
use crate::harness::azure::ovf;
use crate::harness::{Lab, optional_part};

/// A module with a hyphen in its name, one by an alias, and one that is built in and has no parameters.
const MODULES: &str = "[ip-vs-rr, fs-squashfs, binfmt_script]";
const LOADED: &str = "cut -d' ' -f1 /proc/modules | grep -xE 'br_netfilter|overlay|ip_vs_rr|squashfs' | sort | xargs";

/// Loads the NIC's driver, renames its clock, and has chrony follow that by the link, as Azure's images do.
const ADD_CLOCK: &str = "mount -o ro LABEL=archive /srv
    echo 'deb [trusted=yes] file:/srv ./' >/etc/apt/sources.list; apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chrony
    printf '%s\n' 'refclock PHC /dev/ptp_hyperv noselect' 'makestep 1 3' >/etc/chrony/chrony.conf
    modprobe e1000e; udevadm settle
    echo hyperv >/run/clock-name; mount --bind /run/clock-name /sys/class/ptp/ptp0/clock_name
    test ! -e /dev/ptp_hyperv";

#[test]
#[ignore = "slow"]
fn modules_are_loaded_now_and_at_boot_and_chrony_finds_the_hosts_clock() {
    let lab = Lab::new();
    let platform = lab.platform();
    let mut input = lab.agent();
    input.runcmd.clear();
    let mut vm = lab.vm();
    make_disks(&vm, &platform);
    vm.make_disc(&ovf(&input.hostname, Some(&vm.public_key()), input.custom_data()), true);
    vm.beside(&format!("genisoimage -quiet -r -V archive -o archive.iso {}", optional_part("archive")));
    // The second NIC stays without a driver, or it might become eth0.
    let machine = hardware(["resource", "etcd"]).replace(" quiet", " quiet modprobe.blacklist=e1000e");
    vm.start(&format!("{machine} {DISC} -device e1000e,romfile= -drive file=archive.iso,format=raw,if=virtio"));
    vm.sh(&format!("nodeboot status --wait; {ADD_CLOCK}"));
    assert_eq!(vm.run(LOADED).stdout.trim(), "");
    let apply = |modules: &str| {
        vm.run(&format!("{} --deadline 5m --only system --set 'system.modules={modules}'", input.command_line()))
    };

    apply(MODULES).exits(0);

    assert_eq!(vm.sh(LOADED), "br_netfilter ip_vs_rr overlay squashfs");
    assert_eq!(vm.sh("sysctl -n net.bridge.bridge-nf-call-iptables"), "1");
    assert_eq!(vm.sh("readlink /dev/ptp_hyperv; chronyc -c sources | cut -d, -f3"), "ptp0\nPHC0");
    apply(MODULES).exits(0);
    assert_eq!(vm.sh(r#"nodeboot status --output json | jq -c '.steps | map(select(.outcome == "changed"))'"#), "[]");

    // What a boot does, without the cost of one.
    vm.sh("rmmod br_netfilter overlay ip_vs_rr squashfs; systemctl restart systemd-modules-load");
    assert_eq!(vm.sh(LOADED), "br_netfilter ip_vs_rr overlay squashfs");
    apply("[no_such_module]").exits(49).reports("no_such_module not found");
}
