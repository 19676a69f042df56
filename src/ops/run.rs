//! `apply`, `plan` and `status`: running a plan on this machine, and the record of it.

use std::sync::Arc;
use std::time::Duration;

use super::Refusal;
use super::load::{self, Inputs, Loaded, Target};
use crate::engine::limit::Limit;
use crate::engine::lock::Lock;
use crate::engine::record::Record;
use crate::engine::{Engine, Observer, OnFailure};
use crate::error::{Error, Result};
use crate::host::facts::REBOOT_MARKER;
use crate::host::root::Root;
use crate::host::{blocking, cloud_init};
use crate::notes::{Backoff, Note};
use crate::phase::Selection;
use crate::phases::{self, Errand};

pub struct Options {
    pub target: Target,
    pub selection: Selection,
    pub deadline: Duration,
    /// `nodeboot boot` is the caller, and so is not waited for.
    pub is_within_boot: bool,
}

impl Options {
    async fn run(
        &self,
        loaded: Loaded,
        is_preview: bool,
        limit: &mut Limit,
        observer: &dyn Observer,
        record: &mut Record,
    ) {
        let on_failure = if is_preview { OnFailure::GoOn } else { OnFailure::Stop };
        let engine = Engine {
            root: Root::system(),
            is_preview,
            on_failure,
            selection: &self.selection,
            secrets: &loaded.secrets,
            observer,
        };
        record.warnings.iter().for_each(|warning| observer.warned(warning));
        engine.run(loaded.plan, limit, record).await;
    }
}

pub async fn preview(inputs: &Inputs, options: &Options, observer: &dyn Observer) -> Result<Record, Refusal> {
    let loaded = load::load(inputs, options.target)?;
    let mut record = Record::begin(&loaded.facts.hostname, loaded.warnings());
    options.run(loaded, true, &mut Limit::start(options.deadline)?, observer, &mut record).await;
    Ok(record)
}

pub fn require_root() -> Result<()> {
    let error = Error::input("only root can change this machine");
    let error = error.remedy("Use sudo; or `nodeboot render` and `nodeboot validate`, which need no privilege.");
    if nix::unistd::geteuid().is_root() { Ok(()) } else { Err(error) }
}

/// Waits for cloud-init and for any other run, and only then reads the input and the machine.
async fn begin(
    inputs: &Inputs,
    options: &Options,
    observer: Arc<dyn Observer>,
) -> Result<(Loaded, Lock, Limit), Refusal> {
    let root = Root::system();
    require_root()?;
    let mut limit = Limit::start(options.deadline)?;
    let report = move |note: &Note| {
        if let Note::Waiting(reason) = note {
            observer.waiting("start", &reason.cause);
        }
    };
    let is_free = || async {
        match !options.is_within_boot && cloud_init::is_busy(&root).await {
            true => Err(Error::new("cloud-init, or `nodeboot boot` in its place, is still at work").transient()),
            false => Lock::take(&root),
        }
    };
    let lock = limit.bound(report, async |notes| notes.retry(Backoff::POLL, is_free).await).await?;
    Ok((load::load(inputs, options.target)?.require_node()?, lock, limit))
}

pub async fn apply(inputs: &Inputs, options: &Options, observer: Arc<dyn Observer>) -> Result<Record, Refusal> {
    let root = Root::system();
    let (loaded, _lock, mut limit) = begin(inputs, options, observer.clone()).await?;
    let mut record = Record::begin(&loaded.facts.hostname, loaded.warnings());
    blocking(|| record.save(&root))?;
    options.run(loaded, false, &mut limit, &*observer, &mut record).await;
    record.reboot_pending = root.exists(REBOOT_MARKER);
    if let Err(error) = blocking(|| record.save(&root)) {
        observer.warned(&format!("this run could not be recorded: {error}"));
    }
    Ok(record)
}

/// One part of the saved config's plan, for a file that we installed. It is not recorded as a run.
pub async fn errand(errand: Errand, observer: Arc<dyn Observer>) -> Result<Record, Refusal> {
    let target = Target::ThisMachine { replace_pki: false, wait: None };
    let options =
        &Options { target, selection: Selection::default(), deadline: Duration::from_secs(600), is_within_boot: false };
    let (loaded, _lock, mut limit) = begin(&Inputs::default(), options, observer.clone()).await?;
    let plan = phases::errand(errand, &loaded.config, &loaded.facts, &loaded.secrets)?;
    let mut record = Record::begin(&loaded.facts.hostname, Vec::new());
    options.run(Loaded { plan, ..loaded }, false, &mut limit, &*observer, &mut record).await;
    Ok(record)
}
