//! `arm check`: evaluates a template, and validates what each of its Linux nodes would receive. Nothing is contacted.

mod hosts;
mod node;
mod report;

use std::path::PathBuf;

use serde_json::Value;

use self::node::Examiner;
use self::report::Examination;
pub use self::report::{Findings, Group, Report, Verdict};
use crate::command::CommandError;
use crate::error::Error;
use crate::input::arm::{self, Assumptions, Deployment, Guess, Parameters, json};
use crate::input::file;
use crate::spec::{Problem, ProblemKind, Problems};

/// What to check.
pub struct Request {
    pub template: PathBuf,
    /// Files, JSON objects and `NAME=VALUE`, as `az deployment` takes them.
    pub parameters: Vec<String>,
    pub resource_group: Option<String>,
    pub location: Option<String>,
}

/// Checks every machine of a template. It fails only if the template cannot be evaluated; a refusal is in the report.
pub fn check(request: Request) -> Result<Report, CommandError> {
    let mut problems = Problems::default();
    let template = file::read_text(&request.template).map_err(Error::from).and_then(|text| json::parse(&text));
    let Some(template) = problems.take(request.template.display(), template) else {
        return Err(CommandError::Problems(problems));
    };
    if !template.is_object() || json::field(&template, "resources").is_null() {
        problems.error(
            request.template.display(),
            "has no `resources`, so it is not an ARM template; name the template first on the command line",
        );
        return Err(CommandError::Problems(problems));
    }
    let parameters = Parameters::read(&template, &request.parameters, &mut problems);
    let secrets = parameters.secrets(&template);
    let assumptions =
        Assumptions { resource_group: request.resource_group, location: request.location, guess: Guess::default() };
    let Some(deployment) = arm::evaluate(&template, &parameters, &assumptions, &mut problems) else {
        report::redact(&mut problems.errors, &secrets);
        report::redact(&mut problems.warnings, &secrets);
        return Err(CommandError::Problems(problems));
    };

    let examiner = Examiner::new(parameters.has_stand_in_certificates)?;
    let mut report = Report::default();
    let mut others = None;
    for machine in &deployment.machines {
        match examiner.examine(machine) {
            Err(reason) => report.skip(&machine.name, reason),
            Ok(mut examination) => {
                if examination.findings.verdict == Verdict::Refused {
                    let others = others.get_or_insert_with(|| with_other_guesses(&template, &parameters, &assumptions));
                    acquit(&mut examination, &machine.name, others, &examiner);
                }
                report.add(&machine.name, examination);
            }
        }
    }
    for name in &deployment.nested {
        report.skip(name, "it is a nested or linked template, which is not checked");
    }
    for name in &deployment.stray_scripts {
        report.skip(name, "it is an extension for a machine that this template does not create");
    }
    if report.groups.is_empty() {
        problems.error(
            request.template.display(),
            "makes no Linux machine whose CustomScript command runs provision.sh or nodeboot",
        );
    }
    Ok(report.finished(problems, &secrets))
}

/// The same template with each other set of stand-ins. One that it cannot be evaluated with makes no machines.
fn with_other_guesses(template: &Value, parameters: &Parameters, assumptions: &Assumptions) -> [Deployment; 2] {
    [Guess::Number, Guess::Nothing].map(|guess| {
        let assumptions = Assumptions { guess, ..assumptions.clone() };
        arm::evaluate(template, parameters, &assumptions, &mut Problems::default()).unwrap_or_default()
    })
}

/// Turns into doubts those of a machine's errors that other stand-ins do not lead to, for they are not the input's.
fn acquit(examination: &mut Examination, name: &str, others: &[Deployment], examiner: &Examiner) {
    let findings = &mut examination.findings;
    for other in others {
        let machine = other.machines.iter().find(|machine| machine.name == name);
        let again = machine.and_then(|machine| examiner.examine(machine).ok());
        let errors = again.map(|again| again.findings.errors).unwrap_or_default();
        let recurs = |error: &mut Problem| errors.iter().any(|other| is_same(error, other));
        findings.doubts.extend(findings.errors.extract_if(.., |error| !recurs(error)));
    }
    if findings.errors.is_empty() {
        findings.verdict = Verdict::Undecided;
    }
}

fn is_same(one: &Problem, other: &Problem) -> bool {
    // That message tells the time.
    let are_expired = [one, other].iter().all(|problem| problem.kind == ProblemKind::ExpiredCertificate);
    one == other || are_expired && one.place == other.place
}
