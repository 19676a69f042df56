//! The checks of what nodeboot itself has stored, and of its runs that have not ended.

use async_trait::async_trait;

use crate::command::change::pending::Pending;
use crate::command::session::stored;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, Outcome};
use crate::engine::lock::Lock;
use crate::engine::record::Record;
use crate::error::ErrorKind;
use crate::facts;
use crate::sys::store::state;

/// The advice for a stored file of a later format.
pub const USE_NEWER_RELEASE: &str = "use the nodeboot release that wrote it";

/// Check `nodeboot.state`: A state file that is damaged, or was written by a later nodeboot release.
pub struct StoredState;

#[async_trait]
impl Check for StoredState {
    fn id(&self) -> &'static str {
        "nodeboot.state"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let mut findings = Vec::new();
        for stored::Unusable { name, error } in stored::unusable(&cx.root) {
            if name == state::CONFIG {
                continue;
            }
            findings.push(if error.kind == ErrorKind::NewerFormat {
                Finding::fault(Layer::Files, "stored state", error.cause).fix(USE_NEWER_RELEASE)
            } else {
                Finding::warning(Layer::Files, "stored state", error.cause).cure(Cure::FollowConfig)
            });
        }
        Ok(findings)
    }
}

/// Check `nodeboot.change`: A run that is in progress, or a config change that was interrupted.
pub struct OtherRun;

#[async_trait]
impl Check for OtherRun {
    fn id(&self) -> &'static str {
        "nodeboot.change"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        if let Some(holder) = Lock::other_holder(&cx.root) {
            let warning = Finding::warning(Layer::Machine, "nodeboot", format!("{holder} is changing this node now"));
            return Ok(vec![warning.fix("nodeboot status --wait")]);
        }
        let Some(Pending { entry, .. }) = Pending::load(&cx.root)? else { return Ok(Vec::new()) };
        let fault = Finding::fault(Layer::Machine, "nodeboot", format!("the change to config {entry} has not ended"));
        Ok(vec![
            fault.fix("run nodeboot repair to finish it, or nodeboot rollback to undo it").tries(Cure::FollowConfig),
        ])
    }
}

/// Check `nodeboot.first-run`: Failed provisioning, with its cause.
pub struct FirstRun;

#[async_trait]
impl Check for FirstRun {
    fn id(&self) -> &'static str {
        "nodeboot.first-run"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        if facts::is_provisioned(&cx.root) {
            return Ok(Vec::new());
        }
        let Some(failure) = Record::load(&cx.root)?.and_then(|run| run.failure) else { return Ok(Vec::new()) };
        let step = failure.step.map(|step| format!(" at {step}")).unwrap_or_default();
        let fault = Finding::fault(Layer::Files, "provisioning", format!("has failed{step}: {}", failure.cause));
        Ok(vec![fault.symptom(failure.remedy).evidence(failure.evidence)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::error::Error;
    use crate::spec::paths;

    #[tokio::test]
    async fn a_failed_run_is_a_fault_only_until_the_node_has_been_provisioned() {
        let machine = TestNode::unknown();
        assert!(machine.findings(FirstRun).await.is_empty());
        let failure = Some(Error::new("no route").remedy("Add one.").into());
        Record { failure, ..Record::begin("n", Vec::new()) }.save(&machine.cx.root).unwrap();
        let findings = machine.findings(FirstRun).await;
        assert_eq!(told(&findings), ["provisioning: has failed: no route"]);
        assert_eq!(findings[0].fix, "Add one.");
        machine.write(facts::PROVISIONED_MARKER, "");
        machine.write(paths::BOOTSTRAP_KUBECONFIG, "");
        assert!(machine.findings(FirstRun).await.is_empty());
    }

    #[tokio::test]
    async fn a_damaged_record_is_a_warning_and_one_of_a_later_release_a_fault() {
        let machine = TestNode::unknown();
        for (content, is_fault) in [("{", false), (r#"{"formatVersion": 99}"#, true)] {
            machine.write(state::path(Record::FILE), content);
            assert_eq!(machine.findings(StoredState).await[0].is_fault(), is_fault);
        }
    }
}
