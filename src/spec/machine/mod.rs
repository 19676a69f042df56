//! What first-boot provisioning makes of a machine, with no Kubernetes in it.

mod apt;
mod ending;
mod login;
mod storage;
pub mod variables;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::apt::{Apt, AptKey, AptList, KeyId, KeyName, SystemSources};
pub use self::ending::{Ending, PowerMode, PowerState};
pub use self::login::{HostKey, NewPassword, Password};
pub use self::storage::{
    Filesystem, Growth, Layout, MountLine, Partition, SWAP, Scratch, ScratchMount, ScratchPartition, SwapFile,
    SwapSize, Table, Volume,
};
use super::{FileSpec, Pairs};
use crate::secret::{Redactor, Secret, Url};
use crate::x509::Certificate;

/// What the platform says of this VM.
#[derive(Clone, Default)]
pub struct Instance {
    pub id: String,
    pub hostname: Option<String>,
    pub admin: Option<String>,
    pub password: Option<Secret>,
    pub allows_passwords: Option<bool>,
    pub keys: Vec<String>,
    /// The fingerprints of the admin's keys that it names and has not given.
    pub missing_keys: Vec<String>,
    pub user_data: Vec<u8>,
    /// What else it says, as a template finds it under `ds.meta_data`.
    pub meta_data: serde_json::Map<String, serde_json::Value>,
}

/// A part of the first boot, which a unit of its own runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Before the network: the host name, which DHCP registers
    Local,
    /// Before sshd and the guest agent: users, keys, files and disks
    Network,
    /// The report to the platform, packages and scripts
    Final,
}

/// What the user data asks for.
#[derive(Default)]
pub struct Machine {
    pub hostname: Option<String>,
    pub keeps_hostname: bool,
    pub hosts_file: Option<HostsFile>,
    pub locale: Option<Locale>,
    pub files: Vec<MachineFile>,
    pub groups: Vec<(String, Vec<String>)>,
    pub users: Vec<User>,
    /// `users` leaves the default user out.
    pub omits_default_user: bool,
    /// `users` is a map from names, which the first release refused.
    pub lists_users_as_map: bool,
    pub default_user_keys: Vec<String>,
    pub allows_passwords: Option<bool>,
    pub passwords: Vec<NewPassword>,
    pub host_keys: Vec<HostKey>,
    /// The image's host keys stay.
    pub keeps_host_keys: bool,
    /// Some disks may be named by an alias, which the first release refused.
    pub has_device_aliases: bool,
    pub layouts: Vec<Layout>,
    pub filesystems: Vec<Filesystem>,
    pub mounts: Vec<MountLine>,
    pub scratch: Scratch,
    pub swap_file: Option<SwapFile>,
    pub growth: Growth,
    pub trusted_cas: Vec<Certificate>,
    pub removes_default_cas: bool,
    pub timezone: Option<String>,
    pub ntp: Option<Ntp>,
    pub apt: Apt,
    pub packages: Vec<String>,
    pub updates_packages: bool,
    pub upgrades_packages: bool,
    pub reboots_if_required: bool,
    pub scripts: Vec<Script>,
    /// The text of a nodeboot config.
    pub node: Option<Secret>,
    pub ending: Ending,
}

impl Machine {
    /// Whether the lists of packages are fetched anew: if it asks for that, or for sources that scripts may count on.
    pub fn refreshes_packages(&self) -> bool {
        self.updates_packages || !self.apt.keys.is_empty() || self.apt.system_sources.is_some()
    }

    /// A redactor that knows its passwords and host keys.
    pub fn secrets(&self) -> Redactor {
        let of_users = self.users.iter().filter_map(|user| user.password.as_ref());
        let passwords = of_users.chain(self.passwords.iter().filter_map(|change| change.password.as_ref()));
        let mut secrets = Redactor::default();
        for secret in passwords.map(|password| &password.text).chain(self.host_keys.iter().map(|key| &key.private)) {
            secrets.learn(secret.expose());
        }
        secrets
    }
}

/// How `/etc/hosts` gets this machine's names. A name that is not given is the platform's.
#[derive(Clone)]
pub struct HostsFile {
    /// The whole file is written, and not only this machine's line.
    pub is_whole: bool,
    pub hostname: Option<String>,
    pub fqdn: Option<String>,
}

/// The system's locale.
#[derive(Clone)]
pub struct Locale {
    pub name: String,
    /// The file that sets `LANG`.
    pub file: PathBuf,
}

impl Locale {
    /// Whether the C library has it without `locale-gen`.
    pub fn is_built_in(&self) -> bool {
        ["c", "c.utf-8", "c.utf8", "posix"].contains(&self.name.to_lowercase().as_str())
    }
}

/// An entry of `write_files`.
pub struct MachineFile {
    pub spec: FileSpec,
    /// It is written in the final stage, when users and packages exist.
    pub is_deferred: bool,
    pub source: Option<RemoteSource>,
}

/// Where a file's content is downloaded from.
#[derive(Clone)]
pub struct RemoteSource {
    pub url: Url,
    pub headers: Pairs,
    /// The entry has a `content` to use if the download fails.
    pub has_fallback: bool,
}

/// An account to make.
#[derive(Clone, Default)]
pub struct User {
    pub name: String,
    /// As `useradd` takes them.
    pub options: Vec<String>,
    pub home: Option<PathBuf>,
    pub primary_group: Option<String>,
    pub groups: Vec<String>,
    pub password: Option<Password>,
    pub is_locked: bool,
    pub sudo: Vec<String>,
    pub keys: Vec<String>,
}

/// The time daemon and its sources.
pub struct Ntp {
    pub wants_chrony: Option<bool>,
    pub servers: Vec<String>,
    pub pools: Vec<String>,
}

/// A script of the user data, and when it runs.
#[derive(Clone)]
pub struct Script {
    /// Unique, and fit to be a file's name.
    pub name: String,
    /// It starts with `#!`.
    pub text: String,
    pub stage: Stage,
    pub runs: Runs,
}

impl Script {
    /// The key of cloud-config's last commands, and the name of the script that they make.
    pub const RUNCMD: &str = "runcmd";

    /// Whether it is made of those commands.
    pub fn is_runcmd(&self) -> bool {
        self.name == Self::RUNCMD
    }
}

/// How often a script runs on one instance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runs {
    AtEveryBoot,
    /// At each boot until it has exited 0.
    UntilSuccess,
    /// Once, and its failure is only a warning.
    Once,
}
