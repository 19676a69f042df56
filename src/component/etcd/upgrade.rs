//! The local etcd member's version, and the snapshot before it changes.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::data;
use super::etcdctl::{Access, snapshot_path};
use super::unit::ETCD;
use crate::engine::context::Context;
use crate::engine::options::Direction;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result, ResultExt};
use crate::resource::command::program_version;
use crate::spec::Version;
use crate::sys::root::{Attributes, Root};

/// The version that the members had agreed on when `database` was written, if it can be read.
///
/// A new cluster writes 3.0 until its leader has heard from every member, so that stands for no agreement.
pub fn data_version(root: &Root, database: &Path) -> Option<Version> {
    data::cluster_version(&root.join(database)).filter(|version| version != "3.0.0")?.try_into().ok()
}

/// Fails unless the `wanted` etcd can read this data. It reads that of its own minor version and of the one before.
pub fn require_fit(wanted: &Version, data: Option<&Version>) -> Result<()> {
    let Some(data) = data else { return Ok(()) };
    if wanted.can_follow(data) {
        return Ok(());
    }
    let Version { major, minor, .. } = data;
    Err(Error::new(format!("etcd {wanted} cannot take over the data of {major}.{minor}"))
        .remedy(format!("Set etcd.version to a {major}.{minor} or {major}.{} release.", minor + 1)))
}

/// A snapshot, before another version of etcd is started on the data.
pub struct Upgrade {
    pub binary: PathBuf,
    pub database: PathBuf,
    /// The directory of the write-ahead log.
    pub log: PathBuf,
    pub access: Access,
}

impl Upgrade {
    /// etcd 3 makes its database before its log. It would start on a log alone, and show Kubernetes no objects.
    fn require_database(&self, root: &Root) -> Result<()> {
        if root.list(&self.log).is_empty() || root.exists(&self.database) {
            return Ok(());
        }
        let cause = format!("{} is missing: the data is etcd 2's, or is damaged", self.database.display());
        Err(Error::new(cause).remedy(
            "If the data is from etcd 2, migrate it first. Otherwise use `nodeboot etcd replace-member` or \
             `nodeboot etcd restore`.",
        ))
    }

    /// Whether the member runs, and was started from the binary that is installed now.
    async fn runs_installed_binary(&self, cx: &Context) -> Result<bool> {
        let unit = cx.unit(ETCD).await?;
        let binary = std::slice::from_ref(&self.binary);
        Ok(unit.is_active() && unit.started.is_some_and(|started| cx.newer_input(binary, started).is_none()))
    }
}

/// Whether starting the `installed` etcd changes the version. The data knows only the minor one, and a running
/// member the whole release.
fn changes_version(installed: &Version, data: &Version, running: Option<&str>) -> bool {
    match running {
        Some(release) => release != installed.release(),
        None => installed.minor != data.minor,
    }
}

#[async_trait]
impl Resource for Upgrade {
    async fn check(&self, cx: &Context) -> Result<Status> {
        self.require_database(&cx.root)?;
        if self.runs_installed_binary(cx).await? {
            return Ok(Status::Current);
        }
        let Some(data) = data_version(&cx.root, &self.database) else { return Ok(Status::Current) };
        let Some(installed) = program_version(&cx.system, &self.binary).await else { return Ok(Status::Current) };
        require_fit(&installed, Some(&data))?;
        if cx.shared.options.direction == Direction::Undo {
            return Ok(Status::Current);
        }
        let running = self.access.endpoint.connect()?.status().await.ok().map(|status| status.version);
        let is_due = changes_version(&installed, &data, running.as_deref());
        Ok(Status::current_if(
            !is_due,
            ChangeKind::Other,
            format!("save {}", path_before(&installed.release()).display()),
        ))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        // The version only names the file, and the snapshot matters more than its name.
        let release = program_version(&cx.system, &self.binary).await.map(|version| version.release());
        take_snapshot(cx, &self.access, &self.database, &path_before(&release.unwrap_or_default())).await
    }
}

/// Where the snapshot from before an upgrade to `release` is kept.
pub fn path_before(release: &str) -> PathBuf {
    snapshot_path(&format!("before-{release}"))
}

/// Saves the member's data at `path`, whether it runs or not.
pub async fn take_snapshot(cx: &Context, access: &Access, database: &Path, path: &Path) -> Result<()> {
    if access.endpoint.connect()?.status().await.is_ok() {
        return access.save_snapshot(&cx.system, &cx.root, path).await;
    }
    // With no member to ask, the database itself is at rest.
    let mut database = std::fs::File::open(cx.root.join(database)).with_context(|| "cannot open etcd's database")?;
    let mut staged = cx.root.stage(path, Attributes::mode(0o600))?;
    cx.write(|| staged.copy(&mut database).and_then(|()| staged.commit())).await
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::component::etcd::client::Endpoint;
    use crate::engine::fixture::Fixture;
    use crate::engine::options::RunOptions;
    use crate::fetch::http::HttpConfig;

    const BINARY: &str = "/opt/etcd/etcd";
    const DATABASE: &str = "/data/member/snap/db";

    fn version(text: &str) -> Version {
        text.to_owned().try_into().unwrap()
    }

    /// A bbolt leaf page with one entry.
    fn leaf(key: &[u8], value: &[u8]) -> Vec<u8> {
        let header = [0, 0, 0x0001_0002, 0];
        let element = [0, 16, key.len() as u32, value.len() as u32];
        let fields = header.into_iter().chain(element).flat_map(u32::to_le_bytes);
        [&fields.collect::<Vec<_>>(), key, value].concat()
    }

    /// A machine with the smallest database that records the cluster version 3.4.0.
    fn member_with_data_of_3_4() -> Fixture {
        const PAGE: usize = 512;
        let mut file = vec![0; 3 * PAGE];
        for (offset, field) in [(16, 0xED0C_DAED), (24, PAGE as u32), (32, 2)] {
            file[offset..offset + 4].copy_from_slice(&field.to_le_bytes());
        }
        let inline_bucket = [vec![0; 16], leaf(b"clusterVersion", b"3.4.0")].concat();
        let root = leaf(b"cluster", &inline_bucket);
        file[2 * PAGE..][..root.len()].copy_from_slice(&root);
        let machine = Fixture::new();
        machine.write(DATABASE, file);
        machine
    }

    /// Checks and applies the step, with this etcd installed and a member that never answers.
    async fn upgrade_to(machine: &Fixture, installed: &str) -> Result<Option<ChangeKind>> {
        machine.programs.prints(&format!("{BINARY} --version"), &format!("etcd Version: {installed}\n"));
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Endpoint { url: format!("http://{}", silent.local_addr().unwrap()), tls: HttpConfig::default() };
        let access = Access { endpoint, directory: "/opt/etcd".into(), tls_files: None };
        let step = Upgrade { binary: BINARY.into(), database: DATABASE.into(), log: "/data/member/wal".into(), access };
        machine.converge(&step).await
    }

    #[tokio::test(start_paused = true)]
    async fn the_same_minor_version_starts_without_a_snapshot() {
        assert_eq!(upgrade_to(&member_with_data_of_3_4(), "3.4.27").await.unwrap(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn the_next_minor_version_starts_after_a_copy_of_the_database() {
        let machine = member_with_data_of_3_4();
        assert_eq!(upgrade_to(&machine, "3.5.21").await.unwrap(), Some(ChangeKind::Other));
        let copy = machine.cx.root.read(&snapshot_path("before-3.5.21")).unwrap();
        assert_eq!(copy, machine.cx.root.read(DATABASE.as_ref()).unwrap());
    }

    #[tokio::test(start_paused = true)]
    async fn an_undo_takes_no_snapshot() {
        let mut machine = member_with_data_of_3_4();
        machine.next_run(RunOptions { direction: Direction::Undo, ..RunOptions::default() });
        assert_eq!(upgrade_to(&machine, "3.5.21").await.unwrap(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn skipping_a_minor_version_is_refused_with_the_versions_that_would_do() {
        let error = upgrade_to(&member_with_data_of_3_4(), "3.6.4").await.unwrap_err();
        assert!(error.remedy.unwrap().contains("3.4 or 3.5"));
    }

    #[tokio::test(start_paused = true)]
    async fn an_earlier_minor_version_is_refused() {
        let error = upgrade_to(&member_with_data_of_3_4(), "3.3.25").await.unwrap_err();
        assert!(error.cause.contains("3.3.25") && !error.is_transient(), "{error}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_member_that_already_runs_its_binary_is_not_questioned() {
        let machine = member_with_data_of_3_4();
        machine.systemd.add_running(ETCD);
        assert_eq!(upgrade_to(&machine, "3.6.4").await.unwrap(), None);
        assert!(machine.programs.calls().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_log_without_a_database_is_refused_but_no_data_at_all_is_not() {
        let machine = Fixture::new();
        assert_eq!(upgrade_to(&machine, "3.5.21").await.unwrap(), None);
        machine.write("/data/member/wal/0.wal", "");
        assert!(upgrade_to(&machine, "3.5.21").await.unwrap_err().cause.contains(DATABASE));
    }

    #[test]
    fn under_a_running_member_even_a_new_patch_gets_a_snapshot() {
        assert!(changes_version(&version("3.5.21"), &version("3.5.0"), Some("3.5.9")));
        // The data keeps the old version until every member has the new one.
        assert!(!changes_version(&version("3.5.21"), &version("3.4.0"), Some("3.5.21")));
    }

    #[test]
    fn the_version_that_a_new_cluster_starts_with_is_not_that_of_its_data() {
        let directory = tempfile::tempdir().unwrap();
        for (written, is_agreed) in [("3.0.0", false), ("3.3.0", true)] {
            std::fs::write(directory.path().join("db"), crate::component::etcd::testing::database(written, &[]))
                .unwrap();
            assert_eq!(data_version(&Root::new(directory.path()), Path::new("/db")).is_some(), is_agreed);
        }
    }
}
