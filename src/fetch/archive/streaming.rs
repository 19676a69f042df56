//! Unpacks an archive while it is being downloaded, so that the two take as long as the slower one.
//!
//! The files are only staged, and are handed out only for a download whose every byte they were made from.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use bytes::{Buf, Bytes};

use super::{Selection, Unpacked, unpack};
use crate::error::Result;
use crate::sys::root::Root;

/// How far the download may run ahead, in chunks. This bounds the memory that it takes.
const QUEUE: usize = 4;

/// The unpacking of one download, which starts again whenever the download does.
pub struct Streaming {
    root: Root,
    selection: Selection,
    attempt: Mutex<Option<Attempt>>,
}

/// A thread that unpacks the bytes that it is sent.
struct Attempt {
    sender: Option<SyncSender<Bytes>>,
    thread: Option<JoinHandle<Result<Vec<Unpacked>>>>,
    sent: u64,
}

impl Streaming {
    /// It will stage `selection` under `root`.
    pub fn new(root: &Root, selection: &Selection) -> Self {
        Self { root: root.clone(), selection: selection.clone(), attempt: Mutex::default() }
    }

    /// Takes the bytes of the download at `offset`. It blocks while the unpacking lags behind.
    pub fn feed(&self, offset: u64, chunk: &Bytes) {
        let mut attempt = self.attempt.lock().unwrap_or_else(PoisonError::into_inner);
        // The earlier attempt must have ended before another takes the same hidden names.
        attempt.take_if(|attempt| attempt.sent != offset);
        if attempt.is_none() && offset == 0 {
            *attempt = self.begin();
        }
        if let Some(Attempt { sender: Some(sender), sent, .. }) = &mut *attempt {
            // A thread that has ended early has an error to show for it.
            let _ = sender.send(chunk.clone());
            *sent += chunk.len() as u64;
        }
    }

    fn begin(&self) -> Option<Attempt> {
        let (sender, receiver) = sync_channel(QUEUE);
        let (root, selection) = (self.root.clone(), self.selection.clone());
        let work = move || unpack(&root, &selection, &mut Chunks { receiver, current: Bytes::new() });
        Some(Attempt { sender: Some(sender), thread: Some(thread::Builder::new().spawn(work).ok()?), sent: 0 })
    }

    /// The files of a verified download of this length, if all of it has been fed and unpacked with no error.
    pub fn finish(&self, length: u64) -> Option<Vec<Unpacked>> {
        let mut attempt = self.attempt.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        attempt.end().filter(|_| attempt.sent == length)
    }
}

impl Attempt {
    fn end(&mut self) -> Option<Vec<Unpacked>> {
        self.sender = None;
        self.thread.take()?.join().ok()?.ok()
    }
}

impl Drop for Attempt {
    /// Waits until what it has staged is removed.
    fn drop(&mut self) {
        self.end();
    }
}

/// The chunks of a channel as one stream.
struct Chunks {
    receiver: Receiver<Bytes>,
    current: Bytes,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Ok(chunk) = self.receiver.recv() else { return Ok(0) };
            self.current = chunk;
        }
        (&mut self.current).reader().read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fetch::archive::Member;
    use crate::fetch::digest::Algorithm;
    use crate::golden::support::archive::{noise, tarball};

    /// Feeds these ranges of these archives, and returns whether a file with `good` content comes of it.
    fn yields(good: &[u8], fed: &[(&[u8], std::ops::Range<usize>)], length: usize) -> bool {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        let streaming = Streaming::new(&root, &Selection { members: vec![Member::named("tool", "/bin")], rest: None });
        for (archive, range) in fed {
            streaming.feed(range.start as u64, &Bytes::copy_from_slice(&archive[range.clone()]));
        }
        let files = streaming.finish(length as u64);
        assert!(!root.exists("/bin/tool"));
        assert_eq!(root.list("/bin").len(), usize::from(files.is_some()), "a staged file is left");
        files.inspect(|files| assert_eq!(files[0].digest, Algorithm::Sha256.of(good))).is_some()
    }

    #[test]
    fn files_come_only_of_the_last_download_and_only_if_all_of_it_was_seen() {
        let content = noise(4000);
        let (good, bad) = (&tarball(&[("tool", &content)])[..], &tarball(&[("tool", b"another")])[..]);
        let end = good.len();
        let whole = || (good, 0..end);

        assert!(yields(&content, &[(good, 0..2000), (good, 2000..end)], end));
        assert!(yields(&content, &[(bad, 0..bad.len()), whole()], end), "a second try");
        assert!(yields(&content, &[(good, 0..2000), whole()], end), "a transfer that starts again");
        assert!(!yields(&content, &[(good, 2000..end)], end), "one that an earlier run began");
        assert!(!yields(&content, &[(good, 0..2000)], 2000), "a cut archive");
        assert!(!yields(&content, &[(bad, 0..bad.len())], end), "another file's bytes");
    }
}
