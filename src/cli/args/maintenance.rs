//! The arguments of the commands that look after a node in service.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::input::ChangeArgs;
use crate::secret::Url;
use crate::spec::Span;

#[derive(Args)]
pub struct DeadlineArg {
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    pub deadline: Span,
}

#[derive(Args)]
pub struct Consent {
    /// Do not ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub limit: DeadlineArg,
}

#[derive(Subcommand)]
pub enum Maintenance {
    /// Say what is wrong with this node, causes first; exit 1 on a fault
    Doctor {
        /// Also start a sandbox, and reach the API's Service and the cluster's DNS from it
        #[arg(long)]
        probe: bool,
        /// Examine the disk of a node that is down, which is mounted here
        #[arg(long, value_name = "DIR", conflicts_with = "probe")]
        root: Option<PathBuf>,
    },
    /// Fix what `doctor` finds, on a node that nodeboot or kubeadm built
    Repair {
        /// Only show what would change
        #[arg(long)]
        dry_run: bool,
        /// Put back the files that a run replaced [default: the last such run's]
        #[arg(long, value_name = "BACKUP")]
        undo: Option<Option<String>>,
        /// Repair the disk of a node that is down, which is mounted here
        #[arg(long, value_name = "DIR")]
        root: Option<PathBuf>,
        #[command(flatten)]
        consent: Consent,
    },
    /// List the configs that this node has run, how each fared and what it changed
    History,
    /// Return to a config that this node has run
    Rollback {
        /// The config's number in `history` [default: the last one that worked before this one]
        #[arg(value_name = "N")]
        number: Option<u32>,
        /// Only show what would change
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        change: ChangeArgs,
        #[command(flatten)]
        consent: Consent,
    },
    /// Take over a node that aks-engine's scripts built, restarting nothing that runs
    Adopt {
        /// Only show what would change
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        limit: DeadlineArg,
    },
    /// List or renew certificates, issue a user's kubeconfig, or replace the cloud secret
    #[command(subcommand)]
    Certs(Certs),
    /// Back up or restore etcd, and list, remove or replace its members
    #[command(subcommand)]
    Etcd(Etcd),
    /// Write an archive for a support case, without secrets
    Logs {
        /// A new file, which is a zip archive if its name ends in .zip [default: nodeboot-HOST-TIME.tar.gz]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Read the disk of a node that is down, which is mounted here
        #[arg(long, value_name = "DIR")]
        root: Option<PathBuf>,
    },
    /// Remove what nodeboot set up on this node, but keep etcd's data; a master leaves etcd first
    Reset {
        /// Delete etcd's data too
        #[arg(long)]
        delete_etcd_data: bool,
        /// Go on even if this master cannot leave etcd, or the others then have no quorum
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Subcommand)]
pub enum Certs {
    /// Show every certificate on this node, and when it expires
    List {
        /// Read the disk of a node that is down, which is mounted here
        #[arg(long, value_name = "DIR")]
        root: Option<PathBuf>,
    },
    /// Renew certificates, and restart the programs that read them
    Renew {
        /// Renew only the certificates that expire within this time, such as 90d [default: all]
        #[arg(long, value_name = "DURATION")]
        within: Option<Span>,
        /// The key of a CA that this node does not hold
        #[arg(long = "ca-key", value_name = "FILE")]
        ca_keys: Vec<PathBuf>,
        /// On a node of kubeadm's: a bootstrap token, for a kubelet whose certificate is lost or has expired
        #[arg(long)]
        token: Option<String>,
        #[command(flatten)]
        limit: DeadlineArg,
    },
    /// Print a kubeconfig for a user, with a short-lived client certificate
    Kubeconfig {
        /// The user's name
        #[arg(long, value_name = "NAME")]
        user: String,
        /// A group of the user's; it may be repeated
        #[arg(long = "group", value_name = "NAME")]
        groups: Vec<String>,
        /// How long the certificate is valid, up to a year
        #[arg(long, value_name = "DURATION", default_value = "8h")]
        valid: Span,
        /// A new file for the kubeconfig [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Replace the service principal's secret, and restart what reads it
    CloudSecret {
        /// A file that holds the new secret, or /dev/stdin
        file: PathBuf,
        /// The new application ID, if the service principal changes too
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
        #[command(flatten)]
        limit: DeadlineArg,
    },
}

#[derive(Subcommand)]
pub enum Etcd {
    /// Save a snapshot of this etcd member's data
    Snapshot {
        /// A new file [default: in /var/lib/nodeboot/snapshots]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        limit: DeadlineArg,
    },
    /// Show the snapshots on this node
    Snapshots,
    /// Show etcd's members, and the health of each
    Members {
        /// Another member's client URL, if the config lists none
        #[arg(long = "peer", value_name = "URL")]
        peers: Vec<Url>,
    },
    /// Take a member that is gone out of the cluster
    RemoveMember {
        /// The member's name, id or peer URL
        name: String,
        /// Another member's client URL, if the config lists none
        #[arg(long = "peer", value_name = "URL")]
        peers: Vec<Url>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Make this master a cluster of one from a snapshot; the others then run `replace-member`
    Restore {
        /// The snapshot's file
        snapshot: PathBuf,
        /// The master's config, on a machine that has none saved
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// The file is a copy of member/snap/db, though it looks like a snapshot that has lost its checksum
        #[arg(long)]
        skip_hash_check: bool,
        /// Another member's client URL, if the config does not list it
        #[arg(long = "peer", value_name = "URL")]
        peers: Vec<Url>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Have this master leave its cluster and join it again, its old data moved aside
    ReplaceMember {
        /// Another member's client URL, if the config lists none
        #[arg(long = "peer", value_name = "URL")]
        peers: Vec<Url>,
        #[command(flatten)]
        consent: Consent,
    },
}
