//! The facts that only a running machine tells. Each run stores them, so that its disk can be examined without it.

use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::interface::Interface;

/// What a plan has learnt from the kernel, from `/run` and from `/dev`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub hostname: String,
    pub address: Option<IpAddr>,
    #[serde(default)]
    pub interface: Interface,
    pub has_resolved: bool,
    /// The name of the `.network` file that configures that interface, if systemd-networkd does that by itself.
    pub networkd_file: Option<String>,
    pub has_cgroup_v1: bool,
    pub has_bpf_mount: bool,
    pub disk_links: Vec<PathBuf>,
    pub has_sgx: bool,
    pub has_virtualization: bool,
}

impl Running {
    /// Its name in the state directory.
    pub const FILE: &str = "machine.json";
}
