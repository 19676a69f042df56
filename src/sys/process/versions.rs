//! What programs have said of their versions.
//!
//! Several steps ask for the same one, and a large Go program takes 25 ms or more to answer.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OnceCell;

/// A program's file. One that has been replaced or written to is another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    path: PathBuf,
    inode: u64,
    changed: (i64, i64),
}

static ANSWERS: Mutex<BTreeMap<Identity, Arc<OnceCell<String>>>> = Mutex::new(BTreeMap::new());

/// The place for the answer of the program at `path`, which this process keeps while the file stays as it is.
pub fn answer_of(path: &Path) -> Arc<OnceCell<String>> {
    let Ok(file) = path.metadata() else { return Arc::default() };
    let identity = Identity { path: path.into(), inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()) };
    ANSWERS.lock().unwrap_or_else(PoisonError::into_inner).entry(identity).or_default().clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_kept_until_the_program_is_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let [program, next] = ["program", "next"].map(|name| directory.path().join(name));
        std::fs::write(&program, "1").unwrap();
        answer_of(&program).set("1".into()).unwrap();
        assert_eq!(answer_of(&program).get().unwrap(), "1");

        std::fs::write(&next, "2").unwrap();
        std::fs::rename(&next, &program).unwrap();
        assert_eq!(answer_of(&program).get(), None);
    }
}
