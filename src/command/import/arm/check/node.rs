//! Validates what one VM or scale set would receive, as nodeboot would on it.

use tempfile::TempDir;

use super::hosts;
use super::report::{Examination, Findings, Verdict};
use crate::command::CommandError;
use crate::command::import::arm::extension::{MAX_COMMAND, OUR_CALL, SCRIPT};
use crate::command::import::arm::rewrite::frame;
use crate::command::load::{Inputs, Loaded, Purpose, load_from};
use crate::error::{Result, ResultExt};
use crate::facts::{Facts, Running};
use crate::input::arm::{Machine, Script};
use crate::input::custom_data::MAX_AZURE_BYTES;
use crate::input::{Variables, decode};
use crate::secret::Secret;
use crate::spec::Problems;
use crate::sys::root::Root;

const COMMAND: &str = "commandToExecute";
const CUSTOM_DATA: &str = "customData";

/// Plans for machines that have nothing on them.
pub struct Examiner {
    /// An empty directory, so that nothing of this machine counts.
    blank: TempDir,
    has_stand_in_certificates: bool,
}

impl Examiner {
    /// With stand-ins for the certificates, the names in them are not checked.
    pub fn new(has_stand_in_certificates: bool) -> Result<Self> {
        let blank = TempDir::new().with_context(|| "cannot create a temporary directory")?;
        Ok(Self { blank, has_stand_in_certificates })
    }

    /// Validates a machine, or says why it is no Linux node.
    pub fn examine(&self, machine: &Machine) -> Result<Examination, &'static str> {
        if machine.is_windows {
            return Err("it runs Windows, which nodeboot does not provision");
        }
        let provisions =
            |script: &&Script| [SCRIPT, OUR_CALL].iter().any(|call| script.command.expose().contains(call));
        let script = machine.scripts.iter().find(provisions);
        let Some(script) = script.or(machine.scripts.iter().find(|script| !script.unknowns.is_empty())) else {
            if has_provisioning_script(machine) {
                return Ok(never_provisioned(machine));
            }
            return Err("it is not a node (perhaps a jump box): none of its commands runs provision.sh or nodeboot");
        };
        let mut examination = Examination {
            findings: Findings::default(),
            hosts: hosts::of_script(script),
            unknowns: &machine.unknowns | &script.unknowns,
        };
        let findings = &mut examination.findings;
        let mut problems = Problems::default();
        if !provisions(&script) {
            problems
                .warn(COMMAND, "may or may not provision a node, because it depends on values that only Azure knows");
            findings.doubts = problems.warnings;
            findings.verdict = Verdict::Undecided;
            return Ok(examination);
        }
        findings.is_rewritten = script.command.expose().contains(OUR_CALL);
        check_command(script.command.expose(), &mut problems);
        if let Some(custom_data) = custom_data(machine, &mut problems) {
            for hostname in &machine.hostnames {
                if let Some(loaded) = self.load(machine, hostname, script, &custom_data, &mut problems) {
                    findings.role = Some(loaded.node.spec.role);
                    findings.kubernetes_version = loaded.node.spec.kubernetes.version.as_ref().map(ToString::to_string);
                    examination.hosts.extend(hosts::of_node(&loaded, &self.root()));
                }
            }
        }
        if !findings.is_rewritten
            && problems.errors.is_empty()
            && let Err(refusal) = frame::check(script.command.expose())
        {
            problems.warn(COMMAND, format!("`nodeboot arm rewrite` will refuse it, because it {}", refusal.cause));
        }
        findings.verdict = if problems.errors.is_empty() { Verdict::Valid } else { Verdict::Refused };
        findings.errors = problems.errors;
        findings.warnings = problems.warnings;
        Ok(examination)
    }

    fn root(&self) -> Root {
        Root::new(self.blank.path())
    }

    fn load(
        &self,
        machine: &Machine,
        hostname: &str,
        script: &Script,
        custom_data: &Secret,
        problems: &mut Problems,
    ) -> Option<Loaded> {
        let inputs = Inputs {
            variables: Some(Variables::Text(script.command.clone())),
            custom_data_text: Some(custom_data.clone()),
            hostname: Some(hostname.into()),
            node_ip: machine.address,
            running: Some(Running {
                hostname: hostname.into(),
                address: machine.address,
                ..Facts::default().running()
            }),
            has_stand_in_certificates: self.has_stand_in_certificates,
            ..Inputs::default()
        };
        match load_from(&self.root(), &inputs, Purpose::BlankVm).and_then(|planned| Ok(planned.require_node()?)) {
            Ok(loaded) => {
                problems.add_all(&loaded.problems);
                return Some(loaded);
            }
            Err(CommandError::Problems(found)) => problems.add_all(&found),
            Err(CommandError::Error(error)) => problems.error("input", error.cause),
        }
        None
    }
}

/// Whether the custom data is that of a node, whatever extensions the machine has.
fn has_provisioning_script(machine: &Machine) -> bool {
    custom_data(machine, &mut Problems::default()).is_some_and(|text| text.expose().contains(SCRIPT))
}

fn never_provisioned(machine: &Machine) -> Examination {
    let mut problems = Problems::default();
    problems
        .error(COMMAND, "is missing: the custom data describes a node, but no extension runs provision.sh or nodeboot");
    let findings = Findings { verdict: Verdict::Refused, errors: problems.errors, ..Findings::default() };
    Examination { findings, hosts: Default::default(), unknowns: machine.unknowns.clone() }
}

fn check_command(command: &str, problems: &mut Problems) {
    let length = command.len();
    if length >= MAX_COMMAND {
        problems.error(COMMAND, format!("is {length} bytes long, but the extension can run at most {MAX_COMMAND}"));
    }
    if command.split_once(OUR_CALL).is_some_and(|(_, rest)| rest.trim_start().starts_with('-')) {
        problems.warn(COMMAND, "passes extra flags to nodeboot, which this check ignores");
    }
}

/// The text of the custom data, unless there is none to read.
fn custom_data(machine: &Machine, problems: &mut Problems) -> Option<Secret> {
    let bytes = problems.take(CUSTOM_DATA, decode::base64(machine.custom_data.expose().as_bytes()))?;
    if bytes.len() > MAX_AZURE_BYTES {
        problems
            .error(CUSTOM_DATA, format!("is {} bytes long, but Azure allows at most {MAX_AZURE_BYTES}", bytes.len()));
    }
    problems.take(CUSTOM_DATA, decode::text(bytes)).map(Secret::new)
}
