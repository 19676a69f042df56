//! How a machine comes to trust a cluster, and the cluster the machine: bootstrap tokens, and what masters publish.

pub mod cluster_info;
pub mod kubeadm;
pub mod published;
pub mod revocation;
pub mod token;
