//! The host name, and an address for a primary interface that the image's own files leave without one.

use crate::builder::first_boot::BootBuilder;
use crate::engine::step::StepName;
use crate::facts::{Coverage, NetworkManager, OWN_DHCP, netplan_file};
use crate::order::phase::Phase;
use crate::resource::entry::Unowned;
use crate::resource::file::File;
use crate::resource::first_boot::Hostname;
use crate::resource::once::OnceKey;
use crate::spec::machine::{Instance, Machine};

const NETWORKD: &str = "/run/systemd/network";
/// The names that `dhcp.network` matches as it stands.
const ANY_INTERFACE: &str = "eth0 en*";
const DHCP_DROP_IN: &str = "[Network]\nDHCP=yes\n\n[DHCP]\nUseDomains=yes\n";

/// Has systemd-networkd use DHCP on the primary interface, unless a file of the image's gives that its address.
///
/// With cloud-init, netplan merges a file that only adds a route with the one that asks for DHCP. A drop-in has that
/// effect here, and one is kept ready for the file that a `netplan apply` may yet make on this boot.
pub fn add_dhcp_fallback(plan: &mut BootBuilder<'_>) {
    let network = &plan.base().facts.network;
    if network.manager == NetworkManager::Ifupdown {
        return;
    }
    let primary = network.primary.clone();
    let by_netplan = netplan_file(&primary.name);
    let (fallback_for, amended) = match primary.coverage {
        Coverage::Whole => return,
        Coverage::WithoutAddress(file) => (None, file),
        // The fallback would win over another interface's file with a later name.
        Coverage::None => (Some(primary.name.as_str()), by_netplan),
        Coverage::NoFiles => (Some(ANY_INTERFACE), by_netplan),
    };
    if let Some(names) = fallback_for {
        let text = include_str!("../../../units/dhcp.network").replace(ANY_INTERFACE, names);
        let file = File::new(format!("{NETWORKD}/{OWN_DHCP}.network"), text);
        plan.every_boot(Phase::Network, StepName::task("dhcp", "DHCP"), file);
    }
    let drop_in = File::new(format!("{NETWORKD}/{amended}.d/{OWN_DHCP}.conf"), DHCP_DROP_IN);
    plan.every_boot(Phase::Network, StepName::task("dhcp-drop-in", format!("DHCP in {amended}")), drop_in);
}

/// Sets the host name that the user data gives, or else the platform's.
pub fn add_hostname(plan: &mut BootBuilder<'_>, machine: &Machine, instance: Option<&Instance>) {
    if machine.keeps_hostname {
        return;
    }
    let from_platform = instance.and_then(|instance| instance.hostname.as_ref());
    let Some(hostname) = machine.hostname.as_ref().or(from_platform) else { return };

    let name = StepName::task("hostname-file", format!("/etc/hostname: {hostname}"));
    let file = File::new("/etc/hostname", format!("{hostname}\n"));
    plan.once(Phase::System, name, OnceKey::HostnameFile(hostname), Unowned(file));

    let name = StepName::task("hostname", format!("host name {hostname}"));
    plan.once(Phase::System, name, OnceKey::Hostname(hostname), Hostname(hostname.clone()));
}
