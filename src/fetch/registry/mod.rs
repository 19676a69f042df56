//! Takes files out of an image in an OCI or Docker registry, with every digest verified.

mod image;
mod image_archive;
mod login;
mod manifest;

use std::fs::File;

use oci_spec::image::Arch;
use reqwest::{Response, StatusCode, header};

pub use self::image::Image;
pub use self::image_archive::Writer;
pub use self::login::{Access, Login};
pub use self::manifest::Manifest;
use super::archive::{Selection, Unpacked, Unpacker};
use super::digest::{Algorithm, Digest};
use super::download::{Credentials, Download, Downloaded};
use super::{cache, http};
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::secret::Url;
use crate::sys::root::Root;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
     application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// The pull of one image.
pub struct Pull<'a> {
    pub access: Access<'a>,
    pub reporter: &'a Reporter,
}

impl Pull<'_> {
    /// The image's digest, and its manifest for this machine.
    async fn resolve(&self) -> Result<(Digest, Manifest)> {
        let top = self.manifest(self.access.image.digest.as_ref()).await?;
        if !top.is_index() {
            return Ok((top.digest.clone(), top));
        }
        let architecture = Arch::default();
        let Some(ours) = top.for_linux_on(&architecture) else {
            return Err(Error::new(format!("{} has no manifest for linux/{architecture}", self.access.image)));
        };
        let manifest = self.manifest(Some(ours)).await?;
        Ok((top.digest, manifest))
    }

    /// Fails unless the registry has the image for this machine.
    pub async fn require_image(&self) -> Result<()> {
        self.resolve().await.map(drop)
    }

    /// Hands `accept` one verified blob.
    async fn blob(&self, root: &Root, blob: &Digest, mut accept: impl FnMut(&mut File) -> Result<()>) -> Result<()> {
        let download = Download {
            client: self.access.client,
            reporter: self.reporter,
            mirrors: &[self.access.url(&format!("blobs/{blob}"))?],
            digest: Some(blob),
            require_digest: true,
            credentials: Some(&self.access),
            streaming: None,
        };
        let fetched = cache::get(root, &download, None, |file| accept(file).map_err(Error::permanent)).await;
        fetched.map(drop).map_err(|error| error.context(self.access.image))
    }

    /// Returns the selected files with the digest of the image.
    pub async fn files(&self, root: &Root, selection: &Selection) -> Result<Downloaded<Vec<Unpacked>>> {
        let (digest, manifest) = self.resolve().await?;
        let mut unpacker = Unpacker::new(root, selection);
        for layer in manifest.layers().rev() {
            self.blob(root, layer, |file| unpacker.read(file)).await?;
            if unpacker.is_satisfied() {
                break;
            }
        }
        Ok(Downloaded { digest, accepted: unpacker.finish().map_err(|error| error.context(self.access.image))? })
    }

    /// Writes the whole image to `out`, and returns its digest.
    pub async fn archive(&self, root: &Root, out: File) -> Result<Digest> {
        let (digest, manifest) = self.resolve().await?;
        let mut writer = image_archive::Writer::new(out);
        for blob in manifest.blobs() {
            self.blob(root, blob, |file| writer.add_blob(blob, file)).await?;
        }
        writer.finish(&self.access.image.name(), &manifest)?;
        Ok(digest)
    }

    async fn retry<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        self.reporter.progress(format!("requesting {}", self.access.image));
        self.reporter
            .retry(Backoff::GENTLE, || async { attempt().await.map_err(|error| error.context(self.access.image)) })
            .await
    }

    fn manifest_url(&self, digest: Option<&Digest>) -> Result<Url> {
        self.access.url(&format!("manifests/{}", digest.map_or(self.access.image.tag.clone(), Digest::to_string)))
    }

    /// The manifest with this digest, or else the one that the tag names.
    async fn manifest(&self, pinned: Option<&Digest>) -> Result<Manifest> {
        self.retry(|| async {
            let response = self.get(&self.manifest_url(pinned)?).await?;
            let claimed = http::header_text(&response, "docker-content-digest").and_then(|text| text.parse().ok());
            let bytes = http::success(response).await?;
            let expected: Option<Digest> = pinned.cloned().or(claimed);
            let algorithm = expected.as_ref().map_or(Algorithm::Sha256, |digest| digest.algorithm);
            let digest = algorithm.of(&bytes);
            if let Some(expected) = expected
                && expected != digest
            {
                return Err(Error::new(format!("the image manifest has the digest {digest}; expected {expected}")));
            }
            Manifest::parse(digest, bytes)
        })
        .await
    }

    /// A successful reply, after a login if the registry asks for one.
    async fn get(&self, url: &Url) -> Result<Response> {
        let ask = || async {
            let mut request = self.access.client.get(url.expose().clone()).header(header::ACCEPT, MANIFEST_TYPES);
            if let Some(value) = self.access.authorization(url, self.reporter).await {
                request = request.header(header::AUTHORIZATION, value.expose());
            }
            http::send(request).await
        };
        let mut response = ask().await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.access.renew(&response).await? {
            response = ask().await?;
        }
        if !response.status().is_success() {
            return Err(http::status_error(&response));
        }
        Ok(response)
    }
}
