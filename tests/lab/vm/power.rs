//! Faults that need a kernel of their own: a power cut, which loses the page cache, and a clock step.

use super::machine::{boot_master, hardware};
use crate::faults::kills::{CHECKSUMS, Seen};
use crate::harness::Lab;

const ETCDCTL: &str = "cd /etc/kubernetes/certs; ETCDCTL_API=3 etcdctl --command-timeout 60s --endpoints https://127.0.0.1:2379 \
    --cacert ca.crt --cert etcdclient.crt --key etcdclient.key";

#[test]
#[ignore = "slow"]
fn a_master_survives_power_cuts_in_mid_run_and_a_deadline_ignores_the_clock() {
    let lab = Lab::new();
    let (platform, mut input) = (lab.platform(), lab.master(0));
    (input.runcmd, input.sections) = (Vec::new(), String::new());
    let mut vm = boot_master(&lab, &platform, &input);
    vm.sh("nodeboot status --wait || [[ $? == 2 ]]; sync");
    let apply = format!("{} --skip control-plane,kubelet,ready,finish", input.command_line());
    let (first, mut seen) = (vm.sh(CHECKSUMS), Seen::default());

    for moment in ["/etc/kubernetes/certs/.*: create", "etcd.service: start"] {
        vm.sh(&format!(
            "({apply}) &>/run/progress & until grep -q '{moment}' /run/progress; do kill -0 $!; sleep 0.05; done"
        ));
        vm.start(&hardware(["resource", "etcd"]));
        vm.sh("nodeboot status --wait || true");
        seen.add(&vm.sh(CHECKSUMS));
    }
    vm.sh(&format!("{apply}\n{ETCDCTL} put kept yes"));
    let last = vm.sh(CHECKSUMS);
    seen.assert_whole(&first, &last);

    vm.start(&hardware(["etcd", "resource"]));
    assert_eq!(vm.eventually(&format!("{ETCDCTL} get kept --print-value-only")), "yes");
    assert_eq!(vm.sh(CHECKSUMS), last);

    for step in ["+1 day", "-2 days"] {
        let fetch =
            format!("nodeboot fetch http://127.0.0.1:1/x --digest {} --out /run/x --deadline 8s", "0".repeat(64));
        let uptime = "$(cut -d. -f1 /proc/uptime)";
        vm.run(&format!(
            "since={uptime}; rm -f /run/progress; timeout 600 {fetch} 2>/run/progress &
            until grep -qs 127.0.0.1 /run/progress; do sleep 0.1; done; date -s '{step}'; wait $! || code=$?
            (({uptime} - since >= 8)); exit $code"
        ))
        .exits(31);
    }
}
