//! The instance attributes that GCE's bootstrap reads, and the release that they name.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;

use crate::error::{Error, Result};
use crate::fetch::digest::Digest;
use crate::input::file;
use crate::input::reader::Reader;
use crate::secret::Url;
use crate::spec::{Problems, Source, Version, yaml};

/// The attribute with the node's settings, and the only one that must be there.
pub const KUBE_ENV: &str = "kube-env";
/// The attribute with the kubelet's config file.
pub const KUBELET_CONFIG: &str = "kubelet-config";
/// The attribute with the operator's own script.
pub const USER_SCRIPT: &str = "k8s-user-startup-script";
const MASTER_CERTS: &str = "kube-master-certs";
/// Every attribute that is read.
pub const ATTRIBUTES: [&str; 4] = [KUBE_ENV, KUBELET_CONFIG, MASTER_CERTS, USER_SCRIPT];
/// The key that lists the mirrors of the release's tarball.
pub const RELEASE_URLS: &str = "SERVER_BINARY_TAR_URL";

/// What the metadata server says of an instance.
#[derive(Clone, Default)]
pub struct Metadata {
    /// The text of those [`ATTRIBUTES`] that it has.
    pub attributes: BTreeMap<&'static str, String>,
    pub external_ip: Option<IpAddr>,
    /// The server that all this came from, unless it came from files.
    pub server: Option<Url>,
    /// The release as learnt from its tarball, where the address does not tell the version.
    pub release: Option<(Version, Digest)>,
}

impl Metadata {
    /// Reads a file with kube-env alone, or a directory with a file for each attribute.
    pub fn read(path: &Path) -> Result<Self> {
        let text_of =
            |path: &Path| file::read_text(path).map_err(|error| Error::input(format!("{} {error}", path.display())));
        let mut metadata = Self::default();
        if !path.is_dir() {
            metadata.attributes.insert(KUBE_ENV, text_of(path)?);
            return Ok(metadata);
        }
        for name in ATTRIBUTES {
            let file = path.join(name);
            if name == KUBE_ENV || file.exists() {
                metadata.attributes.insert(name, text_of(&file)?);
            }
        }
        Ok(metadata)
    }

    /// The keys of kube-env and of the master's certificates. Every scalar is text, as it was typed.
    pub(super) fn keys<'a>(&self, problems: &'a mut Problems) -> Option<Reader<'a>> {
        let mut given = BTreeMap::new();
        for name in [KUBE_ENV, MASTER_CERTS] {
            let Some(text) = self.attributes.get(name) else { continue };
            let keys = yaml::parse_lenient::<BTreeMap<String, Option<String>>>(text)
                .map_err(|error| format!("must be lines of KEY: 'value', but is {error}"));
            given.extend(problems.take(name, keys)?);
        }
        let mut values = BTreeMap::new();
        for (name, value) in given {
            if let Some(value) = value.as_deref().map(str::trim)
                && !value.is_empty()
            {
                values.insert(name, value.to_owned());
            }
        }
        Some(Reader::new(values, problems))
    }

    /// Where the release's tarball is. `None` if the keys that name it are broken, which the import reports.
    pub fn release_source(&self) -> Option<Source> {
        let mut problems = Problems::default();
        let source = release_source(&mut self.keys(&mut problems)?);
        problems.errors.is_empty().then_some(source)
    }
}

/// The mirrors and the digest of the release's tarball.
pub fn release_source(keys: &mut Reader<'_>) -> Source {
    let mut urls = Vec::new();
    for mirror in keys.list(RELEASE_URLS) {
        if let Some(url) = keys.parse(RELEASE_URLS, mirror) {
            urls.push(url);
        }
    }
    Source { urls, digest: keys.optional_as("SERVER_BINARY_TAR_HASH"), custom: true, ..Source::default() }
}

/// The version that a directory such as `v1.34.3` in one of the source's addresses names.
pub fn version_in(source: &Source) -> Option<Version> {
    let mut directories = source.urls.iter().flat_map(|url| url.expose().path().rsplit('/').skip(1));
    directories.find_map(|directory| directory.strip_prefix('v')?.replace("%2B", "+").try_into().ok())
}
