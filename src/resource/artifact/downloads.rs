//! What all the downloads of one run share.

use std::sync::{Arc, OnceLock};

use reqwest::Client;

use crate::engine::context::Context;
use crate::error::Result;
use crate::fetch::digest::Digest;
use crate::fetch::download::{Credentials, Download};
use crate::fetch::http::HttpConfig;
use crate::fetch::registry::Access;
use crate::fetch::registry::{Image, Login, Pull};
use crate::secret::Url;
use crate::spec::Artifacts;

/// The settings, credentials and HTTP client with which a run downloads.
pub struct Downloads {
    settings: Artifacts,
    login: Option<Login>,
    credentials: Option<Box<dyn Credentials>>,
    http: HttpConfig,
    /// Made on first use: a baked node never needs one, and the trust phase comes first.
    client: OnceLock<Result<Client>>,
}

impl Downloads {
    /// Downloads that log in nowhere.
    pub fn anonymous(settings: Artifacts, http: HttpConfig) -> Arc<Self> {
        Self::with_credentials(settings, None, None, http)
    }

    /// Downloads with a `login` for one registry, and `credentials` for the servers of files.
    pub fn with_credentials(
        settings: Artifacts,
        login: Option<Login>,
        credentials: Option<Box<dyn Credentials>>,
        http: HttpConfig,
    ) -> Arc<Self> {
        Arc::new(Self { settings, login, credentials, http, client: OnceLock::new() })
    }

    /// The HTTP client for the outside world.
    pub fn client(&self) -> Result<&Client> {
        let client = self.client.get_or_init(|| self.http.client(self.settings.stall_timeout.0));
        client.as_ref().map_err(Clone::clone)
    }

    /// Whether what has no digest is refused.
    pub(super) fn requires_digest(&self) -> bool {
        self.settings.require_digest
    }

    /// A pull of `image`. The login is shown only to the registry that it names.
    pub fn pull<'a>(&'a self, cx: &'a Context, image: &'a Image) -> Result<Pull<'a>> {
        let login = self.login.as_ref().filter(|login| login.is_for(image));
        let plain_http = self.settings.insecure_registries.contains(&image.registry);
        Ok(Pull { access: Access::new(self.client()?, image, login, plain_http), reporter: &cx.reporter })
    }

    /// A download of one file from any of `mirrors`.
    pub fn download<'a>(
        &'a self,
        cx: &'a Context,
        mirrors: &'a [Url],
        digest: Option<&'a Digest>,
    ) -> Result<Download<'a>> {
        Ok(Download {
            client: self.client()?,
            reporter: &cx.reporter,
            mirrors,
            digest,
            require_digest: self.requires_digest(),
            credentials: self.credentials.as_deref(),
            streaming: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use serde_json::json;

    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::fetch::cache;
    use crate::fetch::digest::Algorithm;
    use crate::golden::support::http::{Reply, Server};

    #[tokio::test(flavor = "multi_thread")]
    async fn a_checksum_that_is_denied_only_at_first_is_still_applied() {
        let (machine, server) = (Fixture::new(), Server::start());
        let right = Algorithm::Sha256.of(b"right");
        let mirrors = [server.script("/file", [Reply::ok("wrong"), Reply::ok("right")]).parse().unwrap()];
        server.script("/file.sha256", [Reply::status(403), Reply::ok(right.hex.clone())]);
        let downloads = Downloads::anonymous(Artifacts::default(), HttpConfig::default());

        let download = downloads.download(&machine.cx, &mirrors, None).unwrap();
        let found = cache::get(&machine.cx.root, &download, None, |_| Ok(())).await.unwrap();

        assert_eq!((found.digest, machine.warnings()), (right, Vec::new()));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_registrys_token_is_kept_between_requests_and_renewed_in_the_middle_of_a_blob() {
        let (machine, server) = (Fixture::new(), Server::start());
        let content = vec![7; 100_000];
        let layer = Algorithm::Sha256.of(&content);
        let issued = AtomicU32::new(0);
        server.respond("/token", move |_| {
            Reply::json(&json!({"token": issued.fetch_add(1, Ordering::SeqCst).to_string()}))
        });
        let refusal =
            Reply::status(401).header("WWW-Authenticate", &format!("Bearer realm=\"{}\"", server.url("/token")));
        let manifest = Reply::json(&json!({"layers": [{"digest": layer}]}));
        server.script("/v2/app/manifests/v1", [refusal.clone(), manifest]);
        let blob = format!("/v2/app/blobs/{layer}");
        server.script(&blob, [Reply::ok(content.clone()).cut_after(40_000), refusal, Reply::ok(content)]);
        let image: Image = server.url("/app:v1").trim_start_matches("http://").parse().unwrap();
        let settings = Artifacts { insecure_registries: vec![image.registry.clone()], ..Artifacts::default() };
        let downloads = Downloads::anonymous(settings, HttpConfig::default());

        let pull = downloads.pull(&machine.cx, &image).unwrap();
        pull.archive(&machine.cx.root, tempfile::tempfile().unwrap()).await.unwrap();

        let requests = server.requests_for(&blob);
        let asked: Vec<_> =
            requests.iter().map(|one| (one.headers["authorization"].as_str(), one.range_start())).collect();
        assert_eq!(asked, [("Bearer 0", None), ("Bearer 0", Some(40_000)), ("Bearer 1", Some(40_000))]);
        assert_eq!(server.requests_for("/v2/app/manifests/v1").len(), 2);
    }
}
