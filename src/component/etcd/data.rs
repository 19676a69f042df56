//! What etcd's database or a snapshot holds, read while no etcd has to run.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::path::Path;

use prost::Message;

use super::client::Member;
use crate::sys::bolt::database::Database;

/// The length of a revision. The record of a deletion has one more byte.
const REVISION_LENGTH: usize = 17;
/// How often the keys are read before the file counts as damaged. A running etcd may reuse a page during a walk.
const ATTEMPTS: usize = 3;

/// One revision of a key, as etcd stores it.
#[derive(Message)]
pub(super) struct Record {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
}

/// The version of the data, such as `3.5.0`.
///
/// It is `None` if the file is missing or damaged, or no version has been agreed yet.
pub fn cluster_version(database: &Path) -> Option<String> {
    String::from_utf8(Database::open(database)?.get(b"cluster", b"clusterVersion")?).ok()
}

/// The members that the data lists, each with its name and URLs. It is `None` if the file is missing or damaged.
pub fn members(database: &Path) -> Option<Vec<Member>> {
    let entries = Database::open(database)?.bucket_at(&["members"])?;
    entries.values().map(|entry| serde_json::from_slice(entry).ok()).collect()
}

/// What `add` gathers from the present value of every key. It is `None` if the file is missing or damaged.
pub fn gather<T: Default>(database: &Path, add: impl Fn(&mut T, &str, &[u8])) -> Option<T> {
    (0..ATTEMPTS).find_map(|_| gather_once(&Database::open(database)?, &add))
}

fn gather_once<T: Default>(database: &Database, add: impl Fn(&mut T, &str, &[u8])) -> Option<T> {
    let mut gathered = T::default();
    // Hashes, for the keys of a large cluster would take many megabytes.
    let mut seen = HashSet::new();
    let mut later = vec![u8::MAX];
    database.walk_back(b"key", |revision, record| {
        if revision >= later.as_slice() {
            return None;
        }
        later = revision.to_vec();
        let Record { key, value } = Record::decode(record).ok()?;
        let hash = seen.hasher().hash_one(&key);
        if seen.insert(hash) && revision.len() == REVISION_LENGTH {
            add(&mut gathered, &String::from_utf8_lossy(&key), &value);
        }
        Some(())
    })?;
    Some(gathered)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::testing::database;

    #[test]
    fn only_the_last_value_of_a_key_that_is_not_deleted_is_gathered() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let history: [(&str, &[u8]); 6] =
            [("/a", b"old"), ("/b", b"gone"), ("/c", b""), ("/a", b"new"), ("/b", b""), ("/c", b"back")];
        std::fs::write(&file, database("3.5.0", &history)).unwrap();
        let gathered = gather(file.path(), |all: &mut Vec<String>, key, value| {
            all.push(format!("{key}={}", String::from_utf8_lossy(value)));
        });
        assert_eq!(gathered.unwrap(), ["/c=back", "/a=new"]);
        assert_eq!(cluster_version(file.path()).unwrap(), "3.5.0");
    }
}
