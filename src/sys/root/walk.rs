//! Resolves a path below a root directory.
//!
//! Paths are walked one component at a time on open descriptors. Links are followed as a chroot
//! would follow them, and only if root or this user made them, so no path leaves the root and a
//! link planted in a home directory leads nowhere.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::libc::{S_IFBLK, S_IFCHR, S_IFLNK, S_IFMT};
use nix::sys::stat::{Mode, fstatat, mkdirat};
use nix::unistd::geteuid;

const MAX_LINKS: u32 = 40;

/// What a path is resolved for.
#[derive(Clone, Copy, PartialEq)]
pub enum Walk {
    Read,
    /// Directories that are missing on the way are made.
    Create,
    /// Like `Create`, but a link at the end is the thing meant.
    CreateLink,
}

/// A name in an open directory.
pub struct Place {
    pub directory: File,
    pub name: OsString,
}

impl Place {
    /// Opens what is there, unless it is a link.
    pub fn open(&self, flags: OFlag) -> io::Result<File> {
        Ok(openat(&self.directory, &*self.name, flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())?.into())
    }

    /// Whether a device node is there.
    pub fn is_device(&self) -> bool {
        fstatat(&self.directory, &*self.name, AtFlags::AT_SYMLINK_NOFOLLOW)
            .is_ok_and(|stat| matches!(stat.st_mode & S_IFMT, S_IFBLK | S_IFCHR))
    }
}

/// The place that `path` names below `root`.
pub fn resolve(root: &Path, path: &Path, walk: Walk) -> io::Result<Place> {
    resolve_trusting(&[0, geteuid().as_raw()], root, path, walk)
}

/// Follows only the links that one of `owners` made.
fn resolve_trusting(owners: &[u32], root: &Path, path: &Path, walk: Walk) -> io::Result<Place> {
    let root = File::open(root)?;
    let mut directories: Vec<File> = Vec::new();
    let mut ahead: VecDeque<OsString> = components(path).collect();
    let mut links = 0;
    while let Some(name) = ahead.pop_front() {
        if name == ".." {
            directories.pop();
            continue;
        }
        let directory = directories.last().unwrap_or(&root);
        let is_last = ahead.is_empty();
        if is_link_of(owners, directory, &name) && !(is_last && is_link_replaced(walk, directory, &name)) {
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::ELOOP.into());
            }
            let target = PathBuf::from(readlinkat(directory, &*name)?);
            if target.is_absolute() {
                directories.clear();
            }
            for part in components(&target).rev() {
                ahead.push_front(part);
            }
        } else if is_last {
            return Ok(Place { directory: directories.pop().unwrap_or(root), name });
        } else {
            let new_mode = if walk == Walk::Read { None } else { Some(0o755) };
            directories.push(enter(directory, &name, new_mode)?);
        }
    }
    Ok(Place { directory: directories.pop().unwrap_or(root), name: ".".into() })
}

fn components(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    let named = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    named.map(|part| part.as_os_str().to_owned())
}

fn is_link_of(owners: &[u32], directory: &File, name: &OsStr) -> bool {
    fstatat(directory, name, AtFlags::AT_SYMLINK_NOFOLLOW)
        .is_ok_and(|stat| stat.st_mode & S_IFMT == S_IFLNK && owners.contains(&stat.st_uid))
}

/// Whether a link at the end of the path is itself the thing meant.
fn is_link_replaced(walk: Walk, directory: &File, name: &OsStr) -> bool {
    match walk {
        Walk::Read => false,
        // A link to /dev/null is how a unit is masked. It is the link that gives way, never the device.
        Walk::Create => readlinkat(directory, name).is_ok_and(|target| Path::new(&target).ends_with("dev/null")),
        Walk::CreateLink => true,
    }
}

/// Opens a subdirectory, making it with `new_mode` if that is given and it is missing.
pub fn enter(directory: &File, name: &OsStr, new_mode: Option<u32>) -> io::Result<File> {
    let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    match (openat(directory, name, flags, Mode::empty()), new_mode) {
        (Err(Errno::ENOENT), Some(mode)) => {
            match mkdirat(directory, name, Mode::from_bits_truncate(mode)) {
                Ok(()) | Err(Errno::EEXIST) => directory.sync_all()?,
                Err(error) => return Err(error.into()),
            }
            enter(directory, name, None)
        }
        (Err(Errno::ENOTDIR), _) => Err(io::Error::other(format!(
            "{} is not a directory, or is a symlink that another user owns",
            name.display()
        ))),
        (opened, _) => Ok(opened?.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn another_users_link_is_not_followed() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        std::fs::create_dir(root.join("etc")).unwrap();
        symlink("/etc", root.join(".kube")).unwrap();
        let path = Path::new("/.kube/config");
        assert!(resolve(root, path, Walk::Create).is_ok());

        let somebody_else = geteuid().as_raw() + 1;
        let error = resolve_trusting(&[somebody_else], root, path, Walk::Create).err().unwrap();
        assert!(error.to_string().contains("another user"), "{error}");
    }
}
