//! The record of this boot's provisioning, which the stages share and `status` shows.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::cloud::Cloud;
use crate::error::Result;
use crate::facts;
use crate::spec::machine::{Ending, Stage};
use crate::sys::root::Root;
use crate::sys::store::state;

/// What the stages of one boot have done. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BootRecord {
    boot_id: String,
    pub platform: Platform,
    pub instance_id: String,
    pub stages: BTreeMap<Stage, StageRecord>,
    /// Why the platform is told that provisioning failed.
    pub failure: Option<String>,
    /// The network stage has gone through its plan, so scripts may count on its files, disks and users.
    #[serde(default)]
    pub is_prepared: bool,
}

/// The [`Cloud::name`] of the platform that was detected. The default is `None`, as cloud-init calls no platform.
#[derive(Serialize, Deserialize)]
pub struct Platform(String);

impl Platform {
    /// The name of `cloud`.
    pub fn of(cloud: &dyn Cloud) -> Self {
        Self(cloud.name().into())
    }
}

impl Default for Platform {
    fn default() -> Self {
        Self("None".into())
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A stage that has begun.
#[derive(Default, Serialize, Deserialize)]
pub struct StageRecord {
    /// When it began, in seconds since 1970.
    pub start: f64,
    /// When it ended, if it has.
    pub finished: Option<f64>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

/// What went wrong in one run of a stage.
#[derive(Default)]
pub struct StageOutcome {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    /// What is to follow once this is on record. Only a last stage that was not cut short has any.
    pub ending: Ending,
}

/// The time in seconds since 1970, or 0 if the clock is set before that.
pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |elapsed| elapsed.as_secs_f64())
}

impl BootRecord {
    /// Its name in the state directory.
    pub const FILE: &str = "last-boot.json";

    /// The saved record, if a stage has begun since the machine started.
    pub fn of_this_boot(root: &Root) -> Result<Option<Self>> {
        let saved = state::load_usable::<Self>(root, Self::FILE)?;
        Ok(saved.filter(|record| Some(&record.boot_id) == facts::boot_id(root).as_ref()))
    }

    /// The record as `stage` begins. What a repeated stage, and those after it, did before is forgotten.
    pub fn begin(root: &Root, stage: Stage) -> Self {
        // A record that cannot be read must not keep the machine from being provisioned.
        let mut record = Self::of_this_boot(root).ok().flatten().unwrap_or_default();
        // Without /proc there is no id, and no later stage takes this record for its own.
        record.boot_id = facts::boot_id(root).unwrap_or_default();
        record.stages.retain(|other, _| *other < stage);
        record.is_prepared &= stage == Stage::Final;
        record.stages.insert(stage, StageRecord { start: now(), ..StageRecord::default() });
        record
    }

    /// Ends `stage`. Each stage reads the user data anew, so what an earlier one has said is not said again.
    pub fn finish(&mut self, stage: Stage, mut outcome: StageOutcome) {
        outcome.errors.retain(|error| !self.errors().contains(&error));
        outcome.warnings.retain(|warning| !self.warnings().contains(&warning));
        if let Some(own) = self.stages.get_mut(&stage) {
            own.finished = Some(now());
            own.errors = outcome.errors;
            own.warnings = outcome.warnings;
        }
    }

    fn has_finished(&self, stage: Stage) -> bool {
        self.stages.get(&stage).is_some_and(|stage| stage.finished.is_some())
    }

    /// Whether the last stage has ended.
    pub fn is_finished(&self) -> bool {
        self.has_finished(Stage::Final)
    }

    /// Why the platform is to be told that provisioning failed, if it is. Users exist only after the network stage.
    pub fn failure_to_report(&self) -> Option<String> {
        if self.failure.is_none() && !self.has_finished(Stage::Network) {
            return Some("the network stage did not finish".into());
        }
        self.failure.clone()
    }

    /// The errors of all stages.
    pub fn errors(&self) -> Vec<&String> {
        self.stages.values().flat_map(|stage| &stage.errors).collect()
    }

    /// The warnings of all stages.
    pub fn warnings(&self) -> Vec<&String> {
        self.stages.values().flat_map(|stage| &stage.warnings).collect()
    }

    /// Stores the record in the state directory.
    pub fn save(&self, root: &Root) -> Result<()> {
        state::save(root, Self::FILE, self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

    fn booted() -> Fixture {
        let machine = Fixture::new();
        machine.write(BOOT_ID, "first");
        machine
    }

    fn run(machine: &Fixture, stage: Stage, errors: &[&str]) {
        let mut record = BootRecord::begin(&machine.cx.root, stage);
        record.is_prepared |= stage == Stage::Network;
        let errors = errors.iter().map(ToString::to_string).collect();
        record.finish(stage, StageOutcome { errors, ..StageOutcome::default() });
        record.save(&machine.cx.root).unwrap();
    }

    #[test]
    fn ready_is_reported_only_after_this_boots_network_stage_has_finished() {
        let machine = booted();
        let is_ready = || BootRecord::begin(&machine.cx.root, Stage::Final).failure_to_report().is_none();
        BootRecord::begin(&machine.cx.root, Stage::Network).save(&machine.cx.root).unwrap();
        assert!(!is_ready());
        run(&machine, Stage::Network, &["a step that is not essential"]);
        assert!(is_ready());
        machine.write(BOOT_ID, "second");
        assert!(!is_ready());
    }

    #[test]
    fn a_repeated_stage_forgets_itself_and_those_after_it() {
        let machine = booted();
        run(&machine, Stage::Local, &["local"]);
        run(&machine, Stage::Network, &["network"]);
        run(&machine, Stage::Final, &["final"]);
        let record = BootRecord::begin(&machine.cx.root, Stage::Network);
        assert_eq!(record.errors(), ["local"]);
        assert!(!record.is_prepared && !record.is_finished());
    }

    #[test]
    fn an_error_in_the_user_data_is_listed_by_the_first_stage_alone() {
        let machine = booted();
        run(&machine, Stage::Local, &["bad key"]);
        run(&machine, Stage::Network, &["bad key", "no disk"]);
        assert_eq!(BootRecord::of_this_boot(&machine.cx.root).unwrap().unwrap().errors(), ["bad key", "no disk"]);
    }
}
