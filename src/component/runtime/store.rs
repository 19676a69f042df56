//! Images in the runtime's store.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::engine::context::{Context, Exclusive};
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result, ResultExt};
use crate::fetch::digest::Digest;
use crate::fetch::registry::{Image, Pull};
use crate::resource::artifact::Downloads;
use crate::resource::command::SkipIf;
use crate::retry::backoff::Backoff;
use crate::spec::RuntimeName;
use crate::sys::blocking;
use crate::sys::process::Command;
use crate::sys::root::Root;

const RETRIES: Backoff = Backoff::GENTLE.attempts(4);
const PIN_LABEL: &str = "io.cri-containerd.pinned=pinned";
const MAX_INDEX_BYTES: u64 = 1 << 20;

/// containerd's client, in the namespace that the kubelet uses.
pub fn ctr() -> Command {
    Command::new("ctr").args(["--namespace", "k8s.io"])
}

/// The filter with which `ctr` lists only the image of this name.
pub fn name_filter(name: &str) -> String {
    format!("name=={}", Value::from(name))
}

/// How containerd holds an image.
#[derive(PartialEq)]
pub enum Presence {
    Missing,
    Unpinned,
    Pinned,
}

/// Asks containerd about the image of this name.
pub async fn presence(cx: &Context, name: &str) -> Result<Presence> {
    let listed = cx.system.run(&ctr().args(["images", "list", &name_filter(name)])).await?;
    Ok(match listed.lines().find(|line| line.starts_with(name)) {
        None => Presence::Missing,
        Some(line) if line.contains(PIN_LABEL) => Presence::Pinned,
        Some(_) => Presence::Unpinned,
    })
}

/// Has containerd report an image as pinned, so that the kubelet never collects it.
pub async fn pin(cx: &Context, name: &str) -> Result<()> {
    let label = ctr().args(["images", "label", name, PIN_LABEL]);
    cx.reporter.retry(Backoff::GENTLE.attempts(3), || cx.system.attempt(&label)).await?;
    Ok(())
}

/// Whether the runtime says that it lacks the image. Whether it answers at all is another step's concern.
async fn is_missing(cx: &Context, runtime: RuntimeName, name: &str) -> bool {
    let list = match runtime {
        RuntimeName::Containerd => ctr().args(["images", "list", "--quiet", &name_filter(name)]),
        RuntimeName::Docker => Command::new("docker").args(["images", "--quiet", name]),
    };
    cx.system.run(&list).await.is_ok_and(|listed| listed.trim().is_empty())
}

/// The name that `docker save`, or a tool that writes OCI archives, recorded.
fn saved_name(archive: &Path) -> Option<String> {
    let mut archive = tar::Archive::new(std::fs::File::open(archive).ok()?);
    archive.entries_with_seek().ok()?.map_while(std::io::Result::ok).find_map(|entry| {
        let pointer = match entry.path().ok()?.file_name()?.to_str()? {
            "manifest.json" => "/0/RepoTags/0",
            "index.json" => "/manifests/0/annotations/io.containerd.image.name",
            _ => return None,
        };
        let document: Value = serde_json::from_reader(entry.take(MAX_INDEX_BYTES)).ok()?;
        Some(document.pointer(pointer)?.as_str()?.to_owned())
    })
}

/// An image from an archive on the node, under the name that our manifests give it.
pub struct SavedImage {
    pub archive: PathBuf,
    pub name: String,
    pub runtime: RuntimeName,
}

impl SavedImage {
    /// The note in `once.json` that this very archive was imported, for another build may come under the same name.
    /// Its text is stored on nodes, and must never change.
    fn is_imported(&self, root: &Root) -> SkipIf {
        let stamp = match root.join(&self.archive).metadata() {
            Ok(file) => format!("({}, {}, {})", file.size(), file.mtime(), file.mtime_nsec()),
            // The import then says what is wrong with the archive.
            Err(_) => "(0, 0, 0)".into(),
        };
        SkipIf::Once(format!("import {} from {stamp}", self.name))
    }

    async fn import(&self, cx: &Context) -> Result<()> {
        let unnamed =
            || Error::new(format!("{} is not an image archive, or its image has no name", self.archive.display()));
        let saved = blocking(|| saved_name(&cx.root.join(&self.archive))).ok_or_else(unnamed)?;
        let (load, tag) = match self.runtime {
            RuntimeName::Containerd => (ctr().args(["images", "import"]), ctr().args(["images", "tag", "--force"])),
            RuntimeName::Docker => {
                (Command::new("docker").args(["load", "--input"]), Command::new("docker").arg("tag"))
            }
        };
        let load = load.arg(&self.archive).slow();
        cx.reporter.retry(RETRIES, || cx.system.attempt(&load)).await?;
        if saved != self.name {
            let tag = tag.args([&saved, &self.name]);
            cx.reporter.retry(RETRIES, || cx.system.attempt(&tag)).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for SavedImage {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_there = self.is_imported(&cx.root).holds(cx).await? && !is_missing(cx, self.runtime, &self.name).await;
        Ok(Status::current_if(is_there, ChangeKind::Other, "import"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.import(cx).await?;
        self.is_imported(&cx.root).record(cx).await
    }
}

/// Fetches an image without the runtime's help, imports it as `name`, and returns its digest.
pub async fn import_from_registry(cx: &Context, runtime: RuntimeName, pull: &Pull<'_>, name: String) -> Result<Digest> {
    // Images share layers, and two downloads of one would share a file.
    let _turn = cx.exclusive(Exclusive::Images).await;
    let failure = || "cannot write to /var/cache";
    let archive = NamedTempFile::new_in(cx.root.join("/var/cache")).with_context(failure)?;
    let digest = pull.archive(&cx.root, archive.reopen().with_context(failure)?).await?;
    SavedImage { archive: archive.path().into(), name, runtime }.import(cx).await?;
    Ok(digest)
}

/// The digest of each image that has been baked in.
pub type Pulled = Arc<Mutex<BTreeMap<String, Digest>>>;

/// Whether an image is of use without a container image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Required,
    /// Most clusters do not run it, so a failure to pull it is a warning.
    Optional,
}

/// An image from its registry, with every digest verified. containerd pins it, which Docker cannot do.
pub struct BakedImage {
    image: Image,
    need: Need,
    runtime: RuntimeName,
    downloads: Arc<Downloads>,
    pulled: Pulled,
}

impl BakedImage {
    /// The image `name`, whose digest goes into `pulled`. It fails if that is not an image's name.
    pub fn new(
        name: &str,
        need: Need,
        runtime: RuntimeName,
        downloads: &Arc<Downloads>,
        pulled: &Pulled,
    ) -> Result<Self> {
        let image = name.parse::<Image>().map_err(|reason| Error::input(format!("{name}: {reason}")))?;
        Ok(Self { image, need, runtime, downloads: downloads.clone(), pulled: pulled.clone() })
    }

    fn pulled(&self) -> MutexGuard<'_, BTreeMap<String, Digest>> {
        self.pulled.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether an earlier bake has pulled it, and the runtime has not lost it.
    async fn is_there(&self, cx: &Context) -> bool {
        let name = self.image.name();
        let is_listed = self.pulled().contains_key(&name);
        is_listed && !is_missing(cx, self.runtime, &name).await
    }
}

#[async_trait]
impl Resource for BakedImage {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if !self.is_there(cx).await {
            return Ok(Status::differs(ChangeKind::Other, "pull"));
        }
        let lacks_pin = self.runtime == RuntimeName::Containerd
            && presence(cx, &self.image.name()).await.is_ok_and(|held| held == Presence::Unpinned);
        Ok(Status::current_if(!lacks_pin, ChangeKind::Other, "pin"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let name = self.image.name();
        if !self.is_there(cx).await {
            let pull = self.downloads.pull(cx, &self.image)?;
            let digest = match import_from_registry(cx, self.runtime, &pull, name.clone()).await {
                Ok(digest) => digest,
                Err(error) if self.need == Need::Optional => {
                    cx.reporter.warn(format!("is left out: {error}"));
                    return Ok(());
                }
                Err(error) => return Err(error),
            };
            self.pulled().insert(name.clone(), digest);
        }
        if self.runtime == RuntimeName::Containerd {
            pin(cx, &name).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::sys::store::ledger::Ledger;

    #[tokio::test]
    async fn an_archive_that_the_first_release_imported_is_imported_again_only_if_it_changes_or_is_lost() {
        let machine = Fixture::new();
        let image = SavedImage { archive: "/proxy.tar".into(), name: "proxy:1".into(), runtime: RuntimeName::Docker };
        machine.write(&image.archive, "tar");
        let file = std::fs::File::open(machine.cx.root.join(&image.archive)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
        Ledger::add(&machine.cx.root, "import proxy:1 from (3, 1700000000, 0)").unwrap();
        assert!(machine.pending(&image).await.is_some(), "the runtime lists no image");

        machine.programs.prints("docker images", "0123abcd\n");
        assert!(machine.pending(&image).await.is_none());
        machine.write(&image.archive, "another build");
        assert!(machine.pending(&image).await.is_some());
    }
}
