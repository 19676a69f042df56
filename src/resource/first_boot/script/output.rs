//! The log that all scripts write to as they run, where cloud-init has it.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use crate::error::{Result, ResultExt};
use crate::sys::root::{Attributes, Root};

/// Where it is. Only root may read it, for kubeadm prints a token.
pub const OUTPUT_LOG: &str = "/var/log/cloud-init-output.log";
/// How much of the end of a command's output is searched for its cause.
const MAX_TAIL: u64 = 256 << 10;

/// The log, opened for one script.
pub struct Log {
    file: File,
    /// Where that script's output begins.
    pub start: u64,
}

impl Log {
    /// Opens it to append, and makes it if need be.
    pub fn open(root: &Root) -> Result<Self> {
        let path = root.join(OUTPUT_LOG);
        let open = || {
            std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
            let file = File::options().create(true).read(true).append(true).mode(0o600).open(&path)?;
            std::io::Result::Ok(Self { start: file.metadata()?.len(), file })
        };
        open().with_context(|| format!("cannot write {OUTPUT_LOG}"))
    }

    /// A handle for the script to write to.
    pub fn share(&self) -> Result<File> {
        self.file.try_clone().with_context(|| format!("cannot write {OUTPUT_LOG}"))
    }

    /// The end of what lies between two lengths, the second being the present one if it is not given.
    pub fn text(&self, from: u64, to: Option<u64>) -> String {
        let length = self.file.metadata().map_or(0, |file| file.len());
        let to = to.unwrap_or(length).min(length);
        let from = from.max(to.saturating_sub(MAX_TAIL)).min(to);
        let mut bytes = vec![0; (to - from) as usize];
        // With no output to quote, the failure is still reported.
        let _ = self.file.read_exact_at(&mut bytes, from);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Copies the script's output so far to a file of its own.
    pub fn copy_to(&self, root: &Root, path: &Path) -> Result<()> {
        let mut copy = root.stage(path, Attributes::mode(0o600))?;
        let failure = || format!("cannot read {OUTPUT_LOG}");
        let mut log = File::open(root.join(OUTPUT_LOG)).with_context(failure)?;
        log.seek(SeekFrom::Start(self.start)).with_context(failure)?;
        copy.copy(&mut log)?;
        copy.commit()
    }
}
