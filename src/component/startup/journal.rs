//! Finds a boot that has stopped, and what failed in it.
//!
//! A journal tells what was, and no repair changes it. So it gives a fault only for a stop that nothing else explains.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use crate::component::check::{Check, CheckContext, Finding, Layer, Needs, NotRun, Outcome, Tree, ask};
use crate::spec::paths;
use crate::sys::disk::fstab;
use crate::sys::systemd::journal_file::{Entry, Field};
use crate::sys::systemd::last_boot::{self, LastBoot};
use crate::sys::systemd::{fatal_line, unit_files};

const SUBJECT: &str = "last boot";
/// A unit that failed this shortly before the journal ends had not recovered, even if it was started again.
const LAST_MOMENTS: Duration = Duration::from_secs(60);
/// How many failed services are told.
const MAX_SERVICES: usize = 5;
/// The priorities of the kernel's gravest messages, such as a panic or a damaged file system.
const GRAVE: [&str; 3] = ["0", "1", "2"];

/// Check `startup.last-boot`: A boot that stopped at an emergency prompt. With `--root`, also what failed during that
/// boot.
///
/// On a tree it also tells the units that failed.
pub struct LastBootsJournal;

/// Whether anything that decides how a boot goes was changed after `time`.
fn is_changed_since(cx: &CheckContext, time: SystemTime) -> bool {
    let mut paths = cx.root.list(paths::UNITS);
    paths.extend(
        [paths::UNITS, fstab::PATH, "/etc/crypttab", "/boot/grub/grub.cfg", "/boot/grub2/grub.cfg"].map(Into::into),
    );
    let modified = |path| cx.root.join(path).symlink_metadata().and_then(|file| file.modified()).ok();
    paths.into_iter().filter_map(modified).any(|modified| modified > time)
}

fn read_it(cx: &CheckContext, selection: &str) -> String {
    format!(
        "look for the cause in journalctl -D {} -b -0 {selection}",
        cx.path_for_operator(last_boot::DIRECTORY).display()
    )
}

fn judge_stop(cx: &CheckContext, boot: &LastBoot) -> Option<Finding> {
    let stop = boot.stop()?;
    let mut mounts: Vec<_> = boot.failures().map(|failure| failure.get(Field::Unit)).collect();
    mounts.retain(|unit| unit.ends_with(".mount"));
    let is_of_fstab = !mounts.is_empty() && mounts.iter().all(|unit| unit_files::find(&cx.root, unit).is_none());
    let problem = format!(
        "stopped at an emergency or rescue prompt on the console, at {}",
        humantime::format_rfc3339_seconds(stop.time)
    );
    let seen = if is_of_fstab {
        // What is still wrong there has a finding of its own.
        Finding::warning(Layer::Machine, SUBJECT, format!("{problem}, after a mount of {} had failed", fstab::PATH))
    } else if is_changed_since(cx, boot.ended()?) {
        Finding::warning(Layer::Machine, SUBJECT, format!("{problem}; units or mounts have been changed since"))
    } else {
        Finding::fault(Layer::Cluster, SUBJECT, problem)
    };
    let first_failure = boot.failures().next().unwrap_or(stop);
    Some(seen.symptom(read_it(cx, "-p warning")).evidence(Some(first_failure.message().into())))
}

/// The services that were failing when the journal ends, the node's own first.
fn failing_services<'a>(tree: &'a Tree, end: SystemTime) -> Vec<&'a str> {
    let boot = &tree.last_boot;
    let own_failures = boot.failures().filter(|failure| failure.get(Field::JobResult) != "dependency");
    let (recent, earlier): (Vec<_>, Vec<_>) = own_failures.partition(|failure| failure.time + LAST_MOMENTS >= end);
    let units =
        |failures: Vec<&'a Entry>| BTreeSet::from_iter(failures.into_iter().map(|entry| entry.get(Field::Unit)));
    let mut failing = units(recent);
    failing.extend(units(earlier).into_iter().filter(|unit| boot.failure(unit).is_some()));
    let mut failing: Vec<_> = failing.into_iter().filter(|unit| unit.ends_with(".service")).collect();
    failing.sort_by_key(|unit| !tree.units.contains(*unit));
    failing
}

fn of_tree(cx: &CheckContext, tree: &Tree) -> Outcome {
    let boot = &tree.last_boot;
    let Some(end) = boot.ended() else {
        return Err(NotRun::Unable(format!("{} holds no journal that can be read", last_boot::DIRECTORY)));
    };
    let mut findings = Vec::from_iter(judge_stop(cx, boot));
    if let Some(entry) = boot.of_kernel().rfind(|entry| GRAVE.contains(&entry.get(Field::Priority))) {
        let warning = Finding::warning(Layer::Machine, "kernel", "logged a critical error in the last boot");
        findings.push(warning.fix(read_it(cx, "-k")).evidence(Some(entry.message().into())));
    }
    for unit in failing_services(tree, end).into_iter().take(MAX_SERVICES) {
        let log: Vec<_> = boot.of_unit(unit).map(Entry::message).collect();
        let warning = Finding::warning(Layer::Machine, unit, "failed in the last boot");
        findings.push(warning.fix(read_it(cx, &format!("-u {unit}"))).evidence(fatal_line(&log.join("\n"), unit)));
    }
    Ok(findings)
}

#[async_trait]
impl Check for LastBootsJournal {
    fn id(&self) -> &'static str {
        "startup.last-boot"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        if let Some(tree) = &cx.tree {
            return of_tree(cx, tree);
        }
        // An operator may be at the serial console.
        let prompts = ask(cx.system.systemd.show_all(&last_boot::PROMPTS)).await?;
        if !prompts.iter().any(|target| target.is_active()) {
            return Ok(Vec::new());
        }
        let fault =
            Finding::fault(Layer::Files, "this boot", "has stopped at an emergency or rescue prompt on the console");
        Ok(vec![fault.fix("look for the cause in journalctl -b -p warning; once it is fixed, run systemctl default")])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::{TestNode, told};

    const STOP: (&str, &str) = ("emergency.target", "done");

    fn after(jobs: &[(&str, &str)]) -> TestNode {
        TestNode::unknown().down(LastBoot::with_jobs(SystemTime::now() - Duration::from_secs(3600), jobs))
    }

    #[tokio::test]
    async fn no_journal_is_no_pass_and_a_good_boot_is_one() {
        assert!(matches!(after(&[]).not_run(LastBootsJournal).await, NotRun::Unable(_)));
        assert!(after(&[("multi-user.target", "done")]).findings(LastBootsJournal).await.is_empty());
    }

    #[tokio::test]
    async fn a_stop_is_a_fault_unless_fstab_explains_it_or_something_was_changed_since() {
        let is_fault = async |machine: &TestNode| machine.findings(LastBootsJournal).await[0].is_fault();
        assert!(!is_fault(&after(&[("data.mount", "dependency"), STOP])).await);
        let unexplained = after(&[STOP]);
        assert!(is_fault(&unexplained).await);
        unexplained.write(fstab::PATH, "");
        assert!(!is_fault(&unexplained).await);
    }

    #[tokio::test]
    async fn a_service_that_failed_is_a_warning_and_one_that_only_waited_for_it_is_not() {
        let machine = after(&[("etcd.service", "failed"), ("other.service", "dependency")]);
        let findings = machine.findings(LastBootsJournal).await;
        assert_eq!(told(&findings), ["etcd.service: failed in the last boot"]);
        assert!(!findings[0].is_fault());
    }

    #[tokio::test]
    async fn a_live_machine_in_emergency_mode_has_a_fault() {
        let machine = TestNode::unknown();
        assert!(machine.findings(LastBootsJournal).await.is_empty());
        machine.fakes.systemd.add_running("emergency.target");
        assert!(machine.findings(LastBootsJournal).await[0].is_fault());
    }
}
