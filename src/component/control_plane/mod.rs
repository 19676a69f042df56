//! The API server, the controller manager, the scheduler and kube-proxy.

pub mod access;
pub mod checks;
pub mod client;
pub mod daemon_set;
pub mod flags;
pub mod health;
pub mod host_paths;
pub mod kube_proxy;
pub mod lease;
pub mod pod_checks;
pub mod pod_proof;
pub mod pods;
mod probes;
pub mod restart;
mod server_state;
pub mod static_pod;
pub mod steps;
pub mod webhooks;
