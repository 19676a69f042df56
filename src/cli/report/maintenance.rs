//! The results of the commands that look after a node in service.

use super::run::summary;
use super::words::{clipped, counted};
use crate::command::certs::list::Listed;
use crate::command::certs::renew::Renewal;
use crate::command::doctor::Diagnosis;
use crate::command::etcd::outage::Rejoined;
use crate::command::etcd::snapshot::Snapshot;
use crate::command::inspect::logs::Bundle;
use crate::command::repair::Repair;
use crate::command::repair::undo::Undone;
use crate::command::reset::Reset;
use crate::component::check::Finding;

/// Each finding, with its evidence and its advice.
pub(super) fn findings(findings: &[Finding]) -> String {
    let mut text = String::new();
    for finding in findings {
        let kind = if finding.is_fault() { "fault" } else { "warning" };
        text += &format!("{kind:<8} {}: {}\n", finding.subject, clipped(&finding.problem, 400));
        if let Some(line) = &finding.evidence {
            text += &format!("         log: {}\n", clipped(line, 600));
        }
        text += &format!("         fix: {}\n", finding.fix);
    }
    text
}

/// `doctor`'s findings, and its verdict.
pub fn diagnosis(diagnosis: &Diagnosis) -> String {
    let node = &diagnosis.node;
    let mut text = findings(&diagnosis.findings);
    let not_run: Vec<_> =
        diagnosis.checks.iter().filter_map(|check| Some((check.id, check.reason.as_ref()?))).collect();
    if diagnosis.healthy {
        for (id, reason) in &not_run {
            text += &format!("not run  {id}: {}\n", clipped(reason, 200));
        }
    } else if !not_run.is_empty() {
        // The faults are why, as a rule.
        text += &format!("not run  {}\n", not_run.iter().map(|(id, _)| *id).collect::<Vec<_>>().join(", "));
    }
    text + &match diagnosis.faults().count() {
        0 if not_run.is_empty() => format!("{node} is healthy."),
        0 => format!("No fault was found on {node}, but {} could not run.", counted(not_run.len(), "check")),
        1 => format!("{node} has 1 fault."),
        faults => format!("{node} has {faults} faults. Start with the first, which may be the cause of the others."),
    }
}

/// How a repair went, how to undo it, and what it left.
pub fn repair(repair: &Repair) -> String {
    let mut text = format!("{}\n", summary(&repair.run));
    if let Some(name) = &repair.backup {
        text += &format!("To restore the files that were replaced, run `nodeboot repair --undo {name}`.\n");
    }
    if let Some(place) = &repair.set_aside {
        text += &format!("The files that were moved out of the way are in {}.\n", place.display());
    }
    if !repair.remaining.is_empty() {
        text += &format!("These faults remain:\n{}", findings(&repair.remaining));
    }
    text
}

/// The files that `repair --undo` put back.
pub fn undone(undone: &Undone) -> String {
    let lines: String = undone.files.iter().map(|file| format!("{}\n", file.display())).collect();
    format!("{lines}Restored {}. No service was restarted.", counted(undone.files.len(), "file"))
}

/// The files that `repair --undo` would put back.
pub fn undo_preview(undone: &Undone) -> String {
    let lines: String = undone.files.iter().map(|file| format!("~ {}\n", file.display())).collect();
    format!("{lines}{} would be restored from backup {}.", counted(undone.files.len(), "file"), undone.backup)
}

/// A table of certificates.
pub fn certificates(listed: &[Listed]) -> String {
    let width = listed.iter().map(|entry| entry.subject.len()).fold("subject".len(), usize::max);
    let mut text = format!("expires       days  {:<width$}  file\n", "subject");
    for Listed { path, subject, expires, days_left, .. } in listed {
        let date = expires.split_once('T').map_or(expires.as_str(), |(date, _)| date);
        let note = if *days_left < 0 { "  EXPIRED" } else { "" };
        text += &format!("{date} {days_left:>7}  {subject:<width$}  {}{note}\n", path.display());
    }
    text
}

/// How many files `certs renew` changed, and how many it could not.
pub fn renewal(renewal: &Renewal) -> String {
    let mut text = format!("Renewed the certificates in {}.", counted(renewal.renewed.len(), "file"));
    if !renewal.not_renewed.is_empty() {
        text += &format!(" {} could not be renewed.", counted(renewal.not_renewed.len(), "file"));
    }
    text
}

/// Where a snapshot of etcd is.
pub fn snapshot(snapshot: &Snapshot) -> String {
    format!("Saved {} bytes to {}", snapshot.bytes, snapshot.path.display())
}

/// How a master's return to its cluster went, and where its old data is.
pub fn rejoined(rejoined: &Rejoined) -> String {
    let mut text = summary(&rejoined.run);
    if let Some(path) = &rejoined.old_data {
        text += &format!("\nThe old etcd data is in {}. Delete it once the cluster is healthy.", path.display());
    }
    text
}

/// Where the archive of `logs` is.
pub fn bundle(bundle: &Bundle) -> String {
    format!("Wrote {} to {}", counted(bundle.files.len(), "file"), bundle.path.display())
}

/// What a reset has kept, and where.
pub fn reset(reset: &Reset) -> String {
    let mut text =
        String::from("This machine is no longer a Kubernetes node. Reboot it to clear its iptables rules.\n");
    if reset.has_left_etcd {
        text += "It has left the etcd cluster. Remove it from the other masters' configs, and delete its Node.\n";
    }
    text += &format!("Its config and keys are backed up in {}", reset.backup.display());
    if let Some(path) = &reset.etcd_data {
        text += &format!("\netcd's data is still in {}", path.display());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::doctor::report::Report;
    use crate::component::check::{Cure, Layer, NotRun};
    use crate::secret::Redactor;

    #[test]
    fn warnings_are_shown_but_not_counted_as_faults() {
        let findings = vec![
            Finding::fault(Layer::Etcd, "etcd.service", "has failed")
                .cure(Cure::FollowConfig)
                .evidence(Some("panic:\nno room".into())),
            Finding::warning(Layer::Machine, "clock", "no time daemon runs").fix("install one"),
        ];
        let text =
            diagnosis(&Diagnosis::new("m0".into(), vec![Report::new("a.b", Ok(findings))], &Redactor::default()));
        let expected = [
            "fault    etcd.service: has failed",
            "         log: panic: no room",
            "         fix: nodeboot repair",
            "warning  clock: no time daemon runs",
            "         fix: install one",
            "m0 has 1 fault.",
        ];
        assert_eq!(text, expected.join("\n"));
    }

    #[test]
    fn a_node_is_called_healthy_only_if_every_check_that_applies_has_run() {
        let text = |not_run| {
            diagnosis(&Diagnosis::new("m0".into(), vec![Report::new("a.b", Err(not_run))], &Redactor::default()))
        };
        assert_eq!(text(NotRun::DoesNotApply), "m0 is healthy.");
        assert_eq!(
            text(NotRun::Unable("no".into())),
            "not run  a.b: no\nNo fault was found on m0, but 1 check could not run."
        );
    }

    #[test]
    fn a_certificate_on_its_last_day_is_not_yet_marked_as_expired() {
        let listed = |subject: &str, days_left| Listed {
            path: "/a.crt".into(),
            subject: subject.into(),
            issuer: "ca".into(),
            is_authority: false,
            expires: "2030-01-02T03:04:05Z".into(),
            days_left,
        };
        let expected = [
            "expires       days  subject    file\n",
            "2030-01-02       0  apiserver  /a.crt\n",
            "2030-01-02      -1  etcd       /a.crt  EXPIRED\n",
        ];
        assert_eq!(certificates(&[listed("apiserver", 0), listed("etcd", -1)]), expected.concat());
    }
}
