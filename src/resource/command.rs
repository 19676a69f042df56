//! Commands, with the test that says whether they are still needed.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;

use crate::engine::context::{Context, Exclusive};
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::fetch::digest::Algorithm;
use crate::retry::backoff::Backoff;
use crate::spec::Version;
use crate::sys::process::Command;
use crate::sys::root::{Attributes, Root};
use crate::sys::store::ledger::{Entry, Ledger};
use crate::sys::system::System;

const THIS_BOOT: &str = "/run/nodeboot/done";

/// A condition under which a piece of work is not needed.
pub enum SkipIf {
    Never,
    /// A test of the machine's files passes.
    If(Box<dyn Fn(&Root) -> bool + Send + Sync>),
    /// The command succeeds and prints this.
    Prints(Command, String),
    /// The program's `--version` names this version. An empty one accepts any.
    HasVersion(PathBuf, String),
    /// The program is of this version, or with a warning of a later one.
    AtLeast(&'static str, Version),
    /// The program is of this version or a later one, and any such will do.
    NotOlder(&'static str, Version),
    /// The program is installed.
    Found(&'static str),
    /// This run has rewritten nothing at or below the path.
    UnlessRewritten(PathBuf),
    /// For work that leaves no trace to check: it is on the ledger under this name.
    Once(String),
    /// The same, until the machine restarts.
    OncePerBoot(String),
    /// Each of these holds. None of them is recorded.
    All(Vec<SkipIf>),
}

impl SkipIf {
    /// The condition that a test of the machine's files passes.
    pub fn when(test: impl Fn(&Root) -> bool + Send + Sync + 'static) -> Self {
        Self::If(Box::new(test))
    }

    /// The condition that the work has been done once for this very content.
    pub fn once_for(name: &str, content: &[u8]) -> Self {
        Self::Once(format!("{name} {}", Algorithm::Sha256.of(content)))
    }

    /// Whether the work can be skipped.
    pub async fn holds(&self, cx: &Context) -> Result<bool> {
        Ok(match self {
            Self::Never => false,
            Self::If(test) => test(&cx.root),
            Self::Prints(command, wanted) => cx.system.run(command).await.is_ok_and(|output| mentions(&output, wanted)),
            Self::HasVersion(program, wanted) => {
                cx.system.processes.version_text(program).await.is_ok_and(|output| mentions(&output, wanted))
            }
            Self::AtLeast(program, wanted) => is_at_least(cx, program, wanted).await,
            Self::NotOlder(program, oldest) => {
                program_version(&cx.system, program).await.is_some_and(|found| found.numbers() >= oldest.numbers())
            }
            Self::Found(program) => cx.system.find(program).is_some(),
            Self::UnlessRewritten(path) => cx.rewritten_since(path, Duration::ZERO).is_none(),
            Self::Once(name) => match Ledger::look_up(&cx.root, name)? {
                Entry::Done => true,
                Entry::NotDone => false,
                Entry::Unknown => {
                    cx.reporter
                        .warn(format!("{} was damaged, so this step is assumed to have run already", Ledger::FILE));
                    if !cx.shared.options.is_preview {
                        self.record(cx).await?;
                    }
                    true
                }
            },
            Self::OncePerBoot(name) => cx.root.exists(Path::new(THIS_BOOT).join(name)),
            Self::All(tests) => {
                for test in tests {
                    if !Box::pin(test.holds(cx)).await? {
                        return Ok(false);
                    }
                }
                true
            }
        })
    }

    /// Notes that the work is done, for the conditions that go by a record.
    pub async fn record(&self, cx: &Context) -> Result<()> {
        match self {
            Self::Once(name) => {
                let _turn = cx.exclusive(Exclusive::Ledger).await;
                cx.write(|| Ledger::add(&cx.root, name)).await
            }
            Self::OncePerBoot(name) => {
                cx.write(|| cx.root.write(&Path::new(THIS_BOOT).join(name), Attributes::mode(0o600), b"")).await
            }
            _ => Ok(()),
        }
    }
}

/// The version that `program --version` prints. `None` if it is missing, fails or names none.
pub async fn program_version(system: &System, program: impl AsRef<OsStr>) -> Option<Version> {
    let output = system.processes.version_text(Path::new(&program)).await.ok()?;
    Version::first_in(&output)
}

async fn is_at_least(cx: &Context, program: &str, wanted: &Version) -> bool {
    let Some(found) = program_version(&cx.system, program).await else { return false };
    if found.numbers() > wanted.numbers() {
        cx.reporter.warn(format!("keeping {program} {found}, although the input asks for {wanted}"));
    }
    found.numbers() >= wanted.numbers()
}

/// Whether `wanted` stands in `output` as more than a piece of a longer number.
fn mentions(output: &str, wanted: &str) -> bool {
    let is_bounded = |(at, _): (usize, &str)| {
        let before = &output[..at];
        let after = &output[at + wanted.len()..];
        !before.ends_with(|c: char| c.is_ascii_digit() || c == '.') && !after.starts_with(|c: char| c.is_ascii_digit())
    };
    wanted.is_empty() || output.match_indices(wanted).any(is_bounded)
}

/// Commands that are run in order, each with retries, unless a condition says that they are not needed.
pub struct RunCommands {
    summary: String,
    commands: Vec<Command>,
    skip_if: SkipIf,
    backoff: Backoff,
}

impl RunCommands {
    /// Commands that are each tried three times. `summary` is how a plan words them.
    pub fn new(summary: impl Into<String>, commands: impl IntoIterator<Item = Command>, skip_if: SkipIf) -> Self {
        Self {
            summary: summary.into(),
            commands: commands.into_iter().collect(),
            skip_if,
            backoff: Backoff::GENTLE.attempts(3),
        }
    }

    /// The same, with other retries.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }
}

#[async_trait]
impl Resource for RunCommands {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(self.skip_if.holds(cx).await?, ChangeKind::Run, &self.summary))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        for command in &self.commands {
            cx.reporter.retry(self.backoff, || cx.system.attempt(command)).await?;
        }
        self.skip_if.record(cx).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    async fn holds(fixture: &Fixture, condition: SkipIf) -> bool {
        condition.holds(&fixture.cx).await.unwrap()
    }

    fn once(content: &[u8]) -> RunCommands {
        RunCommands::new("run", [Command::new("first"), Command::new("second")], SkipIf::once_for("work", content))
    }

    #[test]
    fn a_version_is_not_found_inside_a_longer_one() {
        let found = |output| mentions(output, "1.6.3");
        assert!(found("containerd v1.6.3+azure") && found("1.6.3~ds1"));
        assert!(!found("v1.6.36") && !found("11.6.3") && !found("2.1.6.3"));
    }

    #[tokio::test]
    async fn what_a_failing_command_prints_does_not_count() {
        let fixture = Fixture::new();
        let works = || SkipIf::Prints(Command::new("nvidia-smi"), String::new());
        assert!(holds(&fixture, works()).await);
        fixture.programs.fails("nvidia-smi", 9, "no driver");
        assert!(!holds(&fixture, works()).await);
    }

    #[tokio::test]
    async fn a_later_version_is_kept_with_a_warning_and_an_earlier_one_is_not() {
        for (installed, is_kept, warnings) in [("1.7.9", false, 0), ("1.7.10", true, 0), ("1.10.0", true, 1)] {
            let fixture = Fixture::new();
            fixture.programs.prints("containerd --version", &format!("containerd v{installed}"));
            let wanted = SkipIf::AtLeast("containerd", Version::first_in("1.7.10").unwrap());
            assert_eq!(holds(&fixture, wanted).await, is_kept, "{installed}");
            assert_eq!(fixture.warnings().len(), warnings, "{installed}");
        }
    }

    #[tokio::test]
    async fn only_a_rewrite_at_or_below_the_path_makes_work_due() {
        let fixture = Fixture::new();
        fixture.cx.shared.note_rewritten(vec!["/etc/netplan/50.yaml".into()]);
        assert!(!holds(&fixture, SkipIf::UnlessRewritten("/etc/netplan".into())).await);
        assert!(holds(&fixture, SkipIf::UnlessRewritten("/etc/net".into())).await);
    }

    #[tokio::test]
    async fn work_that_is_done_once_is_due_again_when_its_content_changes() {
        let fixture = Fixture::new();
        fixture.converge(&once(b"a")).await.unwrap();
        assert_eq!(fixture.pending(&once(b"a")).await, None);
        assert_eq!(fixture.pending(&once(b"b")).await, Some(ChangeKind::Run));
    }

    #[tokio::test]
    async fn work_that_is_done_once_a_boot_is_due_again_when_run_is_emptied() {
        let fixture = Fixture::new();
        let condition = || SkipIf::OncePerBoot("work".into());
        condition().record(&fixture.cx).await.unwrap();
        assert!(holds(&fixture, condition()).await);
        std::fs::remove_dir_all(fixture.cx.root.join("/run")).unwrap();
        assert!(!holds(&fixture, condition()).await);
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_command_that_fails_is_repeated_and_nothing_is_recorded() {
        let fixture = Fixture::new();
        fixture.programs.fails("second", 1, "busy");
        assert!(fixture.converge(&once(b"a")).await.is_err());
        assert_eq!(fixture.programs.calls(), ["first", "second", "second", "second"]);
        assert!(fixture.pending(&once(b"a")).await.is_some());
    }
}
