//! The snapshots that a node holds, and the room for one more.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::statvfs::statvfs;
use serde::Serialize;

use crate::component::etcd::etcdctl::snapshot_path;
use crate::error::{Error, Result, ResultExt};
use crate::sys::root::{Attributes, Root};
use crate::sys::store::backups;

const SCHEDULED: &str = "scheduled-";
/// The share of the disk that scheduled snapshots leave free. Below it a kubelet would begin to evict pods.
const RESERVE_PERCENT: u64 = 15;

/// Why a snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Scheduled,
    /// Before another version of etcd or Kubernetes.
    Upgrade,
    Manual,
}

/// One snapshot in the state directory.
pub struct Held {
    pub path: PathBuf,
    pub kind: Kind,
    pub bytes: u64,
    pub taken: SystemTime,
}

/// The directory that has them.
pub fn directory() -> PathBuf {
    snapshot_path("any").parent().map(Path::to_owned).unwrap_or_default()
}

/// Where a scheduled snapshot of this moment goes.
pub fn next_path() -> PathBuf {
    snapshot_path(&format!("{SCHEDULED}{}", backups::name(SystemTime::now())))
}

/// All of them, the oldest first.
pub fn all(root: &Root) -> Vec<Held> {
    let mut held = Vec::new();
    for path in root.list(directory()) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Ok(Some(file)) = root.metadata(&path) else { continue };
        if !file.is_file() || !name.ends_with(".db") {
            continue;
        }
        let kind = if name.starts_with(SCHEDULED) {
            Kind::Scheduled
        } else if name.starts_with("before-") {
            Kind::Upgrade
        } else {
            Kind::Manual
        };
        held.push(Held { kind, bytes: file.len(), taken: file.modified().unwrap_or(SystemTime::UNIX_EPOCH), path });
    }
    held.sort_by(|one, other| (one.taken, &one.path).cmp(&(other.taken, &other.path)));
    held
}

/// The scheduled ones, the oldest first.
pub fn scheduled(root: &Root) -> Vec<Held> {
    all(root).into_iter().filter(|held| held.kind == Kind::Scheduled).collect()
}

/// Deletes the oldest scheduled ones, so that `newest` and `count` in all are left.
pub fn prune(root: &Root, newest: &Path, count: usize) -> Result<()> {
    // After a step of the clock the newest need not be the last.
    let older: Vec<_> = scheduled(root).into_iter().filter(|held| held.path != newest).collect();
    for old in &older[..older.len().saturating_sub(count.saturating_sub(1))] {
        root.remove(&old.path)?;
    }
    Ok(())
}

/// Deletes old scheduled snapshots until one of `length` fits. If none would, it deletes nothing and fails.
pub fn make_room(root: &Root, length: u64) -> Result<()> {
    root.make_directory(&directory(), Attributes::mode(0o700))?;
    let disk = statvfs(&root.join(directory())).with_context(|| directory().display().to_string())?;
    let [free, size] =
        [disk.blocks_available(), disk.blocks()].map(|blocks| blocks.saturating_mul(disk.fragment_size()));
    let held = scheduled(root);
    let lengths: Vec<_> = held.iter().map(|old| old.bytes).collect();
    let Some(count) = how_many_go(&lengths, length, free, size) else {
        return Err(Error::new(format!(
            "the disk of {} has too little room: a snapshot takes {} MiB, {} MiB are free, and {RESERVE_PERCENT}% \
             of the disk's {} MiB must stay free",
            directory().display(),
            length.div_ceil(1 << 20),
            free >> 20,
            size >> 20
        )));
    };
    for old in &held[..count] {
        root.remove(&old.path)?;
    }
    Ok(())
}

/// How many of the oldest must go for a new one. The newest never does, for the new one may fail.
fn how_many_go(held: &[u64], length: u64, free: u64, size: u64) -> Option<usize> {
    let needed = length + size / 100 * RESERVE_PERCENT;
    (0..held.len().max(1)).find(|&count| free + held[..count].iter().sum::<u64>() >= needed)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::engine::fixture::Fixture;

    #[test]
    fn old_snapshots_give_way_to_a_new_one_but_the_last_never_does() {
        let go = |held: &[u64], free| how_many_go(held, 100, free, 1000);
        assert_eq!([go(&[], 250), go(&[], 249)], [Some(0), None]);
        assert_eq!([250, 249, 50, 49].map(|free| go(&[100, 100, 100], free)), [Some(0), Some(1), Some(2), None]);
    }

    #[test]
    fn only_scheduled_snapshots_are_pruned_and_never_the_one_just_taken() {
        let machine = Fixture::new();
        let names = ["scheduled-now", "manual", "before-3.5.0", "scheduled-a", "scheduled-b", "scheduled-c"];
        for (second, name) in (0..).zip(names) {
            machine.write(snapshot_path(name), "");
            machine.touch(snapshot_path(name), SystemTime::UNIX_EPOCH + Duration::from_secs(second));
        }
        prune(&machine.cx.root, &snapshot_path("scheduled-now"), 2).unwrap();
        let left: Vec<_> = all(&machine.cx.root).into_iter().map(|held| (held.path, held.kind)).collect();
        let kept = [(0, Kind::Scheduled), (1, Kind::Manual), (2, Kind::Upgrade), (5, Kind::Scheduled)];
        assert_eq!(left, kept.map(|(index, kind)| (snapshot_path(names[index]), kind)));
    }
}
