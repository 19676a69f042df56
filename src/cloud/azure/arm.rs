//! Azure Resource Manager on Azure Stack Hub: a token, and reads that follow paging and throttling.

use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use reqwest::{Client, RequestBuilder, StatusCode, header};
use serde_json::{Value, json};
use sha1::{Digest as _, Sha1};

use crate::engine::context::Context;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::fetch::http;
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::secret::{Secret, Url};
use crate::spec::{Azure, ClientCertificate};
use crate::sys::process::Command;
use crate::sys::system::System;
use crate::x509;
use crate::x509::{Certificate, KeyPair};

const RETRIES: Backoff = Backoff::GENTLE.timeout(Duration::from_secs(600));
const MAX_PAGES: usize = 1000;

/// A client of the resource manager that has logged in.
pub struct Arm<'a> {
    client: &'a Client,
    reporter: &'a Reporter,
    endpoint: Url,
    api_version: &'a str,
    token: Secret,
}

fn endpoint(field: &str, text: &str) -> Result<Url> {
    Url::parse(text).map_err(|reason| Error::new(format!("the cloud's {field}: {reason}")))
}

/// The JSON reply to a request, with retries.
///
/// A refusal is reported by its code alone, for the server's own words may quote what we sent.
async fn call(reporter: &Reporter, url: &Url, code: ExitCode, request: impl Fn() -> RequestBuilder) -> Result<Value> {
    let attempt = || async {
        let response = http::send(request()).await?;
        if !matches!(response.status(), StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return http::json(response).await;
        }
        let status = response.status();
        // A refusal that is not JSON gives no reason.
        let reply: Value = serde_json::from_slice(&http::body(response).await?).unwrap_or_default();
        let reason = reply["error"]["code"].as_str().or(reply["error"].as_str()).unwrap_or("no reason given");
        Err(Error::new(format!("HTTP {status}: {reason}")))
    };
    reporter.retry(RETRIES, || async { attempt().await.map_err(|error| error.context(url).code(code)) }).await
}

impl<'a> Arm<'a> {
    /// Gets a token for the service principal.
    ///
    /// `pfx` is where the client certificate, if there is one, has been written.
    pub async fn log_in(client: &'a Client, cx: &'a Context, azure: &'a Azure, pfx: &Path) -> Result<Self> {
        let reporter = &cx.reporter;
        // Without one there are no endpoints, and the first of them is named as unusable.
        let cloud = azure.environment.clone().unwrap_or_default();
        let login = endpoint("activeDirectoryEndpoint", &cloud.active_directory_endpoint)?;
        let url = login.child(&format!("{}/oauth2/token", azure.login_tenant()));
        let mut form = vec![
            ("grant_type", "client_credentials".to_owned()),
            ("client_id", azure.client_id.clone()),
            ("resource", cloud.service_management_endpoint),
        ];
        match (&azure.client_certificate, &azure.client_secret) {
            (Some(certificate), _) => {
                let pair = open_pfx(&cx.system, pfx, certificate).await?;
                form.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".into()));
                form.push(("client_assertion", assertion(&pair, &azure.client_id, &url)?));
            }
            (None, Some(secret)) => form.push(("client_secret", secret.expose().into())),
            (None, None) => {
                return Err(Error::new("the service principal has neither a client secret nor a client certificate"));
            }
        }
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let post =
            || client.post(url.expose().clone()).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let reply = call(reporter, &url, ExitCode::ArmToken, || post().body(body.clone())).await?;
        let token = reply["access_token"]
            .as_str()
            .ok_or_else(|| Error::new(format!("the reply from {url} has no access_token")))?;
        let endpoint = endpoint("resourceManagerEndpoint", &cloud.resource_manager_endpoint)?;
        Ok(Self { client, reporter, endpoint, api_version: &azure.network_api_version, token: Secret::new(token) })
    }

    fn url(&self, id: &str) -> Url {
        self.endpoint.child(&format!("{id}?api-version={}", self.api_version))
    }

    async fn read(&self, url: &Url, code: ExitCode) -> Result<Value> {
        call(self.reporter, url, code, || self.client.get(url.expose().clone()).bearer_auth(self.token.expose())).await
    }

    /// The resource with this id. A failure exits with `code`.
    pub async fn get(&self, id: &str, code: ExitCode) -> Result<Value> {
        self.read(&self.url(id), code).await
    }

    /// The entries of a list that `is_wanted`, from all its pages.
    pub async fn list(&self, id: &str, is_wanted: impl Fn(&Value) -> bool, code: ExitCode) -> Result<Vec<Value>> {
        let mut url = self.url(id);
        let mut found = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = self.read(&url, code).await?;
            if let Some(entries) = page["value"].as_array() {
                found.extend(entries.iter().filter(|entry| is_wanted(entry)).cloned());
            }
            let Some(next) = page["nextLink"].as_str().filter(|next| !next.is_empty()) else { return Ok(found) };
            url = endpoint("nextLink", next)?;
            if url.expose().origin() != self.endpoint.expose().origin() {
                return Err(Error::new(format!(
                    "ARM's nextLink points to another server, {url}, which must not be given the token"
                )));
            }
        }
        Err(Error::new(format!("the list from ARM has more than {MAX_PAGES} pages")))
    }
}

/// The pair in a PFX file, opened by `openssl`, which every image has for its CA store.
async fn open_pfx(system: &System, path: &Path, certificate: &ClientCertificate) -> Result<KeyPair> {
    let command = Command::new("openssl").args(["pkcs12", "-nodes", "-passin", "stdin", "-in"]).arg(path);
    let command = command.stdin(format!("{}\n", certificate.password.expose()));
    let mut output = system.output(&command).await?;
    if !output.success() {
        // Windows still exports PFX files with RC2.
        output = system.output(&command.arg("-legacy")).await?;
    }
    let key = Secret::new(output.stdout);
    let cert = Certificate::all_in(key.expose()).into_iter().find(|cert| cert.check_key(&key).is_ok());
    let unusable = || {
        Error::new(format!("cannot read a certificate and its private key from {}; check its password", path.display()))
    };
    Ok(KeyPair { cert: cert.ok_or_else(unusable)?, key })
}

/// A JWT that shows we hold the certificate's key (RFC 7523).
fn assertion(pair: &KeyPair, client_id: &str, audience: &Url) -> Result<String> {
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let thumbprint = Sha1::digest(pair.cert.der());
    let head = json!({
        "alg": "RS256",
        "typ": "JWT",
        "x5t": encode(&thumbprint),
        "x5c": [BASE64_STANDARD.encode(pair.cert.der())],
    });
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs());
    let claims = json!({
        "aud": audience.expose().as_str(),
        "iss": client_id,
        "sub": client_id,
        "jti": format!("{:032x}", fastrand::u128(..)),
        "nbf": now.saturating_sub(300),
        "exp": now + 900,
    });
    let signed = format!("{}.{}", encode(head.to_string().as_bytes()), encode(claims.to_string().as_bytes()));
    Ok(format!("{signed}.{}", encode(&x509::sign_rs256(&pair.key, signed.as_bytes())?)))
}
