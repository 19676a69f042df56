//! The state of a unit, and the clock that systemd tells it by.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// A service that cannot work has ended again by this time.
const SETTLED: Duration = Duration::from_secs(10);

/// What systemd says of a unit.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// systemd knows of such a unit.
    pub loaded: bool,
    /// systemd holds what it has read of its files, and reads them again only in a reload.
    pub is_in_memory: bool,
    /// `ActiveState`, such as `active` or `failed`.
    pub state: String,
    /// `SubState`, such as `running` or `auto-restart`.
    pub sub_state: String,
    /// `UnitFileState`, such as `enabled` or `masked`.
    pub file_state: String,
    /// Its files have changed since systemd read them.
    pub needs_reload: bool,
    /// A start, stop or restart of it is queued or under way.
    pub has_job: bool,
    /// Its last run ended with an error or a signal, and it has not been started since.
    pub ended_badly: bool,
    /// How often systemd has restarted it by itself.
    pub restarts: u32,
    /// When its main process last started, on the [`monotonic`] clock.
    pub started: Option<Duration>,
    /// Its main process, while there is one.
    pub main_pid: Option<u32>,
}

impl Unit {
    /// Whether it is running.
    pub fn is_active(&self) -> bool {
        self.state == "active"
    }

    /// Whether it ended badly, and systemd has given it up.
    pub fn has_failed(&self) -> bool {
        self.state == "failed"
    }

    /// Whether it has ended, and systemd will start it again.
    pub fn is_between_restarts(&self) -> bool {
        self.sub_state.starts_with("auto-restart")
    }

    /// Whether it has failed, or systemd has had to start it again within the last moments.
    pub fn is_failing(&self) -> bool {
        self.has_failed() || self.is_between_restarts() || (self.restarts > 0 && self.uptime() < Some(SETTLED))
    }

    /// Whether it starts at boot.
    pub fn is_enabled(&self) -> bool {
        self.file_state == "enabled"
    }

    /// Whether it is barred from starting.
    pub fn is_masked(&self) -> bool {
        self.file_state == "masked"
    }

    /// Whether enabling it would change anything. One that systemd has not read yet counts.
    pub fn can_be_enabled(&self) -> bool {
        !self.loaded || matches!(self.file_state.as_str(), "disabled" | "enabled-runtime")
    }

    /// How long ago its main process last started.
    pub fn uptime(&self) -> Option<Duration> {
        Some(monotonic().saturating_sub(self.started?))
    }
}

/// The time on the clock of systemd's timestamps, which no time sync moves.
pub fn monotonic() -> Duration {
    // Linux always has this clock.
    clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).unwrap_or_default()
}
