//! [`Spec`]: what a node should be, whichever input said so. `docs/reference/settings.md` lists the fields.
//!
//! A spec is saved as it was given. [`defaults`] completes it, [`validate`] checks it, and [`node`] resolves it into
//! the form that components read. Nothing here reads or writes the machine.

mod capabilities;
pub mod catalogue;
pub mod defaults;
pub mod document;
pub mod etcd;
pub mod firewall;
pub mod flag_paths;
pub mod gce;
pub mod kubeconfig;
pub mod machine;
pub mod manifest;
pub mod node;
pub mod paths;
mod problems;
pub mod runtime_file;
pub mod schema;
pub mod sensitivity;
mod settings;
#[cfg(test)]
pub mod testing;
pub mod validate;
pub mod yaml;

pub use self::capabilities::{Capabilities, Capability};
pub use self::etcd::settings::{Bootstrap, Etcd};
pub use self::problems::{FormatError, Problem, ProblemKind, Problems, suggestion, unknown_name};
pub use self::settings::azure::{Azure, ClientCertificate};
pub use self::settings::cluster::{
    Client, Cluster, ControlPlane, ImageBase, KubeletCertificates, Master, Pki, StaticToken, token_parts,
};
pub use self::settings::edition::Edition;
pub use self::settings::files::{Content, FileSpec, Mode, Owner};
pub use self::settings::hooks::{Hook, OnFailure, When};
pub use self::settings::kubelet::Kubelet;
pub use self::settings::machine::{System, UnitSpec};
pub use self::settings::network::{
    AzureCniMode, Cidrs, KubeProxy, Network, NetworkPlugin, NetworkPolicy, Proxy, ProxyMode, SearchDomain,
};
pub use self::settings::root::{Addon, Manifests, Role, Spec, WaitFor};
pub use self::settings::scalars::{Pairs, Span, Version};
pub use self::settings::software::{Artifacts, CgroupDriver, Packages, Runtime, RuntimeName, RuntimeSource, Source};
pub use self::settings::storage::{Disk, DiskAddress, Mount};
pub use self::settings::timers::Timers;
