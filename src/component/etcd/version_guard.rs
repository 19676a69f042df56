//! The refusal of an etcd that cannot read this member's data. The data is never rolled back to suit a version.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::etcdctl::snapshot_path;
use super::upgrade::{data_version, require_fit};
use crate::engine::context::Context;
use crate::engine::options::Direction;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::resource::command::program_version;
use crate::resource::wait::Probe;
use crate::spec::Version;
use crate::sys::root::Root;

/// Fails unless the `wanted` etcd can read `database`. If it is too old, the error names the snapshot that it can read.
pub fn require_readable(root: &Root, database: &Path, wanted: &Version) -> Result<()> {
    let Some(data) = data_version(root, database) else { return Ok(()) };
    let Err(mut error) = require_fit(wanted, Some(&data)) else { return Ok(()) };
    if !wanted.is_at_least(data.major, data.minor) {
        let Version { major, minor, .. } = data;
        let stay = format!("To keep the data, set etcd.version to a {major}.{minor} release.");
        error = match last_snapshot_for(root, wanted) {
            Some(snapshot) => {
                error.cause += &format!("; the last snapshot that it can read is {}", snapshot.display());
                error.remedy(format!(
                    "{stay} To downgrade and lose every write since that snapshot: stop etcd, move its `member` \
                     directory aside, run `nodeboot apply --only artifacts --set etcd.version={wanted}`, and then \
                     `nodeboot etcd restore` with that snapshot."
                ))
            }
            None => error.remedy(format!("{stay} This node has no snapshot that {wanted} can read.")),
        };
    }
    Err(error.code(ExitCode::EtcdConfig))
}

fn last_snapshot_for(root: &Root, etcd: &Version) -> Option<PathBuf> {
    let mut snapshots = root.list(snapshot_path("any").parent()?);
    snapshots.retain(|snapshot| data_version(root, snapshot).is_some_and(|data| etcd.can_follow(&data)));
    snapshots.into_iter().max_by_key(|snapshot| root.join(snapshot).metadata().and_then(|file| file.modified()).ok())
}

/// A probe that fails if the etcd of this run could not read the member's data.
pub struct VersionFits {
    pub database: PathBuf,
    /// The version that the input names. With none, the installed binary stays.
    pub named: Option<Version>,
    pub binary: PathBuf,
}

#[async_trait]
impl Probe for VersionFits {
    async fn look(&self, cx: &Context) -> Result<()> {
        let wanted = match &self.named {
            // An undo has put the earlier binary back by now.
            None if cx.shared.options.direction == Direction::Undo => program_version(&cx.system, &self.binary).await,
            named => named.clone(),
        };
        match wanted {
            Some(wanted) => require_readable(&cx.root, &self.database, &wanted),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::testing::database;
    use crate::engine::fixture::Fixture;
    use crate::engine::options::RunOptions;

    const DATABASE: &str = "/data/member/snap/db";

    fn with_data_of_3_4(direction: Direction) -> Fixture {
        let machine = Fixture::with_options(RunOptions { direction, ..RunOptions::default() });
        machine.write(DATABASE, database("3.4.0", &[]));
        machine
    }

    async fn guard(machine: &Fixture, named: Option<&str>) -> Result<()> {
        let named = named.map(|version| version.to_owned().try_into().unwrap());
        VersionFits { database: DATABASE.into(), named, binary: "/bin/etcd".into() }.look(&machine.cx).await
    }

    #[tokio::test]
    async fn in_every_direction_only_the_datas_minor_and_the_next_are_allowed() {
        for direction in [Direction::Forward, Direction::Rollback, Direction::Undo] {
            let machine = with_data_of_3_4(direction);
            for (wanted, fits) in [("3.4.1", true), ("3.5.21", true), ("3.6.4", false), ("3.3.25", false)] {
                assert_eq!(guard(&machine, Some(wanted)).await.is_ok(), fits, "{wanted} {direction:?}");
            }
        }
    }

    #[tokio::test]
    async fn an_etcd_that_is_too_old_is_told_of_the_snapshot_that_it_can_read() {
        let machine = with_data_of_3_4(Direction::Rollback);
        machine.write(snapshot_path("before-3.4.23"), database("3.3.0", &[]));
        machine.write(snapshot_path("later"), database("3.4.0", &[]));
        let error = guard(&machine, Some("3.3.25")).await.unwrap_err();
        assert!(error.cause.ends_with("before-3.4.23.db"), "{error}");
    }

    #[tokio::test]
    async fn an_undo_to_a_config_that_names_no_version_goes_by_the_binary() {
        let machine = with_data_of_3_4(Direction::Undo);
        machine.programs.prints("/bin/etcd --version", "etcd Version: 3.3.25\n");
        assert_eq!(guard(&machine, None).await.unwrap_err().code, Some(ExitCode::EtcdConfig));
    }
}
