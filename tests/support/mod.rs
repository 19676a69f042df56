//! What every test binary shares: keys, inputs, tarballs and a mock HTTP server.

// Each test binary uses a different part.
#![allow(dead_code)]

pub mod archive;
pub mod cluster;
pub mod deadline;
pub mod http;
pub mod input;
pub mod kube_env;
pub mod kubeadm;
pub mod output;
pub mod pki;
pub mod random;

/// A path in `../shared`, the reference material that lies beside some checkouts.
///
/// A test that uses it is marked `#[ignore = "needs ../shared"]`, and `make test` runs those if it is there.
#[track_caller]
pub fn shared(name: &str) -> std::path::PathBuf {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(name);
    assert!(path.exists(), "this test needs {}", path.display());
    path
}
