//! The guards of Kubernetes' version.
//!
//! An API server reads the data of its own minor version and of the one before, and no kubelet may be newer than it.

use std::path::PathBuf;

use async_trait::async_trait;

use super::installed::{self, Container, PodChange};
use crate::engine::context::Context;
use crate::engine::options::Direction;
use crate::error::{Error, Result};
use crate::facts;
use crate::order::phase::{Phase, Selection};
use crate::resource::wait::Probe;
use crate::spec::{Version, catalogue, paths};
use crate::sys::root::Root;

const INSIST: &str = "override this check with --set kubernetes.allowAnyVersion=true";

/// A probe that fails if a master would skip a minor version, go back, or get a kubelet newer than its API server.
pub struct MasterSkew {
    /// The kubelet's binary. It is replaced only once a release is verified, so it tells which one has run here.
    pub kubelet: PathBuf,
    pub wanted: Version,
    pub api_server: PodChange,
    /// The phase that writes the API server's manifest.
    pub manifest_phase: Phase,
    /// The write-ahead log of the master's own member.
    pub log: Option<PathBuf>,
    pub is_maintenance: bool,
}

/// The release that an image's tag names. A tag such as `latest` or `v2.0.0` is some build's own, and tells nothing.
fn release_of(container: Option<Container>) -> Option<Version> {
    let image = container?.image;
    let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
    let version = Version::first_in(tag)?;
    (version.major == 1 && catalogue::MINORS.contains(&version.minor)).then_some(version)
}

/// Whether `one` is of an earlier minor version than `other`.
pub(super) fn is_older(one: &Version, other: &Version) -> bool {
    !one.is_at_least(other.major, other.minor)
}

fn can_move(from: &Version, to: &Version, may_go_back: bool) -> bool {
    to.can_follow(from) || (may_go_back && from.can_follow(to))
}

/// Fails if `what` cannot move between the two versions.
fn require_move(what: &str, from: &Version, to: &Version, may_go_back: bool) -> Result<()> {
    if can_move(from, to, may_go_back) {
        return Ok(());
    }
    let way = if is_older(from, to) {
        "Upgrade one minor version at a time"
    } else if may_go_back {
        "Downgrade one minor version at a time"
    } else {
        "If the input is out of date, correct its version. To downgrade by one minor version, use `nodeboot rollback`"
    };
    Err(Error::input(format!("{what} runs {from}, but the input specifies {to}"))
        .remedy(format!("{way}, or {INSIST}.")))
}

impl MasterSkew {
    /// Whether what is installed has been at work. An image's binaries have not, and those that a reset left have.
    fn has_run(&self, root: &Root) -> bool {
        let has_data = self.log.as_ref().is_some_and(|log| !root.list(log).is_empty());
        facts::has_served(root) || (has_data && root.exists(paths::ETCD_HAS_HAD_DATA))
    }

    /// Fails if the run would move the kubelet up, and leave the API server behind.
    fn require_api_server_first(&self, kubelet: &Version, api_server: &Version, phases: &Selection) -> Result<()> {
        let Self { wanted, manifest_phase, .. } = self;
        let moves_kubelet =
            is_older(kubelet, wanted) && (phases.includes(Phase::Artifacts) || phases.includes(Phase::Kubelet));
        if moves_kubelet && is_older(api_server, wanted) && !phases.includes(*manifest_phase) {
            let cause = format!(
                "the selected phases would upgrade the kubelet to {wanted}, ahead of the API server at {api_server}"
            );
            return Err(Error::input(cause).remedy("To upgrade a master, run without --only or --skip."));
        }
        Ok(())
    }
}

#[async_trait]
impl Probe for MasterSkew {
    async fn look(&self, cx: &Context) -> Result<()> {
        if !self.has_run(&cx.root) {
            return Ok(());
        }
        let wanted = &self.wanted;
        let kubelet = installed::version(cx, "kubernetes", &self.kubelet, wanted).await;
        if kubelet.as_ref() == Some(wanted) && self.api_server.is_installed(&cx.root) {
            return Ok(());
        }
        let api_server = release_of(self.api_server.installed(&cx.root));
        let next_api_server = release_of(self.api_server.wanted()).unwrap_or(wanted.clone());
        let is_rollback = cx.shared.options.direction == Direction::Rollback;

        if self.is_maintenance {
            // If only one of the two is off, then it is the damage that is to be repaired.
            return match (&kubelet, &api_server) {
                (Some(kubelet), Some(api_server)) if !can_move(kubelet, wanted, is_rollback) => {
                    require_move("this master", api_server, &next_api_server, is_rollback)
                }
                _ => Ok(()),
            };
        }
        if let Some(kubelet) = &kubelet {
            require_move("this master", kubelet, wanted, is_rollback)?;
        }
        let Some(api_server) = api_server else { return Ok(()) };
        // An upgrade that has not reached the kubelet can still be called off.
        let is_unfinished = kubelet.as_ref().is_some_and(|kubelet| is_older(kubelet, &api_server));
        require_move("this master's API server", &api_server, &next_api_server, is_rollback || is_unfinished)?;

        let Some(kubelet) = kubelet else { return Ok(()) };
        if is_older(&kubelet, wanted) && is_older(&next_api_server, wanted) {
            let cause = format!(
                "the kubelet would be upgraded to {wanted}, ahead of the API server, whose image is version \
                 {next_api_server}"
            );
            return Err(
                Error::input(cause).remedy(format!("Also set the API server's image to the new version, or {INSIST}."))
            );
        }
        self.require_api_server_first(&kubelet, &api_server, &cx.shared.options.selection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::change::guards::installed::testing::{change, manifest_of};
    use crate::engine::fixture::Fixture;
    use crate::engine::options::RunOptions;
    use crate::error::ErrorKind;

    const LOG: &str = "/data/member/wal";

    /// A master with a kubelet of this version, which an empty one stands for the lack of.
    fn master(kubelet: &str, options: RunOptions) -> Fixture {
        let machine = Fixture::with_options(options);
        machine.write(format!("{LOG}/0.wal"), "");
        machine.write(paths::ETCD_HAS_HAD_DATA, "");
        machine.programs.prints("/bin/kubelet --version", &format!("Kubernetes v{kubelet}\n"));
        machine
    }

    fn skew(machine: &Fixture, installed_tag: &str, wanted: &str, wanted_tag: &str) -> MasterSkew {
        let manifest = |tag| manifest_of(&format!("registry.test:5000/kube-apiserver:v{tag}"), "");
        MasterSkew {
            kubelet: "/bin/kubelet".into(),
            wanted: wanted.to_owned().try_into().unwrap(),
            api_server: change(machine, "kube-apiserver", Some(manifest(installed_tag)), manifest(wanted_tag)),
            manifest_phase: Phase::ControlPlane,
            log: Some(LOG.into()),
            is_maintenance: false,
        }
    }

    async fn allows(options: RunOptions, kubelet: &str, api_server: &str, wanted: &str) -> bool {
        let machine = master(kubelet, options);
        let result = skew(&machine, api_server, wanted, wanted).look(&machine.cx).await;
        assert!(result.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Input && error.remedy.is_some()));
        result.is_ok()
    }

    #[tokio::test]
    async fn both_the_kubelet_and_the_api_server_stay_in_their_minor_or_go_to_the_next() {
        for (kubelet, api_server, wanted, is_allowed) in [
            ("1.30.5", "1.30.5", "1.30.0", true),
            ("1.30.5", "1.30.5", "1.31.0", true),
            ("1.30.5", "1.30.5", "1.32.0", false),
            ("1.30.5", "1.30.5", "1.29.14", false),
            ("1.34.3", "1.30.5", "1.34.3", false),
            ("1.30.5", "1.31.0", "1.32.0", false),
            ("", "1.30.5", "1.34.3", false),
            // An upgrade that stopped halfway goes on, or is called off.
            ("1.30.5", "1.31.0", "1.31.0", true),
            ("1.30.5", "1.31.0", "1.30.5", true),
            // Nothing tells a version.
            ("", "2.0.0", "1.34.3", true),
        ] {
            let allows = allows(RunOptions::default(), kubelet, api_server, wanted).await;
            assert_eq!(allows, is_allowed, "{kubelet} and {api_server} to {wanted}");
        }
    }

    #[tokio::test]
    async fn a_rollback_goes_back_by_one_minor_and_no_more() {
        let rollback = || RunOptions { direction: Direction::Rollback, ..RunOptions::default() };
        assert!(allows(rollback(), "1.30.5", "1.30.5", "1.29.14").await);
        assert!(!allows(rollback(), "1.30.5", "1.30.5", "1.28.3").await);
    }

    #[tokio::test]
    async fn no_selection_of_phases_puts_the_kubelet_ahead_of_the_api_server() {
        for (phases, api_server, is_allowed) in [
            (&[Phase::Kubelet][..], "1.30.5", false),
            (&[Phase::Artifacts, Phase::Files], "1.30.5", false),
            (&[Phase::Artifacts, Phase::Kubelet], "1.31.0", true),
            (&[Phase::Artifacts, Phase::ControlPlane, Phase::Kubelet], "1.30.5", true),
        ] {
            assert_eq!(
                allows(RunOptions::only(phases), "1.30.5", api_server, "1.31.0").await,
                is_allowed,
                "{phases:?}"
            );
        }
    }

    #[tokio::test]
    async fn an_image_that_is_named_by_itself_obeys_the_same_rules() {
        for (wanted, tag, is_allowed) in [
            ("1.30.5", "1.30.9", true),
            ("1.30.5", "1.33.0", false),
            ("1.30.5", "1.29.0", false),
            ("1.31.0", "1.30.5", false),
        ] {
            let machine = master("1.30.5", RunOptions::default());
            assert_eq!(skew(&machine, "1.30.5", wanted, tag).look(&machine.cx).await.is_ok(), is_allowed, "{tag}");
        }
    }

    #[tokio::test]
    async fn a_repair_is_refused_only_if_neither_program_fits_the_saved_version() {
        for (kubelet, api_server, is_allowed) in
            [("1.30.5", "1.34.3", true), ("1.34.3", "1.30.5", true), ("1.30.5", "1.30.5", false)]
        {
            let machine = master(kubelet, RunOptions::default());
            let probe = MasterSkew { is_maintenance: true, ..skew(&machine, api_server, "1.34.3", "1.34.3") };
            assert_eq!(probe.look(&machine.cx).await.is_ok(), is_allowed, "{kubelet} and {api_server}");
        }
    }

    #[tokio::test]
    async fn the_binaries_of_an_image_that_has_never_run_bind_nobody() {
        let machine = master("1.30.5", RunOptions::default());
        machine.cx.root.remove(LOG.as_ref()).unwrap();
        skew(&machine, "1.30.5", "1.34.3", "1.34.3").look(&machine.cx).await.unwrap();
    }
}
