//! The result of `arm check`.

use super::words::{clipped, counted};
use crate::command::import::arm::check::{Findings, Group, Report, Verdict};
use crate::spec::{Problem, Role};

/// Each group of machines with its findings, then the hosts that they need and what only Azure knows.
pub fn template_check(report: &Report) -> String {
    let mut text = lines("warning", &report.warnings) + &lines("error", &report.errors);
    for Group { machines, findings } in &report.groups {
        text += &format!("{}: {}\n", names(machines), verdict(findings));
        text += &lines("  error", &findings.errors);
        text += &lines("  with a placeholder value", &findings.doubts);
        text += &lines("  warning", &findings.warnings);
    }
    for skipped in &report.skipped {
        text += &format!("{}: skipped: {}\n", names(&skipped.names), skipped.reason);
    }
    if !report.hosts.is_empty() {
        text += "\nHosts that the nodes need, and any that those redirect to, unless the image already contains the \
            downloads:\n";
    }
    for needed in &report.hosts {
        text += &format!("  {}: {}\n", needed.host, Vec::from_iter(needed.purposes.iter().cloned()).join("; "));
    }
    if !report.known_only_to_azure.is_empty() {
        text += "\nOnly Azure knows these values, so placeholders were checked instead:\n";
    }
    for unknown in &report.known_only_to_azure {
        text += &format!("  {}: on {}\n", unknown.value, names(&unknown.machines));
    }
    text + "\n" + &summary(report)
}

fn lines(label: &str, problems: &[Problem]) -> String {
    problems.iter().map(|problem| format!("{label}: {}\n", clipped(&problem.to_string(), 600))).collect()
}

/// A few names in full, or the ends of a long list.
fn names(names: &[String]) -> String {
    match names {
        [first, _, _, .., last] => format!("{first}, {last} and {} more", names.len() - 2),
        _ => names.join(", "),
    }
}

fn verdict(findings: &Findings) -> String {
    match findings.verdict {
        Verdict::Refused => "refused".into(),
        Verdict::Undecided => "undecided, because it depends on values that only Azure knows".into(),
        Verdict::Valid => {
            let role = if findings.role == Some(Role::Master) { "a master" } else { "an agent" };
            format!("valid, as {role} of Kubernetes {}", findings.kubernetes_version.as_deref().unwrap_or_default())
        }
    }
}

fn summary(report: &Report) -> String {
    let [valid, refused, undecided] =
        [Verdict::Valid, Verdict::Refused, Verdict::Undecided].map(|one| report.count(one));
    let mut text = format!("Checked {}: {valid} valid", counted(valid + refused + undecided, "Linux machine"));
    for (count, word) in [(refused, "refused"), (undecided, "undecided")] {
        if count > 0 {
            text += &format!(", {count} {word}");
        }
    }
    text += ".";
    if refused + undecided > 0 {
        text += " The list of hosts above may be incomplete for machines that are not valid.";
    }
    if report.groups.iter().any(|group| !group.findings.is_rewritten) {
        text += "\nThe template runs provision.sh, so nodeboot is used only after `arm rewrite`, or on an image \
            that includes nodeboot.";
    }
    text
}
