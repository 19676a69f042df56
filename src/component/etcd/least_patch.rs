//! Upstream's rule on the patch level that every member must have before any moves to the next minor version.
//!
//! From an older 3.5, members that were removed long ago can come back and stop the cluster.

use std::path::PathBuf;

use async_trait::async_trait;

use super::etcdctl::Access;
use super::member::PEER_TIMEOUT;
use super::upgrade::data_version;
use crate::engine::context::Context;
use crate::error::{Error, Result};
use crate::resource::command::program_version;
use crate::resource::wait::Probe;
use crate::spec::Version;

/// The least release from which the next minor version may be reached.
const LEAST: [&str; 2] = ["3.5.32", "3.6.11"];

/// The least release of the minor version before `wanted`, if upstream names one.
pub fn before(wanted: &Version) -> Option<Version> {
    LEAST
        .into_iter()
        .filter_map(Version::first_in)
        .find(|least| (least.major, least.minor + 1) == (wanted.major, wanted.minor))
}

/// A probe that fails if the move to `wanted` would start from too old a release.
pub struct PatchIsRecent {
    pub wanted: Version,
    pub database: PathBuf,
    pub access: Access,
}

impl PatchIsRecent {
    /// Each member with its release, which only a running one tells. The data knows the minor version alone.
    async fn releases(&self, cx: &Context) -> Result<Vec<(String, Option<Version>)>> {
        let endpoint = &self.access.endpoint;
        let Ok(members) = endpoint.connect_for(PEER_TIMEOUT)?.members().await else {
            // The binary of a machine that has never run this data says nothing of it.
            let has_run = crate::facts::is_provisioned(&cx.root);
            let installed = program_version(&cx.system, self.access.directory.join("etcd")).await;
            return Ok(vec![("this member".into(), installed.filter(|_| has_run))]);
        };
        let answers = endpoint.ask_each(&members, PEER_TIMEOUT).await;
        let releases = answers.into_iter().map(|status| Version::first_in(&status?.version));
        Ok(members.iter().map(|member| member.title().to_owned()).zip(releases).collect())
    }
}

#[async_trait]
impl Probe for PatchIsRecent {
    async fn look(&self, cx: &Context) -> Result<()> {
        let Some(least) = before(&self.wanted) else { return Ok(()) };
        if data_version(&cx.root, &self.database).is_none_or(|data| data.minor != least.minor) {
            return Ok(());
        }
        require_all(&self.wanted, &least, &self.releases(cx).await?)
    }
}

fn require_all(wanted: &Version, least: &Version, releases: &[(String, Option<Version>)]) -> Result<()> {
    let mut behind = Vec::new();
    for (member, release) in releases {
        match release {
            Some(release) if release.numbers() >= least.numbers() => {}
            Some(release) => behind.push(format!("{member} has {release}")),
            None => behind.push(format!("the version of {member} could not be determined")),
        }
    }
    if behind.is_empty() {
        return Ok(());
    }
    Err(Error::new(format!(
        "etcd {wanted} needs every member at {least} or later first, but {}",
        behind.join(", and ")
    ))
    .remedy(format!(
        "Apply `--set etcd.version={least}`, or a later patch, on each master. All members must be running."
    )))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::testing::{access, database};
    use crate::engine::fixture::Fixture;
    use crate::facts::PROVISIONED_MARKER;
    use crate::spec::paths;

    fn version(text: &str) -> Version {
        Version::first_in(text).unwrap()
    }

    #[test]
    fn only_the_moves_to_3_6_and_3_7_have_a_rule() {
        let least = ["3.5.1", "3.6.5", "3.7.1"].map(|wanted| before(&version(wanted)));
        assert_eq!(least, [None, Some(version("3.5.32")), Some(version("3.6.11"))]);
    }

    #[test]
    fn every_member_must_be_known_to_be_recent_or_to_have_moved_already() {
        let check = |other: &str| {
            let releases = [("m0".into(), Version::first_in("3.5.32")), ("m1".into(), Version::first_in(other))];
            require_all(&version("3.6.5"), &version("3.5.32"), &releases).map_err(|error| error.cause)
        };
        assert!(check("3.5.33").is_ok() && check("3.6.5").is_ok());
        assert!(check("3.5.31").unwrap_err().ends_with("but m1 has 3.5.31"));
        assert!(check("").unwrap_err().ends_with("the version of m1 could not be determined"));
    }

    #[tokio::test]
    async fn a_stopped_member_is_judged_by_its_binary_and_data_that_has_moved_is_not_judged() {
        let look = async |data: &str, installed: &str| {
            let machine = Fixture::new();
            machine.write(PROVISIONED_MARKER, "");
            machine.write(paths::key("kubeletserver"), "");
            machine.write("/db", database(data, &[]));
            machine.programs.prints("/bin/etcd --version", installed);
            let probe = PatchIsRecent { wanted: version("3.6.5"), database: "/db".into(), access: access() };
            probe.look(&machine.cx).await.is_ok()
        };
        assert!(!look("3.5.0", "3.5.24").await);
        assert!(look("3.5.0", "3.5.32").await && look("3.6.0", "3.5.24").await);
    }
}
