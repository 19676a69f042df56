//! Units in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::sys::systemd::systemctl::arguments;
use crate::sys::systemd::{Action, Pace, Systemd, Unit, monotonic};

/// A systemd whose units change as they are told to. It knows no unit until one is added or acted on.
#[derive(Default)]
pub struct FakeSystemd(Mutex<State>);

#[derive(Default)]
struct State {
    units: BTreeMap<String, Unit>,
    logs: BTreeMap<String, String>,
    broken: BTreeSet<String>,
    is_stopping: bool,
    calls: Vec<String>,
    looks: usize,
}

impl State {
    fn unit(&mut self, name: &str) -> &mut Unit {
        let stopped =
            || Unit { loaded: true, state: "inactive".into(), file_state: "disabled".into(), ..Unit::default() };
        self.units.entry(name.into()).or_insert_with(stopped)
    }
}

fn start(unit: &mut Unit) {
    unit.is_in_memory = true;
    unit.state = "active".into();
    unit.started = Some(monotonic());
}

impl FakeSystemd {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Changes a unit, after adding it as stopped and disabled if it is new.
    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Unit)) {
        edit(self.state().unit(name));
    }

    /// Adds a unit that is stopped and disabled.
    pub fn add_stopped(&self, name: &str) {
        self.state().unit(name);
    }

    /// Adds a unit that is enabled, and has just started.
    pub fn add_running(&self, name: &str) {
        self.edit(name, |unit| {
            unit.file_state = "enabled".into();
            start(unit);
        });
    }

    /// Has every start of a unit fail.
    pub fn break_unit(&self, name: &str) {
        self.state().broken.insert(name.into());
    }

    /// Sets a unit's journal.
    pub fn logs(&self, name: &str, text: &str) {
        self.state().logs.insert(name.into(), text.into());
    }

    /// Has the machine be shutting down.
    pub fn shut_down(&self) {
        self.state().is_stopping = true;
    }

    /// Each change that was asked for, as the arguments of `systemctl`, such as `restart etcd.service`.
    pub fn calls(&self) -> Vec<String> {
        self.state().calls.clone()
    }

    /// How often the state of units was asked for.
    pub fn looks(&self) -> usize {
        self.state().looks
    }
}

#[async_trait]
impl Systemd for FakeSystemd {
    async fn show_all(&self, units: &[&str]) -> Result<Vec<Unit>> {
        let mut state = self.state();
        state.looks += 1;
        let unknown = || Unit { state: "inactive".into(), ..Unit::default() };
        Ok(units.iter().map(|name| state.units.get(*name).cloned().unwrap_or_else(unknown)).collect())
    }

    async fn perform(&self, action: Action, units: &[&str], _: Pace) -> Result<()> {
        let mut state = self.state();
        state.calls.push([arguments(action), units].concat().join(" "));
        if action == Action::Reload {
            for unit in state.units.values_mut() {
                unit.needs_reload = false;
            }
        }
        for name in units {
            let is_broken = state.broken.contains(*name);
            let unit = state.unit(name);
            match action {
                Action::Enable | Action::EnableNow | Action::EnableWithoutReload => unit.file_state = "enabled".into(),
                Action::DisableNow | Action::Unmask => unit.file_state = "disabled".into(),
                Action::Mask => unit.file_state = "masked".into(),
                _ => {}
            }
            match action {
                Action::Start | Action::Restart | Action::EnableNow if is_broken || unit.is_masked() => {
                    unit.state = "failed".into();
                    return Err(Error::new(format!("Job for {name} failed")).transient());
                }
                Action::Start | Action::EnableNow if unit.is_active() => {}
                Action::Start | Action::Restart | Action::EnableNow => start(unit),
                Action::Stop | Action::DisableNow | Action::ResetFailed => unit.state = "inactive".into(),
                _ => {}
            }
        }
        Ok(())
    }

    async fn journal(&self, unit: &str, _: SystemTime) -> Result<String> {
        Ok(self.state().logs.get(unit).cloned().unwrap_or_default())
    }

    async fn is_stopping(&self) -> bool {
        self.state().is_stopping
    }
}
