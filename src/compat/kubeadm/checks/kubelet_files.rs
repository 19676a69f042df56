//! The files that the kubelet starts with: its program, kubeadm's drop-in, its config and its flags.

use std::path::Path;

use async_trait::async_trait;

use crate::compat::kubeadm::kubelet::{CommandLine, config_in};
use crate::compat::kubeadm::node;
use crate::compat::kubeadm::paths::{DROP_IN, KUBEADM_FLAGS};
use crate::component::check::{Check, CheckContext, Finding, Layer, Needs, NotRun, Outcome};
use crate::component::kubelet::unit::KUBELET;
use crate::spec::paths::KUBELET_CONFIG;
use crate::sys::process::program_file;
use crate::sys::root::Root;
use crate::sys::systemd::files::UnitFiles;

const NEW_CONFIG: &str = "run kubeadm upgrade node phase kubelet-config, then systemctl restart kubelet; if no API \
    server is up, copy it from another node";

/// Check `kubeadm.kubelet-files`: On a kubeadm node: a missing or damaged kubelet binary, unit, drop-in, config or
/// flags file.
pub struct KubeletFiles;

#[async_trait]
impl Check for KubeletFiles {
    fn id(&self) -> &'static str {
        "kubeadm.kubelet-files"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let (root, node) = (&cx.root, node::of(cx)?);
        let reinstall = |package: &str| format!("install the package {package} again, at the same version as before");
        if !UnitFiles::find(root, KUBELET, &[]).whole.iter().any(|path| root.join(path).is_file()) {
            return Ok(vec![
                Finding::fault(Layer::Files, KUBELET, "is not installed").fix(reinstall("kubelet")).about(KUBELET),
            ]);
        }
        let line = CommandLine::read(root)
            .ok_or_else(|| NotRun::Unable("the kubelet's ExecStart is not a simple command with flags".into()))?;
        let mut findings = Vec::new();
        if let Some(problem) = program_problem(root, &line.program) {
            findings.push(Finding::fault_at(Layer::Files, &line.program, problem).fix(reinstall("kubelet")));
        }
        if let Some(config) = line.flags.value("config").map(Path::new).filter(|path| config_in(root, path).is_none()) {
            let problem =
                if root.exists(config) { "is damaged: it is not a KubeletConfiguration" } else { "is missing" };
            let fault = Finding::fault_at(Layer::Files, config, problem);
            findings.push(if config == Path::new(KUBELET_CONFIG) {
                fault.fix(NEW_CONFIG)
            } else {
                fault.fix("restore it, or correct the --config flag that `systemctl cat kubelet` shows")
            });
        } else if line.program.ends_with("kubelet") && !line.flags.contains_key("kubeconfig") {
            let problem = format!(
                "does not pass --kubeconfig to the kubelet: {DROP_IN} is missing, or another drop-in overrides it"
            );
            let fix = format!(
                "check the drop-ins with systemctl cat kubelet; if kubeadm's is missing, {}, then systemctl restart \
                 kubelet",
                reinstall("kubeadm")
            );
            findings.push(Finding::fault(Layer::Files, KUBELET, problem).fix(fix));
        }
        if !root.exists(KUBEADM_FLAGS) {
            let fix = format!("copy it from another node, and keep only the flags that also apply to {}", node.name);
            findings
                .push(Finding::warning(Layer::Files, KUBEADM_FLAGS, "is missing, and an upgrade needs it").fix(fix));
        }
        Ok(findings)
    }
}

fn program_problem(root: &Root, program: &Path) -> Option<&'static str> {
    let Some(file) = root.open(program).ok()? else { return Some("is missing") };
    program_file::is_cut_short(&file).ok()?.then_some("is cut short")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compat::kubeadm::testing::TestCluster;
    use crate::component::check::fixture::told;

    #[tokio::test]
    async fn each_lost_file_is_named() {
        for (path, expected) in [
            ("/usr/bin/kubelet", "/usr/bin/kubelet: is missing"),
            (KUBELET_CONFIG, "/var/lib/kubelet/config.yaml: is missing"),
            (KUBEADM_FLAGS, "/var/lib/kubelet/kubeadm-flags.env: is missing"),
            ("/usr/lib/systemd/system/kubelet.service", "kubelet.service: is not installed"),
            ("/usr/lib/systemd/system/kubelet.service.d", "kubelet.service: does not pass --kubeconfig to the kubelet"),
        ] {
            let machine = TestCluster::new().worker();
            assert!(machine.findings(KubeletFiles).await.is_empty());
            machine.cx.root.remove(path.as_ref()).unwrap();
            let [told] = &told(&machine.findings(KubeletFiles).await)[..] else { panic!("{path}") };
            assert!(told.starts_with(expected), "{told}");
        }
    }
}
