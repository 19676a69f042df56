//! What a plan needs to know about the machine, gathered once before it is made.

mod hardware;
mod history;
mod installed;
mod interface;
mod network;
mod os;
mod primary_nic;
mod running;
#[cfg(test)]
mod tests;

pub use self::hardware::{Hardware, architecture};
pub use self::history::{
    History, KUBEADM_FLAGS, KUBEADM_KUBELET_KUBECONFIG, Lifecycle, OWN_FILE, PROVISIONED_MARKER, PROXY_ENVIRONMENT,
    REBOOT_MARKER, REGISTRY_HOSTS, has_served, is_about_to_reboot, is_kubeadms, is_provisioned,
};
pub use self::installed::{ACR_PROVIDER, IMAGE_MANIFEST, IMAGE_MARKER, Installed, MONITOR_SCRIPT, WAAGENT_BUNDLE};
pub use self::interface::Interface;
pub use self::network::{
    CLOUD_INIT_NETPLAN, Network, NetworkManager, RESOLVED_UPSTREAM, addresses, default_interface, hostname,
    netplan_file, primary_address, source_towards,
};
pub use self::os::{Os, boot_id};
pub use self::primary_nic::{Coverage, OWN_DHCP};
pub use self::running::Running;
pub use crate::sys::dmi::instance_id;
use crate::sys::root::Root;
use crate::sys::system::System;

/// What a plan knows of the machine. The default describes a blank VM that has no name yet.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// These facts are those of the machine that is to become the node.
    pub is_the_node: bool,
    /// The plan is that of the node's own saved config, and is made in order to examine or repair it.
    pub is_maintenance: bool,
    /// The input's certificates stand in for ones that cannot be had offline, so the names in them tell nothing.
    pub has_stand_in_certificates: bool,
    pub os: Os,
    pub network: Network,
    pub hardware: Hardware,
    pub installed: Installed,
    pub history: History,
}

/// What must be known of a node, and of the run, before its facts can be gathered.
pub struct NodeQuery<'a> {
    /// The name that the node's config gives, or else the machine's.
    pub hostname: String,
    /// The user whose home is looked up.
    pub admin_user: Option<&'a str>,
    /// The run examines or repairs the node. See [`Lifecycle::Interrupted`].
    pub is_maintenance: bool,
}

impl Facts {
    /// The facts of a machine that is not yet any one node, such as an image.
    ///
    /// They hold no name and no address, which must not get into an image.
    pub fn gather(root: &Root) -> Self {
        Self {
            is_the_node: true,
            is_maintenance: false,
            has_stand_in_certificates: false,
            os: Os::gather(root),
            network: Network::gather(root),
            hardware: Hardware::gather(root),
            installed: Installed::gather(root),
            history: History::gather(root, false),
        }
    }

    /// The facts of a VM that `boot` provisions, which may have to give its primary interface an address.
    pub fn of_boot(root: &Root) -> Self {
        let mut facts = Self::gather(root);
        facts.network.primary = primary_nic::PrimaryNic::gather(root);
        facts
    }

    /// The facts of the machine that is, or is to become, a node.
    pub fn of_node(root: &Root, system: &System, node: NodeQuery<'_>) -> Self {
        Self {
            is_the_node: true,
            is_maintenance: node.is_maintenance,
            has_stand_in_certificates: false,
            os: Os::gather(root),
            network: Network { hostname: node.hostname, address: primary_address(root), ..Network::gather(root) },
            hardware: Hardware::gather(root),
            installed: Installed::of_node(root, system, node.admin_user),
            history: History::gather(root, node.is_maintenance),
        }
    }

    /// The facts that `validate` and `render` plan for: a blank VM with this name, and this machine's address.
    pub fn of_blank_vm(root: &Root, hostname: String) -> Self {
        Self { network: Network { hostname, address: primary_address(root), ..Network::default() }, ..Self::default() }
    }

    /// Those of them that only a running machine tells.
    pub fn running(&self) -> Running {
        Running {
            hostname: self.network.hostname.clone(),
            address: self.network.address,
            interface: self.network.interface.clone(),
            has_resolved: self.network.has_resolved,
            networkd_file: match &self.network.manager {
                NetworkManager::Networkd(file) => Some(file.clone()),
                _ => None,
            },
            has_cgroup_v1: self.os.has_cgroup_v1,
            has_bpf_mount: self.os.has_bpf_mount,
            disk_links: self.hardware.disk_links.clone(),
            has_sgx: self.hardware.has_sgx,
            has_virtualization: self.hardware.has_virtualization,
        }
    }

    /// The same facts, of a machine that is down, with what it told when it ran.
    pub fn with_running(mut self, running: Running) -> Self {
        self.network.hostname = running.hostname;
        self.network.address = running.address;
        self.network.interface = running.interface;
        self.network.has_resolved = running.has_resolved;
        if let Some(file) = running.networkd_file {
            self.network.manager = NetworkManager::Networkd(file);
        }
        self.os.has_cgroup_v1 = running.has_cgroup_v1;
        self.os.has_bpf_mount = running.has_bpf_mount;
        self.hardware.disk_links = running.disk_links;
        self.hardware.has_sgx = running.has_sgx;
        self.hardware.has_virtualization = running.has_virtualization;
        self
    }

    /// Whether this run provisions the machine, and so may upgrade, purge and reboot it.
    pub fn is_first_run(&self) -> bool {
        self.history.lifecycle == Lifecycle::Blank
    }
}
