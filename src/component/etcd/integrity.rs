//! Whether a snapshot is whole, told before anything is stopped for it.
//!
//! A snapshot is a bbolt database followed by its SHA-256. A copy of `member/snap/db` has no checksum, so its pages
//! are walked instead. That finds a cut or a lost page, but not a changed value.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::exit::ExitCode;
use crate::error::{Error, Result, ResultExt};
use crate::fetch::digest::Algorithm;
use crate::sys::bolt::database::read;
use crate::sys::bolt::pages::{Meta, first_bad_page, metas};

const CHECKSUM_LENGTH: u64 = 32;

/// A file that has passed.
#[derive(Debug)]
pub struct Verified {
    pub length: u64,
    /// The SHA-256 of its database, in hexadecimal.
    pub digest: String,
}

/// Checks a snapshot, or a copy of a database. With `is_copy`, it is not taken for a snapshot that has lost its end.
pub fn verify(path: &Path, is_copy: bool) -> Result<Verified> {
    let unreadable = || format!("cannot read {}", path.display());
    let damaged = |reason: &str| {
        Error::new(format!("the snapshot {} {reason}", path.display()))
            .code(ExitCode::EtcdConfig)
            .remedy("The old data is as it was. Copy the snapshot again, or try another.")
    };
    let metadata = path.metadata().with_context(unreadable)?;
    if !metadata.is_file() {
        return Err(not_a_snapshot(path));
    }
    let file = File::open(path).with_context(unreadable)?;
    let length = metadata.len();
    let [first, second] = metas(&file);
    let newest = [&first, &second].into_iter().flatten().max_by_key(|meta| meta.transaction);
    let Some(meta) = newest else { return Err(not_a_snapshot(path)) };

    let needed = meta.pages.saturating_mul(meta.page_size);
    if length < needed {
        return Err(damaged(&format!("is cut short: it has {length} bytes, but its database alone needs {needed}")));
    }
    let trailer = length % meta.page_size;
    let mut hasher = Algorithm::Sha256.hasher();
    hasher.consume((&file).take(length - trailer)).with_context(unreadable)?;
    let digest = hasher.digest().hex;

    if trailer == CHECKSUM_LENGTH {
        if read(&file, length - trailer, trailer).is_none_or(|checksum| hex::encode(checksum) != digest) {
            return Err(damaged("is damaged: its content does not match its SHA-256 checksum"));
        }
    } else if trailer != 0 {
        return Err(damaged("is cut short or damaged: it does not end in a whole page or a checksum"));
    } else if !is_copy && length == needed && are_twins(first.as_ref(), second.as_ref()) {
        return Err(damaged("is cut short: its checksum is missing").remedy(
            "The old data is as it was. Copy the snapshot again. If it is a copy of member/snap/db, add \
             --skip-hash-check.",
        ));
    } else if let Some(page) = first_bad_page(&file, meta) {
        return Err(damaged(&format!("is damaged: page {page} of its database is not valid")));
    }
    Ok(Verified { length, digest })
}

/// The error for a file that is no database of etcd's at all.
pub fn not_a_snapshot(path: &Path) -> Error {
    Error::input(format!("{} is not a snapshot of etcd", path.display()))
        .remedy("Use a file saved by `nodeboot etcd snapshot`, or a copy of member/snap/db.")
}

/// Whether both meta pages describe one state, as in a snapshot. A database writes them in turn.
fn are_twins(first: Option<&Meta>, second: Option<&Meta>) -> bool {
    let (Some(first), Some(second)) = (first, second) else { return false };
    (first.root, first.free_list, first.pages) == (second.root, second.free_list, second.pages)
        && second.transaction.checked_add(1) == Some(first.transaction)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::bolt::database::{BRANCH, LEAF, MAGIC};
    use crate::sys::bolt::pages::{BUCKET, FREE_LIST, fnv1a};

    const PAGE: usize = 1024;

    fn page(id: u64, flags: u64, count: u16, body: &[u8]) -> Vec<u8> {
        let header = [&id.to_le_bytes()[..], &(flags as u16).to_le_bytes(), &count.to_le_bytes(), &[0; 4]].concat();
        let mut page = [&header, body].concat();
        page.resize(PAGE, 0);
        page
    }

    fn leaf(id: u64, flags: u64, value: &[u8]) -> Vec<u8> {
        let entry = [flags as u32, 16, 1, value.len() as u32].map(u32::to_le_bytes).concat();
        page(id, LEAF, 1, &[&entry, &b"k"[..], value].concat())
    }

    /// A root with one bucket, which has a branch and a leaf. The meta pages have these transactions.
    fn database(transactions: [u64; 2]) -> Vec<u8> {
        let meta = |id: usize| {
            let fields = [MAGIC, PAGE as u64, 3, 0, 2, 6, transactions[id]].map(u64::to_le_bytes).concat();
            page(id as u64, 4, 0, &[&fields[..], &fnv1a(&fields).to_le_bytes()].concat())
        };
        let branch = [&16_u32.to_le_bytes()[..], &1_u32.to_le_bytes(), &5_u64.to_le_bytes(), b"k"].concat();
        let root = leaf(3, BUCKET, &[4_u64, 0].map(u64::to_le_bytes).concat());
        [meta(0), meta(1), page(2, FREE_LIST, 0, &[]), root, page(4, BRANCH, 1, &branch), leaf(5, 0, b"v")].concat()
    }

    fn snapshot() -> Vec<u8> {
        let database = database([8, 7]);
        let checksum = hex::decode(Algorithm::Sha256.of(&database).hex).unwrap();
        [database, checksum].concat()
    }

    fn check(bytes: &[u8], is_copy: bool) -> Result<Verified> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        verify(file.path(), is_copy)
    }

    #[test]
    fn a_snapshot_passes_whole_and_with_no_cut_and_no_changed_byte() {
        let whole = snapshot();
        check(&whole, false).unwrap();
        for at in (0..whole.len()).step_by(16) {
            assert!(check(&whole[..at], false).is_err(), "cut to {at}");
            let mut changed = whole.clone();
            changed[at] ^= 1;
            assert!(check(&changed, false).is_err(), "changed at {at}");
        }
    }

    #[test]
    fn a_copy_of_a_database_needs_no_checksum_even_if_it_looks_like_a_snapshot() {
        check(&database([8, 9]), false).unwrap();
        check(&[database([8, 7]), vec![0; PAGE]].concat(), false).unwrap();
        check(&database([8, 7]), true).unwrap();
    }

    #[test]
    fn a_copy_that_has_lost_any_page_or_its_end_is_refused() {
        for id in 2..6 {
            let mut copy = database([8, 9]);
            assert!(check(&copy[..id * PAGE], true).unwrap_err().cause.contains("cut short"));
            copy[id * PAGE..][..PAGE].fill(0);
            assert!(check(&copy, true).unwrap_err().cause.contains(&format!("page {id} ")));
        }
    }
}
