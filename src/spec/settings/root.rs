//! The top level of a config file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::azure::Azure;
use super::cluster::{Client, Cluster, ControlPlane, ImageBase, KubeletCertificates, Kubernetes, Pki};
use super::edition::Edition;
use super::files::FileSpec;
use super::gce::Gce;
use super::hooks::Hook;
use super::kubelet::Kubelet;
use super::machine::{NodeSettings, System, UnitSpec};
use super::network::{KubeProxy, Network, Proxy};
use super::scalars::{Version, is_default};
use super::software::{Artifacts, Packages, Runtime};
use super::storage::{Disk, Mount};
use super::timers::Timers;
use crate::spec::capabilities::{Capabilities, Capability};
use crate::spec::etcd::settings::Etcd;

/// What a node should be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "NodeConfig")]
pub struct Spec {
    /// The version of the config format.
    pub api_version: ApiVersion,
    /// The edition of the defaults that the node follows. By default 1, and `config init` writes 2. It needs built-in
    /// manifests.
    #[serde(skip_serializing_if = "is_default")]
    pub defaults: Edition,
    /// Whether the node runs the control plane.
    pub role: Role,
    /// Where the control plane's manifests, the kubelet's flags and the runtime's config come from.
    pub manifests: Manifests,
    /// Switches for what is done to some nodes and not to others. Each kind of input has its own defaults.
    #[serde(skip_serializing_if = "Capabilities::is_empty")]
    pub capabilities: Capabilities,
    /// The machine's name and address, and the admin's account.
    pub node: NodeSettings,
    /// The version of Kubernetes, and its images.
    pub kubernetes: Kubernetes,
    /// The cluster that the node belongs to.
    pub cluster: Cluster,
    /// The node's certificates and keys.
    pub pki: Pki,
    /// The etcd member that a master runs. Leave it out on agents, and with `cluster.externalEtcd`.
    pub etcd: Option<Etcd>,
    /// Flags and mounts of the control plane's static pods.
    pub control_plane: ControlPlane,
    /// The settings of kube-proxy. It needs built-in manifests.
    pub kube_proxy: KubeProxy,
    /// Add-ons by name. Each is a manifest to apply once the API server is up, or `false` to leave a built-in one out.
    pub addons: BTreeMap<String, Addon>,
    /// The node's place and identity in Azure, if it runs there.
    pub azure: Option<Azure>,
    /// The settings of a node on GCE, which kube-env fills in.
    pub gce: Option<Gce>,
    /// An HTTP proxy for nodeboot, apt, the runtime, the kubelet, and pods that talk to the cloud.
    pub proxy: Proxy,
    /// The networks of pods and Services.
    pub network: Network,
    /// The container runtime.
    pub runtime: Runtime,
    /// The kubelet's settings.
    pub kubelet: Kubelet,
    /// Where downloads come from, and how they are verified.
    pub artifacts: Artifacts,
    /// The distribution's packages and their upgrades.
    pub packages: Packages,
    /// Settings of the operating system.
    pub system: System,
    /// Data disks. Each is formatted only if it is blank.
    pub disks: Vec<Disk>,
    /// Further entries of `/etc/fstab`, for which nothing is formatted.
    pub mounts: Vec<Mount>,
    /// Files to write. One that has the path of a built-in manifest or unit replaces it.
    pub files: Vec<FileSpec>,
    /// systemd units that come with `files` and are to be enabled and started.
    pub units: Vec<UnitSpec>,
    /// The custom data's own commands, which run once. Where cloud-init is present it runs them, so use `hooks` for
    /// yours.
    pub runcmd: Vec<String>,
    /// Scripts that run before or after a phase.
    pub hooks: Vec<Hook>,
    /// The snapshots and certificate renewals that a master makes by itself.
    #[serde(skip_serializing_if = "is_default")]
    pub timers: Timers,
    /// How much of the node's health a run waits for, unless `--wait` is given.
    pub wait: WaitFor,
}

impl Spec {
    /// Whether the node runs the control plane.
    pub fn is_master(&self) -> bool {
        self.role == Role::Master
    }

    /// Whether nodeboot renders the manifests, as the `manifests` setting says.
    pub fn is_built_in(&self) -> bool {
        self.manifests == Manifests::BuiltIn
    }

    /// Whether a capability is on.
    pub fn has(&self, capability: Capability) -> bool {
        self.capabilities.get(capability).unwrap_or_else(|| self.implies(capability))
    }

    /// Stops listing the capabilities that the rest of the spec implies.
    ///
    /// A config that overrides none is then saved as release 1 saved it, so that release can still read it.
    pub fn drop_implied_capabilities(&mut self) {
        self.capabilities = self.capabilities.without(|capability, is_on| self.implies(capability) == is_on);
    }

    /// The state of a capability that is not listed: the one that the spec's importer sets.
    fn implies(&self, capability: Capability) -> bool {
        use Capability::*;
        let mut listed = None;
        if self.manifests == Manifests::Given {
            listed = Capabilities::aks_engine().get(capability);
        }
        if self.gce.is_some() {
            listed = listed.or(Capabilities::kube_env().get(capability));
        }
        listed.unwrap_or(match capability {
            StaticPods | Kubeconfigs | BuiltInAddons | RuntimeConfig | PodNetwork | DistributionPackages => {
                self.is_built_in()
            }
            Hardening | Probes | UpstreamDns | InterfaceSettings | RuntimeChoice => {
                self.is_built_in() && self.defaults >= Edition::Second
            }
            OwnConfig | EtcdUnit => self.manifests != Manifests::Kubeadm,
            EtcdDataAnywhere | NodeKubeProxyFlags => self.gce.is_some(),
            CompletePki | EtcdClientTls => self.gce.is_none(),
            ApiServerMonitor | LocalApiServer => true,
            DisableDocker
            | LabelNodes
            | LinkResolvConf
            | PurgeAuditd
            | RemoveDockerBridge
            | ScriptHelpers
            | StripSecondaryAddresses => false,
        })
    }

    /// The mode of the manifests, and of the kubelet's unit and config, unless they hold a secret.
    pub fn mode_of_settings(&self) -> u32 {
        if self.has(Capability::Hardening) { 0o600 } else { 0o644 }
    }

    /// Whether it has no setting at all.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The version for which nodeboot renders the manifests. `None` if the input brings its own, or names no version.
    pub fn rendered_version(&self) -> Option<&Version> {
        if self.is_built_in() { self.kubernetes.version.as_ref() } else { None }
    }

    /// Whose builds of Kubernetes are used.
    pub fn image_base(&self) -> ImageBase {
        let usual = if self.azure.is_some() { ImageBase::Microsoft } else { ImageBase::Upstream };
        self.kubernetes.image_base.unwrap_or(usual)
    }

    /// Whether the kubelet asks for a certificate of its own, with the bootstrap token or a shared certificate.
    pub fn asks_for_certificate(&self) -> bool {
        let has_none = self.pki.client.is_none() && self.cluster.token_of(Client::Kubelet).is_none();
        self.is_built_in() && (has_none || self.kubelet.flags.contains_key("bootstrap-kubeconfig"))
    }

    /// Who signs the kubelet's serving certificate. An input that brings its own manifests decides that by its flags.
    pub fn kubelet_certificates(&self) -> KubeletCertificates {
        // An older API server cannot tell the requests for these certificates from others.
        let can_sign = self.is_built_in() && !self.kubernetes.is_before(19);
        match self.cluster.kubelet_certificates {
            Some(setting) if can_sign => setting,
            _ => KubeletCertificates::SelfSigned,
        }
    }

    /// Whether the cluster signs it.
    pub fn has_signed_kubelets(&self) -> bool {
        self.kubelet_certificates() != KubeletCertificates::SelfSigned
    }

    /// Whether this node takes snapshots of etcd by itself.
    pub fn takes_snapshots(&self) -> bool {
        self.etcd.is_some() && self.has_timer(self.timers.snapshots.enabled)
    }

    /// Whether this node renews its certificates by itself.
    pub fn renews_certificates(&self) -> bool {
        self.has_timer(self.timers.renewal.enabled)
    }

    fn has_timer(&self, is_enabled: Option<bool>) -> bool {
        self.is_master() && is_enabled.or(self.timers.enabled).unwrap_or(self.is_built_in())
    }

    /// Whether Kubernetes' own programs talk to GCE. Its provider is in them, and turned on, until 1.29.
    pub fn has_gce_provider(&self) -> bool {
        self.gce.is_some()
            && self.kubelet.flags.value("cloud-provider") != Some("external")
            && self.kubernetes.is_before(29)
    }

    /// Whether this master's programs reach the API server by the machine's address. GCE's certificate lacks it.
    pub fn uses_own_server(&self) -> bool {
        self.is_master() && self.has(Capability::LocalApiServer)
    }

    /// Whether Azure's controllers run in pods of their own, as they do with built-in manifests from 1.21 on.
    pub fn has_external_cloud(&self) -> bool {
        self.azure.is_some() && self.kubernetes.version.as_ref().is_some_and(|version| version.is_at_least(1, 21))
    }

    /// The mount that holds etcd's data, unless that is on the OS disk.
    pub fn etcd_mount(&self) -> Option<&PathBuf> {
        let data = self.etcd.as_ref()?.data_dir();
        self.mount_points().filter(|path| data.starts_with(path)).max_by_key(|path| path.components().count())
    }

    /// The mount points of all disks and mounts.
    pub fn mount_points(&self) -> impl Iterator<Item = &PathBuf> {
        let disks = self.disks.iter().filter_map(|disk| disk.mount_point.as_ref());
        disks.chain(self.mounts.iter().map(|mount| &mount.mount_point))
    }

    /// The node's name, in lower case as the kubelet registers it. `hostname` is the machine's.
    pub fn node_name(&self, hostname: &str) -> String {
        let named = self.kubelet.flags.value("hostname-override").filter(|name| !name.is_empty());
        named.or(self.node.hostname.as_deref()).unwrap_or(hostname).to_lowercase()
    }

    /// The entry of `files` that has this path.
    pub fn file(&self, path: impl AsRef<Path>) -> Option<&FileSpec> {
        self.files.iter().find(|file| file.path == path.as_ref())
    }

    /// Whether the node is on Azure Stack Hub.
    pub fn is_azure_stack(&self) -> bool {
        self.azure.as_ref().is_some_and(Azure::is_stack)
    }
}

/// The version of the config format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ApiVersion {
    #[default]
    #[serde(rename = "nodeboot/v1")]
    V1,
}

/// Whether a node runs the control plane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Master,
    #[default]
    Agent,
}

/// Where the control plane's manifests, the kubelet's flags and the runtime's config come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Manifests {
    /// nodeboot renders them.
    #[default]
    BuiltIn,
    /// They are among `files` and the flags, as with aks-engine.
    Given,
    /// They are kubeadm's, and are read off the machine. No config can say so.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Kubeadm,
}

/// A manifest to apply, or a switch for a built-in add-on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a manifest, or false")]
pub enum Addon {
    Switch(bool),
    Manifest(String),
}

/// How much of the node's health a run waits for. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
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
