//! The plans: of a node, of an image, of a first boot, and of a node that is kubeadm's.

pub mod first_boot;
pub mod image;
pub mod kubeadm;
pub mod node;
mod software;
#[cfg(test)]
mod tests;
