//! The file that `logs` writes: a tarball or a zip archive.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};
use rawzip::time::UtcDateTime;
use rawzip::{CompressionMethod, ZipArchiveWriter};
use serde::Serialize;

use super::Member;
use crate::error::exit::ExitCode;
use crate::error::{Result, ResultExt};
use crate::secret::Redactor;
use crate::sys::blocking;
use crate::sys::store::backups;

/// An archive that has been written.
#[derive(Serialize)]
pub struct Bundle {
    pub path: PathBuf,
    /// The names of the files in it.
    pub files: Vec<String>,
}

/// An archive whose file has been made, and is still empty.
pub struct Archive {
    file: File,
    path: PathBuf,
    /// The directory in it that holds all its members.
    stem: String,
}

impl Archive {
    /// Makes the file at `out`, or under a name of its own in the current directory.
    pub fn create(hostname: &str, out: Option<PathBuf>) -> Result<Self> {
        let stem = format!("nodeboot-{hostname}-{}", backups::name(SystemTime::now()).replace(':', ""));
        let path = out.unwrap_or_else(|| format!("{stem}.tar.gz").into());
        Ok(Self { file: create(&path)?, path, stem })
    }

    /// Fills it with these members, scrubbed: as a zip archive if its name says so, and otherwise as a tarball.
    pub fn write(self, mut members: Vec<Member>, secrets: &Redactor) -> Result<Bundle> {
        let Self { file, path, stem } = self;
        members.sort_by(|one, other| one.name.cmp(&other.name));
        let files = members.iter().map(|member| member.name.clone()).collect();
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
        let written = blocking(|| {
            for member in &mut members {
                member.name = format!("{stem}/{}", member.name);
                member.text = secrets.scrub(&member.text);
            }
            if path.extension().is_some_and(|kind| kind == "zip") {
                write_zip(file, &members, now).map_err(std::io::Error::other)?.sync_all()
            } else {
                write_tar(file, &members, now)?.sync_all()
            }
        });
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Bundle { path, files })
    }
}

fn create(path: &Path) -> Result<File> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot create {}", path.display()))
        .map_err(|error| error.code(ExitCode::Input).remedy("Pass --out a file name that does not exist yet."))
}

/// Writes the members in a gzipped tar archive.
fn write_tar(out: File, members: &[Member], now: u64) -> std::io::Result<File> {
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::default()));
    for Member { name, text } in members {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o600);
        header.set_size(text.len() as u64);
        header.set_mtime(now);
        archive.append_data(&mut header, name, text.as_bytes())?;
    }
    archive.into_inner()?.finish()
}

/// Writes the members in a zip archive, which is what `aks-engine get-logs` fetches.
fn write_zip(out: File, members: &[Member], now: u64) -> Result<File, rawzip::Error> {
    let mut archive = ZipArchiveWriter::new(out);
    for Member { name, text } in members {
        let file = archive.new_file(name).compression_method(CompressionMethod::DEFLATE).unix_permissions(0o600);
        let (mut entry, config) = file.last_modified(UtcDateTime::from_unix(now.cast_signed())).start()?;
        let mut writer = config.wrap(DeflateEncoder::new(&mut entry, Compression::default()));
        writer.write_all(text.as_bytes())?;
        let (encoder, checksum) = writer.finish()?;
        encoder.finish()?;
        entry.finish(checksum)?;
    }
    archive.finish()
}
