//! The steps that take leftovers away: units first, then files, then the mounts that those may lie on.

use std::collections::BTreeMap;
use std::path::Path;

use super::file::{LeftFile, LeftHook, Original};
use super::made::{Earlier, ORIGINALS, Origin};
use super::mount::LeftMount;
use super::part::LeftPart;
use super::stays::Stays;
use super::unit::LeftUnit;
use crate::builder::Builder;
use crate::component::os::network::{RESOLVED_CONFIG, restart_resolved};
use crate::engine::claim::Claim;
use crate::engine::plan::{Added, Point};
use crate::engine::resource::Resource;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::command::{RunCommands, SkipIf};
use crate::resource::firewall::LeftRule;
use crate::resource::kernel::Sysctls;
use crate::spec::node::Node;
use crate::spec::paths;
use crate::sys::process::Command;

/// Units that no change of config stops. The steps of a new runtime deal with the old one's pods.
const LASTING_UNITS: [&str; 4] = ["containerd.service", "docker.service", "etcd.service", "kubelet.service"];
/// Keys, which may be the only copies; etcd's disk; and files that are gone at the next boot.
const LASTING_PATHS: [&str; 5] = [paths::CERTS, paths::ENCRYPTION_CONFIG, paths::ETCD_DISK, "/run", "/var/run"];
const EXTRA_CAS: &str = "/usr/local/share/ca-certificates";

/// The phase in which a claim is taken away.
pub fn phase_of(claim: &Claim) -> Phase {
    match claim {
        Claim::Unit { .. } | Claim::Sysctl { .. } => Phase::System,
        Claim::Hook { .. } | Claim::File { .. } | Claim::Appended { .. } => Phase::Files,
        Claim::Login { .. } => Phase::Runtime,
        Claim::Token { .. } => Phase::Pki,
        Claim::Mount { .. } => Phase::Disks,
        Claim::BootstrapToken { .. } => Phase::ControlPlane,
        Claim::Mtu { .. } | Claim::FirewallRule { .. } => Phase::Network,
    }
}

fn may_leave(claim: &Claim, node: &Node) -> bool {
    match claim {
        Claim::Unit { name } => !LASTING_UNITS.contains(&name.as_str()),
        Claim::File { path } => !LASTING_PATHS.iter().any(|lasting| path.starts_with(lasting)),
        Claim::Mount { path } => {
            let holds_etcd = node.etcd_member().is_some_and(|member| member.data_directory.starts_with(path));
            path.is_absolute() && path != Path::new(paths::ETCD_DISK) && !holds_etcd
        }
        _ => true,
    }
}

/// Adds a step for each of the `earlier` claims that this plan does not make. Every other step must be in it by now.
///
/// They take turns before the packages, so all that reads a file which is gone is restarted and proven later.
pub fn add(plan: &mut Builder<'_>, node: &Node, earlier: &Earlier) {
    let own = plan.draft().claims();
    let leaving = earlier.iter().filter(|(claim, _)| !own.contains_key(claim) && may_leave(claim, node));
    let (mut mounts, others): (Vec<_>, Vec<_>) = leaving.partition(|(claim, _)| matches!(claim, Claim::Mount { .. }));
    // A mount that lies inside another goes first.
    mounts.reverse();

    let mut last = Point::from(Barrier::Fetched);
    for (claim, origin) in others.iter().chain(&mounts) {
        if let Some(step) = add_step(plan, claim, origin, earlier, &own) {
            last = step.between(last, Barrier::Packaged).point();
        }
    }
    if !mounts.is_empty() {
        // A disk may be moving to another mount point.
        for (claim, step) in &own {
            if matches!(claim, Claim::Mount { .. }) && !earlier.contains_key(claim) {
                plan.draft().order(last, *step);
            }
        }
    }

    let files: Vec<_> = others.iter().filter_map(|(claim, _)| claim.path()).collect();
    if files.iter().any(|path| path.starts_with(EXTRA_CAS)) {
        let update = Command::new("update-ca-certificates").arg("--fresh");
        let update = RunCommands::new("remove the CAs that are no longer in the config", [update], SkipIf::Never);
        plan.add(Phase::Files, StepName::task("distrust", "the system's CAs"), update).between(last, Barrier::Packaged);
    }
    if files.contains(&Path::new(RESOLVED_CONFIG)) {
        restart_resolved(plan);
    }
}

/// Adds the step for one claim, unless there is nothing to take away. The caller orders it.
fn add_step<'a>(
    plan: &'a mut Builder<'_>,
    claim: &Claim,
    origin: &Origin,
    earlier: &Earlier,
    own: &BTreeMap<Claim, Point>,
) -> Option<Added<'a>> {
    Some(match (claim.clone(), origin) {
        (Claim::Unit { name }, _) => {
            let file = Claim::File { path: paths::unit(&name) };
            let has_own_file = matches!(earlier.get(&file), Some(Origin::Made | Origin::Unknown));
            match origin {
                Origin::Found(_) if !has_own_file || own.contains_key(&file) => return None,
                Origin::Unknown if !has_own_file => {
                    step(plan, claim, Stays("was not disabled because it is not known whether it was enabled before"))
                }
                _ => step(plan, claim, LeftUnit { name, has_own_file }).code(ExitCode::UnitStop),
            }
        }
        (Claim::FirewallRule { rule }, _) => step(plan, claim, LeftRule(rule)),
        // That takes the API server, so it is a step among the add-ons'.
        (Claim::BootstrapToken { .. }, _) => return None,
        (Claim::Hook { name }, _) => step(plan, claim, LeftHook(name)),
        (Claim::File { path }, Origin::Found(_)) => step(plan, claim, Original { path, originals: ORIGINALS }),
        (Claim::File { path }, _) if plan.owns(&path) => return None,
        (Claim::File { path }, _) => step(plan, claim, LeftFile { path, is_known_as_ours: *origin == Origin::Made }),
        (Claim::Appended { .. } | Claim::Login { .. } | Claim::Token { .. }, Origin::Found(_)) => return None,
        (part @ (Claim::Appended { .. } | Claim::Login { .. } | Claim::Token { .. }), _) => {
            step(plan, claim, LeftPart(part))
        }
        (Claim::Mount { path }, Origin::Found(lines)) => {
            step(plan, claim, LeftMount { path, original: Some(lines.clone()) })
        }
        (Claim::Mount { path }, _) => step(plan, claim, LeftMount { path, original: None }).code(ExitCode::EtcdDisk),
        (Claim::Sysctl { key }, Origin::Found(value)) => {
            let original = Sysctls { values: [(key, value.clone())].into(), demanded: Vec::new() };
            step(plan, claim, original).code(ExitCode::Sysctl)
        }
        (Claim::Mtu { interface }, Origin::Found(mtu)) => step(plan, claim, original_mtu(interface, mtu.clone())),
        (Claim::Sysctl { .. } | Claim::Mtu { .. }, _) => {
            step(plan, claim, Stays("keeps its value until the next boot because its original value is not known"))
        }
    })
}

fn original_mtu(interface: String, mtu: String) -> RunCommands {
    let summary = format!("set back to {mtu}");
    let set = Command::new("ip").args(["link", "set", "dev", &interface, "mtu", &mtu]);
    let is_set =
        SkipIf::when(move |root| root.text(format!("/sys/class/net/{interface}/mtu")).is_none_or(|now| now == mtu));
    RunCommands::new(summary, [set], is_set)
}

fn step<'a>(plan: &'a mut Builder<'_>, claim: &Claim, resource: impl Resource + 'static) -> Added<'a> {
    let label = match claim {
        Claim::Unit { name } => name.clone(),
        Claim::Hook { name } => format!("hook {name}"),
        Claim::File { path } | Claim::Mount { path } => path.display().to_string(),
        Claim::Appended { path, .. } => format!("text appended to {}", path.display()),
        Claim::Login { path, server } => format!("login to {server} in {}", path.display()),
        Claim::Token { user, .. } => format!("token of {user}"),
        Claim::BootstrapToken { id } => format!("bootstrap token {id}"),
        Claim::Sysctl { key } => format!("sysctl {key}"),
        Claim::Mtu { interface } => format!("MTU of {interface}"),
        Claim::FirewallRule { rule } => format!("rule `{rule}`"),
    };
    plan.add(phase_of(claim), StepName::task_for("leftover", &label, &label), resource)
}
