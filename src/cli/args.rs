//! The command line.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::config::machine::Stage;
use crate::config::{ImageBase, Span, Version, WaitFor, catalogue};
use crate::fetch::digest::Digest;
use crate::input::Variables;
use crate::ops::init;
use crate::ops::load::{Inputs, Target};
use crate::ops::run::Options;
use crate::phase::{Phase, Selection};
use crate::secret::Url;

/// Turns a blank VM into a Kubernetes master or agent.
#[derive(Parser)]
#[command(version, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// How to print the result
    #[arg(long, global = true, value_enum, default_value_t = Format::Text)]
    pub output: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Report every problem with an input, offline
    Validate(Input),
    /// Write every file that an input determines under a folder
    Render {
        #[command(flatten)]
        input: Input,
        /// The folder that stands for the node's root
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Show what `apply` would change on this machine
    Plan(Run),
    /// Make this machine the node that the input describes
    Apply(Run),
    /// Download one file and verify it
    Fetch {
        /// Mirrors of the file, in the order to try them
        #[arg(required = true, value_name = "URL")]
        urls: Vec<String>,
        /// Its SHA-1, SHA-256 or SHA-512
        #[arg(long, value_name = "[ALGO:]HEX")]
        digest: Digest,
        /// Replaced only by a verified file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Give up after this long
        #[arg(long, value_name = "DURATION", default_value = DEFAULT_DEADLINE)]
        deadline: Span,
        /// Try again when a server is silent for this long
        #[arg(long, value_name = "DURATION", default_value = "30s")]
        stall_timeout: Span,
    },
    /// Provision a VM at its first boot, in cloud-init's place
    Boot {
        /// Only this stage, as each unit does [default: all]
        #[arg(long, value_enum)]
        stage: Option<Stage>,
        /// A NoCloud seed to use, whatever the platform
        #[arg(long, value_name = "DIR")]
        seed: Option<PathBuf>,
        /// In place of the address that DHCP gives
        #[arg(long, value_name = "URL")]
        wire_server: Option<Url>,
        /// In place of http://169.254.169.254
        #[arg(long, value_name = "URL")]
        imds: Option<Url>,
        /// Give up after this long
        #[arg(long, value_name = "DURATION", default_value = DEFAULT_DEADLINE)]
        deadline: Span,
    },
    /// Show this boot's provisioning and the last run, with its timings
    Status {
        /// Wait for them to end, then exit as cloud-init does: 1 for an error, 2 for warnings
        #[arg(long)]
        wait: bool,
    },
    /// Say what an exit code means and what to do; with none, list them all
    Explain {
        /// A number, or aks-engine's name for it
        code: Option<String>,
    },
    /// Print the images and defaults of a Kubernetes version
    Components {
        /// Such as 1.34.3; 1.34 stands for 1.34.0
        #[arg(value_parser = minor_or_version)]
        version: Version,
        /// Whose builds [default: microsoft, as aks-engine has them]
        #[arg(long, value_name = "BASE", value_enum, default_value = "microsoft", hide_default_value = true)]
        image_base: ImageBase,
        /// Azure Stack Hub's variants
        #[arg(long)]
        azure_stack: bool,
    },
    /// Work with the node's config
    #[command(subcommand)]
    Config(Config),
    /// Work with the ARM template that aks-engine generated
    #[command(subcommand)]
    Arm(Arm),
    /// Entry points for the files that nodeboot installs; they may change in any release
    #[command(subcommand, hide = true)]
    Internal(Internal),
}

#[derive(Subcommand)]
pub enum Config {
    /// Print the config that an input makes, without its secrets
    Show(Input),
    /// Make a new cluster's keys, and the config files of its nodes
    Init(Init),
    /// Print the JSON Schema of a config file
    Schema,
}

#[derive(Args)]
pub struct Init {
    /// A new or empty folder
    #[arg(long, value_name = "DIR", default_value = "cluster")]
    out: PathBuf,
    /// The cluster's name
    #[arg(long, default_value = "kubernetes")]
    name: String,
    /// The version for every node
    #[arg(long, value_name = "VERSION", default_value = catalogue::DEFAULT_VERSION, value_parser = version)]
    kubernetes_version: Version,
    /// Once, three times or five times [default: master-0=10.240.255.5]
    #[arg(long = "master", value_name = "[NAME=]IP", value_delimiter = ',', value_parser = master)]
    masters: Vec<(Option<String>, IpAddr)>,
    /// Where agents reach the API server [default: the first master]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// Settings for every node
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting for every node
    #[arg(long = "set", value_name = "PATH=VALUE")]
    settings: Vec<String>,
}

impl From<Init> for init::Request {
    fn from(Init { out, name, kubernetes_version, masters, server, config, settings }: Init) -> Self {
        Self { out, name, version: kubernetes_version, masters, server, config, settings }
    }
}

fn version(text: &str) -> Result<Version, &'static str> {
    text.to_owned().try_into()
}

fn minor_or_version(text: &str) -> Result<Version, &'static str> {
    version(text).or_else(|_| version(&format!("{text}.0")))
}

fn master(text: &str) -> Result<(Option<String>, IpAddr), std::net::AddrParseError> {
    let (name, address) = text.split_once('=').map_or((None, text), |(name, address)| (Some(name.into()), address));
    Ok((name, address.trim().parse()?))
}

#[derive(Subcommand)]
pub enum Arm {
    /// Print the template with each Linux node's command calling nodeboot
    Rewrite {
        template: PathBuf,
        /// Have each node fetch nodeboot from here first
        #[arg(long, value_name = "URL", requires = "binary_digest")]
        binary_url: Option<String>,
        /// What that download must match
        #[arg(long, value_name = "[ALGO:]HEX", requires = "binary_url")]
        binary_digest: Option<Digest>,
    },
}

#[derive(Subcommand)]
pub enum Internal {
    AcrCredentials {
        azure_json: PathBuf,
    },
    Addons,
    FrontProxy {
        #[arg(long)]
        replace: bool,
    },
}

/// The extension gives up after 90 minutes, and our report must come before that.
const DEFAULT_DEADLINE: &str = "80m";

#[derive(Args)]
#[command(next_help_heading = "Input (with none, the config saved by the last apply)")]
pub struct Input {
    /// Take aks-engine's CustomScript variables from the environment
    #[arg(long, conflicts_with = "cse_command")]
    cse_env: bool,
    /// Take them from a saved commandToExecute, which is never run
    #[arg(long, value_name = "FILE")]
    cse_command: Option<PathBuf>,
    /// The cloud-config that goes with them [default: this VM's own], or user data alone
    #[arg(long, value_name = "FILE")]
    custom_data: Option<PathBuf>,
    /// A config in YAML or JSON: a whole node, or settings to lay over the above
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting, laid over all else
    #[arg(long = "set", value_name = "PATH=VALUE")]
    settings: Vec<String>,
    /// In place of this machine's host name
    #[arg(long, value_name = "NAME")]
    hostname: Option<String>,
    /// In place of this machine's address
    #[arg(long, value_name = "IP")]
    node_ip: Option<IpAddr>,
}

impl From<Input> for Inputs {
    fn from(input: Input) -> Self {
        let Input { cse_env, cse_command, custom_data, config, settings, hostname, node_ip } = input;
        let variables = cse_command.map(Variables::Command).or(cse_env.then_some(Variables::Environment));
        Self { variables, custom_data, config, settings, hostname, node_ip }
    }
}

#[derive(Args)]
pub struct Run {
    /// Only these phases
    #[arg(long, value_name = "PHASE", value_enum, value_delimiter = ',')]
    only: Vec<Phase>,
    /// All but these phases
    #[arg(long, value_name = "PHASE", value_enum, value_delimiter = ',', hide_possible_values = true)]
    skip: Vec<Phase>,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_DEADLINE)]
    deadline: Span,
    /// How far to wait for health [default: registered; with NO_OUTBOUND, kubelet]
    #[arg(long, value_name = "LEVEL", value_enum)]
    wait: Option<WaitFor>,
    /// Install the input's certificates and keys even over newer ones
    #[arg(long)]
    replace_pki: bool,
    #[command(flatten)]
    input: Input,
}

impl Run {
    pub fn split(self) -> (Inputs, Options) {
        let Self { only, skip, deadline, wait, replace_pki, input } = self;
        (
            input.into(),
            Options {
                target: Target::ThisMachine { replace_pki, wait },
                selection: Selection { only, skip },
                deadline: deadline.0,
                is_within_boot: false,
            },
        )
    }
}
