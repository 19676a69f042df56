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
    pub name: RuntimeName,
    pub containerd_version: Option<Version>,
    pub docker_version: Option<Version>,
    /// Where containerd and runc come from. By default the packages, unless there are none or they are too old.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<RuntimeSource>,
    /// The URL of a directory of `cri-containerd` tarballs, to be used in place of packages.
    pub containerd_download_base: Option<Url>,
    /// `NAME` or `NAME=VERSION`, in place of Microsoft's moby packages.
    pub packages: Vec<String>,
    /// Package files that are installed on top.
    pub package_urls: Vec<Url>,
    pub registry_login: Option<Login>,
    /// Mirrors by registry, such as `docker.io`, in the order to try them.
    pub registry_mirrors: BTreeMap<String, Vec<Url>>,
    /// For the runtime and the kubelet. By default systemd, and cgroupfs on cgroup v1.
    pub cgroup_driver: Option<CgroupDriver>,
    /// Laid over containerd's config.toml, or Docker's daemon.json.
    pub config: Map<String, Value>,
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
    pub kubernetes: Source,
    pub etcd: Source,
    pub containerd: Source,
    #[serde(skip_serializing_if = "is_default")]
    pub runc: Source,
    pub cni_plugins: Source,
    pub azure_cni: Source,
    pub acr_provider: Source,
    pub gpu_driver: Source,
    pub sgx_driver: Source,
    pub require_digest: bool,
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
    /// Mirrors of one file. They win over `image`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<Url>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// A custom build: binaries of the same version that the node already has will not do.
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
    /// The image is a stock one, and lacks the tools that nodes are expected to have. A baked image ignores it.
    pub stock_image: bool,
    /// Microsoft's repository, added when no source has the runtime.
    pub vendor_repository: Option<Url>,
    pub gpu_repository: Option<Url>,
    pub kata_repository: Option<Url>,
    /// A whole new /etc/apt/sources.list.
    pub sources_list: Option<String>,
    pub periodic_upgrades: bool,
    pub upgrade_on_first_boot: bool,
    /// After that upgrade, with `needrestart`.
    pub restart_services: bool,
    /// Even if a package asks for it.
    pub never_reboot: bool,
    /// A `deb` line that holds one of these texts is commented out.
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
