//! `etcd`: snapshots, the cluster's members, and a master's way back into its cluster.

pub mod members;
pub mod outage;
pub mod replace;
pub mod restore;
pub mod resume;
pub mod scheduled;
pub mod snapshot;
mod target;
