//! Whether the runtime has a CNI config that it can use.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, NotRun, Outcome, SetAside, ask};
use crate::component::control_plane::access;
use crate::component::kubelet::unit::KUBELET;
use crate::component::network::cni::config::Config;
use crate::component::network::cni::setup::Setup;
use crate::component::runtime::client::{Runtime, RuntimeAccess};
use crate::sys::process::program_file;
use crate::sys::root::Root;

/// Check `network.config`: An active CNI config that is unreadable, or whose plugin binary is missing or truncated.
pub struct UsableConfig;

#[async_trait]
impl Check for UsableConfig {
    fn id(&self) -> &'static str {
        "network.config"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let setup = Setup::of(cx.node()?).ok_or(NotRun::DoesNotApply)?;
        let file = setup.winner(&cx.root).or_else(|| setup.files(&cx.root).into_iter().next());
        let file = file.ok_or(NotRun::DoesNotApply)?;
        let Some(trouble) = setup.trouble(&cx.root, &file) else {
            let programs = file.config.iter().flat_map(Config::programs);
            return Ok(programs.filter_map(|program| torn_plugin(cx, &setup, program)).collect());
        };
        let missing = file.config.as_ref().ok().and_then(|config| setup.missing_program(&cx.root, config));
        // The file has been edited, unless its template names that plugin too.
        let template = setup.template.as_ref().and_then(|path| cx.root.text(path)).unwrap_or_default();
        if setup.is_rendered(&file) && missing.is_none_or(|program| !template.contains(&format!("\"{program}\""))) {
            let cure =
                Cure::treat(SetAside { files: vec![file.path.clone()], stops: cx.tree.is_none().then_some(KUBELET) });
            return Ok(vec![Finding::fault_at(Layer::Files, &file.path, trouble).cure(cure)]);
        }
        let fix = match missing {
            Some(program) => format!("install {program}, or restart the network add-on's pod on this node"),
            None => "restart the network add-on's pod on this node, which writes that file".into(),
        };
        // A file or a plugin of the config's own is drift, which comes in an earlier layer.
        Ok(vec![Finding::fault(Layer::Runtime, file.path.display(), trouble).symptom(fix)])
    }
}

/// A plugin that came with the image has no receipt, so no drift would show this.
fn torn_plugin(cx: &CheckContext, setup: &Setup, program: &str) -> Option<Finding> {
    let path = setup.plugin_directories.iter().map(|place| place.join(program)).find(|path| cx.root.exists(path))?;
    if !program_file::is_cut_short(&cx.root.open(&path).ok()??).ok()? {
        return None;
    }
    let fault = Finding::fault(Layer::Runtime, path.display(), "is cut short, so pod networking cannot be set up");
    Some(fault.symptom("copy it from another node, or from the CNI plugin tarball"))
}

/// The fault of a runtime that looks for plugins only in `searched`, although they are installed elsewhere.
///
/// Debian's build of containerd does, unless its config names the directory.
pub(super) fn misplaced_plugins(root: &Root, setup: Setup, searched: Vec<PathBuf>) -> Option<Finding> {
    let file = setup.winner(root).filter(|file| setup.trouble(root, file).is_none())?;
    let installed = setup.plugin_directories.first()?.display().to_string();
    let trouble = Setup { plugin_directories: searched, ..setup }.trouble(root, &file)?;
    let fault = Finding::fault(Layer::Runtime, "pod network", format!("{trouble}, where containerd looks for it"));
    Some(fault.symptom(format!("link that directory to {installed}, or set bin_dir in containerd's config")))
}

/// Check `network.ready`: A runtime that reports that the pod network is not ready, or that looks for the CNI plugins
/// where they are not.
pub struct NetworkReady;

#[async_trait]
impl Check for NetworkReady {
    fn id(&self) -> &'static str {
        "network.ready"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let runtime = RuntimeAccess::of(node);
        let setup = Setup::of(node).filter(|_| runtime != RuntimeAccess::Docker && access::registers(node));
        let setup = setup.ok_or(NotRun::DoesNotApply)?;
        let has_config = setup.winner(&cx.root).is_some_and(|file| setup.trouble(&cx.root, &file).is_none());
        let client = runtime.client(&cx.root, &cx.system);
        let Some(reason) = ask(client.status()).await? else {
            let Runtime::Cri(cri) = client else { return Ok(Vec::new()) };
            let searched = ask(cri.plugin_directories()).await.unwrap_or_default();
            return Ok(misplaced_plugins(&cx.root, setup, searched).into_iter().collect());
        };
        let fault = Finding::fault(Layer::Cluster, "pod network", format!("is not ready: {reason}"));
        Ok(vec![if has_config {
            // containerd does not notice a config that is moved into its directory.
            fault.cure(Cure::Restart(node.spec.runtime.unit())).unless_caused()
        } else if setup.template.is_some() {
            fault.symptom("check journalctl -u containerd for why it has not generated a CNI config from its template")
        } else {
            let directory = setup.directory.display();
            fault.symptom(format!(
                "install the network's add-on, or find out why its pod on this node has not written a config to \
                 {directory}"
            ))
        }])
    }
}
