//! containerd's config, which an upgrade of its package may put back to one that Kubernetes cannot use.

use std::path::Path;

use async_trait::async_trait;
use serde_json::Value;

use crate::compat::kubeadm::node;
use crate::component::check::{Check, CheckContext, Finding, Layer, Needs, NotRun, Outcome};
use crate::spec::paths::CONTAINERD_CONFIG;

const RESTART: &str = "then systemctl restart containerd";

/// Check `kubeadm.runtime-config`: On a kubeadm node: a containerd config that is unreadable, disables the CRI, or sets
/// a different cgroup driver than the kubelet's.
pub struct RuntimeConfig;

#[async_trait]
impl Check for RuntimeConfig {
    fn id(&self) -> &'static str {
        "kubeadm.runtime-config"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let spec = &node::of(cx)?.spec;
        let file = spec.file(CONTAINERD_CONFIG).ok_or(NotRun::DoesNotApply)?;
        let fault = |problem: &str| Finding::fault_at(Layer::Files, Path::new(CONTAINERD_CONFIG), problem);
        let config: Value = match toml::from_str(&file.text()) {
            Ok(config) => config,
            Err(error) => {
                let problem = format!("is not valid TOML: {}", error.message());
                return Ok(vec![fault(&problem).fix(format!("correct it, or copy it from another node, {RESTART}"))]);
            }
        };
        let mut disabled = config["disabled_plugins"].as_array().into_iter().flatten();
        if disabled.any(|plugin| plugin == "cri" || plugin == "io.containerd.grpc.v1.cri") {
            let fault = fault("turns off the CRI plugin, which the kubelet needs");
            return Ok(vec![fault.fix(format!("remove cri from disabled_plugins, {RESTART}"))]);
        }
        // containerd 2 tells the kubelet its driver, and a file that is imported may set it.
        let options = &config["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"]["runc"]["options"];
        let (Some(uses_systemd), true) = (options["SystemdCgroup"].as_bool(), config["version"] == 2) else {
            return Ok(Vec::new());
        };
        let kubelets = spec.kubelet.setting("cgroup-driver", "cgroupDriver").unwrap_or("cgroupfs".into());
        if uses_systemd == (kubelets == "systemd") {
            return Ok(Vec::new());
        }
        let problem = format!(
            "has SystemdCgroup = {uses_systemd}, but the kubelet's cgroup driver is {kubelets}, so pods may keep \
             restarting"
        );
        let warning = Finding::warning(Layer::Files, CONTAINERD_CONFIG, problem);
        Ok(vec![warning.fix(format!("set SystemdCgroup = {}, {RESTART}", !uses_systemd))])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compat::kubeadm::testing::TestCluster;

    async fn problem_of(config: &str) -> String {
        let mut machine = TestCluster::new().worker();
        machine.write(CONTAINERD_CONFIG, config);
        machine.read_kubeadm_node();
        machine.findings(RuntimeConfig).await.pop().map(|finding| finding.problem).unwrap_or_default()
    }

    #[tokio::test]
    async fn the_three_usual_mistakes_are_told_apart() {
        let driver =
            "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc.options]\nSystemdCgroup = ";
        assert_eq!(problem_of(&format!("{driver}false")).await, "");
        assert!(problem_of(&format!("{driver}true")).await.contains("the kubelet's cgroup driver is cgroupfs"));
        assert!(problem_of("disabled_plugins = ['cri']").await.contains("CRI plugin"));
        assert!(problem_of("[broken").await.contains("not valid TOML"));
    }
}
