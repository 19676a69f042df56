//! systemd units: running, and restarted only when a file that they read is newer than they are.

pub mod enabling;
#[cfg(test)]
mod tests;
pub mod untested;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;

use super::command::SkipIf;
use crate::engine::claim::Claim;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::facts::is_about_to_reboot;
use crate::retry::backoff::Backoff;
use crate::spec::paths;
use crate::sys::systemd::{Action, Pace, Unit, Watch};

/// The journal's unit.
pub const JOURNAL: &str = "systemd-journald.service";
const FEW_TIMES: Backoff = Backoff::GENTLE.attempts(3);

/// A unit that runs, and has read its files as they are now.
pub struct Service {
    pub unit: String,
    /// Files, or directories of files, that it reads when it starts.
    inputs: Vec<PathBuf>,
    /// It does its work and ends, perhaps to be started again by systemd.
    may_exit: bool,
    is_optional: bool,
    /// While a reboot is pending it is not started, so that it takes on no work.
    waits_for_reboot: bool,
    /// Holds when it need not be restarted just to be sure.
    is_fresh: SkipIf,
    /// A restart is noted as [`untested`], for a later step to test.
    is_tested_later: bool,
    backoff: Backoff,
}

impl Service {
    /// A service that reads its own unit file and drop-ins.
    pub fn new(unit: &str) -> Self {
        let inputs = vec![paths::unit(unit), paths::unit(&format!("{unit}.d"))];
        Self {
            unit: unit.into(),
            inputs,
            may_exit: false,
            is_optional: false,
            waits_for_reboot: false,
            is_fresh: SkipIf::All(Vec::new()),
            is_tested_later: false,
            backoff: FEW_TIMES,
        }
    }

    /// A service whose files are another tool's, so that no change of theirs restarts it.
    pub fn of_another(unit: &str) -> Self {
        Self { inputs: Vec::new(), ..Self::new(unit) }
    }

    /// Adds files, or directories of files, whose change restarts it.
    pub fn reads(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.inputs.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Has it restarted once on each VM, whatever its files say.
    pub fn restarted_once(self) -> Self {
        Self { is_fresh: SkipIf::Once(format!("start {}", self.unit)), ..self }
    }

    /// Has a failed start tried again for this long, and not just a few times.
    pub fn timeout(self, timeout: Option<Duration>) -> Self {
        Self { backoff: timeout.map_or(FEW_TIMES, |timeout| Backoff::GENTLE.timeout(timeout)), ..self }
    }

    /// Has it count as running once it has run and not failed.
    pub fn may_exit(self) -> Self {
        Self { may_exit: true, ..self }
    }

    /// Has it left alone on an image that lacks it, and makes a failed start a warning.
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// What enabling it puts on the node. An optional unit is the image's own.
    pub fn claim(&self) -> Option<Claim> {
        if self.is_optional { None } else { Some(Claim::Unit { name: self.unit.clone() }) }
    }

    /// Has each restart noted as [`untested`].
    pub fn tested_later(self, is_tested_later: bool) -> Self {
        Self { is_tested_later, ..self }
    }

    /// Keeps it from its first start while a reboot is pending.
    pub fn waits_for_reboot(self, waits_for_reboot: bool) -> Self {
        Self { waits_for_reboot, ..self }
    }
}

/// Whether a unit is being kept from its first start until the machine has rebooted.
pub fn is_held(cx: &Context, unit: &Unit) -> bool {
    unit.started.is_none() && !unit.is_active() && is_about_to_reboot(&cx.root)
}

#[async_trait]
impl Resource for Service {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let unit = cx.unit(&self.unit).await?;
        let is_unavailable = !unit.loaded || unit.is_masked();
        if (self.is_optional && is_unavailable) || (self.waits_for_reboot && is_held(cx, &unit)) {
            return Ok(Status::Current);
        }
        let has_run = self.may_exit && (unit.started.is_some() || unit.is_between_restarts()) && !unit.has_failed();
        if !unit.is_active() && !has_run {
            return Ok(Status::differs(ChangeKind::Start, "start"));
        }
        if let Some(input) = unit.started.and_then(|started| cx.newer_input(&self.inputs, started)) {
            let summary = format!("restart because {} changed", input.display());
            return Ok(Status::differs(ChangeKind::Restart(Some(input)), summary));
        }
        let is_current = !cx.shared.options.restarts.contains(&self.unit) && self.is_fresh.holds(cx).await?;
        Ok(Status::current_if(is_current, ChangeKind::Restart(None), "restart"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let systemd = &*cx.system.systemd;
        let watch = Watch::new(&self.unit);
        if self.is_tested_later
            && let Err(error) = untested::note(&cx.root, &self.unit)
        {
            // A full /run is no reason to leave a service down.
            cx.reporter.warn(error.cause);
        }
        let attempt = || async {
            let unit = systemd.show(&self.unit).await?;
            if unit.is_masked() {
                systemd.unmask(&self.unit).await?;
                systemd.enable(&self.unit).await?;
            }
            if unit.has_failed() {
                systemd.reset_failed(&self.unit).await?;
            }
            systemd.perform(Action::Restart, &[&self.unit], Pace::Slow).await
        };
        let Err(error) = cx.reporter.retry(self.backoff, attempt).await else {
            return self.is_fresh.record(cx).await;
        };
        let evidence = watch.evidence(systemd).await;
        if self.is_optional {
            cx.reporter.warn(evidence.unwrap_or_else(|| format!("{} does not start", self.unit)));
            return Ok(());
        }
        Err(Error::new(format!("{} does not start: {error}", self.unit)).evidence(evidence))
    }
}

/// Units that, where they exist, are stopped and disabled.
pub struct Disabled(pub &'static [&'static str]);

impl Disabled {
    /// Those that are running or enabled.
    async fn live(&self, cx: &Context) -> Result<Vec<&'static str>> {
        let units = self.0.iter().copied().zip(cx.system.systemd.show_all(self.0).await?);
        Ok(units.filter(|(_, unit)| unit.is_active() || unit.is_enabled()).map(|(name, _)| name).collect())
    }
}

#[async_trait]
impl Resource for Disabled {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let live = self.live(cx).await?;
        Ok(Status::current_if(live.is_empty(), ChangeKind::Other, format!("stop and disable {}", live.join(", "))))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let live = self.live(cx).await?;
        cx.reporter.retry(FEW_TIMES, || cx.system.systemd.perform(Action::DisableNow, &live, Pace::Usual)).await
    }
}

/// Actions on a unit that are taken in order, whatever its state.
pub struct UnitActions {
    pub summary: &'static str,
    pub unit: String,
    pub actions: Vec<Action>,
    pub skip_if: SkipIf,
}

#[async_trait]
impl Resource for UnitActions {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(self.skip_if.holds(cx).await?, ChangeKind::Run, self.summary))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let units = [self.unit.as_str()];
        for action in &self.actions {
            cx.reporter.retry(FEW_TIMES, || cx.system.systemd.perform(*action, &units, Pace::Usual)).await?;
        }
        self.skip_if.record(cx).await
    }
}
