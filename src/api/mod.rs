//! Clients for the services that a node talks to.

pub mod arm;
pub mod etcd;
pub mod kubernetes;
