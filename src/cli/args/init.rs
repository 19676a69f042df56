//! The arguments of `config init` and `config update`.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::Args;

use crate::command::init;
use crate::spec::{Master, Span, Version, catalogue};

#[derive(Args)]
pub struct Init {
    /// The directory to write to, which must be new or empty
    #[arg(long, value_name = "DIR", default_value = "cluster")]
    out: PathBuf,
    /// The cluster's name
    #[arg(long, default_value = "kubernetes")]
    name: String,
    /// The version of Kubernetes for every node
    #[arg(long, value_name = "VERSION", default_value = catalogue::DEFAULT_VERSION, value_parser = version)]
    kubernetes_version: Version,
    /// A master's name and address; give one, three or five [default: master-0=10.240.255.5]
    #[arg(long = "master", value_name = "[NAME=]IP", value_delimiter = ',', value_parser = master)]
    masters: Vec<(Option<String>, IpAddr)>,
    /// Where agents reach the API server [default: the first master]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// A file of settings for every node
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting for every node
    #[arg(long = "set", value_name = "PATH=VALUE")]
    settings: Vec<String>,
    /// The certificate of an existing CA, to use in place of a new one
    #[arg(long, value_name = "FILE", requires = "ca_key")]
    ca_cert: Option<PathBuf>,
    /// The private key of the CA in --ca-cert
    #[arg(long, value_name = "FILE", requires = "ca_cert")]
    ca_key: Option<PathBuf>,
    /// How long the certificates are valid. A duration that you give may be at most a year [default: 30 years]
    #[arg(long, value_name = "DURATION")]
    valid: Option<Span>,
}

impl From<Init> for init::Request {
    fn from(
        Init { out, name, kubernetes_version, masters, server, config, settings, ca_cert, ca_key, valid }: Init,
    ) -> Self {
        let (ca, lifetime) = (ca_cert.zip(ca_key), valid.map(|span| span.0));
        Self { out, name, version: kubernetes_version, masters, server, config, settings, ca, lifetime }
    }
}

#[derive(Args)]
pub struct Update {
    /// The directory that `config init` has made
    #[arg(long, value_name = "DIR", default_value = "cluster")]
    dir: PathBuf,
    /// Add a master, or give an existing one a new address
    #[arg(long = "add-master", value_name = "NAME=IP", value_delimiter = ',', value_parser = named_master)]
    added: Vec<Master>,
    /// Remove this master from the configs
    #[arg(long = "remove-master", value_name = "NAME", value_delimiter = ',')]
    removed: Vec<String>,
    /// One setting, for every node that it concerns
    #[arg(long = "set", value_name = "PATH=VALUE")]
    settings: Vec<String>,
    /// How long new certificates are valid. A duration that you give may be at most a year [default: 30 years]
    #[arg(long, value_name = "DURATION")]
    valid: Option<Span>,
}

impl From<Update> for init::update::Request {
    fn from(Update { dir, added, removed, settings, valid }: Update) -> Self {
        Self { directory: dir, added, removed, settings, lifetime: valid.map(|span| span.0) }
    }
}

/// Reads `NAME=IP`.
fn named_master(text: &str) -> Result<Master, &'static str> {
    match master(text) {
        Ok((Some(name), ip)) => Ok(Master { name, ip }),
        _ => Err("expected a name and an address, such as master-1=10.240.255.6"),
    }
}

/// Reads a whole version, such as `1.34.3`.
pub fn version(text: &str) -> Result<Version, &'static str> {
    text.to_owned().try_into()
}

/// Reads a version, or a minor that stands for its first release.
pub fn minor_or_version(text: &str) -> Result<Version, &'static str> {
    version(text).or_else(|_| version(&format!("{text}.0")))
}

/// Reads `[NAME=]IP`.
fn master(text: &str) -> Result<(Option<String>, IpAddr), std::net::AddrParseError> {
    let (name, address) = text.split_once('=').map_or((None, text), |(name, address)| (Some(name.into()), address));
    Ok((name, address.trim().parse()?))
}
