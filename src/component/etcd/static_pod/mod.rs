//! A member that the kubelet runs from kubeadm's manifest, with no unit and no program on the host.
//!
//! [`control`] stops and starts it, [`manifest`] keeps kubeadm's file safe meanwhile, and [`tools`] runs etcd's programs
//! from its image. [`blank`] tells a cluster that it has founded by accident.

pub mod blank;
pub mod checks;
pub mod control;
mod diverged;
pub mod manifest;
pub mod tools;
