//! [`NodeConfig`]: what a node should be, whichever input said so. `docs/settings.md` lists the fields.

mod azure;
pub mod document;
mod etcd;
mod files;
pub mod installed;
pub mod paths;
mod problems;
mod scalars;
mod software;
mod storage;
pub mod validate;
pub mod yaml;

use std::net::IpAddr;

pub use azure::{Azure, ClientCertificate};
pub use etcd::Etcd;
pub use files::{Content, FileSpec, Mode, Owner};
pub use problems::Problems;
pub use scalars::{Pairs, Span, Version};
use serde::{Deserialize, Serialize};
pub use software::{Artifacts, Packages, Runtime, RuntimeName, Source};
pub use storage::{Disk, DiskAddress, Mount};

use crate::pki::{Certificate, KeyPair};
use crate::secret::Secret;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeConfig {
    pub api_version: ApiVersion,
    pub role: Role,
    pub node: Node,
    pub kubernetes: Kubernetes,
    pub cluster: Cluster,
    pub pki: Pki,
    /// On masters that run a member themselves.
    pub etcd: Option<Etcd>,
    pub azure: Option<Azure>,
    pub network: Network,
    pub runtime: Runtime,
    pub kubelet: Kubelet,
    pub artifacts: Artifacts,
    pub packages: Packages,
    pub system: System,
    pub disks: Vec<Disk>,
    pub mounts: Vec<Mount>,
    pub files: Vec<FileSpec>,
    /// Units that come with `files` and are to be enabled and started.
    pub units: Vec<UnitSpec>,
    /// The custom data's own lines. They run once: by cloud-init where it is present, else by nodeboot.
    pub runcmd: Vec<String>,
    pub wait: WaitFor,
}

impl NodeConfig {
    pub fn is_master(&self) -> bool {
        self.role == Role::Master
    }

    pub fn file(&self, path: impl AsRef<std::path::Path>) -> Option<&FileSpec> {
        self.files.iter().find(|file| file.path == path.as_ref())
    }

    pub fn is_azure_stack(&self) -> bool {
        self.azure.as_ref().is_some_and(Azure::is_stack)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ApiVersion {
    #[default]
    #[serde(rename = "nodeboot/v1")]
    V1,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Master,
    #[default]
    Agent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Node {
    pub hostname: Option<String>,
    pub ip: Option<IpAddr>,
    pub admin_user: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kubernetes {
    pub version: Option<Version>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cluster {
    pub name: String,
    /// The API server that this node talks to. On a master, none means its own.
    pub server: Option<String>,
    /// The API server in the admin user's kubeconfig.
    pub admin_server: Option<String>,
    pub ca: Option<Certificate>,
    /// The client URL of an etcd that runs elsewhere.
    pub external_etcd: Option<String>,
}

impl Cluster {
    /// The user's name in the admin's kubeconfig.
    pub fn admin_login(&self) -> String {
        format!("{}-admin", self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pki {
    pub ca_key: Option<Secret>,
    /// The kubelet's identity.
    pub client: Option<KeyPair>,
    /// Agents of the 2019 generation hold the certificate alone.
    pub api_server_cert: Option<Certificate>,
    pub api_server_key: Option<Secret>,
    pub admin: Option<KeyPair>,
    pub etcd_server: Option<KeyPair>,
    pub etcd_client: Option<KeyPair>,
    pub etcd_peer: Option<KeyPair>,
    /// Whether the masters agree on front-proxy certificates.
    pub front_proxy: bool,
    pub encryption_key: Option<Secret>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Network {
    pub plugin: NetworkPlugin,
    pub policy: Option<NetworkPolicy>,
    pub azure_cni: AzureCni,
    /// Kept across reboots by the host's network manager.
    pub mtu: Option<u32>,
    pub search_domain: Option<SearchDomain>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NetworkPlugin {
    #[default]
    Kubenet,
    Azure,
    Cilium,
    Flannel,
    Antrea,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NetworkPolicy {
    Azure,
    Calico,
    Cilium,
    Antrea,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AzureCni {
    /// None keeps the mode that the plugin ships with.
    pub mode: Option<AzureCniMode>,
    /// Set when kube-proxy uses IPVS.
    pub service_cidrs: Option<String>,
    pub ipv6_nat: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AzureCniMode {
    Bridge,
    Transparent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SearchDomain {
    pub name: String,
    pub realm_user: String,
    pub realm_password: Secret,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Kubelet {
    pub flags: Pairs,
    pub labels: Pairs,
    pub environment: Pairs,
    /// Bash that runs before every start.
    pub start_script: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct System {
    pub sysctls: Pairs,
    pub modules: Vec<String>,
    pub trusted_cas: Vec<Certificate>,
    pub auditd: bool,
    pub disable_sshd: bool,
    pub ubuntu_stig: bool,
    pub gpu: bool,
    pub sgx: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct UnitSpec {
    pub name: String,
    #[serde(default)]
    pub before_kubelet: bool,
    /// How long to go on trying to start it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patience: Option<Span>,
}

/// How much of the node's health a run waits for. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum WaitFor {
    /// The services are started
    None,
    /// The kubelet and the local etcd member are healthy
    Kubelet,
    /// The node is registered with this boot's id, and a master's API server is ready
    #[default]
    Registered,
    /// The node is Ready
    Ready,
}
