//! The arguments of `join` and `token`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::DEFAULT_DEADLINE;
use super::kubeadm_join::Unsupported;
use crate::command::apply::Options;
use crate::command::change::Terms;
use crate::command::joining::join;
use crate::command::load::Inputs;
use crate::error::Error;
use crate::spec::{Span, WaitFor};

#[derive(Args)]
pub struct Join {
    /// The API server, as HOST:PORT
    #[arg(required_unless_present = "Unsupported")]
    server: Option<String>,
    /// The blanks and backslashes of a pasted command, where a program has split it into words.
    #[arg(hide = true)]
    rest: Vec<String>,
    /// A bootstrap token, from `nodeboot token create` or `kubeadm token create`
    #[arg(long, required_unless_present_any = ["discovery_token", "Unsupported"])]
    token: Option<String>,
    /// The token that verifies the cluster's information, in place of --token
    #[arg(long, value_name = "TOKEN")]
    discovery_token: Option<String>,
    /// The token for TLS bootstrapping, in place of --token
    #[arg(long, value_name = "TOKEN")]
    tls_bootstrap_token: Option<String>,
    /// The hash of the cluster's CA; of several, one must match
    #[arg(long = "discovery-token-ca-cert-hash", value_name = "sha256:HEX", value_delimiter = ',')]
    #[arg(required_unless_present = "Unsupported")]
    pins: Vec<String>,
    /// Settings to lay over those that the cluster publishes
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting, which overrides every other input
    #[arg(long = "set", value_name = "PATH=VALUE")]
    settings: Vec<String>,
    /// The host name to use in place of this machine's
    #[arg(long, value_name = "NAME", visible_alias = "node-name")]
    hostname: Option<String>,
    /// The node's address, in place of this machine's default one
    #[arg(long, value_name = "IP")]
    node_ip: Option<IpAddr>,
    /// How far to wait for health [default: registered]
    #[arg(long, value_name = "LEVEL", value_enum)]
    wait: Option<WaitFor>,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_DEADLINE)]
    deadline: Span,
    /// The runtime's socket, as for kubeadm; only containerd's is accepted
    #[arg(long, value_name = "SOCKET")]
    cri_socket: Option<String>,
    /// The log level, as for kubeadm; above 0 it means --verbose
    #[arg(long = "v", value_name = "LEVEL")]
    log_level: Option<u32>,
    /// Ignored with a warning, because nodeboot does not make kubeadm's checks
    #[arg(long, value_name = "NAMES")]
    ignore_preflight_errors: Vec<String>,
    #[command(flatten)]
    unsupported: Unsupported,
}

impl Join {
    /// Whether kubeadm's flag asks for what `--verbose` shows.
    pub fn is_verbose(&self) -> bool {
        self.log_level.is_some_and(|level| level > 0)
    }

    /// The cluster, the machine's own settings, and how to run them.
    pub fn split(self) -> Result<(join::Request, Inputs, Options), Error> {
        self.unsupported.refuse()?;
        if self.rest.iter().any(|word| !["", "\\"].contains(&word.trim())) {
            return Err(Error::input("`nodeboot join` takes one server, and no other word that is not a flag's")
                .remedy("Check the command. Write a log level as --v=N."));
        }
        let Self { config, settings, hostname, node_ip, wait, deadline, .. } = self;
        let request = join::Request {
            server: self.server.unwrap_or_default(),
            discovery_token: self.discovery_token.or(self.token.clone()).unwrap_or_default(),
            login_token: self.tls_bootstrap_token.or(self.token),
            pins: self.pins,
            cri_socket: self.cri_socket,
            ignores_preflight_errors: !self.ignore_preflight_errors.is_empty(),
        };
        let inputs = Inputs { config, settings, hostname, node_ip, ..Inputs::default() };
        let options =
            Options { terms: Terms { wait, ..Terms::default() }, deadline: deadline.0, is_within_boot: false };
        Ok((request, inputs, options))
    }
}

#[derive(Subcommand)]
pub enum Token {
    /// Make a token, and print it
    Create {
        /// How long the token is valid; 0 means until it is deleted
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = lifetime)]
        ttl: Duration,
        /// A note for `token list`
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// Print the whole `nodeboot join` command for the token
        #[arg(long)]
        print_join_command: bool,
    },
    /// Show the tokens, without their secrets
    List,
    /// Revoke tokens; the nodes that have joined by them stay
    Delete {
        /// A whole token, or its first six characters
        #[arg(required = true, value_name = "TOKEN")]
        tokens: Vec<String>,
    },
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    if ["0", "0s"].contains(&text) { Ok(Duration::ZERO) } else { text.parse::<Span>().map(|span| span.0) }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    const PRINTED: &str = "10.0.0.4:6443 --token first --discovery-token-ca-cert-hash one ";

    #[derive(Parser)]
    struct Words {
        #[command(flatten)]
        join: Join,
    }

    /// A trailing blank becomes an empty word, as it does for a program that splits the line.
    fn request(line: &str) -> Result<join::Request, Error> {
        let words = Words::try_parse_from(["join"].into_iter().chain(line.split(' '))).unwrap();
        Ok(words.join.split()?.0)
    }

    #[test]
    fn kubeadms_words_are_taken_as_it_prints_and_reads_them() {
        let more = "\\ --discovery-token-ca-cert-hash two,three --control-plane=false --v 2 ";
        let printed = request(&format!("{PRINTED}{more}")).unwrap();
        assert_eq!(printed.pins, ["one", "two", "three"]);
        assert_eq!([printed.server, printed.discovery_token], ["10.0.0.4:6443", "first"]);
        let apart = request(&format!("{PRINTED}--discovery-token second")).unwrap();
        assert_eq!([apart.discovery_token, apart.login_token.unwrap()], ["second", "first"]);
        assert!(request(&format!("{PRINTED}a-secret")).is_err_and(|error| !error.cause.contains("a-secret")));
    }

    #[test]
    fn a_flag_that_cannot_be_honoured_is_named_even_where_it_stands_for_a_needed_one() {
        for (line, flag) in [
            (format!("{PRINTED}--certificate-key a-secret --control-plane "), "--control-plane"),
            (format!("{PRINTED}--certificate-key a-secret"), "--certificate-key"),
            (format!("{PRINTED}--dry-run"), "--dry-run"),
            ("--discovery-file a-secret".into(), "--discovery-file"),
            ("api.test:6443 --token a-secret --discovery-token-unsafe-skip-ca-verification".into(), "unsafe-skip"),
        ] {
            let cause = request(&line).err().unwrap().cause;
            assert!(cause.contains(flag) && !cause.contains("a-secret"), "{cause}");
        }
    }
}
