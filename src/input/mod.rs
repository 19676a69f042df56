//! Importers. A node's input becomes one [`Spec`](crate::spec::Spec), and user data a description of a first boot.
//!
//! An importer notes all that is wrong in a [`Problems`](crate::spec::Problems) and carries on, so that everything can
//! be reported at once. It returns `None` only when nothing could be read.

pub mod aks_engine;
pub mod arm;
mod cloud_config;
mod config_file;
pub mod custom_data;
pub mod decode;
pub mod file;
pub mod flags;
pub mod kube_env;
pub mod kubeadm;
pub mod ovf;
mod reader;
mod sed;
pub mod shell;
pub mod user_data;

pub use self::aks_engine::{Found, Variables};
pub use self::config_file::{Reference, has_free_names, overlay, parse_config, restore_hidden};
