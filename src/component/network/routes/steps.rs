//! What a run does about the routes. Keeping them is the work of `nodeboot watch`.

use async_trait::async_trait;

use super::nodes::Nodes;
use super::table;
use crate::builder::Builder;
use crate::cloud::integration::Integration;
use crate::component::control_plane::access::api;
use crate::component::control_plane::client::Api;
use crate::component::network::cni::steps::keeps_own_routes;
use crate::engine::context::Context;
use crate::engine::resource::{Resource, Status};
use crate::engine::step::StepName;
use crate::error::Result;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::service::Service;
use crate::spec::node::Node;
use crate::spec::{WaitFor, paths};

/// The unit that kept the routes in release 1. An input may bring its own.
pub const ROUTES_UNIT: &str = "node-routes.service";

/// Whether `watch` keeps the routes of this node.
pub fn are_watched(node: &Node, cloud: &Integration) -> bool {
    keeps_own_routes(node, cloud) && node.spec.file(paths::unit(ROUTES_UNIT)).is_none()
}

/// Starts the input's own unit, or has a repair set the routes. `watch` waits for the lock, and the repair's proof
/// may need them before that.
pub fn add(plan: &mut Builder<'_>, node: &Node, cloud: &Integration) {
    if !keeps_own_routes(node, cloud) {
        return;
    }
    if !are_watched(node, cloud) {
        plan.start(Phase::Network, Service::new(ROUTES_UNIT).may_exit()).between(Barrier::Proven, Barrier::Tidied);
    } else if plan.facts.is_maintenance && node.wait >= WaitFor::Registered {
        let routes = SetRoutes { api: api(node), node: node.name.clone() };
        plan.add(Phase::Network, StepName::task("routes", "routes to other nodes"), routes)
            .between(Barrier::Proven, Barrier::Tidied)
            .housekeeping();
    }
}

struct SetRoutes {
    api: Api,
    node: String,
}

impl SetRoutes {
    async fn set(&self, cx: &Context) -> Result<()> {
        let nodes = Nodes::list(&self.api.connect(&cx.root)?).await?;
        table::set(&cx.system, &nodes.routes_for(&self.node)).await
    }
}

#[async_trait]
impl Resource for SetRoutes {
    /// A look would cost as much as the work, and `doctor` has no time for a large cluster's list.
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::Unproven("there is a route to each node".into()))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if let Err(error) = self.set(cx).await {
            cx.reporter.warn(format!("could not be set now, so `nodeboot watch` will set them: {error}"));
        }
        Ok(())
    }
}
