//! The range that the cluster has given this node, against the one that its pods get their addresses from.

use std::time::Duration;

use async_trait::async_trait;
use ipnet::IpNet;
use serde_json::Value;

use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, ask};
use crate::component::control_plane::access;
use crate::component::kubelet::unit::KUBELET;
use crate::component::network::cni::config::{Config, Range};
use crate::component::network::cni::cures::{MoveToRanges, lies_outside};
use crate::component::network::cni::setup::{self, RENDERED, Setup};
use crate::component::runtime::client::RuntimeAccess;
use crate::spec::Capability;
use crate::spec::Cidrs;
use crate::spec::node::Node;

/// How long a check that can do without the Node waits for it.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The pod ranges of a Node. Before 1.16 it has only one.
fn given_ranges(object: &Value) -> Vec<IpNet> {
    let spec = &object["spec"];
    let texts = spec["podCIDRs"].as_array().map_or(std::slice::from_ref(&spec["podCIDR"]), Vec::as_slice);
    texts.iter().filter_map(|text| text.as_str()?.parse().ok()).collect()
}

/// The pod ranges of this node's Node. There are none if the API server is slow to tell.
pub async fn ranges_of_node(cx: &CheckContext, node: &Node) -> Vec<IpNet> {
    match tokio::time::timeout(PATIENCE, access::own_object(&cx.root, node)).await {
        Ok(Ok(object)) => given_ranges(&object),
        _ => Vec::new(),
    }
}

/// The ranges of a config that the cluster has not given this node.
fn stale(config: &Config, given: &[IpNet]) -> Vec<IpNet> {
    let subnets = config.ranges().into_iter().map(|range| range.subnet);
    subnets.filter(|subnet| !given.is_empty() && !given.iter().any(|range| range.contains(subnet))).collect()
}

/// The network that the node's own config gives its pods.
pub struct OwnNetwork {
    pub config: Config,
    pub ranges: Vec<Range>,
}

impl OwnNetwork {
    /// The network, if it is in use. What a foreign or stale config says is no measure for the running pods.
    pub async fn find(cx: &CheckContext) -> Result<Self, NotRun> {
        let node = cx.node()?;
        let Some(setup) = Setup::of(node) else {
            let config = setup::config_in_use(&cx.root, node).ok_or(NotRun::DoesNotApply)?;
            let ranges: Vec<_> = ranges_of_node(cx, node).await.iter().filter_map(Range::whole).collect();
            if ranges.is_empty() {
                return Err(NotRun::Unable("the node's pod range is not known".into()));
            }
            return Ok(Self { config, ranges });
        };
        if !node.has(Capability::OwnConfig) && setup.template.is_none() {
            // An add-on's network is its own affair. A plain bridge is judged by the config that is in use.
            let config = setup::config_in_use(&cx.root, node).filter(|_| node.spec.network.is_bridged());
            return config.map(|config| Self { ranges: config.ranges(), config }).ok_or(NotRun::DoesNotApply);
        }
        if setup.template.is_none() && !cx.planned_paths.iter().any(|path| path.starts_with(&setup.directory)) {
            return Err(NotRun::DoesNotApply);
        }
        let not_in_use = || NotRun::Unable("the node's own CNI config is not in use".into());
        let file =
            setup.winner(&cx.root).filter(|file| setup.is_rendered(file) || cx.planned_paths.contains(&file.path));
        let file = file.ok_or_else(not_in_use)?;
        let is_rendered = setup.is_rendered(&file);
        let config = file.config.map_err(|_| not_in_use())?;
        if is_rendered && !stale(&config, &ranges_of_node(cx, node).await).is_empty() {
            return Err(NotRun::Unable("the CNI config does not have the node's pod range".into()));
        }
        Ok(Self { ranges: config.ranges(), config })
    }
}

/// Check `network.pod-range`: A Node with no pod CIDR, or a bridge config that is missing or has a different CIDR.
pub struct PodRange;

#[async_trait]
impl Check for PodRange {
    fn id(&self) -> &'static str {
        "network.pod-range"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let setup = Setup::of(node).filter(|setup| setup.template.is_some() && access::registers(node));
        let setup = setup.filter(|_| node.spec.network.is_bridged()).ok_or(NotRun::DoesNotApply)?;
        let given = given_ranges(&ask(access::own_object(&cx.root, node)).await?);
        let files = setup.files(&cx.root);
        let rendered = files.iter().find(|file| setup.is_rendered(file));
        if rendered.is_none() && files.iter().any(|file| file.config.is_ok()) {
            return Err(NotRun::DoesNotApply);
        }
        if given.is_empty() {
            let fix = format!(
                "check the events in kubectl describe node {}; the controller manager must be running, and \
                 network.podCidr must have a free range",
                node.name
            );
            return Ok(vec![
                Finding::fault(
                    Layer::Cluster,
                    format!("node {}", node.name),
                    "has not been assigned a pod range (podCIDR)",
                )
                .symptom(fix),
            ]);
        }
        let Some(rendered) = rendered else {
            let fault = Finding::fault_at(Layer::Kubelet, &setup.directory.join(RENDERED), "is missing");
            return Ok(vec![fault.cure(Cure::Restart(KUBELET)).unless_caused()]);
        };
        let config = rendered.config.as_ref().map_err(|problem| NotRun::Unable(format!("{RENDERED} {problem}")))?;
        let stale = stale(config, &given);
        // The operator's own template may name a range outright.
        let template = setup.template.as_ref().and_then(|path| cx.root.text(path)).unwrap_or_default();
        if stale.iter().all(|range| template.contains(&range.to_string())) {
            return Ok(Vec::new());
        }

        let problem = format!(
            "pods get addresses from {}, but the cluster has given this node {}",
            Cidrs(stale),
            Cidrs(given.clone())
        );
        let runtime = RuntimeAccess::of(node);
        let sandboxes = ask(runtime.client(&cx.root, &cx.system).networked_sandboxes()).await;
        let cure = MoveToRanges {
            has_pods: sandboxes.ok().is_none_or(|all| all.iter().any(|sandbox| lies_outside(sandbox, &given))),
            ranges: given,
            configs: files.iter().map(|file| file.path.clone()).collect(),
            bridge: config.bridge().map(str::to_owned),
            lease_directory: config.lease_directory(),
            runtime,
        };
        Ok(vec![Finding::fault(Layer::Runtime, "pod range", problem).cure(Cure::treat(cure))])
    }
}
