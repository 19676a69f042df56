//! How the local member is stopped, started and told to join, and how etcd's tools are run.
//!
//! That is all that differs between a member of nodeboot's and one of kubeadm's.

use std::path::Path;

use super::access::HAS_HAD_DATA_TEXT;
use super::client::Member;
use super::etcdctl::Access;
use super::joining::drop_in;
use super::static_pod::control::{EtcdPod, PodWatchdog};
use super::static_pod::{manifest, tools};
use super::unit::{self, ETCD};
use super::upgrade::require_fit;
use crate::component::proof::watchdog::Watchdog;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::resource::command::program_version;
use crate::retry::reporter::Reporter;
use crate::spec::node::{EtcdMember, Node};
use crate::spec::{Pairs, Version, paths};
use crate::sys::accounts;
use crate::sys::root::{Attributes, Root};
use crate::sys::system::System;

/// What runs the local member.
#[derive(Clone)]
pub enum Runner {
    /// systemd, from programs on the host.
    Unit(Box<Access>),
    /// The kubelet, from an image.
    Pod(EtcdPod),
}

/// A watch that ends a wait for a member which keeps exiting.
pub enum MemberWatchdog {
    Unit(Watchdog),
    Pod(PodWatchdog),
}

impl MemberWatchdog {
    /// A watch on this node's member, which begins now.
    pub fn of(node: &Node) -> Self {
        match EtcdPod::of(node) {
            Some(pod) => Self::Pod(PodWatchdog::new(pod)),
            None => Self::Unit(Watchdog::new(ETCD, ExitCode::EtcdStart)),
        }
    }

    /// Passes `result` on, unless it is a failure that the member's state shows to be lasting.
    pub async fn screen<T>(&self, root: &Root, system: &System, result: Result<T>) -> Result<T> {
        match self {
            Self::Unit(watchdog) => watchdog.screen(system, result).await,
            Self::Pod(watchdog) => watchdog.screen(root, system, result).await,
        }
    }
}

/// How an operator stops a static pod's member so that `replace-member` still finds its manifest.
pub fn stopping_a_pod() -> String {
    format!("rename {} to .etcd.yaml", manifest::PATH)
}

impl Runner {
    /// How an operator stops the member of another master like this one.
    pub fn how_to_stop(&self) -> String {
        match self {
            Self::Unit(_) => "systemctl stop etcd".into(),
            Self::Pod(_) => stopping_a_pod(),
        }
    }

    /// Fails if its etcd is known not to read data of this version.
    pub async fn require_fit(&self, root: &Root, system: &System, data: Option<&Version>) -> Result<()> {
        match self {
            Self::Unit(access) => match program_version(system, access.directory.join("etcd")).await {
                Some(installed) => require_fit(&installed, data),
                None => Ok(()),
            },
            Self::Pod(pod) => match tools::tagged_version(&pod.manifest(root)?.image) {
                Some(tagged) => require_fit(&tagged, data).map_err(|error| error.remedy(tools::OTHER_VERSION)),
                None => Ok(()),
            },
        }
    }

    /// Whether the member runs.
    pub async fn is_running(&self, root: &Root, system: &System) -> Result<bool> {
        match self {
            Self::Unit(_) => Ok(system.systemd.show(ETCD).await?.is_active()),
            Self::Pod(pod) => pod.is_running(root, system).await,
        }
    }

    /// Stops the member.
    pub async fn stop(&self, root: &Root, system: &System, member: &EtcdMember) -> Result<()> {
        let Self::Pod(pod) = self else { return unit::stop(system).await };
        pod.stop(root, system).await?;
        if root.is_locked(member.database()) {
            let cause = format!("etcd's pod is stopped, but a process still has {} open", member.database().display());
            return Err(Error::new(cause).code(ExitCode::UnitStop).remedy("Stop that process, and run this again."));
        }
        Ok(())
    }

    /// Starts it again on the data that it had.
    pub async fn start_again(&self, root: &Root, system: &System) -> Result<()> {
        match self {
            Self::Unit(_) => unit::start_again(system).await,
            Self::Pod(pod) => pod.start_again(root, system).await,
        }
    }

    /// Makes the data directory of a stopped member. No start that we do not make ourselves founds a cluster in it.
    pub fn prepare_data_directory(&self, root: &Root, member: &EtcdMember) -> Result<()> {
        let owner = match self {
            Self::Unit(_) => {
                note_data(root)?;
                Some(accounts::ids(root, "etcd", None)?)
            }
            Self::Pod(_) if root.exists(&member.data_directory) => return Ok(()),
            Self::Pod(_) => None,
        };
        root.make_directory(&member.data_directory, Attributes { mode: 0o700, owner })
    }

    /// Makes `directory` from a snapshot, as the data of a cluster with these flags.
    pub async fn unpack(
        &self,
        root: &Root,
        system: &System,
        snapshot: &Path,
        directory: &Path,
        flags: &Pairs,
        reporter: &Reporter,
    ) -> Result<()> {
        match self {
            Self::Unit(access) => access.restore(system, snapshot, directory, flags, reporter).await,
            Self::Pod(pod) => tools::restore(pod, root, system, snapshot, directory, flags, reporter).await,
        }
    }

    /// Starts `own` as one of `members`, unless it runs, and returns the watch on it. With none, its data lists them.
    pub async fn start_joining(
        &self,
        root: &Root,
        system: &System,
        own: &EtcdMember,
        members: &[Member],
    ) -> Result<MemberWatchdog> {
        let Self::Pod(pod) = self else {
            drop_in::write(root, system, own, members).await?;
            if !system.systemd.show(ETCD).await?.is_active() {
                system.systemd.restart(ETCD).await?;
            }
            return Ok(MemberWatchdog::Unit(Watchdog::new(ETCD, ExitCode::EtcdStart)));
        };
        let watchdog = PodWatchdog::new(pod.clone());
        if members.is_empty() {
            pod.go_on(root, system).await?;
        } else {
            pod.start_with(root, system, &drop_in::cluster_flags(own, members)).await?;
        }
        Ok(MemberWatchdog::Pod(watchdog))
    }

    /// Makes any restart that the end of joining takes, and says whether there was one. A learner's costs no quorum.
    pub async fn restart_as_usual(&self, root: &Root, system: &System) -> Result<bool> {
        match self {
            Self::Pod(pod) if manifest::is_joining(root) => pod.restart(root, system).await.map(|()| true),
            _ => Ok(false),
        }
    }

    /// Takes away what was there for joining, once the member has its vote.
    pub async fn end_joining(&self, root: &Root, system: &System) -> Result<()> {
        match self {
            Self::Unit(_) => {
                note_data(root)?;
                drop_in::remove(root, system).await
            }
            Self::Pod(_) => Ok(()),
        }
    }
}

/// From now on the unit does not start on an empty disk.
fn note_data(root: &Root) -> Result<()> {
    root.write(paths::ETCD_HAS_HAD_DATA.as_ref(), Attributes::mode(0o644), HAS_HAD_DATA_TEXT.as_bytes())
}
