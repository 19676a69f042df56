//! GCE's metadata server.

use std::time::Duration;

use reqwest::StatusCode;

use crate::error::{Error, Result};
use crate::fetch::http::{self, Tls};
use crate::notes::{Backoff, Notes};
use crate::secret::Url;

pub const ADDRESS: &str = "http://metadata.google.internal";
const TIMEOUT: Duration = Duration::from_secs(10);

/// A value below `instance/`, or `None` if it is not set.
pub async fn instance(base: &Url, path: &str, notes: &Notes) -> Result<Option<String>> {
    let (client, url) =
        (Tls::default().direct_client(TIMEOUT)?, base.child(&format!("computeMetadata/v1/instance/{path}")));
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
    notes.retry(Backoff::STEADY, || async { attempt().await.map_err(|error| error.within(&url)) }).await
}
