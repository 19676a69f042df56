//! The cure for a damaged store: containerd starts on an empty one, and gets back each image whose blobs still verify.
//!
//! The old store moves into a directory within its own, which may be a disk. Until the images are back, the name of
//! that directory tells how far the work has come, so that a repair which is killed can be finished.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use async_trait::async_trait;
use oci_spec::image::Arch;
use tempfile::NamedTempFile;

use super::end_pods::{end_pods, require_outside_pod};
use super::image_list::ImageList;
use super::layout::Store;
use crate::component::check::Treatment;
use crate::component::kubelet::unit::KUBELET;
use crate::component::runtime::store::{ctr, pin};
use crate::engine::context::Context;
use crate::error::{Error, Result, ResultExt};
use crate::fetch::cache;
use crate::fetch::digest::Digest;
use crate::fetch::registry::{Manifest, Writer};
use crate::resource::artifact::manifest;
use crate::retry::backoff::Backoff;
use crate::spec::RuntimeName;
use crate::sys::blocking;
use crate::sys::disk::fstab;
use crate::sys::root::{Attributes, Root};
use crate::sys::store::backups;

const MOVING: &str = ".set-aside.moving";
const RESTORING: &str = ".set-aside.restoring";
/// How the names of all such directories begin.
const SET_ASIDE: &str = ".set-aside";

/// The old store of a rebuild that has not ended.
pub fn unfinished(root: &Root, store: &Store) -> Option<Store> {
    [MOVING, RESTORING].map(|name| store.0.join(name)).into_iter().find(|path| root.exists(path)).map(Store)
}

/// Whether a part of that store may still be in its old place.
pub fn is_half_moved(old: &Store) -> bool {
    old.0.ends_with(MOVING)
}

/// Sets the store aside and restores its images.
#[derive(Debug)]
pub struct Rebuild;

#[async_trait]
impl Treatment for Rebuild {
    fn summary(&self) -> String {
        "set containerd's whole store aside, and restore its images".into()
    }

    fn ends_pods(&self) -> bool {
        true
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        require_outside_pod(&cx.root)?;
        let store = Store::of(&cx.root);
        require_movable(&cx.root, &store)?;
        cx.system.systemd.stop(KUBELET).await?;
        cx.system.systemd.stop(RuntimeName::Containerd.unit()).await?;
        end_pods(cx).await?;
        cx.write(|| move_aside(cx, &store)).await?;
        Resume.apply(cx).await
    }
}

/// The directories of containerd's plugins. Whatever else shares the store's directory is not its own.
fn parts(root: &Root, store: &Store) -> Vec<PathBuf> {
    let mut parts = root.list(&store.0);
    parts.retain(|part| part.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"io.containerd.")));
    parts
}

fn require_movable(root: &Root, store: &Store) -> Result<()> {
    let parts = parts(root, store);
    match fstab::mounted(root)?.into_iter().find(|mount| parts.contains(&mount.path)) {
        Some(mount) => {
            Err(Error::new(format!("{} is a mount point, and cannot be moved; unmount it first", mount.path.display())))
        }
        None => Ok(()),
    }
}

/// Moves a store to where its images are restored from.
pub(super) fn move_aside(cx: &Context, store: &Store) -> Result<()> {
    let (root, moving, restoring) = (&cx.root, store.0.join(MOVING), store.0.join(RESTORING));
    root.make_directory(&moving, Attributes::mode(0o700))?;
    for part in parts(root, store) {
        let name = part.file_name().unwrap_or_default();
        // A containerd that has run since a move was cut short has made some parts anew.
        let mut place = moving.join(name);
        while root.exists(&place) {
            place.as_mut_os_string().push("+");
        }
        root.rename(&part, &place)?;
    }
    // The store of an earlier attempt has the images that this one had yet to get.
    let name = backups::name(cx.shared.options.started);
    root.rename(
        &moving,
        &if root.exists(&restoring) { store.0.join(format!("{SET_ASIDE}.{name}.partial")) } else { restoring },
    )
}

/// Restores the images of a store that has been set aside.
#[derive(Debug)]
pub struct Resume;

#[async_trait]
impl Treatment for Resume {
    fn summary(&self) -> String {
        "restore its images".into()
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let store = Store::of(&cx.root);
        let Some(old) = unfinished(&cx.root, &store) else { return Ok(()) };
        let unit = RuntimeName::Containerd.unit();
        if cx.system.systemd.show(unit).await?.has_failed() {
            cx.system.systemd.reset_failed(unit).await?;
        }
        cx.system.systemd.start(unit).await?;
        let version = ctr().arg("version");
        cx.reporter.retry(Backoff::GENTLE.attempts(5), || cx.system.attempt(&version)).await?;

        let mut lost = Vec::new();
        for (digest, names) in images_of(&cx.root, &old) {
            cx.reporter.progress(format!("restoring {}", names[0]));
            if let Err(error) = restore(cx, &old, &digest, &names).await {
                log::debug!("{} is not restored: {error}", names[0]);
                lost.push(names[0].clone());
            }
        }
        if !lost.is_empty() {
            cx.reporter.warn(format!("these images could not be restored, and must be pulled: {}", lost.join(", ")));
        }
        // An image that was listed by its index is now there by its own manifest.
        ImageList::update(&cx.root)?;
        let kept = store.0.join(format!("{SET_ASIDE}.{}", backups::name(cx.shared.options.started)));
        cx.root.rename(&old.0, &kept)?;
        cx.reporter.warn(format!("the old store is in {}; delete it to get its space back", kept.display()));
        Ok(())
    }
}

/// Each image with its names, tags first: from the old database if that can be read, and else from our own list.
pub(super) fn images_of(root: &Root, old: &Store) -> Vec<(Digest, Vec<String>)> {
    let images = old.images(root).filter(|images| !images.is_empty()).unwrap_or_else(|| ImageList::load(root).images);
    let mut by_digest = BTreeMap::new();
    for (name, digest) in images {
        by_digest.entry(digest.hex.clone()).or_insert((digest, Vec::new())).1.push(name);
    }
    for (_, names) in by_digest.values_mut() {
        names.sort_by_key(|name| name.contains('@'));
    }
    by_digest.into_values().collect()
}

async fn restore(cx: &Context, old: &Store, digest: &Digest, names: &[String]) -> Result<()> {
    let [name, others @ ..] = names else { return Ok(()) };
    let failure = || format!("cannot write to {}", old.0.display());
    let archive = NamedTempFile::new_in(cx.root.join(&old.0)).with_context(failure)?;
    blocking(|| write_archive(&cx.root, old, name, digest, archive.reopen().with_context(failure)?))?;
    cx.system.run(&ctr().args(["images", "import"]).arg(archive.path()).slow()).await?;
    for other in others {
        cx.system.run(&ctr().args(["images", "tag", "--force", name, other])).await?;
    }
    let baked = manifest::Manifest::load(&cx.root).unwrap_or_default().images;
    for name in names.iter().filter(|name| baked.contains_key(*name)) {
        pin(cx, name).await?;
    }
    Ok(())
}

/// Writes an image for this machine as an archive. It fails unless every blob has its digest.
pub(super) fn write_archive(root: &Root, old: &Store, name: &str, digest: &Digest, file: File) -> Result<()> {
    let read = |digest: &Digest| {
        verified(root, old, digest)?;
        Manifest::parse(digest.clone(), root.read(&old.blob(digest))?.unwrap_or_default())
    };
    let mut manifest = read(digest)?;
    if manifest.is_index() {
        let own = manifest
            .for_linux_on(&Arch::default())
            .ok_or_else(|| Error::new("it has no build for this machine's platform"))?;
        manifest = read(own)?;
    }
    let mut archive = Writer::new(file);
    for blob in manifest.blobs() {
        archive.add_blob(blob, &mut verified(root, old, blob)?)?;
    }
    archive.finish(name, &manifest)
}

fn verified(root: &Root, old: &Store, digest: &Digest) -> Result<File> {
    cache::open_verified(&root.join(old.blob(digest)), digest)
        .ok_or_else(|| Error::new(format!("{digest} is missing or damaged")))
}
