//! Gets an artifact's files from the nearest place that has them: the image, the cache or the network.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use super::receipt::{self, Installed, Receipt};
use super::{Artifact, Baked, Downloads, Shape};
use crate::error::{Because, Error, Result};
use crate::fetch::archive::{self, Unpacked};
use crate::fetch::cache;
use crate::fetch::digest::{Algorithm, Digest};
use crate::fetch::download::Downloaded;
use crate::fetch::registry::{Image, Pull};
use crate::host::blocking;
use crate::host::root::{Attributes, Root, Staged};
use crate::resource::Context;

const EXECUTABLE: Attributes = Attributes::mode(0o755);

pub struct Obtained {
    pub files: Vec<Staged>,
    pub receipt: Receipt,
}

/// The image's copies, if it has them all and they will do.
pub fn baked_files(artifact: &Artifact, root: &Root) -> Option<Vec<PathBuf>> {
    let files = match &artifact.baked {
        Baked::Download(path) if !artifact.source.custom => vec![path.clone()],
        Baked::Suffixed(suffix) if !artifact.is_exact() => {
            artifact.required().iter().map(|path| format!("{}{suffix}", path.display()).into()).collect()
        }
        _ => return None,
    };
    files.iter().all(|path| root.join(path).metadata().is_ok_and(|file| file.len() > 0)).then_some(files)
}

pub fn describe(artifact: &Artifact, root: &Root) -> String {
    let baked = baked_files(artifact, root).map(|files| files.iter().map(|path| path.display().to_string()).collect());
    baked.unwrap_or_else(|| receipt::addresses(&artifact.source)).join(", ")
}

pub async fn obtain(artifact: &Artifact, downloads: &Downloads, cx: &Context) -> Result<Obtained> {
    let earlier = Receipt::load(&cx.root, &artifact.name).filter(|receipt| receipt.is_for(&artifact.source));
    let baked = baked_files(artifact, &cx.root)
        .map(|files| blocking(|| from_image(artifact, &files, earlier.as_ref(), &cx.root)));
    let (digest, unpacked) = match baked {
        Some(Ok(found)) => found,
        Some(Err(error)) if !error.is_transient() => return Err(error),
        unusable => {
            if let Some(Err(error)) = unusable {
                cx.notes
                    .warn(format!("the image's copy of {} is of no use, so it is downloaded: {error}", artifact.name));
            }
            let Downloaded { digest, accepted } =
                match artifact.source.image.as_ref().filter(|_| artifact.source.urls.is_empty()) {
                    Some(image) => pull(artifact, image, downloads, cx).await?,
                    None => {
                        let download =
                            downloads.download(cx, &artifact.source.urls, artifact.source.digest.as_ref())?;
                        let earlier = earlier.and_then(|receipt| receipt.digest);
                        cache::get(&cx.root, &download, earlier.as_ref(), |file| unpack(artifact, &cx.root, file))
                            .await?
                    }
                };
            (Some(digest), accepted)
        }
    };
    let mut obtained = Obtained {
        files: Vec::new(),
        receipt: Receipt { sources: receipt::addresses(&artifact.source), digest, files: Vec::new() },
    };
    for Unpacked { staged, digest } in unpacked {
        let stamp = (&blocking(|| staged.sync())?).into();
        obtained.receipt.files.push(Installed { path: staged.path().into(), stamp, digest });
        obtained.files.push(staged);
    }
    Ok(obtained)
}

fn hash(root: &Root, path: &Path, algorithm: Algorithm) -> Result<(File, Digest)> {
    let mut hasher = algorithm.hasher();
    let read = File::open(root.join(path))
        .and_then(|mut file| hasher.consume(&file).and_then(|_| file.rewind()).map(|()| file));
    Ok((read.because(|| format!("cannot read {}", path.display()))?, hasher.digest()))
}

/// A transient error means that the copy is bad.
fn from_image(
    artifact: &Artifact,
    files: &[PathBuf],
    earlier: Option<&Receipt>,
    root: &Root,
) -> Result<(Option<Digest>, Vec<Unpacked>)> {
    if let Baked::Download(path) = &artifact.baked {
        let expected = artifact.source.digest.as_ref();
        let (mut file, digest) = hash(root, path, expected.map_or(Algorithm::Sha256, |digest| digest.algorithm))?;
        return match expected.filter(|expected| **expected != digest) {
            Some(expected) => {
                Err(Error::new(format!("{} is {digest}; expected {expected}", path.display())).transient())
            }
            None => Ok((Some(digest), unpack(artifact, root, &mut file)?)),
        };
    }
    let link = |(from, to): (&PathBuf, PathBuf)| {
        let (_, digest) = hash(root, from, Algorithm::Sha256)?;
        // The two names may be one file, so damage to the installed one can be in the image's too.
        let known = earlier.filter(|receipt| receipt.digest.is_none()).into_iter().flat_map(|receipt| &receipt.files);
        if known.into_iter().any(|file| file.path == to && file.digest != digest) {
            return Err(Error::new(format!("{} has changed since it was installed", from.display())).transient());
        }
        Ok(Unpacked { staged: root.stage_from(from, &to, EXECUTABLE)?, digest })
    };
    Ok((None, files.iter().zip(artifact.required()).map(link).collect::<Result<_>>()?))
}

fn unpack(artifact: &Artifact, root: &Root, file: &mut File) -> Result<Vec<Unpacked>> {
    let (to, magic) = match &artifact.shape {
        Shape::Archive(selection) => return archive::unpack(root, selection, file),
        Shape::Single { to, magic } => (to, magic),
    };
    let mut start = vec![0; magic.len()];
    if file.read_exact(&mut start).is_err() || start != *magic {
        return Err(Error::new("it is not the kind of file expected").transient());
    }
    let mut hasher = Algorithm::Sha256.hasher();
    file.rewind()
        .and_then(|()| hasher.consume(&*file))
        .and_then(|_| file.rewind())
        .because(|| "cannot read the download")?;
    let mut staged = root.stage(to, EXECUTABLE)?;
    staged.copy(file)?;
    Ok(vec![Unpacked { staged, digest: hasher.digest() }])
}

async fn pull(
    artifact: &Artifact,
    image: &Image,
    downloads: &Downloads,
    cx: &Context,
) -> Result<Downloaded<Vec<Unpacked>>> {
    let Shape::Archive(selection) = &artifact.shape else {
        return Err(Error::input(format!("{} cannot be taken from an image; give its urls", artifact.name)));
    };
    let mut image = image.clone();
    image.digest = artifact.source.digest.clone().or(image.digest);
    if image.digest.is_none() && downloads.settings.require_digest {
        return Err(Error::new(format!("{image} is named by its tag alone, and artifacts.requireDigest is set")));
    }
    let pull = Pull {
        client: downloads.client()?,
        notes: &cx.notes,
        image: &image,
        login: downloads.login.as_ref().filter(|login| login.server == image.registry),
        plain_http: downloads.settings.insecure_registries.contains(&image.registry),
    };
    pull.files(&cx.root, selection).await
}
