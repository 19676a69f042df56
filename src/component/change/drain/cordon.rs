//! nodeboot's own cordon, told apart from an operator's.

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::component::control_plane::client::{Api, Server};
use crate::engine::context::Context;
use crate::error::Result;
use crate::retry::backoff::Backoff;
use crate::sys::root::Root;
use crate::sys::store::state;

/// It is set and removed in the same request as the cordon, so it shows whose that is even after a kill.
const ANNOTATION: &str = "nodeboot/cordoned";

/// Says that the node may have a cordon of ours, so that a run without one asks the API server nothing.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CordonNote {
    /// The name that the node had then, if that is known.
    node: Option<String>,
    /// Its pods have left.
    is_drained: bool,
}

impl CordonNote {
    /// Its name in the state directory.
    pub const FILE: &str = "cordon.json";

    fn load(root: &Root) -> Self {
        state::load_usable(root, Self::FILE).ok().flatten().unwrap_or_default()
    }
}

/// This node's entry in the cluster, and the way to it.
#[derive(Clone)]
pub struct Cordon {
    pub api: Api,
    pub node: String,
}

fn is_ours(node: &Value) -> bool {
    node["metadata"]["annotations"][ANNOTATION].is_string()
}

/// Sets or lifts our cordon, unless the node has changed since it was read as `node`.
async fn patch(server: &Server, name: &str, node: &Value, is_cordoned: bool) -> Result<()> {
    let patch = json!({
        "metadata": {
            "resourceVersion": node["metadata"]["resourceVersion"],
            "annotations": {ANNOTATION: is_cordoned.then_some("true")},
        },
        "spec": {"unschedulable": is_cordoned.then_some(true)},
    });
    server.request(Method::PATCH, &format!("/api/v1/nodes/{name}"), Some(&patch)).await?.object().map(drop)
}

impl Cordon {
    /// Whether a run has left a cordon of ours to be lifted.
    pub fn is_noted(root: &Root) -> bool {
        root.exists(state::path(CordonNote::FILE))
    }

    /// Cordons the node, unless it is cordoned already or has not registered.
    pub async fn set(&self, server: &Server, cx: &Context) -> Result<()> {
        let Some(node) = server.node_object(&self.node).await? else { return Ok(()) };
        if node["spec"]["unschedulable"] != true {
            self.note(cx, false).await?;
            patch(server, &self.node, &node, true).await
        } else if is_ours(&node) {
            self.note(cx, false).await
        } else {
            cx.reporter
                .warn(format!("node {} was already cordoned, so it will stay cordoned after this change", self.node));
            Ok(())
        }
    }

    /// Notes that the node is empty, if its cordon is ours.
    pub async fn note_drained(&self, cx: &Context) -> Result<()> {
        if Self::is_noted(&cx.root) { self.note(cx, true).await } else { Ok(()) }
    }

    async fn note(&self, cx: &Context, is_drained: bool) -> Result<()> {
        let note = CordonNote { node: Some(self.node.clone()), is_drained };
        cx.write(|| state::save(&cx.root, CordonNote::FILE, &note)).await
    }

    /// Whether this run is to drain the node.
    ///
    /// One that takes up a change on a drained node need not if the API server is down, which may be the change's doing.
    pub async fn is_drain_due(&self, cx: &Context) -> Result<bool> {
        if !cx.shared.options.drains {
            return Ok(false);
        }
        Ok(!CordonNote::load(&cx.root).is_drained || self.api.connect(&cx.root)?.node_object(&self.node).await.is_ok())
    }

    /// Lifts our cordon. If that fails it warns and keeps the note, for it is no reason to undo a change.
    pub async fn lift(&self, cx: &Context, backoff: Backoff) -> Result<()> {
        let name = &CordonNote::load(&cx.root).node.unwrap_or_else(|| self.node.clone());
        let attempt = || async {
            let server = self.api.connect(&cx.root)?;
            match server.node_object(name).await? {
                Some(node) if is_ours(&node) => patch(&server, name, &node, false).await,
                _ => Ok(()),
            }
        };
        if let Err(error) = cx.reporter.retry(backoff, attempt).await {
            let advice = format!("the next run will try again, or you can run `kubectl uncordon {name}`");
            cx.reporter.warn(format!("node {name} is still cordoned ({error}); {advice}"));
            return Ok(());
        }
        cx.write(|| cx.root.remove(&state::path(CordonNote::FILE))).await
    }
}
