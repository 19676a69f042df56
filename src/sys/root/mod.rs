//! Files under a root directory, written atomically.
//!
//! Calls that open or write a file cannot be led out of the root by a link. Those that are said to be for system
//! files join the paths plainly, and are for directories that only root or the kernel can change.

mod attributes;
mod staged;
#[cfg(test)]
mod tests;
mod walk;

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, renameat};

pub use self::attributes::{Attributes, Ids};
pub use self::staged::Staged;
use self::walk::{Place, Walk};
use crate::error::{Error, Result, ResultExt};
use crate::sys::disk::mountinfo;

const MAX_READ: u64 = 64 << 20;
const TAIL_LENGTH: u64 = 256 << 10;

/// The directory that stands for `/`.
#[derive(Clone, Debug)]
pub struct Root(PathBuf);

impl Root {
    /// This machine's own.
    pub fn system() -> Self {
        Self("/".into())
    }

    /// A tree in `directory`, such as an image or a rendered node.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self(directory.into())
    }

    /// The plain path, for directories that only root or the kernel can change.
    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Whether there is such a system file.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.join(path).exists()
    }

    /// Whether a process holds a lock on a system file.
    pub fn is_locked(&self, path: impl AsRef<Path>) -> bool {
        File::open(self.join(path))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)))
    }

    /// A small system file without surrounding space, if it can be read.
    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        std::fs::read(self.join(path)).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    /// The end of a log, however long it is; nothing if it cannot be read.
    pub fn tail(&self, path: &Path) -> String {
        let bytes = read_tail(&self.join(path)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The entries of a system directory, sorted; none if it cannot be read.
    pub fn list(&self, directory: impl AsRef<Path>) -> Vec<PathBuf> {
        let directory = directory.as_ref();
        let Ok(entries) = std::fs::read_dir(self.join(directory)) else { return Vec::new() };
        let mut paths: Vec<_> = entries.flatten().map(|entry| directory.join(entry.file_name())).collect();
        paths.sort();
        paths
    }

    /// The regular files at any depth of a system directory. Links and other file systems are not followed.
    pub fn files_below(&self, directory: &Path) -> Vec<PathBuf> {
        let device = self.join(directory).metadata().map(|directory| directory.dev()).ok();
        let mut files = Vec::new();
        let mut ahead = self.list(directory);
        while let Some(path) = ahead.pop() {
            match self.join(&path).symlink_metadata() {
                Ok(entry) if entry.is_file() => files.push(path),
                Ok(entry) if entry.is_dir() && Some(entry.dev()) == device => ahead.extend(self.list(&path)),
                _ => {}
            }
        }
        files.sort();
        files
    }

    /// Opens a file or directory; `None` if there is none.
    pub fn open(&self, path: &Path) -> Result<Option<File>> {
        let opened = self.walk(path, Walk::Read).and_then(|place| place.open(OFlag::O_RDONLY | OFlag::O_NONBLOCK));
        match opened {
            Err(error) if matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::ENOENT | Errno::ELOOP)) => {
                Ok(None)
            }
            opened => opened.map(Some).with_context(|| format!("cannot open {}", path.display())),
        }
    }

    /// The metadata of a file or directory; `None` if there is none.
    pub fn metadata(&self, path: &Path) -> Result<Option<Metadata>> {
        let metadata = self.open(path)?.map(|file| file.metadata());
        metadata.transpose().with_context(|| format!("cannot inspect {}", path.display()))
    }

    /// The content of a file of up to 64 MiB; `None` if there is none.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.open(path)? else { return Ok(None) };
        let mut bytes = Vec::new();
        file.take(MAX_READ + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {}", path.display()))?;
        if bytes.len() as u64 > MAX_READ {
            return Err(Error::new(format!("{} is larger than {} MiB", path.display(), MAX_READ >> 20)));
        }
        Ok(Some(bytes))
    }

    /// Replaces a file in one step, making its directories.
    pub fn write(&self, path: &Path, attributes: Attributes, content: &[u8]) -> Result<()> {
        let mut staged = self.stage(path, attributes)?;
        staged.write(content)?;
        staged.commit()
    }

    /// Starts the next version of `path` under a hidden name beside it.
    pub fn stage(&self, path: &Path, attributes: Attributes) -> Result<Staged> {
        let stage = || Staged::empty(path, self.walk(path, Walk::Create)?, attributes);
        stage().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Stages `source` as the next version of `path`, without copying it where they share a file system.
    pub fn stage_from(&self, source: &Path, path: &Path, attributes: Attributes) -> Result<Staged> {
        let link = || Staged::linked(&self.walk(source, Walk::Read)?, path, self.walk(path, Walk::Create)?, attributes);
        if let Ok(staged) = link() {
            return Ok(staged);
        }
        let mut from = File::open(self.join(source)).with_context(|| format!("cannot open {}", source.display()))?;
        let mut staged = self.stage(path, attributes)?;
        staged.copy(&mut from)?;
        Ok(staged)
    }

    /// Sets the owner and mode of a file or directory.
    pub fn set_attributes(&self, path: &Path, attributes: Attributes) -> Result<()> {
        let set = || attributes.set(&self.walk(path, Walk::Read)?.open(OFlag::O_RDONLY | OFlag::O_NONBLOCK)?);
        set().with_context(|| format!("cannot set the owner and mode of {}", path.display()))
    }

    /// Makes a directory and those above it, or gives one that exists these attributes.
    pub fn make_directory(&self, path: &Path, attributes: Attributes) -> Result<()> {
        let make = || {
            let place = self.walk(path, Walk::Create)?;
            attributes.set(&walk::enter(&place.directory, &place.name, Some(attributes.mode))?)
        };
        make().with_context(|| format!("cannot create the directory {}", path.display()))
    }

    /// Moves a file or directory within one file system.
    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let rename = || {
            let from = self.walk(from, Walk::Read)?;
            let to = self.walk(to, Walk::Read)?;
            renameat(&from.directory, &*from.name, &to.directory, &*to.name)?;
            to.directory.sync_all()
        };
        rename().with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
    }

    /// Removes a file, a link or a whole system directory. It refuses to delete through a mount.
    pub fn remove(&self, path: &Path) -> Result<()> {
        let failure = || format!("cannot remove {}", path.display());
        let real = self.join(path);
        let Ok(entry) = real.symlink_metadata() else { return Ok(()) };
        if !entry.is_dir() {
            return std::fs::remove_file(real).with_context(failure);
        }
        // This needs no table of mounts, which the disk of a machine that is down lacks.
        if std::fs::remove_dir(&real).is_ok() {
            return Ok(());
        }
        let real = real.canonicalize().with_context(failure)?;
        let mounts = std::fs::read_to_string("/proc/thread-self/mountinfo").with_context(failure)?;
        if let Some(mount) = mountinfo::parse(&mounts).into_iter().find(|mount| mount.path.starts_with(&real)) {
            return Err(Error::new(format!("{}: {} is a mount point", failure(), mount.path.display())));
        }
        std::fs::remove_dir_all(real).with_context(failure)
    }

    /// Makes `path` a link to `target`, in one step.
    pub fn symlink(&self, path: &Path, target: &Path) -> Result<()> {
        let link = || staged::replace_with_link(path, self.walk(path, Walk::CreateLink)?, target);
        link().with_context(|| format!("cannot create the symlink {}", path.display()))
    }

    fn walk(&self, path: &Path, walk: Walk) -> io::Result<Place> {
        walk::resolve(&self.0, path, walk)
    }
}

fn read_tail(path: &Path) -> io::Result<Vec<u8>> {
    let mut log = File::open(path)?;
    let start = log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(TAIL_LENGTH)))?;
    let mut bytes = Vec::new();
    log.take(TAIL_LENGTH).read_to_end(&mut bytes)?;
    if start > 0 {
        // Half a line may be half a secret, which could not be recognised.
        let cut = bytes.iter().position(|byte| *byte == b'\n').map_or(bytes.len(), |end| end + 1);
        bytes.drain(..cut);
    }
    Ok(bytes)
}
