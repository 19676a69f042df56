//! Kernel modules, sysctls and swap.

use std::collections::{BTreeMap, BTreeSet};

use crate::builder::Builder;
use crate::engine::claim::Claim;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::File;
use crate::resource::kernel::{Module, Sysctls};
use crate::resource::storage::swap::SwapOff;
use crate::spec::node::Node;
use crate::spec::{Capability, Spec};

/// The kubelet sets these itself, unless `--protect-kernel-defaults` has it refuse to start without them.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("vm.overcommit_memory", "1"),
    ("vm.panic_on_oom", "0"),
    ("kernel.panic", "10"),
    ("kernel.panic_on_oops", "1"),
    ("kernel.keys.root_maxkeys", "1000000"),
    ("kernel.keys.root_maxbytes", "25000000"),
];
/// Defaults that aks-engine's image has, and that the input's own files may override.
const DEFAULT_SYSCTLS: [(&str, &str); 4] = [
    ("fs.inotify.max_user_watches", "1048576"),
    ("net.bridge.bridge-nf-call-iptables", "1"),
    ("net.bridge.bridge-nf-call-ip6tables", "1"),
    ("net.ipv4.tcp_retries2", "8"),
];

/// Sets the running kernel up, and has later boots do the same.
pub fn add(plan: &mut Builder<'_>, node: &Node) {
    add_modules(plan, &node.spec);
    add_sysctls(plan, &node.spec);
    if node.spec.kubelet.setting("fail-swap-on", "failSwapOn").as_deref() != Some("false") {
        plan.add(Phase::System, StepName::task("swap-off", "swap"), SwapOff)
            .between(Barrier::Written, Barrier::Configured)
            .code(ExitCode::KubeletStart);
    }
}

fn add_modules(plan: &mut Builder<'_>, spec: &Spec) {
    let mut modules = BTreeSet::from(["br_netfilter", "overlay"].map(String::from));
    modules.extend(spec.system.modules.clone());
    let list: String = modules.iter().map(|name| format!("{name}\n")).collect();
    plan.default_file(Phase::System, File::new("/etc/modules-load.d/nodeboot.conf", list));
    for name in modules {
        plan.add(Phase::System, StepName::task_for("module", &name, format!("module {name}")), Module(name))
            .between(Barrier::Packaged, Barrier::ModulesLoaded)
            .code(ExitCode::Modprobe);
    }
}

fn add_sysctls(plan: &mut Builder<'_>, spec: &Spec) {
    let mut values = sysctls_of_input_files(spec);
    let own = own_sysctls(spec, &plan.facts.network.interface.name, &values);
    // The name sorts after 99-sysctl.conf, the link to /etc/sysctl.conf.
    let file: String = own.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
    plan.default_file(Phase::System, File::new("/etc/sysctl.d/99-zz-nodeboot.conf", file));
    // `sysctl --system` reads this file last of all.
    let with_forwarding = |text: Option<&str>| {
        let lines = text?.split_inclusive('\n');
        Some(lines.filter(|line| line.replace(' ', "").trim() != "net.ipv4.ip_forward=0").collect())
    };
    plan.default_file(Phase::System, File::edited("/etc/sysctl.conf", with_forwarding));

    values.extend(own);
    let keys: Vec<_> = values.keys().cloned().collect();
    let live = Sysctls { values, demanded: demanded_by_kubelet(spec).iter().map(|(key, _)| *key).collect() };
    let mut step = plan
        .add(Phase::System, StepName::task("sysctls", "sysctls"), live)
        .between(Barrier::ModulesLoaded, Barrier::Configured)
        .code(ExitCode::Sysctl);
    for key in keys {
        step = step.claims(Claim::Sysctl { key });
    }
}

fn demanded_by_kubelet(spec: &Spec) -> &'static [(&'static str, &'static str)] {
    let is_protected =
        spec.kubelet.setting("protect-kernel-defaults", "protectKernelDefaults").as_deref() == Some("true");
    if is_protected { &KUBELET_SYSCTLS } else { &[] }
}

/// The settings in the input's files in `/etc/sysctl.d`, where a later name wins.
fn sysctls_of_input_files(spec: &Spec) -> BTreeMap<String, String> {
    let mut files: Vec<_> = spec.files.iter().filter(|file| file.path.starts_with("/etc/sysctl.d")).collect();
    files.sort_by_key(|file| &file.path);
    let mut values = BTreeMap::new();
    for file in files {
        for line in file.text().lines() {
            if line.trim_start().starts_with(['#', ';']) {
                continue;
            }
            // A key is a path below /proc/sys, which `..` would leave.
            if let Some((key, value)) = line.split_once('=')
                && !key.contains("..")
            {
                values.insert(key.trim().trim_start_matches('-').to_owned(), value.trim().to_owned());
            }
        }
    }
    values
}

/// The settings for nodeboot's own file, which is read after the input's.
fn own_sysctls(spec: &Spec, interface: &str, given: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let accept_ra = if interface.contains('.') {
        format!("net/ipv6/conf/{interface}/accept_ra")
    } else {
        format!("net.ipv6.conf.{interface}.accept_ra")
    };
    let mut own: Vec<(&str, &str)> = Vec::from(DEFAULT_SYSCTLS);
    own.retain(|(key, _)| !given.contains_key(*key));
    own.extend(demanded_by_kubelet(spec));
    own.push(("net.ipv4.ip_forward", "1"));
    if spec.has(Capability::PodNetwork) && spec.network.pods().0.iter().any(|range| range.addr().is_ipv6()) {
        own.extend([("net.ipv6.conf.all.forwarding", "1"), (&accept_ra, "2")]);
    }
    own.into_iter()
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .chain(spec.system.sysctls.0.clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spec(document: serde_json::Value) -> Spec {
        serde_json::from_value(document).unwrap()
    }

    #[test]
    fn the_inputs_later_file_wins_and_comments_do_not_count() {
        let spec = spec(json!({"files": [
            {"path": "/etc/sysctl.d/20.conf", "content": "-vm.a = 2\n# vm.b = 2\n../etc/x = 1\n"},
            {"path": "/etc/sysctl.d/10.conf", "content": "vm.a=1\nvm.b=1..2\n"},
        ]}));
        let expected = [("vm.a", "2"), ("vm.b", "1..2")].map(|(key, value)| (key.to_owned(), value.to_owned()));
        assert_eq!(sysctls_of_input_files(&spec), expected.into());
    }

    #[test]
    fn the_inputs_files_override_a_default_but_cannot_turn_forwarding_off() {
        let given = ["net.ipv4.tcp_retries2", "net.ipv4.ip_forward"].map(|key| (key.to_owned(), "0".to_owned()));
        let own = own_sysctls(&Spec::default(), "eth0", &given.into());
        assert!(!own.contains_key("net.ipv4.tcp_retries2"));
        assert_eq!(own["net.ipv4.ip_forward"], "1");
    }

    #[test]
    fn a_kubelet_that_protects_kernel_defaults_gets_them() {
        let protected = spec(json!({"kubelet": {"flags": {"protect-kernel-defaults": "true"}}}));
        assert_eq!(own_sysctls(&protected, "eth0", &BTreeMap::new())["kernel.panic"], "10");
        assert!(!own_sysctls(&Spec::default(), "eth0", &BTreeMap::new()).contains_key("kernel.panic"));
    }
}
