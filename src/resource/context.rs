//! What a resource is given to work with.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::sync::{MutexGuard, RwLock, RwLockReadGuard, Semaphore};

use crate::host::root::Root;
use crate::host::{blocking, systemd};
use crate::notes::Notes;
use crate::phase::Selection;

/// Enough to overlap syncs, and few enough that threads do not grow with the number of files.
const PARALLEL_WRITES: usize = 8;

/// Things that only one step at a time may change.
#[derive(Clone, Copy)]
pub enum Exclusive {
    Accounts,
    Apt,
    Fstab,
    Ledger,
}

/// What the steps of one run have in common.
pub struct Shared {
    pub selection: Selection,
    pub started: SystemTime,
    rewritten: Mutex<Vec<(PathBuf, Duration)>>,
    exclusive: [tokio::sync::Mutex<()>; 4],
    delicate: RwLock<()>,
    writers: Semaphore,
}

impl Shared {
    pub fn new(selection: Selection) -> Arc<Self> {
        Arc::new(Self {
            selection,
            started: SystemTime::now(),
            rewritten: Mutex::default(),
            exclusive: Default::default(),
            delicate: RwLock::default(),
            writers: Semaphore::new(PARALLEL_WRITES),
        })
    }

    pub fn note_rewritten(&self, paths: Vec<PathBuf>) {
        let now = systemd::monotonic();
        self.rewritten.lock().unwrap_or_else(PoisonError::into_inner).extend(paths.into_iter().map(|path| (path, now)));
    }

    /// Ends once no delicate work is under way, and lets none begin while the result is held.
    pub async fn quiesce(&self) -> impl Sized {
        self.delicate.write().await
    }
}

pub struct Context {
    pub root: Root,
    pub notes: Notes,
    pub shared: Arc<Shared>,
}

impl Context {
    pub async fn exclusive(&self, thing: Exclusive) -> MutexGuard<'_, ()> {
        self.shared.exclusive[thing as usize].lock().await
    }

    /// Held around work such as `mkfs` or `dpkg`, which a run that is ending gives time to finish.
    pub async fn delicate(&self) -> RwLockReadGuard<'_, ()> {
        self.shared.delicate.read().await
    }

    pub async fn write<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = self.shared.writers.acquire().await;
        blocking(work)
    }

    /// A file at or below `path` that this run has rewritten since the monotonic time `since`.
    pub fn rewritten_since(&self, path: &Path, since: Duration) -> Option<PathBuf> {
        let rewritten = self.shared.rewritten.lock().unwrap_or_else(PoisonError::into_inner);
        rewritten.iter().find(|(file, at)| file.starts_with(path) && *at > since).map(|(file, _)| file.clone())
    }
}
