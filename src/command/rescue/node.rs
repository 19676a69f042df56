//! The node whose tree has been entered.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::command::load::kubeadm;
use crate::command::load::{Inputs, Loaded, Purpose, load_from};
use crate::command::session::Session;
use crate::command::{CommandError, saved};
use crate::engine::Observer;
use crate::error::Result;
use crate::facts;
use crate::facts::Running;
use crate::sys::root::Root;
use crate::sys::systemd::last_boot::LastBoot;
use crate::sys::tree;

/// A node that is down, from within its tree.
pub struct Rescue {
    pub root: Root,
    /// Where the rescuing machine has the tree.
    pub directory: PathBuf,
    pub(super) running: Running,
    pub(super) last_boot: Arc<LastBoot>,
}

impl Rescue {
    /// The tree's saved config, planned for the machine that it is of. `None` if it has none.
    pub fn load(&self) -> Option<Result<Loaded, CommandError>> {
        if facts::is_kubeadms(&self.root) {
            return Some(kubeadm::load(&self.root, Some(self.running.clone()), None).map_err(Into::into));
        }
        let inputs = Inputs { running: Some(self.running.clone()), ..Inputs::default() };
        let load = || Ok(load_from(&self.root, &inputs, Purpose::Maintenance { wait: None })?.require_node()?);
        saved::exists(&self.root).then(load)
    }

    /// A session in which no program runs.
    pub fn session(&self, deadline: Duration, observer: Arc<dyn Observer>) -> Result<Session> {
        Session::new(self.root.clone(), tree::system(), deadline, observer)
    }

    /// The command that repairs this tree.
    pub fn repair_command(&self) -> String {
        format!("nodeboot repair --root {}", self.directory.display())
    }
}
