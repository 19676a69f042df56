//! nodeboot on disposable machines with real systemd, containerd, etcd and Kubernetes.
//! Run as root: `cargo test --test lab -- --test-threads 4`. See docs/testing.md.

mod harness;
#[path = "../support/mod.rs"]
mod support;

mod aks_engine_image;
mod bake;
mod bench;
mod care;
mod changes;
mod clusters;
mod compat;
mod demo;
mod faults;
mod first_boot;
mod packaged;
mod phases;
mod scenarios;
mod upkeep;
mod versions;
mod vm;
mod watch;
