//! The command line.
//!
//! clap makes the help text of the doc comments in these files, so the types that it derives from have none of their own.

mod init;
mod input;
pub mod joining;
mod kubeadm_join;
pub mod maintenance;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

use self::init::{Init, Update, minor_or_version};
pub use self::input::Input;
use self::input::{Bake, RunArgs};
use self::joining::{Join, Token};
use self::maintenance::Maintenance;
use crate::command::boot::FailedScripts;
use crate::error::Error;
use crate::fetch::digest::Digest;
use crate::secret::Url;
use crate::spec::Edition;
use crate::spec::machine::Stage;
use crate::spec::{ImageBase, Span, Version};

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("NODEBOOT_BUILD"), ")");

/// Turns a blank VM into a Kubernetes master or agent.
#[derive(Parser)]
#[command(version = VERSION, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// How to print the result
    #[arg(long, global = true, value_enum, default_value_t = Format::Text)]
    pub output: Format,
    /// Show each command run and each request made, without secrets
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

/// The form in which a result is printed.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// Metrics, from `doctor` alone
    Prometheus,
}

#[derive(Subcommand)]
pub enum Command {
    /// Report every problem with an input, offline
    Validate(Input),
    /// Write every file that an input determines under a directory
    Render {
        #[command(flatten)]
        input: Input,
        /// The directory that stands for the node's root
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Show what `apply` would change on this machine
    Plan(RunArgs),
    /// Make this machine the node that the input describes
    Apply(RunArgs),
    /// Make this machine an agent of the cluster that a token is for
    Join(Join),
    /// Make, list or revoke the tokens by which agents join
    #[command(subcommand)]
    Token(Token),
    #[command(flatten)]
    Maintenance(Maintenance),
    /// Keep running, restart services that hang, and maintain this node's routes and firewall rules
    Watch {
        /// Check each service's health this often; the other times are multiples of it
        #[arg(long, value_name = "DURATION", default_value = "10s")]
        interval: Span,
    },
    /// Prepare a VM image, so that its nodes need no network
    Bake(Bake),
    /// Download one file and verify it
    Fetch {
        /// Mirrors of the file, in the order to try them
        #[arg(required = true, value_name = "URL")]
        urls: Vec<String>,
        /// The file's SHA-1, SHA-256 or SHA-512 checksum
        #[arg(long, value_name = "[ALGO:]HEX")]
        digest: Digest,
        /// The file to write; it is replaced only by a verified download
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
        /// Run only this stage, as each of the boot units does [default: all]
        #[arg(long, value_enum)]
        stage: Option<Stage>,
        /// A NoCloud seed to use, whatever the platform
        #[arg(long, value_name = "DIR")]
        seed: Option<PathBuf>,
        /// Azure's wire server, in place of the address that DHCP gives
        #[arg(long, value_name = "URL")]
        wire_server: Option<Url>,
        /// Azure's instance metadata service, in place of http://169.254.169.254
        #[arg(long, value_name = "URL")]
        imds: Option<Url>,
        /// What to do with scripts of the user data that have failed [default: run them again, unless they ran kubeadm]
        #[arg(long, value_name = "ACTION", value_enum, conflicts_with = "stage")]
        failed_scripts: Option<FailedScripts>,
        /// Give up after this long
        #[arg(long, value_name = "DURATION", default_value = DEFAULT_DEADLINE)]
        deadline: Span,
    },
    /// Show this boot's provisioning and the last run, with its timings
    Status {
        /// Wait for the provisioning and the run to end, then exit as cloud-init does: 1 for an error, 2 for warnings
        #[arg(long)]
        wait: bool,
        /// Show the last run as a timeline, with its critical path
        #[arg(long)]
        timings: bool,
    },
    /// Say what an exit code means and what to do; with none, list them all
    Explain {
        /// An exit code, or aks-engine's name for it
        code: Option<String>,
    },
    /// Print the images and defaults of a Kubernetes version
    Components {
        /// A version such as 1.34.3; 1.34 stands for 1.34.0
        #[arg(value_parser = minor_or_version)]
        version: Version,
        /// Whose images to print [default: microsoft, as aks-engine has them]
        #[arg(long, value_name = "BASE", value_enum, default_value = "microsoft", hide_default_value = true)]
        image_base: ImageBase,
        /// Print Azure Stack Hub's variants
        #[arg(long)]
        azure_stack: bool,
        /// The edition of the defaults, as in a config's `defaults` setting
        #[arg(long, value_name = "EDITION", value_enum, default_value = "1")]
        defaults: Edition,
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
    /// Change the masters or settings in a directory from `config init`, and issue the certificates needed
    Update(Update),
    /// Print the JSON Schema of a config file
    Schema,
}

#[derive(Subcommand)]
pub enum Arm {
    /// Evaluate the template offline, validate each Linux node's input, and list the hosts that the nodes need
    Check {
        /// The azuredeploy.json, before or after `arm rewrite`
        template: PathBuf,
        /// Parameters files, JSON objects or NAME=VALUE, as `az deployment` takes them; a later one wins
        parameters: Vec<String>,
        /// The resource group that it will be deployed to [default: a stand-in]
        #[arg(long, short = 'g', value_name = "NAME")]
        resource_group: Option<String>,
        /// The resource group's location [default: a stand-in in the public cloud]
        #[arg(long, value_name = "NAME")]
        location: Option<String>,
    },
    /// Print the template with each Linux node's command calling nodeboot
    Rewrite {
        /// The azuredeploy.json
        template: PathBuf,
        /// Have each node fetch nodeboot from here first
        #[arg(long, value_name = "URL", requires = "binary_digest")]
        binary_url: Option<String>,
        /// The checksum that the download from --binary-url must have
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
    Firewall,
    Renew,
    Resume,
    Snapshot,
    /// Manual pages and shell completions
    Manual {
        directory: PathBuf,
    },
    FrontProxy {
        #[arg(long)]
        replace: bool,
    },
}

/// Parses an address. This is not left to clap, whose error would quote the address with its token.
pub fn parse_url(text: &str, place: &str) -> Result<Url, Error> {
    text.parse::<Url>().map_err(|reason| Error::input(format!("{place}: {reason}")))
}

/// The extension gives up after 90 minutes, and our report must come before that.
const DEFAULT_DEADLINE: &str = "80m";
