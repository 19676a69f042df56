//! The few requests that a node makes of the API server and its own kubelet.

use std::time::{Duration, SystemTime};

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, Response, StatusCode};
use serde_json::Value;

use crate::error::{Error, Result, ResultExt};
use crate::facts::is_about_to_reboot;
use crate::fetch::http;
use crate::fetch::http::HttpConfig;
use crate::secret::Secret;
use crate::spec::paths;
use crate::sys::root::Root;
use crate::x509::KeyPair;

/// The one object that a machine may read before it has joined.
pub const CLUSTER_INFO: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
/// The system namespace, whose annotations note the add-ons that have been applied.
pub const KUBE_SYSTEM: &str = "/api/v1/namespaces/kube-system";
pub const SIGNING_REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const TIMEOUT: Duration = Duration::from_secs(5);
/// How many of a server's failing health checks an error names.
const MAX_NAMED_CHECKS: usize = 4;

/// The API server's address, with the credentials that this node has for it.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub tls: HttpConfig,
    /// A wait is dropped if a reboot is pending, for the cluster is about to lose this node anyway.
    pub yields_to_reboot: bool,
}

impl Api {
    /// A client for it. Without credentials from the config, it uses the certificate that the kubelet has by now.
    pub fn connect(&self, root: &Root) -> Result<Server> {
        let mut config = self.tls.clone();
        if config.identity.is_none() && config.token.is_none() {
            config.identity = root.text(paths::KUBELET_OWN_PAIR).and_then(|bundle| KeyPair::in_bundle(&bundle));
        }
        Server::new(&self.url, &config)
    }

    /// Whether a wait for it is given up for a pending reboot.
    pub fn is_wait_dropped(&self, root: &Root) -> bool {
        self.yields_to_reboot && is_about_to_reboot(root)
    }
}

/// A client of the API server or the kubelet. Its failures are transient, for either may be starting.
#[derive(Clone)]
pub struct Server {
    url: String,
    client: Client,
}

/// What the API server says of a node.
pub struct NodeStatus {
    /// The boot on which its kubelet last reported. Empty until it has.
    pub boot_id: String,
    /// What the kubelet says is missing, until the node is Ready.
    pub not_ready: Option<String>,
}

impl NodeStatus {
    /// What a Node object says.
    pub fn of(node: &Value) -> Self {
        let conditions = node["status"]["conditions"].as_array().map_or(&[][..], Vec::as_slice);
        let ready = conditions.iter().find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null);
        let not_ready = if ready["status"] == "True" {
            None
        } else {
            Some(ready["message"].as_str().unwrap_or("no status yet").into())
        };
        Self { boot_id: node["status"]["nodeInfo"]["bootID"].as_str().unwrap_or_default().into(), not_ready }
    }
}

/// The API server's reply, whatever its status.
pub struct Reply {
    pub status: StatusCode,
    /// The object, or the `Status` that says why not. It is null if the reply is not JSON.
    pub body: Value,
}

impl Reply {
    /// Whether the server has turned this client away.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }

    /// The object, or the server's own account of the failure. A conflict and a busy or broken server are transient.
    pub fn object(self) -> Result<Value> {
        let Self { status, body } = self;
        if status.is_success() {
            return Ok(body);
        }
        let error = Error::new(body["message"].as_str().map_or(format!("HTTP {status}"), str::to_owned));
        let may_pass =
            status.is_server_error() || matches!(status, StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS);
        Err(if may_pass { error.transient() } else { error })
    }
}

impl Server {
    /// A client that goes through no proxy.
    pub fn new(url: &str, config: &HttpConfig) -> Result<Self> {
        Ok(Self { url: url.trim_end_matches('/').into(), client: config.direct_client(TIMEOUT)? })
    }

    /// A client that shows no credentials and takes any server, for a reply that proves itself.
    pub fn unverified(url: &str) -> Result<Self> {
        let builder = Client::builder().tls_danger_accept_invalid_certs(true).no_proxy().timeout(TIMEOUT);
        let client =
            builder.redirect(reqwest::redirect::Policy::none()).build().with_context(|| "cannot set up HTTP")?;
        Ok(Self { url: url.trim_end_matches('/').into(), client })
    }

    fn failure(&self, error: Error) -> Error {
        error.context(&self.url).transient()
    }

    async fn get(&self, path: &str) -> Result<Response> {
        http::send(self.client.get(format!("{}{path}", self.url))).await.map_err(|error| self.failure(error))
    }

    /// The successful reply to a request that may take `timeout`, for the caller to read as it arrives.
    pub async fn stream(&self, path: &str, timeout: Duration) -> Result<Response> {
        let request = self.client.get(format!("{}{path}", self.url)).timeout(timeout);
        let response = http::send(request).await.map_err(|error| self.failure(error))?;
        if response.status().is_success() { Ok(response) } else { Err(self.failure(http::status_error(&response))) }
    }

    /// Asks a health endpoint. The error names the checks that do not pass yet.
    pub async fn require_healthy(&self, path: &str) -> Result<()> {
        let response = self.get(path).await?;
        let status = response.status();
        if status == StatusCode::OK {
            return Ok(());
        }
        // The status is the news; the body only adds detail.
        let body = http::body(response).await.unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let failing = body.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next());
        let failing: Vec<_> = failing.take(MAX_NAMED_CHECKS).collect();
        Err(self.failure(Error::new(format!("{path} returned {status} {}", failing.join(" ")).trim_end())))
    }

    /// Whether the server knows this bearer token.
    pub async fn accepts_token(&self, token: Option<&Secret>) -> Result<bool> {
        let request = self.client.get(format!("{}/version", self.url)).bearer_auth(token.map_or("", Secret::expose));
        let response = http::send(request).await.map_err(|error| self.failure(error))?;
        Ok(response.status() != StatusCode::UNAUTHORIZED)
    }

    /// The server's clock, to the second.
    pub async fn time(&self) -> Result<SystemTime> {
        let response = self.get("/version").await?;
        let date = http::header_text(&response, "date").unwrap_or_default();
        httpdate::parse_http_date(date).with_context(|| "the API server's reply has no valid Date header")
    }

    /// The object at this path of the API.
    pub async fn object(&self, path: &str) -> Result<Value> {
        http::json(self.get(path).await?).await.map_err(|error| self.failure(error))
    }

    /// The object at this path of the API, or `None` if there is none that this client may read.
    pub async fn find(&self, path: &str) -> Result<Option<Value>> {
        let response = self.get(path).await?;
        if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::FORBIDDEN) {
            return Ok(None);
        }
        http::json(response).await.map(Some).map_err(|error| self.failure(error))
    }

    /// The text at this path of the API, such as a pod's log.
    pub async fn text(&self, path: &str) -> Result<String> {
        let body = http::success(self.get(path).await?).await.map_err(|error| self.failure(error))?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    /// Sends a request to the API. The body of a `PATCH` is a merge patch.
    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let mut request = self.client.request(method, format!("{}{path}", self.url));
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, kind).body(body.to_string());
        }
        let response = http::send(request).await.map_err(|error| self.failure(error))?;
        let status = response.status();
        let body = http::body(response).await.map_err(|error| self.failure(error))?;
        Ok(Reply { status, body: serde_json::from_slice(&body).unwrap_or_default() })
    }

    /// The object of a node, or `None` if it has not registered.
    pub async fn node_object(&self, name: &str) -> Result<Option<Value>> {
        let reply = self.request(Method::GET, &format!("/api/v1/nodes/{name}"), None).await?;
        if reply.status == StatusCode::NOT_FOUND { Ok(None) } else { reply.object().map(Some) }
    }

    /// The API server's major and minor version.
    pub async fn minor_version(&self) -> Result<(u32, u32)> {
        let version = self.object("/version").await?;
        // A vendor's build has a plus after the number.
        let number = |field: &str| version[field].as_str()?.trim_end_matches('+').parse().ok();
        number("major")
            .zip(number("minor"))
            .ok_or_else(|| Error::new(format!("{} does not report its version", self.url)))
    }

    /// The status of a node. It is an error if the node has not registered.
    pub async fn node(&self, name: &str) -> Result<NodeStatus> {
        let response = self.get(&format!("/api/v1/nodes/{name}")).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Err(self.failure(Error::new(format!("node {name} has not registered"))));
        }
        let node: Value = http::json(response).await.map_err(|error| self.failure(error))?;
        Ok(NodeStatus::of(&node))
    }
}
