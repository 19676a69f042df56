//! The machine's own settings: its name, its operating system and its units.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalars::{Pairs, Span};
use crate::x509::Certificate;

/// The machine's name and address, and the admin's account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Node")]
pub struct NodeSettings {
    /// The node's host name. By default it is the machine's.
    pub hostname: Option<String>,
    /// The node's address. By default it is the machine's.
    pub ip: Option<IpAddr>,
    /// A Linux user that is created, and on a master is given the admin's kubeconfig.
    pub admin_user: Option<String>,
}

/// Settings of the operating system.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct System {
    /// Kernel parameters to set, now and at every boot.
    pub sysctls: Pairs,
    /// Kernel modules to load, now and at every boot.
    pub modules: Vec<String>,
    /// Further CA certificates, which nodeboot, the OS and the runtime trust before the first request.
    pub trusted_cas: Vec<Certificate>,
    /// Installs, enables and starts auditd. When false, an installed auditd stays unless the capability `purgeAuditd`
    /// is on.
    pub auditd: bool,
    /// Stops and disables sshd once the first run has made a working node. A node that fails stays reachable, and a
    /// later run leaves sshd alone.
    pub disable_sshd: bool,
    /// Applies the settings of DISA's Ubuntu STIG to passwords, logins, auditd, apt and sshd, in the files that the
    /// image has, and ends idle shells after 10 minutes. With `packages.stockImage` it also installs the smart card
    /// tools and `vlock`.
    pub ubuntu_stig: bool,
    /// Builds and loads NVIDIA's driver in place of nouveau, and installs NVIDIA's container runtime.
    pub gpu: bool,
    /// Builds and loads Intel's SGX driver, unless the kernel has an SGX device. The default driver is for Ubuntu
    /// 16.04, 18.04 and 20.04; elsewhere name one in `artifacts.sgxDriver`, or the run fails.
    pub sgx: bool,
}

/// A systemd unit to enable and start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct UnitSpec {
    /// The unit's name.
    pub name: String,
    /// Starts the unit before the kubelet, and not after it.
    #[serde(default)]
    pub before_kubelet: bool,
    /// How long to go on trying to start the unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "patience")]
    pub timeout: Option<Span>,
}
