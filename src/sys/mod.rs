//! The machine: files under a root, accounts, processes, systemd, block devices and packages.

pub mod accounts;
pub mod bolt;
pub mod chroot;
pub mod cloud_init;
pub mod disk;
pub mod dmi;
#[cfg(test)]
pub mod fake;
pub mod listeners;
pub mod memory;
pub mod nss;
pub mod packages;
pub mod process;
pub mod root;
pub mod route_events;
mod runtime;
pub mod store;
pub mod system;
pub mod systemd;
pub mod tree;

pub use self::runtime::{abandonable, block_on, block_on_one_thread, blocking, in_own_task, side_by_side};
