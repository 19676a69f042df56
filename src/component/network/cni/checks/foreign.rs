//! CNI configs that stand in the way of the one that the node is meant to have.

use std::path::Path;

use async_trait::async_trait;

use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, NotRun, Outcome, SetAside, ask};
use crate::component::control_plane::access;
use crate::component::kubelet::unit::KUBELET;
use crate::component::network::cni::binaries::AZURE_CONFIG;
use crate::component::network::cni::setup::{ConfigFile, RENDERED, Setup};
use crate::spec::node::Node;
use crate::spec::{Network, NetworkPlugin, NetworkPolicy};

/// Check `network.foreign-config`: A CNI config that the runtime uses instead of the node's own.
pub struct ForeignConfigs;

/// The plugin of each add-on that the settings name, with the name that its config usually has.
fn addons(network: &Network) -> Vec<(&'static str, &'static str)> {
    let has = |plugin, policy| network.plugin == plugin || network.policy == Some(policy);
    let all = [
        (has(NetworkPlugin::Cilium, NetworkPolicy::Cilium), ("cilium-cni", "05-cilium.conf")),
        (has(NetworkPlugin::Antrea, NetworkPolicy::Antrea), ("antrea", "10-antrea.conf")),
        (network.policy == Some(NetworkPolicy::Calico), ("calico", "10-calico.conf")),
        (network.plugin == NetworkPlugin::Flannel, ("flannel", "10-flannel.conf")),
    ];
    all.into_iter().filter(|(is_named, _)| *is_named).map(|(_, addon)| addon).collect()
}

/// The configs before the node's own, or those that would be or that keep it from being made.
fn in_the_way(cx: &CheckContext, node: &Node, setup: &Setup) -> Vec<ConfigFile> {
    let network = &node.spec.network;
    let addons = addons(network);
    let template = setup.template.as_ref().filter(|_| network.is_bridged());
    let mut own_names: Vec<_> = addons.iter().map(|(_, name)| *name).collect();
    own_names.extend(template.map(|_| RENDERED));
    own_names.extend((network.plugin == NetworkPlugin::Azure).then_some(AZURE_CONFIG));

    let mut files = setup.files(&cx.root);
    let is_usable = |file: &ConfigFile| setup.trouble(&cx.root, file).is_none();
    if setup.skips_broken {
        files.retain(is_usable);
    }
    let Some(own_name) = own_names.into_iter().min() else {
        // Anybody's may be meant, but not one that cannot work and hides one that can.
        let first = files.iter().position(|file| is_usable(file) || cx.planned_paths.contains(&file.path));
        files.truncate(first.unwrap_or(0));
        return files;
    };

    // containerd's own tarball has a config under the name of the rendered one.
    let is_blank = template.is_some_and(|path| !cx.root.exists(path)) && !cx.root.exists("/var/lib/kubelet/pods");
    let is_meant = |file: &ConfigFile| {
        let is_addons = |(plugin, name): &(&str, &str)| file.text.contains(plugin) || file.name().starts_with(name);
        cx.planned_paths.contains(&file.path) || (setup.is_rendered(file) && !is_blank) || addons.iter().any(is_addons)
    };
    if let Some(own) = files.iter().position(is_meant) {
        files.truncate(own);
    } else if let Some(planned) = cx.planned_paths.iter().find(|path| path.parent() == Some(&setup.directory)) {
        files.retain(|file| file.path < *planned);
    } else {
        files.retain(|file| file.name() < own_name || (template.is_some() && file.config.is_ok()));
    }
    files
}

/// A pod of this node that is there to install a CNI config, for it mounts their directory.
async fn installer(cx: &CheckContext, node: &Node, directory: &Path) -> Result<Option<String>, NotRun> {
    // A machine that is not yet a node has no pods, and its API server need not be waited for.
    if cx.root.list("/var/lib/kubelet/pods").is_empty() {
        return Ok(None);
    }
    for pod in ask(access::own_pods(&cx.root, node)).await? {
        let volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
        let mut paths = volumes.filter_map(|volume| volume["hostPath"]["path"].as_str()).map(Path::new);
        if paths.any(|path| path == directory || (Some(path) == directory.parent() && path.ends_with("cni"))) {
            let part = |name: &str| pod["metadata"][name].as_str().unwrap_or_default();
            return Ok(Some(format!("{}/{}", part("namespace"), part("name"))));
        }
    }
    Ok(None)
}

#[async_trait]
impl Check for ForeignConfigs {
    fn id(&self) -> &'static str {
        "network.foreign-config"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let setup = Setup::of(node).ok_or(NotRun::DoesNotApply)?;
        let files = in_the_way(cx, node, &setup);
        let Some(first) = files.first() else { return Ok(Vec::new()) };
        let trouble = setup.trouble(&cx.root, first);
        if trouble.is_none()
            && let Some(pod) = installer(cx, node, &setup.directory).await?
        {
            let problem = format!(
                "is the CNI config in use, but the node's config does not specify it; {pod} may have put it there"
            );
            let fix = "if that is intended, run nodeboot apply --set network.plugin=other";
            return Ok(vec![Finding::warning(Layer::Files, first.path.display(), problem).fix(fix)]);
        }

        // Only the kubelet's start has containerd make its config.
        let is_rendered = setup.files(&cx.root).iter().any(|file| setup.is_rendered(file));
        let stops = (setup.template.is_some() && !is_rendered && cx.tree.is_none()).then_some(KUBELET);
        let mut findings = Vec::new();
        for file in files {
            let mut problem =
                "is another network's CNI config, which the runtime uses instead of this node's own".to_owned();
            if let Some(trouble) = setup.trouble(&cx.root, &file).filter(|_| cx.root.exists("/var/lib/kubelet/pods")) {
                problem = format!("{problem}; it {trouble}");
            }
            let cure = Cure::treat(SetAside { files: vec![file.path.clone()], stops });
            findings.push(Finding::fault_at(Layer::Files, &file.path, problem).cure(cure));
        }
        Ok(findings)
    }
}
