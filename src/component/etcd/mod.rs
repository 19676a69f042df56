//! The local etcd member.

pub mod access;
pub mod binaries;
pub mod checks;
pub mod client;
pub mod data;
pub mod download;
pub mod etcdctl;
pub mod guards;
pub mod health;
pub mod integrity;
pub mod joining;
mod least_patch;
pub mod leaving;
pub mod member;
pub mod membership;
pub mod outage;
pub mod peer_urls;
pub mod runner;
pub mod static_pod;
pub mod steps;
pub mod storage_check;
#[cfg(test)]
pub mod testing;
pub mod unit;
pub mod upgrade;
pub mod version_guard;
mod wal;
