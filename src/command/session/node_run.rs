//! The run of a node's whole plan, and what the node keeps of it.

use super::Session;
use crate::command::load::Loaded;
use crate::component::change::leftovers::made::Made;
use crate::component::change::leftovers::steps::phase_of;
use crate::engine::options::{Direction, RunOptions};
use crate::engine::record::Record;
use crate::error::ErrorKind;
use crate::error::Result;
use crate::facts::REBOOT_MARKER;
use crate::facts::Running;
use crate::spec::Capability;
use crate::sys::abandonable;
use crate::sys::root::Root;
use crate::sys::store::state;

impl Session {
    /// Runs a node's plan. Unless it is a preview, it becomes the last run.
    pub async fn run_node(&mut self, loaded: Loaded, options: RunOptions) -> Record {
        let is_preview = options.is_preview;
        let mut record = Record::begin(&loaded.facts.network.hostname, loaded.warnings());
        for warning in &record.warnings {
            self.observer.warned(warning);
        }
        if !is_preview {
            // A full disk is reported by the step that it stops, and may be what the run is to fix.
            let begun = record.clone();
            let _ = self.write_state(move |root| begun.save(root)).await;
        }
        let options = self.drain_only_for_a_change(&loaded, options).await;
        self.run_config(loaded, options, &mut record).await;
        if !is_preview {
            self.save_as_last_run(&record).await;
        }
        record
    }

    /// Runs a node's plan into `record`, and keeps track of what it puts on the node and takes away.
    pub async fn run_config(&mut self, loaded: Loaded, options: RunOptions, record: &mut Record) {
        let is_preview = options.is_preview;
        // A journal does this as it opens.
        if !is_preview
            && options.journal.is_none()
            && let Some(transition) = loaded.transition()
        {
            self.keep_note("the list of what nodeboot manages on the node", move |root| Made::note(root, &transition))
                .await;
        }
        let is_ours = loaded.node.has(Capability::OwnConfig);
        let claims = loaded.plan.claims();
        let paths = loaded.plan.paths();
        let running = loaded.facts.running();
        let selection = options.selection.clone();
        // The change that is undone ran no other phases than its undo does.
        let is_undo = options.direction == Direction::Undo;

        self.run_whole(loaded.plan, &loaded.secrets, options, record).await;

        record.reboot_pending = is_ours && self.root.exists(REBOOT_MARKER) && !loaded.node.spec.packages.never_reboot;
        // The steps' own remedies end in `nodeboot apply`.
        if !is_ours
            && let Some(failure) = record.failure.as_mut().filter(|failure| failure.kind != ErrorKind::Interrupted)
        {
            failure.remedy = "Run `nodeboot doctor` to find the cause. Fix it, then run `nodeboot repair`.".into();
        }
        if is_ours && !is_preview && record.failure.is_none() {
            let settle = move |root: &Root| {
                Made::settle(root, &claims, &paths, |claim| is_undo || selection.includes(phase_of(claim)))
            };
            self.keep_note("the list of what nodeboot removed from the node", settle).await;
            self.keep_note("the machine's network and hardware details", move |root| {
                state::save(root, Running::FILE, &running)
            })
            .await;
        }
    }

    /// Stores `record` as the last run's.
    pub async fn save_as_last_run(&mut self, record: &Record) {
        let record = record.clone();
        self.keep_note("this run", move |root| record.save(root)).await;
    }

    /// As [`Session::write_state`], for a note whose loss is worth no more than a warning.
    pub async fn keep_note(&mut self, what: &str, write: impl FnOnce(&Root) -> Result<()> + Send + 'static) {
        if let Err(error) = self.write_state(write).await {
            self.observer.warned(&format!("{what} could not be recorded: {error}"));
        }
    }

    /// Writes files outside a plan, even in a run that is being stopped, unless the disk hangs.
    pub async fn write_state(&mut self, write: impl FnOnce(&Root) -> Result<()> + Send + 'static) -> Result<()> {
        let root = self.root.clone();
        self.run_with_grace(abandonable(move || write(&root))).await
    }
}
