//! A script of the user data's: `bootcmd`, `runcmd`, or a part that starts with `#!`.

pub mod kubeadm;
pub mod outcome;
mod output;
mod redact;
#[cfg(test)]
mod tests;
mod trace;
mod verdict;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use self::outcome::{Kubeadm, Outcome, Outcomes};
use self::output::Log;
pub use self::output::OUTPUT_LOG;
use self::trace::Statement;
use self::verdict::{End, Run};
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::resource::once::OnceKey;
use crate::resource::script::{RunningMark, run_script_with_log};
use crate::retry::backoff::Backoff;
use crate::secret::Redactor;
use crate::spec::Pairs;
use crate::spec::machine::{Machine, Runs, Script, Stage};
use crate::sys::cloud_init::WITHIN_BOOT;
use crate::sys::root::{Attributes, Root};
use crate::sys::store::ledger::Ledger;
use crate::sys::store::state;

const RUNTIME_UNIT: &str = "containerd.service";
const RUNTIME_START: Backoff = Backoff::POLL.timeout(Duration::from_secs(5 * 60));

/// A script whose step fails unless it exits 0, or is to run only once whatever comes of it.
///
/// Unless it is for every boot, it is not run again if a restart of the machine cut it short, or if it has run kubeadm.
pub struct BootScript {
    /// Its name is also that of its copy and its log in the state directory.
    script: Script,
    instance_id: String,
    /// What must not be quoted from its output.
    secrets: Redactor,
    kubeadm: kubeadm::Finder,
}

#[async_trait]
impl Resource for BootScript {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Run, "run"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Script { text, stage, runs, .. } = &self.script;
        if *runs != Runs::AtEveryBoot && Ledger::has(&cx.root, &self.kubeadm_entry())? {
            return self.report_earlier_run(cx).await;
        }
        if *stage == Stage::Final {
            wait_for_runtime(cx).await;
        }
        if *runs == Runs::AtEveryBoot {
            let outcome = self.run(cx).await?;
            return self.report(cx, &outcome);
        }
        let Some(running) = RunningMark::place(cx, &self.stem(), text, &self.environment()).await? else {
            return Ok(());
        };
        if self.kubeadm.is_in(text) {
            // Before it starts, for the power may fail under it.
            self.store(&cx.root, &Outcome { kubeadm: Kubeadm::Unknown, ..Outcome::default() })?;
        }
        let outcome = self.run(cx).await;
        let has_succeeded = outcome.as_ref().is_ok_and(|outcome| outcome.error.is_none());
        if !running.lift(cx, has_succeeded).await? {
            return Err(Error::new("it was still running when the machine began to shut down"));
        }
        self.report(cx, &outcome?)
    }
}

impl BootScript {
    /// One of the scripts of `machine`, on the instance with this id.
    pub fn new(script: &Script, machine: &Machine, instance_id: &str) -> Self {
        let mut secrets = Redactor::default();
        redact::learn_secrets(&mut secrets, &script.text);
        for file in &machine.files {
            redact::learn_secrets(&mut secrets, &file.spec.text());
        }
        let kubeadm = kubeadm::Finder::knowing(&machine.files);
        Self { script: script.clone(), instance_id: instance_id.into(), secrets, kubeadm }
    }

    fn stem(&self) -> String {
        stem(&self.script.name)
    }

    fn marks_file(&self) -> PathBuf {
        state::path(&format!("{}.marks", self.stem()))
    }

    fn environment(&self) -> Pairs {
        Pairs::from_iter([("INSTANCE_ID", self.instance_id.as_str()), (WITHIN_BOOT, "1")])
    }

    /// The entry in the ledger which says that this script may have run kubeadm.
    fn kubeadm_entry(&self) -> String {
        OnceKey::Kubeadm(&self.script.name).entry(&self.instance_id)
    }

    async fn statements(&self, cx: &Context) -> Result<Vec<Statement>> {
        if self.script.is_runcmd() {
            trace::statements(&cx.system, &self.script.text).await
        } else {
            Ok(vec![Statement { line: 0, text: self.script.text.clone() }])
        }
    }

    async fn run(&self, cx: &Context) -> Result<Outcome> {
        let statements = self.statements(cx).await?;
        let log = Log::open(&cx.root)?;
        let mut text = self.script.text.clone();
        if self.script.is_runcmd() {
            cx.write(|| cx.root.write(&self.marks_file(), Attributes::mode(0o600), b"")).await?;
            text = trace::with_marks(&statements, &cx.root.join(self.marks_file()), &cx.root.join(OUTPUT_LOG));
        }
        let kubeadm_files = || kubeadm::EARLY_FILES.iter().filter(|file| cx.root.exists(file)).count();
        let files_before = kubeadm_files();
        let code = run_script_with_log(cx, &self.stem(), &text, &self.environment(), log.share()?).await?;
        if let Err(error) = log.copy_to(&cx.root, &state::path(&format!("{}.log", self.stem()))) {
            log::debug!("the output of {} is not copied: {error}", self.script.name);
        }
        let run = Run {
            statements: &statements,
            marks: &trace::marks(&cx.root.text(self.marks_file()).unwrap_or_default()),
            end: code.map_or(End::Killed, End::Exited),
            log: Some(&log),
            secrets: &self.secrets,
            kubeadm: &self.kubeadm,
            has_sentinel: Some(cx.root.exists(kubeadm::SENTINEL)).filter(|_| self.kubeadm.is_in(&self.script.text)),
            has_begun_kubeadm: kubeadm_files() > files_before,
        };
        Ok(run.outcome())
    }

    /// Notes an outcome for `doctor`, and in the ledger whether it bars another run.
    fn store(&self, root: &Root, outcome: &Outcome) -> Result<()> {
        if outcome.kubeadm == Kubeadm::NotRun {
            Ledger::remove(root, &self.kubeadm_entry())?;
        } else {
            Ledger::add(root, &self.kubeadm_entry())?;
        }
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let is_notable = outcome.kubeadm == Kubeadm::Unknown || outcome.error.is_some() || !outcome.warnings.is_empty();
        let stored = is_notable.then(|| Outcome { time, ..outcome.clone() });
        Outcomes::set(root, &self.instance_id, &self.script.name, stored.as_ref())
    }

    /// Stores the outcome of the run that has just ended, and makes the step's result of it.
    fn report(&self, cx: &Context, outcome: &Outcome) -> Result<()> {
        // A script that has filled the disk must still be reported, and one that has succeeded must not run again.
        if let Err(error) = self.store(&cx.root, outcome) {
            cx.reporter.warn(error.cause);
        }
        for failure in &outcome.warnings {
            cx.reporter.warn(format!("it continued after a command that {failure}"));
        }
        let Some(failure) = &outcome.error else { return Ok(()) };
        let told = format!("it {failure}; see {OUTPUT_LOG}");
        match (self.script.runs, outcome.kubeadm) {
            (Runs::Once, _) => {
                cx.reporter.warn(format!("{told}. It will not run again"));
                Ok(())
            }
            (Runs::UntilSuccess, Kubeadm::Failed) => {
                Err(Error::new(format!("{told}. kubeadm is not run again automatically. {}", kubeadm::ADVICE)))
            }
            (Runs::UntilSuccess, Kubeadm::Succeeded) => Err(Error::new(format!(
                "{told}. Its kubeadm command succeeded, so the script will not run again; run the remaining \
                 commands by hand"
            ))),
            _ => Err(Error::new(told)),
        }
    }

    /// Stands in for a second run of a script that may have run kubeadm. It fails unless kubeadm is known to have succeeded.
    async fn report_earlier_run(&self, cx: &Context) -> Result<()> {
        let mut outcome = Outcomes::of(&cx.root, &self.instance_id, &self.script.name)?.unwrap_or_default();
        if outcome.kubeadm == Kubeadm::Unknown {
            let run = Run {
                statements: &self.statements(cx).await?,
                marks: &trace::marks(&cx.root.text(self.marks_file()).unwrap_or_default()),
                end: End::CutShort,
                log: None,
                secrets: &self.secrets,
                kubeadm: &self.kubeadm,
                has_sentinel: None,
                has_begun_kubeadm: true,
            };
            // The last marks may have been lost with the power, so kubeadm is taken to have begun.
            outcome = run.outcome();
            self.store(&cx.root, &outcome)?;
        }
        let earlier = outcome.error.map_or("has run".into(), |failure| failure.to_string());
        if outcome.kubeadm == Kubeadm::Succeeded {
            cx.reporter
                .warn(format!("it is not run again because its kubeadm command succeeded. Earlier it {earlier}"));
            return Ok(());
        }
        Err(Error::new(format!(
            "it is not run again because kubeadm may have stopped partway. Earlier it {earlier}. {}",
            kubeadm::ADVICE
        )))
    }
}

/// Lets the script of this name run again, though it has run kubeadm or was cut short.
pub fn allow_rerun(root: &Root, instance_id: &str, name: &str) -> Result<()> {
    RunningMark::remove(root, &stem(name))?;
    Ledger::remove(root, &OnceKey::Kubeadm(name).entry(instance_id))
}

fn stem(name: &str) -> String {
    format!("boot/{name}")
}

/// Waits while systemd is starting containerd, which kubeadm needs at once. The report to the platform must not wait for
/// that, so it is no order between units.
async fn wait_for_runtime(cx: &Context) {
    let has_started = || async {
        if cx.system.systemd.show(RUNTIME_UNIT).await.is_ok_and(|unit| unit.has_job) {
            return Err(Error::new("containerd is still starting").transient());
        }
        Ok(())
    };
    if let Err(error) = cx.reporter.retry(RUNTIME_START, has_started).await {
        cx.reporter.warn(format!("continuing, although {error}"));
    }
}
