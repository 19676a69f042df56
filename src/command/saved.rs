//! The saved config, as the commands that look after a node in service use it.

use super::load::Loaded;
use super::session::Session;
use super::{CommandError, load};
use crate::component::pki::secrets::learn_installed;
use crate::engine::options::RunOptions;
use crate::engine::record::Record;
use crate::error::Error;
use crate::secret::Redactor;
use crate::spec::WaitFor;
use crate::sys::root::Root;
use crate::sys::store::state;

/// Whether the machine has a saved config.
pub fn exists(root: &Root) -> bool {
    root.exists(state::path(state::CONFIG))
}

/// The saved config, or the node that kubeadm has built, unless following it would replace a CA.
pub fn load(root: &Root, wait: Option<WaitFor>) -> Result<Loaded, CommandError> {
    let loaded = load::installed_node(wait)?;
    let Some(ca) = loaded.other_cas(root).pop() else { return Ok(loaded) };
    let cause =
        format!("{} is missing, or is another CA than the one that signed this node's certificates", ca.display());
    Err(Error::input(cause)
        .remedy("To replace a CA, run `nodeboot apply --replace-pki`. No other command does so.")
        .into())
}

/// Runs the saved config's plan, hashing every binary and keeping all that it replaces.
pub async fn follow(session: &mut Session, options: RunOptions, wait: Option<WaitFor>) -> Result<Record, CommandError> {
    let loaded = load(&session.root, wait)?;
    let options = RunOptions { is_thorough: true, backs_up_all: true, ..options };
    Ok(Box::pin(session.run_node(loaded, options)).await)
}

/// Every secret that the node holds: those of its config, if that is known, and those in its files.
pub fn secrets(root: &Root, loaded: Option<&Loaded>) -> Redactor {
    let mut secrets = loaded.map_or_else(Redactor::default, |loaded| loaded.secrets.clone());
    learn_installed(root, &mut secrets);
    secrets
}
