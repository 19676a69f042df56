//! `certs`: the node's certificates, and its cloud credential.

pub mod cloud_secret;
pub mod kubeadm;
pub mod kubeconfig;
pub mod list;
pub mod renew;
pub mod scheduled;
