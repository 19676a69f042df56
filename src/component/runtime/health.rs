//! The probe of the runtime's health.

use std::time::Duration;

use async_trait::async_trait;

use super::client::RuntimeAccess;
use super::cri::Refusal;
use crate::component::proof::watchdog::Watchdog;
use crate::engine::context::Context;
use crate::engine::resource::Late;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::resource::wait::Probe;
use crate::spec::{Runtime, RuntimeName};
use crate::sys::systemd::Watch;

/// A runtime that has run this long has made its socket, and has read the CNI config.
const STARTED: Duration = Duration::from_secs(15);

/// The exit code of a runtime that does not start or serve.
pub fn exit_code(runtime: RuntimeName) -> ExitCode {
    match runtime {
        RuntimeName::Containerd => ExitCode::UnitStart,
        RuntimeName::Docker => ExitCode::DockerStart,
    }
}

/// A probe that passes once the runtime answers as the kubelet needs it to.
pub struct RuntimeAnswers {
    unit: &'static str,
    access: RuntimeAccess,
    /// Whether the pod network was ready before this run, and so must be now.
    had_network: Late<bool>,
    watchdog: Watchdog,
}

impl RuntimeAnswers {
    /// A probe of `runtime`, which the kubelet reaches by `access`.
    pub fn new(runtime: &Runtime, access: RuntimeAccess, had_network: Late<bool>) -> Self {
        let unit = runtime.unit();
        Self { unit, access, had_network, watchdog: Watchdog::new(unit, exit_code(runtime.name)) }
    }

    /// The same error, as a lasting one if the runtime is past its start.
    async fn lasting_once_started(&self, cx: &Context, error: Error) -> Result<()> {
        let unit = cx.system.systemd.show(self.unit).await?;
        let has_started = unit.is_active() && unit.uptime() >= Some(STARTED);
        Err(if has_started { error.permanent() } else { error.transient() })
    }

    async fn require_answer(&self, cx: &Context) -> Result<()> {
        let error = match self.access.client(&cx.root, &cx.system).status().await {
            Ok(Some(trouble)) if self.had_network.get() == Some(&true) => {
                let error = Error::new(format!("the pod network is no longer ready: {trouble}"));
                return self.lasting_once_started(cx, error).await;
            }
            Ok(_) => return Ok(()),
            Err(error) => error,
        };
        match Refusal::of(&error) {
            Some(Refusal::NoCri) => {
                let log = Watch::recent(self.unit).log(&*cx.system.systemd).await;
                let cause = format!("{} runs, but its CRI plugin is disabled or has failed to load", self.unit);
                Err(Error::new(cause).evidence(plugin_failure(&log)))
            }
            Some(Refusal::NotListening) => {
                self.lasting_once_started(cx, error.context("the kubelet's runtime endpoint")).await
            }
            _ => Err(error),
        }
    }
}

/// The line in which containerd, at its last start, said why a part of its CRI plugin did not load.
fn plugin_failure(log: &str) -> Option<String> {
    let last_start = log.rsplit("starting containerd").next()?;
    last_start.lines().find(|line| line.contains("failed to load plugin") && line.contains("cri")).map(str::to_owned)
}

#[async_trait]
impl Probe for RuntimeAnswers {
    async fn look(&self, cx: &Context) -> Result<()> {
        let answer = self.require_answer(cx).await;
        self.watchdog.screen(&cx.system, answer).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    #[test]
    fn only_the_last_start_explains_a_missing_plugin() {
        let failed =
            "starting containerd\nfailed to load plugin zfs\nfailed to load plugin grpc.v1.cri: no snapshotter";
        assert_eq!(plugin_failure(failed).unwrap(), "failed to load plugin grpc.v1.cri: no snapshotter");
        assert_eq!(plugin_failure(&format!("{failed}\nstarting containerd\nserving")), None);
    }

    #[tokio::test]
    async fn a_missing_socket_is_waited_for_only_while_the_runtime_is_starting() {
        let machine = Fixture::new();
        machine.systemd.add_running("containerd.service");
        let probe = RuntimeAnswers::new(&Runtime::default(), RuntimeAccess::Cri("/no.sock".into()), Late::new());
        assert!(probe.look(&machine.cx).await.unwrap_err().is_transient());
        machine.systemd.edit("containerd.service", |unit| unit.started = Some(Duration::ZERO));
        assert!(!probe.look(&machine.cx).await.unwrap_err().is_transient());
    }
}
