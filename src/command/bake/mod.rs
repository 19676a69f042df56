//! `bake`: prepares an image, on the builder itself or on a tree.

mod preset;
mod runtime;
mod seal;
mod specs;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;

pub use self::specs::configs;
use super::load::Inputs;
use super::session::{Session, require_root};
use super::{CommandError, load};
use crate::engine::Observer;
use crate::engine::options::RunOptions;
use crate::error::{Error, Result};
use crate::facts;
use crate::facts::Facts;
use crate::plans::image::{Extras, ImagePlan};
use crate::resource::artifact::manifest::Manifest;
use crate::retry::reporter::Reporter;
use crate::secret::Redactor;
use crate::spec::{Spec, Version, document, paths};
use crate::sys::root::Root;
use crate::sys::store::state;
use crate::sys::{abandonable, block_on, blocking, chroot};

/// What `bake` is asked to do.
pub struct Request {
    pub inputs: Inputs,
    /// The releases of Kubernetes to bake in. With none, the input's own is.
    pub versions: Vec<Version>,
    pub extras: Extras,
    /// The tree to bake. With none, this machine is baked.
    pub root: Option<PathBuf>,
    /// Whether to end by removing the image's identity and secrets.
    pub seals: bool,
    pub deadline: Duration,
}

/// What an image holds once it is baked.
#[derive(Serialize)]
pub struct Baked {
    #[serde(flatten)]
    pub manifest: Manifest,
    /// What sealing has shown to be gone.
    pub sealed: Vec<&'static str>,
}

/// Bakes this machine, or the tree that the request names.
pub async fn bake(mut request: Request, observer: Arc<dyn Observer>) -> Result<Baked, CommandError> {
    require_root()?;
    request.inputs = request.inputs.gathered(&Reporter::new(drop)).await?;
    let given = load::for_image(&request.inputs)?;
    let Some(tree) = request.root.clone() else { return bake_here(&request, &given, observer).await };
    require_other_system(&tree)?;
    // Only this thread, and the runtime that it starts, see the tree as their root.
    let inside = move || {
        chroot::enter(&tree)?;
        block_on(bake_here(&request, &given, observer))?
    };
    blocking(|| std::thread::spawn(inside).join())
        .unwrap_or_else(|_| Err(Error::new("the bake stopped because of an internal error (panic)").into()))
}

fn require_other_system(tree: &Path) -> Result<()> {
    let is_this_system = tree.canonicalize().is_ok_and(|tree| tree == Path::new("/"));
    if Root::new(tree).exists("/usr/lib/os-release") && !is_this_system {
        return Ok(());
    }
    let error = Error::input(format!("{} is not the root file system of another machine or image", tree.display()));
    Err(error.remedy("Mount the image there, or omit --root to bake this machine."))
}

/// Refuses a node, whose identity and data every VM of the image would get, and which sealing would break.
fn require_fresh(root: &Root) -> Result<()> {
    let signs = [paths::ETCD_HAS_HAD_DATA, paths::KUBELET_KUBECONFIG, facts::KUBEADM_KUBELET_KUBECONFIG];
    if facts::is_provisioned(root)
        || root.exists(state::path(state::CONFIG))
        || signs.iter().any(|sign| root.exists(sign))
    {
        return Err(Error::input("this system is a node already, or contains etcd's data")
            .remedy("Bake a fresh system that has never been a node."));
    }
    Ok(())
}

async fn bake_here(request: &Request, given: &Spec, observer: Arc<dyn Observer>) -> Result<Baked, CommandError> {
    let mut session = Session::begin(request.deadline, observer).await?;
    let root = session.root.clone();
    let system = session.system.clone();
    let secrets = document::redactor(given);
    require_fresh(&root)?;

    let mut facts = Facts::gather(&root);
    // An image that is baked again still gets the tools and upgrades that it is asked to have.
    facts.installed.is_baked = false;
    // An image that was baked before is added to. Without a usable manifest, all is installed anew.
    let mut manifest = Manifest::load(&root).unwrap_or_default();
    let pulled = Arc::new(Mutex::new(std::mem::take(&mut manifest.images)));
    for config in configs(&request.versions, given, request.extras.preset, &facts)? {
        let ImagePlan { software, images } =
            crate::plans::image::plan(&config, &facts, &secrets, &request.extras, &pulled)?;
        manifest.lend_receipts(&root)?;
        let installed = session.run_part(software, &secrets, RunOptions::default()).await;
        manifest.take_receipts(&root);
        installed?;
        let pull = session.run_part(images, &secrets, RunOptions::default());
        runtime::while_running(&root, &system, &config, pull).await?;
        if let Some(version) = config.kubernetes.version {
            manifest.kubernetes_versions.insert(version.into());
        }
    }

    manifest.nodeboot_version = env!("CARGO_PKG_VERSION").into();
    manifest.images.clone_from(&pulled.lock().unwrap_or_else(PoisonError::into_inner));
    if system.packages.is_present() {
        let installed = system.packages.installed(&[]).await?;
        manifest.packages = installed.into_iter().map(|(name, package)| (name, package.version)).collect();
    }
    let seals = request.seals;
    let finish = move || finish(&root, manifest, seals, &secrets);
    Ok(session.run_with_grace(abandonable(finish)).await?)
}

/// Saves the manifest, empties the cache, seals the image if it is to be, and waits until all is on the disk.
fn finish(root: &Root, manifest: Manifest, seals: bool, secrets: &Redactor) -> Result<Baked> {
    manifest.save(root)?;
    root.remove("/var/cache/nodeboot".as_ref())?;
    let sealed = if seals { seal::seal(root, secrets)? } else { Vec::new() };
    nix::unistd::sync();
    Ok(Baked { manifest, sealed })
}
