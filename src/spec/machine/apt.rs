//! apt's settings, sources and keys at a first boot.

use std::fmt;
use std::path::PathBuf;

use crate::secret::Url;
use crate::spec::FileSpec;

/// What the user data's `apt` key asks for.
#[derive(Default)]
pub struct Apt {
    /// Settings, and the keys that the user data holds itself.
    pub files: Vec<FileSpec>,
    pub keys: Vec<AptKey>,
    pub lists: Vec<AptList>,
    /// The distribution's mirrors, where they are not its usual ones.
    pub primary: Option<String>,
    pub security: Option<String>,
    pub system_sources: Option<SystemSources>,
}

/// A signing key that is fetched from a key server.
#[derive(Clone)]
pub struct AptKey {
    pub path: PathBuf,
    pub name: KeyName,
    pub server: Url,
}

/// How a key is known.
#[derive(Clone)]
pub enum KeyName {
    Id(KeyId),
    /// Launchpad's description of a PPA, at this address, has its fingerprint.
    Ppa(Url),
}

/// The fingerprint of an OpenPGP key, or the id that is a part of it, in upper-case hex.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyId(String);

impl KeyId {
    /// Reads one as `gpg` prints or takes it.
    pub fn parse(text: &str) -> Option<Self> {
        let digits: String = text.to_uppercase().trim().trim_start_matches("0X").split_whitespace().collect();
        let is_valid = [8, 16, 40, 64].contains(&digits.len()) && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_valid.then_some(Self(digits))
    }

    /// Whether it is so short that another key with the same id is easily made.
    pub fn is_short(&self) -> bool {
        self.0.len() == 8
    }

    /// Whether it names the key with this fingerprint. The id is the end of one of 20 bytes, and the start of a longer.
    pub fn names(&self, fingerprint: &[u8]) -> bool {
        let whole = hex::encode_upper(fingerprint);
        if fingerprint.len() == 20 { whole.ends_with(&self.0) } else { whole.starts_with(&self.0) }
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A file of sources.
#[derive(Clone)]
pub struct AptList {
    pub path: PathBuf,
    /// They may hold `$RELEASE`, `$MIRROR`, `$PRIMARY` and `$SECURITY`.
    pub lines: Vec<String>,
    /// The lines that the file has already stay.
    pub appends: bool,
    /// The key files that must be there first. A source without its key would fail every `apt-get update`.
    pub keys: Vec<PathBuf>,
}

/// The distribution's own sources, written anew in the place of the image's.
pub struct SystemSources {
    /// With none, they are the distribution's usual suites.
    pub template: Option<String>,
    pub primary_key: Option<PathBuf>,
    pub security_key: Option<PathBuf>,
}
