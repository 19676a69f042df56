//! `doctor`'s check of the places in `/run` where the runtime and iptables make their sockets and locks.

use std::path::PathBuf;

use async_trait::async_trait;

use super::client::RuntimeAccess;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Outcome, SetAside};
use crate::spec::RuntimeName;
use crate::spec::node::Node;

pub const DOCKER_SOCKET: &str = "/run/docker.sock";
const IPTABLES_LOCK: &str = "/run/xtables.lock";

/// Check `runtime.socket-places`: A directory at the path of the runtime's socket or of the iptables lock file.
///
/// The runtime makes one for a pod that mounts the path while nothing is there.
pub struct SocketPlaces;

/// Docker's socket is not among them on a node of containerd, where pods often leave such a directory to no harm.
fn places(node: &Node) -> Vec<PathBuf> {
    let mut places = vec![PathBuf::from(IPTABLES_LOCK)];
    if node.spec.runtime.name == RuntimeName::Docker {
        places.push(DOCKER_SOCKET.into());
    }
    if let RuntimeAccess::Cri(socket) = RuntimeAccess::of(node) {
        // containerd's shims call it on a second socket.
        let for_shims = format!("{}.ttrpc", socket.display());
        places.extend([socket, for_shims.into()]);
    }
    places
}

#[async_trait]
impl Check for SocketPlaces {
    fn id(&self) -> &'static str {
        "runtime.socket-places"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let mut findings = Vec::new();
        for place in places(cx.node()?) {
            if cx.root.join(&place).is_dir() {
                let problem =
                    "is a directory instead of a socket or lock file; a pod's hostPath volume may have created it";
                let cure = Cure::treat(SetAside { files: vec![place.clone()], stops: None });
                findings.push(Finding::fault_at(Layer::Files, &place, problem).cure(cure));
            }
        }
        Ok(findings)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::component::check::fixture::TestNode;

    async fn found(settings: Value) -> Vec<String> {
        let machine = TestNode::agent(settings);
        machine.write(IPTABLES_LOCK, "");
        for directory in [DOCKER_SOCKET, "/run/containerd/containerd.sock", "/run/other.sock.ttrpc"] {
            machine.write(format!("{directory}/file"), "");
        }
        machine.findings(SocketPlaces).await.into_iter().map(|finding| finding.subject).collect()
    }

    #[tokio::test]
    async fn only_a_directory_at_a_socket_of_this_nodes_runtime_is_a_fault() {
        assert_eq!(found(json!({})).await, ["/run/containerd/containerd.sock"]);
        let elsewhere = json!({"kubelet": {"flags": {"container-runtime-endpoint": "unix:///run/other.sock"}}});
        assert_eq!(found(elsewhere).await, ["/run/other.sock.ttrpc"]);
        let docker = json!({"kubernetes": {"version": "1.17.0"}, "runtime": {"name": "docker"}});
        assert_eq!(found(docker).await, [DOCKER_SOCKET]);
    }
}
