//! The commands for the ARM template that aks-engine generates.

pub mod check;
mod extension;
mod rewrite;

pub use self::rewrite::{Binary, rewrite};
