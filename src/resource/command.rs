//! Commands, with the test that says whether they are still needed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Context, Exclusive, Resource, Status};
use crate::config::{Pairs, Version};
use crate::error::{Because, Result};
use crate::fetch::digest::Algorithm;
use crate::host::process::{self, Command};
use crate::host::root::{Attributes, Root};
use crate::host::{facts, state, systemd};
use crate::notes::Backoff;

const THIS_BOOT: &str = "/run/nodeboot/done";

/// When there is nothing to do.
pub enum Done {
    Never,
    If(Box<dyn Fn(&Root) -> bool + Send + Sync>),
    /// The command succeeds and prints this, such as a version.
    Prints(Command, String),
    /// The program is of this version, or with a warning of a later one.
    AtLeast(&'static str, Version),
    Found(&'static str),
    /// This run has rewritten nothing at or below the path.
    UnlessRewritten(PathBuf),
    /// For work that leaves no trace to check: it is on the ledger under this name.
    Once(String),
    /// The same, until the machine restarts.
    OncePerBoot(String),
    All(Vec<Done>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    instance: String,
    done: BTreeSet<String>,
}

impl Ledger {
    const FILE: &str = "once.json";

    /// What a captured image brings along does not count.
    fn load(root: &Root) -> Result<Self> {
        let instance = facts::instance_id(root);
        let stored = state::load::<Self>(root, Self::FILE)?.filter(|ledger| ledger.instance == instance);
        Ok(stored.unwrap_or(Self { instance, done: BTreeSet::new() }))
    }

    pub fn has(root: &Root, name: &str) -> Result<bool> {
        Ok(Self::load(root)?.done.contains(name))
    }

    pub fn add(root: &Root, name: &str) -> Result<()> {
        // A script of `boot` may start a run of its own.
        state::prepare(root)?;
        let folder = std::fs::File::open(root.join(state::FOLDER)).and_then(|folder| folder.lock().map(|()| folder));
        let _turn = folder.because(|| format!("cannot lock {}", state::FOLDER))?;
        let mut ledger = Self::load(root)?;
        ledger.done.insert(name.into());
        state::save(root, Self::FILE, &ledger)
    }
}

impl Done {
    pub fn when(test: impl Fn(&Root) -> bool + Send + Sync + 'static) -> Self {
        Self::If(Box::new(test))
    }

    /// Once for this very content.
    pub fn once_for(name: &str, content: &[u8]) -> Self {
        Self::Once(format!("{name} {}", Algorithm::Sha256.of(content)))
    }

    pub async fn holds(&self, cx: &Context) -> Result<bool> {
        Ok(match self {
            Self::Never => false,
            Self::If(test) => test(&cx.root),
            Self::Prints(command, wanted) => command.run().await.is_ok_and(|output| mentions(&output, wanted)),
            Self::AtLeast(program, wanted) => {
                let found = installed_version(program).await.filter(|found| found.numbers() >= wanted.numbers());
                if let Some(later) = found.as_ref().filter(|found| found.numbers() > wanted.numbers()) {
                    cx.notes.warn(format!("keeping {program} {later}, though the input names {wanted}"));
                }
                found.is_some()
            }
            Self::Found(program) => process::find(program).is_some(),
            Self::UnlessRewritten(path) => cx.rewritten_since(path, Duration::ZERO).is_none(),
            Self::Once(name) => Ledger::has(&cx.root, name)?,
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

    pub async fn record(&self, cx: &Context) -> Result<()> {
        let name = match self {
            Self::Once(name) => name,
            Self::OncePerBoot(name) => {
                return cx.root.write(&Path::new(THIS_BOOT).join(name), Attributes::mode(0o600), b"");
            }
            _ => return Ok(()),
        };
        let _turn = cx.exclusive(Exclusive::Ledger).await;
        cx.write(|| Ledger::add(&cx.root, name)).await
    }
}

pub async fn installed_version(program: impl AsRef<OsStr>) -> Option<Version> {
    Version::first_in(&Command::new(program).arg("--version").run().await.ok()?)
}

/// Whether `wanted` stands in `output` as more than a piece of a longer number.
pub fn mentions(output: &str, wanted: &str) -> bool {
    let is_bounded = |(at, _): (usize, &str)| {
        let (before, after) = (&output[..at], &output[at + wanted.len()..]);
        !before.ends_with(|c: char| c.is_ascii_digit() || c == '.') && !after.starts_with(|c: char| c.is_ascii_digit())
    };
    wanted.is_empty() || output.match_indices(wanted).any(is_bounded)
}

pub struct Run {
    summary: String,
    commands: Vec<Command>,
    done: Done,
    backoff: Backoff,
}

impl Run {
    pub fn new(summary: impl Into<String>, commands: impl IntoIterator<Item = Command>, done: Done) -> Self {
        Self {
            summary: summary.into(),
            commands: commands.into_iter().collect(),
            done,
            backoff: Backoff::GENTLE.attempts(3),
        }
    }

    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }
}

#[async_trait]
impl Resource for Run {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(self.done.holds(cx).await?, &self.summary))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        for command in &self.commands {
            cx.notes.retry(self.backoff, || command.attempt()).await?;
        }
        self.done.record(cx).await
    }
}

/// Runs a script that starts with `#!`. It and its output may hold secrets, so both stay in the state folder.
pub async fn run_script(cx: &Context, stem: &str, text: &str, environment: &Pairs) -> Result<Option<i32>> {
    let (script, log) = (state::path(&format!("{stem}.sh")), state::path(&format!("{stem}.log")));
    cx.write(|| cx.root.write(&script, Attributes::mode(0o700), text.as_bytes())).await?;
    let output = std::fs::File::options().create(true).write(true).truncate(true).mode(0o600).open(cx.root.join(&log));
    let output = output.because(|| format!("cannot write {}", log.display()))?;
    // By its interpreter, for /var may be mounted noexec.
    let line = text.lines().next().unwrap_or_default().trim_start_matches("#!").trim();
    let (interpreter, argument) = line.split_once(' ').map_or((line, None), |(first, rest)| (first, Some(rest.trim())));
    let command = Command::new(interpreter).args(argument).arg(&script).slow();
    let command = environment.iter().fold(command, |command, (name, value)| command.env(name, value));
    // Another step's failure must not cut it short, or the next run would repeat its first lines.
    let _delicate = cx.delicate().await;
    Ok(command.output_to(output).await?.code)
}

/// The same, for a script that is to run once. If the machine went down under it, it is taken to have done that
/// itself, and to be finished. Run again, it would reboot for ever.
pub async fn run_script_once(cx: &Context, stem: &str, text: &str, environment: &Pairs) -> Result<Option<i32>> {
    let (mark, boot) = (state::path(&format!("{stem}.running")), facts::boot_id(&cx.root).unwrap_or_default());
    let which = Algorithm::Sha256
        .of(format!("{} {} {text}", facts::instance_id(&cx.root), environment.joined()).as_bytes())
        .hex;
    if cx.root.text(&mark).is_some_and(|found| found.starts_with(&which) && !found.ends_with(&boot)) {
        cx.notes.warn("the machine restarted while this ran, so it is not run again");
        return Ok(Some(0));
    }
    cx.write(|| cx.root.write(&mark, Attributes::mode(0o600), format!("{which} {boot}").as_bytes())).await?;
    let code = run_script(cx, stem, text, environment).await?;
    if code == Some(0) || !systemd::is_stopping().await {
        cx.root.remove(&mark)?;
    }
    Ok(code)
}

/// The user's own lines, run once as cloud-init would: one script, whose failure is only a warning.
pub struct UserScript {
    script: String,
    done: Done,
}

impl UserScript {
    pub fn new(lines: &[String]) -> Self {
        let script = format!("#!/bin/sh\n{}\n", lines.join("\n"));
        Self { done: Done::once_for("commands", script.as_bytes()), script }
    }
}

#[async_trait]
impl Resource for UserScript {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(self.done.holds(cx).await?, "run once"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if run_script_once(cx, "commands", &self.script, &Pairs::default()).await? != Some(0) {
            let log = state::path("commands.log");
            cx.notes.warn(format!("the last custom command failed and will not run again; see {}", log.display()));
        }
        self.done.record(cx).await
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_is_not_found_inside_a_longer_one() {
        let found = |output| super::mentions(output, "1.6.3");
        assert!(found("containerd v1.6.3+azure") && found("1.6.3~ds1"));
        assert!(!found("v1.6.36") && !found("11.6.3") && !found("2.1.6.3"));
    }
}
