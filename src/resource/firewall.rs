//! Rules in the running kernel's firewall.

use async_trait::async_trait;

use crate::engine::claim::Claim;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::spec::firewall::{Rule, Verb};
use crate::sys::process::Command;
use crate::sys::system::System;

fn command(rule: &Rule, verb: Verb) -> Command {
    Command::new(rule.program()).arg("-w").args(rule.arguments(verb))
}

/// Whether the kernel has `rule`. A machine without the program has none.
pub async fn is_set(system: &System, rule: &Rule) -> Result<bool> {
    if system.find(rule.program()).is_none() {
        return Ok(false);
    }
    let check = command(rule, Verb::Check);
    let output = system.output(&check).await?;
    match output.code {
        Some(0) => Ok(true),
        // Some releases answer 2 for a table or an extension that nothing has used yet.
        Some(1 | 2) => Ok(false),
        _ => Err(check.failure(&output)),
    }
}

/// Those of `rules` that the kernel lacks.
pub async fn missing<'a>(system: &System, rules: &'a [Rule]) -> Result<Vec<&'a Rule>> {
    let mut missing = Vec::new();
    for rule in rules {
        if !is_set(system, rule).await? {
            missing.push(rule);
        }
    }
    Ok(missing)
}

/// Adds a rule, whether or not it is there.
pub async fn add(system: &System, rule: &Rule) -> Result<()> {
    system.run(&command(rule, Verb::Add)).await.map(drop)
}

/// Rules that must be there.
pub struct FirewallRules(pub Vec<Rule>);

#[async_trait]
impl Resource for FirewallRules {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let missing: Vec<_> = missing(&cx.system, &self.0).await?.iter().map(|rule| format!("`{rule}`")).collect();
        Ok(Status::current_if(missing.is_empty(), ChangeKind::Other, format!("add {}", missing.join(", "))))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        for rule in missing(&cx.system, &self.0).await? {
            add(&cx.system, rule).await?;
        }
        Ok(())
    }

    fn claims(&self) -> Vec<Claim> {
        self.0.iter().map(|rule| Claim::FirewallRule { rule: rule.clone() }).collect()
    }
}

/// A rule that has left the config.
pub struct LeftRule(pub Rule);

#[async_trait]
impl Resource for LeftRule {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_gone = !is_set(&cx.system, &self.0).await?;
        Ok(Status::current_if(is_gone, ChangeKind::Other, "remove, because it is no longer in the config"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        // A tool that saves and restores the firewall may have made copies.
        while is_set(&cx.system, &self.0).await? {
            cx.system.run(&command(&self.0, Verb::Delete)).await?;
        }
        Ok(())
    }
}
