//! HTTP clients, and what their failures mean for a retry.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use reqwest::{Client, RequestBuilder, Response, StatusCode, header};
use rustls::CertificateError;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::digest::Algorithm;
use crate::error::{Error, ErrorKind, Result, ResultExt};
use crate::secret::{RedactedUrl, Secret};
use crate::x509;
use crate::x509::{Certificate, KeyPair};

const MAX_REPLY: usize = 4 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

/// The settings of an HTTP client: whom it trusts, who it says it is, and its way out.
#[derive(Clone, Default)]
pub struct HttpConfig {
    /// Whether the system's CAs are trusted as well as `roots`.
    pub system_roots: bool,
    pub roots: Vec<Certificate>,
    /// The client certificate.
    pub identity: Option<KeyPair>,
    /// A bearer token, for a client that has no certificate.
    pub token: Option<Secret>,
    /// The proxies to go through. With none, the proxy variables of our own environment apply.
    pub proxies: Vec<reqwest::Proxy>,
}

impl HttpConfig {
    /// Settings that trust the system's CAs and name no client.
    pub fn system() -> Self {
        Self { system_roots: true, ..Self::default() }
    }

    /// A client for the outside world. It gives up on a peer that is silent for `stall`.
    pub fn client(&self, stall: Duration) -> Result<Client> {
        let mut builder = self.builder()?.connect_timeout(stall).read_timeout(stall);
        for proxy in &self.proxies {
            builder = builder.proxy(proxy.clone());
        }
        builder.build().with_context(|| "cannot set up HTTP")
    }

    /// A client for short calls to this node and its cluster, which never go through a proxy.
    pub fn direct_client(&self, timeout: Duration) -> Result<Client> {
        self.builder()?.no_proxy().timeout(timeout).build().with_context(|| "cannot set up HTTP")
    }

    /// A client of the server at a Unix socket. The caller limits how long it waits.
    pub fn socket_client(&self, socket: &Path) -> Result<Client> {
        self.builder()?.no_proxy().unix_socket(socket).build().with_context(|| "cannot set up HTTP")
    }

    fn builder(&self) -> Result<reqwest::ClientBuilder> {
        let mut roots = rustls::RootCertStore::empty();
        if self.system_roots {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        roots.add_parsable_certificates(self.roots.iter().flat_map(chain));
        let config = rustls::ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()
            .with_context(|| "cannot set up TLS")?
            .with_root_certificates(roots);
        let config = match &self.identity {
            Some(pair) => config.with_client_cert_resolver(identity(pair)?),
            None => config.with_no_client_auth(),
        };
        let mut headers = header::HeaderMap::new();
        if let Some(token) = &self.token {
            let value = format!("Bearer {}", token.expose()).parse().with_context(|| "cannot use the token")?;
            headers.insert(header::AUTHORIZATION, value);
        }
        Ok(Client::builder()
            .default_headers(headers)
            .tls_backend_preconfigured(config)
            .user_agent(concat!("nodeboot/", env!("CARGO_PKG_VERSION"))))
    }
}

fn chain(bundle: &Certificate) -> Vec<CertificateDer<'static>> {
    Certificate::all_in(bundle.pem()).iter().map(|link| link.der().to_vec().into()).collect()
}

/// The pair as TLS uses it. Checking an RSA key takes milliseconds and a run makes dozens of clients, so it is kept.
fn identity(pair: &KeyPair) -> Result<Arc<SingleCertAndKey>> {
    static CHECKED: Mutex<BTreeMap<String, Arc<SingleCertAndKey>>> = Mutex::new(BTreeMap::new());
    let name = Algorithm::Sha256.of([pair.cert.pem(), pair.key.expose()].concat().as_bytes()).hex;
    let mut checked = CHECKED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(identity) = checked.get(&name) {
        return Ok(identity.clone());
    }
    let key = CertifiedKey::from_der(chain(&pair.cert), private_key(pair)?, &default_provider())
        .with_context(|| "cannot use the client certificate")?;
    Ok(checked.entry(name).or_insert(Arc::new(key.into())).clone())
}

fn private_key(pair: &KeyPair) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::try_from(x509::key_der(&pair.key).map_err(Error::new)?).map_err(Error::new)
}

/// The TLS settings of a server that shows `identity`, and asks for no certificate in return.
pub fn server_config(identity: &KeyPair) -> Result<rustls::ServerConfig> {
    rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .with_context(|| "cannot set up TLS")?
        .with_no_client_auth()
        .with_single_cert(chain(&identity.cert), private_key(identity)?)
        .with_context(|| "cannot use the server's certificate")
}

/// The error for a failure below HTTP, which may heal. It never quotes the URL, whose query may be a secret.
///
/// Its kind is [`ErrorKind::TimedOut`] if the server went silent, and [`ErrorKind::Untrusted`] if its certificate
/// was refused for a reason that waiting will not cure.
pub fn transport_error(error: reqwest::Error) -> Error {
    describe_failure(&error)
}

fn describe_failure(error: &reqwest::Error) -> Error {
    let stage = if error.is_connect() {
        "cannot connect"
    } else if error.is_timeout() {
        return Error::new("timed out waiting for the server").kind(ErrorKind::TimedOut).transient();
    } else if error.is_body() || error.is_decode() {
        "the transfer was interrupted"
    } else {
        "the request failed"
    };
    let cause = match sources(error).last() {
        Some(root_cause) => format!("{stage}: {root_cause}"),
        None => stage.to_owned(),
    };
    let kind = if sources(error).any(is_untrusted) { ErrorKind::Untrusted } else { ErrorKind::Other };
    Error::new(cause).kind(kind).transient()
}

fn sources(error: &reqwest::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(error.source(), |&source| source.source())
}

/// Whether this is rustls refusing a certificate for good. One that is not valid yet heals with the clock.
fn is_untrusted(error: &(dyn StdError + 'static)) -> bool {
    // `io::Error::source` skips the error that it wraps.
    if let Some(wrapped) = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        return is_untrusted(wrapped);
    }
    let Some(rustls::Error::InvalidCertificate(reason)) = error.downcast_ref() else { return false };
    !matches!(reason, CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. })
}

/// Sends a request, and returns the reply whatever its status.
pub async fn send(request: RequestBuilder) -> Result<Response> {
    send_raw(request).await.map_err(transport_error)
}

/// Like [`send`], for a caller that must look at the failure before it passes it to [`transport_error`].
///
/// Every request goes through here, so that `--verbose` shows it. Headers and bodies are never logged.
pub async fn send_raw(request: RequestBuilder) -> reqwest::Result<Response> {
    let (client, request) = request.build_split();
    let request = request?;
    let method = request.method().clone();
    let asked = request.url().clone();
    let url = RedactedUrl(&asked).to_string();
    let started = Instant::now();
    let result = client.execute(request).await;
    let millis = started.elapsed().as_millis();
    match &result {
        Ok(response) if *response.url() != asked => {
            let last = RedactedUrl(response.url());
            log::debug!("{method} {url}, redirected to {last}: HTTP {} in {millis} ms", response.status());
        }
        Ok(response) => log::debug!("{method} {url}: HTTP {} in {millis} ms", response.status()),
        Err(error) => log::debug!("{method} {url}: {} after {millis} ms", describe_failure(error)),
    }
    result
}

/// The error for an unwanted status. It is transient if the status says to come back.
pub fn status_error(response: &Response) -> Error {
    let status = response.status();
    let mut error = Error::new(format!("HTTP {status} ({})", describe(response)));
    if status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) {
        error.retry_after = Some(retry_after(response).unwrap_or_default().min(MAX_RETRY_AFTER));
    }
    error
}

/// A reply's content type and length, which say what came without quoting it.
pub fn describe(response: &Response) -> String {
    let kind = header_text(response, header::CONTENT_TYPE).unwrap_or("no content type");
    match response.content_length() {
        Some(length) => format!("{kind}, {length} bytes"),
        None => kind.to_owned(),
    }
}

/// A header's value, if it is there and is text.
pub fn header_text(response: &Response, name: impl header::AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = header_text(response, header::RETRY_AFTER)?.trim();
    let from_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(from_date)
}

/// The body of a reply that is meant to be small.
pub async fn body(mut response: Response) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(transport_error)? {
        if bytes.len() + chunk.len() > MAX_REPLY {
            return Err(Error::new(format!("the reply is larger than {} MiB", MAX_REPLY >> 20)));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// The body of a successful reply.
pub async fn success(response: Response) -> Result<Vec<u8>> {
    if !response.status().is_success() {
        return Err(status_error(&response));
    }
    body(response).await
}

/// The JSON of a successful reply. The error quotes none of it, for it may hold a token.
pub async fn json<T: serde::de::DeserializeOwned>(response: Response) -> Result<T> {
    let kind = describe(&response);
    serde_json::from_slice(&success(response).await?)
        .map_err(|_| Error::new(format!("the reply is not the expected JSON ({kind})")).transient())
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::x509::testing;

    /// The error of a request to a TLS server on loopback that shows `server`, by a client that trusts `ca`.
    async fn handshake_error(server: &KeyPair, ca: &KeyPair) -> Error {
        let key = PrivateKeyDer::try_from(x509::key_der(&server.key).unwrap()).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![server.cert.der().to_vec().into()], key)
            .unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/?sig=token", listener.local_addr().unwrap());
        let serving = std::thread::spawn(move || {
            let mut connection = rustls::ServerConnection::new(config.into()).unwrap();
            connection.complete_io(&mut listener.accept().unwrap().0).unwrap_err();
        });
        let config = HttpConfig { roots: vec![ca.cert.clone()], ..HttpConfig::default() };
        let error = send(config.direct_client(Duration::from_secs(3600)).unwrap().get(url)).await.unwrap_err();
        serving.join().unwrap();
        error
    }

    #[tokio::test]
    async fn a_certificate_of_another_ca_or_for_another_name_is_untrusted() {
        let ca = testing::authority("ca");
        let stranger = testing::server(&testing::authority("other"), &["127.0.0.1"]);
        for server in [stranger, testing::server(&ca, &["a.example"])] {
            let error = handshake_error(&server, &ca).await;
            assert_eq!(error.kind, ErrorKind::Untrusted, "{error}");
            assert!(!error.cause.contains("token"), "{error}");
        }
    }

    #[tokio::test]
    async fn a_certificate_that_is_not_valid_yet_may_heal_with_the_clock() {
        let ca = testing::authority("ca");
        let mut params = testing::params(&["127.0.0.1"]);
        params.not_before = rcgen::date_time_ymd(3000, 1, 1);
        let error = handshake_error(&testing::issue(Some(&ca), params), &ca).await;
        assert_eq!(error.kind, ErrorKind::Other, "{error}");
        assert!(error.is_transient());
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_never_answers_has_timed_out() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = HttpConfig::default().direct_client(Duration::from_secs(5)).unwrap();
        let error = send(client.get(format!("http://{}/", listener.local_addr().unwrap()))).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::TimedOut, "{error}");
        assert!(error.is_transient());
    }
}
