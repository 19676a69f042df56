//! Whether the kubelet has its serving certificate, without which logs and `exec` fail.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::Value;

use super::approval::SERVING_REQUESTS;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, SetAside, ask};
use crate::component::control_plane::access;
use crate::component::discovery::published::Published;
use crate::component::kubelet::login::user_name;
use crate::component::kubelet::unit::KUBELET;
use crate::engine::context::Context;
use crate::engine::options::Direction;
use crate::error::{Error, Result};
use crate::resource::wait::Probe;
use crate::spec::KubeletCertificates;
use crate::spec::node::Node;
use crate::sys::root::Root;
use crate::x509::Certificate;

const PROBLEM: &str = "has no serving certificate, so logs and exec fail";

/// The file in which the kubelet keeps it, with its key.
fn file(node: &Node) -> PathBuf {
    Path::new(node.spec.kubelet.flags.value("cert-dir").unwrap_or("/var/lib/kubelet/pki"))
        .join("kubelet-server-current.pem")
}

/// Whether the kubelet holds one that is valid, and is for the address that its config names.
fn is_held(root: &Root, node: &Node) -> bool {
    let held = root.text(file(node)).unwrap_or_default();
    let address = node.spec.node.ip.map(|address| address.to_string());
    let is_usable = |certificate: &Certificate| {
        !certificate.has_expired()
            && certificate.is_issued_by(&node.ca)
            && address.is_none_or(|own| certificate.covers(&own))
    };
    Certificate::all_in(&held).first().is_some_and(is_usable)
}

/// What has become of the node's newest request.
#[derive(Debug, PartialEq)]
enum Fate {
    /// Nobody has judged the request of this name.
    Pending(String),
    /// It was denied, or refused by the signer, for this reason.
    Denied(String),
    Unknown,
}

impl Fate {
    async fn ask(root: &Root, node: &Node) -> Result<Self> {
        Ok(Self::of(&access::api(node).connect(root)?.object(SERVING_REQUESTS).await?, &node.name))
    }

    fn of(list: &Value, node: &str) -> Self {
        let user = user_name(node);
        let own = list["items"].as_array().into_iter().flatten().filter(|request| request["spec"]["username"] == *user);
        let Some(newest) = own.max_by_key(|request| request["metadata"]["creationTimestamp"].as_str()) else {
            return Self::Unknown;
        };
        let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
        // The signer's failure follows the approval.
        let conditions = newest["status"]["conditions"].as_array();
        let verdict = conditions.and_then(|conditions| conditions.last()).unwrap_or(&Value::Null);
        match verdict["type"].as_str() {
            None => Self::Pending(text(&newest["metadata"]["name"])),
            Some("Denied" | "Failed") => Self::Denied(text(&verdict["message"])),
            Some(_) => Self::Unknown,
        }
    }
}

/// A probe that passes once the kubelet has it.
pub struct IsSigned(pub Node);

#[async_trait]
impl Probe for IsSigned {
    async fn look(&self, cx: &Context) -> Result<()> {
        if is_held(&cx.root, &self.0) || access::api(&self.0).is_wait_dropped(&cx.root) {
            return Ok(());
        }
        let fate = Fate::ask(&cx.root, &self.0).await;
        // An undo needs no network. The proof of the agent's registration warns that the API server is out of reach.
        if fate.is_err() && !self.0.is_master() && cx.shared.options.direction == Direction::Undo {
            return Ok(());
        }
        let detail = match fate? {
            Fate::Pending(request) => format!("no master has approved its CSR {request}"),
            Fate::Denied(reason) => format!("its request was denied: {reason}"),
            Fate::Unknown => "the cluster has not signed one yet".into(),
        };
        Err(Error::new(format!("the kubelet has no serving certificate: {detail}"))
            .remedy("Check that the masters have `cluster.kubeletCertificates` too, and run `nodeboot doctor` on them.")
            .transient())
    }
}

/// Check `kubelet.serving-certificate`: A serving certificate that the kubelet is still waiting for, that is corrupt,
/// or that is self-signed in a cluster that verifies kubelet certificates.
pub struct ServingCertificate;

#[async_trait]
impl Check for ServingCertificate {
    fn id(&self) -> &'static str {
        "kubelet.serving-certificate"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        if !node.spec.kubelet.asks_for_serving_certificate() {
            return own_certificate(cx, node).await;
        }
        if is_held(&cx.root, node) {
            return Ok(Vec::new());
        }
        let file = file(node);
        if cx.root.text(&file).is_some_and(|held| Certificate::all_in(&held).is_empty()) {
            let fault =
                Finding::fault_at(Layer::Files, &file, "holds no certificate, and the kubelet cannot start with it");
            return Ok(vec![fault.cure(Cure::treat(SetAside { files: vec![file], stops: Some(KUBELET) }))]);
        }
        Ok(vec![match ask(Fate::ask(&cx.root, node)).await.unwrap_or(Fate::Unknown) {
            Fate::Pending(request) => {
                let approver = if node.spec.has_signed_kubelets() { "nodeboot doctor, or " } else { "" };
                Finding::fault(Layer::Cluster, "kubelet", format!("{PROBLEM}; its request is pending"))
                    .fix(format!("on a master, run {approver}kubectl certificate approve {request}"))
            }
            Fate::Denied(reason) => {
                Finding::fault(Layer::Cluster, "kubelet", format!("{PROBLEM}; its request was denied: {reason}")).fix(
                    "give the node a name and an address that nothing else uses, or apply the current list of \
                     masters on each master",
                )
            }
            Fate::Unknown => Finding::fault(Layer::Cluster, "kubelet", PROBLEM)
                .symptom("run kubectl get csr on a master, and check that this node's CSR is approved and issued"),
        }])
    }
}

async fn own_certificate(cx: &CheckContext, node: &Node) -> Outcome {
    if !node.spec.is_built_in() || !access::registers(node) {
        return Err(NotRun::DoesNotApply);
    }
    let published = ask(async { Published::ask(&access::api(node).connect(&cx.root)?).await }).await?;
    if published.and_then(|published| published.signing()) != Some(KubeletCertificates::Verified) {
        return Ok(Vec::new());
    }
    let problem = "uses a self-signed serving certificate, which the API server does not accept, so logs and exec fail";
    Ok(vec![
        Finding::fault(Layer::ControlPlane, "kubelet", problem)
            .fix("nodeboot apply --set cluster.kubeletCertificates=verified"),
    ])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_nodes_newest_request_counts() {
        let request = |node: &str, time: &str, conditions: Value| {
            let metadata = json!({"name": format!("csr-{time}"), "creationTimestamp": time});
            json!({"metadata": metadata, "spec": {"username": format!("system:node:{node}")}, "status": {"conditions": conditions}})
        };
        let denied = json!([{"type": "Denied", "message": "no"}]);
        let list = json!({"items": [request("a", "2", json!([])), request("a", "1", denied.clone()), request("b", "3", denied)]});
        let fates = ["a", "b", "c"].map(|node| Fate::of(&list, node));
        assert_eq!(fates, [Fate::Pending("csr-2".into()), Fate::Denied("no".into()), Fate::Unknown]);

        let failed = json!([{"type": "Approved"}, {"type": "Failed", "message": "bad usage"}]);
        assert_eq!(Fate::of(&json!({"items": [request("a", "1", failed)]}), "a"), Fate::Denied("bad usage".into()));
    }
}
