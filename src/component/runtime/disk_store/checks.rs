//! `doctor`'s check of containerd's store. containerd may crash on a damaged one, hang, or run and start nothing.

use std::fs::File;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::layout::{SNAPSHOTTERS, Store, unpacked};
use super::rebuild::{self, Rebuild, Resume};
use crate::component::check::{
    Check, CheckContext, Cure, Finding, Layer, Needs, NotRun, Observation, Outcome, REPAIR_WHEN_UP, Treatment,
};
use crate::sys::abandonable;
use crate::sys::bolt::pages;
use crate::sys::root::Root;

/// Manifests and configs are smaller than this. A larger blob is a packed layer, which no container reads.
const MAX_DOCUMENT_BYTES: u64 = 64 << 10;

/// Check `runtime.store`: A damaged containerd database, or an image whose unpacked layer, manifest or config is
/// missing.
pub struct StoreIsSound;

#[async_trait]
impl Check for StoreIsSound {
    fn id(&self) -> &'static str {
        "runtime.store"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        if !cx.node()?.spec.runtime.is_containerd() {
            return Err(NotRun::DoesNotApply);
        }
        let (root, store) = (cx.root.clone(), Store::of(&cx.root));
        if let Some(old) = rebuild::unfinished(&root, &store).filter(rebuild::is_half_moved) {
            return Ok(vec![advised(cx, cut_short(&old), Rebuild)]);
        }
        let twice = abandonable(move || {
            let first = damage(&root, &store);
            // containerd may have been between two steps of its work.
            let is_lasting = first.is_none() || damage(&root, &store) == first;
            Ok((first, is_lasting, rebuild::unfinished(&root, &store)))
        });
        match twice.await? {
            (_, false, _) => Err(NotRun::Unable("containerd's store is changing too fast to be checked".into())),
            (Some((path, problem)), ..) => {
                let problem = format!("{problem}, so containerd's store cannot be used");
                Ok(vec![advised(cx, Finding::fault_at(Layer::Runtime, &path, problem), Rebuild)])
            }
            (None, _, old) => Ok(Vec::from_iter(old.map(|old| advised(cx, cut_short(&old), Resume)))),
        }
    }
}

/// Only a containerd that runs can take images in.
fn advised(cx: &CheckContext, fault: Observation, treatment: impl Treatment + 'static) -> Finding {
    if cx.tree.is_some() { fault.fix(REPAIR_WHEN_UP) } else { fault.cure(Cure::treat(treatment)) }
}

fn cut_short(old: &Store) -> Observation {
    Finding::fault_at(Layer::Runtime, &old.0, "is an old containerd store whose images have not been restored yet")
}

/// The first part of the store that is damaged or lost, and how.
fn damage(root: &Root, store: &Store) -> Option<(PathBuf, String)> {
    for database in [store.database()].into_iter().chain(SNAPSHOTTERS.map(|name| store.snapshot_database(name))) {
        if let Some(problem) = damaged_pages(root, &database) {
            return Some((database, problem));
        }
    }
    // containerd would take its blobs for rubbish, and delete them.
    let is_lost = root.join(store.database()).metadata().map_or(true, |file| file.len() == 0);
    if is_lost && !root.list(store.blobs().join("sha256")).is_empty() {
        return Some((store.database(), "is missing or empty".into()));
    }
    SNAPSHOTTERS.iter().find_map(|name| lost_layer(root, store, name)).or_else(|| lost_document(root, store))
}

fn damaged_pages(root: &Root, database: &Path) -> Option<String> {
    let file = File::open(root.join(database)).ok()?;
    let before = pages::transaction(&file);
    pages::damage(&file).filter(|_| pages::transaction(&file) == before)
}

fn lost_layer(root: &Root, store: &Store, snapshotter: &str) -> Option<(PathBuf, String)> {
    let layers = store.listed_layers(root, snapshotter)?;
    let database = store.snapshot_database(snapshotter);
    let snapshots = unpacked(&root.join(&database))?;
    for layer in layers {
        let Some(snapshot) = snapshots.get(&layer) else {
            return Some((database, "has lost the record of an image layer".into()));
        };
        let directory = store.snapshot(snapshotter, snapshot.id);
        let is_empty = root.join(&directory).read_dir().map(|mut files| files.next().is_none());
        match is_empty {
            Err(_) => return Some((directory, "is an image layer, and is missing".into())),
            Ok(true) if snapshot.has_files => return Some((directory, "is an image layer, and is empty".into())),
            Ok(_) => {}
        }
    }
    None
}

fn lost_document(root: &Root, store: &Store) -> Option<(PathBuf, String)> {
    for (digest, _) in store.listed_blobs(root)?.into_iter().filter(|(_, size)| *size <= MAX_DOCUMENT_BYTES) {
        let path = store.blob(&digest);
        if !File::open(root.join(&path)).is_ok_and(|file| digest.matches(file)) {
            return Some((path, "is part of an image, and is missing or damaged".into()));
        }
    }
    None
}
