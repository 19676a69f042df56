//! The pod and service networks, and the node's way out.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalars::Pairs;
use crate::secret::{Secret, Sensitivity, Url};
use crate::spec::firewall::Rule;

/// The pod and service networks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Network {
    /// The network plugin that connects the pods.
    pub plugin: NetworkPlugin,
    /// The add-on that enforces network policies, if any.
    pub policy: Option<NetworkPolicy>,
    /// The pods' range, by default `10.244.0.0/16`. For dual stack, give an IPv4 and an IPv6 range with a comma
    /// between. It needs built-in manifests.
    pub pod_cidr: Option<Cidrs>,
    /// The Services' range or ranges. By default `10.0.0.0/16`, and `config init` writes `10.96.0.0/16`. It needs
    /// built-in manifests.
    pub service_cidr: Option<Cidrs>,
    /// The address of the cluster's DNS Service. By default it is the tenth of the Services' range. It needs built-in
    /// manifests.
    pub dns_service_ip: Option<IpAddr>,
    /// The cluster's DNS domain. By default `cluster.local`. It needs built-in manifests.
    pub dns_domain: Option<String>,
    /// How many pods CoreDNS has. By default 2. It needs built-in manifests.
    pub dns_replicas: Option<u32>,
    /// The range towards which pods keep their own addresses. By default the pods' range, and `10.0.0.0/8` with Azure
    /// CNI. It needs built-in manifests.
    pub non_masquerade_cidr: Option<Cidrs>,
    /// Settings of the Azure CNI plugin.
    pub azure_cni: AzureCni,
    /// The MTU of the node's interface and of the built-in bridge. The host's network manager keeps it across reboots.
    pub mtu: Option<u32>,
    /// A DNS search domain, whose realm the node joins.
    pub search_domain: Option<SearchDomain>,
    /// The rules that follow from the other settings. Only the defaults set them.
    #[serde(skip)]
    pub firewall_rules: Vec<Rule>,
}

impl Network {
    /// The pods' ranges, or the default one.
    pub fn pods(&self) -> Cidrs {
        self.pod_cidr.clone().unwrap_or(Cidrs::slash_16([10, 244, 0, 0]))
    }

    /// The Services' ranges, or the default one.
    pub fn services(&self) -> Cidrs {
        self.service_cidr.clone().unwrap_or(Cidrs::slash_16([10, 0, 0, 0]))
    }

    /// The cluster DNS's address. `None` if it is not given and the Services' range is too small for the default.
    pub fn dns_ip(&self) -> Option<IpAddr> {
        self.dns_service_ip.or_else(|| self.services().nth(10))
    }

    /// The cluster's DNS domain, or the default one.
    pub fn domain(&self) -> &str {
        self.dns_domain.as_deref().unwrap_or("cluster.local")
    }

    /// Whether pods hang on a bridge that the node sets up itself. With calico, the add-on does the wiring.
    pub fn is_bridged(&self) -> bool {
        self.plugin == NetworkPlugin::Kubenet && self.policy.is_none()
    }
}

/// Address ranges, with commas between them. There is at least one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Cidrs(pub Vec<IpNet>);

impl Cidrs {
    fn slash_16(first: [u8; 4]) -> Self {
        Self(vec![IpNet::new_assert(first.into(), 16)])
    }

    /// The address at `offset` from the start of the first range, if that range holds it.
    pub fn nth(&self, offset: u8) -> Option<IpAddr> {
        let range = self.0.first()?;
        let address: IpAddr = match range.network() {
            IpAddr::V4(start) => Ipv4Addr::from_bits(start.to_bits().checked_add(offset.into())?).into(),
            IpAddr::V6(start) => Ipv6Addr::from_bits(start.to_bits().checked_add(offset.into())?).into(),
        };
        range.contains(&address).then_some(address)
    }

    /// Whether any of the ranges holds `address`.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&address))
    }

    /// Whether each of these ranges lies within a larger one of `other`.
    pub fn is_part_of(&self, other: &Self) -> bool {
        self.0.iter().all(|part| other.0.iter().any(|whole| whole != part && whole.contains(part)))
    }

    /// Whether the two have an address in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        let starts_in = |one: &Self, other: &Self| one.0.iter().any(|range| other.contains(range.network()));
        starts_in(self, other) || starts_in(other, self)
    }
}

impl TryFrom<String> for Cidrs {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let ranges = text.split(',').map(|range| range.trim().parse()).collect::<Result<_, _>>();
        ranges.map(Self).map_err(|_| "expected a range such as 10.244.0.0/16")
    }
}

impl From<Cidrs> for String {
    fn from(ranges: Cidrs) -> Self {
        ranges.to_string()
    }
}

impl fmt::Display for Cidrs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}

/// What connects the pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkPlugin {
    #[default]
    Kubenet,
    Azure,
    Cilium,
    Flannel,
    Antrea,
    /// Whatever one of `addons` installs.
    Other,
}

/// What enforces network policies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkPolicy {
    Azure,
    Calico,
    Cilium,
    Antrea,
}

/// Settings of the Azure CNI plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AzureCni {
    /// How pods are connected to the NIC. By default the plugin keeps the mode that it ships with.
    pub mode: Option<AzureCniMode>,
    /// The Services' ranges, which the plugin must know when kube-proxy uses IPVS.
    pub service_cidrs: Option<String>,
    /// Sets the plugin's `ipv6Mode` to `ipv6nat`, for dual stack.
    pub ipv6_nat: bool,
}

/// How Azure CNI connects pods to the NIC.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AzureCniMode {
    Bridge,
    Transparent,
}

/// A DNS search domain, and the login with which the node joins its realm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SearchDomain {
    /// The domain, which is also the realm's name.
    pub name: String,
    /// The user who joins the node to the realm.
    pub realm_user: String,
    /// That user's password.
    pub realm_password: Secret,
}

/// kube-proxy's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KubeProxy {
    /// How kube-proxy forwards traffic to Services.
    pub mode: ProxyMode,
    /// kube-proxy's flags, without the leading dashes.
    pub flags: Pairs,
}

/// How kube-proxy forwards to Services.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProxyMode {
    #[default]
    Iptables,
    Ipvs,
    Nftables,
}

/// An HTTP proxy, for nodeboot, apt, the runtime and the kubelet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Proxy {
    /// The proxy for plain HTTP.
    pub http: Option<Url>,
    /// The proxy for HTTPS.
    pub https: Option<Url>,
    /// Hosts, domains and ranges to reach directly. The node's and the cluster's own are added.
    pub no_proxy: Vec<String>,
}

impl Proxy {
    /// Secret if either address has a login.
    pub fn sensitivity(&self) -> Sensitivity {
        Sensitivity::of_all([&self.http, &self.https].into_iter().flatten().map(Url::sensitivity))
    }
}
