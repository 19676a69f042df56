//! cloud-config, with the meaning that cloud-init gives it.
//!
//! [`read`] takes the few keys that aks-engine's custom data has, for a node. [`first_boot`] takes all the keys that
//! `nodeboot boot` acts on in cloud-init's place.

mod devices;
pub mod first_boot;
mod storage;
#[cfg(test)]
mod tests;
mod values;
mod write_files;

use std::path::{Path, PathBuf};

use crate::spec::{Disk, FileSpec, Mount, Problems};

/// What a problem with the document as a whole is noted under.
pub const PLACE: &str = "custom data";
const NOT_A_MAP: &str = "is not valid cloud-config, which must be a YAML map";
const HANDLED: [&str; 6] = ["write_files", "disk_setup", "fs_setup", "mounts", "runcmd", "coreos"];

/// What a node's custom data holds.
#[derive(Default)]
pub struct CloudConfig {
    pub files: Vec<FileSpec>,
    /// Paths whose entries were reported as broken, and so need not be reported as missing.
    broken: Vec<PathBuf>,
    pub disks: Vec<Disk>,
    /// The mounts of anything but `disks`.
    pub mounts: Vec<Mount>,
    pub runcmd: Vec<String>,
    /// Whether it has the key that aks-engine always writes last.
    pub has_ending: bool,
}

impl CloudConfig {
    /// The file that is to be written at `path`.
    pub fn file(&self, path: impl AsRef<Path>) -> Option<&FileSpec> {
        self.files.iter().find(|file| file.path == path.as_ref())
    }

    /// Takes a file out, so that it is not written.
    pub fn take(&mut self, path: impl AsRef<Path>) -> Option<FileSpec> {
        let index = self.files.iter().position(|file| file.path == path.as_ref())?;
        Some(self.files.remove(index))
    }

    /// Notes that a required file is missing, unless its entry has been reported as broken.
    pub fn report_missing(&self, path: impl AsRef<Path>, problems: &mut Problems) {
        if !self.broken.iter().any(|broken| broken == path.as_ref()) {
            problems.error(path.as_ref().display(), "is missing from the custom data, which may be truncated");
        }
    }
}

/// Reads a node's custom data, or returns `None` if it is not a YAML map.
pub fn read(text: &str, problems: &mut Problems) -> Option<CloudConfig> {
    let document = values::parse(text, PLACE, problems)?;
    let keys = problems.take(PLACE, document.as_object().ok_or(NOT_A_MAP))?;
    for key in keys.keys().filter(|key| !HANDLED.contains(&key.as_str())) {
        problems.warn(PLACE, format!("nodeboot does not act on `{key}`; only cloud-init will, if it is present"));
    }
    let write_files::Files { mut files, broken, sources, .. } = write_files::read(text, &document, problems);
    for (path, source) in sources {
        problems.warn(path.display(), "`source` is fetched only at first boot, by `nodeboot boot` or cloud-init");
        files.retain(|file| file.path != path || source.has_fallback);
    }
    let (disks, mounts) = storage::read(&document, problems);
    let runcmd = values::command_lines(&document, "runcmd", problems).into_iter().flatten().collect();
    let has_ending = keys.contains_key("runcmd") || keys.contains_key("coreos");
    Some(CloudConfig { files, broken, disks, mounts, runcmd, has_ending })
}
