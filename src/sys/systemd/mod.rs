//! systemd: the state of units, changes to them, and their logs.

mod bus;
mod bus_message;
pub mod files;
mod journal;
pub mod journal_file;
pub mod last_boot;
mod manager;
pub(super) mod systemctl;
mod unit;
pub mod unit_files;
mod watch;

pub use self::journal::fatal_line;
pub use self::manager::{Action, Pace, Systemd};
pub use self::systemctl::Systemctl;
pub use self::unit::{Unit, monotonic};
pub use self::watch::Watch;
