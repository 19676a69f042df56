//! Named switches for what is done to some nodes and not to others.
//!
//! Importers set them, and components read them, so that no component asks which input a node came from.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

/// One thing that nodeboot may do on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Capability {
    /// Restart an API server that stops answering.
    ApiServerMonitor,
    /// At the first run, stop an image's Docker and delete its bridge, if containerd is the runtime.
    DisableDocker,
    /// On a master, run a unit that gives every node its role label.
    LabelNodes,
    /// Link /etc/resolv.conf to systemd-resolved's list of upstream servers.
    LinkResolvConf,
    /// Have a master's own programs reach the API server by the machine's address.
    LocalApiServer,
    /// At the first run on Ubuntu, purge auditd unless `system.auditd` is set.
    PurgeAuditd,
    /// Delete Docker's bridge, if Docker is the runtime.
    RemoveDockerBridge,
    /// Provide the shell functions that aks-engine's custom data calls.
    ScriptHelpers,
    /// On a master, take the NIC's secondary addresses out of cloud-init's netplan file.
    StripSecondaryAddresses,

    // These follow from the `manifests` setting, which the defaults and the checks follow too.
    /// Render the control plane's static pods, and kube-proxy's.
    #[serde(skip)]
    StaticPods,
    /// Write the kubeconfigs of the kubelet, the control plane and the admin.
    #[serde(skip)]
    Kubeconfigs,
    /// Apply CoreDNS and the other built-in add-ons, and give a master its role label.
    #[serde(skip)]
    BuiltInAddons,
    /// Write the runtime's whole config, and not only the overrides.
    #[serde(skip)]
    RuntimeConfig,
    /// Set the host up for pods: the bridge, routes, IPv6 forwarding and conntrack.
    #[serde(skip)]
    PodNetwork,
    /// Take the runtime and the upgrade tools from the distribution's own packages.
    #[serde(skip)]
    DistributionPackages,
    /// Keep a config for the node, and write its files from that. Without it they are another tool's.
    #[serde(skip)]
    OwnConfig,
    /// Run etcd as a unit, from binaries on the host. Without it etcd is a static pod.
    #[serde(skip)]
    EtcdUnit,

    // These follow from the `defaults` setting.
    /// Set the flags and modes that the CIS benchmark asks for.
    #[serde(skip)]
    Hardening,
    /// Give the static pods probes, and let anybody ask the API server for its health.
    #[serde(skip)]
    Probes,
    /// Run CoreDNS on port 53, with upstream's safeguards.
    #[serde(skip)]
    UpstreamDns,
    /// Take the pods' MTU, and the node's IPv6 address, from the interface that has the node's address.
    #[serde(skip)]
    InterfaceSettings,
    /// Take containerd from its makers where the distribution's is too old.
    #[serde(skip)]
    RuntimeChoice,

    // These follow from the `gce` section, whose cloud lays the node out so.
    /// Require every certificate and key that `config init` makes.
    #[serde(skip)]
    CompletePki,
    /// Serve etcd's clients over TLS even if the config has no certificate for it, which is then an error.
    #[serde(skip)]
    EtcdClientTls,
    /// Let etcd's data lie outside /var/lib/etcddisk.
    #[serde(skip)]
    EtcdDataAnywhere,
    /// Take kube-proxy's flags from each node's own config, and not only from the masters'.
    #[serde(skip)]
    NodeKubeProxyFlags,
}

/// Capabilities that are turned on or off. Any that is not listed has its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Capabilities(BTreeMap<Capability, bool>);

impl Capabilities {
    /// What aks-engine's scripts do, and its input relies on.
    pub fn aks_engine() -> Self {
        use Capability::*;
        let on = [DisableDocker, LabelNodes, LinkResolvConf, PurgeAuditd, ScriptHelpers, StripSecondaryAddresses];
        Self::listing(&on, &[LocalApiServer])
    }

    /// What GCE's bootstrap does. Its certificate does not name the machine's address.
    pub fn kube_env() -> Self {
        use Capability::*;
        Self::listing(&[DisableDocker, RemoveDockerBridge], &[ApiServerMonitor, LocalApiServer])
    }

    fn listing(on: &[Capability], off: &[Capability]) -> Self {
        let on = on.iter().map(|capability| (*capability, true));
        let off = off.iter().map(|capability| (*capability, false));
        Self(on.chain(off).collect())
    }

    /// Those of them that `is_implied` does not already give that state.
    pub fn without(&self, is_implied: impl Fn(Capability, bool) -> bool) -> Self {
        let mut listed = self.0.clone();
        listed.retain(|capability, is_on| !is_implied(*capability, *is_on));
        Self(listed)
    }

    /// Whether none is listed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `capability` is on, or `None` if it is not listed.
    pub fn get(&self, capability: Capability) -> Option<bool> {
        self.0.get(&capability).copied()
    }
}

/// A capability as a map's key. It is read as text first, for only then does an error's path name a mistyped one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key(Capability);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Capability::deserialize(name.into_deserializer()).map(Self)
    }
}

impl<'de> Deserialize<'de> for Capabilities {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let listed = BTreeMap::<Key, bool>::deserialize(deserializer)?;
        Ok(Self(listed.into_iter().map(|(Key(capability), is_on)| (capability, is_on)).collect()))
    }
}

/// Each capability is a property with its description. The schema derived for a map would take any name.
impl JsonSchema for Capabilities {
    fn schema_name() -> Cow<'static, str> {
        "Capabilities".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut properties = Map::new();
        if let Some(Value::Array(variants)) = Capability::json_schema(generator).get("oneOf") {
            for variant in variants {
                if let Some(name) = variant["const"].as_str() {
                    properties.insert(name.into(), json!({"type": "boolean", "description": variant["description"]}));
                }
            }
        }
        json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
    }
}
