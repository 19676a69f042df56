//! Whether the pages of a database are sound. That finds a cut or a lost page, but not a changed value.

use std::collections::BTreeSet;
use std::fs::File;

use super::database::{BRANCH, HEADER, LEAF, MAGIC, number, read};

/// The length of the fields of a meta page that its own checksum covers.
const META_FIELDS: usize = 56;
/// The flags of a page that lists the free ones.
pub const FREE_LIST: u64 = 0x10;
/// The flag of an entry whose value is a bucket.
pub const BUCKET: u64 = 1;

/// What a meta page says.
pub struct Meta {
    pub page_size: u64,
    /// The pages of the root bucket and of the free list.
    pub root: u64,
    pub free_list: u64,
    /// How many pages are in use.
    pub pages: u64,
    pub transaction: u64,
}

/// What is wrong with the pages of a database, if anything is. Its program fills an empty one itself.
pub fn damage(database: &File) -> Option<String> {
    if database.metadata().ok()?.len() == 0 {
        return None;
    }
    match metas(database).into_iter().flatten().max_by_key(|meta| meta.transaction) {
        None => Some("is damaged: it has no valid meta page".into()),
        Some(meta) => first_bad_page(database, &meta).map(|page| format!("is damaged at page {page}")),
    }
}

/// The number of the last transaction. While it stays the same, no page that is in use is written to.
pub fn transaction(database: &File) -> Option<u64> {
    metas(database).into_iter().flatten().map(|meta| meta.transaction).max()
}

/// The two meta pages, each unless it is damaged.
pub fn metas(file: &File) -> [Option<Meta>; 2] {
    const USUAL_PAGE_SIZE: u64 = 4096;
    let first = meta_at(file, 0);
    let second = meta_at(file, first.as_ref().map_or(USUAL_PAGE_SIZE, |meta| meta.page_size));
    [first, second]
}

fn meta_at(file: &File, offset: u64) -> Option<Meta> {
    let bytes = read(file, offset + HEADER as u64, META_FIELDS as u64 + 8)?;
    if number(&bytes, 0, 4)? != MAGIC || number(&bytes, META_FIELDS, 8)? != fnv1a(&bytes[..META_FIELDS]) {
        return None;
    }
    Some(Meta {
        page_size: number(&bytes, 8, 4).filter(|size| (512..=1 << 16).contains(size))?,
        root: number(&bytes, 16, 8)?,
        free_list: number(&bytes, 32, 8)?,
        pages: number(&bytes, 40, 8)?,
        transaction: number(&bytes, 48, 8)?,
    })
}

/// The 64-bit FNV-1a hash, which is a meta page's checksum.
pub fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3))
}

/// A page that the database uses, but that is not sound or is used twice.
pub fn first_bad_page(file: &File, meta: &Meta) -> Option<u64> {
    // Newer versions of etcd store no free list.
    let has_free_list = meta.free_list != u64::MAX;
    if has_free_list && page(file, meta, meta.free_list).and_then(|page| number(&page, 8, 2)) != Some(FREE_LIST) {
        return Some(meta.free_list);
    }
    let mut seen = BTreeSet::new();
    let mut ahead = vec![meta.root];
    while let Some(id) = ahead.pop() {
        match page(file, meta, id).and_then(|page| children(&page)) {
            Some(children) if seen.insert(id) => ahead.extend(children),
            _ => return Some(id),
        }
    }
    None
}

/// A page with those that it runs over into, unless its header is wrong.
fn page(file: &File, meta: &Meta, id: u64) -> Option<Vec<u8>> {
    let offset = id.checked_mul(meta.page_size)?;
    let header = read(file, offset, HEADER as u64)?;
    let count = 1 + number(&header, 12, 4)?;
    if number(&header, 0, 8)? != id || id + count > meta.pages {
        return None;
    }
    read(file, offset, count * meta.page_size)
}

/// The pages that a page of the tree leads to. `None` if it is of no such kind, or an entry does not fit in it.
fn children(page: &[u8]) -> Option<Vec<u64>> {
    let is_leaf = match number(page, 8, 2)? {
        LEAF => true,
        BRANCH => false,
        _ => return None,
    };
    let mut children = Vec::new();
    for index in 0..number(page, 10, 2)? as usize {
        let entry = HEADER * (1 + index);
        // An entry gives the distance to its key and the key's length. A leaf's has its flags before these.
        let fields = if is_leaf { entry + 4 } else { entry };
        let key_length = number(page, fields + 4, 4).filter(|length| *length > 0)?;
        let key_end = entry + (number(page, fields, 4)? + key_length) as usize;
        let value_length = if is_leaf { number(page, entry + 12, 4)? as usize } else { 0 };
        let value = page.get(key_end..key_end + value_length)?;
        if !is_leaf {
            children.push(number(page, entry + 8, 8)?);
        } else if number(page, entry, 4)? & BUCKET != 0 {
            // A small bucket lies in its value, and has no page.
            children.extend(Some(number(value, 0, 8)?).filter(|root| *root != 0));
        }
    }
    Some(children)
}
