//! One file from a list of mirrors: hashed as it streams, resumed when cut, retried with backoff.

mod mirror;
mod partial;
mod published;

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Client, RequestBuilder, Response, StatusCode, header};
use tokio::time::Instant;

use self::mirror::{Failure, Fault, Mirror, summary};
use self::partial::Partial;
use self::published::Published;
use super::archive::streaming::Streaming;
use super::digest::Digest;
use super::http;
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::secret::{Secret, Url};
use crate::sys::blocking;

const MAX_BYTES: u64 = 8 << 30;

/// The download of one file.
pub struct Download<'a> {
    pub client: &'a Client,
    pub reporter: &'a Reporter,
    pub mirrors: &'a [Url],
    /// What it must hash to. With none, a digest published beside the file is used.
    pub digest: Option<&'a Digest>,
    /// Refuse a file whose digest is neither given nor published.
    pub require_digest: bool,
    pub credentials: Option<&'a dyn Credentials>,
    /// What is given the bytes as they arrive, before they are verified.
    pub streaming: Option<&'a Streaming>,
}

/// A source of `Authorization` headers. It is asked for each request, for a token may not outlast the retries.
#[async_trait]
pub trait Credentials: Send + Sync {
    /// The `Authorization` header that this address may be sent.
    async fn authorization(&self, url: &Url, reporter: &Reporter) -> Option<Secret>;

    /// Takes a reply of 401, and says whether the request is worth making again with another header.
    async fn renew(&self, _refusal: &Response) -> Result<bool> {
        Ok(false)
    }
}

/// A verified download's digest, and what the caller made of its content.
pub struct Downloaded<T> {
    pub digest: Digest,
    pub accepted: T,
}

type Attempt<T> = Result<T, Failure>;

impl Download<'_> {
    /// Downloads to `path`, going on from what is there. `accept` then checks the whole file: a
    /// transient error from it means that the content is wrong, and the file is fetched again.
    pub async fn to<T>(&self, path: &Path, mut accept: impl FnMut(&mut File) -> Result<T>) -> Result<Downloaded<T>> {
        let mut partial = Partial::open(path)?;
        let mut mirrors: Vec<_> = self.mirrors.iter().map(Mirror::new).collect();
        let mut backoff = Backoff::GENTLE;
        let mut furthest = 0;
        loop {
            for index in 0..mirrors.len() {
                let mirror = &mut mirrors[index];
                if mirror.is_spent() || mirror.due > Instant::now() {
                    continue;
                }
                match self.attempt(mirror.url, &mut partial, &mut accept).await {
                    Ok(downloaded) => return Ok(downloaded),
                    Err(Failure { fault: Fault::Local, error }) => return Err(error),
                    Err(failure) => {
                        mirror.record(failure);
                        self.reporter.waiting(summary(&mirrors));
                    }
                }
            }
            let next_due = mirrors.iter().filter(|mirror| !mirror.is_spent()).map(|mirror| mirror.due).min();
            let Some(next_due) = next_due else { return Err(summary(&mirrors)) };
            if partial.length() > furthest {
                // A transfer that gets further each time is not one to back off from.
                backoff = Backoff::GENTLE;
                furthest = partial.length();
            }
            tokio::time::sleep_until(next_due.max(Instant::now() + backoff.next_pause())).await;
        }
    }

    async fn attempt<T>(
        &self,
        url: &Url,
        partial: &mut Partial,
        accept: &mut impl FnMut(&mut File) -> Result<T>,
    ) -> Attempt<Downloaded<T>> {
        let published = match self.digest {
            Some(given) => Published::Digest(given.clone()),
            None => self.published(url).await?,
        };
        if self.require_digest {
            published.require()?;
        }
        let mut expected = published.digest();

        blocking(|| partial.prepare(url, expected.as_ref())).map_err(Failure::local)?;
        let mut reply = "an earlier download".to_owned();
        if expected != Some(partial.digest()) || partial.length() == 0 {
            reply = self.transfer(url, partial).await?;
        }
        // The denial may have passed meanwhile, for the file itself has come.
        if published == Published::Denied
            && let Some(late) = self.published(url).await?.digest()
        {
            blocking(|| partial.prepare(url, Some(&late))).map_err(Failure::local)?;
            expected = Some(late);
        }

        let digest = partial.digest();
        let verdict = match &expected {
            Some(expected) if *expected != digest => Err(Error::new(format!("expected {expected}")).transient()),
            _ => blocking(|| partial.finish().and_then(&mut *accept)),
        };
        match verdict {
            Ok(accepted) => {
                if expected.is_none() {
                    self.reporter.warn(format!(
                        "{url} has no digest to verify it against; the downloaded file's digest is {digest}"
                    ));
                }
                Ok(Downloaded { digest, accepted })
            }
            Err(error) if error.is_transient() => {
                let got = format!("got {} bytes ({reply}) with {digest}", partial.length());
                partial.restart().map_err(Failure::local)?;
                Err(Failure { fault: Fault::WrongContent, error: error.context(got) })
            }
            Err(error) => Err(Failure::local(error)),
        }
    }

    async fn get(&self, url: &Url) -> RequestBuilder {
        let mut request = self.client.get(url.expose().clone());
        if let Some(credentials) = self.credentials
            && let Some(value) = credentials.authorization(url, self.reporter).await
        {
            request = request.header(header::AUTHORIZATION, value.expose());
        }
        request
    }

    /// Appends the rest of the file to `partial`, and describes the reply.
    async fn transfer(&self, url: &Url, partial: &mut Partial) -> Attempt<String> {
        let mut response = self.request_rest(url, partial).await?;
        let kind = http::header_text(&response, header::CONTENT_TYPE).unwrap_or("no content type");
        let reply = format!("HTTP {}, {kind}", response.status().as_u16());
        let total = response.content_length().map(|rest| partial.length().saturating_add(rest));
        let mut reported = Instant::now();
        loop {
            let chunk = response.chunk().await.map_err(|error| {
                Failure::network(http::transport_error(error).context(format!("after {} bytes", partial.length())))
            })?;
            let Some(chunk) = chunk else { return Ok(reply) };
            if total.unwrap_or(partial.length()) > MAX_BYTES {
                return Err(Failure::missing(format!("the file is larger than {} GiB", MAX_BYTES >> 30)));
            }
            let append = || {
                if let Some(streaming) = self.streaming {
                    streaming.feed(partial.length(), &chunk);
                }
                partial.append(&chunk)
            };
            blocking(append).map_err(Failure::local)?;
            if reported.elapsed() > Duration::from_millis(500) {
                reported = Instant::now();
                let of = total.map_or(String::new(), |total| format!(" of {}", total >> 20));
                self.reporter.progress(format!("{}{of} MiB from {url}", partial.length() >> 20));
            }
        }
    }

    /// A reply whose body goes on exactly where `partial` ends, which may be at its start again.
    async fn request_rest(&self, url: &Url, partial: &mut Partial) -> Attempt<Response> {
        self.reporter.progress(format!("requesting {url}"));
        let mut renewable = self.credentials;
        loop {
            let mut request = self.get(url).await;
            if partial.length() > 0 {
                request = request.header(header::RANGE, format!("bytes={}-", partial.length()));
                if let Some(validator) = partial.validator(url) {
                    request = request.header(header::IF_RANGE, validator);
                }
            }
            let response = http::send(request).await.map_err(Failure::network)?;
            if response.status() == StatusCode::UNAUTHORIZED
                && let Some(credentials) = renewable.take()
                && credentials.renew(&response).await.map_err(Failure::of_login)?
            {
                continue;
            }
            let range = http::header_text(&response, header::CONTENT_RANGE).unwrap_or_default();
            match response.status() {
                StatusCode::OK => {
                    partial.restart().map_err(Failure::local)?;
                    if let Some(validator) = validator(&response) {
                        partial.set_origin(url, validator);
                    }
                    return Ok(response);
                }
                StatusCode::PARTIAL_CONTENT if range.starts_with(&format!("bytes {}-", partial.length())) => {
                    return Ok(response);
                }
                StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE if partial.length() > 0 => {
                    partial.restart().map_err(Failure::local)?;
                }
                _ => return Err(Failure::status(&response)),
            }
        }
    }
}

/// A server's name for this version of a file, if it gives one that `If-Range` accepts.
fn validator(response: &Response) -> Option<&str> {
    let strong_tag = http::header_text(response, header::ETAG).filter(|tag| !tag.starts_with("W/"));
    strong_tag.or(http::header_text(response, header::LAST_MODIFIED))
}
