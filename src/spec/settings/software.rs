//! What is installed, and where it comes from.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::scalars::is_default;
use super::scalars::{Span, Version};
use crate::facts::Facts;
use crate::fetch::digest::Digest;
use crate::fetch::registry::{Image, Login};
use crate::secret::Url;
use crate::spec::paths;

/// The container runtime.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Runtime {
    /// Which container runtime to use.
    pub name: RuntimeName,
    /// The version of containerd. By default an installed one will do, or else the distribution's package.
    pub containerd_version: Option<Version>,
    /// The version of Docker. By default an installed one will do, or else the distribution's package.
    pub docker_version: Option<Version>,
    /// Whose containerd and runc are installed. By default `apply` takes the packages, unless there are none or they
    /// are too old. It needs built-in manifests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<RuntimeSource>,
    /// The URL of a directory of `cri-containerd` tarballs, to be used in place of packages.
    pub containerd_download_base: Option<Url>,
    /// The apt packages that hold the runtime, as `NAME` or `NAME=VERSION`, in place of Microsoft's moby packages.
    pub packages: Vec<String>,
    /// The URLs of `.deb` files that are installed on top.
    pub package_urls: Vec<Url>,
    /// A registry's login, for nodeboot's pulls and the kubelet's.
    pub registry_login: Option<Login>,
    /// The URLs of mirrors by registry, such as `docker.io`, in the order to try them. Docker takes them for that
    /// registry only.
    pub registry_mirrors: BTreeMap<String, Vec<Url>>,
    /// The cgroup driver of the runtime and the kubelet. With built-in manifests by default `systemd`, or `cgroupfs` on
    /// cgroup v1.
    pub cgroup_driver: Option<CgroupDriver>,
    /// Fields that are laid over containerd's `config.toml` or Docker's `daemon.json`. The built-in TOML has `version`
    /// 2, or 3 if containerd 2 is named.
    pub config: Map<String, Value>,
    /// Also installs Kata Containers.
    pub kata: bool,
    /// The unit of a runtime that nodeboot cannot install, such as CRI-O, on a node that another tool has built.
    #[serde(skip)]
    pub other_unit: Option<&'static str>,
}

impl Runtime {
    /// The systemd unit of the runtime that the node has.
    pub fn unit(&self) -> &'static str {
        self.other_unit.unwrap_or(self.name.unit())
    }

    /// Whether that is containerd.
    pub fn is_containerd(&self) -> bool {
        self.name == RuntimeName::Containerd && self.other_unit.is_none()
    }
}

/// Whose builds of containerd and runc are installed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeSource {
    /// The distribution's.
    Packages,
    /// Their makers' releases.
    Upstream,
}

/// Who manages the cgroups of pods.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CgroupDriver {
    Systemd,
    Cgroupfs,
}

impl CgroupDriver {
    /// The name that the kubelet and Docker take.
    pub fn name(self) -> &'static str {
        match self {
            Self::Systemd => "systemd",
            Self::Cgroupfs => "cgroupfs",
        }
    }
}

/// Which container runtime to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeName {
    #[default]
    Containerd,
    Docker,
}

impl RuntimeName {
    /// Its systemd unit.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Containerd => "containerd.service",
            Self::Docker => "docker.service",
        }
    }

    /// Its config file.
    pub fn config_path(self) -> &'static str {
        match self {
            Self::Containerd => paths::CONTAINERD_CONFIG,
            Self::Docker => paths::DOCKER_CONFIG,
        }
    }
}

/// Where downloads come from, and how they are checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Artifacts {
    /// The kubelet and kubectl.
    pub kubernetes: Source,
    /// etcd's release.
    pub etcd: Source,
    /// containerd's release, where it does not come from packages.
    pub containerd: Source,
    /// runc's release, where it does not come from packages.
    #[serde(skip_serializing_if = "is_default")]
    pub runc: Source,
    /// The reference CNI plugins.
    pub cni_plugins: Source,
    /// The Azure CNI plugin.
    pub azure_cni: Source,
    /// The kubelet's credential provider for Azure Container Registry.
    pub acr_provider: Source,
    /// NVIDIA's driver.
    pub gpu_driver: Source,
    /// Intel's SGX driver.
    pub sgx_driver: Source,
    /// Refuses a download whose checksum is neither given nor published beside it. `config init` sets it.
    pub require_digest: bool,
    /// How long a download may receive nothing before it is tried again.
    pub stall_timeout: Span,
    /// Registries that nodeboot itself reaches by plain HTTP.
    pub insecure_registries: Vec<String>,
}

impl Default for Artifacts {
    fn default() -> Self {
        Self {
            kubernetes: Source::default(),
            etcd: Source::default(),
            containerd: Source::default(),
            runc: Source::default(),
            cni_plugins: Source::default(),
            azure_cni: Source::default(),
            acr_provider: Source::default(),
            gpu_driver: Source::default(),
            sgx_driver: Source::default(),
            require_digest: false,
            stall_timeout: Span(Duration::from_secs(30)),
            insecure_registries: Vec::new(),
        }
    }
}

/// Where one artifact comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Source {
    /// The URLs of one file, which are mirrors of each other. They win over `image`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<Url>,
    /// A container image that holds the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// The checksum that the download must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Marks a custom build, so that binaries of the same version that the node already has will not do. By default
    /// false.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub custom: bool,
    /// nodeboot chose these addresses, so whatever will do on the node stays.
    #[serde(skip)]
    pub is_default: bool,
}

impl Source {
    /// Whether it has an address or an image.
    pub fn is_named(&self) -> bool {
        !self.urls.is_empty() || self.image.is_some()
    }
}

/// The distribution's packages and their upgrades.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Packages {
    /// Installs aks-engine's tools and runs a dist-upgrade, as a stock image needs. A baked image ignores it.
    pub stock_image: bool,
    /// Microsoft's apt repository, which is added when no source has the runtime.
    pub vendor_repository: Option<Url>,
    /// The apt repository of NVIDIA's container runtime. By default NVIDIA's own.
    pub gpu_repository: Option<Url>,
    /// The apt repository of Kata Containers. By default the project's own.
    pub kata_repository: Option<Url>,
    /// A whole new `/etc/apt/sources.list`.
    pub sources_list: Option<String>,
    /// Removes the file by which aks-engine turns apt's periodic upgrades off, once the node works.
    pub periodic_upgrades: bool,
    /// Runs `unattended-upgrade` once. An image that `nodeboot bake` made ignores it.
    pub upgrade_on_first_boot: bool,
    /// After that upgrade, has `needrestart` restart the services that use replaced files.
    pub restart_services: bool,
    /// Ignores a package's request for a reboot.
    pub never_reboot: bool,
    /// Comments out each apt source that holds one of these texts.
    pub retired_sources: Vec<String>,
}

impl Packages {
    /// Whether the machine needs a stock image's tools and dist-upgrade.
    ///
    /// The machine has the last word, for aks-engine calls every image a stock one unless its `distro` is its own.
    pub fn is_stock(&self, facts: &Facts) -> bool {
        self.stock_image && !facts.installed.is_baked
    }
}
