//! One of the operator's scripts.

use std::time::Duration;

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::resource::command::SkipIf;
use crate::resource::script::run_script;
use crate::spec;
use crate::spec::{OnFailure, Pairs, When};
use crate::sys::store::state;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// How a hook's key in `once.json` begins. It is stored on nodes, and must never change.
const KEY_PREFIX: &str = "hook";

/// A hook, which runs as often as its `when` says.
pub struct Hook {
    spec: spec::Hook,
    environment: Pairs,
    skip_if: SkipIf,
}

impl Hook {
    /// The hook that `spec` describes. Its script gets the variables in `environment`.
    pub fn new(spec: spec::Hook, environment: Pairs) -> Self {
        let skip_if = match spec.when {
            When::Once => SkipIf::once_for(&format!("{KEY_PREFIX} {}", spec.name), spec.run.as_bytes()),
            When::Boot => SkipIf::OncePerBoot(spec.name.clone()),
            When::Always => SkipIf::Never,
        };
        Self { spec, environment, skip_if }
    }

    /// Runs the script, with its copy and its log at `stem` in the state directory. It fails unless that exits 0.
    async fn run(&self, cx: &Context, stem: &str) -> Result<()> {
        let text = &self.spec.run;
        let script = if text.starts_with("#!") { text.clone() } else { format!("#!/bin/sh -e\n{text}") };
        let timeout = self.spec.timeout.map_or(DEFAULT_TIMEOUT, |span| span.0);
        let Ok(ended) = tokio::time::timeout(timeout, run_script(cx, stem, &script, &self.environment)).await else {
            return Err(Error::new(format!(
                "the hook timed out and was stopped after {}",
                humantime::format_duration(timeout)
            )));
        };
        match ended? {
            Some(0) => Ok(()),
            Some(code) => Err(Error::new(format!("the hook exited {code}"))),
            None => Err(Error::new("the hook was killed by a signal")),
        }
    }
}

#[async_trait]
impl Resource for Hook {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(self.skip_if.holds(cx).await?, ChangeKind::Run, "run"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let stem = format!("hooks/{}", self.spec.name);
        let Err(error) = self.run(cx, &stem).await else { return self.skip_if.record(cx).await };
        let log = state::path(&format!("{stem}.log"));
        if self.spec.on_failure == OnFailure::Warn {
            cx.reporter.warn(format!("{error}; see {}", log.display()));
            return Ok(());
        }
        let last_line = cx.root.tail(&log).lines().rfind(|line| !line.trim().is_empty()).map(str::to_owned);
        let remedy = format!("Read {}, fix the hook and run `nodeboot apply`.", log.display());
        Err(Error::new(error.cause).evidence(last_line).remedy(remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::sys::store::ledger::Ledger;

    fn hook(when: When, run: &str, on_failure: OnFailure) -> Hook {
        let spec = spec::Hook {
            name: "greet".into(),
            before: None,
            after: None,
            run: run.into(),
            timeout: None,
            on_failure,
            when,
        };
        Hook::new(spec, Pairs::default())
    }

    async fn runs(machine: &Fixture, when: When, script: &str) -> bool {
        let earlier = machine.programs.calls().len();
        machine.converge(&hook(when, script, OnFailure::Warn)).await.unwrap();
        machine.programs.calls().len() > earlier
    }

    fn reboot(machine: &Fixture) {
        machine.cx.root.remove("/run".as_ref()).unwrap();
    }

    #[tokio::test]
    async fn a_hook_for_once_runs_again_only_when_its_script_changes() {
        let machine = Fixture::new();
        assert!(runs(&machine, When::Once, "true").await);
        reboot(&machine);
        assert!(!runs(&machine, When::Once, "true").await);
        assert!(runs(&machine, When::Once, "date").await);
    }

    #[tokio::test]
    async fn a_hook_that_the_first_release_ran_is_not_run_again() {
        let machine = Fixture::new();
        let key = "hook greet sha256:b5bea41b6c623f7c09f1bf24dcae58ebab3c0cdd90ad966bc43a45b44867e12b";
        Ledger::add(&machine.cx.root, key).unwrap();
        assert!(!runs(&machine, When::Once, "true").await);
    }

    #[tokio::test]
    async fn a_hook_for_each_boot_runs_again_only_after_a_reboot() {
        let machine = Fixture::new();
        assert!(runs(&machine, When::Boot, "true").await);
        assert!(!runs(&machine, When::Boot, "true").await);
        reboot(&machine);
        assert!(runs(&machine, When::Boot, "true").await);
    }

    #[tokio::test]
    async fn a_hook_for_always_runs_in_every_run() {
        let machine = Fixture::new();
        assert!(runs(&machine, When::Always, "true").await);
        assert!(runs(&machine, When::Always, "true").await);
    }

    #[tokio::test]
    async fn a_failure_that_only_warns_is_tried_again_in_the_next_run() {
        let machine = Fixture::new();
        machine.programs.fails("/bin/sh -e", 3, "no route\n");
        assert!(runs(&machine, When::Once, "false").await);
        assert_eq!(machine.warnings().len(), 1);
        assert!(runs(&machine, When::Once, "false").await);
    }

    #[tokio::test]
    async fn a_failure_quotes_the_last_line_of_the_script_that_its_own_interpreter_ran() {
        let machine = Fixture::new();
        machine.programs.fails("/usr/bin/python3", 1, "Traceback\nKeyError: 'x'\n\n");
        let error = machine.converge(&hook(When::Once, "#!/usr/bin/python3\n", OnFailure::Fail)).await.unwrap_err();
        assert_eq!(error.evidence.as_deref(), Some("KeyError: 'x'"));
    }
}
