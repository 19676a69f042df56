//! The limit on a node's pods. A kubelet that starts with more pods than it allows ends those that do not fit.

use async_trait::async_trait;

use crate::component::runtime::client::RuntimeAccess;
use crate::engine::context::Context;
use crate::engine::resource::{Resource, Status};
use crate::error::{Error, Result};
use crate::spec::node::Node;

const DEFAULT_MAX_PODS: usize = 110;

/// How many pods the kubelet is told to run at most.
pub fn max_pods(node: &Node) -> usize {
    let given = node.spec.kubelet.setting("max-pods", "maxPods").and_then(|most| most.parse().ok());
    // The kubelet takes 0 in its config file for "not set".
    given.filter(|most| *most > 0).unwrap_or(DEFAULT_MAX_PODS)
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
