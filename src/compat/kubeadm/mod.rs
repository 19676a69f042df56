//! Nodes that kubeadm built. nodeboot saves no config for them: each command reads the node off its disk.
//!
//! kubeadm stays the owner of their files. Only certificates and kubeconfigs are ever written, and as kubeadm would.

mod kubeconfig;
mod kubelet;
pub mod node;
pub mod paths;
pub mod pod;
pub mod steps;
#[cfg(test)]
pub mod testing;
