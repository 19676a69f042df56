//! The probes by which the kubelet restarts a static pod that hangs.

use serde_json::{Value, json};

use super::flags::{self, AUTHENTICATION_CONFIG};
use super::pods::API_SERVER;
use crate::component::pod::endpoint;
use crate::spec::node::Node;
use crate::spec::{Capability, Pairs};

/// The fields to add to the container of the program `name`, which has these flags.
///
/// They are patient, for a restart does not help a program that is only short of processor time.
pub fn of(node: &Node, name: &str, flags: &Pairs) -> Value {
    let Some(handler) = liveness(node, name, flags).filter(|_| node.has(Capability::Probes)) else { return json!({}) };
    let probe = |mut handler: Value, seconds: u32, failures: u32| {
        handler["periodSeconds"] = seconds.into();
        handler["timeoutSeconds"] = 15.into();
        handler["failureThreshold"] = failures.into();
        handler
    };
    let mut probes = json!({"livenessProbe": probe(handler.clone(), 10, 8)});
    // It has five minutes to begin serving.
    if node.version.is_at_least(1, 18) {
        probes["startupProbe"] = probe(handler.clone(), 2, 150);
    } else {
        probes["livenessProbe"]["initialDelaySeconds"] = 220.into();
    }
    if name == API_SERVER && handler.get("httpGet").is_some() {
        let mut readiness = handler;
        readiness["httpGet"]["path"] = "/readyz".into();
        probes["readinessProbe"] = probe(readiness, 2, 3);
    }
    probes
}

/// How the kubelet asks, which it does with no login. `None` if the flags do not tell where the program listens.
fn liveness(node: &Node, name: &str, flags: &Pairs) -> Option<Value> {
    let (url, is_open) = match name {
        API_SERVER => (endpoint::secure_url(flags, 6443)?, takes_anonymous_probes(node, flags)),
        "cloud-controller-manager" => (endpoint::secure_url(flags, 10258)?, false),
        _ => (endpoint::url(name, flags, &node.version)?, !flags.contains_key("authorization-always-allow-paths")),
    };
    let url = url::Url::parse(&url).ok()?;
    let mut target = json!({"host": url.host_str()?.trim_matches(['[', ']']), "port": url.port_or_known_default()?});
    if !is_open {
        return Some(json!({"tcpSocket": target}));
    }
    target["scheme"] = url.scheme().to_uppercase().into();
    // An API server is not restarted for etcd's sake.
    target["path"] = if name == API_SERVER { "/livez?exclude=etcd" } else { url.path() }.into();
    Some(json!({"httpGet": target}))
}

fn takes_anonymous_probes(node: &Node, flags: &Pairs) -> bool {
    let has_usual_rights = flags.value("authorization-mode").is_some_and(|modes| modes.contains("RBAC"));
    let is_let_in = flags.value("anonymous-auth") == Some("true")
        || (flags::authentication_config(node).is_some() && node.spec.file(AUTHENTICATION_CONFIG).is_none());
    has_usual_rights && is_let_in && node.version.is_at_least(1, 16)
}
