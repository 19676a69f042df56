//! What every test binary shares: keys, inputs, tarballs and a mock HTTP server.

// Each test binary uses a different part.
#![allow(dead_code)]

pub mod archive;
pub mod cluster;
pub mod http;
pub mod input;
pub mod pki;
