//! One stage of a boot: find the platform, read the user data, and run the plan.

use std::time::Duration;

use super::record::{BootRecord, Platform, StageOutcome};
use super::unfinished::{self, FailedScripts};
use super::user_data::UserData;
use super::{earlier, node, user_data};
use crate::cloud::CLOUDS;
use crate::cloud::boot::{BootContext, Waiter};
use crate::cloud::detect::{self, Detected};
use crate::engine::Engine;
use crate::engine::deadline::Stop;
use crate::engine::options::RunOptions;
use crate::engine::record::{Record, StepOutcome, StepRecord};
use crate::error::{Error, Result};
use crate::facts::{self, Facts};
use crate::input::kubeadm;
use crate::plans::first_boot::{self, Boot};
use crate::resource::storage::device;
use crate::retry::reporter::Reporter;
use crate::secret::Redactor;
use crate::spec::Problems;
use crate::spec::machine::{Instance, Machine, Stage};
use crate::sys::system::System;

/// A stage that is under way.
pub struct StageRun<'a> {
    context: BootContext,
    system: &'a System,
    waiter: &'a mut Waiter,
    record: &'a mut BootRecord,
    outcome: StageOutcome,
}

impl<'a> StageRun<'a> {
    /// A run of the stage that `context` names. It keeps `record` up to date, and does not save it.
    pub fn new(context: BootContext, system: &'a System, waiter: &'a mut Waiter, record: &'a mut BootRecord) -> Self {
        Self { context, system, waiter, record, outcome: StageOutcome::default() }
    }

    /// Runs the stage to its end, whatever fails, unless a signal or the deadline stops it.
    ///
    /// A node's config in the user data gets `node_deadline` for itself.
    pub async fn run(mut self, node_deadline: Duration, failed_scripts: Option<FailedScripts>) -> StageOutcome {
        let stage = self.context.stage;
        if stage == Stage::Network {
            // This stage decides anew what the platform is told.
            self.record.failure = None;
        }
        let mut problems = Problems::default();
        let detected = match self.detect(&mut problems).await {
            Ok(detected) => detected,
            Err(error) => {
                self.fail(error.cause);
                return self.outcome;
            }
        };
        let cloud = detected.as_ref().map(|detected| detected.cloud);
        self.record.platform = cloud.map_or_else(Platform::default, Platform::of);
        let instance = self.describe_vm(detected, &mut problems).await;
        // What runs only once is kept for a boot that can give it all that it needs.
        let is_too_early = stage == Stage::Final && !self.record.is_prepared;
        if is_too_early && cloud.is_some() {
            let error = "the network stage was not completed, so packages and scripts wait for the next boot";
            self.outcome.errors.push(error.into());
        }
        let mut can_provision = instance.is_some() && !is_too_early;
        // A VM that is not described has no user data. Its own id is known only if no platform claims to give one.
        let id = if cloud.is_none() { facts::instance_id(&self.context.root) } else { String::new() };
        let instance = instance.unwrap_or(Instance { id, ..Instance::default() });
        self.record.instance_id.clone_from(&instance.id);
        let platform = self.record.platform.to_string();
        let read = user_data::read(&platform, &instance, &self.context, self.waiter, &mut problems).await;
        if let Ok(user_data) = &read {
            kubeadm::advise(&user_data.machine, &mut problems);
        }
        self.outcome.errors.extend(problems.errors.iter().map(ToString::to_string));
        self.outcome.warnings.extend(problems.warnings.iter().map(ToString::to_string));
        let UserData { mut machine, is_whole } = match read {
            Ok(user_data) => user_data,
            Err(error) => {
                self.fail(error.cause);
                return self.outcome;
            }
        };
        if stage == Stage::Final && can_provision && !is_whole {
            self.outcome.errors.push("an `#include` is missing, so packages and scripts wait for the next boot".into());
            can_provision = false;
        }
        if can_provision {
            machine = earlier::as_first_read(machine, &instance.id, &self.context.root, &mut self.outcome.warnings);
        }
        if stage == Stage::Network && can_provision {
            self.note_lockout(&instance, &machine);
            if let Err(error) = unfinished::prepare(&self.context.root, &instance.id, &machine, failed_scripts) {
                self.outcome.errors.push(error.cause);
            }
        }

        let context = self.context.clone();
        let failure = self.record.failure_to_report();
        let boot = Boot { context: &context, cloud, instance: &instance, can_provision, failure };
        match self.run_plan(&machine, &boot).await {
            Ok(()) => self.record.is_prepared |= can_provision && stage == Stage::Network,
            Err(error) if error.kind.is_stop() => {
                // The node may rely on the packages and scripts that were cut short.
                self.fail(error.cause);
                return self.outcome;
            }
            Err(error) => self.fail(error.cause),
        }

        if can_provision
            && stage == Stage::Final
            && let Some(config) = &machine.node
        {
            let observer = self.waiter.observer.clone();
            if let Err(error) = node::apply_once(&context.root, &instance.id, config, node_deadline, observer).await {
                self.outcome.errors.push(format!("the node's config: {error}"));
            }
        }
        if can_provision && stage == Stage::Final {
            self.outcome.ending = machine.ending;
        }
        self.outcome
    }

    /// Looks for the platform. An error is a signal or the deadline.
    async fn detect(&mut self, problems: &mut Problems) -> Result<Option<Detected>> {
        let search = async |_: &Reporter| {
            device::settle(&self.context.root, self.system).await;
            detect::detect(CLOUDS, &self.context, self.system, problems).await
        };
        self.waiter.run("platform", search).await
    }

    /// All that the platform says of the VM. If there is no such description, the outcome says why.
    async fn describe_vm(&mut self, detected: Option<Detected>, problems: &mut Problems) -> Option<Instance> {
        let Some(detected) = detected else {
            self.outcome.warnings.push(format!("{}, so nothing is provisioned", detect::nothing_found(CLOUDS)));
            return None;
        };
        match self.complete(detected, problems).await {
            Ok(instance) => return Some(instance),
            // Only the stage that makes the users decides whether anyone can log in.
            Err(error) if self.context.stage == Stage::Network => self.fail(error.cause),
            Err(error) => self.outcome.errors.push(error.cause),
        }
        None
    }

    async fn complete(&mut self, detected: Detected, problems: &mut Problems) -> Result<Instance> {
        let mut instance = detected.instance?;
        detected.cloud.complete(&mut instance, &self.context, self.system, self.waiter, problems).await?;
        Ok(instance)
    }

    /// Notes that the platform's admin has no way in. The rest of the VM is provisioned all the same.
    fn note_lockout(&mut self, instance: &Instance, machine: &Machine) {
        let Some(admin) = &instance.admin else { return };
        if can_anyone_log_in(instance, machine) {
            return;
        }
        if instance.missing_keys.is_empty() {
            self.outcome.warnings.push(format!("the platform gave {admin} no SSH key and no password"));
        } else {
            self.fail(format!(
                "nobody can log in: the SSH key of {admin} was not found on the provisioning CD-ROM, in IMDS or in \
                 the goal state"
            ));
        }
    }

    /// Runs every step, and notes those that fail. An error is a plan that cannot be made, a signal or the deadline.
    async fn run_plan(&mut self, machine: &Machine, boot: &Boot<'_>) -> Result<()> {
        self.require_no_signal()?;
        let facts = Facts::of_boot(&self.context.root);
        let plan = first_boot::plan_stage(machine, &facts, boot)?;
        let engine = Engine {
            system: self.system.clone(),
            root: self.context.root.clone(),
            options: RunOptions { goes_on: true, ..RunOptions::default() },
            secrets: &passwords(machine, boot.instance),
            observer: &*self.waiter.observer,
        };
        let mut run = Record::begin("", Vec::new());
        engine.run(plan, &mut self.waiter.deadline, &mut run).await;
        self.outcome.warnings.extend(run.warnings);
        note_failed_steps(&run.steps, self.record, &mut self.outcome);
        match run.failure {
            Some(failure) => Err(Error::new(failure.cause).kind(failure.kind)),
            None => self.require_no_signal(),
        }
    }

    fn require_no_signal(&self) -> Result<()> {
        if self.waiter.deadline.was_signalled() { Err(Stop::Signal.before_start()) } else { Ok(()) }
    }

    /// Notes an error for which provisioning counts as failed. The platform is told of the first.
    fn fail(&mut self, error: String) {
        self.record.failure.get_or_insert_with(|| error.clone());
        self.outcome.errors.push(error);
    }
}

fn can_anyone_log_in(instance: &Instance, machine: &Machine) -> bool {
    // The password itself is known only at the first boot.
    let has_password = instance.password.is_some() || instance.allows_passwords == Some(true);
    let has_key = !instance.keys.is_empty() || !machine.default_user_keys.is_empty();
    let sets_password = !machine.passwords.is_empty();
    has_password
        || has_key
        || sets_password
        || machine.users.iter().any(|user| !user.keys.is_empty() || user.password.is_some())
}

/// Lists every failed step as an error. Only an essential one makes provisioning count as failed.
fn note_failed_steps(steps: &[StepRecord], record: &mut BootRecord, outcome: &mut StageOutcome) {
    for step in steps.iter().filter(|step| step.outcome == StepOutcome::Failed) {
        let error = format!("{}: {}", step.name, step.summary.as_deref().unwrap_or(""));
        if step.is_essential {
            record.failure.get_or_insert_with(|| error.clone());
        }
        outcome.errors.push(error);
    }
}

/// A redactor that knows the user data's secrets, and the password of the platform's admin.
fn passwords(machine: &Machine, instance: &Instance) -> Redactor {
    let mut secrets = machine.secrets();
    if let Some(password) = &instance.password {
        secrets.learn(password.expose());
    }
    secrets
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::order::phase::Phase;

    fn step(label: &str, outcome: StepOutcome, is_essential: bool) -> StepRecord {
        StepRecord { is_essential, summary: Some("why".into()), ..StepRecord::new(Phase::Accounts, label, outcome) }
    }

    #[test]
    fn the_platform_is_told_of_the_first_essential_failure_whatever_the_labels_say() {
        let mut record = BootRecord::default();
        let mut outcome = StageOutcome::default();
        let harmless = [step("SSH host keys", StepOutcome::Failed, false), step("a", StepOutcome::Changed, true)];
        note_failed_steps(&harmless, &mut record, &mut outcome);
        assert_eq!(record.failure, None);

        let essential = [step("b", StepOutcome::Failed, true), step("c", StepOutcome::Failed, true)];
        note_failed_steps(&essential, &mut record, &mut outcome);
        assert_eq!(record.failure.as_deref(), Some("b: why"));
        assert_eq!(outcome.errors, ["SSH host keys: why", "b: why", "c: why"]);
    }
}
