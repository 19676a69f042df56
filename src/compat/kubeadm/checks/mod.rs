//! `doctor`'s checks of what kubeadm and its packages have written, which no config of ours can be compared with.

mod access;
mod kubelet_files;
mod manifests;
mod runtime_config;
mod swap;

pub use self::access::{AdminRights, Servers};
pub use self::kubelet_files::KubeletFiles;
pub use self::manifests::Manifests;
pub use self::runtime_config::RuntimeConfig;
pub use self::swap::Swap;
