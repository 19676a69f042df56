//! Named text values, such as variables or the keys of kube-env, read by type.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;

use super::decode;
use crate::error::{Error, Result};
use crate::secret::Secret;
use crate::spec::{Problems, document};
use crate::x509::{Certificate, KeyPair};

/// A set of named values. It notes each problem with one, and remembers which were asked for.
///
/// A method that returns `None` or a default for a bad value has noted the error, so its caller can carry on.
pub struct Reader<'a> {
    values: BTreeMap<String, String>,
    asked: BTreeSet<String>,
    /// Where problems are noted. Importers add their own.
    pub problems: &'a mut Problems,
}

impl<'a> Reader<'a> {
    /// A reader of `values`, none of which has been asked for.
    pub fn new(values: BTreeMap<String, String>, problems: &'a mut Problems) -> Self {
        Self { values, asked: BTreeSet::new(), problems }
    }

    /// The value, even if it is empty.
    pub fn raw(&mut self, name: &str) -> Option<String> {
        self.asked.insert(name.into());
        self.values.get(name).cloned()
    }

    /// The value, unless it is empty.
    pub fn optional(&mut self, name: &str) -> Option<String> {
        self.raw(name).filter(|value| !value.is_empty())
    }

    /// Whether there is a value that is not empty.
    pub fn has(&mut self, name: &str) -> bool {
        self.optional(name).is_some()
    }

    /// The value. One that is missing or empty is an error.
    pub fn required(&mut self, name: &str) -> Option<String> {
        let value = self.optional(name);
        self.problems.take(name, value.ok_or("is missing or empty"))
    }

    /// A boolean in any case, which is false if it is not given.
    pub fn flag(&mut self, name: &str) -> bool {
        self.flag_or(name, false)
    }

    /// A boolean in any case, which is `default` if it is not given.
    pub fn flag_or(&mut self, name: &str, default: bool) -> bool {
        let Some(value) = self.optional(name) else { return default };
        let parsed = value.to_lowercase().parse().map_err(|_| "must be true or false");
        self.problems.take(name, parsed).unwrap_or(false)
    }

    /// Parses `value` as a config field of that type would be. An error is noted under `name`.
    pub fn parse<T: DeserializeOwned>(&mut self, name: &str, value: String) -> Option<T> {
        let parsed = serde_json::from_value(value.into()).map_err(|error| document::tidy(&error.to_string()));
        self.problems.take(name, parsed)
    }

    /// The parsed value, unless it is empty.
    pub fn optional_as<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let value = self.optional(name)?;
        self.parse(name, value)
    }

    /// The parsed value. One that is missing or empty is an error.
    pub fn required_as<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let value = self.required(name)?;
        self.parse(name, value)
    }

    /// One of a set of words, in any case. The word `none` is no choice.
    pub fn choice<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let word = self.optional(name)?.to_lowercase();
        if word == "none" { None } else { self.parse(name, word) }
    }

    /// The PEM text that `base64` holds. An error is noted under `place`.
    pub fn pem(&mut self, place: &str, base64: &str) -> Option<String> {
        self.problems.take(place, decode_pem(base64))
    }

    /// A required private key, as base64 of PEM.
    pub fn key(&mut self, name: &str) -> Option<Secret> {
        let base64 = self.required(name)?;
        self.pem(name, &base64).map(Secret::new)
    }

    /// A required certificate, as base64 of PEM.
    pub fn certificate(&mut self, name: &str) -> Option<Certificate> {
        let base64 = self.required(name)?;
        let pem = self.pem(name, &base64)?;
        self.parse(name, pem)
    }

    /// A required certificate and its key. Later problems with the config's `field` will name both values.
    pub fn pair(&mut self, field: &str, cert_name: &str, key_name: &str) -> Option<KeyPair> {
        self.problems.set_origin(field, format!("{cert_name} and {key_name}"));
        let cert = self.certificate(cert_name);
        let key = self.key(key_name);
        Some(KeyPair { cert: cert?, key: key? })
    }

    /// The items of a required list such as `[a,b]`, with or without the quotes that a shell takes off.
    pub fn list(&mut self, name: &str) -> Vec<String> {
        let Some(text) = self.required(name) else { return Vec::new() };
        let items = text.split(',').map(|item| item.trim_matches(['[', ']', '"', ' ']));
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// Counts values as read, for this kind of node gets them and has no use for them.
    pub fn ignore(&mut self, names: &[&str]) {
        self.asked.extend(names.iter().map(|name| (*name).to_owned()));
    }

    /// The names of the values that were never asked for.
    pub fn unread(&self) -> Vec<String> {
        self.values.keys().filter(|name| !self.asked.contains(*name)).cloned().collect()
    }

    /// Warns of each value that was never asked for, so that nothing is dropped silently.
    pub fn warn_of_unread(self) {
        for name in self.unread() {
            self.problems.warn(name, "is not a variable that this node uses, and has no effect");
        }
    }
}

fn decode_pem(base64: &str) -> Result<String> {
    let mut bytes = decode::base64(base64.as_bytes())?;
    // kube-env has some in gzip as well.
    if decode::is_gzip(&bytes) {
        bytes = decode::gunzip(&bytes, decode::MAX_BYTES)?;
    }
    String::from_utf8(bytes).map_err(|_| Error::input("is not a base64-encoded PEM file"))
}
