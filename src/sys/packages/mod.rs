//! Package managers. A new one is a file that implements [`PackageManager`], and a line in [`detect`].

pub mod apt;
pub mod keyring;
pub mod manager;

use std::sync::Arc;

pub use self::manager::{Operation, PackageManager, Selection};
use super::process::Processes;

/// The package manager that this system has. If it has none, the first stands in, and says that it is absent.
pub fn detect(processes: &Arc<dyn Processes>) -> Arc<dyn PackageManager> {
    let known: &[Arc<dyn PackageManager>] = &[
        // Debian and Ubuntu.
        Arc::new(apt::Apt(processes.clone())),
    ];
    known.iter().find(|manager| manager.is_present()).unwrap_or(&known[0]).clone()
}
