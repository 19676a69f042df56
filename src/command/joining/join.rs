//! `join`: an agent from a server's address, a token and the hash of the CA. The rest comes from the cluster.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::command::apply::{self, Options};
use crate::command::load::{self, Inputs};
use crate::command::session::{Session, require_root};
use crate::command::{CommandError, saved};
use crate::compat::kubeadm::refuse_takeover;
use crate::component::control_plane::client::{CLUSTER_INFO, NodeStatus, Server};
use crate::component::discovery::cluster_info::{ClusterInfo, NEW_TOKEN, Proven};
use crate::component::discovery::kubeadm::{self, AgentSettings, KubeadmConfigs};
use crate::component::discovery::published::Published;
use crate::component::discovery::token::Token;
use crate::engine::Observer;
use crate::engine::record::Record;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::facts;
use crate::fetch::http::HttpConfig;
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::secret::Url;
use crate::spec::document;
use crate::sys::root::Root;

/// The wait for a server that does not answer. A master may still be starting.
const SERVER: Backoff = Backoff::STEADY.timeout(Duration::from_secs(300));
/// The wait for what a server that answers has yet to publish.
const PUBLICATION: Backoff = Backoff::STEADY.timeout(Duration::from_secs(20));
const ENABLE_DISCOVERY: &str =
    "Set `cluster.discovery: true` in every master's config, and run `nodeboot apply` on each.";

/// The words of the command line that name the cluster. They are not read yet, for clap's errors would quote them.
pub struct Request {
    /// `HOST:PORT`, or a URL.
    pub server: String,
    /// The token that has signed `cluster-info`.
    pub discovery_token: String,
    /// The token with which the machine logs in, if it may be another.
    pub login_token: Option<String>,
    /// The hashes of which the CA must have one.
    pub pins: Vec<String>,
    /// The runtime that kubeadm was to use.
    pub cri_socket: Option<String>,
    /// kubeadm was to pass over some of its checks.
    pub ignores_preflight_errors: bool,
}

/// Makes this machine an agent of that cluster. `inputs` has the settings that are laid over the cluster's.
pub async fn join(
    request: Request,
    mut inputs: Inputs,
    mut options: Options,
    observer: Arc<dyn Observer>,
) -> Result<Record, CommandError> {
    let server = server_url(request.server.trim())?;
    let discovery_token = Token::parse(&request.discovery_token)?;
    let token = Token::parse(request.login_token.as_ref().unwrap_or(&request.discovery_token))?;
    let pins = pins(&request.pins)?;
    if request.cri_socket.is_some_and(|socket| !kubeadm::is_containerd(socket.trim())) {
        let error = Error::input("--cri-socket can only be unix:///run/containerd/containerd.sock");
        return Err(error.remedy("nodeboot sets up containerd itself. Omit the flag.").into());
    }
    require_root()?;
    refuse_takeover(&Root::system())?;
    if request.ignores_preflight_errors {
        observer.warned("--ignore-preflight-errors has no effect, because nodeboot runs its own checks, not kubeadm's");
    }
    let mut session = Session::read_only(options.deadline, observer.clone())?;
    let own = inputs.settings_alone();
    let name = own.node_name(&inputs.hostname.clone().unwrap_or_else(facts::hostname));
    let name = inputs.hostname.as_ref().map_or(name, |given| given.to_lowercase());
    let root = session.root.clone();

    let learn = async |reporter: &Reporter| {
        let (cluster, tls) = discover(&server, &discovery_token, &pins, reporter).await?;
        let client = Server::new(&server, &HttpConfig { token: Some(token.whole()), ..tls })?;
        if !has_joined_as(&root, &name, &cluster)? {
            reporter.retry(PUBLICATION, || require_free_name(&client, &name)).await?;
        }
        let published = reporter.retry(PUBLICATION, || settings_of(&client, &root, reporter)).await?;
        Ok((cluster, published))
    };
    let learned = session.run_with_deadline("discovery", learn).await;
    let (cluster, Published { mut settings, cloud }) = learned.map_err(|mut error| {
        error
            .remedy
            .get_or_insert("Check the API server's address and port, and that this machine can reach it.".into());
        error.or_code(ExitCode::KubernetesRunning)
    })?;
    if cloud.is_some() && own.azure.is_none() {
        return Err(Error::input(
            "the cluster runs on Azure, and does not publish its Azure credentials to joining nodes",
        )
        .remedy("Pass --config with a file that contains this agent's `azure` section.")
        .into());
    }
    let access = json!({"server": cluster.server, "ca": cluster.ca.pem(), "bootstrapToken": token.whole().expose()});
    document::overlay(&mut settings, json!({"cluster": access}));
    inputs.earlier = Some(settings);
    options.deadline = session.time_left();
    drop(session);
    Box::pin(apply::apply(inputs, options, observer)).await
}

/// What nodeboot's masters publish, or else the same from kubeadm's ConfigMaps.
async fn settings_of(client: &Server, root: &Root, reporter: &Reporter) -> Result<Published> {
    if let Some(published) = Published::ask(client).await? {
        return Ok(published);
    }
    let Some(configs) = KubeadmConfigs::ask(client).await? else {
        let remedy =
            format!("{ENABLE_DISCOVERY} If kubeadm built the cluster, use a token that has kubeadm's default groups.");
        return Err(Error::input("the cluster publishes no settings for its agents").remedy(remedy).transient());
    };
    let AgentSettings { settings, warnings } = configs.for_agent(root);
    for warning in warnings {
        reporter.warn(warning);
    }
    Ok(Published { settings, cloud: None })
}

fn server_url(text: &str) -> Result<String> {
    let whole = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    match whole.parse::<Url>() {
        Ok(url)
            if url.expose().scheme() == "https" && url.expose().path() == "/" && url.basic_credentials().is_none() =>
        {
            Ok(whole)
        }
        _ => Err(Error::input("the server must be HOST:PORT, or https://HOST:PORT")),
    }
}

fn pins(texts: &[String]) -> Result<Vec<String>> {
    if texts.is_empty() {
        return Err(Error::input("--discovery-token-ca-cert-hash is required").remedy(NEW_TOKEN));
    }
    texts.iter().map(|text| pin(text)).collect()
}

fn pin(text: &str) -> Result<String> {
    let pin = text.trim().to_lowercase();
    if pin.strip_prefix("sha256:").is_some_and(|digits| hex::decode(digits).is_ok_and(|bytes| bytes.len() == 32)) {
        return Ok(pin);
    }
    Err(Error::input("--discovery-token-ca-cert-hash must be `sha256:` followed by 64 hexadecimal digits")
        .remedy(NEW_TOKEN))
}

/// Learns the cluster's CA, and returns the settings of a client that trusts it. The token is not sent.
async fn discover(server: &str, token: &Token, pins: &[String], reporter: &Reporter) -> Result<(Proven, HttpConfig)> {
    let stranger = Server::unverified(server)?;
    let ask = || async {
        let reply = reporter
            .retry(SERVER, || stranger.request(Method::GET, CLUSTER_INFO, None))
            .await
            .map_err(Error::permanent)?;
        if reply.is_refusal() || reply.status == StatusCode::NOT_FOUND {
            let error = Error::input(format!(
                "{server} does not publish the cluster-info ConfigMap (HTTP {})",
                reply.status.as_u16()
            ));
            return Err(error.remedy(ENABLE_DISCOVERY).transient());
        }
        let info = ClusterInfo(reply.object()?);
        info.prove(token, pins).map(|cluster| (info, cluster))
    };
    let (info, cluster) = reporter.retry(PUBLICATION, ask).await?;

    let tls = HttpConfig { roots: vec![cluster.ca.clone()], ..HttpConfig::default() };
    let verified = Server::new(server, &tls)?;
    let again = ClusterInfo(reporter.retry(PUBLICATION.attempts(3), || verified.object(CLUSTER_INFO)).await?);
    if again.text() != info.text() {
        return Err(Error::new(format!("{server} returned two different versions of the cluster-info ConfigMap")));
    }
    Ok((cluster, tls))
}

/// Whether this machine is that node of that cluster already, so that the command may be run again.
fn has_joined_as(root: &Root, name: &str, cluster: &Proven) -> Result<bool> {
    if !saved::exists(root) {
        return Ok(false);
    }
    let Ok((node, _)) = load::saved_node_alone(root) else { return Ok(false) };
    if node.is_master() {
        return Err(
            Error::input("this machine is a master").remedy("To join it as an agent, run `nodeboot reset` first.")
        );
    }
    Ok(node.name == name && node.ca.has_key_of(&cluster.ca))
}

/// Fails if a node of this name is at work, for this machine would take over its pods and their secrets.
async fn require_free_name(client: &Server, name: &str) -> Result<()> {
    let reply = client.request(Method::GET, &format!("/api/v1/nodes/{name}"), None).await?;
    match reply.status {
        StatusCode::NOT_FOUND => Ok(()),
        StatusCode::UNAUTHORIZED => {
            Err(Error::input("the cluster rejected the token: it has expired, or was deleted").remedy(NEW_TOKEN))
        }
        // The rights of a new cluster's tokens may come a moment after cluster-info.
        StatusCode::FORBIDDEN => reply.object().map(drop).map_err(|error| error.remedy(NEW_TOKEN).transient()),
        _ => require_absent_agent(name, &reply.object()?),
    }
}

fn require_absent_agent(name: &str, node: &Value) -> Result<()> {
    let labels = &node["metadata"]["labels"];
    let state = if NodeStatus::of(node).not_ready.is_none() {
        "it is Ready"
    } else if ["control-plane", "master"]
        .iter()
        .any(|role| labels.get(format!("node-role.kubernetes.io/{role}")).is_some())
    {
        "it has a master's labels and taints"
    } else {
        return Ok(());
    };
    Err(Error::input(format!("the cluster has a node called {name} already, and {state}")).remedy(format!(
        "Give this machine another name with --hostname. If that node is gone, run `kubectl delete node {name}`."
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_and_the_hash_are_taken_as_kubeadm_prints_them() {
        assert_eq!(server_url("10.0.0.4:443").unwrap(), "https://10.0.0.4:443");
        assert_eq!(server_url("https://[fd00::1]:6443").unwrap(), "https://[fd00::1]:6443");
        for text in ["http://10.0.0.4", "", "a b", "https://ann:pw@api.test", "api.test/path"] {
            assert!(server_url(text).is_err(), "{text}");
        }
        assert_eq!(pin(&format!("sha256:{}", "AB".repeat(32))).unwrap(), format!("sha256:{}", "ab".repeat(32)));
        assert!(pin(&"ab".repeat(32)).is_err() && pin("sha256:abcd").is_err());
    }

    #[test]
    fn only_the_name_of_an_agent_that_is_not_ready_may_be_taken_over() {
        let node = |status: &str| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
        assert!(require_absent_agent("a", &node("True")).is_err());
        assert!(require_absent_agent("a", &node("Unknown")).is_ok());
        let mut master = node("Unknown");
        master["metadata"] = json!({"labels": {"node-role.kubernetes.io/control-plane": ""}});
        assert!(require_absent_agent("a", &master).is_err());
    }
}
