use std::time::Duration;

use async_trait::async_trait;
use tokio::time::sleep;

use self::Work::{Fails, Guarded, Retries, Takes, Warns};
use crate::engine::context::Context;
use crate::engine::deadline::{Deadline, GRACE};
use crate::engine::options::RunOptions;
use crate::engine::plan::{Added, Draft};
use crate::engine::record::StepOutcome::{Cancelled, Changed, Failed, NotReached, Skipped};
use crate::engine::record::{Outcome, Record, StepOutcome};
use crate::engine::resource::{ChangeKind, Host, Resource, Status};
use crate::engine::step::StepName;
use crate::engine::{Engine, Observer};
use crate::error::exit::ExitCode;
use crate::error::{Error, ErrorKind, Result};
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::retry::backoff::Backoff;
use crate::secret::Redactor;
use crate::sys::fake::FakeSystem;
use crate::sys::root::Root;

const DEADLINE: Duration = Duration::from_secs(60);
/// More seconds than any run has.
const FOR_EVER: u64 = 100_000;

/// What applying a step does.
enum Work {
    /// Succeeds after so many seconds.
    Takes(u64),
    /// The same, in a critical section.
    Guarded(u64),
    /// Fails after a second.
    Fails(&'static str),
    Retries,
    Warns(&'static str),
}

#[async_trait]
impl Resource for Work {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Other, "work"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        match *self {
            Takes(seconds) => sleep(Duration::from_secs(seconds)).await,
            Guarded(seconds) => {
                let _critical_section = cx.critical_section().await;
                sleep(Duration::from_secs(seconds)).await;
            }
            Fails(cause) => {
                sleep(Duration::from_secs(1)).await;
                return Err(Error::new(cause).evidence(Some(cause.into())));
            }
            Retries => {
                return cx.reporter.retry(Backoff::GENTLE, || async { Err(Error::new("HTTP 429").transient()) }).await;
            }
            Warns(text) => {
                cx.reporter.warn(text);
                cx.reporter.warn(text);
            }
        }
        Ok(())
    }
}

struct Deaf;

impl Observer for Deaf {}

fn add<'a>(draft: &'a mut Draft, name: &'static str, work: Work) -> Added<'a> {
    draft.add(Phase::Files, StepName::task(name, name), work)
}

async fn run_until(draft: Draft, options: RunOptions, mut deadline: Deadline) -> Record {
    let mut secrets = Redactor::default();
    secrets.learn("hunter2");
    let system = FakeSystem::default().system();
    let engine = Engine { system, root: Root::new("/nonexistent"), options, secrets: &secrets, observer: &Deaf };
    let mut record = Record::begin("node", Vec::new());
    engine.run(draft.finish().unwrap(), &mut deadline, &mut record).await;
    record
}

async fn run_with(draft: Draft, options: RunOptions) -> Record {
    run_until(draft, options, Deadline::start(DEADLINE).unwrap()).await
}

async fn run(draft: Draft) -> Record {
    run_with(draft, RunOptions::default()).await
}

fn going_on() -> RunOptions {
    RunOptions { goes_on: true, ..RunOptions::default() }
}

fn outcomes(record: &Record) -> Vec<StepOutcome> {
    record.steps.iter().map(|step| step.outcome).collect()
}

fn duration(record: &Record) -> Duration {
    Duration::from_millis(record.duration_ms)
}

#[tokio::test(start_paused = true)]
async fn independent_steps_run_together_and_a_barrier_waits_for_them_all() {
    let mut draft = Draft::default();
    add(&mut draft, "last", Takes(1)).after(Barrier::Begun);
    add(&mut draft, "short", Takes(2)).before(Barrier::Begun);
    add(&mut draft, "long", Takes(5)).before(Barrier::Begun);
    let record = run(draft).await;
    let steps: Vec<_> = record.steps.iter().map(|step| (step.start_ms, step.critical)).collect();
    assert_eq!(steps, [(5000, true), (0, false), (0, true)]);
    assert_eq!((record.outcome, record.exit_code), (Outcome::Succeeded, Some(0)));
}

#[tokio::test(start_paused = true)]
async fn a_skipped_step_keeps_the_order_of_those_around_it() {
    let mut draft = Draft::default();
    let first = add(&mut draft, "first", Takes(3)).point();
    let skipped = draft.add(Phase::Pki, StepName::task("keys", "keys"), Fails("ran")).after(first).point();
    add(&mut draft, "last", Takes(1)).after(skipped);
    let record = run_with(draft, RunOptions::only(&[Phase::Files])).await;
    assert_eq!(outcomes(&record), [Changed, Changed, Skipped]);
    assert_eq!(record.steps[1].start_ms, 3000);
}

#[tokio::test(start_paused = true)]
async fn a_step_runs_with_any_phase_that_it_serves() {
    let mut draft = Draft::default();
    add(&mut draft, "shared", Takes(1)).serves(vec![Phase::Etcd]);
    add(&mut draft, "release", Takes(1)).cleanup();
    assert_eq!(outcomes(&run_with(draft, RunOptions::only(&[Phase::Etcd])).await), [Changed, Skipped]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_ends_the_run_but_clean_up_still_happens() {
    let mut draft = Draft::default();
    let broken = add(&mut draft, "broken", Fails("bad")).code(ExitCode::EtcdDisk).point();
    add(&mut draft, "after", Takes(0)).after(broken);
    add(&mut draft, "beside", Retries);
    add(&mut draft, "release", Takes(0)).cleanup();
    let record = run(draft).await;
    assert_eq!(outcomes(&record), [Failed, NotReached, Cancelled, Changed]);
    assert_eq!((record.outcome, record.exit_code), (Outcome::Failed, Some(13)));
}

#[tokio::test(start_paused = true)]
async fn no_secret_reaches_the_record_and_a_warning_is_given_once() {
    let mut draft = Draft::default();
    add(&mut draft, "a", Warns("odd hunter2"));
    add(&mut draft, "b", Fails("bad hunter2"));
    let record = run(draft).await;
    assert!(!serde_json::to_string(&record).unwrap().contains("hunter2"));
    assert_eq!(record.warnings, ["a: odd <redacted>"]);
    assert_eq!(record.failure.unwrap().cause, "bad <redacted>");
}

#[tokio::test(start_paused = true)]
async fn a_run_that_goes_on_takes_the_steps_after_a_failure() {
    let mut draft = Draft::default();
    let broken = add(&mut draft, "broken", Fails("bad")).point();
    add(&mut draft, "after", Takes(0)).after(broken);
    let record = run_with(draft, going_on()).await;
    assert_eq!(outcomes(&record), [Failed, Changed]);
    assert!(record.failure.is_none());
}

#[tokio::test(start_paused = true)]
async fn the_deadline_reports_the_step_that_was_stuck_with_its_last_error() {
    let mut draft = Draft::default();
    add(&mut draft, "busy", Takes(FOR_EVER));
    add(&mut draft, "pull", Retries).code(ExitCode::ImagePull);
    let failure = run(draft).await.failure.unwrap();
    assert_eq!((failure.step.as_deref(), failure.exit_code), (Some("pull"), 35));
    assert_eq!(failure.cause, "the deadline of 1m passed: HTTP 429");
    assert_eq!(Error::from(failure).kind, ErrorKind::Deadline);
}

#[tokio::test(start_paused = true)]
async fn with_no_step_stuck_the_deadline_blames_the_one_that_has_run_longest() {
    let mut draft = Draft::default();
    add(&mut draft, "late", Takes(FOR_EVER)).after(Barrier::Begun);
    add(&mut draft, "done", Takes(1)).before(Barrier::Begun);
    add(&mut draft, "early", Takes(FOR_EVER));
    assert_eq!(outcomes(&run(draft).await), [Cancelled, Changed, Failed]);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_ends_even_a_run_that_goes_on() {
    let mut draft = Draft::default();
    add(&mut draft, "busy", Takes(FOR_EVER));
    let record = run_with(draft, going_on()).await;
    assert_eq!(duration(&record), DEADLINE);
    assert_eq!(record.failure.unwrap().kind, ErrorKind::Deadline);
}

#[tokio::test(start_paused = true)]
async fn a_failure_waits_for_a_critical_section_until_a_little_after_the_deadline() {
    for (seconds, waited) in [(45, Duration::from_secs(45)), (FOR_EVER, DEADLINE + GRACE)] {
        let mut draft = Draft::default();
        add(&mut draft, "mkfs", Guarded(seconds));
        add(&mut draft, "broken", Fails("bad"));
        let record = run(draft).await;
        assert_eq!(duration(&record), waited);
        assert_eq!(record.failure.unwrap().cause, "bad");
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_interrupts_the_run_and_is_still_a_signal_to_the_caller() {
    let mut draft = Draft::default();
    add(&mut draft, "busy", Takes(FOR_EVER)).code(ExitCode::EtcdDisk);
    let mut deadline = Deadline::start(DEADLINE).unwrap();
    deadline.interrupt();
    let record = run_until(draft, going_on(), deadline).await;
    assert_eq!((record.outcome, record.exit_code), (Outcome::Interrupted, Some(143)));
    let error = Error::from(record.failure.unwrap());
    assert_eq!(
        (error.kind, error.cause.as_str()),
        (ErrorKind::Interrupted, "busy: stopped by a signal: still in progress")
    );
}

#[tokio::test(start_paused = true)]
async fn clean_up_that_hangs_is_given_up_and_the_next_still_runs() {
    let mut draft = Draft::default();
    add(&mut draft, "hangs", Takes(FOR_EVER)).cleanup();
    add(&mut draft, "next", Takes(0)).cleanup();
    let record = run(draft).await;
    assert_eq!(outcomes(&record), [Failed, Changed]);
    assert_eq!(duration(&record), GRACE);
}

#[tokio::test(start_paused = true)]
async fn a_preview_applies_nothing_and_names_the_hosts_that_would_be_needed() {
    let registry = Host::new("registry.example", "images");
    let mut draft = Draft::default();
    add(&mut draft, "a", Fails("applied")).needs(vec![registry.clone()]);
    let record = run_with(draft, RunOptions::preview()).await;
    assert_eq!(outcomes(&record), [Changed]);
    assert_eq!(Vec::from_iter(record.hosts), [registry]);
}
