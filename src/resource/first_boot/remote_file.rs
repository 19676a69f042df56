//! An entry of `write_files` whose content comes from a URL.

use std::time::Duration;

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Host, Rendered, Resource, Status};
use crate::error::Result;
use crate::fetch::http;
use crate::fetch::http::HttpConfig;
use crate::resource::file::File;
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::secret::Redactor;
use crate::spec::machine::RemoteSource;
use crate::spec::{Content, FileSpec};
use crate::sys::root::Root;

const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: Backoff = Backoff::GENTLE.attempts(5);

/// A file that is downloaded and then written.
pub struct RemoteFile {
    pub source: RemoteSource,
    /// The file's path, owner and mode. Its content is the fallback, if the source has one.
    pub spec: FileSpec,
}

impl RemoteFile {
    /// What was downloaded, or with a warning the fallback.
    async fn content(&self, reporter: &Reporter) -> Result<Content> {
        let client = HttpConfig::system().client(STALL_TIMEOUT)?;
        let attempt = || async {
            let mut request = client.get(self.source.url.expose().clone());
            for (name, value) in self.source.headers.iter() {
                request = request.header(name, value);
            }
            http::success(http::send(request).await?).await
        };
        match reporter.retry(RETRIES, attempt).await.map_err(|error| error.context(&self.source.url)) {
            Ok(bytes) => Ok(Content(bytes)),
            Err(error) if self.source.has_fallback => {
                reporter.warn(format!("the download failed, so the entry's `content` is used instead: {error}"));
                Ok(self.spec.content.clone())
            }
            Err(error) => Err(error),
        }
    }
}

#[async_trait]
impl Resource for RemoteFile {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Other, format!("fetch from {}", self.source.url)))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let spec = FileSpec { content: self.content(&cx.reporter).await?, ..self.spec.clone() };
        File::from_spec(spec, &Redactor::default()).owns_new_directories().apply(cx).await
    }

    fn hosts(&self, _: &Root) -> Vec<Host> {
        vec![Host::new(self.source.url.host(), "write_files")]
    }

    fn render(&self, _: &Root) -> Result<Rendered> {
        Ok(Rendered::LeftOut(self.spec.path.clone()))
    }
}
