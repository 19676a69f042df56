//! The work of the snapshots' timer: take one, verify it, prune the old ones, and have the hook copy it away.
//!
//! It takes no lock, so no operator waits for it.

use std::path::PathBuf;

use crate::command::CommandError;
use crate::command::load;
use crate::command::session::{Session, require_root};
use crate::component::etcd::integrity;
use crate::component::etcd::member::LocalMember;
use crate::component::os::hook_script::Hook;
use crate::component::os::proxy;
use crate::component::timers::attempt::{self, Attempt};
use crate::component::timers::snapshots;
use crate::engine::options::RunOptions;
use crate::engine::plan::Draft;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::order::phase::Phase;
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::secret::Redactor;
use crate::spec::node::Node;
use crate::spec::{self, OnFailure, When, document};
use crate::sys::abandonable;
use crate::sys::root::Root;
use crate::sys::system::System;

/// The wait for a member that a run is just restarting.
const QUORUM: Backoff = Backoff::STEADY.timeout(std::time::Duration::from_secs(60));

/// Does one round, and notes how it went for `doctor`.
pub async fn snapshot(session: &mut Session) -> Result<(), CommandError> {
    require_root()?;
    let (node, facts) = load::saved_node_alone(&session.root)?;
    let member = LocalMember::of(&node, &facts)?;
    let secrets = document::redactor(&node.spec);
    let result = round(session, &node, &member, &secrets).await;
    let failure = result.as_ref().err().map(|error| secrets.scrub(&with_evidence(error)));
    session.keep_note("this snapshot", move |root| Attempt::note(root, attempt::SNAPSHOT, failure)).await;
    Ok(result.map_err(|error| error.or_code(ExitCode::EtcdRunning))?)
}

fn with_evidence(error: &Error) -> String {
    error.evidence.as_ref().map_or(error.cause.clone(), |line| format!("{}: {line}", error.cause))
}

async fn round(session: &mut Session, node: &Node, member: &LocalMember, secrets: &Redactor) -> Result<()> {
    let settings = &node.spec.timers.snapshots;
    let (root, system) = (session.root.clone(), session.system.clone());
    let path =
        session.run_with_deadline("snapshot", async |reporter| take(&root, &system, member, reporter).await).await?;
    snapshots::prune(&root, &path, settings.count())?;
    session.did(Phase::Etcd, "snapshot", format!("save {}", path.display()));
    let Some(script) = &settings.hook else { return Ok(()) };

    let hook = spec::Hook {
        name: "nodeboot-snapshot".into(),
        before: None,
        after: None,
        run: script.clone(),
        timeout: None,
        on_failure: OnFailure::Fail,
        when: When::Always,
    };
    let mut environment = proxy::variables(&node.spec.proxy);
    environment.insert("NODEBOOT_SNAPSHOT".into(), path.display().to_string());
    let mut plan = Draft::default();
    plan.add(Phase::Etcd, StepName::task("snapshot-hook", "the snapshot's hook"), Hook::new(hook, environment));
    let copied = session.run_part(plan.finish()?, secrets, RunOptions::default()).await;
    copied.map_err(|error| error.context("the snapshot was saved, but its hook has failed"))
}

/// Saves a snapshot that is known to be whole, and returns its path.
async fn take(root: &Root, system: &System, member: &LocalMember, reporter: &Reporter) -> Result<PathBuf> {
    let client = member.endpoint.connect()?;
    // A member that is cut off would give old data.
    reporter.retry(QUORUM, || client.require_quorum()).await?;
    root.remove(&workplace())?;
    snapshots::make_room(root, client.status().await?.size)?;
    let path = snapshots::next_path();
    let unverified = workplace().join("snapshot");
    member.save_snapshot(root, system, &unverified).await?;
    let file = root.join(&unverified);
    let verified =
        abandonable(move || integrity::verify(&file, false)).await.and_then(|_| root.rename(&unverified, &path));
    root.remove(&workplace())?;
    verified.map(|()| path)
}

/// Where a snapshot lies until it is verified. Nothing else uses this directory, so what a kill leaves there can go.
fn workplace() -> PathBuf {
    snapshots::directory().join(".scheduled")
}
