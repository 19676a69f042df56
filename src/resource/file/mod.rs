//! A file: ours whole, in part, or only seeded.

mod append;
#[cfg(test)]
pub(super) mod tests;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;

use self::append::appended;
use crate::engine::claim::Claim;
use crate::engine::context::Context;
use crate::engine::resource::{Change, ChangeKind, Late, Rendered, Resource, Status};
use crate::error::{Error, Result};
use crate::secret::{Redactor, Sensitivity};
use crate::spec::{FileSpec, Owner};
use crate::sys::accounts;
use crate::sys::root::{Attributes, Root};

/// What a file is to hold.
pub enum Wanted {
    Content(Vec<u8>),
    /// There is no file, and none is needed.
    Nothing,
    /// An earlier step has yet to provide it.
    Unknown,
}

type Compose = dyn Fn(&Root, Option<&[u8]>) -> Result<Wanted> + Send + Sync;
type ContentTest = dyn Fn(&[u8]) -> bool + Send + Sync;

/// A file's content, owner and mode. Unless told otherwise, it is root's and all may read it.
pub struct File {
    path: PathBuf,
    mode: u32,
    owner: Owner,
    /// An existing file keeps its owner and mode, for it is somebody else's.
    is_foreign: bool,
    is_confidential: bool,
    is_backed_up: bool,
    owns_new_directories: bool,
    claims: Vec<Claim>,
    /// Tells content that will do as well if the file has it already.
    is_earlier: Box<ContentTest>,
    is_mounted_by_pods: bool,
    compose: Box<Compose>,
}

impl File {
    /// A file whose content follows from what it, and others, hold now.
    pub fn composed(
        path: impl Into<PathBuf>,
        compose: impl Fn(&Root, Option<&[u8]>) -> Result<Wanted> + Send + Sync + 'static,
    ) -> Self {
        let compose = Box::new(compose);
        Self {
            path: path.into(),
            mode: 0o644,
            owner: Owner::default(),
            is_foreign: false,
            is_confidential: false,
            is_backed_up: false,
            owns_new_directories: false,
            claims: Vec::new(),
            is_earlier: Box::new(|_| false),
            is_mounted_by_pods: false,
            compose,
        }
    }

    /// A file with fixed content.
    pub fn new(path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) -> Self {
        let content = content.into();
        let path = path.into();
        Self::composed(&path, move |_, _| Ok(Wanted::Content(content.clone()))).claiming([Claim::File { path }])
    }

    /// A file that the input brings. One that holds a known secret is closed to other users, whatever mode it asks for.
    pub fn from_spec(spec: FileSpec, secrets: &Redactor) -> Self {
        let closed_to_others = if spec.owner.user == "root" && spec.owner.group.is_none() { 0o077 } else { 0o007 };
        let mode = if spec.holds_secret(secrets) { spec.mode.0 & !closed_to_others } else { spec.mode.0 };
        let is_confidential = spec.append || spec.is_confidential(secrets);
        let claim = if spec.append {
            Claim::Appended { path: spec.path.clone(), text: spec.text().into_owned() }
        } else {
            Claim::File { path: spec.path.clone() }
        };
        let FileSpec { path, owner, content, append, .. } = spec;
        let file = Self::composed(path, move |_, existing| {
            Ok(Wanted::Content(match existing {
                Some(existing) if append => appended(existing, &content.0),
                _ => content.0.clone(),
            }))
        });
        Self { mode, owner, is_confidential, ..file }.claiming([claim])
    }

    /// A file that is written only where there is none, or an empty one.
    pub fn seeded(path: impl Into<PathBuf>, content: impl Into<String>) -> Self {
        let content = content.into();
        let keep = move |_: &Root, existing: Option<&[u8]>| match existing {
            Some(bytes) if !bytes.is_empty() => Ok(Wanted::Content(bytes.into())),
            _ => Ok(Wanted::Content(content.clone().into())),
        };
        Self::composed(path, keep).foreign()
    }

    /// A file that holds a part of what an earlier step provides.
    pub fn late<T: Send + Sync + 'static>(path: impl Into<PathBuf>, value: &Late<T>, part: fn(&T) -> &str) -> Self {
        let value = value.clone();
        Self::composed(path, move |_, _| {
            Ok(value.get().map_or(Wanted::Unknown, |value| Wanted::Content(part(value).into())))
        })
    }

    /// Somebody else's text file. `edit` gets `None` if it is missing, and may leave it so.
    pub fn edited(
        path: impl Into<PathBuf>,
        edit: impl Fn(Option<&str>) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let compose = move |_: &Root, existing: Option<&[u8]>| {
            let text = existing.map(str::from_utf8).transpose().map_err(|_| Error::new("it is not UTF-8 text"))?;
            let edited = edit(text).or(text.map(str::to_owned));
            Ok(edited.map_or(Wanted::Nothing, |text| Wanted::Content(text.into())))
        };
        // What others wrote there may be secret.
        Self::composed(path, compose).foreign().confidential()
    }

    /// The same, with this mode.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode, ..self }
    }

    /// The same, with this owner.
    pub fn owner(self, owner: Owner) -> Self {
        Self { owner, ..self }
    }

    /// The same, as somebody else's: if it exists, it keeps its owner and mode.
    pub fn foreign(self) -> Self {
        Self { is_foreign: true, claims: Vec::new(), ..self }
    }

    /// The same, naming what it puts on the node.
    pub fn claiming(self, claims: impl IntoIterator<Item = Claim>) -> Self {
        Self { claims: claims.into_iter().collect(), ..self }
    }

    /// The same, never shown in a diff.
    pub fn confidential(self) -> Self {
        Self { is_confidential: true, ..self }
    }

    /// The same, keeping a backup of what it replaces, which may be the only copy.
    pub fn backed_up(self) -> Self {
        Self { is_backed_up: true, ..self }
    }

    /// The same, giving its owner the directories that have to be made for it.
    pub fn owns_new_directories(self) -> Self {
        Self { owns_new_directories: true, ..self }
    }

    /// The same, left as it is while it holds `content`, which an earlier release wrote for the same input.
    pub fn or_earlier(self, content: impl Into<Vec<u8>>) -> Self {
        let content = content.into();
        self.or_earlier_if(move |existing| existing == content)
    }

    /// As [`File::or_earlier`], where that release may have written one of several texts.
    pub fn or_earlier_if(self, is_earlier: impl Fn(&[u8]) -> bool + Send + Sync + 'static) -> Self {
        Self { is_earlier: Box::new(is_earlier), ..self }
    }

    /// The same, taking the place of an empty directory. The runtime makes one when a file that it mounts is missing.
    pub fn mounted_by_pods(self) -> Self {
        Self { is_mounted_by_pods: true, ..self }
    }

    /// The same, for its owner alone, and never shown in a diff.
    pub fn private(self) -> Self {
        self.mode(0o600).confidential()
    }

    /// The same, [private](Self::private) if the values that go into it are secret.
    pub fn holding(self, values: Sensitivity) -> Self {
        match values {
            Sensitivity::Public => self,
            Sensitivity::Secret => self.private(),
        }
    }

    fn attributes(&self, root: &Root) -> Result<Attributes> {
        match root.metadata(&self.path)? {
            Some(existing) if self.is_foreign => Ok(Attributes::of(&existing)),
            _ => attributes(root, self.mode, &self.owner),
        }
    }

    /// Makes the missing directories above it, for its owner.
    fn make_directories(&self, root: &Root, attributes: Attributes) -> Result<()> {
        let missing: Vec<_> = self.path.ancestors().skip(1).filter(|directory| !root.exists(directory)).collect();
        for directory in missing.into_iter().rev() {
            root.make_directory(directory, Attributes { mode: 0o755, ..attributes })?;
        }
        Ok(())
    }

    fn wanted(&self, root: &Root, existing: Option<&[u8]>) -> Result<Wanted> {
        match existing {
            Some(earlier) if (self.is_earlier)(earlier) => Ok(Wanted::Content(earlier.into())),
            _ => (self.compose)(root, existing),
        }
    }

    fn is_displaced(&self, root: &Root) -> bool {
        self.is_mounted_by_pods && root.join(&self.path).is_dir() && root.list(&self.path).is_empty()
    }

    fn status(&self, root: &Root) -> Result<Status> {
        let existing = if self.is_displaced(root) { None } else { root.read(&self.path)? };
        let metadata = root.metadata(&self.path)?;
        let new = match self.wanted(root, existing.as_deref())? {
            Wanted::Nothing => return Ok(Status::Current),
            Wanted::Unknown => return Ok(self.rewrite(ChangeKind::WriteLater, "write (known after apply)", None)),
            Wanted::Content(new) => new,
        };
        let (Some(old), Some(metadata)) = (existing, metadata) else {
            return Ok(self.rewrite(ChangeKind::Create, "create", self.diff(b"", &new, false)));
        };
        if old == new {
            return Ok(attribute_status(&metadata, self.attributes(root), &self.owner));
        }
        let was_private = metadata.mode() & 0o004 == 0;
        Ok(self.rewrite(ChangeKind::Update, "update", self.diff(&old, &new, was_private)))
    }

    fn rewrite(&self, kind: ChangeKind, summary: &str, diff: Option<String>) -> Status {
        Status::Differs(Change { diff, rewrites: vec![self.path.clone()], ..Change::new(kind, summary) })
    }

    /// `None` for what is not text, or may be secret.
    fn diff(&self, old: &[u8], new: &[u8], was_private: bool) -> Option<String> {
        let old = str::from_utf8(old).ok()?;
        let new = str::from_utf8(new).ok()?;
        if self.is_confidential || was_private || old.contains("PRIVATE KEY-----") {
            return None;
        }
        let diff = similar::TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new);
        Some(diff.unified_diff().context_radius(2).to_string())
    }
}

/// A mode and an owner's ids. It fails if the owner does not exist.
pub(super) fn attributes(root: &Root, mode: u32, owner: &Owner) -> Result<Attributes> {
    Ok(Attributes { mode, owner: Some(accounts::ids(root, &owner.user, owner.group.as_deref())?) })
}

/// Compares owner and mode. An owner that does not exist yet is a difference.
pub(super) fn attribute_status(existing: &std::fs::Metadata, wanted: Result<Attributes>, owner: &Owner) -> Status {
    let found = Attributes::of(existing);
    match wanted {
        Ok(wanted) if wanted == found => Status::Current,
        Ok(wanted) if wanted.owner == found.owner => {
            Status::differs(ChangeKind::SetMode, format!("set mode {:04o}", wanted.mode))
        }
        _ => Status::differs(ChangeKind::SetOwner, format!("change the owner to {}", String::from(owner.clone()))),
    }
}

#[async_trait]
impl Resource for File {
    async fn check(&self, cx: &Context) -> Result<Status> {
        // The file may be large, or on a mount that hangs.
        cx.write(|| self.status(&cx.root)).await
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if self.is_displaced(&cx.root) {
            cx.root.remove(&self.path)?;
        }
        let existing = cx.write(|| cx.root.read(&self.path)).await?;
        let attributes = self.attributes(&cx.root)?;
        match self.wanted(&cx.root, existing.as_deref())? {
            Wanted::Nothing => Ok(()),
            Wanted::Unknown => Err(Error::new("its content comes from a step that was left out of this run")
                .remedy("Run `nodeboot apply` without --only and --skip.")),
            Wanted::Content(new) if existing.as_ref() == Some(&new) => {
                cx.back_up(&self.path, false).await?;
                cx.root.set_attributes(&self.path, attributes)
            }
            Wanted::Content(new) => {
                if self.owns_new_directories {
                    self.make_directories(&cx.root, attributes)?;
                }
                let is_precious = self.is_backed_up && existing.is_some_and(|old| !old.is_empty());
                cx.back_up(&self.path, is_precious).await?;
                cx.write(|| cx.root.write(&self.path, attributes, &new)).await
            }
        }
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn claims(&self) -> Vec<Claim> {
        self.claims.clone()
    }

    fn render(&self, root: &Root) -> Result<Rendered> {
        let found = root.read(&self.path)?;
        // What an earlier rendering left of our own file is not built on.
        let existing = found.as_deref().filter(|found| self.is_foreign || (self.is_earlier)(found));
        Ok(match self.wanted(root, existing)? {
            Wanted::Nothing => Rendered::Nothing,
            Wanted::Unknown => Rendered::LeftOut(self.path.clone()),
            Wanted::Content(content) => {
                root.write(&self.path, Attributes::mode(self.mode), &content)?;
                Rendered::Written { path: self.path.clone(), mode: self.mode, owner: self.owner.clone().into() }
            }
        })
    }

    fn works_on_tree(&self, _: &Root) -> bool {
        true
    }
}
