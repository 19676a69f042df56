//! systemd's account of a service's last start, which can show that one setting has made it fail.

use std::ops::RangeInclusive;

use super::effective::{EffectiveUnit, Setting};
use crate::component::check::ask;
use crate::sys::process::Command;
use crate::sys::system::System;

const PROPERTIES: &str = "--property=Result,ConditionResult,ConditionTimestampMonotonic,AssertResult,\
    AssertTimestampMonotonic,ExecCondition,ExecStartPre,ExecStart,ExecStartPost";
/// The statuses with which systemd reports that it could not set a process up.
const SET_UP: RangeInclusive<u32> = 200..=245;
/// The one of them that means a program which cannot be run, as when ours is missing.
const CANNOT_EXECUTE: u32 = 203;

/// The properties of a unit. One that is a list of commands has a line for each.
pub struct LastStart(pub String);

impl LastStart {
    /// Asks systemd. If it does not answer, nothing is shown.
    pub async fn of(system: &System, unit: &str) -> Self {
        Self(ask(system.run(&Command::new("systemctl").args(["show", PROPERTIES, unit]))).await.unwrap_or_default())
    }

    fn all(&self, name: &str) -> Vec<&str> {
        self.0.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('=')).collect()
    }

    fn is(&self, name: &str, value: &str) -> bool {
        self.all(name) == [value]
    }

    fn could_not_set_up(&self) -> bool {
        let mut statuses = [self.all("ExecStartPre"), self.all("ExecStart")].concat().into_iter().filter_map(failure);
        statuses.any(|status| SET_UP.contains(&status) && status != CANNOT_EXECUTE)
    }

    /// How `setting` has made the start fail, if this account shows that it has.
    pub fn blames(&self, unit: &EffectiveUnit, setting: &Setting) -> Option<String> {
        let key = setting.key.as_str();
        if key.starts_with("Exec") {
            let index = unit.list(key).iter().position(|other| std::ptr::eq(*other, setting))?;
            let status = failure(self.all(key).get(index)?)?;
            return Some(format!("its {key} ends with status {status}"));
        }
        if let Some(kind) = ["Condition", "Assert"].into_iter().find(|kind| key.starts_with(kind)) {
            let has_failed =
                self.is(&format!("{kind}Result"), "no") && !self.is(&format!("{kind}TimestampMonotonic"), "0");
            return has_failed.then(|| format!("its {key} is not met"));
        }
        let is_blamed = match key {
            "MemoryMax" | "MemoryLimit" => self.is("Result", "oom-kill"),
            "EnvironmentFile" => self.is("Result", "resources"),
            "Type" | "TimeoutStartSec" | "TimeoutSec" | "RuntimeMaxSec" => self.is("Result", "timeout"),
            "WatchdogSec" => self.is("Result", "watchdog"),
            "WorkingDirectory"
            | "Group"
            | "SupplementaryGroups"
            | "StandardOutput"
            | "StandardError"
            | "CPUAffinity"
            | "AppArmorProfile"
            | "ReadWritePaths"
            | "BindPaths"
            | "BindReadOnlyPaths" => self.could_not_set_up(),
            _ => false,
        };
        is_blamed.then(|| format!("its {key} setting makes the unit fail"))
    }
}

/// The status of a command that has failed, from `{ path=… ; ignore_errors=no ; … ; code=exited ; status=1 }`.
fn failure(command: &str) -> Option<u32> {
    let status = command.rsplit_once("; status=")?.1.split(['/', ' ']).next()?.parse().ok()?;
    (status != 0 && command.contains("; ignore_errors=no ;")).then_some(status)
}
