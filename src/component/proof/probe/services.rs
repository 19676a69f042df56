//! The API's Service and the cluster's DNS, as a pod finds them. A failure is traced by trying the shorter ways.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::network::{Answer, Origin, resolve};
use crate::component::addons::dns::{self, DnsService};
use crate::component::addons::kube_proxy;
use crate::component::check::{CheckContext, Finding, Layer, NotRun, Outcome, ask};
use crate::component::control_plane::access;
use crate::component::control_plane::client::Server;
use crate::error::{ErrorKind, Result};
use crate::fetch::http::HttpConfig;
use crate::spec::Capability;
use crate::spec::node::Node;

/// How long a failure is tried again. kube-proxy and the routes follow a change within seconds.
const PATIENCE: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_millis(500);
const POD_NETWORK_ADVICE: &str = "look for rules that drop pod traffic in iptables -S FORWARD, and check that sysctl \
    net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables shows 1 for both";
const PROXY_ADVICE: &str =
    "check the log of this node's kube-proxy for errors, or delete its pod so that it rewrites its rules";

/// The first result that `is_good`, or the last once [`PATIENCE`] is over.
async fn persist<T, F: Future<Output = T>>(attempt: impl Fn() -> F, is_good: impl Fn(&T) -> bool) -> T {
    let began = Instant::now();
    loop {
        let result = attempt().await;
        if is_good(&result) || began.elapsed() >= PATIENCE {
            return result;
        }
        sleep(PAUSE).await;
    }
}

/// A cluster may have no kube-proxy, by design or as yet, and then no Service is expected to work.
async fn require_kube_proxy(cx: &CheckContext) -> Result<(), NotRun> {
    if kube_proxy::process(&cx.root).is_some() || kube_proxy::has_rules(cx).await {
        return Ok(());
    }
    if cx.node()?.has(Capability::BuiltInAddons) && !kube_proxy::is_turned_off(cx.node()?) {
        return Err(NotRun::Unable("no kube-proxy has run on this node".into()));
    }
    Err(NotRun::DoesNotApply)
}

async fn greet(origin: &Origin, node: &Node, url: &str) -> Result<()> {
    let (url, tls) = (url.to_owned(), HttpConfig { roots: vec![node.ca.clone()], ..HttpConfig::default() });
    origin.request(async move { Server::new(&url, &tls)?.time().await.map(drop) }).await
}

/// Shakes hands with the API server at its Service's address.
pub async fn api_service(cx: &CheckContext, pod: &Origin) -> Outcome {
    let node = cx.node()?;
    require_kube_proxy(cx).await?;
    let server = access::api(node).connect(&cx.root)?;
    let service = ask(server.object("/api/v1/namespaces/default/services/kubernetes")).await?;
    let address = service["spec"]["clusterIP"].as_str().and_then(|text| text.parse().ok());
    let address =
        SocketAddr::new(address.ok_or_else(|| NotRun::Unable("the kubernetes Service has no cluster IP".into()))?, 443);
    let url = format!("https://{address}");

    let was_reached =
        |result: &Result<()>| result.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Untrusted);
    let Err(error) = persist(|| greet(pod, node, &url), was_reached).await else { return Ok(Vec::new()) };
    let subject = format!("the kubernetes Service at {address}");
    if error.kind == ErrorKind::Untrusted {
        let warning = Finding::warning(
            Layer::Cluster,
            subject,
            "presents a certificate that pods will refuse; fix this on the masters",
        );
        return Ok(vec![
            warning
                .fix("run nodeboot certs list on the masters, and check the API server's certificate")
                .evidence(Some(error.cause)),
        ]);
    }
    let (problem, fix) = if was_reached(&greet(&Origin::Host, node, &url).await) {
        ("is reachable from the host, but not from a pod; the fault is in this node's pod network", POD_NETWORK_ADVICE)
    } else {
        (
            "is unreachable, although the API server itself is reachable; the fault is in this node's kube-proxy or \
             its rules",
            PROXY_ADVICE,
        )
    };
    Ok(vec![Finding::fault(Layer::Cluster, subject, problem).symptom(fix).evidence(Some(error.cause))])
}

/// Who hears from the cluster's DNS pods when it asks them at their own addresses.
#[derive(Clone, Copy)]
enum Heard {
    Pod,
    HostAlone,
    Nobody,
}

/// What a pod's unanswered question to `given` comes of, and the advice for that.
fn trace(node: &Node, given: SocketAddr, service: &DnsService, heard: Heard) -> (String, String) {
    match (service.address, heard) {
        (Some(address), Heard::Pod) if address != given.ip() => {
            (format!("its Service is at {address}; the fault is in this node's config"), dns::readdress(node, address))
        }
        (_, Heard::Pod) => {
            let fix = format!("check that sysctl net.bridge.bridge-nf-call-iptables shows 1; then {PROXY_ADVICE}");
            (
                "the DNS pods do answer at their own addresses; the fault is in this node's rules for Services".into(),
                fix,
            )
        }
        (_, Heard::HostAlone) => (
            "the DNS pods do answer the host; the fault is in this node's pod network".into(),
            POD_NETWORK_ADVICE.into(),
        ),
        (_, Heard::Nobody) => {
            let fix = format!(
                "check the route with ip route get {}, then run nodeboot doctor on that DNS pod's node",
                service.ready[0].ip()
            );
            (
                "the DNS pods do not answer the host either; the fault is in the network between the nodes, or on \
                 theirs"
                    .into(),
                fix,
            )
        }
    }
}

/// Looks the API's Service up by name, at the server that the kubelet gives to pods.
pub async fn cluster_dns(cx: &CheckContext, pod: &Origin) -> Outcome {
    let node = cx.node()?;
    let given = SocketAddr::new(dns::pods_server(node).ok_or(NotRun::DoesNotApply)?, 53);
    require_kube_proxy(cx).await?;
    let server = access::api(node).connect(&cx.root)?;
    let is_settled =
        |found: &Result<Option<DnsService>>| !matches!(found, Ok(Some(service)) if service.ready.is_empty());
    let service = persist(|| ask(DnsService::find(&server)), is_settled).await?;
    let service = service.ok_or(NotRun::DoesNotApply)?;
    if service.ready.is_empty() {
        return Err(NotRun::Unable("the cluster has no ready DNS pod".into()));
    }

    let domain = node.spec.kubelet.setting("cluster-domain", "clusterDomain");
    let name = format!("kubernetes.default.svc.{}", domain.as_deref().unwrap_or(node.spec.network.domain()));
    let subject = format!("cluster DNS at {}", given.ip());
    let error =
        match persist(|| pod.request(resolve(given, name.clone())), |answer| matches!(answer, Ok(Answer::Found))).await
        {
            Ok(Answer::Found) => return Ok(Vec::new()),
            Ok(Answer::NotFound) => {
                let problem = format!(
                    "answers a pod, but cannot resolve {name}; if that is the cluster's domain, the fault is in the \
                     cluster's DNS and not on this node"
                );
                let fix = "check kubectl -n kube-system logs -l k8s-app=kube-dns for errors, and compare the \
                    Corefile's domain with this node's clusterDomain";
                return Ok(vec![Finding::fault(Layer::Cluster, subject, problem).symptom(fix)]);
            }
            Err(error) => error,
        };
    let direct = || resolve(service.ready[0], name.clone());
    let heard = match tokio::join!(pod.request(direct()), Origin::Host.request(direct())) {
        (Ok(_), _) => Heard::Pod,
        (_, Ok(_)) => Heard::HostAlone,
        _ => Heard::Nobody,
    };
    let (cause, fix) = trace(node, given, &service, heard);
    let fault = Finding::fault(Layer::Cluster, subject, format!("does not answer a pod, and {cause}"));
    Ok(vec![fault.symptom(fix).evidence(Some(error.cause))])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::TestNode;
    use crate::golden::support::http;

    #[tokio::test]
    async fn a_cluster_without_kube_proxy_or_dns_fails_no_node() {
        let server = http::Server::start();
        let machine = TestNode::agent(
            json!({"cluster": {"server": server.url("")}, "kubelet": {"flags": {"cluster-dns": "127.0.0.1"}}}),
        );
        assert_eq!(cluster_dns(&machine.cx, &Origin::Host).await.unwrap_err(), NotRun::DoesNotApply);
        for program in ["iptables", "nft"] {
            machine.fakes.programs.fails(program, 1, "no such chain");
        }
        assert_eq!(
            api_service(&machine.cx, &Origin::Host).await.unwrap_err(),
            NotRun::Unable("no kube-proxy has run on this node".into())
        );
    }
}
