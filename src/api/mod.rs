//! Clients for the services that a node talks to.

pub mod arm;
pub mod etcd;
pub mod etcdctl;
pub mod gce;
pub mod imds;
pub mod kubernetes;
pub mod wire_server;
