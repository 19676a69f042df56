//! The note that the member's data is being replaced, from which the next run finishes work that was cut short.

use std::path::PathBuf;
use std::time::SystemTime;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::static_pod::checks::held_manifest;
use super::unit::ETCD_MONITOR;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Outcome};
use crate::component::control_plane::pods;
use crate::component::kubelet::unit::KUBELET;
use crate::error::{ErrorKind, Result};
use crate::sys::root::Root;
use crate::sys::store::state;

/// What is left to do of an `etcd restore` or `etcd replace-member`. This is a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outage {
    /// The work on the data, until the member has the data that it is to run on.
    pub work: Option<Work>,
    /// What runs may have cached a history that etcd no longer has.
    pub owes_restarts: bool,
}

/// The replacement of the member's data.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub source: Source,
    /// The client URLs of members that the config may not list.
    pub peers: Vec<String>,
    /// Where the old data goes. Once it is there, the only way is forward.
    pub old_data: PathBuf,
    /// When the member was stopped for this, if it has been.
    pub stopped: Option<SystemTime>,
    /// Nothing but moving directories, or joining the other members, is left.
    pub is_prepared: bool,
    /// The member had data when the work was prepared. If not, any that it has is the new data.
    pub had_data: bool,
}

/// Where the new data comes from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    /// The snapshot at this path, which has this SHA-256.
    Snapshot { path: PathBuf, digest: String },
    /// The other members.
    Cluster,
}

impl Source {
    /// The command that takes data from it.
    pub fn command(&self) -> &'static str {
        match self {
            Self::Snapshot { .. } => "nodeboot etcd restore",
            Self::Cluster => "nodeboot etcd replace-member",
        }
    }
}

/// The units and static pods that start afresh when etcd has other data.
pub fn restarts() -> impl Iterator<Item = String> {
    pods::control_plane().into_iter().chain([KUBELET, ETCD_MONITOR]).map(String::from)
}

impl Outage {
    /// Its name in the state directory.
    pub const FILE: &str = "etcd-outage.json";
    /// An outage in which the member has its new data.
    pub const RESTARTS_ONLY: Self = Self { work: None, owes_restarts: true };

    /// The outage that has not ended, if there is one. A damaged note is taken to say that restarts are owed.
    pub fn load(root: &Root) -> Result<Option<Self>> {
        match state::load(root, Self::FILE) {
            Err(error) if error.kind == ErrorKind::Damaged => Ok(Some(Self::RESTARTS_ONLY)),
            loaded => loaded,
        }
    }

    /// Stores the note, or removes it if nothing is left to do.
    pub fn save(&self, root: &Root) -> Result<()> {
        if self.work.is_none() && !self.owes_restarts {
            return root.remove(&state::path(Self::FILE));
        }
        state::save(root, Self::FILE, self)
    }

    /// Notes that all has been restarted. That counts only once the member has its new data.
    pub fn note_restarted(root: &Root) -> Result<()> {
        match Self::load(root)? {
            Some(Self { work: None, .. }) => Self::default().save(root),
            _ => Ok(()),
        }
    }
}

/// Check `etcd.outage`: An interrupted `etcd restore` or `replace-member`, or an etcd manifest that has been moved
/// aside.
///
/// Everything may answer, and yet serve what etcd no longer has.
pub struct UnfinishedOutage;

#[async_trait]
impl Check for UnfinishedOutage {
    fn id(&self) -> &'static str {
        "etcd.outage"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let outage = Outage::load(&cx.root)?;
        if outage.as_ref().is_none_or(|outage| outage.work.is_none())
            && let Some(finding) = held_manifest(cx)
        {
            return Ok(vec![finding]);
        }
        let Some(outage) = outage else { return Ok(Vec::new()) };
        let problem = match outage.work {
            Some(work) => format!("`{}` has not finished", work.source.command()),
            None => "a restore or member replacement has not finished: the control plane and the kubelet must restart"
                .into(),
        };
        // It is the cause of whatever else is wrong with the data's directory or the services.
        Ok(vec![Finding::fault(Layer::Disks, "etcd's data", problem).cure(Cure::FollowConfig)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::TestNode;

    #[tokio::test]
    async fn an_outage_is_a_fault_until_its_work_is_done_and_all_has_restarted_after_that() {
        let machine = TestNode::unknown();
        let root = &machine.cx.root;
        let old_data = PathBuf::from("/old");
        let work = Work {
            source: Source::Cluster,
            peers: Vec::new(),
            old_data,
            stopped: None,
            is_prepared: true,
            had_data: true,
        };
        Outage { work: Some(work), owes_restarts: true }.save(root).unwrap();
        Outage::note_restarted(root).unwrap();
        assert!(machine.findings(UnfinishedOutage).await[0].problem.contains("replace-member"));

        Outage::RESTARTS_ONLY.save(root).unwrap();
        assert!(machine.findings(UnfinishedOutage).await[0].is_fault());
        Outage::note_restarted(root).unwrap();
        assert!(machine.findings(UnfinishedOutage).await.is_empty());
    }
}
