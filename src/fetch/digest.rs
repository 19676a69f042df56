//! SHA-1, SHA-256 and SHA-512 digests.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::Digest as _;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Sha512,
    Sha256,
    Sha1,
}

impl Algorithm {
    pub const STRONGEST_FIRST: [Self; 3] = [Self::Sha512, Self::Sha256, Self::Sha1];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sha512 => "sha512",
            Self::Sha256 => "sha256",
            Self::Sha1 => "sha1",
        }
    }

    fn hex_length(self) -> usize {
        match self {
            Self::Sha512 => 128,
            Self::Sha256 => 64,
            Self::Sha1 => 40,
        }
    }

    pub fn hasher(self) -> Hasher {
        match self {
            Self::Sha512 => Hasher::Sha512(sha2::Sha512::new()),
            Self::Sha256 => Hasher::Sha256(sha2::Sha256::new()),
            Self::Sha1 => Hasher::Sha1(sha1::Sha1::new()),
        }
    }

    pub fn of(self, bytes: &[u8]) -> Digest {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        hasher.digest()
    }
}

#[derive(Clone)]
pub enum Hasher {
    Sha512(sha2::Sha512),
    Sha256(sha2::Sha256),
    Sha1(sha1::Sha1),
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha512(state) => state.update(bytes),
            Self::Sha256(state) => state.update(bytes),
            Self::Sha1(state) => state.update(bytes),
        }
    }

    /// Takes in all of `reader` and returns its length.
    pub fn consume(&mut self, mut reader: impl Read) -> io::Result<u64> {
        let (mut buffer, mut total) = (vec![0; 128 << 10], 0);
        loop {
            match reader.read(&mut buffer)? {
                0 => return Ok(total),
                count => {
                    self.update(&buffer[..count]);
                    total += count as u64;
                }
            }
        }
    }

    pub fn digest(&self) -> Digest {
        let (algorithm, hex) = match self.clone() {
            Self::Sha512(state) => (Algorithm::Sha512, hex::encode(state.finalize())),
            Self::Sha256(state) => (Algorithm::Sha256, hex::encode(state.finalize())),
            Self::Sha1(state) => (Algorithm::Sha1, hex::encode(state.finalize())),
        };
        Digest { algorithm, hex }
    }
}

/// Written `ALGO:HEX`, or as bare hex whose length tells the algorithm.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Digest {
    pub algorithm: Algorithm,
    pub hex: String,
}

impl Digest {
    pub fn matches(&self, reader: impl Read) -> bool {
        let mut hasher = self.algorithm.hasher();
        hasher.consume(reader).is_ok() && hasher.digest() == *self
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let (named, hex) = text.split_once(':').map_or((None, text.as_str()), |(name, hex)| (Some(name), hex));
        let fits = |algorithm: &Algorithm| {
            algorithm.hex_length() == hex.len() && named.is_none_or(|name| name.replace('-', "") == algorithm.name())
        };
        match Algorithm::STRONGEST_FIRST.into_iter().find(fits) {
            Some(algorithm) if hex.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Ok(Self { algorithm, hex: hex.into() })
            }
            _ => Err("expected [ALGO:]HEX, with 40 hex digits for sha1, 64 for sha256 or 128 for sha512".into()),
        }
    }
}

impl TryFrom<String> for Digest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm.name(), self.hex)
    }
}
