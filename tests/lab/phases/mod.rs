//! The parts of `apply`, each with no more of a node than it needs.

mod disks;
mod downloads;
mod etcd;
mod extras;
mod files;
mod front_proxy;
mod hardware;
mod hooks;
mod members;
pub mod network;
mod packages;
mod preflight;
mod reruns;
pub mod secrets;
mod stack;
pub mod system;
mod verbose;
