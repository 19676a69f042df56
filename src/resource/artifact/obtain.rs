//! Gets an artifact's files from the nearest place that has them: the image, the files that were
//! replaced earlier, the cache or the network.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use super::definition::{Artifact, Baked, EXECUTABLE, Shape, versioned};
use super::downloads::Downloads;
use super::receipt::{self, Installed, Receipt};
use super::replaced::Replaced;
use crate::engine::context::Context;
use crate::error::{Error, Result, ResultExt};
use crate::fetch::archive::Unpacked;
use crate::fetch::archive::streaming::Streaming;
use crate::fetch::digest::{Algorithm, Digest};
use crate::fetch::download::Downloaded;
use crate::fetch::registry::Image;
use crate::fetch::{archive, cache};
use crate::sys::root::{Root, Staged};
use crate::sys::{blocking, side_by_side};

/// An artifact's files, staged beside their places, and the receipt for them.
pub struct Obtained {
    pub files: Vec<Staged>,
    pub receipt: Receipt,
}

/// Staged files, with the digest of the download that they came from if that is known.
struct Found {
    digest: Option<Digest>,
    files: Vec<Unpacked>,
}

/// A file that an image keeps under its version, and its place on a node.
struct BakedFile {
    from: PathBuf,
    to: PathBuf,
}

fn versioned_files(artifact: &Artifact, root: &Root) -> Vec<BakedFile> {
    let (Shape::Archive(selection), Some(version)) = (&artifact.shape, artifact.version()) else { return Vec::new() };
    let mut files = Vec::new();
    for member in &selection.members {
        let from = versioned(&member.to, version);
        if member.is_required || root.exists(&from) {
            files.push(BakedFile { from, to: member.to.clone() });
        }
    }
    files
}

fn is_vouched_for(artifact: &Artifact, root: &Root) -> bool {
    artifact.baked_receipt(root).is_some_and(|receipt| receipt.is_for(&artifact.source))
}

/// The image's copies, if it has them all and they will do.
pub fn baked_files(artifact: &Artifact, root: &Root) -> Option<Vec<PathBuf>> {
    let files = match &artifact.baked {
        Baked::Download(path) if !artifact.source.custom => vec![path.clone()],
        Baked::Version(_) if !artifact.is_exact() || is_vouched_for(artifact, root) => {
            versioned_files(artifact, root).into_iter().map(|file| file.from).collect()
        }
        _ => return None,
    };
    let has_all = files.iter().all(|path| root.join(path).metadata().is_ok_and(|file| file.len() > 0));
    has_all.then_some(files)
}

/// Where the artifact would be taken from, in words.
pub fn describe(artifact: &Artifact, cx: &Context) -> String {
    let places = match (baked_files(artifact, &cx.root), Replaced::find(artifact, cx)) {
        (Some(files), _) => files.iter().map(|path| path.display().to_string()).collect(),
        (None, Some(_)) => vec!["the files that an earlier change replaced".into()],
        (None, None) => receipt::addresses(&artifact.source),
    };
    places.join(", ")
}

/// The download that the artifact was installed from, if the cache has it whole.
fn cached(artifact: &Artifact, root: &Root) -> Option<(File, Digest)> {
    let digest = Receipt::load(root, &artifact.name)?.digest?;
    Some((cache::open_verified(&cache::path(root, &digest), &digest)?, digest))
}

/// Whether the node has a copy from which the artifact can be installed again with no network.
pub fn is_at_hand(artifact: &Artifact, cx: &Context) -> bool {
    baked_files(artifact, &cx.root).is_some()
        || Replaced::find(artifact, cx).is_some()
        || cached(artifact, &cx.root).is_some()
}

/// The error for a damaged artifact on a disk from which nothing can be downloaded.
pub fn no_copy(artifact: &Artifact) -> Error {
    let files: Vec<_> = artifact.required().iter().map(|path| path.display().to_string()).collect();
    Error::new(format!(
        "is not as it was installed, and the disk has no intact copy to restore it from: {}",
        files.join(", ")
    ))
}

/// Gets the artifact's files, verified and synced, but for those at `unwanted`. Nothing that is installed changes.
pub async fn obtain(
    artifact: &Artifact,
    unwanted: &[PathBuf],
    downloads: &Downloads,
    cx: &Context,
) -> Result<Obtained> {
    let installed = Receipt::load(&cx.root, &artifact.name);
    let earlier = installed.as_ref().filter(|receipt| artifact.is_described_by(receipt));
    let mut found = match usable_in_image(artifact, earlier, cx)?.or_else(|| usable_of_replaced(artifact, cx)) {
        Some(found) => found,
        None if cx.shared.options.is_on_tree => {
            let (mut file, digest) = cached(artifact, &cx.root).ok_or_else(|| no_copy(artifact))?;
            Found { digest: Some(digest), files: blocking(|| unpack(artifact, &cx.root, &mut file))? }
        }
        None => download(artifact, earlier, downloads, cx).await?,
    };
    if let Some(installed) = &installed {
        require_new_content(artifact, installed, found.digest.as_ref(), cx)?;
    }
    found.files.retain(|file| !unwanted.iter().any(|path| path == file.staged.path()));

    let mut receipt = Receipt {
        sources: receipt::addresses(&artifact.source),
        digest: found.digest,
        version: artifact.version().map(str::to_owned),
        files: Vec::new(),
    };
    let mut files = Vec::new();
    let synced = blocking(|| side_by_side(&found.files, |file| file.staged.sync()))?;
    for (Unpacked { staged, digest }, metadata) in found.files.into_iter().zip(synced) {
        receipt.files.push(Installed { path: staged.path().into(), stamp: (&metadata).into(), digest });
        files.push(staged);
    }
    Ok(Obtained { files, receipt })
}

/// Refuses the bytes of the installed version as those of another, which happens when only the version was changed.
fn require_new_content(artifact: &Artifact, installed: &Receipt, digest: Option<&Digest>, cx: &Context) -> Result<()> {
    let (Some(old), Some(new)) = (&installed.version, artifact.version()) else { return Ok(()) };
    let is_same_download = digest.is_some() && digest == installed.digest.as_ref();
    if old == new || !is_same_download || artifact.source.custom {
        return Ok(());
    }
    let cause = format!(
        "the download from {} is identical to the installed version {old}, but the input asks for {new}",
        describe(artifact, cx)
    );
    let name = &artifact.name;
    Err(Error::new(cause).remedy(format!(
        "Point artifacts.{name} at the new release. In a URL, {{version}} is replaced with the version."
    )))
}

async fn download(
    artifact: &Artifact,
    earlier: Option<&Receipt>,
    downloads: &Downloads,
    cx: &Context,
) -> Result<Found> {
    let source = &artifact.source;
    let Downloaded { digest, accepted } = match receipt::image_to_pull(source) {
        Some(image) => pull(artifact, image, downloads, cx).await?,
        None => {
            let streaming = match &artifact.shape {
                Shape::Archive(selection) => Some(Streaming::new(&cx.root, selection)),
                Shape::Single { .. } => None,
            };
            let mut download = downloads.download(cx, &source.urls, source.digest.as_ref())?;
            download.streaming = streaming.as_ref();
            let accept = |file: &mut File| {
                let streamed = streaming.as_ref().and_then(|streaming| streaming.finish(file.metadata().ok()?.len()));
                streamed.map_or_else(|| unpack(artifact, &cx.root, file), Ok)
            };
            let earlier_digest = earlier.and_then(|receipt| receipt.digest.as_ref());
            cache::get(&cx.root, &download, earlier_digest, accept).await?
        }
    };
    Ok(Found { digest: Some(digest), files: accepted })
}

/// The image's copy, unless it has none or a bad one.
fn usable_in_image(artifact: &Artifact, earlier: Option<&Receipt>, cx: &Context) -> Result<Option<Found>> {
    if baked_files(artifact, &cx.root).is_none() {
        return Ok(None);
    }
    let found = blocking(|| match &artifact.baked {
        Baked::Download(path) => from_baked_download(artifact, path, &cx.root),
        _ => from_versioned_files(artifact, earlier, &cx.root),
    });
    match found {
        Err(error) if error.is_transient() => {
            let name = &artifact.name;
            cx.reporter.warn(format!("the image's copy of {name} is unusable, so it is downloaded instead: {error}"));
            Ok(None)
        }
        found => found.map(Some),
    }
}

/// The files that an earlier install replaced, unless none will do or they are damaged.
fn usable_of_replaced(artifact: &Artifact, cx: &Context) -> Option<Found> {
    let replaced = Replaced::find(artifact, cx)?;
    match blocking(|| replaced.stage(&cx.root)) {
        Ok(files) => Some(Found { digest: replaced.receipt.digest, files }),
        Err(error) => {
            cx.reporter.warn(format!("the cached copy of {} is unusable: {error}", artifact.name));
            None
        }
    }
}

/// The digest of a whole file, which is left at its start.
fn digest_of(file: &mut File, algorithm: Algorithm) -> io::Result<Digest> {
    let mut hasher = algorithm.hasher();
    file.rewind()?;
    hasher.consume(&*file)?;
    file.rewind()?;
    Ok(hasher.digest())
}

fn open_and_hash(root: &Root, path: &Path, algorithm: Algorithm) -> Result<(File, Digest)> {
    let failure = || format!("cannot read {}", path.display());
    let mut file = File::open(root.join(path)).with_context(failure)?;
    let digest = digest_of(&mut file, algorithm).with_context(failure)?;
    Ok((file, digest))
}

/// A transient error means that the copy is bad.
fn from_baked_download(artifact: &Artifact, path: &Path, root: &Root) -> Result<Found> {
    let expected = artifact.source.digest.as_ref();
    let algorithm = expected.map_or(Algorithm::Sha256, |digest| digest.algorithm);
    let (mut file, digest) = open_and_hash(root, path, algorithm)?;
    if let Some(expected) = expected
        && *expected != digest
    {
        return Err(Error::new(format!("{} has the digest {digest}; expected {expected}", path.display())).transient());
    }
    Ok(Found { digest: Some(digest), files: unpack(artifact, root, &mut file)? })
}

/// A transient error means that a copy is bad.
fn from_versioned_files(artifact: &Artifact, earlier: Option<&Receipt>, root: &Root) -> Result<Found> {
    let baked_receipt = artifact.baked_receipt(root);
    let mut known: Vec<&Installed> = Vec::new();
    // The two names may be one file, so damage to the installed one can be in the image's too.
    if let Some(receipt) = earlier
        && receipt.digest.is_none()
    {
        known.extend(&receipt.files);
    }
    if let Some(receipt) = &baked_receipt {
        known.extend(&receipt.files);
    }

    let baked = versioned_files(artifact, root);
    let digests = side_by_side(&baked, |file| Ok(open_and_hash(root, &file.from, Algorithm::Sha256)?.1))?;
    let mut files = Vec::new();
    for (BakedFile { from, to }, digest) in baked.into_iter().zip(digests) {
        if known.iter().any(|file| (file.path == from || file.path == to) && file.digest != digest) {
            return Err(Error::new(format!("{} has changed since it was installed", from.display())).transient());
        }
        files.push(Unpacked { staged: root.stage_from(&from, &to, EXECUTABLE)?, digest });
    }
    let digest = match baked_receipt {
        Some(receipt) if receipt.is_for(&artifact.source) => receipt.digest,
        _ => None,
    };
    Ok(Found { digest, files })
}

fn unpack(artifact: &Artifact, root: &Root, file: &mut File) -> Result<Vec<Unpacked>> {
    let (to, magic) = match &artifact.shape {
        Shape::Archive(selection) => return archive::unpack(root, selection, file),
        Shape::Single { to, magic } => (to, magic),
    };
    let mut start = vec![0; magic.len()];
    if file.read_exact(&mut start).is_err() || start != *magic {
        return Err(Error::new("it is not the expected type of file").transient());
    }
    let digest = digest_of(file, Algorithm::Sha256).with_context(|| "cannot read the download")?;
    let mut staged = root.stage(to, EXECUTABLE)?;
    staged.copy(file)?;
    Ok(vec![Unpacked { staged, digest }])
}

async fn pull(
    artifact: &Artifact,
    image: &Image,
    downloads: &Downloads,
    cx: &Context,
) -> Result<Downloaded<Vec<Unpacked>>> {
    let Shape::Archive(selection) = &artifact.shape else {
        return Err(Error::input(format!(
            "{} cannot be extracted from a container image; set its `urls` instead",
            artifact.name
        )));
    };
    let mut image = image.clone();
    image.digest = artifact.source.digest.clone().or(image.digest);
    if image.digest.is_none() && downloads.requires_digest() {
        return Err(Error::new(format!("{image} has a tag but no digest, and artifacts.requireDigest is set")));
    }
    downloads.pull(cx, &image)?.files(&cx.root, selection).await
}
