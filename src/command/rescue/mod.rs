//! `--root DIR`: `doctor`, `repair`, `logs` and `certs list` on the disk of a node that is down.
//!
//! All of their work is done [`within`] the tree, where [`Root::system`] is that tree and nothing else exists.

mod directory;
mod examine;
mod layout;
pub mod logs;
mod node;
mod recall;
pub mod repair;

use std::path::Path;
use std::sync::Arc;
use std::thread;

pub use self::examine::{Examination, examine};
pub use self::node::Rescue;
use super::CommandError;
use super::session::require_root;
use crate::error::{Error, Result, ResultExt};
use crate::sys::root::Root;
use crate::sys::systemd::last_boot::LastBoot;
use crate::sys::tree::{self, Access};
use crate::sys::{block_on, blocking};

/// As much as the main thread has, which runs the same commands on a live node.
const STACK_SIZE: usize = 8 << 20;

/// Does `work` on a thread that has entered the tree at `directory`.
pub fn within<T: Send>(
    directory: &Path,
    access: Access,
    work: impl AsyncFnOnce(&Rescue) -> Result<T, CommandError> + Send,
) -> Result<T, CommandError> {
    let directory = directory::require_tree(directory, access)?;
    require_root()?;
    let _lock = if access == Access::Write { Some(directory::lock(&directory)?) } else { None };
    let inside = || {
        tree::enter(&directory, access)?;
        let root = Root::system();
        directory::require_whole(&root, &directory)?;
        let (running, last_boot) = (recall::running(&root), Arc::new(LastBoot::read(&root)));
        block_on(work(&Rescue { root, directory: directory.clone(), running, last_boot }))?
    };
    let ended = blocking(|| {
        thread::scope(|scope| {
            thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, inside).map(|work| work.join())
        })
    });
    ended.with_context(|| "cannot start a thread")?.unwrap_or_else(|_| {
        Err(Error::new("the work on the --root directory stopped because of an internal error (panic)").into())
    })
}
