//! The findings of all checks in one order, with advice that takes the others into account.

use serde::Serialize;

use super::report::{Report, Verdict};
use super::saved_config;
use crate::component::check::{Check, Finding, REPAIR};
use crate::component::pki::checks::Authorities;
use crate::secret::Redactor;

/// What `doctor` found.
#[derive(Serialize)]
pub struct Diagnosis {
    /// The node's name.
    pub node: String,
    /// No finding is a fault.
    pub healthy: bool,
    /// Every check that applies to this node has run.
    pub complete: bool,
    /// Faults before warnings, and within each, causes before what they may have caused.
    pub findings: Vec<Finding>,
    /// Every check, whatever came of it.
    pub checks: Vec<Report>,
}

impl Diagnosis {
    /// Puts the findings of these reports in order, and takes the secrets out of them.
    pub fn new(node: String, mut checks: Vec<Report>, secrets: &Redactor) -> Self {
        let mut findings = Vec::new();
        for report in &mut checks {
            report.reason = report.reason.as_deref().map(|reason| secrets.scrub(reason));
            findings.append(&mut report.findings);
        }
        for finding in &mut findings {
            finding.problem = secrets.scrub(&finding.problem);
            finding.fix = secrets.scrub(&finding.fix);
            finding.evidence = finding.evidence.as_deref().map(|line| secrets.scrub(line));
        }
        findings.sort_by_key(|finding| (finding.severity, finding.is_left_to_do, finding.layer, finding.is_symptom));
        advise(&mut findings);
        let healthy = !findings.iter().any(Finding::is_fault);
        let complete = checks.iter().all(|report| report.outcome != Verdict::NotRun);
        Self { node, healthy, complete, findings, checks }
    }

    /// The faults, causes first.
    pub fn faults(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_fault())
    }
}

/// Has each symptom take its advice from its causes, and withholds `repair` wherever it would refuse or fail.
fn advise(findings: &mut [Finding]) {
    let refusal = findings.iter().find(|finding| [saved_config::ID, Authorities.id()].contains(&finding.check));
    let refusal = refusal.map(deal_with_first);
    // The advice that the faults so far give to whatever follows from them.
    let mut inherited: Option<String> = None;
    let mut needs_operator = false;
    for finding in findings {
        let is_effect = finding.is_fault() && (finding.is_symptom || finding.is_left_to_do);
        if is_effect && let Some(advice) = &inherited {
            finding.fix.clone_from(advice);
        } else if finding.is_fault() && !needs_operator {
            needs_operator = finding.cure.is_none() || finding.is_symptom && finding.fix != REPAIR;
            inherited = Some(if needs_operator { deal_with_first(finding) } else { finding.fix.clone() });
        }
        if finding.fix == REPAIR
            && let Some(refusal) = &refusal
        {
            finding.fix.clone_from(refusal);
        }
    }
}

fn deal_with_first(cause: &Finding) -> String {
    format!("fix {} first: {}", cause.subject, cause.fix)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::{Cure, Layer, NotRun};

    fn diagnosis(findings: Vec<Finding>) -> Diagnosis {
        Diagnosis::new("n".into(), vec![Report::new("test.all", Ok(findings))], &Redactor::default())
    }

    fn advice(findings: Vec<Finding>) -> Vec<String> {
        diagnosis(findings).findings.into_iter().map(|finding| finding.fix).collect()
    }

    fn symptom(layer: Layer) -> Finding {
        Finding::fault(layer, "service", "").symptom("read its log").tries(Cure::Restart("service"))
    }

    fn drift() -> Finding {
        Finding::fault(Layer::Files, "file", "").cure(Cure::FollowConfig)
    }

    #[test]
    fn causes_come_before_symptoms_then_unfinished_steps_and_then_warnings() {
        let diagnosis = diagnosis(vec![
            Finding::warning(Layer::Machine, "clock", "").fix(""),
            Finding { is_left_to_do: true, ..drift() },
            symptom(Layer::Kubelet),
            Finding::fault(Layer::Kubelet, "port", "").fix(""),
            Finding::fault(Layer::Disks, "disk", "").fix(""),
        ]);
        let subjects: Vec<_> = diagnosis.findings.iter().map(|finding| &finding.subject).collect();
        assert_eq!(subjects, ["disk", "port", "service", "file", "clock"]);
        assert!(!diagnosis.healthy);
    }

    #[test]
    fn a_symptom_is_sent_to_repair_only_if_that_cures_all_that_is_before_it() {
        assert_eq!(advice(vec![symptom(Layer::Kubelet)]), ["read its log"]);
        assert_eq!(advice(vec![drift(), symptom(Layer::Kubelet)]), [REPAIR, REPAIR]);
        let port = Finding::fault(Layer::Machine, "port", "").fix("kill 7");
        assert_eq!(advice(vec![port, drift(), symptom(Layer::Kubelet)]), ["kill 7", REPAIR, "fix port first: kill 7"]);
        let effects = advice(vec![symptom(Layer::Runtime), symptom(Layer::Kubelet)]);
        assert_eq!(effects, ["read its log", "fix service first: read its log"]);
    }

    #[test]
    fn repair_is_not_advised_without_a_config_to_repair_from() {
        let reports = vec![saved_config::report(false, None), Report::new("test.drift", Ok(vec![drift()]))];
        let diagnosis = Diagnosis::new("n".into(), reports, &Redactor::default());
        assert_eq!(diagnosis.findings[0].fix, "fix saved config first: nodeboot adopt");
    }

    #[test]
    fn the_json_lists_every_check_and_holds_no_secret_and_nothing_internal() {
        let mut secrets = Redactor::default();
        secrets.learn("open-sesame");
        let finding = Finding::warning(Layer::ControlPlane, "s", "says open-sesame").cure(Cure::RenewCertificates);
        let reports = vec![
            Report::new("a.warns", Ok(vec![finding.about("s").evidence(Some("log open-sesame".into()))])),
            Report::new("a.passes", Ok(Vec::new())),
            Report::new("a.cannot", Err(NotRun::Unable("no open-sesame".into()))),
            Report::new("a.other", Err(NotRun::DoesNotApply)),
        ];
        let expected = json!({
            "node": "n", "healthy": true, "complete": false,
            "findings": [{
                "check": "a.warns", "severity": "warning", "layer": "control-plane", "subject": "s",
                "problem": "says <redacted>", "evidence": "log <redacted>", "fix": "nodeboot repair",
            }],
            "checks": [
                {"id": "a.warns", "outcome": "warning"},
                {"id": "a.passes", "outcome": "passed"},
                {"id": "a.cannot", "outcome": "not-run", "reason": "no <redacted>"},
                {"id": "a.other", "outcome": "not-applicable"},
            ],
        });
        assert_eq!(json!(Diagnosis::new("n".into(), reports, &secrets)), expected);
    }
}
