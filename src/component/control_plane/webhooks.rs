//! `doctor`'s check of the admission webhooks, without whose answer a healthy API server refuses requests.

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::access;
use super::client::Server;
use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome, ask};
use crate::error::Result;

const KINDS: [&str; 2] = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
/// The requests that every node depends on: an API group, a resource and an operation.
const VITAL: [(&str, &str, &str); 4] = [
    ("", "pods", "CREATE"),
    ("", "nodes", "CREATE"),
    ("", "nodes/status", "UPDATE"),
    ("coordination.k8s.io", "leases", "UPDATE"),
];

/// Check `control-plane.webhooks`: An admission webhook that no pod serves and whose `failurePolicy` is not `Ignore`.
/// This is a fault if it blocks pods, nodes or leases in general.
///
/// It is a fault if no node can work without it.
pub struct Webhooks;

/// What stands behind a webhook's Service.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Backend {
    Serving,
    /// It has pods, and none of them is ready. They may be starting.
    Unready,
    NoPods,
    NoService,
}

impl Backend {
    async fn of(server: &Server, namespace: &str, name: &str) -> Result<Self> {
        let get = async |kind: &str| {
            let path = format!("/api/v1/namespaces/{namespace}/{kind}/{name}");
            let reply = server.request(Method::GET, &path, None).await?;
            if reply.status == StatusCode::NOT_FOUND { Ok(None) } else { reply.object().map(Some) }
        };
        let (service, endpoints) = tokio::try_join!(get("services"), get("endpoints"))?;
        let Some(service) = service else { return Ok(Self::NoService) };
        let endpoints = endpoints.unwrap_or_default();
        let has = |field: &str| list(&endpoints["subsets"]).iter().any(|subset| !list(&subset[field]).is_empty());
        // A Service with no selector is served from outside the cluster, or by endpoints of another kind.
        Ok(if has("addresses") || service["spec"]["selector"].is_null() {
            Self::Serving
        } else if has("notReadyAddresses") {
            Self::Unready
        } else {
            Self::NoPods
        })
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether a label selector takes an object that has not opted in.
fn takes_any(selector: &Value) -> bool {
    let opts_out = |expression: &Value| matches!(text(&expression["operator"]), "NotIn" | "DoesNotExist");
    selector["matchLabels"].as_object().is_none_or(|labels| labels.is_empty())
        && list(&selector["matchExpressions"]).iter().all(opts_out)
}

fn covers(rule: &Value, (group, resource, operation): (&str, &str, &str)) -> bool {
    let names = |field: &str, wanted: &[&str]| list(&rule[field]).iter().any(|name| wanted.contains(&text(name)));
    // A star alone stands for no subresource.
    let resources = match resource.split_once('/') {
        Some((whole, part)) => names("resources", &[resource, "*/*", &format!("{whole}/*"), &format!("*/{part}")]),
        None => names("resources", &[resource, "*/*", "*"]),
    };
    resources && names("apiGroups", &[group, "*"]) && names("operations", &[operation, "*"])
}

/// The first vital resource for which the webhook is asked as a rule.
fn vital_resource(webhook: &Value) -> Option<&'static str> {
    let is_general = takes_any(&webhook["namespaceSelector"])
        && takes_any(&webhook["objectSelector"])
        && list(&webhook["matchConditions"]).is_empty();
    let is_covered = |request: &(&str, &str, &str)| list(&webhook["rules"]).iter().any(|rule| covers(rule, *request));
    VITAL.into_iter().find(is_covered).filter(|_| is_general).map(|(_, resource, _)| resource)
}

/// A webhook may enforce somebody's policy, so its removal is left to the operator.
async fn finding(server: &Server, kind: &str, configuration: &str, webhook: &Value) -> Result<Option<Finding>> {
    let service = &webhook["clientConfig"]["service"];
    if webhook["failurePolicy"] == "Ignore" || service.is_null() {
        return Ok(None);
    }
    let (namespace, name) = (text(&service["namespace"]), text(&service["name"]));
    let backend = Backend::of(server, namespace, name).await?;
    let state = match backend {
        Backend::Serving => return Ok(None),
        Backend::Unready => "has no ready pod",
        Backend::NoPods => "has no pod",
        Backend::NoService => "does not exist",
    };
    let subject = format!("webhook {}", text(&webhook["name"]));
    let problem =
        |what: &str| format!("makes the API server reject {what} because its Service {namespace}/{name} {state}");
    let observation = match vital_resource(webhook) {
        Some(resource) if backend != Backend::Unready => Finding::fault(Layer::Cluster, subject, problem(resource)),
        resource => Finding::warning(Layer::Cluster, subject, problem(resource.unwrap_or("some requests"))),
    };
    Ok(Some(observation.fix(format!(
        "get the webhook's pods running again, or remove the webhook with kubectl delete {kind} {configuration}"
    ))))
}

/// At most one finding for each configuration, whose webhooks usually share a Service.
async fn findings(server: &Server, kind: &str) -> Result<Vec<Finding>> {
    let configurations = server.object(&format!("/apis/admissionregistration.k8s.io/v1/{kind}")).await?;
    let mut findings = Vec::new();
    for configuration in list(&configurations["items"]) {
        let mut found = Vec::new();
        for webhook in list(&configuration["webhooks"]) {
            found.extend(finding(server, kind, text(&configuration["metadata"]["name"]), webhook).await?);
        }
        findings.extend(found.into_iter().min_by_key(|finding| finding.severity));
    }
    Ok(findings)
}

#[async_trait]
impl Check for Webhooks {
    fn id(&self) -> &'static str {
        "control-plane.webhooks"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        if !node.is_master() {
            return Err(NotRun::DoesNotApply);
        }
        let server = access::api(node).connect(&cx.root)?;
        let [mutating, validating] = KINDS.map(|kind| ask(findings(&server, kind)));
        let (mutating, validating) = tokio::try_join!(mutating, validating)?;
        Ok([mutating, validating].concat())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::Severity;
    use crate::fetch::http::HttpConfig;
    use crate::golden::support::http::{self, Reply};
    use crate::spec::document::overlay;

    /// The severity of a webhook for new pods with these further fields. With no `endpoints` it has no Service.
    async fn severity(fields: Value, endpoints: Option<Value>) -> Option<Severity> {
        let mut webhook = json!({
            "name": "policy.test",
            "clientConfig": {"service": {"namespace": "system", "name": "policy"}},
            "rules": [{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}],
        });
        overlay(&mut webhook, fields);
        let api = http::Server::start();
        let configurations = json!({"items": [{"metadata": {"name": "policy"}, "webhooks": [webhook]}]});
        api.serve(&format!("/apis/admissionregistration.k8s.io/v1/{}", KINDS[0]), Reply::json(&configurations));
        if let Some(endpoints) = endpoints {
            let service = json!({"spec": {"selector": {"app": "policy"}}});
            api.serve("/api/v1/namespaces/system/services/policy", Reply::json(&service));
            api.serve("/api/v1/namespaces/system/endpoints/policy", Reply::json(&json!({"subsets": [endpoints]})));
        }
        let server = Server::new(&api.url(""), &HttpConfig::default()).unwrap();
        findings(&server, KINDS[0]).await.unwrap().pop().map(|finding| finding.severity)
    }

    #[tokio::test]
    async fn a_webhook_for_all_pods_is_a_fault_once_it_has_none_of_its_own() {
        let with = |endpoints| severity(json!({}), endpoints);
        assert_eq!(with(Some(json!({"addresses": [{}]}))).await, None);
        assert_eq!(with(Some(json!({"notReadyAddresses": [{}]}))).await, Some(Severity::Warning));
        assert_eq!(with(Some(json!({}))).await, Some(Severity::Fault));
        assert_eq!(with(None).await, Some(Severity::Fault));
    }

    #[tokio::test]
    async fn a_dead_webhook_is_judged_by_what_it_holds_up() {
        let rule = |resource| json!({"rules": [{"apiGroups": ["*"], "resources": [resource], "operations": ["*"]}]});
        let selector = |operator| json!({"namespaceSelector": {"matchExpressions": [{"operator": operator}]}});
        for (fields, expected) in [
            (json!({"failurePolicy": "Ignore"}), None),
            (rule("ingresses"), Some(Severity::Warning)),
            (rule("pods/exec"), Some(Severity::Warning)),
            (rule("*"), Some(Severity::Fault)),
            (rule("nodes/*"), Some(Severity::Fault)),
            (selector("In"), Some(Severity::Warning)),
            (selector("NotIn"), Some(Severity::Fault)),
            (json!({"objectSelector": {"matchLabels": {"inject": "yes"}}}), Some(Severity::Warning)),
        ] {
            assert_eq!(severity(fields.clone(), None).await, expected, "{fields}");
        }
    }
}
