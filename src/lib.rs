//! nodeboot turns a blank VM into a Kubernetes master or agent.
//!
//! The command line is the interface; `docs/architecture.md` is the tour of the code.

#![deny(unsafe_code)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod builder;
pub mod cli;
mod cloud;
mod command;
mod compat;
mod component;
mod engine;
mod error;
mod facts;
mod fetch;
#[cfg(test)]
#[path = "../tests/golden/cases/mod.rs"]
mod golden;
mod input;
mod order;
mod plans;
mod resource;
mod retry;
mod secret;
mod spec;
mod sys;
mod x509;
