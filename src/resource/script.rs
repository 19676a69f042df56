//! Scripts that the input brings.

use std::fs::File;
use std::path::PathBuf;

use async_trait::async_trait;

use super::command::SkipIf;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Result, ResultExt};
use crate::facts;
use crate::fetch::digest::Algorithm;
use crate::spec::Pairs;
use crate::sys::process::Command;
use crate::sys::root::{Attributes, Root};
use crate::sys::store::state;

/// What `runcmd` leaves in the state directory if it is cut short.
pub const COMMANDS_MARK: &str = "commands.running";

/// Runs a script that starts with `#!`, and returns its exit status. It and its output may hold secrets, so both stay
/// in the state directory, named after `stem`.
pub async fn run_script(cx: &Context, stem: &str, text: &str, environment: &Pairs) -> Result<Option<i32>> {
    let log = state::path(&format!("{stem}.log"));
    cx.write(|| cx.root.write(&log, Attributes::mode(0o600), b"")).await?;
    let output = File::options().append(true).open(cx.root.join(&log));
    let output = output.with_context(|| format!("cannot write {}", log.display()))?;
    run_script_with_log(cx, stem, text, environment, output).await
}

/// Like [`run_script`], with its output in a file that the caller has opened.
pub async fn run_script_with_log(
    cx: &Context,
    stem: &str,
    text: &str,
    environment: &Pairs,
    output: File,
) -> Result<Option<i32>> {
    let script = state::path(&format!("{stem}.sh"));
    cx.write(|| cx.root.write(&script, Attributes::mode(0o700), text.as_bytes())).await?;

    // By its interpreter, for /var may be mounted noexec.
    let mut command = interpreter(text).arg(&script).slow();
    for (name, value) in environment.iter() {
        command = command.env(name, value);
    }
    // Another step's failure must not cut it short, or the next run would repeat its first lines.
    let _critical_section = cx.critical_section().await;
    Ok(cx.system.output_to(&command, output).await?.code)
}

/// The command that a script's first line names. As with the kernel, all that follows the program is one argument.
fn interpreter(script: &str) -> Command {
    let line = script.lines().next().unwrap_or_default().trim_start_matches("#!").trim();
    match line.split_once(' ') {
        Some((program, argument)) => Command::new(program).arg(argument.trim()),
        None => Command::new(line),
    }
}

/// The file which shows that a script that is to run once has begun. If the machine went down under the script, that is
/// taken to be its own doing, and it counts as finished. Run again, it would reboot for ever.
pub struct RunningMark(PathBuf);

impl RunningMark {
    fn path(stem: &str) -> PathBuf {
        state::path(&format!("{stem}.running"))
    }

    /// Marks a script as running. It is `None`, with a warning, if an earlier boot ended under this script.
    pub async fn place(cx: &Context, stem: &str, text: &str, environment: &Pairs) -> Result<Option<Self>> {
        let mark = Self::path(stem);
        // Where boots cannot be told apart, each counts as this one.
        let boot = facts::boot_id(&cx.root).unwrap_or_default();
        let identity = format!("{} {} {text}", facts::instance_id(&cx.root), environment.joined());
        let script_id = Algorithm::Sha256.of(identity.as_bytes()).hex;
        if cx.root.text(&mark).is_some_and(|found| found.starts_with(&script_id) && !found.ends_with(&boot)) {
            cx.reporter.warn("this script was still running when the machine restarted, so it is not run again");
            return Ok(None);
        }
        cx.write(|| cx.root.write(&mark, Attributes::mode(0o600), format!("{script_id} {boot}").as_bytes())).await?;
        Ok(Some(Self(mark)))
    }

    /// Removes the mark of a script that has ended, unless a shutdown may be what ended it. Returns whether it did.
    pub async fn lift(self, cx: &Context, has_succeeded: bool) -> Result<bool> {
        let has_ended = has_succeeded || !cx.system.systemd.is_stopping().await;
        if has_ended {
            cx.root.remove(&self.0)?;
        }
        Ok(has_ended)
    }

    /// Removes the mark that an earlier boot may have left.
    pub fn remove(root: &Root, stem: &str) -> Result<()> {
        root.remove(&Self::path(stem))
    }
}

/// Like [`run_script`], under a [`RunningMark`].
pub async fn run_script_once(cx: &Context, stem: &str, text: &str, environment: &Pairs) -> Result<Option<i32>> {
    let Some(running) = RunningMark::place(cx, stem, text, environment).await? else { return Ok(Some(0)) };
    let code = run_script(cx, stem, text, environment).await;
    running.lift(cx, matches!(code, Ok(Some(0)))).await?;
    code
}

/// The user's own lines, run once as cloud-init would: one script, whose failure is only a warning.
pub struct UserScript {
    script: String,
    skip_if: SkipIf,
}

impl UserScript {
    /// A script of these lines. Other lines are another script, which runs once too.
    pub fn new(lines: &[String]) -> Self {
        let script = format!("#!/bin/sh\n{}\n", lines.join("\n"));
        Self { skip_if: SkipIf::once_for("commands", script.as_bytes()), script }
    }
}

#[async_trait]
impl Resource for UserScript {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(self.skip_if.holds(cx).await?, ChangeKind::Run, "run once"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if run_script_once(cx, "commands", &self.script, &Pairs::default()).await? != Some(0) {
            let log = state::path("commands.log");
            cx.reporter.warn(format!("the last custom command failed and will not run again; see {}", log.display()));
        }
        self.skip_if.record(cx).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

    /// How often a script that fails has run, after two boots.
    async fn runs_in_two_boots(fixture: &Fixture) -> usize {
        fixture.programs.fails("/bin/sh", 143, "");
        for boot in ["first", "second"] {
            fixture.write(BOOT_ID, boot);
            run_script_once(&fixture.cx, "setup", "#!/bin/sh\nreboot\n", &Pairs::default()).await.unwrap();
        }
        fixture.programs.calls().len()
    }

    #[tokio::test]
    async fn a_script_that_the_machine_went_down_under_is_not_run_again() {
        let fixture = Fixture::new();
        fixture.systemd.shut_down();
        assert_eq!(runs_in_two_boots(&fixture).await, 1);
    }

    #[tokio::test]
    async fn a_script_that_merely_failed_may_be_run_again() {
        assert_eq!(runs_in_two_boots(&Fixture::new()).await, 2);
    }

    #[tokio::test]
    async fn custom_commands_that_fail_are_a_warning_and_count_as_done() {
        let fixture = Fixture::new();
        fixture.programs.fails("/bin/sh", 1, "secret output");
        let script = UserScript::new(&["false".into()]);
        fixture.converge(&script).await.unwrap();
        assert_eq!(fixture.warnings().len(), 1);
        assert_eq!(fixture.read(state::path("commands.log")).unwrap(), "secret output");
        assert_eq!(fixture.pending(&script).await, None);
    }
}
