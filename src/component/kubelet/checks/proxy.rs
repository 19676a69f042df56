//! `doctor`'s check of an HTTP proxy in the kubelet's environment, wherever that has got it from.

use async_trait::async_trait;
use reqwest::{Client, NoProxy, Proxy};
use url::{Host, Url};

use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome, TIMEOUT, ask};
use crate::component::kubelet::unit::KUBELET;
use crate::error::{Result, ResultExt};
use crate::fetch::http::{self, HttpConfig};
use crate::spec::node::Node;
use crate::spec::paths::KUBELET_DEFAULTS;

/// Check `kubelet.proxy`: An HTTP proxy in the kubelet's environment through which the API server is unreachable.
///
/// nodeboot's own requests go through no proxy, so to the other checks such a node only seems silent.
pub struct KubeletProxy;

/// The proxy of a Go program's HTTPS requests.
struct ProxySettings {
    url: Url,
    /// The entries of `NO_PROXY`.
    exceptions: Vec<String>,
}

impl ProxySettings {
    /// Those in the text of a process's `environ`. As in Go, the upper case wins unless it is empty.
    fn of(environment: &str) -> Option<Self> {
        let exact = |name: &str| {
            let mut values = environment.split('\0').filter_map(|entry| entry.strip_prefix(name)?.strip_prefix('='));
            values.find(|value| !value.is_empty())
        };
        let variable = |name: &str| exact(name).or_else(|| exact(&name.to_lowercase()));
        let proxy = variable("HTTPS_PROXY")?;
        let url = if proxy.contains("://") { proxy.parse() } else { format!("http://{proxy}").parse() };
        let exceptions = variable("NO_PROXY").unwrap_or_default().split(',').map(str::trim);
        Some(Self {
            url: url.ok()?,
            exceptions: exceptions.filter(|entry| !entry.is_empty()).map(Into::into).collect(),
        })
    }

    /// The proxy for requests to `server`. Go's exceptions may have a port or a leading star, and reqwest's may not.
    fn towards(&self, server: &Url) -> Result<Proxy> {
        let port = format!(":{}", server.port_or_known_default().unwrap_or_default());
        let mut hosts = Vec::new();
        for entry in &self.exceptions {
            let host = entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['[', ']']);
            hosts.push(host.strip_prefix("*.").unwrap_or(host));
        }
        if hosts.contains(&"*") {
            hosts.extend(server.host_str().map(|host| host.trim_matches(['[', ']'])));
        }
        let proxy = Proxy::all(self.url.as_str()).with_context(|| "the kubelet's proxy cannot be tested")?;
        Ok(proxy.no_proxy(NoProxy::from_string(&hosts.join(","))))
    }

    /// The fault, if `server` answers only a client that goes to it directly.
    async fn fault(&self, server: &Url, tls: HttpConfig) -> Outcome {
        let direct = tls.direct_client(TIMEOUT)?;
        let proxied = HttpConfig { proxies: vec![self.towards(server)?], ..tls }.client(TIMEOUT)?;
        let reach = async |client: Client| ask(http::send(client.get(format!("{server}version")))).await;
        let error = match tokio::join!(reach(proxied), reach(direct)) {
            (Ok(_), _) => return Ok(Vec::new()),
            (Err(error), Ok(_)) => error,
            (Err(_), Err(_)) => return Err(NotRun::Unable("the API server does not answer".into())),
        };
        // The origin leaves out the proxy's login.
        let proxy = self.url.origin().ascii_serialization();
        let problem = format!("has the proxy {proxy} in its environment, and cannot reach the API server through it");
        let mut exceptions = self.exceptions.clone();
        exceptions.extend(server.host_str().map(Into::into));
        let variable = format!("NO_PROXY={}", exceptions.join(","));
        let fix = format!("nodeboot apply --set 'kubelet.environment.{variable}'");
        let by_hand = format!("add the line {variable} to {KUBELET_DEFAULTS}, then systemctl restart kubelet");
        Ok(vec![
            Finding::fault(Layer::Kubelet, KUBELET, problem).fix(fix).or_by_hand(by_hand).evidence(Some(error.cause)),
        ])
    }
}

/// Go sends nothing for this machine's own loopback to a proxy.
fn is_loopback(server: &Url) -> bool {
    match server.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

async fn settings_of_kubelet(cx: &CheckContext) -> std::result::Result<Option<ProxySettings>, NotRun> {
    let process = ask(cx.system.systemd.show(KUBELET)).await?.main_pid;
    let environment = process.and_then(|pid| cx.root.text(format!("/proc/{pid}/environ")));
    Ok(ProxySettings::of(&environment.ok_or_else(|| NotRun::Unable("the kubelet is not running".into()))?))
}

#[async_trait]
impl Check for KubeletProxy {
    fn id(&self) -> &'static str {
        "kubelet.proxy"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let Node { server, ca, .. } = cx.node()?;
        let Some(settings) = settings_of_kubelet(cx).await? else { return Ok(Vec::new()) };
        let server: Url = server.parse().with_context(|| "the API server's address is not a valid URL")?;
        if is_loopback(&server) {
            return Ok(Vec::new());
        }
        if !matches!(settings.url.scheme(), "http" | "https") {
            return Err(NotRun::Unable("the kubelet's proxy is not an HTTP proxy".into()));
        }
        settings.fault(&server, HttpConfig { roots: vec![ca.clone()], ..HttpConfig::default() }).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::TestNode;
    use crate::golden::support::http::Server;

    /// Nothing listens on this port.
    const DEAD_PROXY: &str = "https_proxy=user:hunter2@127.0.0.1:1";

    async fn findings(server: &Server, exceptions: &str) -> Vec<Finding> {
        let settings = ProxySettings::of(&format!("{DEAD_PROXY}\0no_proxy={exceptions}\0")).unwrap();
        settings.fault(&server.url("/").parse().unwrap(), HttpConfig::default()).await.unwrap()
    }

    #[tokio::test]
    async fn a_dead_proxy_is_named_without_its_login_and_the_advice_keeps_the_exceptions() {
        let finding = findings(&Server::start(), "a.test, 127.0.0.1:2").await.remove(0);
        assert!(finding.problem.starts_with("has the proxy http://127.0.0.1:1 "), "{}", finding.problem);
        assert_eq!(finding.fix, "nodeboot apply --set 'kubelet.environment.NO_PROXY=a.test,127.0.0.1:2,127.0.0.1'");
        assert!(!format!("{finding:?}").contains("hunter2"));
    }

    #[tokio::test]
    async fn each_of_gos_ways_to_make_an_exception_counts() {
        let server = Server::start();
        let with_port = server.url("").replace("http://", "");
        for exception in ["127.0.0.1", "127.0.0.0/8", "*", &with_port] {
            assert!(findings(&server, exception).await.is_empty(), "{exception}");
        }
    }

    #[test]
    fn only_the_proxy_for_https_counts_and_the_upper_case_wins_unless_it_is_empty() {
        let host = |environment| ProxySettings::of(environment).map(|proxy| proxy.url.host_str().unwrap().to_owned());
        assert_eq!(host("HTTP_PROXY=http://a\0"), None);
        assert_eq!(host("https_proxy=http://a\0HTTPS_PROXY=http://b\0").unwrap(), "b");
        assert_eq!(host("https_proxy=http://a\0HTTPS_PROXY=\0").unwrap(), "a");
    }

    #[tokio::test]
    async fn a_kubelet_must_run_to_be_judged_and_needs_no_proxy_for_a_server_on_the_loopback() {
        let machine = TestNode::agent(json!({"cluster": {"server": "https://127.0.0.1:1"}}));
        assert!(matches!(machine.not_run(KubeletProxy).await, NotRun::Unable(_)));
        machine.fakes.systemd.add_running(KUBELET);
        machine.fakes.systemd.edit(KUBELET, |unit| unit.main_pid = Some(7));
        machine.write("/proc/7/environ", DEAD_PROXY);
        assert!(machine.findings(KubeletProxy).await.is_empty());
    }
}
