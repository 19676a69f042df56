//! The names and addresses in a kubeadm config.

use std::net::IpAddr;

use serde_json::Value;

use super::documents::{Document, Kind};
use crate::spec::Problems;

const ENDPOINT: &str = "controlPlaneEndpoint";
const NODE_NAME: &str = "nodeRegistration.name";
const UNRENDERED: &str =
    "contains a template that is never rendered; make `## template: jinja` the first line of the user data";

/// Checks the control plane's endpoint, the API server's further names and the node's name.
pub fn check(document: &Document<'_>, problems: &mut Problems) {
    match document.kind {
        Kind::Cluster => check_cluster(document, problems),
        Kind::Init | Kind::Join => check_node_name(document, problems),
        _ => {}
    }
}

fn check_cluster(cluster: &Document<'_>, problems: &mut Problems) {
    if cluster.text(ENDPOINT, problems).is_some_and(|endpoint| endpoint.contains('/')) {
        problems.error(cluster.place(ENDPOINT), "must be HOST or HOST:PORT, with no https:// and no path");
    }
    let names = cluster.field("apiServer.certSANs").as_array().into_iter().flatten().filter_map(Value::as_str);
    for name in names {
        if name.parse::<IpAddr>().is_err() && !is_dns_name(name.strip_prefix("*.").unwrap_or(name)) {
            problems
                .error(cluster.place("apiServer.certSANs"), fault_of(name, "an IP address or a lower-case DNS name"));
        }
    }
}

fn check_node_name(document: &Document<'_>, problems: &mut Problems) {
    // kubeadm lowers the case of a node's name.
    if let Some(name) = document.text(NODE_NAME, problems).filter(|name| !is_dns_name(&name.trim().to_lowercase())) {
        problems.error(document.place(NODE_NAME), fault_of(name, "a DNS name"));
    }
}

fn fault_of(name: &str, expected: &str) -> String {
    if name.contains("{{") { UNRENDERED.into() } else { format!("{name:?} is not {expected}") }
}

fn is_dns_name(name: &str) -> bool {
    name.split('.').all(|label| {
        let is_plain = label.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        is_plain && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    })
}
