//! What aks-engine's scripts do to the host's network.

use std::net::IpAddr;

use serde_json::Value;

use crate::builder::Builder;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::facts::{CLOUD_INIT_NETPLAN, NetworkManager, RESOLVED_UPSTREAM, netplan_file};
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::command::{RunCommands, SkipIf};
use crate::resource::entry::Link;
use crate::resource::file::File;
use crate::spec::node::Node;
use crate::spec::{Capability, Spec, yaml};
use crate::sys::process::Command;

/// The input's unit that has ifupdown ask for an IPv6 address.
const DHCPV6_UNIT: &str = "dhcpv6.service";

/// Brings the input's own units and start script into line with the network settings and their `manager`.
pub fn adapt(spec: &mut Spec, manager: &NetworkManager) {
    // Every input for IPv6 brings the unit, but it fails without ifupdown. systemd-networkd asks by itself.
    if *manager != NetworkManager::Ifupdown {
        spec.units.retain(|unit| unit.name != DHCPV6_UNIT);
    }
    if spec.units.iter().any(|unit| unit.name == DHCPV6_UNIT) {
        spec.system.modules.push("ip6_tables".into());
    }
    if spec.network.mtu.is_some() {
        // Such a line would undo `network.mtu` at every start of the kubelet.
        let lines = spec.kubelet.start_script.split_inclusive('\n');
        spec.kubelet.start_script =
            lines.map(|line| if line.trim_start().starts_with("ifconfig eth0 mtu ") { ":\n" } else { line }).collect();
    }
}

/// Adds the changes to the resolver and to netplan that the node's capabilities ask for.
pub fn add(plan: &mut Builder<'_>, node: &Node) {
    if node.has(Capability::LinkResolvConf) && plan.facts.network.has_resolved {
        // Pods that share the host's resolv.conf cannot reach the stub on 127.0.0.53.
        plan.default_file(Phase::Network, Link { path: "/etc/resolv.conf".into(), target: RESOLVED_UPSTREAM.into() });
    }
    if let Some(master) = node.master()
        && node.has(Capability::StripSecondaryAddresses)
        && plan.facts.network.manager == NetworkManager::Netplan
    {
        strip_secondary_addresses(plan, master.address);
    }
}

/// cloud-init may put the NIC's secondary addresses on eth0, ahead of the one that etcd's peers expect.
fn strip_secondary_addresses(plan: &mut Builder<'_>, own: IpAddr) {
    let file = File::edited(CLOUD_INIT_NETPLAN, move |text| without_secondary_addresses(text?, own));
    plan.default_file(Phase::Network, file);
    // What netplan last generated shows an apply that a killed run still owes.
    let is_generated = SkipIf::when(|root| {
        let modified = |path: &str| root.join(path).metadata().and_then(|file| file.modified()).ok();
        let generated = modified(&format!("/run/systemd/network/{}", netplan_file("eth0")));
        generated.is_none() || generated >= modified(CLOUD_INIT_NETPLAN)
    });
    let is_applied = SkipIf::All(vec![SkipIf::UnlessRewritten(CLOUD_INIT_NETPLAN.into()), is_generated]);
    let apply = RunCommands::new("apply", [Command::new("netplan").arg("apply")], is_applied);
    plan.add(Phase::Network, StepName::task("apply-netplan", "netplan"), apply)
        .between(Barrier::Written, Barrier::Configured)
        .code(ExitCode::EtcdConfig);
}

/// A netplan file in which a DHCP eth0 has no static address but `own`, or `None` if it needs no change.
fn without_secondary_addresses(text: &str, own: IpAddr) -> Option<String> {
    let mut document: Value = yaml::parse_lenient(text).ok()?;
    let eth0 = document.pointer_mut("/network/ethernets/eth0")?.as_object_mut()?;
    if eth0.get("dhcp4")? != true {
        return None;
    }
    let addresses = eth0.get_mut("addresses")?.as_array_mut()?;
    let count = addresses.len();
    addresses.retain(|entry| address_of(entry) == Some(own));
    if addresses.is_empty() {
        eth0.shift_remove("addresses");
    } else if addresses.len() == count {
        return None;
    }
    yaml::write(&document).ok()
}

/// The address in an entry of `addresses`, which is `IP/BITS` or a map from that to its options.
fn address_of(entry: &Value) -> Option<IpAddr> {
    let text = match entry {
        Value::Object(options) => options.keys().next()?,
        other => other.as_str()?,
    };
    text.split('/').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// What becomes of eth0's settings on the master 10.0.0.5, if they change.
    fn stripped(eth0: &str) -> Option<Value> {
        let text = format!("network: {{ethernets: {{eth0: {eth0}}}}}");
        let changed = without_secondary_addresses(&text, "10.0.0.5".parse().unwrap())?;
        Some(yaml::parse(&changed).unwrap()["network"]["ethernets"]["eth0"].take())
    }

    #[test]
    fn secondary_addresses_go() {
        assert_eq!(stripped("{dhcp4: true, addresses: [10.0.0.6/16, 10.0.0.50/16]}"), Some(json!({"dhcp4": true})));
    }

    #[test]
    fn the_nodes_own_address_stays_in_either_spelling() {
        let kept = stripped("{dhcp4: true, addresses: [10.0.0.6/16, 10.0.0.5/16]}");
        assert_eq!(kept, Some(json!({"dhcp4": true, "addresses": ["10.0.0.5/16"]})));
        assert_eq!(stripped("{dhcp4: true, addresses: [10.0.0.5/16]}"), None);
        assert_eq!(stripped("{dhcp4: true, addresses: [{10.0.0.5/16: {label: eth0}}]}"), None);
    }

    #[test]
    fn an_interface_without_dhcp_keeps_every_address() {
        assert_eq!(stripped("{dhcp4: false, addresses: [10.0.0.6/16]}"), None);
        assert_eq!(stripped("{addresses: [10.0.0.6/16]}"), None);
    }

    #[test]
    fn only_ifupdown_gets_the_unit_for_dhcpv6_and_its_module() {
        let counts = |manager| {
            let mut spec: Spec = serde_json::from_value(json!({"units": [{"name": DHCPV6_UNIT}]})).unwrap();
            adapt(&mut spec, &manager);
            (spec.units.len(), spec.system.modules.len())
        };
        assert_eq!(counts(NetworkManager::Ifupdown), (1, 1));
        assert_eq!(counts(NetworkManager::Netplan), (0, 0));
    }

    #[test]
    fn the_start_script_sets_the_mtu_only_if_the_config_does_not() {
        let mut spec = Spec::default();
        spec.kubelet.start_script = "true\n  ifconfig eth0 mtu 1350\n".into();
        adapt(&mut spec, &NetworkManager::Netplan);
        assert!(spec.kubelet.start_script.contains("mtu 1350"));
        spec.network.mtu = Some(1400);
        adapt(&mut spec, &NetworkManager::Netplan);
        assert_eq!(spec.kubelet.start_script, "true\n:\n");
    }
}
