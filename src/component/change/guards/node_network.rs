//! Warnings about settings of one node's network that its running pods do not follow.
//!
//! None is a refusal. An agent cannot see what the cluster has handed out, and may be catching up with its masters.

use async_trait::async_trait;
use ipnet::IpNet;
use serde_json::Value;

use super::installed;
use crate::engine::context::Context;
use crate::error::Result;
use crate::resource::wait::Probe;
use crate::spec::node::Node;
use crate::spec::{Cidrs, Kubelet, paths, yaml};
use crate::sys::root::Root;

/// The CNI config that containerd makes of our template, with the range that the cluster gave this node.
const BRIDGE_CONFIG: &str = "/etc/cni/net.d/10-containerd-net.conflist";

/// The kubelet's settings that a pod gets when it is made, each as its flag and its field.
const DNS_SETTINGS: [(&str, &str); 2] = [("cluster-dns", "clusterDNS"), ("cluster-domain", "clusterDomain")];

/// A probe that always holds, and warns of a new DNS setting and of a pod range that this node lies outside.
pub struct NodeNetwork {
    kubelet: Kubelet,
    /// The pods' range, if this node's rules follow from it.
    pods: Option<Cidrs>,
}

/// A setting of the kubelet as its flag spells it, however it is given.
fn setting(kubelet: &Kubelet, flag: &str, field: &str) -> Option<String> {
    Some(kubelet.setting(flag, field)?.replace(['[', ']', '"'], ""))
}

fn installed_kubelet(root: &Root) -> Option<Kubelet> {
    let flags = installed::flags_in(root, paths::KUBELET_DEFAULTS, "KUBELET_CONFIG")?;
    let config = flags.value("config").and_then(|path| yaml::parse_lenient(&root.text(path)?).ok());
    Some(Kubelet { flags, config: config.unwrap_or_default(), ..Kubelet::default() })
}

fn own_ranges(root: &Root) -> Option<Vec<IpNet>> {
    let config: Value = serde_json::from_str(&root.text(BRIDGE_CONFIG)?).ok()?;
    config["plugins"][0]["ipam"]["ranges"]
        .as_array()?
        .iter()
        .map(|set| set[0]["subnet"].as_str()?.parse().ok())
        .collect()
}

impl NodeNetwork {
    /// The probe of this node's settings.
    pub fn of(node: &Node) -> Self {
        let spec = &node.spec;
        let has_bridge = spec.is_built_in() && spec.network.is_bridged();
        Self { kubelet: spec.kubelet.clone(), pods: has_bridge.then(|| spec.network.pods()) }
    }
}

#[async_trait]
impl Probe for NodeNetwork {
    async fn look(&self, cx: &Context) -> Result<()> {
        if let Some(installed) = installed_kubelet(&cx.root) {
            for (flag, field) in DNS_SETTINGS {
                if let (Some(old), Some(new)) = (setting(&installed, flag, field), setting(&self.kubelet, flag, field))
                    && old != new
                {
                    cx.reporter.warn(format!(
                        "the kubelet's {field} changes from {old} to {new}; running pods keep the old value, and DNS \
                         lookups in new pods will fail unless the cluster's DNS has changed too"
                    ));
                }
            }
        }
        if let (Some(pods), Some(ranges)) = (&self.pods, own_ranges(&cx.root))
            && let Some(own) = ranges.iter().find(|own| !pods.contains(own.network()))
        {
            cx.reporter.warn(format!(
                "network.podCidr is {pods}, but this node keeps its pod CIDR {own}, so traffic between pods will be \
                 masqueraded; set network.podCidr to the cluster's pod CIDR"
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::spec::defaults;
    use crate::spec::testing::{agent, facts};

    #[tokio::test]
    async fn a_setting_that_running_pods_do_not_follow_is_named() {
        for (change, warning) in [
            ("network.podCidr=10.244.0.0/15", None),
            ("kubelet.flags.cluster-dns=10.0.0.10", None),
            ("network.podCidr=10.245.0.0/16", Some("keeps its pod CIDR 10.244.1.0/24")),
            ("network.serviceCidr=10.1.0.0/16", Some("from 10.0.0.10 to 10.1.0.10")),
            ("network.dnsDomain=other.test", Some("from cluster.local to other.test")),
        ] {
            let machine = Fixture::new();
            machine.write(paths::KUBELET_DEFAULTS, "KUBELET_CONFIG=--config=/config.yaml");
            machine.write("/config.yaml", "clusterDNS: [10.0.0.10]\nclusterDomain: cluster.local\n");
            machine.write(BRIDGE_CONFIG, r#"{"plugins": [{"ipam": {"ranges": [[{"subnet": "10.244.1.0/24"}]]}}]}"#);
            let node = Node::resolve(defaults::complete(&agent(&[change]), &facts()), &facts()).unwrap();
            NodeNetwork::of(&node).look(&machine.cx).await.unwrap();
            let warnings = machine.warnings();
            assert_eq!(warnings.len(), usize::from(warning.is_some()), "{change}: {warnings:?}");
            assert!(warning.is_none_or(|words| warnings[0].contains(words)), "{change}: {warnings:?}");
        }
    }
}
