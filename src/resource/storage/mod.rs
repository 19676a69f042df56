//! Disks, file systems, mounts and swap.

pub mod device;
pub mod disk;
pub mod grow;
pub mod mount;
pub mod remount;
pub mod scratch;
mod survey;
pub mod swap;
pub mod swap_file;
mod table;
#[cfg(test)]
mod testing;
pub mod volume;
