//! Files that the input brings.

use std::path::PathBuf;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secret::{REDACTED, Redactor};

/// A file to write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSpec {
    /// The file's absolute path.
    pub path: PathBuf,
    /// The file's permissions, as octal in quotes.
    #[serde(default)]
    pub mode: Mode,
    /// The file's owner, as `user` or `user:group`.
    #[serde(default)]
    pub owner: Owner,
    /// The file's text, or its bytes as `{base64: ...}`.
    #[serde(default)]
    pub content: Content,
    /// Adds the content to what the file holds, once. By default false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub append: bool,
}

impl FileSpec {
    /// The content as text, with any bytes that are not UTF-8 replaced.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.content.0)
    }

    /// Whether it holds a known secret, a private key or a Kubernetes Secret.
    pub fn holds_secret(&self, secrets: &Redactor) -> bool {
        let text = self.text();
        let is_secret_line = |line: &str| {
            let line = line.trim();
            line == "kind: Secret" || line.starts_with("client-key-data:") || line.contains("PRIVATE KEY-----")
        };
        secrets.finds(&text) || text.lines().any(is_secret_line)
    }

    /// Whether its content must not be shown: its author kept it from other users, or should have.
    pub fn is_confidential(&self, secrets: &Redactor) -> bool {
        self.mode.0 & 0o004 == 0 || self.holds_secret(secrets)
    }
}

/// A file's permissions, written as quoted octal: `"0644"`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Mode(pub u32);

impl Default for Mode {
    fn default() -> Self {
        Self(0o644)
    }
}

impl TryFrom<String> for Mode {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mode = u32::from_str_radix(text.trim().trim_start_matches("0o"), 8).ok().filter(|mode| *mode <= 0o7777);
        mode.map(Self).ok_or("expected an octal mode in quotes, such as \"0644\"")
    }
}

impl From<Mode> for String {
    fn from(mode: Mode) -> Self {
        format!("{:04o}", mode.0)
    }
}

/// A file's owner, as `user:group`. With `user` alone the group is that user's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
pub struct Owner {
    pub user: String,
    pub group: Option<String>,
}

impl Owner {
    /// A user, with that user's own group.
    pub fn user(name: &str) -> Self {
        Self { user: name.into(), group: None }
    }
}

impl Default for Owner {
    fn default() -> Self {
        Self::user("root")
    }
}

impl From<String> for Owner {
    fn from(text: String) -> Self {
        match text.split_once(':') {
            Some((user, group)) => Self { user: user.into(), group: Some(group.into()) },
            None => Self::user(&text),
        }
    }
}

impl From<Owner> for String {
    fn from(owner: Owner) -> Self {
        owner.group.map_or(owner.user.clone(), |group| format!("{}:{group}", owner.user))
    }
}

/// A file's bytes, written as text, or as `{base64: ...}` where they are none.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Written", into = "Written")]
pub struct Content(pub Vec<u8>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text or {base64: ...}")]
enum Written {
    Text(String),
    Binary { base64: String },
}

impl TryFrom<Written> for Content {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        match written {
            Written::Text(text) if text == REDACTED => Err("this is a redacted copy; give the real content"),
            Written::Text(text) => Ok(Self(text.into())),
            Written::Binary { base64 } => BASE64_STANDARD.decode(base64).map(Self).map_err(|_| "not valid base64"),
        }
    }
}

impl From<Content> for Written {
    fn from(content: Content) -> Self {
        match String::from_utf8(content.0) {
            Ok(text) => Self::Text(text),
            Err(error) => Self::Binary { base64: BASE64_STANDARD.encode(error.as_bytes()) },
        }
    }
}

impl std::fmt::Debug for Content {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}
