//! Small tarballs and their digests, for downloads that a test makes up.

use sha2::{Digest, Sha256};

use super::input::gzip;

/// A gzip tarball of executable files, each given as its path and content.
pub fn tarball(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(path, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o755);
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, path, content).unwrap();
    }
    gzip(&builder.into_inner().unwrap())
}

/// Bytes that do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes
}

pub fn sha256(data: &[u8]) -> String {
    hex::encode(Sha256::digest(data))
}
