//! The arguments that name an input, and those of the commands that act on one.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::Args;

use super::DEFAULT_DEADLINE;
use super::init::version;
use crate::command::apply::Options;
use crate::command::bake;
use crate::command::change::Terms;
use crate::command::import::kube_env::Place;
use crate::command::load::Inputs;
use crate::input::Variables;
use crate::order::phase::{Phase, Selection};
use crate::plans::image::{Extras, Preset};
use crate::secret::Url;
use crate::spec::{Span, Version, WaitFor};

#[derive(Args)]
#[command(next_help_heading = "Input (with none, the config saved by the last apply)")]
pub struct Input {
    /// Take aks-engine's CustomScript variables from the environment
    #[arg(long, conflicts_with = "cse_command")]
    cse_env: bool,
    /// Take aks-engine's variables from a saved commandToExecute, which is read and never run
    #[arg(long, value_name = "FILE")]
    cse_command: Option<PathBuf>,
    /// User data alone, or the cloud-config that goes with aks-engine's variables [default: with those, this VM's own]
    #[arg(long, value_name = "FILE")]
    custom_data: Option<PathBuf>,
    /// For a Jinja template in user data: what the VM will have under ds.meta_data, in YAML or JSON
    #[arg(long, value_name = "FILE", requires = "custom_data")]
    meta_data: Option<PathBuf>,
    /// GCE's kube-env, or a directory with a file for each metadata attribute
    #[arg(long, value_name = "FILE", conflicts_with_all = ["cse_env", "cse_command", "custom_data", "gce", "gce_metadata"])]
    kube_env: Option<PathBuf>,
    /// Take kube-env from GCE's metadata server
    #[arg(long, conflicts_with_all = ["cse_env", "cse_command", "custom_data"])]
    gce: bool,
    /// Take kube-env from the metadata server at this address
    #[arg(long, value_name = "URL", conflicts_with_all = ["cse_env", "cse_command", "custom_data"])]
    gce_metadata: Option<Url>,
    /// A config in YAML or JSON: a whole node, or settings that override another input
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting, which overrides every other input
    #[arg(long = "set", value_name = "PATH=VALUE")]
    settings: Vec<String>,
    /// The host name to use in place of this machine's
    #[arg(long, value_name = "NAME")]
    hostname: Option<String>,
    /// The node's address, in place of this machine's default one
    #[arg(long, value_name = "IP")]
    node_ip: Option<IpAddr>,
}

impl From<Input> for Inputs {
    fn from(input: Input) -> Self {
        let kube_env = if let Some(path) = input.kube_env {
            Some(Place::File(path))
        } else if input.gce || input.gce_metadata.is_some() {
            Some(Place::Server(input.gce_metadata))
        } else {
            None
        };
        let variables = if let Some(path) = input.cse_command {
            Some(Variables::Command(path))
        } else if input.cse_env {
            Some(Variables::Environment)
        } else {
            None
        };
        Self {
            kube_env,
            variables,
            custom_data: input.custom_data,
            meta_data: input.meta_data,
            config: input.config,
            settings: input.settings,
            hostname: input.hostname,
            node_ip: input.node_ip,
            ..Self::default()
        }
    }
}

#[derive(Args)]
pub struct ChangeArgs {
    /// How far to wait for health [default: registered; with NO_OUTBOUND, kubelet]
    #[arg(long, value_name = "LEVEL", value_enum)]
    wait: Option<WaitFor>,
    /// On a node in service, fail a change if a component does not serve within this time [default: 5m]
    #[arg(long, value_name = "DURATION")]
    prove_within: Option<Span>,
    /// Cordon and drain the node before it is changed, and uncordon it afterwards
    #[arg(long)]
    drain: bool,
    /// Leave a change that fails as it is, and do not undo it
    #[arg(long)]
    no_rollback: bool,
}

impl From<ChangeArgs> for Terms {
    fn from(ChangeArgs { wait, prove_within, drain, no_rollback }: ChangeArgs) -> Self {
        let usual = Self::default();
        Self {
            wait,
            drains: drain,
            undoes: !no_rollback,
            proof_timeout: prove_within.unwrap_or(usual.proof_timeout),
            ..usual
        }
    }
}

#[derive(Args)]
pub struct RunArgs {
    /// Run only these phases
    #[arg(long, value_name = "PHASE", value_enum, value_delimiter = ',')]
    only: Vec<Phase>,
    /// Run all but these phases
    #[arg(long, value_name = "PHASE", value_enum, value_delimiter = ',', hide_possible_values = true)]
    skip: Vec<Phase>,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_DEADLINE)]
    deadline: Span,
    /// Install the input's certificates and keys even over newer ones
    #[arg(long)]
    replace_pki: bool,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    input: Input,
}

impl RunArgs {
    /// The inputs, and how to run them.
    pub fn split(self) -> (Inputs, Options) {
        let Self { only, skip, deadline, replace_pki, change, input } = self;
        let terms = Terms { selection: Selection { only, skip }, replace_pki, ..change.into() };
        (input.into(), Options { terms, deadline: deadline.0, is_within_boot: false })
    }
}

#[derive(Args)]
pub struct Bake {
    /// A version of Kubernetes for the image to hold; it may be repeated [default: the input's]
    #[arg(long = "kubernetes-version", value_name = "VERSION", value_delimiter = ',', value_parser = version)]
    versions: Vec<Version>,
    /// Include what this generator's clusters need: its etcd, containerd and runc, and its add-ons' images
    #[arg(long, value_name = "NAME", conflicts_with = "generic")]
    preset: Option<Preset>,
    /// A further container image to include
    #[arg(long = "image", value_name = "IMAGE")]
    images: Vec<String>,
    /// Bake the system that is mounted here, and not this machine
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// After baking, remove the machine id, host keys, state, logs and secrets
    #[arg(long)]
    seal: bool,
    /// Leave first-boot provisioning to cloud-init
    #[arg(long)]
    keep_cloud_init: bool,
    /// Leave out what only Azure and aks-engine need
    #[arg(long)]
    generic: bool,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_DEADLINE)]
    deadline: Span,
    #[command(flatten)]
    input: Input,
}

impl From<Bake> for bake::Request {
    fn from(Bake { versions, preset, images, root, seal, keep_cloud_init, generic, deadline, input }: Bake) -> Self {
        let extras = Extras { keeps_cloud_init: keep_cloud_init, is_generic: generic, preset, images };
        Self { inputs: input.into(), versions, extras, root, seals: seal, deadline: deadline.0 }
    }
}
