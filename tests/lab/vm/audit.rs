//! The audit rules of a baked image, in a kernel that is the test's own.

use super::machine::{DISC, hardware, make_disks};
use crate::harness::azure::ovf;
use crate::harness::{Lab, optional_part};

const RULES: &str = include_str!("../../../assets/audit.rules");

#[test]
#[ignore = "slow"]
fn scenario_an_auditd_that_the_image_left_disabled_starts_with_its_rules() {
    let lab = Lab::new();
    let platform = lab.platform();
    let mut input = lab.agent();
    input.set("AUDITD_ENABLED", "true").runcmd.clear();
    let mut vm = lab.vm();
    make_disks(&vm, &platform);
    vm.make_disc(&ovf(&input.hostname, Some(&vm.public_key()), input.custom_data()), true);
    vm.save("nodeboot.rules", RULES);
    vm.beside(&format!(
        "genisoimage -quiet -r -V audit -o audit.iso nodeboot.rules {}/*au*.deb",
        optional_part("archive")
    ));
    vm.start(&format!("{} {DISC} -drive file=audit.iso,format=raw,if=virtio", hardware(["resource", "etcd"])));
    // As `bake` leaves it. Without /opt/cni one rule cannot load, which must not cost those after it.
    vm.sh("nodeboot status --wait; mount -o ro LABEL=audit /srv; dpkg -i /srv/*.deb >&2
        systemctl disable --now auditd audit-rules; cp /srv/nodeboot.rules /etc/audit/rules.d/; rm -r /opt/cni");

    vm.sh(&format!("{} --deadline 5m --only system", input.command_line()));

    assert_eq!(vm.sh("systemctl is-active auditd; systemctl is-enabled auditd"), "active\nenabled");
    let loaded = vm.sh("auditctl -l");
    let written =
        RULES.lines().filter(|line| line.starts_with('-') && line.contains(" -k ") && !line.contains("/opt/cni"));
    assert_eq!(loaded.lines().count(), written.count(), "{loaded}");
    vm.sh("touch /etc/sudoers.d/intruder");
    vm.eventually("ausearch --input-logs -k login-policy | grep intruder");
}
