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
        })
    }
}
