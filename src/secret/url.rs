//! A parsed URL, which prints without its credentials.

use std::fmt;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::address::hide_in_url;
use super::{REDACTED, Secret, Sensitivity, serialize_marked};

/// An HTTP or HTTPS address that prints without its password and query, where SAS tokens live.
#[derive(Clone, PartialEq, Eq, JsonSchema)]
#[schemars(description = "An HTTP or HTTPS address.")]
pub struct Url(#[schemars(with = "String")] url::Url);

impl Url {
    /// The whole address, with its password and query.
    pub fn expose(&self) -> &url::Url {
        &self.0
    }

    /// The host with its port, unless that is the scheme's own.
    pub fn host(&self) -> &str {
        &self.0[url::Position::BeforeHost..url::Position::AfterPort]
    }

    /// The host's name or address alone.
    pub fn hostname(&self) -> &str {
        self.0.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    /// Its user and password as HTTP's basic scheme sends them.
    pub fn basic_credentials(&self) -> Option<Secret> {
        let login = format!("{}:{}", self.0.username(), self.0.password()?);
        let decoded: Vec<u8> = percent_encoding::percent_decode_str(&login).collect();
        Some(Secret(BASE64_STANDARD.encode(decoded)))
    }

    /// Whether it has an `@` after its host, as when a `/`, `?` or `#` in a password has ended the host early.
    pub fn has_stray_login(&self) -> bool {
        self.0[url::Position::BeforePath..].contains('@')
    }

    /// Secret if it has a user, a password or a query.
    pub fn sensitivity(&self) -> Sensitivity {
        Sensitivity::secret_if(hide_in_url(self.0.as_str()) != self.0.as_str())
    }

    /// The last part of the path.
    pub fn file_name(&self) -> &str {
        self.0.path().rsplit('/').next().unwrap_or_default()
    }

    /// The same address with a piece of its path replaced.
    pub fn with(&self, from: &str, to: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(&self.0.path().replace(from, to));
        Self(url)
    }

    /// Appends to the path and keeps the query.
    pub fn with_suffix(&self, suffix: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(&format!("{}{suffix}", self.0.path()));
        Self(url)
    }

    /// The file called `name` in the same directory, with the same query.
    pub fn sibling(&self, name: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(&format!("{}{name}", self.0.path().strip_suffix(self.file_name()).unwrap_or("/")));
        Self(url)
    }

    /// A path below this one, with or without a query of its own.
    pub fn child(&self, rest: &str) -> Self {
        let (path, query) = match rest.split_once('?') {
            Some((path, query)) => (path, Some(query)),
            None => (rest, None),
        };
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{}", self.0.path().trim_end_matches('/'), path.trim_start_matches('/')));
        if query.is_some() {
            url.set_query(query);
        }
        Self(url)
    }
}

/// Why a text is not a [`Url`]. It never quotes the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UrlError {
    /// It was copied from output in which its secrets were hidden.
    Redacted,
    NotHttp,
    Malformed(url::ParseError),
}

impl fmt::Display for UrlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Redacted => f.write_str("this URL contains a redacted placeholder; use the real URL"),
            Self::NotHttp => f.write_str("expected a URL that starts with http:// or https://"),
            Self::Malformed(error) => write!(f, "not a URL: {error}"),
        }
    }
}

impl std::error::Error for UrlError {}

impl From<UrlError> for String {
    fn from(error: UrlError) -> Self {
        error.to_string()
    }
}

impl std::str::FromStr for Url {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        Self::parse(text)
    }
}

impl Url {
    /// Reads an HTTP or HTTPS address.
    pub fn parse(text: &str) -> Result<Self, UrlError> {
        let url = url::Url::parse(text).map_err(UrlError::Malformed)?;
        if text.contains(REDACTED) {
            return Err(UrlError::Redacted);
        }
        if !matches!(url.scheme(), "http" | "https") {
            return Err(UrlError::NotHttp);
        }
        Ok(Self(url))
    }
}

/// Any URL as it may be shown: without its user, password, query and fragment.
pub struct RedactedUrl<'a>(pub &'a url::Url);

impl fmt::Display for RedactedUrl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hidden = hide_in_url(self.0.as_str());
        f.write_str(hidden.split('#').next().unwrap_or_default())
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        RedactedUrl(&self.0).fmt(f)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Url {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_marked(serializer, self.0.as_str(), &self.to_string())
    }
}

impl<'de> Deserialize<'de> for Url {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_prints_without_its_credentials() {
        let url: Url = "https://me:pw@host:8443/a/b.tgz?sig=abc".parse().unwrap();
        assert_eq!(url.to_string(), "https://<redacted>@host:8443/a/b.tgz?<redacted>");
        assert_eq!(url.with_suffix(".sha1").expose().as_str(), "https://me:pw@host:8443/a/b.tgz.sha1?sig=abc");
    }

    #[test]
    fn a_redacted_copy_is_refused_as_input() {
        assert_eq!(Url::parse("https://host/a?<redacted>"), Err(UrlError::Redacted));
        assert!(serde_json::from_value::<Secret>(REDACTED.into()).is_err());
    }

    #[test]
    fn a_child_keeps_the_query_unless_it_brings_one() {
        let base: Url = "https://host/a/?sig=abc".parse().unwrap();
        assert_eq!(base.child("/b").expose().as_str(), "https://host/a/b?sig=abc");
        assert_eq!(base.child("b?v=2").expose().as_str(), "https://host/a/b?v=2");
    }

    #[test]
    fn a_password_that_is_read_as_a_port_and_a_path_is_not_printed() {
        for text in ["http://user:12/sekret@proxy:3128", "http://user:12?sekret@proxy", "http://user:#sekret@proxy"] {
            let url = Url::parse(text).unwrap();
            assert!(url.has_stray_login() && url.sensitivity() == Sensitivity::Secret, "{text}");
            assert!(!url.to_string().contains("sekret") && !url.to_string().contains("user"), "{url}");
        }
        assert!(!Url::parse("http://user:12%2Fsekret@proxy:3128").unwrap().has_stray_login());
    }

    #[test]
    fn a_login_of_any_form_or_a_query_makes_a_url_secret() {
        for text in ["http://t@host", "http://me:p@host", "http://:p@host", "http://host/?s"] {
            assert_eq!(Url::parse(text).unwrap().sensitivity(), Sensitivity::Secret, "{text}");
        }
        assert_eq!(Url::parse("http://host:3128/a").unwrap().sensitivity(), Sensitivity::Public);
    }
}
