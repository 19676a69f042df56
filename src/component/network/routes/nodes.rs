//! The pod range and the address of each node, by a list and then a watch of the API's Node objects.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::form_urlencoded::byte_serialize;

use super::splitter::{Piece, Splitter};
use super::table::Routes;
use crate::component::control_plane::client::Server;
use crate::error::{Error, Result, ResultExt};
use crate::fetch::http;

const PAGE_SIZE: u32 = 500;
/// How long a page may take, and by how long a watch may outlast its end.
const TIMEOUT: Duration = Duration::from_secs(60);

/// The few fields that are read of a Node, or of a list of them.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: NodeSpec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    r#continue: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    /// Before 1.16 there is only this one.
    #[serde(rename = "podCIDR")]
    first_range: Option<String>,
    #[serde(rename = "podCIDRs")]
    ranges: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    addresses: Option<Vec<Address>>,
}

#[derive(Deserialize)]
struct Address {
    r#type: String,
    address: String,
}

#[derive(Deserialize)]
struct Event {
    r#type: EventKind,
    object: Object,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum EventKind {
    Added,
    Modified,
    Deleted,
    Bookmark,
}

impl Object {
    /// Each of the node's pod ranges, with its first internal address of the same family.
    fn routes(&self) -> Box<[(IpNet, IpAddr)]> {
        let internal = self.status.addresses.iter().flatten().filter(|entry| entry.r#type == "InternalIP");
        let addresses: Vec<IpAddr> = internal.filter_map(|entry| entry.address.parse().ok()).collect();
        let ranges = self.spec.ranges.as_deref().unwrap_or(self.spec.first_range.as_slice());
        let mut routes = Vec::new();
        for range in ranges.iter().filter_map(|range| range.parse::<IpNet>().ok()) {
            let gateway = addresses.iter().find(|address| address.is_ipv4() == range.addr().is_ipv4());
            // A range that holds its own gateway would take over the way to the nodes themselves.
            if let Some(gateway) = gateway.filter(|gateway| !range.contains(*gateway)) {
                routes.push((range.trunc(), *gateway));
            }
        }
        routes.into()
    }
}

fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    serde_json::from_slice(text).with_context(|| "cannot parse the API server's Node objects")
}

/// The cluster's nodes at one moment, with no more of each than its routes.
#[derive(Default)]
pub struct Nodes {
    routes: BTreeMap<Box<str>, Box<[(IpNet, IpAddr)]>>,
    /// The moment, as the API server counts.
    version: String,
}

impl Nodes {
    /// All the nodes. It fails unless the whole list has arrived.
    pub async fn list(server: &Server) -> Result<Self> {
        let mut nodes = Self::default();
        let mut query = String::new();
        loop {
            let mut list = None;
            let take = |piece: Piece<'_>| {
                match piece {
                    Piece::Item(text) => {
                        nodes.put(parse(text)?);
                    }
                    Piece::Document(text) => list = Some(parse::<Object>(text)?.metadata),
                }
                Ok(())
            };
            read(server, &format!("limit={PAGE_SIZE}{query}"), TIMEOUT, take).await?;
            let list = list.ok_or_else(|| Error::new("the API server's list of nodes was incomplete"))?;
            match list.r#continue.filter(|token| !token.is_empty()) {
                Some(token) => query = format!("&continue={}", encoded(&token)),
                None => return Ok(Self { version: list.resource_version, ..nodes }),
            }
        }
    }

    /// The moment from which a [`watch`] goes on.
    pub fn version(&self) -> String {
        self.version.clone()
    }

    /// Notes one event of a [`watch`], and says whether it changes a route. After an error, only a new list is true.
    pub fn note(&mut self, event: &[u8]) -> Result<bool> {
        let Event { r#type: kind, object } = parse(event).map_err(|error| refusal(event).unwrap_or(error))?;
        self.version.clone_from(&object.metadata.resource_version);
        Ok(match kind {
            EventKind::Added | EventKind::Modified => self.put(object),
            EventKind::Deleted => self.routes.remove(&*object.metadata.name).is_some(),
            EventKind::Bookmark => false,
        })
    }

    fn put(&mut self, node: Object) -> bool {
        let routes = node.routes();
        self.routes.insert(node.metadata.name.into(), routes.clone()) != Some(routes)
    }

    /// The routes that the node called `own` needs.
    pub fn routes_for(&self, own: &str) -> Routes {
        let mut routes = Routes::new();
        for (range, gateway) in self.routes.values().flatten() {
            routes.insert(*range, *gateway);
        }
        for (range, _) in self.routes.get(own).into_iter().flatten() {
            routes.remove(range);
        }
        routes
    }
}

/// The server's own words, if `event` is the error with which it ends a watch.
fn refusal(event: &[u8]) -> Option<Error> {
    let event: serde_json::Value = serde_json::from_slice(event).ok()?;
    Some(Error::new(format!("the watch on Node objects has ended: {}", event["object"]["message"].as_str()?)))
}

/// Hands `take` each event after `version`, until the server ends the watch some minutes later.
pub async fn watch(server: &Server, version: &str, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    // At random, so that the nodes do not all come back at once.
    let seconds = fastrand::u64(300..600);
    let query =
        format!("watch=1&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={}", encoded(version));
    let take = |piece: Piece<'_>| match piece {
        Piece::Document(event) => take(event),
        Piece::Item(_) => Ok(()),
    };
    read(server, &query, Duration::from_secs(seconds) + TIMEOUT, take).await
}

fn encoded(value: &str) -> String {
    byte_serialize(value.as_bytes()).collect()
}

async fn read(
    server: &Server,
    query: &str,
    timeout: Duration,
    mut take: impl FnMut(Piece<'_>) -> Result<()>,
) -> Result<()> {
    let mut response = server.stream(&format!("/api/v1/nodes?{query}"), timeout).await?;
    let mut splitter = Splitter::default();
    while let Some(chunk) = response.chunk().await.map_err(http::transport_error)? {
        splitter.feed(&chunk, &mut take)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn note(nodes: &mut Nodes, kind: &str, name: &str, spec: Value, addresses: &[&str]) -> bool {
        let mut listed = vec![json!({"type": "ExternalIP", "address": "198.51.100.1"})];
        listed.extend(addresses.iter().map(|address| json!({"type": "InternalIP", "address": address})));
        let object = json!({"metadata": {"name": name}, "spec": spec, "status": {"addresses": listed}});
        nodes.note(json!({"type": kind, "object": object}).to_string().as_bytes()).unwrap()
    }

    fn told(nodes: &Nodes) -> Vec<String> {
        nodes.routes_for("own").iter().map(|(range, gateway)| format!("{range} {gateway}")).collect()
    }

    #[test]
    fn each_range_of_another_node_goes_to_its_address_of_the_same_family() {
        let mut nodes = Nodes::default();
        note(&mut nodes, "ADDED", "own", json!({"podCIDR": "10.244.0.0/24"}), &["192.0.2.1"]);
        note(&mut nodes, "ADDED", "old", json!({"podCIDR": "10.244.1.0/24"}), &["192.0.2.2"]);
        let both = json!({"podCIDR": "10.244.2.0/24", "podCIDRs": ["10.244.2.0/24", "fd00:2::/64"]});
        note(&mut nodes, "ADDED", "both", both, &["2001:db8::3", "192.0.2.3"]);
        note(&mut nodes, "ADDED", "new", json!({}), &["192.0.2.4"]);
        note(&mut nodes, "ADDED", "all", json!({"podCIDR": "0.0.0.0/0"}), &["192.0.2.5"]);
        assert_eq!(told(&nodes), ["10.244.1.0/24 192.0.2.2", "10.244.2.0/24 192.0.2.3", "fd00:2::/64 2001:db8::3"]);
    }

    #[test]
    fn only_an_event_that_changes_a_route_is_news() {
        let (mut nodes, spec) = (Nodes::default(), json!({"podCIDR": "10.244.1.0/24"}));
        assert!(note(&mut nodes, "ADDED", "a", spec.clone(), &["192.0.2.2"]));
        assert!(!note(&mut nodes, "MODIFIED", "a", spec.clone(), &["192.0.2.2"]));
        assert!(note(&mut nodes, "MODIFIED", "a", spec.clone(), &["192.0.2.3"]));
        assert!(!nodes.note(br#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}"#).unwrap());
        assert_eq!((told(&nodes), nodes.version()), (vec!["10.244.1.0/24 192.0.2.3".into()], "7".into()));
        assert!(note(&mut nodes, "DELETED", "a", spec, &["192.0.2.3"]));
        assert_eq!(told(&nodes), [""; 0]);
    }

    #[test]
    fn an_error_ends_the_watch_with_the_servers_words() {
        let event = br#"{"type":"ERROR","object":{"status":"Failure","message":"too old resource version"}}"#;
        assert!(Nodes::default().note(event).unwrap_err().cause.ends_with(": too old resource version"));
    }
}
