//! Random numbers, from the library that also makes the keys.

use crate::error::{Error, Result};

/// Random bytes that are fit for secrets.
pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let source = rustls::crypto::aws_lc_rs::default_provider().secure_random;
    source.fill(&mut bytes).map_err(|_| Error::new("cannot get random numbers from the system"))?;
    Ok(bytes)
}

/// Seeds the random generator. Its first bytes take 40 ms of timing noise, which is better spent beside other work.
pub fn seed_randomness() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().secure_random.fill(&mut [0]);
}
