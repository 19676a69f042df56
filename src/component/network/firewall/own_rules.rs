//! `doctor`'s check of the rules that the node's config asks for.

use async_trait::async_trait;

use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, ask};
use crate::component::kubelet::unit::KUBELET;
use crate::error::Result;
use crate::input::shell::{self, flow};
use crate::resource::firewall;
use crate::sys::process::Command;
use crate::sys::system::System;

/// Check `firewall.rules`: A missing firewall rule that nodeboot or the kubelet's start script should have set, or
/// missing iptables.
pub struct OwnRules;

#[async_trait]
impl Check for OwnRules {
    fn id(&self) -> &'static str {
        "firewall.rules"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let spec = &cx.node()?.spec;
        let rules = &spec.network.firewall_rules;
        let scripted = ScriptRule::all_in(&spec.kubelet.start_script);
        if rules.is_empty() && scripted.is_empty() {
            return Err(NotRun::DoesNotApply);
        }
        let mut findings = Vec::new();
        let lost = ask(firewall::missing(&cx.system, rules)).await?;
        if let Some(program) = lost.iter().map(|rule| rule.program()).find(|name| cx.system.find(name).is_none()) {
            let fault = Finding::fault(Layer::Machine, program, "is missing, so no firewall rule can be read or set");
            return Ok(vec![fault.fix("install the package iptables again")]);
        }
        if !lost.is_empty() {
            let problem =
                format!("is missing {}", Vec::from_iter(lost.iter().map(|rule| format!("`{rule}`"))).join(", "));
            findings.push(Finding::fault(Layer::Files, "firewall", problem).cure(Cure::FollowConfig));
        }
        for rule in &scripted {
            // A warning, for a later line of the script may have removed it.
            if ask(rule.is_lost(&cx.system)).await? {
                let problem = format!("is missing `{}`, which the kubelet's start script adds", rule.0.join(" "));
                findings.push(Finding::warning(Layer::Files, "firewall", problem).fix("systemctl restart kubelet"));
            }
        }
        Ok(findings)
    }
}

/// The words of a command that adds a rule.
struct ScriptRule(Vec<String>);

impl ScriptRule {
    const VERBS: [&str; 4] = ["-A", "--append", "-I", "--insert"];

    /// Those that `script` is sure to run.
    fn all_in(script: &str) -> Vec<Self> {
        let statements = shell::parse(script).unwrap_or_default();
        let mut rules = Vec::new();
        for call in ["iptables", "ip6tables"].iter().flat_map(|program| flow::certain_calls(&statements, program)) {
            for scope in &call.passes {
                let fields: Option<Vec<_>> = call.statement.words.iter().map(|word| word.fields(scope)).collect();
                rules.extend(fields.map(|fields| Self(fields.concat())).filter(|rule| rule.question().is_some()));
            }
        }
        rules
    }

    /// The command that asks whether the rule is there. `None` if this one adds no rule.
    fn question(&self) -> Option<Command> {
        let verb = self.0.iter().position(|word| Self::VERBS.contains(&word.as_str()))?;
        let [program, before @ ..] = &self.0[..verb] else { return None };
        let [chain, rule @ ..] = &self.0[verb + 1..] else { return None };
        let has_position = rule.first().is_some_and(|word| word.parse::<u32>().is_ok());
        // A second `-w` is refused.
        let wait = if self.0.iter().any(|word| word == "-w" || word == "--wait") { None } else { Some("-w") };
        Some(Command::new(program).args(wait).args(before).args(["-C", chain]).args(&rule[usize::from(has_position)..]))
    }

    async fn is_lost(&self, system: &System) -> Result<bool> {
        let Some(question) = self.question() else { return Ok(false) };
        Ok(system.output(&question).await?.code == Some(1) && system.systemd.show(KUBELET).await?.is_active())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::spec::firewall::{Range, Rule};

    #[tokio::test]
    async fn a_lost_rule_of_ours_is_a_fault_and_one_of_the_script_a_warning() {
        let script =
            "iptables -I FORWARD 1 -d 192.0.2.1 -j DROP\niptables -F OTHER\nif x; then iptables -A INPUT; fi\n";
        let mut machine = TestNode::agent(json!({"kubelet": {"startScript": script}}));
        let range = Range("fd00::/56".parse().unwrap());
        machine.node().spec.network.firewall_rules = vec![Rule::ForwardFrom { range }, Rule::ForwardTo { range }];
        assert!(machine.findings(OwnRules).await[0].needs_operator());
        machine.fakes.programs.install("ip6tables");
        machine.fakes.systemd.add_running(KUBELET);
        assert!(machine.findings(OwnRules).await.is_empty());

        machine.fakes.programs.fails("ip6tables -w -C FORWARD -d", 1, "");
        machine.fakes.programs.fails("iptables -w -C FORWARD -d 192.0.2.1 -j DROP", 1, "");
        let findings = machine.findings(OwnRules).await;

        let expected = [
            "firewall: is missing `ip6tables -A FORWARD -d fd00::/56 -j ACCEPT`",
            "firewall: is missing `iptables -I FORWARD 1 -d 192.0.2.1 -j DROP`, which the kubelet's start script adds",
        ];
        assert_eq!(told(&findings), expected);
        assert!(findings[0].is_fault() && !findings[1].is_fault());
        assert!(machine.fakes.programs.calls().iter().all(|call| call.contains(" -C ")));
    }
}
