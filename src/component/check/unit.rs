//! The look at a systemd service that the checks of the runtime, etcd and the kubelet share.

use std::fmt;
use std::time::Duration;

use super::cure::Cure;
use super::finding::{Finding, Layer};
use super::interface::{FOLLOW_UP, ask};
use crate::error::{Error, Result};
use crate::sys::system::System;
use crate::sys::systemd::{Unit, Watch};

/// A unit that systemd has restarted is taken to be in a loop until it has run this long.
pub const SETTLED: Duration = Duration::from_secs(30);

/// What is wrong with a service.
#[derive(Debug)]
pub enum UnitTrouble {
    /// systemd itself gave no answer.
    NoSystemd(Error),
    NotInstalled,
    Masked,
    Failed,
    Stopped,
    KeepsExiting,
    /// It answers, but systemd has it in this state, such as `activating`.
    InTransition(String),
    /// It runs, and its answer was this error.
    Unresponsive(Error),
}

impl UnitTrouble {
    /// Looks at `unit` while `question` is put to the service. `None` if it runs and answers.
    pub async fn find(system: &System, unit: &str, question: impl Future<Output = Result<()>>) -> Option<Self> {
        let (state, answer) = tokio::join!(ask(system.systemd.show(unit)), ask(question));
        match state {
            Ok(state) => Self::of(&state, answer),
            Err(error) => Some(Self::NoSystemd(error)),
        }
    }

    fn of(unit: &Unit, answer: Result<()>) -> Option<Self> {
        let was_just_restarted = unit.restarts > 0 && unit.uptime() < Some(SETTLED);
        if !unit.loaded {
            Some(Self::NotInstalled)
        } else if unit.is_masked() {
            Some(Self::Masked)
        } else if unit.has_failed() {
            Some(if unit.restarts > 0 { Self::KeepsExiting } else { Self::Failed })
        } else if unit.state == "inactive" {
            Some(Self::Stopped)
        } else if unit.is_active() && answer.is_ok() {
            None
        } else if unit.is_between_restarts() || was_just_restarted {
            Some(Self::KeepsExiting)
        } else if let Err(error) = answer {
            Some(Self::Unresponsive(error))
        } else {
            Some(Self::InTransition(unit.state.clone()))
        }
    }

    /// The trouble as a fault of `unit`, with the fatal line if it has exited.
    pub async fn into_finding(self, system: &System, layer: Layer, unit: &'static str) -> Finding {
        let fault = Finding::fault(layer, unit, self.to_string());
        let restart = Cure::Restart(unit);
        let finding = match &self {
            Self::NoSystemd(error) => {
                return Finding::fault(Layer::Machine, "systemd", &error.cause)
                    .fix("check systemd's own state with systemctl status");
            }
            Self::NotInstalled | Self::Masked | Self::Stopped => fault.cure(restart),
            Self::Failed | Self::InTransition(_) | Self::Unresponsive(_) => fault.cure(restart).unless_caused(),
            // systemd has tried restarts already.
            Self::KeepsExiting => fault.see_log(&format!("journalctl -u {unit}")).tries(restart),
        };
        let mut evidence = None;
        if matches!(self, Self::Failed | Self::KeepsExiting) {
            let watch = Watch::recent(unit);
            evidence = tokio::time::timeout(FOLLOW_UP, watch.evidence(&*system.systemd)).await.ok().flatten();
        }
        finding.about(unit).evidence(evidence)
    }
}

impl fmt::Display for UnitTrouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSystemd(error) => error.fmt(f),
            Self::NotInstalled => f.write_str("is not installed"),
            Self::Masked => f.write_str("is masked"),
            Self::Failed => f.write_str("has failed"),
            Self::Stopped => f.write_str("is stopped"),
            Self::KeepsExiting => f.write_str("keeps exiting"),
            Self::InTransition(state) => write!(f, "is {state}"),
            Self::Unresponsive(error) => write!(f, "runs, but {error}"),
        }
    }
}

/// The fault of a service that does not run, or that answers `question` with an error.
pub async fn examine(
    system: &System,
    layer: Layer,
    unit: &'static str,
    question: impl Future<Output = Result<()>>,
) -> Vec<Finding> {
    match UnitTrouble::find(system, unit, question).await {
        Some(trouble) => vec![trouble.into_finding(system, layer, unit).await],
        None => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::fake::FakeSystem;

    const UNIT: &str = "some.service";

    async fn finding(edit: impl FnOnce(&mut Unit), question: impl Future<Output = Result<()>>) -> Option<Finding> {
        let fakes = FakeSystem::default();
        fakes.systemd.add_running(UNIT);
        fakes.systemd.edit(UNIT, edit);
        fakes.systemd.logs(UNIT, "panic: no room");
        examine(&fakes.system(), Layer::Runtime, UNIT, question).await.pop()
    }

    #[tokio::test]
    async fn a_unit_that_runs_and_answers_is_well_even_if_it_has_just_been_restarted() {
        assert!(finding(|unit| unit.restarts = 4, async { Ok(()) }).await.is_none());
    }

    #[tokio::test]
    async fn only_a_unit_that_has_exited_is_shown_with_its_fatal_line() {
        let refused = || async { Err(Error::new("refused")) };
        let failed = finding(|unit| unit.state = "failed".into(), refused()).await.unwrap();
        assert_eq!((&*failed.problem, failed.evidence.as_deref()), ("has failed", Some("panic: no room")));
        let looping = finding(|unit| unit.sub_state = "auto-restart".into(), refused()).await.unwrap();
        assert_eq!((&*looping.problem, looping.evidence.as_deref()), ("keeps exiting", Some("panic: no room")));
        let stopped = finding(|unit| unit.state = "inactive".into(), refused()).await.unwrap();
        assert_eq!((&*stopped.problem, stopped.evidence), ("is stopped", None));
    }

    #[tokio::test]
    async fn repair_is_advised_for_a_unit_that_is_stopped_but_not_for_one_that_restarts_have_not_helped() {
        let refused = || async { Err(Error::new("refused")) };
        assert_eq!(finding(|unit| unit.state = "inactive".into(), refused()).await.unwrap().fix, "nodeboot repair");
        let given_up = |unit: &mut Unit| (unit.state, unit.restarts) = ("failed".into(), 5);
        assert!(finding(given_up, refused()).await.unwrap().fix.contains("journalctl -u some.service;"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_service_that_never_answers_is_given_up_and_is_to_be_restarted() {
        let finding = finding(|_| (), std::future::pending()).await.unwrap();
        assert_eq!(finding.problem, "runs, but it does not answer");
        assert_eq!(finding.cure, Some(Cure::Restart(UNIT)));
    }
}
