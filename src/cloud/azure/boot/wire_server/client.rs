//! Requests to the wire server.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, header};
use roxmltree::Document;

use crate::cloud::azure::boot::lease;
use crate::cloud::boot::BootContext;
use crate::error::{Error, Result, ResultExt};
use crate::fetch::http;
use crate::fetch::http::HttpConfig;
use crate::secret::Url;

const TIMEOUT: Duration = Duration::from_secs(10);

/// The wire server of this VM.
pub struct WireServer {
    base: Url,
}

/// One of the wire server's XML documents.
pub struct Reply {
    name: &'static str,
    text: String,
}

impl Reply {
    /// The text of the first element of this name, if it has one.
    pub fn field(&self, name: &str) -> Result<Option<String>> {
        let not_xml = |_| Error::new(format!("{} is not XML", self.name)).transient();
        let document = Document::parse(self.text.trim_start_matches('\u{feff}')).map_err(not_xml)?;
        let element = document.descendants().find(|node| node.tag_name().name() == name);
        Ok(element.and_then(|element| element.text()).map(str::to_owned))
    }

    /// As [`Self::field`], for an element that a whole document has.
    pub fn required(&self, name: &str) -> Result<String> {
        self.field(name)?.ok_or_else(|| Error::new(format!("{} has no {name} element", self.name)).transient())
    }
}

impl WireServer {
    /// The one that the command line names, or else DHCP.
    pub fn of(cx: &BootContext) -> Result<Self> {
        let base = match &cx.options.wire_server {
            Some(given) => given.clone(),
            None => {
                Url::parse(&format!("http://{}", lease::wire_server(&cx.root))).with_context(|| "the wire server")?
            }
        };
        Ok(Self { base })
    }

    /// The error, with the server's address before it.
    pub fn blame(&self, error: Error) -> Error {
        error.context(format!("the wire server at {}", self.base.host()))
    }

    /// The current goal state.
    pub async fn goal_state(&self) -> Result<Reply> {
        let text = call(client()?.get(self.base.child("machine/?comp=goalstate").expose().clone())).await?;
        Ok(Reply { name: "the goal state", text })
    }

    /// The document at `address`, which the goal state gave, encrypted with `cipher` to this certificate in base64.
    pub async fn certificates(&self, address: &str, cipher: &str, recipient: &str) -> Result<Reply> {
        let named = Url::parse(address.trim()).with_context(|| "the address of the goal state's certificates")?;
        // Only the server that we were told of is ever asked, whatever host the document names.
        let mut url = self.base.expose().clone();
        url.set_path(named.expose().path());
        url.set_query(named.expose().query());
        let request = client()?.get(url).header("x-ms-cipher-name", cipher);
        let text = call(request.header("x-ms-guest-agent-public-x509-cert", recipient)).await?;
        Ok(Reply { name: "the certificates document", text })
    }

    /// Sends a report of the VM's health.
    pub async fn post_health(&self, report: String) -> Result<()> {
        let post = client()?.post(self.base.child("machine?comp=health").expose().clone());
        call(post.header(header::CONTENT_TYPE, "text/xml; charset=utf-8").body(report)).await.map(drop)
    }
}

fn client() -> Result<Client> {
    HttpConfig::default().direct_client(TIMEOUT)
}

/// The body of the reply. Every failure may pass: 403, 429 and 503 are throttling, and 410 asks for a fresh goal state.
async fn call(request: RequestBuilder) -> Result<String> {
    let request = request.header("x-ms-version", "2012-11-30").header("x-ms-agent-name", "nodeboot");
    let body = http::success(http::send(request).await?).await.map_err(Error::transient)?;
    Ok(String::from_utf8_lossy(&body).into_owned())
}
