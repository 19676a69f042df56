//! `doctor`'s checks of the kubelet's login: its files, and what the API server makes of it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};

use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, NotRun, Observation, Outcome};
use crate::component::check::{SetAside, Treatment, ask};
use crate::component::control_plane::client::Server;
use crate::component::kubelet::login::{self, PairTrouble, earlier_pair};
use crate::component::kubelet::unit::KUBELET;
use crate::engine::context::Context;
use crate::error::Result;
use crate::fetch::http::HttpConfig;
use crate::spec::node::Node;
use crate::spec::paths::{KUBELET_KUBECONFIG, KUBELET_OWN_PAIR};
use crate::spec::{Client, kubeconfig, yaml};
use crate::sys::root::Root;
use crate::x509::KeyPair;

/// How long the API server has to say whether it knows the token. Silence leaves the cure on offer.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(2);
const NEW_TOKEN: &str = "run nodeboot apply with the masters' cluster.bootstrapToken; if this node already has that \
    token, run nodeboot doctor on a master";

/// Check `kubelet.login`: A missing, corrupt or expired client certificate or kubeconfig, on a kubelet that joined by
/// TLS bootstrapping.
pub struct OwnLogin;

#[async_trait]
impl Check for OwnLogin {
    fn id(&self) -> &'static str {
        "kubelet.login"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        if !login::makes_own_login(&node.spec) {
            return Err(NotRun::DoesNotApply);
        }
        if let Some(trouble) = PairTrouble::of(&cx.root) {
            let fault = Finding::fault_at(Layer::Credentials, KUBELET_OWN_PAIR.as_ref(), trouble.to_string());
            let mut finding = match earlier_pair(&cx.root, node) {
                Some(pair) => fault.cure(Cure::treat(Relink(pair))),
                None => with_new_login(node, fault).await,
            };
            // A kubelet that has never had a certificate is waiting for one, which the other checks may explain.
            if trouble == PairTrouble::Missing && finding.cure.is_some() && !cx.root.exists("/var/lib/kubelet/pods") {
                finding = finding.unless_caused();
                finding.layer = Layer::Kubelet;
            }
            return Ok(vec![finding]);
        }
        let Some(problem) = kubeconfig_problem(&cx.root) else { return Ok(Vec::new()) };
        let fault = Finding::fault_at(Layer::Credentials, KUBELET_KUBECONFIG.as_ref(), problem);
        // Only a kubelet that rotates its certificate looks for one that no kubeconfig names.
        if node.spec.kubelet.setting("rotate-certificates", "rotateCertificates").as_deref() != Some("true") {
            return Ok(vec![with_new_login(node, fault).await]);
        }
        Ok(vec![fault.cure(Cure::treat(SetAside { files: vec![KUBELET_KUBECONFIG.into()], stops: Some(KUBELET) }))])
    }
}

fn kubeconfig_problem(root: &Root) -> Option<&'static str> {
    let Some(text) = root.text(KUBELET_KUBECONFIG) else { return Some("is missing") };
    let document = yaml::parse(&text).unwrap_or_default();
    let user = &document["users"][0]["user"];
    let has = |field: &str| match user[field].as_str() {
        Some(file) => root.exists(Path::new("/var/lib/kubelet").join(file)),
        None => user[format!("{field}-data")].is_string(),
    };
    let is_whole = kubeconfig::endpoint_in(&text).is_some() && document["current-context"].is_string();
    (!is_whole || !has("client-certificate") || !has("client-key"))
        .then_some("is truncated or corrupt, or has no client certificate")
}

fn client(node: &Node, login: HttpConfig) -> Result<Server> {
    Server::new(&node.server, &HttpConfig { roots: vec![node.ca.clone()], ..login })
}

/// The fault with the cure that has the kubelet join anew, unless the API server turns its bootstrap token away.
async fn with_new_login(node: &Node, fault: Observation) -> Finding {
    let spec = &node.spec;
    let token = spec.cluster.token_of(Client::Kubelet).or(spec.cluster.bootstrap_token.as_ref());
    let question = async { client(node, HttpConfig::default())?.accepts_token(token).await };
    if spec.pki.client.is_none() && matches!(tokio::time::timeout(TOKEN_TIMEOUT, question).await, Ok(Ok(false))) {
        let mut finding = fault.fix(NEW_TOKEN);
        finding.problem += &format!(", and {} does not accept the bootstrap token to issue a new one", node.server);
        return finding;
    }
    let files = vec![KUBELET_OWN_PAIR.into(), KUBELET_KUBECONFIG.into()];
    fault.cure(Cure::treat(SetAside { files, stops: Some(KUBELET) }))
}

/// Points the kubelet's link at a certificate that it has kept. This needs no token.
#[derive(Debug)]
struct Relink(PathBuf);

#[async_trait]
impl Treatment for Relink {
    fn summary(&self) -> String {
        format!("link it to {}, and restart {KUBELET}", self.0.display())
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        SetAside { files: vec![KUBELET_OWN_PAIR.into()], stops: Some(KUBELET) }.apply(cx).await?;
        cx.root.symlink(KUBELET_OWN_PAIR.as_ref(), &self.0)
    }
}

/// Check `kubelet.admitted`: An API server that rejects the kubelet's credentials with 401 or 403, with its reason.
pub struct Admitted;

#[async_trait]
impl Check for Admitted {
    fn id(&self) -> &'static str {
        "kubelet.admitted"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let is_own = login::makes_own_login(&node.spec);
        let mut login = HttpConfig::default();
        if is_own {
            login.identity = cx.root.text(KUBELET_OWN_PAIR).and_then(|text| KeyPair::in_bundle(&text));
        } else if node.spec.asks_for_certificate() {
            return Err(NotRun::DoesNotApply);
        } else if node.spec.pki.client.is_some() {
            login.identity.clone_from(&node.spec.pki.client);
        } else {
            login.token = node.spec.cluster.token_of(Client::Kubelet).cloned();
        }
        if login.identity.is_none() && login.token.is_none() {
            return Err(NotRun::Unable("the kubelet has no usable credentials".into()));
        }
        let is_of_other_ca = login.identity.as_ref().is_some_and(|pair| !pair.cert.is_issued_by(&node.ca));
        let server = client(node, login)?;
        let reply = ask(server.request(Method::GET, &format!("/api/v1/nodes/{}", node.name), None)).await?;
        if !reply.is_refusal() {
            return Ok(Vec::new());
        }
        let reason = reply.body["message"].as_str().map(str::to_owned);
        let answer = format!("{} answers {}", node.server, reply.status);
        let finding = if reply.status == StatusCode::UNAUTHORIZED && is_own && is_of_other_ca {
            let problem = format!("was not issued by this cluster's CA: {answer}");
            with_new_login(node, Finding::fault_at(Layer::Credentials, KUBELET_OWN_PAIR.as_ref(), problem)).await
        } else {
            let advice = if reply.status == StatusCode::UNAUTHORIZED {
                "run nodeboot doctor on a master; if the cluster's CA or tokens have changed, run nodeboot apply \
                 --replace-pki on this node with the new ones"
            } else {
                "on a master, check the API server's --authorization-mode and the RBAC roles that the error mentions"
            };
            Finding::fault(Layer::Kubelet, "the kubelet's login", format!("is refused: {answer}"))
                .symptom(advice)
                .or_by_hand(
                    "run nodeboot doctor on a master, and check that this node has that cluster's CA and uses its \
                     own node name",
                )
        };
        Ok(vec![finding.evidence(reason)])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::REPAIR;
    use crate::component::check::fixture::{TestCa, TestNode, told};
    use crate::golden::support::http::{Reply, Server};
    use crate::spec::paths::BOOTSTRAP_KUBECONFIG;

    const NAME: &str = "system:node:node-0";

    fn bundle(pair: &KeyPair) -> String {
        format!("{}{}", pair.cert.pem(), pair.key.expose())
    }

    /// An agent that has joined by a token, which its API server now answers with `status`.
    fn joined(status: u16) -> (TestNode, TestCa, Server) {
        let (ca, server) = (TestCa::new("ca", 3650), Server::start());
        server.serve("/version", Reply::status(status));
        let node = TestNode::agent(json!({
            "cluster": {"ca": ca.pair.cert.pem(), "server": server.url(""), "bootstrapToken": "abcdef.0123456789abcdef"},
            "kubelet": {
                "flags": {"bootstrap-kubeconfig": BOOTSTRAP_KUBECONFIG, "kubeconfig": KUBELET_KUBECONFIG},
                "config": {"rotateCertificates": true},
            },
        }));
        let files = json!({"client-certificate": KUBELET_OWN_PAIR, "client-key": KUBELET_OWN_PAIR});
        let cluster = &node.cx.node().unwrap().spec.cluster;
        node.write(
            KUBELET_KUBECONFIG,
            kubeconfig::document(cluster, &server.url(""), &ca.pair.cert, files).to_string(),
        );
        node.write(KUBELET_OWN_PAIR, bundle(&ca.issue(NAME, 30)));
        node.write("/var/lib/kubelet/pods/1/etc-hosts", "");
        (node, ca, server)
    }

    #[tokio::test]
    async fn repair_is_advised_for_a_bad_certificate_only_while_the_token_holds() {
        for status in [200, 401] {
            let (node, ca, _server) = joined(status);
            assert!(node.findings(OwnLogin).await.is_empty());
            let mixed = KeyPair { key: ca.issue(NAME, 30).key, ..ca.issue(NAME, 30) };
            for (content, problem) in [
                (String::new(), "is truncated or corrupt"),
                (bundle(&ca.issue(NAME, -1)), "expired at"),
                (bundle(&mixed), "does not match"),
            ] {
                node.write(KUBELET_OWN_PAIR, content);
                let finding = node.findings(OwnLogin).await.remove(0);
                assert!(finding.problem.contains(problem), "{}", finding.problem);
                assert_eq!(finding.fix, if status == 200 { REPAIR } else { NEW_TOKEN });
            }
        }
    }

    #[tokio::test]
    async fn a_lost_link_or_kubeconfig_needs_no_token() {
        let (node, ca, _server) = joined(401);
        node.write(KUBELET_KUBECONFIG, "apiVersion: v1\nclusters:\n- clu");
        assert_eq!(node.findings(OwnLogin).await[0].fix, REPAIR);
        node.cx.root.remove(KUBELET_OWN_PAIR.as_ref()).unwrap();
        let kept = "/var/lib/kubelet/pki/kubelet-client-2024-01-01.pem";
        node.write(kept, bundle(&ca.issue(NAME, 30)));
        node.write("/var/lib/kubelet/pki/kubelet-client-2025-01-01.pem", bundle(&ca.issue("system:node:other", 30)));
        assert_eq!(node.findings(OwnLogin).await[0].cure, Some(Cure::treat(Relink(kept.into()))));
    }

    #[tokio::test]
    async fn a_refusal_comes_with_the_servers_reason_and_is_cured_only_for_another_cas_certificate() {
        let (node, _ca, server) = joined(200);
        let answers = |status| server.serve("/api/v1/nodes/node-0", Reply::status(status).body(r#"{"message": "no"}"#));
        answers(404);
        assert!(node.findings(Admitted).await.is_empty());
        for status in [403, 401] {
            answers(status);
            let findings = node.findings(Admitted).await;
            assert!(told(&findings)[0].contains(&format!("answers {status}")));
            assert_eq!((findings[0].evidence.as_deref(), &findings[0].cure), (Some("no"), &None));
        }
        node.write(KUBELET_OWN_PAIR, bundle(&TestCa::new("other", 3650).issue(NAME, 30)));
        assert_eq!(node.findings(Admitted).await[0].fix, REPAIR);
    }
}
