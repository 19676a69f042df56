//! `apply` and `plan`: an input's plan, on this machine.

mod late_file;
mod runtime_source;
mod signing;
mod sub_plan;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use self::runtime_source::Choice;
pub use self::sub_plan::sub_plan;
use super::change::pending::Pending;
use super::change::{self, Terms};
use super::load::{Inputs, Planned};
use super::session::{Session, require_root};
use super::{CommandError, etcd, load};
use crate::command::import::kube_env;
use crate::command::inspect::history::diff;
use crate::command::inspect::history::store::History;
use crate::command::load::Loaded;
use crate::engine::Observer;
use crate::engine::options::RunOptions;
use crate::engine::record::Record;
use crate::error::Result;
use crate::facts::REBOOT_MARKER;
use crate::order::phase::Phase;
use crate::resource::storage::mount::mounted_at;
use crate::retry::reporter::Reporter;
use crate::spec::RuntimeSource;
use crate::spec::document;
use crate::sys::system::System;

/// How `apply` or `plan` is to run.
pub struct Options {
    pub terms: Terms,
    pub deadline: Duration,
    /// `nodeboot boot` is the caller, and so is not waited for.
    pub is_within_boot: bool,
}

impl Options {
    /// The options of the run that `nodeboot boot` makes for a config in the user data.
    pub fn within_boot(deadline: Duration) -> Self {
        Self { terms: Terms::default(), deadline, is_within_boot: true }
    }
}

/// What `plan` found.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    #[serde(flatten)]
    pub record: Record,
    /// All that the input asks of a first boot, if it is user data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data: Option<Value>,
}

/// Checks each step of the input's plan, and changes nothing.
pub async fn preview(inputs: Inputs, options: Options, observer: Arc<dyn Observer>) -> Result<Preview, CommandError> {
    let mut session = Session::read_only(options.deadline, observer)?;
    let mut inputs = session.run_with_deadline("kube-env", async |reporter| inputs.gathered(reporter).await).await?;
    let run_options = options.terms.preview_options();
    let planned = load::load_from(&session.root, &inputs, options.terms.purpose())?;
    let warnings = planned.warnings();
    let user_data = planned.listing().cloned();
    let record = match planned {
        Planned::Node(loaded) => {
            // A preview refreshes no list.
            let is_baked = loaded.facts.installed.is_baked;
            let choice = runtime_source::look(&session.system, &loaded.node.spec, is_baked).await?;
            session.run_node(follow(choice, &mut inputs, *loaded, &options)?, run_options).await
        }
        Planned::UserData { hostname, plan, secrets, .. } => {
            for warning in &warnings {
                session.observer.warned(warning);
            }
            let mut record = Record::begin(&hostname, warnings);
            session.run(*plan, &secrets, run_options, &mut record).await;
            record.reboot_pending = session.root.exists(REBOOT_MARKER);
            record
        }
    };
    Ok(Preview { record, user_data })
}

/// Makes this machine the node that the input describes.
///
/// The input and the machine are read only once cloud-init and any other run have ended.
pub async fn apply(inputs: Inputs, options: Options, observer: Arc<dyn Observer>) -> Result<Record, CommandError> {
    std::thread::spawn(crate::x509::seed_randomness);
    require_root()?;
    let mut session = Session::read_only(options.deadline, observer)?;
    session.lock(!options.is_within_boot).await?;
    etcd::resume::finish(&mut session).await?;
    let system = session.system.clone();
    runtime_source::ask_ahead(&system);
    let mut inputs =
        session.run_with_deadline("kube-env", async |reporter| gather(inputs, &system, reporter).await).await?;
    if let Some(pending) = Pending::load(&session.root)?.filter(Pending::is_being_undone) {
        return_first(&mut session, pending).await;
    }
    let mut loaded = load::load(&inputs, options.terms.purpose())?;
    if let Some(pending) = Pending::load(&session.root)?
        && let Some(previous) = History::load(&session.root)?.get(pending.previous)
        && diff::is_same(&previous.config, &document::with_secrets(&loaded.given))
    {
        // The journal leads straight there, past guards that would see only what is half installed.
        return_first(&mut session, pending).await;
        loaded = load::load(&inputs, options.terms.purpose())?;
    }
    if late_file::wait(&mut session, &loaded, options.is_within_boot).await? {
        loaded = load::load(&inputs, options.terms.purpose())?;
    }
    // A new VM's plan depends on what its old disk may hold, so that disk is mounted first.
    if let Some(mount_point) = loaded.deciding_mount()
        && options.terms.selection.includes(Phase::Disks)
        && mounted_at(&session.root, mount_point)?.is_none()
    {
        session.run_part(loaded.plan, &loaded.secrets, RunOptions::only(&[Phase::Accounts, Phase::Disks])).await?;
        loaded = load::load(&inputs, options.terms.purpose())?;
    }
    if options.terms.selection.includes(Phase::Packages) {
        let mut choice = runtime_source::look(&system, &loaded.node.spec, loaded.facts.installed.is_baked).await?;
        if choice == Choice::UpstreamUnlessOffered {
            let part = RunOptions { selection: options.terms.selection.clone(), ..RunOptions::default() };
            choice = runtime_source::look_afresh(&mut session, loaded, part).await?;
            loaded = load::load(&inputs, options.terms.purpose())?;
        }
        loaded = follow(choice, &mut inputs, loaded, &options)?;
    }
    let is_whole_run = options.terms.proves(&loaded);
    if is_whole_run && let Some(setting) = signing::setting_of_cluster(&session.root, &loaded.node).await {
        document::overlay(&mut inputs.overlay, setting);
        loaded = load::load(&inputs, options.terms.purpose())?;
    }
    let joining = (is_whole_run && loaded.facts.is_first_run()).then(|| loaded.node.clone());
    let record = Box::pin(change::run(&mut session, loaded, &options.terms)).await?;
    if record.failure.is_none()
        && let Some(node) = joining
        && let Some(setting) = signing::setting_of_cluster(&session.root, &node).await
    {
        document::overlay(&mut inputs.overlay, setting);
        let loaded = load::load(&inputs, options.terms.purpose())?;
        return Box::pin(change::run(&mut session, loaded, &options.terms)).await;
    }
    Ok(record)
}

/// The node as it is planned once its containerd is chosen.
fn follow(choice: Choice, inputs: &mut Inputs, mut loaded: Loaded, options: &Options) -> Result<Loaded, CommandError> {
    match choice {
        Choice::Planned => {}
        Choice::Warned(warning) => loaded.problems.warn("runtime", warning),
        Choice::Upstream | Choice::UpstreamUnlessOffered => {
            document::overlay(&mut inputs.overlay, json!({"runtime": {"source": RuntimeSource::Upstream}}));
            loaded = load::load(inputs, options.terms.purpose())?;
        }
    }
    Ok(loaded)
}

/// Undoes an unfinished change. If the node does not recover by that, the input may be what cures it.
async fn return_first(session: &mut Session, pending: Pending) {
    let time_left = session.time_left();
    let failure = match change::finish_undo(session, pending).await {
        Ok(run) => run.failure.map(|failure| failure.cause),
        Err(error) => Some(error.to_string()),
    };
    if let Some(cause) = failure {
        session.observer.warned(&format!("the previous config does not work either: {cause}"));
    }
    session.renew_deadline(time_left);
}

/// Fetches what the inputs name. Unlike a preview, it may download a release in order to learn its version.
async fn gather(inputs: Inputs, system: &System, reporter: &Reporter) -> Result<Inputs> {
    let mut inputs = inputs.gathered(reporter).await?;
    if let Some(mut metadata) = inputs.metadata.take() {
        kube_env::learn_release(&mut metadata, &inputs.settings_alone(), system, reporter).await?;
        inputs.metadata = Some(metadata);
    }
    Ok(inputs)
}
