//! `doctor`'s check of the container runtime.

use async_trait::async_trait;

use super::client::RuntimeAccess;
use super::store::ctr;
use crate::component::check::{Check, CheckContext, Layer, Outcome, unit};
use crate::spec::{RuntimeName, paths};
use crate::sys::process::Command;

/// Check `runtime.service`: A container runtime that is not running, or whose CRI is not ready.
pub struct RuntimeService;

/// The runtime that the config names, or else the one that the kubelet seems to use.
fn runtime_in_use(cx: &CheckContext) -> RuntimeName {
    if let Some(node) = &cx.node {
        return node.spec.runtime.name;
    }
    let uses_containerd = cx.root.text(paths::KUBELET_DEFAULTS).is_some_and(|flags| flags.contains("containerd.sock"));
    if cx.root.exists("/usr/bin/dockerd") && !uses_containerd { RuntimeName::Docker } else { RuntimeName::Containerd }
}

#[async_trait]
impl Check for RuntimeService {
    fn id(&self) -> &'static str {
        "runtime.service"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let runtime = runtime_in_use(cx);
        let command = match runtime {
            RuntimeName::Docker => Command::new("docker").arg("ps"),
            RuntimeName::Containerd => ctr().arg("version"),
        };
        let question = async {
            match &cx.node {
                // containerd answers its own client even if its CRI plugin has not loaded.
                Some(node) => RuntimeAccess::of(node).client(&cx.root, &cx.system).status().await.map(drop),
                None => cx.system.run(&command).await.map(drop),
            }
        };
        let name = cx.node.as_ref().map_or(runtime.unit(), |node| node.spec.runtime.unit());
        Ok(unit::examine(&cx.system, Layer::Runtime, name, question).await)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::Cure;
    use crate::component::check::fixture::TestNode;

    #[test]
    fn without_a_config_an_installed_docker_counts_unless_the_kubelet_names_containerd() {
        let machine = TestNode::unknown();
        assert_eq!(runtime_in_use(&machine.cx), RuntimeName::Containerd);
        machine.write("/usr/bin/dockerd", "");
        assert_eq!(runtime_in_use(&machine.cx), RuntimeName::Docker);
        machine.write(paths::KUBELET_DEFAULTS, "--container-runtime-endpoint=unix:///run/containerd/containerd.sock");
        assert_eq!(runtime_in_use(&machine.cx), RuntimeName::Containerd);
    }

    #[tokio::test]
    async fn the_configs_runtime_is_restarted_if_it_runs_but_its_client_fails() {
        let machine = TestNode::agent(json!({"kubernetes": {"version": "1.17.0"}, "runtime": {"name": "docker"}}));
        machine.fakes.systemd.add_running("docker.service");
        assert!(machine.findings(RuntimeService).await.is_empty());
        machine.fakes.programs.fails("docker ps", 1, "cannot connect");
        assert_eq!(machine.findings(RuntimeService).await[0].cure, Some(Cure::Restart("docker.service")));
    }
}
