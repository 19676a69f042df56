//! Private keys, and the PEM text that they and certificates come in.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use rcgen::{PublicKeyData, SigningKey};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::secret::Secret;

/// Why a private key is of no use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyError {
    NotPem,
    Unsupported,
    /// It is not the key of the certificate that it came with.
    Mismatch,
}

impl fmt::Display for KeyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotPem => "the key is not a complete PEM private key; it may be cut off",
            Self::Unsupported => "the key is damaged, encrypted or of an unsupported type",
            Self::Mismatch => "the key does not match the certificate",
        })
    }
}

impl std::error::Error for KeyError {}

impl From<KeyError> for String {
    fn from(error: KeyError) -> Self {
        error.to_string()
    }
}

/// The PEM blocks of `text` whose label ends in `kind`. Text with a damaged block has none.
pub(super) fn pem_blocks(text: &str, kind: &str) -> Vec<pem::Pem> {
    let mut blocks = pem::parse_many(text).unwrap_or_default();
    blocks.retain(|block| block.tag().ends_with(kind));
    blocks
}

/// The DER of the first private key in a PEM text.
pub fn key_der(key: &Secret) -> Result<Vec<u8>, KeyError> {
    let first = pem_blocks(key.expose(), "PRIVATE KEY").into_iter().next();
    Ok(first.ok_or(KeyError::NotPem)?.into_contents())
}

/// Reads a private key, which shows that it is whole and can sign.
pub fn check_key(key: &Secret) -> Result<rcgen::KeyPair, KeyError> {
    rcgen::KeyPair::try_from(key_der(key)?.as_slice()).map_err(|_| KeyError::Unsupported)
}

/// The public half of a private key that is whole.
///
/// Checking an RSA key takes milliseconds, and a master's keys are each checked several times, so the result is kept.
pub(super) fn public_key_of(key: &Secret) -> Result<Vec<u8>, KeyError> {
    static CHECKED: Mutex<BTreeMap<[u8; 32], Vec<u8>>> = Mutex::new(BTreeMap::new());
    let checked = || CHECKED.lock().unwrap_or_else(PoisonError::into_inner);
    let name: [u8; 32] = Sha256::digest(key_der(key)?).into();
    if let Some(public_key) = checked().get(&name) {
        return Ok(public_key.clone());
    }
    let public_key = check_key(key)?.subject_public_key_info();
    checked().insert(name, public_key.clone());
    Ok(public_key)
}

/// The RSA SHA-256 signature of `message`, as a JSON web token needs it.
pub fn sign_rs256(key: &Secret, message: &[u8]) -> Result<Vec<u8>> {
    let not_rsa = || Error::new("the certificate's key is not an RSA key of 2048 bits or more");
    let key = check_key(key).map_err(|_| not_rsa())?;
    if key.algorithm() != &rcgen::PKCS_RSA_SHA256 {
        return Err(not_rsa());
    }
    key.sign(message).map_err(|_| not_rsa())
}
