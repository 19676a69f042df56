//! nodeboot on disposable machines with real systemd, containerd, etcd and Kubernetes.
//! Run as root: `cargo test --test lab -- --test-threads 3`. See docs/testing.md.

mod harness;
#[path = "../support/mod.rs"]
mod support;

mod bake;
mod baked;
mod bench;
mod boot;
mod built_in;
mod care;
mod cloud_init;
mod cold;
mod demo;
mod disks;
mod downloads;
mod etcd;
mod extras;
mod faults;
mod files;
mod gce;
mod generated;
mod hardware;
mod hooks;
mod members;
mod monitors;
mod network;
mod packaged;
mod packages;
mod preflight;
mod reruns;
mod rewritten;
mod scenarios;
mod secrets;
mod stack;
mod stand_in;
mod startup;
mod system;
mod versions;
mod vm;
