//! The kubelet.

pub mod advice;
pub mod binaries;
mod checkpoint;
pub mod checks;
pub mod effective;
mod first_certificate;
pub mod health;
pub mod login;
pub mod registration;
pub mod room;
pub mod serving;
mod settings;
mod start_script;
pub mod steps;
pub mod test_pod;
pub mod unit;
