//! What somebody else's setting means for a unit of ours.

use std::path::Path;

use super::effective::{Author, EffectiveUnit, Setting, text_of};
use crate::component::check::CheckContext;
use crate::component::etcd::unit::ETCD;
use crate::component::kubelet::unit::KUBELET;
use crate::spec::node::Node;

/// The variables that carry the config's flags.
const FLAG_VARIABLES: [&str; 3] = ["KUBELET_CONFIG", "KUBELET_NODE_LABELS", "DAEMON_ARGS"];
/// The flags that give a runtime another config, store or socket.
const REDIRECTIONS: [&str; 10] =
    ["-c", "--config", "--config-file", "--root", "--state", "-a", "--address", "-g", "--graph", "--data-root"];
/// The settings that take a service out of the machine's own network or file system.
const ISOLATIONS: [&str; 5] = ["PrivateNetwork", "NetworkNamespacePath", "RootDirectory", "RootImage", "DynamicUser"];
/// Those that give it mounts of its own, so that the volumes which a kubelet mounts reach no pod.
const OWN_MOUNTS: [&str; 10] = [
    "PrivateMounts",
    "PrivateTmp",
    "PrivateDevices",
    "ProtectSystem",
    "ProtectHome",
    "ReadOnlyPaths",
    "InaccessiblePaths",
    "BindPaths",
    "BindReadOnlyPaths",
    "TemporaryFileSystem",
];
/// The limits that a service cannot work under, each with the least that may do.
const LIMITS: [(&str, u64); 7] = [
    ("MemoryMax", 64 << 20),
    ("MemoryLimit", 64 << 20),
    ("MemoryHigh", 64 << 20),
    ("LimitAS", 1 << 30),
    ("TasksMax", 32),
    ("LimitNPROC", 32),
    ("LimitNOFILE", 128),
];
/// How the keys begin that order, weigh, limit or describe a service, and cannot keep it from starting.
const HARMLESS: [&str; 24] = [
    "After",
    "Before",
    "Wants",
    "Description",
    "Documentation",
    "Limit",
    "Memory",
    "Tasks",
    "CPUWeight",
    "CPUShares",
    "CPUAccounting",
    "CPUQuota",
    "IO",
    "BlockIO",
    "Nice",
    "OOM",
    "Restart",
    "StartLimit",
    "TimeoutStop",
    "Slice",
    "Delegate",
    "Log",
    "Syslog",
    "X-",
];

/// What a setting does to the service.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Harmless,
    /// It is a limit that the service may not work under.
    Tight,
    /// It may keep the service from starting, or do no harm.
    Unknown,
    /// The service no longer runs as the config has it, in the way that this says.
    Conflict(String),
}

fn is_on(value: &str) -> bool {
    !["", "no", "false", "off", "0"].contains(&value)
}

/// What a setting of somebody else's does to this unit.
pub fn effect(cx: &CheckContext, node: &Node, unit: &EffectiveUnit, setting: &Setting) -> Effect {
    let (name, key, value) = (unit.name, setting.key.as_str(), setting.value.as_str());
    let conflict = |is_one: bool, what: String| if is_one { Effect::Conflict(what) } else { Effect::Unknown };
    let has_flags_of_ours = name == KUBELET || name == ETCD;
    match key {
        "ExecStart" => conflict(replaces_command(node, unit), format!("replaces the command of {name}")),
        "ExecStartPre" | "EnvironmentFile" if value.is_empty() => {
            conflict(drops_entries(unit, key, has_flags_of_ours), format!("clears the {key} of {name}"))
        }
        "EnvironmentFile" => environment_file(cx, node, unit, value),
        "Environment" if sets_only_proxies(value) => Effect::Harmless,
        "UnsetEnvironment" => conflict(
            FLAG_VARIABLES.iter().any(|variable| value.contains(variable)),
            format!("unsets the flags of {name}"),
        ),
        "User" => {
            let usual = if name == ETCD { ["etcd"; 3] } else { ["root", "0", ""] };
            conflict(!usual.contains(&value), format!("runs {name} as another user"))
        }
        "Restart" if value == "no" && unit.is_configured => {
            Effect::Conflict(format!("stops systemd from restarting {name} when it exits"))
        }
        _ if ISOLATIONS.contains(&key) => conflict(is_on(value), format!("isolates {name} from the host with {key}")),
        _ if name == KUBELET && (OWN_MOUNTS.contains(&key) || (key == "MountFlags" && value != "shared")) => {
            conflict(is_on(value), format!("hides the volumes that {name} mounts from its pods, because it sets {key}"))
        }
        _ if is_tight(key, value) => Effect::Tight,
        _ if HARMLESS.iter().any(|start| key.starts_with(start)) => Effect::Harmless,
        _ => Effect::Unknown,
    }
}

fn values(settings: Vec<&Setting>) -> Vec<&str> {
    settings.into_iter().map(|setting| setting.value.as_str()).collect()
}

fn replaces_command(node: &Node, unit: &EffectiveUnit) -> bool {
    let (commands, own) = (values(unit.list("ExecStart")), unit.own_list("ExecStart"));
    let is_ours = unit.is_configured || own.iter().any(|setting| setting.author == Author::Config);
    if commands == values(own) && !commands.is_empty() {
        return false;
    }
    // The command of a runtime from a package is not the config's concern, as long as it reads the config's file.
    let ([command], false) = (&commands[..], is_ours) else { return true };
    let words: Vec<_> = command.split([' ', '=']).collect();
    let program = if unit.name == "docker.service" { "dockerd" } else { "containerd" };
    let config = node.spec.runtime.name.config_path();
    let redirects = |pair: &[&str]| REDIRECTIONS.contains(&pair[0]) && pair[1] != config;
    !words.iter().any(|word| Path::new(word).ends_with(program)) || words.windows(2).any(redirects)
}

fn drops_entries(unit: &EffectiveUnit, key: &str, always_has_some: bool) -> bool {
    let mut own = unit.own_list(key);
    own.retain(|setting| setting.author == Author::Config);
    let is_unwritten = !unit.own_list("ExecStart").iter().any(|setting| setting.author == Author::Config);
    let left = values(unit.list(key));
    (always_has_some && is_unwritten) || values(own).iter().any(|entry| !left.contains(entry))
}

fn environment_file(cx: &CheckContext, node: &Node, unit: &EffectiveUnit, value: &str) -> Effect {
    let path = Path::new(value.trim_start_matches('-'));
    if cx.planned_paths.contains(path) {
        return Effect::Harmless;
    }
    let text = text_of(cx, node, path);
    let assignments = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']) && line.contains('='));
    let assignments: Vec<_> = assignments.collect();
    if assignments.iter().any(|line| FLAG_VARIABLES.iter().any(|variable| line.split('=').next() == Some(variable))) {
        Effect::Conflict(format!("replaces the flags of {} with those in {}", unit.name, path.display()))
    } else if (value.starts_with('-') || cx.root.exists(path)) && assignments.into_iter().all(sets_only_proxies) {
        Effect::Harmless
    } else {
        Effect::Unknown
    }
}

fn sets_only_proxies(assignments: &str) -> bool {
    let mut names = assignments.split(' ').filter_map(|word| word.split_once('='));
    names.all(|(name, _)| name.to_lowercase().ends_with("_proxy"))
}

fn is_tight(key: &str, value: &str) -> bool {
    if key == "CPUQuota" {
        return value.trim_end_matches('%').parse::<f64>().is_ok_and(|percent| percent < 5.0);
    }
    // Of a soft and a hard limit, a Go program raises the first to the second.
    let value = value.rsplit(':').next().unwrap_or(value);
    let number = value.trim_end_matches(['K', 'M', 'G', 'T']);
    let power = value[number.len()..].chars().next().and_then(|unit| "KMGT".find(unit)).map_or(0, |index| index + 1);
    let Ok(number) = number.parse::<f64>() else { return false };
    LIMITS.iter().any(|(limit, least)| *limit == key && number * 1024_f64.powi(power as i32) < *least as f64)
}
