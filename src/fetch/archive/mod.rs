//! Takes named files out of tar archives, in constant memory.
//!
//! An entry's path only selects it. Where it goes is our choice, and only regular files are
//! taken, so no archive can write outside the places listed.

mod compression;
mod hidden;
pub mod streaming;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use self::hidden::Hidden;
use super::digest::{Algorithm, Digest};
use crate::error::{Error, Result, ResultExt};
use crate::sys::root::{Attributes, Root, Staged};

const MAX_EXPANSION: u64 = 16 << 30;
const MAX_ENTRIES: usize = 200_000;
const MAX_TAKEN: usize = 256;
const BUFFER_SIZE: usize = 128 << 10;

/// One file to take out of an archive.
#[derive(Clone, Debug)]
pub struct Member {
    /// How its path in the archive ends: the choices, best first.
    pub names: Vec<String>,
    /// Where it is installed.
    pub to: PathBuf,
    pub is_required: bool,
}

impl Member {
    /// The file called `name` in any directory of the archive, put into `directory`.
    pub fn named(name: &str, directory: impl AsRef<Path>) -> Self {
        Self { names: vec![name.into()], to: directory.as_ref().join(name), is_required: true }
    }

    /// The same, for a file that the archive may lack.
    pub fn optional(self) -> Self {
        Self { is_required: false, ..self }
    }
}

/// The files to take out of an archive.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub members: Vec<Member>,
    /// The directory for every other file.
    pub rest: Option<PathBuf>,
}

/// An executable beside its place, not yet in it.
pub struct Unpacked {
    pub staged: Staged,
    pub digest: Digest,
}

/// A selection that is being gathered from one archive, or from an image's layers, the top one first.
pub struct Unpacker<'a> {
    root: &'a Root,
    selection: &'a Selection,
    /// By destination, with the rank of the name that matched.
    found: BTreeMap<PathBuf, (usize, Unpacked)>,
    /// What the layers so far hide of those below them.
    hidden: Hidden,
}

fn damaged(error: io::Error) -> Error {
    // The tar crate quotes bad headers, which may be pages of HTML.
    let detail: String = error.to_string().chars().take(60).filter(|c| !c.is_control()).collect();
    Error::new(format!("not a complete tar archive ({detail})")).transient()
}

impl<'a> Unpacker<'a> {
    /// Starts with nothing found. Files are staged under `root`.
    pub fn new(root: &'a Root, selection: &'a Selection) -> Self {
        Self { root, selection, found: BTreeMap::new(), hidden: Hidden::default() }
    }

    /// Reads the archive to its end, which checks gzip's checksum. A transient error means bad content.
    pub fn read(&mut self, file: &mut dyn Read) -> Result<()> {
        let input = BufReader::with_capacity(BUFFER_SIZE, file);
        let plain = compression::decoder(input).with_context(|| "cannot read the download")?;
        let mut hides = Hidden::default();
        let mut archive = tar::Archive::new(plain.take(MAX_EXPANSION));
        // Raw, because the crate would read a long name of any size into memory.
        let mut long_name = None;
        for (index, entry) in archive.entries().map_err(damaged)?.raw(true).enumerate() {
            let mut entry = entry.map_err(damaged)?;
            if index >= MAX_ENTRIES || self.found.len() > MAX_TAKEN || entry.size() > MAX_EXPANSION {
                return Err(Error::new("the archive contains too many files, or a file that is too large"));
            }
            let kind = entry.header().entry_type();
            if kind.is_gnu_longname() || kind.is_pax_local_extensions() {
                long_name = read_long_name(&mut entry, kind).map_err(damaged)?.or(long_name);
            } else if !kind.is_gnu_longlink() {
                let path = match long_name.take() {
                    Some(path) => path,
                    None => entry.path().map_err(damaged)?.into_owned(),
                };
                hides.note(&path, kind);
                if kind.is_file() && !self.hidden.covers(&path) {
                    let size = entry.size();
                    self.take(&path, &mut entry, size)?;
                }
            }
        }
        self.hidden.add(hides);
        let mut rest = archive.into_inner();
        io::copy(&mut rest, &mut io::sink()).map_err(damaged)?;
        if rest.limit() == 0 {
            return Err(Error::new(format!("the archive expands to more than {} GiB", MAX_EXPANSION >> 30)));
        }
        Ok(())
    }

    /// Where a file of this path goes, and how good a choice it is for each place.
    fn places(&self, path: &Path) -> Vec<(PathBuf, usize)> {
        let rank = |member: &Member| member.names.iter().position(|name| path.ends_with(name));
        let mut places: Vec<_> =
            self.selection.members.iter().filter_map(|member| Some((member.to.clone(), rank(member)?))).collect();
        if places.is_empty()
            && let Some(directory) = &self.selection.rest
            && let Some(name) = path.file_name()
        {
            places.push((directory.join(name), 0));
        }
        places.retain(|(to, rank)| self.found.get(to).is_none_or(|(best, _)| rank < best));
        places
    }

    fn take(&mut self, path: &Path, content: &mut impl Read, size: u64) -> Result<()> {
        let mut copies = Vec::new();
        for (to, rank) in self.places(path) {
            // The worse choice holds the hidden name that the better one needs.
            self.found.remove(&to);
            copies.push((rank, self.root.stage(&to, Attributes::mode(0o755))?));
        }
        if copies.is_empty() {
            return Ok(());
        }
        let mut hasher = Algorithm::Sha256.hasher();
        let mut buffer = vec![0; BUFFER_SIZE];
        let mut left = size;
        while left > 0 {
            let part = &mut buffer[..left.min(BUFFER_SIZE as u64) as usize];
            content.read_exact(part).map_err(damaged)?;
            hasher.update(part);
            for (_, staged) in &mut copies {
                staged.write(part)?;
            }
            left -= part.len() as u64;
        }
        for (rank, staged) in copies {
            self.found.insert(staged.path().to_owned(), (rank, Unpacked { staged, digest: hasher.digest() }));
        }
        Ok(())
    }

    /// Whether no further layer could offer anything better.
    pub fn is_satisfied(&self) -> bool {
        self.selection.members.iter().all(|member| self.found.get(&member.to).is_some_and(|(rank, _)| *rank == 0))
    }

    /// The files found. It fails transiently if a required one is missing.
    pub fn finish(self) -> Result<Vec<Unpacked>> {
        let is_missing = |member: &&Member| member.is_required && !self.found.contains_key(&member.to);
        let missing: Vec<_> = self.selection.members.iter().filter(is_missing).map(|m| m.names.join(" or ")).collect();
        if !missing.is_empty() {
            return Err(Error::new(format!("the archive does not contain {}", missing.join(", "))).transient());
        }
        Ok(self.found.into_values().map(|(_, unpacked)| unpacked).collect())
    }
}

fn read_long_name(entry: &mut impl Read, kind: tar::EntryType) -> io::Result<Option<PathBuf>> {
    let mut bytes = Vec::new();
    entry.take(64 << 10).read_to_end(&mut bytes)?;
    if kind.is_gnu_longname() {
        return Ok(Some(String::from_utf8_lossy(&bytes).trim_end_matches('\0').into()));
    }
    let mut records = tar::PaxExtensions::new(&bytes).map_while(io::Result::ok);
    Ok(records.find(|record| record.key() == Ok("path")).and_then(|record| record.value().ok()).map(PathBuf::from))
}

/// Stages a selection from one archive. A transient error means bad content.
pub fn unpack(root: &Root, selection: &Selection, archive: &mut dyn Read) -> Result<Vec<Unpacked>> {
    let mut unpacker = Unpacker::new(root, selection);
    unpacker.read(archive)?;
    unpacker.finish()
}
