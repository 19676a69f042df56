//! A vendor's package repository, with its signing key.

use reqwest::StatusCode;

use crate::engine::context::Context;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::fetch::http;
use crate::resource::artifact::Downloads;
use crate::retry::backoff::Backoff;
use crate::secret::{Sensitivity, Url};
use crate::sys::root::Attributes;

/// Where the description of a repository comes from.
pub enum SourceList {
    /// The vendor publishes it. The exit code is for one that cannot be fetched or used.
    Published(Url, ExitCode),
    /// It is this line.
    Line(String),
}

/// A vendor's repository.
pub struct Repository {
    /// The stem of its files' names.
    pub name: &'static str,
    pub list: SourceList,
    /// Where its armoured signing key is published.
    pub key: Url,
    /// A second key, with which the vendor signs for newer systems. A mirror need not have it.
    pub newer_key: Option<Url>,
    /// The exit codes for a key that cannot be fetched, and for one that cannot be used.
    pub key_codes: (ExitCode, ExitCode),
}

async fn text(cx: &Context, downloads: &Downloads, url: &Url, code: ExitCode) -> Result<String> {
    let attempt = || async {
        let get = async { http::success(http::send(downloads.client()?.get(url.expose().clone())).await?).await };
        get.await.map_err(|error| error.context(url).code(code))
    };
    Ok(String::from_utf8_lossy(&cx.reporter.retry(Backoff::GENTLE, attempt).await?).into_owned())
}

/// As [`text`], and empty if the server has no such file. One that never says so gets a warning.
async fn text_if_published(cx: &Context, downloads: &Downloads, url: &Url) -> String {
    let attempt = || async {
        let response = http::send(downloads.client()?.get(url.expose().clone())).await?;
        if response.status() == StatusCode::NOT_FOUND { Ok(Vec::new()) } else { http::success(response).await }
    };
    match cx.reporter.retry(Backoff::GENTLE.attempts(5), attempt).await {
        Ok(body) => String::from_utf8_lossy(&body).into_owned(),
        Err(error) => {
            cx.reporter.warn(format!("continuing without {url}: {error}"));
            String::new()
        }
    }
}

impl Repository {
    /// Fetches the list and the keys, and has the package manager use them.
    pub(super) async fn add(&self, cx: &Context, downloads: &Downloads) -> Result<()> {
        let manager = &cx.system.packages;
        let list = match &self.list {
            SourceList::Line(line) => format!("{line}\n"),
            SourceList::Published(url, code) => {
                let list = text(cx, downloads, url, *code).await?;
                if !manager.is_source_list(&list) {
                    return Err(Error::new(format!("{url} is not an {} source list", manager.name())).code(*code));
                }
                list
            }
        };
        let (unreachable_code, unusable_code) = self.key_codes;
        let mut keys = text(cx, downloads, &self.key, unreachable_code).await?;
        if let Some(url) = &self.newer_key {
            keys += &text_if_published(cx, downloads, url).await;
        }
        let Some(files) = manager.repository_files(self.name, &list, &keys) else {
            return Err(Error::new(format!("{} is not a PGP public key", self.key)).code(unusable_code));
        };
        // The line is made from the same address as the key's. apt checks signatures as another user than root.
        let is_secret = matches!(self.list, SourceList::Line(_)) && self.key.sensitivity() == Sensitivity::Secret;
        for (path, content) in files {
            let mode = if is_secret && content == list.as_bytes() { 0o600 } else { 0o644 };
            cx.write(|| cx.root.write(&path, Attributes::mode(mode), &content)).await?;
        }
        Ok(())
    }
}
