//! A directory, and the owner of what it holds.

use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Rendered, Resource, Status};
use crate::error::{Result, ResultExt};
use crate::resource::file::{attribute_status, attributes};
use crate::spec::Owner;
use crate::sys::root::{Attributes, Ids, Root};

/// A directory that must exist with this owner and mode.
pub struct Directory {
    pub path: PathBuf,
    pub mode: u32,
    pub owner: Owner,
    /// What it holds is the owner's too. A new OS disk may give the same user another id.
    pub owns_content: bool,
}

impl Directory {
    /// A directory of root's that all may read.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), mode: 0o755, owner: Owner::default(), owns_content: false }
    }

    /// The entries below it that `owner` should own and does not. Links are not followed.
    fn strays(&self, root: &Root, owner: Option<Ids>) -> Vec<PathBuf> {
        let mut strays = Vec::new();
        if !self.owns_content {
            return strays;
        }
        let mut ahead = root.list(&self.path);
        while let Some(path) = ahead.pop() {
            let Ok(entry) = root.join(&path).symlink_metadata() else { continue };
            if path.ends_with("lost+found") {
                continue;
            }
            if entry.is_dir() {
                ahead.extend(root.list(&path));
            }
            if owner.is_none_or(|owner| owner.uid != entry.uid()) {
                strays.push(path);
            }
        }
        strays
    }

    fn status(&self, root: &Root) -> Result<Status> {
        let Some(existing) = root.metadata(&self.path)?.filter(std::fs::Metadata::is_dir) else {
            return Ok(Status::differs(ChangeKind::Create, "create"));
        };
        // An earlier step may have yet to make the owner.
        let wanted = attributes(root, self.mode, &self.owner);
        let owner = wanted.as_ref().ok().and_then(|wanted| wanted.owner);
        if !self.strays(root, owner).is_empty() {
            return Ok(Status::differs(
                ChangeKind::SetOwner,
                format!("change the owner of its contents to {}", self.owner.user),
            ));
        }
        Ok(attribute_status(&existing, wanted, &self.owner))
    }

    fn make(&self, root: &Root) -> Result<()> {
        let wanted = attributes(root, self.mode, &self.owner)?;
        root.make_directory(&self.path, wanted)?;
        let (uid, gid) = wanted.owner.map(|ids| (ids.uid, ids.gid)).unzip();
        for path in self.strays(root, wanted.owner) {
            lchown(root.join(&path), uid, gid)
                .with_context(|| format!("cannot set the owner of {}", path.display()))?;
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for Directory {
    async fn check(&self, cx: &Context) -> Result<Status> {
        cx.write(|| self.status(&cx.root)).await
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.write(|| self.make(&cx.root)).await
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn render(&self, root: &Root) -> Result<Rendered> {
        root.make_directory(&self.path, Attributes::mode(self.mode))?;
        Ok(Rendered::Nothing)
    }

    fn works_on_tree(&self, _: &Root) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::file::tests::machine;

    #[tokio::test]
    async fn a_directory_is_created_and_its_mode_is_kept() {
        let fixture = machine();
        let data = |mode| Directory { mode, owner: Owner::user("me"), ..Directory::new("/data") };
        assert_eq!(fixture.converge(&data(0o755)).await.unwrap(), Some(ChangeKind::Create));
        assert_eq!(fixture.converge(&data(0o700)).await.unwrap(), Some(ChangeKind::SetMode));
        assert_eq!(fixture.pending(&data(0o700)).await, None);
    }

    #[test]
    fn content_is_claimed_at_any_depth_but_not_through_links_or_in_lost_and_found() {
        let fixture = machine();
        let root = &fixture.cx.root;
        fixture.write("/data/member/db", "");
        fixture.write("/data/lost+found/1", "");
        std::os::unix::fs::symlink("../etc", root.join("/data/link")).unwrap();
        let other = attributes(root, 0o700, &Owner::user("other")).unwrap().owner;
        assert!(Directory::new("/data").strays(root, other).is_empty());

        let mut strays = Directory { owns_content: true, ..Directory::new("/data") }.strays(root, other);
        strays.sort();
        assert_eq!(strays, ["/data/link", "/data/member", "/data/member/db"].map(Path::new));
    }
}
