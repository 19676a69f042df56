//! GCE's metadata server.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::StatusCode;

use crate::error::{Error, Result};
use crate::fetch::download::Credentials;
use crate::fetch::http;
use crate::fetch::http::HttpConfig;
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::secret::{Secret, Url};

/// The metadata server's usual address.
pub const ADDRESS: &str = "http://metadata.google.internal";
const TIMEOUT: Duration = Duration::from_secs(10);

/// A value below `instance/`, or `None` if it is not set.
pub async fn instance(base: &Url, path: &str, reporter: &Reporter) -> Result<Option<String>> {
    let client = HttpConfig::default().direct_client(TIMEOUT)?;
    let url = base.child(&format!("computeMetadata/v1/instance/{path}"));
    let attempt = || async {
        let response = http::send(client.get(url.expose().clone()).header("Metadata-Flavor", "Google")).await?;
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::OK if http::header_text(&response, "metadata-flavor") != Some("Google") => {
                Err(Error::new("the reply is not from a metadata server").transient())
            }
            _ => Ok(Some(String::from_utf8_lossy(&http::success(response).await?).into_owned())),
        }
    };
    reporter.retry(Backoff::STEADY, || async { attempt().await.map_err(|error| error.context(&url)) }).await
}

/// The instance's own account, by the metadata server that gives its tokens.
pub struct ServiceAccount(pub Url);

impl ServiceAccount {
    /// An `Authorization` header for Cloud Storage, or `None` if the instance has no account that may use it.
    async fn storage_token(&self, reporter: &Reporter) -> Result<Option<Secret>> {
        // Cloud Storage refuses a token without one of these, even for a public file.
        const SCOPES: [&str; 2] = ["/auth/devstorage", "/auth/cloud-platform"];
        let Some(scopes) = instance(&self.0, "service-accounts/default/scopes", reporter).await? else {
            return Ok(None);
        };
        if !SCOPES.iter().any(|scope| scopes.contains(scope)) {
            return Ok(None);
        }
        let reply = instance(&self.0, "service-accounts/default/token", reporter).await?;
        let reply = reply.and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok());
        let token = reply.as_ref().and_then(|reply| reply["access_token"].as_str());
        let token = token.ok_or_else(|| Error::new("the metadata server did not return an access token"))?;
        Ok(Some(Secret::new(format!("Bearer {token}"))))
    }
}

#[async_trait]
impl Credentials for ServiceAccount {
    async fn authorization(&self, url: &Url, reporter: &Reporter) -> Option<Secret> {
        let is_cloud_storage = url.expose().scheme() == "https" && url.host() == "storage.googleapis.com";
        // An address with a query is signed, and so brings its own.
        if !is_cloud_storage || url.expose().query().is_some() {
            return None;
        }
        match self.storage_token(reporter).await {
            Ok(token) => token,
            Err(error) => {
                reporter.warn(format!(
                    "the request to Cloud Storage is sent without the instance's service account token: {error}"
                ));
                None
            }
        }
    }
}
