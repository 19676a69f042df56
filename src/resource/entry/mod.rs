//! Entries of the file system other than plain content: directories, links, absences and copies.

mod directory;
mod own_binary;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

pub use self::directory::Directory;
pub use self::own_binary::OwnBinary;
use crate::engine::claim::Claim;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Rendered, Resource, Status};
use crate::error::{Result, ResultExt};
use crate::sys::root::{Attributes, Root};

/// A symbolic link, in place of whatever is at its path.
pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
}

#[async_trait]
impl Resource for Link {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_current = cx.root.join(&self.path).read_link().is_ok_and(|target| target == self.target);
        Ok(Status::current_if(is_current, ChangeKind::Other, format!("link to {}", self.target.display())))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.back_up(&self.path, false).await?;
        cx.write(|| cx.root.symlink(&self.path, &self.target)).await
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::File { path: self.path.clone() }]
    }

    fn works_on_tree(&self, _: &Root) -> bool {
        true
    }
}

/// A file that must not be there.
pub struct Absent(pub PathBuf);

#[async_trait]
impl Resource for Absent {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(!cx.root.exists(&self.0), ChangeKind::Remove, "remove"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.back_up(&self.0, false).await?;
        std::fs::remove_file(cx.root.join(&self.0)).with_context(|| format!("cannot remove {}", self.0.display()))
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.0)
    }

    fn works_on_tree(&self, _: &Root) -> bool {
        true
    }
}

/// An empty file that tells of something done on this machine, and so is never rendered.
pub struct Marker(pub PathBuf);

#[async_trait]
impl Resource for Marker {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(cx.root.exists(&self.0), ChangeKind::Create, "create"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.write(|| cx.root.write(&self.0, Attributes::mode(0o644), b"")).await
    }
}

/// Somebody else's file that, if it is there, only its owner may use.
pub struct Concealed(pub PathBuf);

#[async_trait]
impl Resource for Concealed {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_open = cx.root.metadata(&self.0)?.is_some_and(|file| file.mode() & 0o077 != 0);
        Ok(Status::current_if(!is_open, ChangeKind::Other, "remove access for other users"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.root.set_attributes(&self.0, Attributes::mode(0o700))
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.0)
    }

    fn works_on_tree(&self, _: &Root) -> bool {
        true
    }
}

/// A resource that shares its path with another step, which runs before or after it.
pub struct Unowned<R>(pub R);

#[async_trait]
impl<R: Resource> Resource for Unowned<R> {
    async fn check(&self, cx: &Context) -> Result<Status> {
        self.0.check(cx).await
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.0.apply(cx).await
    }

    fn render(&self, root: &Root) -> Result<Rendered> {
        self.0.render(root)
    }

    fn works_on_tree(&self, root: &Root) -> bool {
        self.0.works_on_tree(root)
    }
}
