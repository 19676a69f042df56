//! The snapshot of etcd that a master takes before its version of Kubernetes changes.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::component::etcd::etcdctl::Access;
use crate::component::etcd::upgrade::{path_before, take_snapshot};
use crate::engine::context::Context;
use crate::engine::options::Direction;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::resource::artifact::Progress;
use crate::resource::command::program_version;
use crate::spec::Version;
use crate::sys::store::backups;

/// What follows `before-` in the name of such a snapshot.
pub const KIND: &str = "kubernetes-";

/// A snapshot, if the run installs another version than the kubelet's.
pub struct Snapshot {
    pub kubernetes: Progress,
    /// The kubelet's binary.
    pub kubelet: PathBuf,
    pub wanted: Version,
    /// The local member's database, unless etcd runs elsewhere.
    pub database: Option<PathBuf>,
    pub access: Access,
}

impl Snapshot {
    /// It has the run's time in its name, so that a second try does not replace what the first one saved.
    fn path(&self, cx: &Context) -> PathBuf {
        path_before(&format!("{KIND}{}-{}", self.wanted.release(), backups::name(cx.shared.options.started)))
    }

    async fn changes_version(&self, cx: &Context) -> bool {
        // The run that began an upgrade has taken it, and by now the new version may have written to etcd.
        if !self.kubernetes.is_due()
            || self.kubernetes.was_begun(&cx.root)
            || cx.shared.options.direction == Direction::Undo
        {
            return false;
        }
        let installed = program_version(&cx.system, &self.kubelet).await;
        installed.is_some_and(|installed| installed.numbers() != self.wanted.numbers())
    }
}

#[async_trait]
impl Resource for Snapshot {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if !self.changes_version(cx).await {
            return Ok(Status::Current);
        }
        let Some(database) = &self.database else {
            cx.reporter.warn("etcd is external, so no snapshot is taken before the Kubernetes version changes");
            return Ok(Status::Current);
        };
        Ok(Status::current_if(
            !cx.root.exists(database),
            ChangeKind::Prepare,
            format!("save {}", self.path(cx).display()),
        ))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Some(database) = &self.database else { return Ok(()) };
        take_snapshot(cx, &self.access, database, &self.path(cx)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::client::Endpoint;
    use crate::engine::fixture::Fixture;
    use crate::engine::options::RunOptions;
    use crate::fetch::http::HttpConfig;
    use crate::resource::artifact::testing::due_artifact;

    async fn is_taken(direction: Direction, wanted: &str) -> bool {
        let machine = Fixture::with_options(RunOptions { direction, ..RunOptions::default() });
        machine.programs.prints("/bin/kubelet --version", "Kubernetes v1.33.4\n");
        machine.write("/db", "data");
        let endpoint = Endpoint { url: String::new(), tls: HttpConfig::default() };
        let step = Snapshot {
            kubernetes: due_artifact(&machine).await,
            kubelet: "/bin/kubelet".into(),
            wanted: wanted.to_owned().try_into().unwrap(),
            database: Some("/db".into()),
            access: Access { endpoint, directory: "/bin".into(), tls_files: None },
        };
        machine.pending(&step).await.is_some()
    }

    #[tokio::test]
    async fn any_other_version_gets_one_except_in_an_undo() {
        assert!(is_taken(Direction::Forward, "1.34.3").await);
        assert!(is_taken(Direction::Forward, "1.33.5").await);
        assert!(is_taken(Direction::Rollback, "1.32.3").await);
        assert!(!is_taken(Direction::Forward, "1.33.4").await);
        assert!(!is_taken(Direction::Undo, "1.32.3").await);
    }
}
