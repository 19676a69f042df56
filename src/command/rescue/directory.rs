//! Whether the directory that the operator names is the root of another system, and can be worked on.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, statvfs};

use super::layout;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result, ResultExt};
use crate::sys::disk::fstab;
use crate::sys::root::Root;
use crate::sys::store::state;
use crate::sys::tree::Access;

const MOUNT_IT: &str = "Mount the root partition of the node's OS disk there; `lsblk --fs` lists the partitions.";
/// Files of which the root of a system has at least one, however broken it is.
const SIGNS: [&str; 5] = ["/etc/os-release", "/usr/lib/os-release", "/etc/passwd", fstab::PATH, state::DIRECTORY];
/// Directories without which little can be said of a node, and nothing be backed up.
const NEEDED: [&str; 3] = ["/etc", "/usr", state::DIRECTORY];

/// The full path of `directory`, if it is fit for `access`.
pub fn require_tree(directory: &Path, access: Access) -> Result<PathBuf> {
    let refuse =
        |problem: &str, remedy: &str| Err(Error::input(format!("{} {problem}", directory.display())).remedy(remedy));
    let tree = directory
        .canonicalize()
        .with_context(|| format!("cannot open {}", directory.display()))
        .map_err(|error| error.code(ExitCode::Input).remedy(MOUNT_IT))?;
    if !tree.is_dir() {
        return refuse("is not a directory", MOUNT_IT);
    }
    // Also by another name, such as a bind mount.
    let identity = |path: &Path| path.metadata().map(|found| (found.dev(), found.ino())).ok();
    if identity(&tree) == identity(Path::new("/")) {
        return refuse(
            "is this machine's own root directory",
            "Omit --root to work on this machine, or pass the mount point of the other disk.",
        );
    }
    let root = Root::new(&tree);
    if SIGNS.iter().all(|sign| matches!(root.metadata(Path::new(sign)), Ok(None))) {
        return refuse("is not the root of a Linux system", MOUNT_IT);
    }
    if access == Access::Write && statvfs(&tree).is_ok_and(|disk| disk.flags().contains(FsFlags::ST_RDONLY)) {
        let remedy = format!(
            "Run `mount -o remount,rw {}`, or add --dry-run. If the remount fails, run fsck on the disk.",
            tree.display()
        );
        return refuse("is mounted read-only", &remedy);
    }
    Ok(tree)
}

/// Fails if a partition of the system itself is missing from the tree at `root`, which the operator has at `directory`.
pub fn require_whole(root: &Root, directory: &Path) -> Result<()> {
    for mount_point in layout::empty_mount_points(root, layout::in_fstab(root)) {
        if NEEDED.iter().any(|needed| Path::new(needed).starts_with(&mount_point)) {
            let cause = format!("the node has {} on a separate partition, which is not mounted", mount_point.display());
            let (place, table) = (Root::new(directory).join(&mount_point), Root::new(directory).join(fstab::PATH));
            return Err(Error::input(cause).remedy(format!(
                "Mount it at {}. The partition is listed in {}.",
                place.display(),
                table.display()
            )));
        }
    }
    Ok(())
}

/// Keeps a second repair off the tree while the result is held. The lock is on the directory, and leaves no file.
pub fn lock(tree: &Path) -> Result<File> {
    let directory = File::open(tree).with_context(|| format!("cannot open {}", tree.display()))?;
    match directory.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(Error::new(format!("another command is repairing {}", tree.display())).remedy("Wait for it to finish."))
        }
        // A file system that has no locks can still be repaired.
        _ => Ok(directory),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::root::Attributes;

    fn refusal(directory: &Path) -> String {
        let error = require_tree(directory, Access::Read).unwrap_err();
        assert_eq!(error.code, Some(ExitCode::Input));
        error.cause
    }

    #[test]
    fn only_the_root_of_another_system_is_taken() {
        let tree = tempfile::tempdir().unwrap();
        let root = Root::new(tree.path());
        assert!(refusal(&root.join("absent")).contains("No such file"));
        assert!(refusal(Path::new("/usr/..")).contains("own root"));
        root.symlink(Path::new("/etc"), Path::new("/etc/../../no-etc")).unwrap();
        root.symlink(Path::new("/usr"), Path::new("/usr/lib/..")).unwrap();
        assert!(refusal(tree.path()).contains("not the root of a Linux system"));
        root.write(&state::path("x"), Attributes::mode(0o600), b"").unwrap();
        assert!(refusal(&root.join(state::path("x"))).contains("not a directory"));
        assert!(require_tree(tree.path(), Access::Write).is_ok());
    }

    #[test]
    fn a_separate_var_must_be_mounted_and_a_data_disk_need_not() {
        let tree = tempfile::tempdir().unwrap();
        let root = Root::new(tree.path());
        let table = b"LABEL=r / ext4\nLABEL=v /var xfs\nLABEL=e /var/lib/etcddisk ext4\n";
        root.write(Path::new(fstab::PATH), Attributes::mode(0o644), table).unwrap();
        let error = require_whole(&root, Path::new("/rescue")).unwrap_err();
        assert!(error.remedy.unwrap().starts_with("Mount it at /rescue/var."));
        state::prepare(&root).unwrap();
        assert!(require_whole(&root, Path::new("/rescue")).is_ok());
    }

    #[test]
    fn one_repair_at_a_time() {
        let tree = tempfile::tempdir().unwrap();
        let _first = lock(tree.path()).unwrap();
        assert!(lock(tree.path()).is_err());
    }
}
