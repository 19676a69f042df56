//! The sections of a config file, as serde types. Their doc comments are the descriptions in `config schema`
//! and in `docs/reference/settings.md`.

pub mod azure;
pub mod cluster;
pub mod edition;
pub mod files;
pub mod gce;
pub mod hooks;
pub mod kubelet;
pub mod machine;
pub mod network;
pub mod root;
pub mod scalars;
pub mod software;
pub mod storage;
#[cfg(test)]
mod tests;
pub mod timers;
