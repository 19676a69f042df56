//! `boot`: first-boot provisioning, in cloud-init's place.
//!
//! A failure ends nothing but its own step, for a VM that nobody can log in to cannot be fixed.

mod cloud_init_files;
mod earlier;
mod ending;
mod node;
pub mod record;
mod stage;
mod unfinished;
mod user_data;

use std::sync::Arc;
use std::time::Duration;

use self::record::BootRecord;
use self::stage::StageRun;
pub use self::unfinished::FailedScripts;
use super::CommandError;
use super::session::require_root;
use crate::cloud::boot::{BootContext, PlatformOptions, Waiter};
use crate::command::session::stored;
use crate::engine::Observer;
use crate::engine::deadline::Deadline;
use crate::engine::lock::Lock;
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::spec::machine::{Ending, Stage};
use crate::sys::cloud_init;
use crate::sys::root::Root;
use crate::sys::system::System;

/// What `boot` is asked to do.
pub struct Request {
    /// The one stage to run. With none, all of them run.
    pub stage: Option<Stage>,
    pub platform: PlatformOptions,
    pub deadline: Duration,
    /// What to do with scripts that have failed, if not the usual.
    pub failed_scripts: Option<FailedScripts>,
}

/// How `boot` ended.
pub struct Booted {
    /// The record of this boot. What failed within a stage is in it.
    pub record: BootRecord,
    /// A signal stopped it, so no later stage was begun.
    pub was_signalled: bool,
    /// The user data's `final_message`, after the last stage.
    pub message: Option<String>,
}

/// Runs the stages, until a signal comes.
pub async fn run(request: &Request, observer: Arc<dyn Observer>) -> Result<Booted, CommandError> {
    let root = Root::system();
    let system = System::real();
    require_root()?;
    if cloud_init::is_enabled(&root) {
        let error = Error::input("cloud-init is enabled on this machine, and would provision it too");
        return Err(error.remedy("Uninstall cloud-init, or create /etc/cloud/cloud-init.disabled and reboot.").into());
    }
    let mut waiter = Waiter { deadline: Deadline::start(request.deadline)?, observer };
    let take_lock = || async { Lock::take_at(&root, cloud_init::BOOT_LOCK) };
    let _lock = waiter.run("start", async |reporter| reporter.retry(Backoff::POLL, take_lock).await).await?;

    let stages = match request.stage {
        Some(only) => vec![only],
        None => vec![Stage::Local, Stage::Network, Stage::Final],
    };
    let mut record = BootRecord::default();
    let mut state_warnings = stored::set_damaged_aside(&root);
    let mut ending = Ending::default();
    for stage in stages {
        record = BootRecord::begin(&root, stage);
        // A full disk must not keep the root file system from being grown.
        let first_save = save(&root, &record);
        let context = BootContext { root: root.clone(), stage, options: request.platform.clone() };
        let mut outcome = StageRun::new(context, &system, &mut waiter, &mut record)
            .run(request.deadline, request.failed_scripts)
            .await;
        outcome.warnings.append(&mut state_warnings);
        if let Err(error) = first_save {
            outcome.warnings.push(error.cause);
        }
        ending = std::mem::take(&mut outcome.ending);
        record.finish(stage, outcome);
        if let Err(error) = save(&root, &record) {
            waiter.observer.warned(&format!("this stage could not be recorded: {error}"));
        }
        if waiter.deadline.was_signalled() {
            break;
        }
    }
    // A shutdown sends a signal too, which has stopped nothing.
    let was_signalled = waiter.deadline.was_signalled();
    if let Some(power) = ending.power.filter(|_| !was_signalled)
        && let Err(error) = ending::change_power(&power, &record.instance_id, &root, &system).await
    {
        record.stages.entry(Stage::Final).or_default().errors.push(format!("power_state: {error}"));
        save(&root, &record)?;
    }
    let message = ending.message.map(|template| ending::message(&template, &root, &record));
    Ok(Booted { record, was_signalled, message })
}

fn save(root: &Root, record: &BootRecord) -> Result<()> {
    record.save(root)?;
    cloud_init_files::write(root, record)
}
