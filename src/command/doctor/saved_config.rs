//! Whether the node has a config that it can be compared with, and repaired from.

use super::own_state::USE_NEWER_RELEASE;
use super::report::Report;
use crate::command::{CommandError, saved};
use crate::component::check::{Finding, Layer, NotRun};
use crate::error::ErrorKind;
use crate::facts;
use crate::sys::root::Root;

/// Check `config.saved`: A saved config that is missing or cannot be used.
pub const ID: &str = "config.saved";
const SUBJECT: &str = "saved config";
const APPLY: &str = "run nodeboot apply with the node's input, such as --config FILE";

/// What stands in the way on this machine. `error` is that of loading the config, or of reading one off the machine.
pub fn report_on(root: &Root, error: Option<&CommandError>) -> Report {
    if !facts::is_kubeadms(root) {
        return report(saved::exists(root), error);
    }
    let Some(CommandError::Error(error)) = error else { return Report::new(ID, Err(NotRun::DoesNotApply)) };
    let fault = Finding::fault(Layer::Credentials, "kubeadm's files", &error.cause);
    Report::new(ID, Ok(vec![fault.fix(error.remedy.as_deref().unwrap_or("restore them from a backup"))]))
}

/// The same on a node that is ours, or is to be adopted.
pub fn report(is_saved: bool, error: Option<&CommandError>) -> Report {
    let finding = match error {
        None if is_saved => return Report::new(ID, Ok(Vec::new())),
        None => Finding::warning(Layer::Files, SUBJECT, "there is none, so most config drift cannot be detected")
            .fix("nodeboot adopt"),
        Some(CommandError::Error(error)) if error.kind == ErrorKind::NewerFormat => {
            Finding::fault(Layer::Files, SUBJECT, &error.cause).fix(USE_NEWER_RELEASE)
        }
        Some(error) if is_saved => Finding::fault(Layer::Files, SUBJECT, error.to_string()).fix(APPLY),
        // The problems are those of reading the machine as aks-engine's, which it may never have been.
        Some(CommandError::Problems(_)) => {
            let problem = "there is none, and it cannot be reconstructed from this machine";
            let fix = format!(
                "if aks-engine built this node, nodeboot adopt --dry-run says what is missing; to make it a node of nodeboot's, {APPLY}"
            );
            Finding::warning(Layer::Files, SUBJECT, problem).fix(fix)
        }
        Some(error) => {
            let problem = format!("there is none, and it cannot be reconstructed from this machine: {error}");
            Finding::warning(Layer::Files, SUBJECT, problem).fix(APPLY)
        }
    };
    Report::new(ID, Ok(vec![finding]))
}

#[cfg(test)]
mod tests {
    use super::super::report::Verdict;
    use super::*;
    use crate::error::Error;

    #[test]
    fn only_a_saved_config_that_cannot_be_read_is_a_fault() {
        let error = CommandError::from(Error::new("damaged"));
        assert_eq!(report(true, None).outcome, Verdict::Passed);
        assert_eq!(report(true, Some(&error)).outcome, Verdict::Fault);
        assert_eq!(report(false, None).outcome, Verdict::Warning);
        assert_eq!(report(false, Some(&error)).outcome, Verdict::Warning);
    }
}
