//! Keeps a master's kubelet from being newer than its API server, which Kubernetes does not support.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::component::control_plane::client::Api;
use crate::component::kubelet::unit::KUBELET;
use crate::engine::context::Context;
use crate::engine::options::Direction;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::order::phase::Phase;
use crate::resource::artifact::Progress;
use crate::resource::command::program_version;
use crate::resource::held::Hold;
use crate::retry::backoff::Backoff;
use crate::spec::Version;
use crate::sys::system::System;

/// The decision whether this run is an upgrade, in which the kubelet waits for the API server. It changes nothing.
pub struct ApiServerFirst {
    pub kubernetes: Progress,
    /// The kubelet's binary.
    pub kubelet: PathBuf,
    pub wanted: Version,
    /// The phase that writes the API server's manifest.
    pub manifest_phase: Phase,
    pub hold: Hold,
}

impl ApiServerFirst {
    async fn decide(&self, cx: &Context) -> Result<()> {
        let selection = &cx.shared.options.selection;
        let installed = program_version(&cx.system, &self.kubelet).await;
        let is_upgrade = installed.is_some_and(|installed| installed.numbers() < self.wanted.numbers());
        if !is_upgrade || !selection.includes(self.manifest_phase) {
            return Ok(());
        }
        let unit = cx.unit(KUBELET).await?;
        if unit.has_failed() || unit.is_between_restarts() {
            cx.reporter.warn(
                "the old kubelet is not running, so the new kubelet will be installed first and will start the \
                 upgraded API server",
            );
        } else if unit.is_active() || (unit.is_enabled() && selection.includes(Phase::Kubelet)) {
            self.hold.engage();
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for ApiServerFirst {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if self.kubernetes.is_due() {
            self.decide(cx).await?;
        }
        Ok(Status::Current)
    }

    async fn apply(&self, _: &Context) -> Result<()> {
        Ok(())
    }
}

/// The wait for the old kubelet to bring the API server to the new version.
pub struct ApiServerMoved<R> {
    /// It has nothing to do unless this is engaged.
    pub hold: Hold,
    /// The proof that a container of the new manifest is ready.
    pub proof: R,
    pub api: Api,
    pub wanted: Version,
    /// The operator answers for versions that do not fit each other.
    pub allows_any_version: bool,
}

#[async_trait]
impl<R: Resource> Resource for ApiServerMoved<R> {
    async fn check(&self, _: &Context) -> Result<Status> {
        let condition = format!("the API server is ready at version {}", self.wanted);
        Ok(if self.hold.is_engaged() { Status::Unproven(condition) } else { Status::Current })
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        // It may have been stopped for the upgrade.
        cx.system.systemd.start(KUBELET).await?;
        cx.shared.forget_units();
        self.proof.apply(cx).await?;
        if self.allows_any_version {
            return Ok(());
        }
        // An image's tag need not tell what is in it.
        let server = self.api.connect(&cx.root)?;
        let served = cx.reporter.retry(Backoff::STEADY.attempts(5), || server.minor_version()).await?;
        if served < minor(&self.wanted) {
            let (major, minor) = served;
            let cause = format!(
                "the new API server reports version {major}.{minor}, and the kubelet ({}) must not be newer than the \
                 API server",
                self.wanted
            );
            return Err(Error::new(cause).remedy("Also set the API server's image to the new version."));
        }
        Ok(())
    }
}

/// The stop of a kubelet that is newer than the version to go back to. Its pods run on, and the older one moves them.
pub struct KubeletFirst {
    pub kubernetes: Progress,
    pub wanted: Version,
}

#[async_trait]
impl Resource for KubeletFirst {
    async fn check(&self, cx: &Context) -> Result<Status> {
        // An undo has put the older binary back already.
        let may_go_back = self.kubernetes.is_due() || cx.shared.options.direction != Direction::Forward;
        let must_stop = may_go_back && runs_newer_kubelet(&cx.system, &self.wanted).await?;
        Ok(Status::current_if(
            !must_stop,
            ChangeKind::Other,
            format!("stop the kubelet, to restart it at version {}", self.wanted),
        ))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        stop_newer_kubelet(&cx.system, &self.wanted).await
    }
}

/// Stops the kubelet if it is of a later minor version than `wanted`, so that it never starts an older API server.
pub async fn stop_newer_kubelet(system: &System, wanted: &Version) -> Result<()> {
    if runs_newer_kubelet(system, wanted).await? {
        system.systemd.stop(KUBELET).await?;
    }
    Ok(())
}

async fn runs_newer_kubelet(system: &System, wanted: &Version) -> Result<bool> {
    let Some(pid) = system.systemd.show(KUBELET).await?.main_pid else { return Ok(false) };
    // The process keeps its program when the file is replaced.
    let running = program_version(system, format!("/proc/{pid}/exe")).await;
    Ok(running.is_some_and(|running| minor(&running) > minor(wanted)))
}

fn minor(version: &Version) -> (u32, u32) {
    (version.major, version.minor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::engine::options::RunOptions;
    use crate::resource::artifact::testing::due_artifact;

    fn version(text: &str) -> Version {
        text.to_owned().try_into().unwrap()
    }

    fn master_of_1_33_4() -> Fixture {
        let machine = Fixture::new();
        machine.systemd.add_running(KUBELET);
        machine.systemd.edit(KUBELET, |unit| unit.main_pid = Some(7));
        for program in ["/bin/kubelet", "/proc/7/exe"] {
            machine.programs.prints(&format!("{program} --version"), "Kubernetes v1.33.4\n");
        }
        machine
    }

    async fn holds_kubelet_back(machine: &Fixture, wanted: &str) -> bool {
        let step = ApiServerFirst {
            kubernetes: due_artifact(machine).await,
            kubelet: "/bin/kubelet".into(),
            wanted: version(wanted),
            manifest_phase: Phase::ControlPlane,
            hold: Hold::default(),
        };
        machine.converge(&step).await.unwrap();
        step.hold.is_engaged()
    }

    #[tokio::test]
    async fn the_kubelet_waits_only_for_a_later_version() {
        for (wanted, waits) in [("1.34.3", true), ("1.33.5", true), ("1.33.4", false), ("1.32.9", false)] {
            assert_eq!(holds_kubelet_back(&master_of_1_33_4(), wanted).await, waits, "{wanted}");
        }
    }

    #[tokio::test]
    async fn a_stopped_kubelet_still_goes_last_but_a_broken_one_cannot() {
        for (state, waits) in [("inactive", true), ("failed", false)] {
            let machine = master_of_1_33_4();
            machine.systemd.edit(KUBELET, |unit| unit.state = state.into());
            assert_eq!(holds_kubelet_back(&machine, "1.34.3").await, waits, "{state}");
            assert_eq!(machine.warnings().is_empty(), waits);
        }
    }

    #[tokio::test]
    async fn a_run_that_leaves_the_api_server_alone_does_not_wait_for_it() {
        let mut machine = master_of_1_33_4();
        machine.next_run(RunOptions::only(&[Phase::Artifacts]));
        assert!(!holds_kubelet_back(&machine, "1.34.3").await);
    }

    #[tokio::test]
    async fn going_back_stops_only_a_kubelet_of_a_later_minor_version() {
        for (wanted, stops) in [("1.32.9", true), ("1.33.1", false), ("1.34.3", false)] {
            let machine = master_of_1_33_4();
            let step = KubeletFirst { kubernetes: due_artifact(&machine).await, wanted: version(wanted) };
            machine.converge(&step).await.unwrap();
            assert_eq!(machine.systemd.calls() == [format!("stop {KUBELET}")], stops, "{wanted}");
        }
    }
}
