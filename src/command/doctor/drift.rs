//! What differs from the node's config: a preview of its plan, told as findings.
//!
//! Each step is judged by its id and by the kind of its change. Its label and summary only go into the wording.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, timeout_at};

use super::report::{Report, Verdict};
use crate::builder::ENABLING;
use crate::command::load::Loaded;
use crate::command::saved;
use crate::command::session::Session;
use crate::component::check::{Check, Cure, Finding, Layer, NotRun, Outcome, Severity, TIMEOUT};
use crate::component::{control_plane, etcd, runtime};
use crate::engine::Unobserved;
use crate::engine::context::Context;
use crate::engine::options::RunOptions;
use crate::engine::record::{Record, StepOutcome, StepRecord};
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::engine::step::{Step, StepId};
use crate::error::{Error, Result};
use crate::facts;
use crate::order::phase::Phase;
use crate::spec::paths;
use crate::sys::root::Root;

/// Check `config.drift`: Files, binaries, mounts, units and kernel settings that differ from the saved config.
pub const ON_NODE: &str = "config.drift";
/// Check `config.service-drift`: Images, this member's entry in etcd, labels and add-ons that differ from the saved
/// config.
pub const IN_SERVICES: &str = "config.service-drift";
/// How long the preview may take. Only hashing the binaries on a very slow disk takes longer than the checks.
const DEADLINE: Duration = Duration::from_secs(60);

/// The advice for a step whose check fails, as it would in a repair.
const SEE_TO_IT: &str = "fix the problem described, then run nodeboot plan to see what still differs";

/// Where the config that the node is compared with comes from.
enum Baseline {
    Saved,
    /// There is none, and the plan only keeps the services of a node of kubeadm's running.
    Kubeadm,
    /// It is read off a node that aks-engine's scripts built, whose custom data has these files.
    Discovered {
        given_files: Vec<PathBuf>,
    },
}

impl Baseline {
    /// Whether a difference means anything. The scripts lay most files out in their own way.
    fn covers(&self, step: &StepRecord) -> bool {
        let given_files = match self {
            Self::Saved => return true,
            // systemd asks for a reload after any unit on the machine has changed.
            Self::Kubeadm => return step.id != Some(ENABLING) || step.change != Some(ChangeKind::Other),
            Self::Discovered { given_files } => given_files,
        };
        let Some(StepId::Path(path)) = &step.id else { return false };
        let is_credential = path.starts_with(paths::CERTS) || path == Path::new(paths::AZURE_JSON);
        is_credential || (given_files.contains(path) && step.change == Some(ChangeKind::Create))
    }
}

/// A service that a step's check may have to ask.
#[derive(Clone, Copy)]
pub enum Service {
    Runtime,
    Etcd,
    ApiServer,
}

impl Service {
    fn asked_in(phase: Phase) -> Self {
        match phase {
            Phase::Artifacts | Phase::Runtime => Self::Runtime,
            Phase::Etcd => Self::Etcd,
            _ => Self::ApiServer,
        }
    }
}

/// Whether the check of a service has seen it answer.
pub fn has_passed(reports: &[Report], service: Service) -> bool {
    let id = match service {
        Service::Runtime => runtime::checks::RuntimeService.id(),
        Service::Etcd => etcd::checks::EtcdService.id(),
        Service::ApiServer => control_plane::checks::ApiServer.id(),
    };
    reports.iter().any(|report| report.id == id && report.outcome == Verdict::Passed)
}

/// A resource whose check is given up at a set time, for the service that it asks may hang.
struct Impatient(Box<dyn Resource>, Instant);

#[async_trait]
impl Resource for Impatient {
    async fn check(&self, cx: &Context) -> Result<Status> {
        timeout_at(self.1, self.0.check(cx))
            .await
            .unwrap_or_else(|_| Err(Error::new("timed out waiting for a response")))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.0.apply(cx).await
    }
}

/// A preview of the node's plan.
pub struct Preview {
    baseline: Baseline,
    /// No provisioning has run to its end, so what differs has only not been done yet.
    is_unfinished: bool,
    /// The steps that ask a service.
    asking: BTreeSet<StepId>,
    steps: std::result::Result<Vec<StepRecord>, NotRun>,
}

/// Checks every step of the node's plan.
pub async fn preview(root: &Root, loaded: Option<Loaded>) -> Preview {
    let mut preview = Preview {
        baseline: Baseline::Saved,
        is_unfinished: !facts::has_served(root) || Record::load(root).is_ok_and(|run| has_failed_first(root, run)),
        asking: BTreeSet::new(),
        steps: Err(NotRun::Unable("the node's config is not known".into())),
    };
    let Some(mut loaded) = loaded else { return preview };
    if facts::is_kubeadms(root) {
        preview.baseline = Baseline::Kubeadm;
    } else if !saved::exists(root) {
        let given_files = loaded.node.spec.files.iter().map(|file| file.path.clone()).collect();
        preview.baseline = Baseline::Discovered { given_files };
    }
    let end = Instant::now() + TIMEOUT;
    for step in std::mem::take(&mut loaded.plan.steps) {
        loaded.plan.steps.push(if step.asks_services {
            preview.asking.insert(step.id.clone());
            Step { resource: Box::new(Impatient(step.resource, end)), ..step }
        } else {
            step
        });
    }
    preview.steps = check_steps(loaded).await;
    preview
}

fn has_failed_first(root: &Root, last_run: Option<Record>) -> bool {
    !facts::is_provisioned(root) && last_run.is_some_and(|run| run.exit_code != Some(0))
}

async fn check_steps(loaded: Loaded) -> std::result::Result<Vec<StepRecord>, NotRun> {
    let mut record = Record::begin("", Vec::new());
    let options = RunOptions { is_thorough: true, is_diagnosis: true, ..RunOptions::preview() };
    Session::read_only(DEADLINE, Arc::new(Unobserved))?.run(loaded.plan, &loaded.secrets, options, &mut record).await;
    match record.steps.iter().find(|step| step.outcome == StepOutcome::Cancelled) {
        Some(step) => Err(NotRun::Unable(format!("timed out while checking {}", step.name))),
        None => Ok(record.steps),
    }
}

impl Preview {
    /// The drift that `known`, the reports of the checks, does not tell already.
    pub fn reports(self, known: &[Report]) -> [Report; 2] {
        let steps = match &self.steps {
            Ok(steps) => steps.iter().cloned(),
            Err(reason) => return [ON_NODE, IN_SERVICES].map(|id| Report::new(id, Err(reason.clone()))),
        };
        let (asking, local): (Vec<_>, Vec<_>) =
            steps.partition(|step| step.id.as_ref().is_some_and(|id| self.asking.contains(id)));
        [
            Report::new(ON_NODE, Ok(self.untold(&local, known))),
            Report::new(IN_SERVICES, self.in_services(asking, known)),
        ]
    }

    /// What a service that is down, or that did not answer the step, seems to lack means nothing.
    fn in_services(&self, steps: Vec<StepRecord>, known: &[Report]) -> Outcome {
        let (answered, unanswered): (Vec<_>, Vec<_>) = steps
            .into_iter()
            .partition(|step| step.outcome != StepOutcome::Failed && has_passed(known, Service::asked_in(step.phase)));
        let findings = self.untold(&answered, known);
        match unanswered.first() {
            Some(step) if findings.is_empty() => {
                let reason = step.summary.as_deref().filter(|_| step.outcome == StepOutcome::Failed);
                Err(NotRun::Unable(format!(
                    "{}: {}",
                    step.name,
                    reason.unwrap_or("the service that it depends on is down")
                )))
            }
            _ => Ok(findings),
        }
    }

    fn untold(&self, steps: &[StepRecord], known: &[Report]) -> Vec<Finding> {
        let known: Vec<_> = known.iter().flat_map(|report| report.findings.clone()).collect();
        let mut findings = findings(steps, &self.baseline, &known);
        for finding in &mut findings {
            finding.is_left_to_do = self.is_unfinished;
        }
        findings
    }
}

fn findings(steps: &[StepRecord], baseline: &Baseline, known: &[Finding]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for step in steps {
        if !baseline.covers(step) || is_known(step, known) {
            continue;
        }
        let Some(mut finding) = finding(step) else { continue };
        if waits_for_foreign_drop_in(step, steps) {
            finding.severity = Severity::Warning;
        }
        findings.push(match baseline {
            Baseline::Saved => finding,
            Baseline::Kubeadm => match step.change {
                // Most of its programs read a new certificate by themselves.
                Some(ChangeKind::Restart(_)) => Finding { severity: Severity::Warning, ..finding },
                Some(ChangeKind::Other) => {
                    let summary = step.summary.as_deref().unwrap_or_default();
                    Finding {
                        problem: format!("is not set up as Kubernetes requires; needed change: {summary}"),
                        ..finding
                    }
                }
                _ => finding,
            },
            Baseline::Discovered { .. } => Finding { fix: "nodeboot adopt, then nodeboot repair".into(), ..finding },
        });
    }
    findings
}

/// Whether a service has only yet to read a drop-in that no step writes. A harmful one has checks of its own.
fn waits_for_foreign_drop_in(step: &StepRecord, steps: &[StepRecord]) -> bool {
    let (Some(StepId::Unit(unit)), Some(ChangeKind::Restart(Some(input)))) = (&step.id, &step.change) else {
        return false;
    };
    let own = Some(StepId::Path(input.clone()));
    input.parent() == Some(&paths::unit(&format!("{unit}.d"))) && !steps.iter().any(|other| other.id == own)
}

/// What a step of the saved config's plan has found, unless `known` tells it already.
pub fn from_saved_config(step: &StepRecord, known: &[Finding]) -> Option<Finding> {
    finding(step).filter(|_| !is_known(step, known))
}

/// Whether a check has found a fault in what this step looks after.
fn is_known(step: &StepRecord, known: &[Finding]) -> bool {
    let name = match &step.id {
        Some(StepId::Path(path)) => path.display().to_string(),
        Some(StepId::Unit(name) | StepId::Task(_, Some(name))) => name.clone(),
        _ => return false,
    };
    known.iter().any(|finding| finding.is_fault() && finding.about.as_ref() == Some(&name))
}

fn finding(step: &StepRecord) -> Option<Finding> {
    let summary = step.summary.as_deref().unwrap_or_default();
    if step.outcome == StepOutcome::Failed {
        return Some(Finding::fault(layer(step), &step.name, summary).fix(SEE_TO_IT));
    }
    // These say nothing of the node's health, or only repeat another step.
    if step.outcome != StepOutcome::Changed || step.phase == Phase::Preflight || step.is_housekeeping {
        return None;
    }
    let problem = match step.change.as_ref()? {
        ChangeKind::WriteLater | ChangeKind::Download | ChangeKind::Prepare => return None,
        ChangeKind::Create => "is missing".into(),
        ChangeKind::Update => "differs from the config".into(),
        ChangeKind::Generate => "is missing, damaged or expired".into(),
        ChangeKind::Install(names) => {
            // Packages are listed as a package manager takes them.
            let are_files = names.iter().all(|name| name.starts_with('/'));
            format!("is not as it was installed: {}", names.join(if are_files { ", " } else { " " }))
        }
        ChangeKind::Start => "is stopped".into(),
        ChangeKind::Restart(Some(input)) => format!("has not been restarted since {} changed", input.display()),
        ChangeKind::SetOwner => format!("has the wrong owner; {summary}"),
        ChangeKind::Enable(units) => format!("{} will not start at boot", units.join(", ")),
        ChangeKind::Restart(None) | ChangeKind::SetMode | ChangeKind::Remove | ChangeKind::Run | ChangeKind::Other => {
            format!("does not match the config; needed change: {summary}")
        }
    };
    Some(Finding::fault(layer(step), &step.name, problem).cure(Cure::FollowConfig))
}

fn layer(step: &StepRecord) -> Layer {
    let is_process = matches!(step.change, Some(ChangeKind::Start | ChangeKind::Restart(_)));
    let is_in_etc = matches!(&step.id, Some(StepId::Path(path)) if path.starts_with("/etc"));
    match step.phase {
        Phase::Disks => Layer::Disks,
        Phase::Pki | Phase::Kubeconfig => Layer::Credentials,
        Phase::Runtime if is_process => Layer::Runtime,
        Phase::Etcd if is_process => Layer::Etcd,
        Phase::Kubelet if is_process => Layer::Kubelet,
        _ if is_process => Layer::ControlPlane,
        Phase::ControlPlane | Phase::Finish if !is_in_etc => Layer::Cluster,
        _ => Layer::Files,
    }
}

#[cfg(test)]
mod tests;
