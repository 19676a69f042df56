//! What only the nodes of one origin need.

pub mod aks_engine;
pub mod kubeadm;
