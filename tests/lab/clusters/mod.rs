//! Whole clusters, from each kind of input and image.

mod baked;
mod built_in;
mod cis;
mod cold;
mod current;
pub mod gce;
mod generated;
mod kubeadm;
pub mod networks;
