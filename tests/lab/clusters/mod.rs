//! Whole clusters, from each kind of input and image.

mod baked;
mod built_in;
mod cold;
pub mod gce;
pub mod generated;
mod kubeadm;
