//! An apt key from a key server, and a list of sources that needs one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Host, Rendered, Resource, Status};
use crate::error::{Error, Result};
use crate::fetch::http::{self, HttpConfig};
use crate::resource::file::File;
use crate::retry::backoff::Backoff;
use crate::secret::Url;
use crate::spec::machine::{AptKey, KeyId, KeyName};
use crate::sys::packages::apt::dearmor;
use crate::sys::packages::keyring;
use crate::sys::root::Root;

const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: Backoff = Backoff::GENTLE.attempts(5);

/// A signing key that is fetched by its id. Whatever else the server sends is left out, for apt would trust it too.
pub struct FetchedKey(pub AptKey);

async fn get(cx: &Context, url: &Url) -> Result<Vec<u8>> {
    let client = HttpConfig::system().client(STALL_TIMEOUT)?;
    let attempt = || async { http::success(http::send(client.get(url.expose().clone())).await?).await };
    cx.reporter.retry(RETRIES, attempt).await.map_err(|error| error.context(url))
}

/// The one key that `id` names in a server's answer.
fn chosen(answer: &[u8], id: &KeyId) -> Result<Vec<u8>> {
    let keys = dearmor(&String::from_utf8_lossy(answer)).and_then(|bytes| keyring::keys(&bytes));
    let mut keys = keys.ok_or_else(|| Error::new("the key server's response is not a PGP public key"))?;
    keys.retain(|key| id.names(&key.fingerprint));
    keys.dedup_by(|a, b| a.fingerprint == b.fingerprint);
    match <[_; 1]>::try_from(keys) {
        Ok([key]) => Ok(key.bytes),
        Err(keys) if keys.is_empty() => Err(Error::new(format!("it sent no key whose own id is {id}"))),
        Err(_) => {
            Err(Error::new(format!("the key server has several keys with the id {id}; give the full fingerprint")))
        }
    }
}

impl FetchedKey {
    async fn id(&self, cx: &Context) -> Result<KeyId> {
        let description = match &self.0.name {
            KeyName::Id(id) => return Ok(id.clone()),
            KeyName::Ppa(description) => description,
        };
        let archive: Option<Value> = serde_json::from_slice(&get(cx, description).await?).ok();
        let id = archive.and_then(|archive| KeyId::parse(archive["signing_key_fingerprint"].as_str()?));
        id.ok_or_else(|| {
            Error::new(format!("{description} lists no signing key; check that the PPA has published a package"))
        })
    }
}

#[async_trait]
impl Resource for FetchedKey {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Other, format!("fetch from {}", self.0.server.host())))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let AptKey { path, server, .. } = &self.0;
        let id = self.id(cx).await?;
        let answer = get(cx, &server.child(&format!("pks/lookup?op=get&options=mr&search=0x{id}"))).await?;
        let key = chosen(&answer, &id).map_err(|error| error.context(server.host()))?;
        File::new(path, key).apply(cx).await
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.0.path)
    }

    fn hosts(&self, _: &Root) -> Vec<Host> {
        let mut hosts = vec![Host::new(self.0.server.host(), "apt key")];
        if let KeyName::Ppa(description) = &self.0.name {
            hosts.push(Host::new(description.host(), "PPA"));
        }
        hosts
    }

    fn render(&self, _: &Root) -> Result<Rendered> {
        Ok(Rendered::LeftOut(self.0.path.clone()))
    }
}

/// A file of sources, which is written only once its keys are there.
pub struct SourceList {
    pub file: File,
    pub keys: Vec<PathBuf>,
}

#[async_trait]
impl Resource for SourceList {
    async fn check(&self, cx: &Context) -> Result<Status> {
        self.file.check(cx).await
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if let Some(missing) = self.keys.iter().find(|key| !cx.root.exists(key)) {
            return Err(Error::new(format!(
                "it was not written because its signing key {} is missing",
                missing.display()
            )));
        }
        self.file.apply(cx).await
    }

    fn path(&self) -> Option<&Path> {
        self.file.path()
    }

    fn render(&self, root: &Root) -> Result<Rendered> {
        self.file.render(root)
    }
}
