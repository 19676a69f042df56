//! containerd's sandbox image. No pod starts without it, and one that came with the VM may not be there to pull.

use std::path::PathBuf;

use async_trait::async_trait;

use super::client::{Runtime, RuntimeAccess};
use super::store::{Presence, ctr, pin, presence};
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::fetch::cache;
use crate::fetch::digest::Algorithm;
use crate::sys::root::{Attributes, Root};

/// The sandbox image, pinned, and with a copy in the cache from which it can be put back.
///
/// Not every containerd pins one that was imported. Unpinned, the kubelet may collect it.
pub struct PauseImage {
    pub name: String,
    pub runtime: RuntimeAccess,
    /// What is there at a node's first run came with the VM. containerd may have pinned it at its start.
    pub is_first_run: bool,
}

impl PauseImage {
    fn archive(&self, root: &Root) -> PathBuf {
        cache::path(root, &Algorithm::Sha256.of(self.name.as_bytes())).with_extension("pause.tar")
    }

    /// `ctr` is slow to start, so it is not asked if the CRI says that the image is pinned. Older runtimes never say so.
    async fn presence(&self, cx: &Context) -> Result<Presence> {
        if let Runtime::Cri(cri) = self.runtime.client(&cx.root, &cx.system)
            && cri.is_pinned(&self.name).await.unwrap_or(false)
        {
            return Ok(Presence::Pinned);
        }
        presence(cx, &self.name).await
    }

    async fn keep_copy(&self, cx: &Context) -> Result<()> {
        let archive = self.archive(&cx.root);
        let partial = archive.with_extension("partial");
        cache::prepare(&cx.root)?;
        cx.system.run(&ctr().args(["images", "export"]).arg(&partial).arg(&self.name)).await?;
        cx.write(|| cx.root.stage_from(&partial, &archive, Attributes::mode(0o600))?.commit()).await?;
        cx.root.remove(&partial)
    }
}

#[async_trait]
impl Resource for PauseImage {
    async fn check(&self, cx: &Context) -> Result<Status> {
        // Whether the runtime answers is another step's concern.
        let Ok(presence) = self.presence(cx).await else { return Ok(Status::Current) };
        let has_copy = self.archive(&cx.root).exists();
        Ok(match presence {
            Presence::Unpinned => Status::differs(ChangeKind::Other, "pin"),
            Presence::Pinned if self.is_first_run && !has_copy => Status::differs(ChangeKind::Other, "keep a copy"),
            Presence::Missing if has_copy => Status::differs(ChangeKind::Create, "create"),
            Presence::Pinned | Presence::Missing => Status::Current,
        })
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if presence(cx, &self.name).await? == Presence::Missing {
            cx.system.run(&ctr().args(["images", "import"]).arg(self.archive(&cx.root))).await?;
        } else if let Err(error) = self.keep_copy(cx).await {
            cx.reporter.warn(format!("could not be saved for a later repair: {error}"));
        }
        pin(cx, &self.name).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    const LIST: &str = "ctr --namespace k8s.io images list";

    fn image() -> PauseImage {
        PauseImage {
            name: "registry.test/pause:3".into(),
            runtime: RuntimeAccess::Cri("/none".into()),
            is_first_run: false,
        }
    }

    #[tokio::test]
    async fn a_lost_image_is_put_back_only_if_there_is_a_copy() {
        let machine = Fixture::new();
        assert_eq!(machine.converge(&image()).await.unwrap(), None);
        machine.write(image().archive(&Root::new("/")), "an archive");
        assert_eq!(machine.converge(&image()).await.unwrap(), Some(ChangeKind::Create));
        assert!(machine.programs.calls().iter().any(|call| call.contains("images import")));
    }

    #[tokio::test]
    async fn an_image_is_pinned_even_if_no_copy_can_be_kept() {
        let machine = Fixture::new();
        machine.programs.prints(LIST, "REF TYPE LABELS\nregistry.test/pause:3 manifest -\n");
        machine.programs.fails("ctr --namespace k8s.io images export", 1, "content not found");
        machine.converge(&image()).await.unwrap();
        assert!(machine.programs.calls().last().unwrap().ends_with("pinned=pinned"));
        assert_eq!(machine.warnings().len(), 1);
    }
}
