//! The request to Azure's instance metadata service, and its reply.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::StatusCode;
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::fetch::http;
use crate::fetch::http::HttpConfig;
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::secret::Url;
use crate::spec::machine::Instance;

/// The API versions to try, in order. The second is the newest on Azure Stack, and the third is known everywhere.
const VERSIONS: [&str; 3] = ["2021-08-01", "2021-05-01", "2019-06-01"];
const TIMEOUT: Duration = Duration::from_secs(5);
const RETRIES: Backoff = Backoff::STEADY.timeout(Duration::from_secs(300));
/// After this many requests in a row that were refused or dropped, a service that nothing promised is taken to be absent.
const MAX_UNANSWERED: u32 = 5;

/// What the service at `base` says of this VM. `is_promised` means that the platform has shown that there is one.
pub async fn instance(base: &Url, is_promised: bool, reporter: &Reporter) -> Result<Instance> {
    let client = HttpConfig::default().direct_client(TIMEOUT)?;
    let version = AtomicUsize::new(0);
    let unanswered = AtomicU32::new(0);
    let attempt = || async {
        let url = base.child(&format!("metadata/instance?api-version={}", VERSIONS[version.load(Relaxed)]));
        let response = match http::send_raw(client.get(url.expose().clone()).header("Metadata", "true")).await {
            Ok(response) => response,
            Err(error) => {
                if !is_promised && unanswered.fetch_add(1, Relaxed) + 1 >= MAX_UNANSWERED {
                    return Err(http::transport_error(error).permanent());
                }
                return Err(http::transport_error(error));
            }
        };
        unanswered.store(0, Relaxed);
        match response.status() {
            StatusCode::BAD_REQUEST if version.load(Relaxed) + 1 < VERSIONS.len() => {
                version.fetch_add(1, Relaxed);
                Err(http::status_error(&response).transient())
            }
            // Early in a boot, both mean "not yet".
            StatusCode::NOT_FOUND | StatusCode::GONE => Err(http::status_error(&response).transient()),
            _ => read(&http::json(response).await?),
        }
    };
    let within = |error: Error| error.context(format!("IMDS at {}", base.host()));
    reporter.retry(RETRIES, || async { attempt().await.map_err(within) }).await
}

/// A string that is not blank. IMDS gives an empty one for what is not set.
fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

fn read(document: &Value) -> Result<Instance> {
    let compute = &document["compute"];
    let id = text(&compute["vmId"]).ok_or_else(|| Error::new("the reply has no compute.vmId").transient())?;
    let user_data = match text(&compute["userData"]) {
        Some(encoded) => {
            BASE64_STANDARD.decode(encoded).map_err(|_| Error::new("the userData in the reply is not valid base64"))?
        }
        None => Vec::new(),
    };
    let profile = &compute["osProfile"];
    let keys = compute["publicKeys"].as_array().map_or(&[][..], Vec::as_slice);
    Ok(Instance {
        id,
        hostname: text(&profile["computerName"]),
        admin: text(&profile["adminUsername"]),
        allows_passwords: text(&profile["disablePasswordAuthentication"]).map(|is_off| is_off != "true"),
        keys: keys.iter().filter_map(|key| text(&key["keyData"])).collect(),
        user_data,
        meta_data: Map::from_iter([("imds".into(), document.clone())]),
        ..Instance::default()
    })
}
