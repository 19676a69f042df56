//! What a registry says of an image: its manifest, or an index of manifests for several platforms.

use oci_spec::image::{Arch, MediaType, Os, Platform};
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::fetch::digest::Digest;

/// A manifest or an index, in OCI's or Docker's form.
///
/// It stands for both of [`oci_spec::image::ImageManifest`] and [`oci_spec::image::ImageIndex`], which refuse a
/// document that lacks `schemaVersion`, `config`, a size or a media type. A pull needs none of those.
pub struct Manifest {
    pub digest: Digest,
    /// The document as it came, which is what the digest is of.
    pub bytes: Vec<u8>,
    document: Document,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    media_type: Option<MediaType>,
    #[serde(default)]
    manifests: Vec<Entry>,
    #[serde(default)]
    layers: Vec<Entry>,
    config: Option<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    digest: Digest,
    platform: Option<Platform>,
}

impl Manifest {
    /// Reads a document that has been shown to have this digest.
    pub fn parse(digest: Digest, bytes: Vec<u8>) -> Result<Self> {
        let document = serde_json::from_slice(&bytes).map_err(|_| Error::new("the image manifest cannot be parsed"))?;
        Ok(Self { digest, bytes, document })
    }

    /// Its media type, which OCI's form may leave out.
    pub fn media_type(&self) -> MediaType {
        self.document.media_type.clone().unwrap_or(MediaType::ImageManifest)
    }

    /// Whether it only points at other manifests.
    pub fn is_index(&self) -> bool {
        self.document.layers.is_empty()
    }

    /// The digest of an index's manifest for Linux on this architecture.
    pub fn for_linux_on(&self, architecture: &Arch) -> Option<&Digest> {
        let is_ours = |platform: &Platform| *platform.os() == Os::Linux && platform.architecture() == architecture;
        let entry = self.document.manifests.iter().find(|entry| entry.platform.as_ref().is_some_and(is_ours))?;
        Some(&entry.digest)
    }

    /// The layers, the lowest first.
    pub fn layers(&self) -> impl DoubleEndedIterator<Item = &Digest> {
        self.document.layers.iter().map(|layer| &layer.digest)
    }

    /// The config, if it has one, and then the layers.
    pub fn blobs(&self) -> Vec<&Digest> {
        let mut blobs: Vec<_> = self.layers().collect();
        if let Some(config) = &self.document.config {
            blobs.insert(0, &config.digest);
        }
        blobs
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fetch::digest::Algorithm;

    fn digest(content: &str) -> Digest {
        Algorithm::Sha256.of(content.as_bytes())
    }

    fn manifest(document: Value) -> Manifest {
        Manifest::parse(digest("manifest"), document.to_string().into()).unwrap()
    }

    #[test]
    fn a_docker_list_yields_the_manifest_for_linux_on_this_architecture() {
        let entry = |os: &str, architecture: &str| {
            let platform = json!({"os": os, "architecture": architecture, "os.version": "10.0"});
            json!({"digest": digest(&format!("{os}/{architecture}")), "platform": platform})
        };
        let index = manifest(json!({
            "mediaType": "application/vnd.docker.distribution.manifest.list.v2+json",
            "manifests": [
                {"digest": digest("no platform")},
                entry("unknown", "unknown"),
                entry("windows", "amd64"),
                entry("linux", "arm64"),
                entry("linux", "amd64"),
            ],
        }));
        assert!(index.is_index());
        assert_eq!(index.for_linux_on(&Arch::Amd64), Some(&digest("linux/amd64")));
        assert_eq!(index.for_linux_on(&Arch::ARM64), Some(&digest("linux/arm64")));
        assert_eq!(index.for_linux_on(&Arch::s390x), None);
    }

    #[test]
    fn a_manifest_needs_nothing_but_the_digests_of_its_layers() {
        let bare = manifest(json!({"layers": [{"digest": digest("layer")}]}));
        assert!(!bare.is_index());
        assert_eq!(bare.blobs(), [&digest("layer")]);
        assert_eq!(bare.media_type(), MediaType::ImageManifest);
    }

    #[test]
    fn a_layer_that_could_not_be_verified_spoils_the_manifest() {
        let document = json!({"layers": [{"digest": "md5:0123"}]});
        assert!(Manifest::parse(digest("manifest"), document.to_string().into()).is_err());
    }
}
