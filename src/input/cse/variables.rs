//! The variables of a CustomScript command, from the environment or from the saved command line.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;

use crate::config::{Problems, document};
use crate::input::{decode, shell};
use crate::pki::{Certificate, KeyPair};
use crate::secret::Secret;

/// Variables that the scripts ignore too, or whose facts come from the custom data.
const UNUSED: [&str; 10] = [
    "MASTER_VM_NAME",
    "ETCD_PEER_URL",
    "ETCD_CLIENT_URL",
    "POD_INFRA_CONTAINER_SPEC",
    "IS_HOSTED_MASTER",
    "IS_IPV6_ENABLED",
    "IS_IPV6_DUALSTACK_FEATURE_ENABLED",
    "CLUSTER_AUTOSCALER_ADDON",
    "ACI_CONNECTOR_ADDON",
    "AZURE_POLICY_ADDON",
];

pub struct Variables {
    values: BTreeMap<String, String>,
    /// The environment also holds the extension's own variables, which are none of our business.
    is_exhaustive: bool,
}

impl Variables {
    pub fn from_environment() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self { values: std::env::vars_os().filter_map(text).collect(), is_exhaustive: false }
    }

    pub fn from_command(text: &str, place: &str, problems: &mut Problems) -> Option<Self> {
        let commands = problems.take(place, shell::parse(text))?;
        let mut values = BTreeMap::new();
        let mut is_complete = false;
        let has_variables = |command: &&shell::Command| command.words.first().is_some_and(|w| w.assignment().is_some());
        let commands: Vec<_> = commands.iter().filter(has_variables).collect();
        for command in &commands {
            let mut last = "";
            let mut words = command.words.iter().peekable();
            while let Some((name, value)) =
                words.next_if(|word| word.assignment().is_some()).and_then(shell::Word::assignment)
            {
                let value = value
                    .literal()
                    .ok_or("holds `$` or a backquote, which a shell would expand; put it in single quotes");
                values.insert(name.to_owned(), problems.take(name, value).unwrap_or_default().to_owned());
                last = name;
            }
            is_complete = words.peek().is_some();
            let is_variable =
                |word: &shell::Word| word.assignment().is_some_and(|(name, _)| name == name.to_uppercase());
            let is_split =
                if is_complete { words.any(is_variable) } else { !command.ends_plainly() || command.is_redirected };
            if is_split {
                problems.error(
                    last,
                    "its value holds a space or a shell character that breaks the command; put it in single quotes",
                );
                return None;
            }
        }
        if commands.is_empty() {
            problems.error(place, "holds no NAME=value words, so it is not a CustomScript command");
            return None;
        }
        if !is_complete && !text.trim_start().starts_with(|c: char| c.is_ascii_uppercase()) {
            problems.error(place, "ends before the command that its variables are for; it is cut off");
        }
        Some(Self { values, is_exhaustive: true })
    }
}

/// Reads variables by type, noting each problem and which ones were asked for.
pub struct Reader<'a> {
    variables: Variables,
    asked: BTreeSet<String>,
    pub problems: &'a mut Problems,
}

impl<'a> Reader<'a> {
    pub fn new(variables: Variables, problems: &'a mut Problems) -> Self {
        Self { variables, asked: UNUSED.map(String::from).into(), problems }
    }

    /// Even an empty value.
    pub fn raw(&mut self, name: &str) -> Option<String> {
        self.asked.insert(name.into());
        self.variables.values.get(name).cloned()
    }

    pub fn optional(&mut self, name: &str) -> Option<String> {
        self.raw(name).filter(|value| !value.is_empty())
    }

    pub fn required(&mut self, name: &str) -> Option<String> {
        let value = self.optional(name);
        self.problems.take(name, value.ok_or("is missing or empty"))
    }

    pub fn flag(&mut self, name: &str) -> bool {
        let value = self.optional(name).map_or(Ok(false), |value| value.to_lowercase().parse());
        self.problems.take(name, value.map_err(|_| "must be true or false")).unwrap_or_default()
    }

    /// As the config field of that type would be read.
    pub fn parse<T: DeserializeOwned>(&mut self, name: &str, value: Option<String>) -> Option<T> {
        let parsed = serde_json::from_value(value?.into()).map_err(|error| document::tidy(&error.to_string()));
        self.problems.take(name, parsed)
    }

    pub fn optional_as<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let value = self.optional(name);
        self.parse(name, value)
    }

    pub fn required_as<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let value = self.required(name);
        self.parse(name, value)
    }

    /// One of a set of words, in any case.
    pub fn choice<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let value = self.optional(name).map(|value| value.to_lowercase()).filter(|value| value != "none");
        self.parse(name, value)
    }

    pub fn pem(&mut self, place: &str, base64: &str) -> Option<String> {
        let text = |bytes| String::from_utf8(bytes).map_err(|_| "is not base64 of a PEM file".to_owned());
        self.problems.take(place, decode::base64(base64.as_bytes()).and_then(text))
    }

    pub fn key(&mut self, name: &str) -> Option<Secret> {
        let base64 = self.required(name)?;
        self.pem(name, &base64).map(Secret::new)
    }

    pub fn certificate(&mut self, name: &str) -> Option<Certificate> {
        let pem = self.required(name).and_then(|base64| self.pem(name, &base64));
        self.parse(name, pem)
    }

    pub fn pair(&mut self, field: &'static str, cert: &str, key: &str) -> Option<KeyPair> {
        self.problems.set_origin(field, format!("{cert} and {key}"));
        let (cert, key) = (self.certificate(cert), self.key(key));
        Some(KeyPair { cert: cert?, key: key? })
    }

    /// `[a,b]`, with or without the quotes that a shell takes off.
    pub fn list(&mut self, name: &str) -> Vec<String> {
        let text = self.required(name).unwrap_or_default();
        let items = text.split(',').map(|item| item.trim_matches(['[', ']', '"', ' ']));
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// For variables that this kind of node has no use for.
    pub fn pass_over(&mut self, names: &[&str]) {
        self.asked.extend(names.iter().map(|name| (*name).to_owned()));
    }

    pub fn finish(self) {
        let unknown =
            self.variables.values.keys().filter(|name| self.variables.is_exhaustive && !self.asked.contains(*name));
        unknown.for_each(|name| self.problems.warn(name, "is not a variable that this node uses, and has no effect"));
    }
}
