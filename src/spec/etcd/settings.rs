//! The local etcd member. Its flags are the one source of its name, address and peers.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secret::Address;
use crate::spec::paths;
use crate::spec::settings::scalars::{Pairs, Version, is_default};
use crate::spec::settings::storage::DiskAddress;

/// The etcd member that a master runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Etcd {
    /// etcd's version. By default an installed etcd is used, or else the catalogue's. On a new machine, existing data
    /// gets its own minor version.
    pub version: Option<Version>,
    /// The URL of a directory of release tarballs, or the start of an image name.
    pub download_base: Address,
    /// The LUN or device for etcd's data, which is formatted if it is blank. With none, and none in `disks`, the data
    /// is on the OS disk. It needs built-in manifests.
    pub disk: Option<DiskAddress>,
    /// etcd's flags, without the leading dashes.
    pub flags: Pairs,
    /// How many masters the cluster has. It follows from the rest of the input. During an upgrade `flags` may list
    /// fewer.
    pub cluster_size: usize,
    /// When a master with no data may found a new etcd cluster. By default `auto`. It always joins one that exists.
    #[serde(skip_serializing_if = "is_default")]
    pub bootstrap: Bootstrap,
    /// The version of the data that a new or emptied machine has found on its disk. Only a load sets it.
    #[serde(skip)]
    pub data_version: Option<Version>,
}

/// When a master with no data may found a cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Bootstrap {
    /// Once every other master has said that it has no data either.
    #[default]
    Auto,
    /// Never by itself, for it was added to a cluster.
    Join,
    /// Also while other masters are silent. The operator vouches that none of them has data.
    New,
}

impl Etcd {
    /// The directory of its data.
    pub fn data_dir(&self) -> PathBuf {
        self.flags.value("data-dir").unwrap_or(paths::ETCD_DISK).into()
    }

    /// Each member's name and peer URL.
    pub fn members(&self) -> Vec<(&str, &str)> {
        let Some(list) = self.flags.value("initial-cluster") else { return Vec::new() };
        list.split(',').filter_map(|entry| entry.split_once('=')).collect()
    }

    /// The address at which its peers reach it. A member that listens only on loopback has none.
    pub fn address(&self) -> Option<IpAddr> {
        let url = url::Url::parse(self.first_of("initial-advertise-peer-urls")?).ok()?;
        url.host_str()?.trim_matches(['[', ']']).parse().ok().filter(|address: &IpAddr| !address.is_loopback())
    }

    /// Where this member is reached from its own machine.
    pub fn client_url(&self) -> Option<&str> {
        let mut urls = self.flags.value("listen-client-urls")?.split(',');
        urls.find(|url| url.contains("//127.0.0.1")).or_else(|| self.first_of("advertise-client-urls"))
    }

    /// `etcdpeerN`, the name of this member's peer certificate and key.
    pub fn peer_name(&self) -> &str {
        let file = self.flags.value("peer-cert-file").map(Path::new);
        file.and_then(|file| file.file_stem()?.to_str()).unwrap_or("etcdpeer0")
    }

    /// Its place among the masters, which only its peer certificate's name tells.
    pub fn index(&self) -> Option<usize> {
        self.peer_name().strip_prefix("etcdpeer")?.parse().ok()
    }

    fn first_of(&self, flag: &str) -> Option<&str> {
        self.flags.value(flag)?.split(',').next()
    }
}
