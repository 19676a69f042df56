//! `token create`, `list` and `delete`.

use std::time::{Duration, SystemTime};

use reqwest::{Method, StatusCode};
use serde::Serialize;

use crate::command::session::{Session, require_root};
use crate::command::{CommandError, load};
use crate::component::control_plane::access::api;
use crate::component::control_plane::client::{CLUSTER_INFO, Server};
use crate::component::discovery::cluster_info::ClusterInfo;
use crate::component::discovery::token::{Listed, SECRET_TYPE, SECRETS, Token, secret_name};
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::spec::Capability;
use crate::spec::node::Node;
use crate::x509::Certificate;

/// The token to make.
pub struct Request {
    /// With `None` it lasts until it is deleted.
    pub lifetime: Option<Duration>,
    pub description: Option<String>,
    /// It is of no use without the command that joins by it.
    pub needs_join_command: bool,
}

/// A new token. Showing it is the point of the command.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Created {
    pub token: String,
    /// RFC 3339, in UTC.
    pub expires: Option<String>,
    /// There is none unless the cluster publishes what `join` needs.
    pub join_command: Option<String>,
}

/// The master, and a client with its admin's rights.
fn master(session: &Session) -> Result<(Node, Server), CommandError> {
    require_root()?;
    let (node, _) = load::saved_node_alone(&session.root)?;
    if !node.is_master() {
        return Err(Error::input("this node is not a master").remedy("Run this on a master.").into());
    }
    if !node.has(Capability::BuiltInAddons) {
        return Err(Error::input(
            "this cluster uses the manifests from its own input and not nodeboot's, so its nodes do not \
             join with bootstrap tokens",
        )
        .into());
    }
    let server = api(&node).connect(&session.root)?;
    Ok((node, server))
}

async fn ask<T>(session: &mut Session, work: impl AsyncFnOnce(&Reporter) -> Result<T>) -> Result<T> {
    session.run_with_deadline("token", work).await.map_err(|error| error.or_code(ExitCode::KubernetesRunning))
}

/// Makes a token, and returns once a machine can join by it.
pub async fn create(session: &mut Session, request: Request) -> Result<Created, CommandError> {
    let (node, server) = master(session)?;
    let cluster = &node.spec.cluster;
    if !cluster.discovery && (request.needs_join_command || cluster.bootstrap_token.is_none()) {
        return Err(Error::input("this cluster does not publish the discovery information that `nodeboot join` needs")
            .remedy("Set `cluster.discovery: true` in every master's config, and run `nodeboot apply` on each.")
            .into());
    }
    let token = Token::generate()?;
    let expires = request.lifetime.map(|lifetime| SystemTime::now() + lifetime);
    let object = token.object(expires, request.description.as_deref());
    let is_signed = || async {
        let has_expired = expires.is_some_and(|end| end < SystemTime::now());
        if has_expired || ClusterInfo(server.object(CLUSTER_INFO).await?).signature(&token.id).is_some() {
            return Ok(());
        }
        Err(Error::new("the controller manager has not signed cluster-info with the new token").transient())
    };
    let make = async |reporter: &Reporter| {
        server.request(Method::POST, SECRETS, Some(&object)).await?.object()?;
        if cluster.discovery { reporter.retry(Backoff::POLL, is_signed).await } else { Ok(()) }
    };
    if let Err(error) = ask(session, make).await {
        // Nobody has been shown it.
        let _ = server.request(Method::DELETE, &format!("{SECRETS}/{}", secret_name(&token.id)), None).await;
        return Err(error.into());
    }
    Ok(Created {
        token: token.whole().expose().into(),
        expires: expires.map(|end| humantime::format_rfc3339_seconds(end).to_string()),
        join_command: cluster.discovery.then(|| join_command(&node, &token)),
    })
}

fn join_command(node: &Node, token: &Token) -> String {
    let server = node.spec.cluster.server.as_deref().unwrap_or(&node.server);
    let server = server.trim_start_matches("https://").trim_end_matches('/');
    // A shell would take the brackets of an IPv6 address for a pattern.
    let quote = if server.contains('[') { "'" } else { "" };
    let mut command = format!("nodeboot join {quote}{server}{quote} --token {}", token.whole().expose());
    for ca in Certificate::all_in(node.ca.pem()) {
        command += &format!(" --discovery-token-ca-cert-hash {}", ca.pin());
    }
    command
}

/// The cluster's tokens, without their secrets.
pub async fn list(session: &mut Session) -> Result<Vec<Listed>, CommandError> {
    let (_, server) = master(session)?;
    let path = format!("{SECRETS}?fieldSelector=type%3D{SECRET_TYPE}");
    let secrets = ask(session, async |_| server.object(&path).await).await?;
    Ok(secrets["items"].as_array().into_iter().flatten().filter_map(Listed::of).collect())
}

/// Deletes tokens, each given whole or by its id, and returns their ids. Nodes that have joined by them stay.
pub async fn delete(session: &mut Session, tokens: &[String]) -> Result<Vec<String>, CommandError> {
    let (node, server) = master(session)?;
    let known = list(session).await?;
    let mut ids = Vec::new();
    for given in tokens {
        let id = given.split('.').next().unwrap_or_default();
        if !known.iter().any(|token| token.id == id) {
            let error = Error::input(format!("there is no token {id:.6}"));
            return Err(error.remedy("Nothing was deleted. Run `nodeboot token list` to see the token IDs.").into());
        }
        ids.push(id.to_owned());
    }
    for id in &ids {
        let path = format!("{SECRETS}/{}", secret_name(id));
        let remove = async |_: &Reporter| {
            let reply = server.request(Method::DELETE, &path, None).await?;
            if reply.status == StatusCode::NOT_FOUND { Ok(()) } else { reply.object().map(drop) }
        };
        ask(session, remove).await?;
        if node.spec.cluster.token_parts().is_some_and(|(own, _)| own == id) {
            session.observer.warned(&format!(
                "{id} is still set as cluster.bootstrapToken in the config; remove it there, or a new master will \
                 recreate it"
            ));
        }
    }
    Ok(ids)
}
