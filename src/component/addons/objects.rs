//! `doctor`'s check that the built-in add-ons are still in the cluster, and its cure.

use std::fmt;

use async_trait::async_trait;
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{apply, built_in, steps};
use crate::cloud;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, Treatment, ask};
use crate::component::control_plane::access;
use crate::component::control_plane::client::{KUBE_SYSTEM, Server};
use crate::engine::context::Context;
use crate::error::{Error, Result, ResultExt};
use crate::facts::Facts;
use crate::retry::backoff::Backoff;
use crate::spec::{Addon, Capability, yaml};
use crate::sys::process::Command;

/// The add-ons that nodes and pods need. The others grant rights, and deleting them is how those are revoked.
const NEEDED: [&str; 4] = ["kube-proxy", "coredns", "node-routes", "cloud-node-manager"];

/// Check `addons.objects`: On a master: deleted objects of kube-proxy, CoreDNS, the cloud node manager, or the RBAC
/// rules that let nodes list each other.
///
/// One that has been edited is the operator's.
pub struct AddonObjects;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An object as kubectl names it.
fn label(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]).to_lowercase(), text(&object["metadata"]["name"]))
}

/// An object's path in the API. Each kind in the built-in add-ons has a regular plural.
fn path(object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let group = if version.contains('/') { "apis" } else { "api" };
    let namespace =
        object["metadata"]["namespace"].as_str().map(|name| format!("namespaces/{name}/")).unwrap_or_default();
    format!(
        "/{group}/{version}/{namespace}{}s/{}",
        text(&object["kind"]).to_lowercase(),
        text(&object["metadata"]["name"])
    )
}

async fn missing(server: &Server, objects: &[Value]) -> Result<Vec<Value>> {
    let mut requests = JoinSet::new();
    for (index, object) in objects.iter().enumerate() {
        let (server, path) = (server.clone(), path(object));
        requests.spawn(async move { (index, server.request(Method::GET, &path, None).await) });
    }
    let mut replies = requests.join_all().await;
    replies.sort_by_key(|(index, _)| *index);
    let mut missing = Vec::new();
    for (index, reply) in replies {
        let reply = reply?;
        if reply.status == StatusCode::NOT_FOUND {
            missing.push(objects[index].clone());
        } else {
            reply.object()?;
        }
    }
    Ok(missing)
}

#[async_trait]
impl Check for AddonObjects {
    fn id(&self) -> &'static str {
        "addons.objects"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        if !node.is_master() || !node.has(Capability::BuiltInAddons) {
            return Err(NotRun::DoesNotApply);
        }
        let facts = Facts::gather(&cx.root);
        let manifests = built_in::manifests(node, &cloud::node::integration(&node.spec, &facts), &facts)?;
        let server = access::api(node).connect(&cx.root)?;
        let namespace = ask(server.object(KUBE_SYSTEM)).await?;
        let kubectl = steps::kubectl(&facts, node);
        let mut findings = Vec::new();
        for name in NEEDED {
            let Some(manifest) = manifests.get(name) else { continue };
            // One that has yet to be applied is drift.
            let is_applied = namespace["metadata"]["annotations"][apply::annotation(&node.name, name)].is_string();
            if !is_applied || matches!(node.spec.addons.get(name), Some(Addon::Manifest(_))) {
                continue;
            }
            let objects = yaml::documents(manifest).with_context(|| format!("the add-on {name}"))?;
            let missing = ask(missing(&server, &objects)).await?;
            if missing.is_empty() {
                continue;
            }
            let cure = Restore::new(&kubectl, apply::from_stdin(&kubectl, &node.version), &objects, missing);
            let problem = format!("has been deleted from the cluster: {}", cure.labels());
            findings
                .push(Finding::fault(Layer::ControlPlane, format!("add-on {name}"), problem).cure(Cure::treat(cure)));
        }
        Ok(findings)
    }
}

/// Makes the deleted objects again, and touches no other.
struct Restore {
    kubectl: Command,
    apply: Command,
    missing: Vec<Value>,
    /// The workload whose pods hold tokens of a ServiceAccount that is gone. A new one does not honour them.
    restarts: Option<String>,
}

impl Restore {
    fn new(kubectl: &Command, apply: Command, objects: &[Value], missing: Vec<Value>) -> Self {
        let has_lost_account = missing.iter().any(|object| object["kind"] == "ServiceAccount");
        let workload =
            objects.iter().find(|object| object["spec"]["template"].is_object() && !missing.contains(object));
        Self { kubectl: kubectl.clone(), apply, restarts: workload.filter(|_| has_lost_account).map(label), missing }
    }

    fn labels(&self) -> String {
        self.missing.iter().map(label).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Debug for Restore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary())
    }
}

#[async_trait]
impl Treatment for Restore {
    fn summary(&self) -> String {
        match &self.restarts {
            Some(workload) => format!("create {}, and restart the pods of {workload}", self.labels()),
            None => format!("create {}", self.labels()),
        }
    }

    fn ends_pods(&self) -> bool {
        self.restarts.is_some()
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": self.missing});
        let mut commands = vec![self.apply.clone().stdin(list.to_string())];
        if let Some(workload) = &self.restarts {
            commands.push(self.kubectl.clone().args(["--namespace=kube-system", "rollout", "restart", workload]));
        }
        for command in &commands {
            cx.reporter
                .retry(Backoff::STEADY.attempts(5), || cx.system.attempt(command))
                .await
                .map_err(Error::permanent)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::golden::support::http::{self, Reply};

    const ACCOUNT: &str = "/api/v1/namespaces/kube-system/serviceaccounts/kube-proxy";
    const BINDING: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/nodeboot:kube-proxy";
    const DAEMON_SET: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";

    /// A master that has applied kube-proxy alone, of which these objects are left.
    fn master(server: &http::Server, left: &[&str]) -> TestNode {
        let namespace = json!({"metadata": {"annotations": {"node-0.nodeboot/kube-proxy": "digest"}}});
        server.serve("/api/v1/namespaces/kube-system", Reply::json(&namespace));
        for path in [ACCOUNT, BINDING, DAEMON_SET] {
            server.serve(path, if left.contains(&path) { Reply::json(&json!({})) } else { Reply::status(404) });
        }
        let mut machine = TestNode::master(1, server);
        machine.node().server = server.url("");
        machine
    }

    #[tokio::test]
    async fn only_what_was_applied_and_is_gone_is_made_again() {
        let server = http::Server::start();
        assert!(master(&server, &[ACCOUNT, BINDING, DAEMON_SET]).findings(AddonObjects).await.is_empty());
        let findings = master(&server, &[ACCOUNT, BINDING]).findings(AddonObjects).await;
        assert_eq!(told(&findings), ["add-on kube-proxy: has been deleted from the cluster: daemonset/kube-proxy"]);
    }

    #[tokio::test]
    async fn pods_are_restarted_only_if_they_outlived_their_account() {
        let server = http::Server::start();
        for (left, ends_pods) in [(&[BINDING, DAEMON_SET][..], true), (&[ACCOUNT, DAEMON_SET], false), (&[], false)] {
            let findings = master(&server, left).findings(AddonObjects).await;
            let Some(Cure::Treat(cure)) = &findings[0].cure else { panic!("{findings:?}") };
            assert_eq!(cure.ends_pods(), ends_pods, "{left:?}");
        }
    }

    #[tokio::test]
    async fn one_that_the_config_turns_off_is_not_missed() {
        let server = http::Server::start();
        let mut machine = master(&server, &[]);
        machine.node().spec.addons.insert("kube-proxy".into(), Addon::Switch(false));
        assert!(machine.findings(AddonObjects).await.is_empty());
    }
}
