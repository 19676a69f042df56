//! One of `doctor`'s checks as a refusal of `apply`, so that what would fail later fails before any change.

use std::collections::BTreeSet;
use std::path::PathBuf;

use async_trait::async_trait;

use super::context::CheckContext;
use super::finding::Finding;
use super::interface::Check;
use crate::builder::Builder;
use crate::engine::context::Context;
use crate::engine::step::StepName;
use crate::error::{Error, Result};
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::guard::Guard;
use crate::resource::wait::Probe;
use crate::spec::node::Node;

/// Has a fault that `check` finds refuse the run. The steps that own files must be in the plan by now.
///
/// A repair has no such step, for it is there to cure those faults.
pub fn add(plan: &mut Builder<'_>, node: &Node, label: &str, check: &'static dyn Check) {
    if plan.facts.is_maintenance {
        return;
    }
    let mut planned_paths: BTreeSet<_> = plan.draft().paths().map(PathBuf::from).collect();
    planned_paths.extend(plan.earlier_paths.clone());
    let probe = NoFault { check, node: node.clone(), planned_paths, can_repair: plan.facts.history.has_saved_config };
    plan.add(Phase::Preflight, StepName::task(check.id(), label), Guard(probe))
        .between(Barrier::Begun, Barrier::Probed)
        .guard();
}

struct NoFault {
    check: &'static dyn Check,
    node: Node,
    planned_paths: BTreeSet<PathBuf>,
    /// There is a saved config, without which `repair` does nothing.
    can_repair: bool,
}

#[async_trait]
impl Probe for NoFault {
    async fn look(&self, cx: &Context) -> Result<()> {
        let mut machine = CheckContext::new(cx.root.clone(), cx.system.clone());
        machine.node = Some(self.node.clone());
        machine.planned_paths = self.planned_paths.clone();
        // Only what is known not to work is refused.
        let findings = self.check.run(&machine).await.unwrap_or_default();
        require_no_fault(&findings, self.can_repair)
    }
}

fn require_no_fault(findings: &[Finding], can_repair: bool) -> Result<()> {
    let faults: Vec<_> = findings.iter().filter(|finding| finding.is_fault()).collect();
    let Some(first) = faults.first() else { return Ok(()) };
    let causes: Vec<_> = faults.iter().map(|fault| format!("{} {}", fault.subject, fault.problem)).collect();
    let remedy = match first.cure {
        None => format!("To fix it: {}. Then run this command again.", first.fix),
        Some(_) if can_repair => "Run `nodeboot repair` to set it aside. Then run this command again.".into(),
        Some(_) => format!("Move {} out of the way, and run this command again.", first.subject),
    };
    Err(Error::input(causes.join("; ")).evidence(first.evidence.clone()).remedy(remedy))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::{Cure, Layer};

    #[test]
    fn only_a_fault_refuses_and_a_blank_machine_is_not_sent_to_repair() {
        assert!(require_no_fault(&[Finding::warning(Layer::Files, "/a", "is odd").fix("look")], false).is_ok());
        let faults = [Finding::fault(Layer::Files, "/a", "is foreign").cure(Cure::FollowConfig)];
        let remedy = |can_repair| require_no_fault(&faults, can_repair).unwrap_err().remedy.unwrap();
        assert!(remedy(true).contains("nodeboot repair"));
        assert!(remedy(false).starts_with("Move /a out of the way"));
    }
}
