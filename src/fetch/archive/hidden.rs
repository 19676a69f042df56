//! What an image's layer hides of the layers below it.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Component, Path};

/// A file whose name starts so stands for the deletion of the one with the rest of that name.
const WHITEOUT: &str = ".wh.";
/// A file of this name stands for the deletion of all that its directory has held.
const OPAQUE: &str = ".wh..wh..opq";

/// Paths at and below which no lower layer counts. They are kept as hashes, for a layer may have very many long ones.
#[derive(Default)]
pub struct Hidden(HashSet<u64>);

/// It is the same for `a/b`, `./a/b` and `/a/b`.
fn hash(path: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    for part in path.components().filter(|part| matches!(part, Component::Normal(_))) {
        part.hash(&mut hasher);
    }
    hasher.finish()
}

impl Hidden {
    /// Notes one entry of a layer. Only a directory lets through what the layers below have under its name.
    pub fn note(&mut self, path: &Path, kind: tar::EntryType) {
        let Some(name) = path.file_name().filter(|_| !kind.is_dir()) else { return };
        let hidden = match name.to_str() {
            Some(OPAQUE) => path.with_file_name(""),
            Some(name) => path.with_file_name(name.strip_prefix(WHITEOUT).unwrap_or(name)),
            None => path.into(),
        };
        self.0.insert(hash(&hidden));
    }

    /// Adds what a further layer hides.
    pub fn add(&mut self, layer: Self) {
        self.0.extend(layer.0);
    }

    /// Whether a lower layer's entry at this path is gone from the image.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|place| self.0.contains(&hash(place)))
    }
}
