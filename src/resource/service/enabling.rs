//! Enables a plan's units, and has systemd read their files.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;

use super::{FEW_TIMES, JOURNAL, Service};
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::order::phase::Phase;
use crate::spec::paths;
use crate::sys::systemd::{Action, Pace, Unit};

/// The files that affect every unit, and that systemd reads only in a reload.
const MANAGER_FILES: [&str; 2] = ["/etc/systemd/system.conf", "/etc/systemd/system.conf.d"];

/// Has systemd read the unit files and enable the units, in one reload for all of them.
#[derive(Default)]
pub struct Enabled {
    wanted: Vec<Wanted>,
    /// Those that the check has found disabled.
    disabled: OnceLock<Vec<String>>,
    /// Set by the check, if the units can start as they should without a reload.
    can_wait: AtomicBool,
    /// The step that makes a reload which can wait, if the plan has one.
    late_reload: Option<LateReload>,
}

struct Wanted {
    unit: String,
    phase: Phase,
    is_optional: bool,
}

impl Wanted {
    /// systemd reads the files of a unit that it does not hold when that is started. For the others, it notices some
    /// changes but not a new file that hides the old one.
    fn starts_without_reload(&self, cx: &Context, unit: &Unit) -> bool {
        if !unit.loaded {
            return self.is_optional;
        }
        !unit.is_in_memory || (!unit.needs_reload && !is_newer_than_boot(cx, &Service::new(&self.unit).inputs))
    }
}

fn is_newer_than_boot(cx: &Context, paths: &[PathBuf]) -> bool {
    cx.newer_input(paths, Duration::ZERO).is_some()
}

impl Enabled {
    /// Has `service` enabled whenever `phase` runs.
    pub fn add(&mut self, phase: Phase, service: &Service) {
        self.wanted.push(Wanted { unit: service.unit.clone(), phase, is_optional: service.is_optional });
    }

    /// The phases that have a unit to enable.
    pub fn phases(&self) -> Vec<Phase> {
        self.wanted.iter().map(|wanted| wanted.phase).collect()
    }

    /// Leaves the reload to the step that this returns, if no unit needs it in order to start.
    pub fn reload_later(&mut self) -> LateReload {
        self.late_reload.get_or_insert_default().clone()
    }

    /// The resource that asks about these units and the journal's.
    pub fn look_ahead(&self) -> LookAhead {
        LookAhead(self.wanted.iter().map(|wanted| wanted.unit.clone()).chain([JOURNAL.into()]).collect())
    }

    async fn survey(&self, cx: &Context) -> Result<Survey<'_>> {
        let selected: Vec<_> =
            self.wanted.iter().filter(|wanted| cx.shared.options.selection.includes(wanted.phase)).collect();
        let names: Vec<_> = selected.iter().map(|wanted| wanted.unit.as_str()).collect();
        let units = cx.units(&names).await?;
        let mut to_enable = Vec::new();
        let mut can_wait = self.late_reload.is_some() && !is_newer_than_boot(cx, &MANAGER_FILES.map(PathBuf::from));
        for (wanted, unit) in selected.into_iter().zip(&units) {
            can_wait = can_wait && wanted.starts_without_reload(cx, unit);
            if unit.can_be_enabled() && (unit.loaded || !wanted.is_optional) {
                to_enable.push(wanted.unit.as_str());
            }
        }
        Ok(Survey { to_enable, can_wait, needs_reload: units.iter().any(|unit| unit.needs_reload) })
    }
}

/// What systemd says of the units of the selected phases.
struct Survey<'a> {
    to_enable: Vec<&'a str>,
    needs_reload: bool,
    can_wait: bool,
}

#[async_trait]
impl Resource for Enabled {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let Survey { to_enable, needs_reload, can_wait } = self.survey(cx).await?;
        self.can_wait.store(can_wait, Ordering::Relaxed);
        if !to_enable.is_empty() {
            let names: Vec<_> = to_enable.iter().map(ToString::to_string).collect();
            self.disabled.get_or_init(|| names.clone());
            let kind = ChangeKind::Enable(names);
            return Ok(Status::differs(kind, format!("enable {}", to_enable.join(", "))));
        }
        if needs_reload {
            return Ok(Status::differs(ChangeKind::Other, "reload"));
        }
        // This says nothing that the step of the file has not said.
        let has_new_file = cx.rewritten_since(paths::UNITS.as_ref(), Duration::ZERO).is_some();
        Ok(Status::current_if(!has_new_file, ChangeKind::Prepare, "reload"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let to_enable: Vec<_> = self.disabled.get().into_iter().flatten().map(String::as_str).collect();
        let attempt = || async {
            if !to_enable.is_empty() {
                cx.system.systemd.perform(Action::EnableWithoutReload, &to_enable, Pace::Usual).await?;
            }
            if let Some(late_reload) = &self.late_reload
                && self.can_wait.load(Ordering::Relaxed)
            {
                late_reload.is_due.store(true, Ordering::Relaxed);
                return Ok(());
            }
            cx.system.systemd.reload().await
        };
        cx.reporter.retry(FEW_TIMES, attempt).await
    }
}

/// The reload that [`Enabled`] has left for later. It takes a fifth of a second, in which systemd starts nothing.
#[derive(Clone, Default)]
pub struct LateReload {
    is_due: Arc<AtomicBool>,
}

#[async_trait]
impl Resource for LateReload {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::current_if(!self.is_due.load(Ordering::Relaxed), ChangeKind::Prepare, "reload"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.reporter.retry(FEW_TIMES, || cx.system.systemd.reload()).await
    }
}

/// Asks about units early, for the checks that come later.
pub struct LookAhead(Vec<String>);

#[async_trait]
impl Resource for LookAhead {
    async fn check(&self, cx: &Context) -> Result<Status> {
        // Those checks report a failure.
        let _ = cx.units(&self.0.iter().map(String::as_str).collect::<Vec<_>>()).await;
        Ok(Status::Current)
    }

    async fn apply(&self, _: &Context) -> Result<()> {
        Ok(())
    }
}
