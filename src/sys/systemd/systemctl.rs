//! systemd, through `systemctl` and `journalctl`. Only the state of units is read over D-Bus.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;

use super::bus;
use super::manager::{Action, Pace, Systemd};
use super::unit::Unit;
use crate::error::Result;
use crate::sys::process::{Command, Processes};

/// The machine's systemd.
pub struct Systemctl(pub Arc<dyn Processes>);

#[async_trait]
impl Systemd for Systemctl {
    async fn show_all(&self, units: &[&str]) -> Result<Vec<Unit>> {
        bus::show_all(units).await
    }

    async fn perform(&self, action: Action, units: &[&str], pace: Pace) -> Result<()> {
        let mut command = systemctl(arguments(action)).args(units);
        if pace == Pace::Slow {
            command = command.slow();
        }
        self.0.attempt(&command).await?;
        Ok(())
    }

    async fn journal(&self, unit: &str, since: SystemTime) -> Result<String> {
        let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let read = Command::new("journalctl").args(["--no-pager", "-q", "-o", "cat", "-n", "500", "-u", unit]);
        self.0.run(&read.arg(format!("--since=@{}.{:06}", since.as_secs(), since.subsec_micros()))).await
    }

    async fn is_stopping(&self) -> bool {
        let jobs = self.0.run(&systemctl(&["list-jobs", "--no-legend", "shutdown.target"])).await;
        jobs.is_ok_and(|jobs| jobs.contains("shutdown.target"))
    }
}

fn systemctl(args: &[&str]) -> Command {
    Command::new("systemctl").args(args)
}

/// The arguments that have `systemctl` do `action`.
pub(in crate::sys) fn arguments(action: Action) -> &'static [&'static str] {
    match action {
        Action::Start => &["start"],
        Action::Stop => &["stop"],
        Action::Restart => &["restart"],
        Action::Enable => &["enable"],
        Action::EnableNow => &["enable", "--now"],
        Action::EnableWithoutReload => &["enable", "--no-reload"],
        Action::DisableNow => &["disable", "--now"],
        Action::Mask => &["mask"],
        Action::Unmask => &["unmask"],
        Action::ResetFailed => &["reset-failed"],
        Action::Reload => &["daemon-reload"],
    }
}
