//! Whether a node can take more pods. A kubelet that starts with more pods than it allows ends those that do not fit.

use std::path::Path;

use async_trait::async_trait;

use crate::component::runtime::client::RuntimeAccess;
use crate::engine::context::Context;
use crate::engine::resource::{Resource, Status};
use crate::error::{Error, Result};
use crate::spec::node::Node;
use crate::spec::paths;

const DEFAULT_MAX_PODS: usize = 110;

/// How many pods the kubelet is told to run at most.
pub fn max_pods(node: &Node) -> usize {
    let given = node.spec.kubelet.setting("max-pods", "maxPods").and_then(|most| most.parse().ok());
    // The kubelet takes 0 in its config file for "not set".
    given.filter(|most| *most > 0).unwrap_or(DEFAULT_MAX_PODS)
}

/// Whether one more static pod fits. The kubelet would evict a workload to make room, and some may be about to start.
pub fn has_room(running: usize, max_pods: usize) -> bool {
    running + 3 <= max_pods
}

/// Whether the kubelet runs the static pods that are put in the usual directory.
pub fn reads_static_pods(node: &Node) -> bool {
    let directory = node.spec.kubelet.setting("pod-manifest-path", "staticPodPath");
    directory.is_some_and(|directory| Path::new(&directory) == Path::new(paths::MANIFESTS))
}

/// The refusal of a limit below the number of pods that run, unless the node is drained first.
pub struct RoomForPods {
    pub max_pods: usize,
    pub runtime: RuntimeAccess,
}

#[async_trait]
impl Resource for RoomForPods {
    async fn check(&self, cx: &Context) -> Result<Status> {
        // A runtime that is down is another step's concern.
        let running = self.runtime.client(&cx.root, &cx.system).running_pods().await.map_or(0, |pods| pods.len());
        if running <= self.max_pods || cx.shared.options.drains {
            return Ok(Status::Current);
        }
        let cause =
            format!("max-pods is {}, so the kubelet would terminate some of the {running} running pods", self.max_pods);
        Err(Error::input(cause).remedy("Move pods to other nodes first, or add --drain."))
    }

    async fn apply(&self, _: &Context) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::engine::options::RunOptions;

    #[tokio::test]
    async fn a_limit_below_the_running_pods_is_refused_unless_the_node_is_drained() {
        for (max_pods, drains, is_allowed) in [(3, false, true), (2, false, false), (2, true, true)] {
            let machine = Fixture::with_options(RunOptions { drains, ..RunOptions::default() });
            machine.programs.prints("docker ps", "a\nb\nc\n");
            let guard = RoomForPods { max_pods, runtime: RuntimeAccess::Docker };
            assert_eq!(machine.converge(&guard).await.is_ok(), is_allowed, "{max_pods} {drains}");
        }
    }
}
