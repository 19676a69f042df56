//! The manifest of a baked image: what it holds, with digests. It has no secret, and outlives sealing.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::receipt::Receipt;
use crate::error::Result;
use crate::facts::IMAGE_MANIFEST;
use crate::fetch::digest::Digest;
use crate::spec::{Source, Version};
use crate::sys::root::{Attributes, Root};
use crate::sys::store::state;

/// Where an image keeps its manifest.
pub const PATH: &str = IMAGE_MANIFEST;

/// What `bake` has put into an image.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub nodeboot_version: String,
    pub kubernetes_versions: BTreeSet<String>,
    pub artifacts: BTreeMap<String, Receipt>,
    /// The digest of each container image, by its name.
    pub images: BTreeMap<String, Digest>,
    /// Every installed Debian package, with its version.
    pub packages: BTreeMap<String, String>,
}

impl Manifest {
    /// The manifest of the image that this machine came from. One that cannot be read is as good as none.
    pub fn load(root: &Root) -> Option<Self> {
        state::load_at(root, PATH.as_ref()).ok().flatten()
    }

    /// The version of Kubernetes, if the image holds exactly one.
    pub fn only_version(mut self) -> Option<Version> {
        if self.kubernetes_versions.len() != 1 {
            return None;
        }
        self.kubernetes_versions.pop_first()?.try_into().ok()
    }

    /// Whether the artifact called `name` was baked in from this source.
    pub fn has_artifact(&self, name: &str, source: &Source) -> bool {
        self.artifacts.get(name).is_some_and(|receipt| receipt.is_for(source))
    }

    /// Stores it, for all to read.
    pub fn save(&self, root: &Root) -> Result<()> {
        root.write(PATH.as_ref(), Attributes::mode(0o644), &state::encode(self)?)
    }

    /// Puts the receipts back into the state, so that baking again fetches nothing again.
    pub fn lend_receipts(&self, root: &Root) -> Result<()> {
        for (name, receipt) in &self.artifacts {
            receipt.save(root, name)?;
        }
        Ok(())
    }

    /// Takes the receipts out of the state, for a node would read them as its own.
    pub fn take_receipts(&mut self, root: &Root) {
        for path in root.list(state::path("artifacts")) {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            if let Some(receipt) = Receipt::load(root, &name) {
                self.artifacts.insert(name, receipt);
            }
            let _ = std::fs::remove_file(root.join(path));
        }
    }
}
