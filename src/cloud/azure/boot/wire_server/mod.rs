//! Azure's wire server, which holds the VM's goal state and must hear within 40 minutes that the VM is provisioned.

mod client;
pub mod keys;
pub mod report;
mod transport;
