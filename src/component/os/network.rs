//! The host's MTU, its search domain and its realm.

use crate::builder::{Builder, encode};
use crate::engine::claim::Claim;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::facts::NetworkManager;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::command::{RunCommands, SkipIf};
use crate::resource::file::File;
use crate::resource::service::Service;
use crate::spec::{Network, SearchDomain};
use crate::sys::process::Command;

/// The drop-in that gives systemd-resolved the search domain.
pub const RESOLVED_CONFIG: &str = "/etc/systemd/resolved.conf.d/nodeboot.conf";
const IFUPDOWN_MTU: &str = "/etc/network/interfaces.d/90-nodeboot-mtu.cfg";

/// Adds what `network` asks of the host itself.
pub fn add(plan: &mut Builder<'_>, network: &Network) {
    if let Some(mtu) = network.mtu {
        set_mtu(plan, mtu);
    }
    if let Some(domain) = &network.search_domain {
        add_search_domain(plan, &domain.name);
        join_realm(plan, domain);
    }
}

/// Sets the interface's MTU before the first download, and has the network manager keep it.
fn set_mtu(plan: &mut Builder<'_>, mtu: u32) {
    let name = &plan.facts.network.interface.name;
    plan.default_file(Phase::Network, lasting_mtu(&plan.facts.network.manager, name, mtu));
    if plan.facts.network.manager == NetworkManager::Ifupdown {
        plan.default_file(Phase::Network, File::edited("/etc/network/interfaces", |text| with_mtu_source(text?)));
    }
    let live = format!("/sys/class/net/{name}/mtu");
    let is_set = SkipIf::when(move |root| root.text(&live).is_none_or(|now| now == mtu.to_string()));
    let set = Command::new("ip").args(["link", "set", "dev", name, "mtu", &mtu.to_string()]);
    plan.add(
        Phase::Network,
        StepName::task("set-mtu", format!("MTU of {name}")),
        RunCommands::new(format!("set to {mtu}"), [set], is_set),
    )
    .between(Barrier::Checked, Barrier::Trusted)
    .claims(Claim::Mtu { interface: name.clone() });
}

fn lasting_mtu(manager: &NetworkManager, name: &str, mtu: u32) -> File {
    match manager {
        NetworkManager::Netplan => File::new(
            "/etc/netplan/90-nodeboot-mtu.yaml",
            format!("network: {{version: 2, ethernets: {{{name}: {{mtu: {mtu}}}}}}}\n"),
        )
        .mode(0o600),
        NetworkManager::Networkd(network) => File::new(
            format!("/etc/systemd/network/{network}.d/nodeboot-mtu.conf"),
            format!("[Link]\nMTUBytes={mtu}\n[DHCP]\nUseMTU=no\n"),
        ),
        NetworkManager::Ifupdown => {
            File::new(IFUPDOWN_MTU, format!("iface {name} inet manual\n    post-up ip link set dev {name} mtu {mtu}\n"))
        }
        NetworkManager::Unknown => {
            // The kernel's own names are known when the interface is added, and any other once udev has renamed it.
            let action = if name.starts_with("eth") { "add" } else { "add|move" };
            File::new(
                "/etc/udev/rules.d/90-nodeboot-mtu.rules",
                format!("ACTION==\"{action}\", SUBSYSTEM==\"net\", KERNEL==\"{name}\", ATTR{{mtu}}=\"{mtu}\"\n"),
            )
        }
    }
}

/// An `interfaces` file that includes [`IFUPDOWN_MTU`], or `None` if one of its patterns does.
///
/// A `source-directory` line does not, for it skips every name with a dot.
fn with_mtu_source(text: &str) -> Option<String> {
    let includes_it = |line: &str| {
        let ["source", pattern] = line.split_whitespace().collect::<Vec<_>>()[..] else { return false };
        matches!(pattern.trim_start_matches("/etc/network/"), "interfaces.d/*" | "interfaces.d/*.cfg")
    };
    if text.lines().any(includes_it) {
        return None;
    }
    Some(encode::with_added_lines(text, &[format!("source {IFUPDOWN_MTU}")]))
}

fn add_search_domain(plan: &mut Builder<'_>, domain: &str) {
    if plan.facts.network.has_resolved {
        plan.default_file(Phase::Network, File::new(RESOLVED_CONFIG, format!("[Resolve]\nDomains={domain}\n")));
        restart_resolved(plan);
        return;
    }
    // For the next lease, and for now.
    let line = format!("append domain-search \"{domain}\";");
    let for_lease = move |text: Option<&str>| Some(encode::with_lines(text?, &[("append domain-search", &line)]));
    plan.default_file(Phase::Network, File::edited("/etc/dhcp/dhclient.conf", for_lease));
    let domain = domain.to_owned();
    plan.default_file(Phase::Network, File::edited("/etc/resolv.conf", move |text| with_search_domain(text?, &domain)));
}

/// Has systemd-resolved follow a change of [`RESOLVED_CONFIG`].
pub fn restart_resolved(plan: &mut Builder<'_>) {
    const UNIT: &str = "systemd-resolved.service";
    plan.add(Phase::Network, StepName::unit(UNIT), Service::new(UNIT).reads([RESOLVED_CONFIG]))
        .between(Barrier::Written, Barrier::Configured)
        .code(ExitCode::SearchDomain);
}

/// A resolv.conf that searches `domain` too, or `None` if it does already.
fn with_search_domain(text: &str, domain: &str) -> Option<String> {
    let search = text.lines().rfind(|line| line.starts_with("search ")).unwrap_or("search");
    // dhclient writes each name with a final dot.
    if search.split_whitespace().any(|word| word.trim_end_matches('.') == domain.trim_end_matches('.')) {
        return None;
    }
    Some(encode::with_lines(text, &[("search", format!("{search} {domain}"))]))
}

fn join_realm(plan: &mut Builder<'_>, domain: &SearchDomain) {
    let realm = domain.name.to_uppercase();
    let join = Command::new("realm")
        .args(["join", &format!("--user={}@{realm}", domain.realm_user), &realm])
        .stdin(format!("{}\n", domain.realm_password.expose()))
        .slow();
    let is_joined = SkipIf::Prints(Command::new("realm").args(["list", "--name-only"]), domain.name.to_lowercase());
    plan.add(
        Phase::Network,
        StepName::task("join-realm", format!("realm {realm}")),
        RunCommands::new("join", [join], is_joined),
    )
    .between(Barrier::Configured, Barrier::KubeletMayStart)
    .code(ExitCode::SearchDomain);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ifupdown_is_told_of_the_mtus_file_once_unless_a_pattern_covers_it() {
        for covering in ["source /etc/network/interfaces.d/*.cfg\n", "auto lo\n  source interfaces.d/*\n"] {
            assert_eq!(with_mtu_source(covering), None);
        }
        for other in ["source-directory /etc/network/interfaces.d\n", "# source interfaces.d/*\n"] {
            let once = with_mtu_source(other).unwrap();
            assert_eq!(once, format!("{other}source {IFUPDOWN_MTU}\n"));
            assert_eq!(with_mtu_source(&once).unwrap(), once);
        }
    }

    #[test]
    fn a_search_domain_joins_the_list_in_force_once() {
        let once = with_search_domain("search old.test\nnameserver ::1\nsearch a.corp.test\n", "corp.test").unwrap();
        assert_eq!(once, "search a.corp.test corp.test\nnameserver ::1\n");
        assert_eq!(with_search_domain(&once, "corp.test"), None);
        assert_eq!(with_search_domain("search cloud.test corp.test.\n", "corp.test"), None);
    }
}
