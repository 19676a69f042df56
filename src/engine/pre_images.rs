//! Files as they were before a change: their content, owner and mode, where they linked to, or that they were missing.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::marks;
use crate::error::{Result, ResultExt};
use crate::fetch::digest::Algorithm;
use crate::sys::root::{Attributes, Root};
use crate::sys::store::state;

/// A program of this size or more is kept by a hard link. It is only ever replaced, and never written in place.
const LINKED_SIZE: u64 = 1 << 20;

/// A directory of pre-images in nodeboot's state. Each is a note and perhaps a copy, named by the digest of the path.
#[derive(Clone, Copy)]
pub struct PreImages(pub &'static str);

/// What was at a path. It is written after the copy, so a pre-image that has a note is whole.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Note {
    path: PathBuf,
    /// The target, if the path was a link.
    link: Option<PathBuf>,
    /// The path was a regular file, or led to one.
    has_content: bool,
}

impl PreImages {
    fn stem(self, path: &Path) -> String {
        format!("{}/{}", self.0, Algorithm::Sha256.of(path.as_os_str().as_encoded_bytes()).hex)
    }

    fn note_name(self, path: &Path) -> String {
        self.stem(path) + ".json"
    }

    /// Where the content of `path` is kept, if it had any.
    pub fn copy_of(self, path: &Path) -> PathBuf {
        state::path(&self.stem(path))
    }

    /// Whether `path` has a pre-image.
    pub fn has(self, root: &Root, path: &Path) -> bool {
        root.exists(state::path(&self.note_name(path)))
    }

    /// Keeps `path` as it is now, unless it has been kept already.
    pub fn keep(self, root: &Root, path: &Path) -> Result<()> {
        if self.has(root, path) {
            return Ok(());
        }
        let file = root.metadata(path)?.filter(Metadata::is_file);
        if let Some(file) = &file {
            self.keep_content(root, path, file)?;
        }
        let note = Note { path: path.into(), link: root.join(path).read_link().ok(), has_content: file.is_some() };
        state::save(root, &self.note_name(path), &note)
    }

    fn keep_content(self, root: &Root, path: &Path, file: &Metadata) -> Result<()> {
        let copy = self.copy_of(path);
        state::prepare(root)?;
        let mut staged = root.stage(&copy, Attributes::of(file))?;
        // A link fails across file systems, and the copy below is then made instead.
        if is_program(file)
            && !root.join(path).is_symlink()
            && std::fs::hard_link(root.join(path), root.join(&copy)).is_ok()
        {
            return Ok(());
        }
        if let Some(mut source) = root.open(path)? {
            staged.copy(&mut source)?;
        }
        staged.commit()
    }

    /// Every path that has a pre-image.
    pub fn paths(self, root: &Root) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for file in root.list(state::path(self.0)) {
            if file.extension().is_some_and(|extension| extension == "json")
                && let Some(note) = state::load_at::<Note>(root, &file)?
            {
                paths.push(note.path);
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// Whether `path` is as its pre-image, or has none.
    pub fn is_in_place(self, root: &Root, path: &Path) -> Result<bool> {
        let Some(note) = state::load_usable::<Note>(root, &self.note_name(path))? else { return Ok(true) };
        Ok(root.join(path).read_link().ok() == note.link && self.has_same_content(root, &note)?)
    }

    fn has_same_content(self, root: &Root, note: &Note) -> Result<bool> {
        let copy = self.copy_of(&note.path);
        let Some(now) = root.metadata(&note.path)?.filter(Metadata::is_file) else { return Ok(!note.has_content) };
        let Some(before) = root.metadata(&copy)?.filter(|_| note.has_content) else { return Ok(false) };
        if (now.dev(), now.ino()) == (before.dev(), before.ino()) {
            return Ok(true);
        }
        let may_be_same = Attributes::of(&now) == Attributes::of(&before) && !is_program(&now) && !is_program(&before);
        Ok(may_be_same && root.read(&note.path)? == root.read(&copy)?)
    }

    /// Makes `path` as its pre-image again, so that whatever has read it since is restarted by the next run.
    ///
    /// Within one file system it needs no free space, for a full disk may be what the change failed on.
    pub fn put_back(self, root: &Root, path: &Path) -> Result<()> {
        let Some(note) = state::load_usable::<Note>(root, &self.note_name(path))? else { return Ok(()) };
        if self.is_in_place(root, path)? {
            return Ok(());
        }
        // Before, in case this is killed; and after, in case a service starts in between.
        marks::note_change(root, path)?;
        let real = root.join(path);
        match &note.link {
            Some(target) => root.symlink(path, target)?,
            None if real.is_symlink() || (!note.has_content && real.is_file()) => root.remove(path)?,
            None => {}
        }
        if note.has_content && !self.has_same_content(root, &note)? {
            self.put_content_back(root, path)?;
        }
        marks::note_change(root, path)
    }

    fn put_content_back(self, root: &Root, path: &Path) -> Result<()> {
        let failure = || format!("cannot restore {}", path.display());
        let copy = self.copy_of(path);
        let before = root.join(&copy).metadata().with_context(failure)?;
        root.stage_from(&copy, path, Attributes::of(&before))?.commit()?;
        // A receipt knows a program by its time, and would have it hashed in every run.
        if is_program(&before)
            && let Some(program) = root.open(path)?
        {
            before.modified().and_then(|time| program.set_modified(time)).with_context(failure)?;
        }
        Ok(())
    }

    /// Drops the pre-image of `path`.
    pub fn forget(self, root: &Root, path: &Path) -> Result<()> {
        root.remove(&state::path(&self.note_name(path)))?;
        root.remove(&self.copy_of(path))
    }

    /// Drops them all.
    pub fn clear(self, root: &Root) -> Result<()> {
        root.remove(&state::path(self.0))
    }
}

fn is_program(file: &Metadata) -> bool {
    file.len() >= LINKED_SIZE && file.mode() & 0o100 != 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    const KEPT: PreImages = PreImages("kept");

    /// All that can be seen of a path.
    fn look(root: &Root, path: &Path) -> impl PartialEq + use<> {
        let mode = root.metadata(path).unwrap().map(|file| file.mode());
        (root.join(path).read_link().ok(), root.read(path).unwrap(), mode)
    }

    #[test]
    fn whatever_a_path_was_and_whatever_it_became_it_is_put_back() {
        let path = Path::new("/etc/it");
        let states: [fn(&Root, &Path); 6] = [
            |root, path| root.remove(path).unwrap(),
            |root, path| root.write(path, Attributes::mode(0o644), b"one").unwrap(),
            |root, path| root.write(path, Attributes::mode(0o600), b"one").unwrap(),
            |root, path| root.write(path, Attributes::mode(0o644), b"two").unwrap(),
            |root, path| root.write(path, Attributes::mode(0o755), &[7; LINKED_SIZE as usize]).unwrap(),
            |root, path| root.symlink(path, Path::new("target")).unwrap(),
        ];
        for (from, before) in states.iter().enumerate() {
            for (to, after) in states.iter().enumerate() {
                let machine = Fixture::new();
                let root = &machine.cx.root;
                machine.write("/etc/target", "the target");
                before(root, path);
                let expected = look(root, path);

                KEPT.keep(root, path).unwrap();
                after(root, path);
                KEPT.keep(root, path).unwrap();
                KEPT.put_back(root, path).unwrap();

                assert!(look(root, path) == expected, "from {from} to {to}");
                assert_eq!(machine.read("/etc/target").unwrap(), "the target", "from {from} to {to}");
                assert_eq!(KEPT.paths(root).unwrap(), [path]);
            }
        }
    }

    #[test]
    fn a_program_gets_its_time_back_and_only_what_differed_is_marked() {
        let machine = Fixture::new();
        let root = &machine.cx.root;
        let [program, same] = ["/bin/program", "/etc/same"].map(Path::new);
        root.write(program, Attributes::mode(0o755), &[7; LINKED_SIZE as usize]).unwrap();
        root.open(program).unwrap().unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        machine.write(same, "same");
        for path in [program, same] {
            KEPT.keep(root, path).unwrap();
            machine.write(path, "same");
            KEPT.put_back(root, path).unwrap();
        }
        assert_eq!(root.metadata(program).unwrap().unwrap().mtime(), 0);
        assert!(root.exists(marks::path(program)) && !root.exists(marks::path(same)));
    }
}
