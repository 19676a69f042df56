//! The system's own services that a node relies on, and the units that the input brings.

use crate::builder::{Builder, encode};
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::command::{RunCommands, SkipIf};
use crate::resource::file::File;
use crate::resource::service::{JOURNAL, Service};
use crate::spec::node::Node;
use crate::spec::{UnitSpec, paths};
use crate::sys::process::Command;

const JOURNAL_CONFIG: &str = "/etc/systemd/journald.conf.d/50-nodeboot.conf";

/// Adds the journal, the helpers of NFS volumes, auditd, cron, the clock and the input's units.
pub fn add(plan: &mut Builder<'_>, node: &Node) {
    add_journal(plan);
    start_if_present(plan, Service::new("rpcbind.service"));
    start_if_present(plan, Service::new("rpc-statd.service"));
    if node.spec.system.auditd {
        start_if_present(plan, Service::new("auditd.service"));
    }
    if !plan.facts.os.is_immutable() {
        let restart = include_str!("../../../units/always-restart.conf");
        plan.default_file(Phase::System, File::new(paths::unit("cron.service.d/nodeboot.conf"), restart));
        add_clock(plan);
    }
    for unit in &node.spec.units {
        add_input_unit(plan, unit);
    }
}

fn start_if_present(plan: &mut Builder<'_>, service: Service) {
    plan.start(Phase::System, service.optional()).between(Barrier::Enabled, Barrier::Proven);
}

/// Writes the journal's settings. An image has them too, which spares its VMs a restart of the journal.
pub fn add_journal_config(plan: &mut Builder<'_>) {
    plan.default_file(Phase::System, File::new(JOURNAL_CONFIG, include_str!("../../../assets/journald.conf")));
}

fn add_journal(plan: &mut Builder<'_>) {
    add_journal_config(plan);
    // Before any service, so that none logs into a journal that is restarting.
    plan.add(Phase::System, StepName::unit(JOURNAL), Service::new(JOURNAL).reads([JOURNAL_CONFIG]))
        .between(Barrier::Written, Barrier::Enabled)
        .code(ExitCode::UnitStart);
}

/// Lets chrony step the clock at any time, for a VM that was paused wakes far out, and names Hyper-V's clock.
fn add_clock(plan: &mut Builder<'_>) {
    const CONFIG: &str = "/etc/chrony/chrony.conf";
    const RULE: &str = "/etc/udev/rules.d/99-ptp_hyperv.rules";
    const DEVICE: &str = "/dev/ptp_hyperv";
    let config = File::edited(CONFIG, |text| Some(encode::with_lines(text?, &[("makestep", "makestep 1.0 -1")])));
    plan.default_file(Phase::System, config);
    plan.default_file(Phase::System, File::seeded(RULE, include_str!("../../../assets/ptp-hyperv.rules")));
    let is_named = SkipIf::when(|root| {
        let clocks = root.list("/sys/class/ptp");
        let has_clock = clocks.iter().any(|clock| root.text(clock.join("clock_name")).as_deref() == Some("hyperv"));
        !has_clock || root.exists(DEVICE) || !root.exists("/run/udev/control")
    });
    let commands = [
        Command::new("udevadm").args(["control", "--reload"]),
        Command::new("udevadm").args(["trigger", "--subsystem-match=ptp", "--action=add"]),
        // chrony exits if the link is not there yet.
        Command::new("udevadm").args(["settle", &format!("--exit-if-exists={DEVICE}")]),
    ];
    let name_clock = RunCommands::new("create the device link for the Hyper-V host's clock", commands, is_named);
    plan.add(Phase::System, StepName::task("name-host-clock", DEVICE), name_clock)
        .between(Barrier::Written, Barrier::Enabled);
    start_if_present(plan, Service::new("chrony.service").reads([CONFIG]));
}

fn add_input_unit(plan: &mut Builder<'_>, unit: &UnitSpec) {
    // systemd 238 and later make this mount themselves, and refuse a unit for it.
    if unit.name == "sys-fs-bpf.mount" && plan.facts.os.has_bpf_mount {
        return;
    }
    let service = Service::new(&unit.name).may_exit().timeout(unit.timeout.map(|span| span.0));
    let step = plan.start(Phase::System, service);
    if unit.before_kubelet {
        step.between(Barrier::Enabled, Barrier::KubeletMayStart);
    } else {
        step.between(Barrier::KubeletStarted, Barrier::Proven);
    }
}
