//! Follows a pod through a proof: tells a new container from an old one, and gives up early on one that cannot start.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::manifest::Manifest;
use super::state::PodState;
use super::{complaints, log};
use crate::component::proof::watchdog::Throttle;
use crate::component::runtime::client::{Runtime, RuntimeAccess};
use crate::component::runtime::container::{Container, State};
use crate::engine::context::Context;
use crate::error::{Error, Result};
use crate::sys::systemd::monotonic;

/// How long a new container must go on serving.
const SETTLED: Duration = Duration::from_secs(3);
/// A container that has had no successor for this long is taken to be in the kubelet's back-off.
const BACKED_OFF: Duration = Duration::from_secs(3);
/// A failure that the kubelet repeats after this long is not one of timing. It tries every ten seconds or so.
const LASTING: Duration = Duration::from_secs(8);
/// How long the kubelet may take to replace a pod, which has 30 seconds to end.
const REPLACEMENT: Duration = Duration::from_secs(40);
/// On a node in service, this many exits during the run make a restart loop.
const LOOP_EXITS: usize = 2;
/// In a first run, this many exits during the wait do.
const FIRST_RUN_LOOP_EXITS: usize = 3;

/// What a proof has seen of a pod so far. It begins once all that the pod needs is healthy.
pub struct PodWatch {
    access: RuntimeAccess,
    /// The node is being provisioned, so the pod gets more tries, and an image may be a long time coming.
    is_first_run: bool,
    began: Option<SystemTime>,
    /// The containers of the present manifest that were started in this run and have exited.
    exited: BTreeSet<String>,
    /// The sandboxes that this watch has stopped. What ends in them says nothing.
    stopped: BTreeSet<String>,
    /// The container that is serving, and since when.
    serving: Option<(String, Instant)>,
    /// The container that began after the kubelet had accepted the manifest.
    accepted: Option<String>,
    journal_throttle: Throttle,
    /// The kubelet's latest failure to start the pod, and when the first one was noticed.
    failure: Option<(Error, SystemTime)>,
}

/// How long ago something happened. A time in the future comes from a clock step.
pub fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

/// Whether a container was started during this run.
pub fn is_new(cx: &Context, container: &Container) -> bool {
    container.started >= cx.shared.options.started
}

impl PodWatch {
    /// A watch that has seen nothing yet.
    pub fn new(access: RuntimeAccess, is_first_run: bool) -> Self {
        Self {
            access,
            is_first_run,
            began: None,
            exited: BTreeSet::new(),
            stopped: BTreeSet::new(),
            serving: None,
            accepted: None,
            journal_throttle: Throttle::every(Duration::from_secs(2)),
            failure: None,
        }
    }

    /// As [`Self::look`], for the static pod at `path` on the node of this name.
    pub async fn look_at_file(&mut self, cx: &Context, path: &Path, node: &str) -> Result<PodState> {
        match Manifest::read(&cx.root, path, node) {
            Ok(manifest) => self.look(cx, manifest).await,
            Err(error) if self.journal_throttle.is_due() => {
                Err(complaints::rejection(&cx.root, &cx.system, path).await.unwrap_or(error))
            }
            Err(error) => Err(error),
        }
    }

    /// The pod's state, if a container of its present manifest runs. The error is lasting if none ever will.
    pub async fn look(&mut self, cx: &Context, manifest: Manifest) -> Result<PodState> {
        let runtime = self.access.client(&cx.root, &cx.system);
        let state = PodState::read(&runtime, manifest).await?;
        self.judge(cx, &runtime, state).await
    }

    pub(super) async fn judge(&mut self, cx: &Context, runtime: &Runtime<'_>, state: PodState) -> Result<PodState> {
        let began = *self.began.get_or_insert_with(SystemTime::now);
        let image_id = self.new_image_id(cx, runtime, &state.manifest).await?;
        let is_current = |container: &Container| is_current(&state.manifest, image_id.as_deref(), container);
        self.require_no_loop(cx, &state, began, is_current)?;
        let error = match state.running(&cx.root) {
            Ok(container) if is_current(container) && !awaits_successor(cx, &state.manifest, container) => {
                self.require_accepted(cx, &state.manifest, container).await?;
                return Ok(state);
            }
            Ok(_) => {
                Error::new(format!("{} is still running with its old configuration", state.manifest.name.container))
                    .transient()
            }
            Err(error) => error,
        };
        self.serving = None;
        self.end_back_off(runtime, &state, began).await;
        Err(self.kubelets_account(cx, &state.manifest, began).await.unwrap_or(error))
    }

    /// The id of the manifest's image, if this run has written the manifest. Otherwise its tag may have moved since.
    async fn new_image_id(&self, cx: &Context, runtime: &Runtime<'_>, manifest: &Manifest) -> Result<Option<String>> {
        match &manifest.path {
            Some(path) if !self.is_first_run && cx.rewritten_since(path, Duration::ZERO).is_some() => {
                runtime.image_id(&manifest.image).await
            }
            _ => Ok(None),
        }
    }

    /// Fails for good once enough containers have exited, the last of them although all that it needs was healthy.
    fn require_no_loop(
        &mut self,
        cx: &Context,
        state: &PodState,
        began: SystemTime,
        is_current: impl Fn(&Container) -> bool,
    ) -> Result<()> {
        let (counts_from, limit) =
            if self.is_first_run { (began, FIRST_RUN_LOOP_EXITS) } else { (cx.shared.options.started, LOOP_EXITS) };
        for container in &state.containers {
            let State::Exited(exit) = &container.state else { continue };
            if container.started < counts_from || self.stopped.contains(&container.sandbox) || !is_current(container) {
                continue;
            }
            self.exited.insert(container.id.clone());
            if self.exited.len() >= limit && container.started >= began {
                let cause = format!("{} keeps exiting, with status {}", state.manifest.name.container, exit.code);
                let remedy = format!(
                    "Fix the error in its log, and run `nodeboot apply`. The log is {}.",
                    container.log.display()
                );
                return Err(Error::new(cause).evidence(log::last_words(&cx.root, container)).remedy(remedy));
            }
        }
        Ok(())
    }

    /// Fails for good if the kubelet has rejected the manifest, for then it has only restarted the pod that it had.
    async fn require_accepted(&mut self, cx: &Context, manifest: &Manifest, container: &Container) -> Result<()> {
        self.failure = None;
        if self.is_first_run || container.restarts == 0 || self.accepted.as_ref() == Some(&container.id) {
            return Ok(());
        }
        if let Some(path) = &manifest.path
            && (is_new(cx, container) || age(container.started) < Duration::from_secs(60))
            && let Some(error) = complaints::rejection(&cx.root, &cx.system, path).await
        {
            return Err(error);
        }
        self.accepted = Some(container.id.clone());
        Ok(())
    }

    /// Has the kubelet try again now. It would wait up to five minutes, for exits whose cause may be gone.
    async fn end_back_off(&mut self, runtime: &Runtime<'_>, state: &PodState, began: SystemTime) {
        let has_rested = |container: &Container| match &container.state {
            State::Exited(exit) => age(exit.at) >= BACKED_OFF && !(self.is_first_run && container.started >= began),
            State::Starting | State::Running => false,
        };
        if !state.containers.iter().all(has_rested) {
            return;
        }
        for container in &state.containers {
            if state.manifest.has_words_of(container) {
                self.stopped.insert(container.sandbox.clone());
                // If this fails, the kubelet still tries again in its own time.
                let _ = runtime.discard(container).await;
            }
        }
    }

    /// Why the kubelet says that the pod does not run. On a node in service, a failure that it repeats is lasting.
    async fn kubelets_account(&mut self, cx: &Context, manifest: &Manifest, began: SystemTime) -> Option<Error> {
        if age(began) >= Duration::from_secs(1) && self.journal_throttle.is_due() {
            if let Some(path) = &manifest.path
                && let Some(error) = complaints::rejection(&cx.root, &cx.system, path).await
            {
                return Some(error);
            }
            let since = self.failure.as_ref().map_or(began, |(_, first)| *first + LASTING);
            if let Some(error) = complaints::failure(&cx.system, &manifest.name, since).await {
                // The volumes of a pod that is not static come from an API server which may only just be back.
                let is_lasting = !self.is_first_run && (manifest.path.is_some() || error.code.is_some());
                match &mut self.failure {
                    Some(_) if is_lasting => return Some(error),
                    Some((latest, _)) => *latest = error,
                    None => self.failure = Some((error, SystemTime::now())),
                }
            }
        }
        self.failure.as_ref().map(|(error, _)| error.clone().transient())
    }

    /// Takes note of whether `container` serves. It passes once a new or restarted one has done so for a while.
    ///
    /// One that was running before this run, and at its first try, has been seen by an earlier proof.
    pub fn require_settled(&mut self, cx: &Context, container: &Container, answer: Result<()>) -> Result<()> {
        if answer.is_err() || self.serving.as_ref().is_some_and(|(id, _)| *id != container.id) {
            self.serving = None;
        }
        answer?;
        let (_, since) = self.serving.get_or_insert_with(|| (container.id.clone(), Instant::now()));
        // One that is restarted again and again may just be between two crashes.
        let is_in_doubt = is_new(cx, container) || (container.restarts > 0 && age(container.started) < 10 * SETTLED);
        if is_in_doubt && !self.is_first_run && since.elapsed() < SETTLED {
            return Err(Error::new("it has only just begun to serve").transient());
        }
        Ok(())
    }
}

/// Whether a container has the manifest's command line and image. `image_id` is that of the image, where known.
///
/// A component that was running when any other part of its input changed has been ended by now.
fn is_current(manifest: &Manifest, image_id: Option<&str>, container: &Container) -> bool {
    let has_other_image = matches!((image_id, &container.image_id), (Some(wanted), Some(actual)) if wanted != actual);
    !has_other_image && manifest.has_words_of(container)
}

/// Whether a container is older than a manifest that this run has written. If the kubelet keeps it all the same, the
/// manifest's meaning has not changed.
fn awaits_successor(cx: &Context, manifest: &Manifest, container: &Container) -> bool {
    let just_now = monotonic().saturating_sub(REPLACEMENT);
    !is_new(cx, container) && manifest.path.as_ref().is_some_and(|path| cx.rewritten_since(path, just_now).is_some())
}
