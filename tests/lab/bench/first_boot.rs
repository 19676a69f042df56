//! A whole first boot in the VM, against cloud-init on the same image and user data.

use super::{Table, rounds};
use crate::harness::vm::Vm;
use crate::harness::{Lab, optional_part};
use crate::support::cluster::fixture;
use crate::vm::machine::{DISC, hardware, make_disks_from};

/// One side of the comparison.
struct Tool {
    name: &'static str,
    /// The units in which it does its work.
    units: &'static str,
    /// A script that turns the other side off in the image at `root`.
    edit: &'static str,
}

const TOOLS: [Tool; 2] = [
    Tool {
        name: "nodeboot",
        units: "nodeboot-{local,network,final}",
        edit: "touch root/etc/cloud/cloud-init.disabled",
    },
    Tool {
        name: "cloud-init",
        units: "cloud-init-{main,local,network} cloud-{config,final}",
        edit: r"for stage in local network final; do
            printf '[Unit]\nConditionPathExists=/never\n' |
                install -D /dev/stdin root/etc/systemd/system/nodeboot-$stage.service.d/off.conf
        done",
    },
];

/// The seconds from the kernel's start to one of a unit's timestamps.
fn moment(vm: &Vm<'_>, unit: &str, timestamp: &str) -> f64 {
    let micros: f64 = vm.sh(&format!("systemctl show -P {timestamp}TimestampMonotonic {unit}")).parse().unwrap();
    micros / 1e6
}

/// The seconds that the units ran, in sum. A unit that stays active has done its work once it is.
fn time_in_units(vm: &Vm<'_>, units: &str) -> f64 {
    let script = format!(
        r#"for unit in {units}; do
            eval "$(systemctl show -p Type -p InactiveExitTimestampMonotonic -p ActiveEnterTimestampMonotonic -p InactiveEnterTimestampMonotonic $unit)"
            if [[ $Type == simple ]]; then end=$InactiveEnterTimestampMonotonic; else end=$ActiveEnterTimestampMonotonic; fi
            ((end > InactiveExitTimestampMonotonic)); echo $((end - InactiveExitTimestampMonotonic))
        done"#
    );
    vm.eventually(&script).lines().map(|micros| micros.parse::<f64>().unwrap() / 1e6).sum()
}

#[test]
#[ignore = "benchmark"]
fn a_vm_from_power_to_the_end_of_its_user_data() {
    let mut table = Table::default();
    let image = format!("{}/root", optional_part("vm-cloud-init"));
    for Tool { name, units, edit } in (0..rounds()).flat_map(|_| TOOLS) {
        let lab = Lab::new();
        let platform = lab.platform();
        let mut vm = lab.vm();
        make_disks_from(&vm, &image, &format!("{} --verbose", platform.flags()), edit);
        vm.save("user-data", fixture("benchmark-user-data.yaml").replace("PUBLIC_KEY", &vm.public_key()));
        vm.save("meta-data", "instance-id: one\nlocal-hostname: one\n");
        vm.beside("genisoimage -quiet -r -J -V cidata -o disc.iso user-data meta-data");

        vm.power_on(&format!("{} {DISC}", hardware(["resource", "etcd"])));
        // A login costs the guest's one processor, so none is tried before the end.
        vm.console_shows("the user data has ended");

        vm.eventually("test -s /srv/files/3; findmnt /srv/data; systemctl is-active ssh");
        let ssh = moment(&vm, "ssh", "ActiveEnter").max(moment(&vm, "systemd-user-sessions", "ActiveEnter"));
        table.add(format!("First boot to SSH: {name}, s"), ssh);
        let end = vm.sh("cut -d' ' -f1 /run/ended").parse().unwrap();
        table.add(format!("First boot to the end of user data: {name}, s"), end);
        table.add(format!("First boot, own stages: {name}, s"), time_in_units(&vm, units));
        if std::env::var_os("TIMINGS").is_some() {
            println!("{}", vm.sh("journalctl -o short-monotonic -u 'nodeboot-*' -u 'cloud-*' | cut -c -160"));
        }
    }
}
