//! The operating system: accounts, files, packages, disks, the kernel and units.

pub mod accounts;
pub mod apt;
pub mod audit;
pub mod checks;
pub mod disks;
pub mod file_systems;
pub mod finish;
pub mod hardening;
pub mod hook_script;
pub mod hooks;
pub mod kernel;
pub mod loopback;
pub mod network;
pub mod packages;
pub mod preflight;
pub mod proxy;
pub mod services;
pub mod trust;
pub mod warnings;
