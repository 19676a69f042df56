//! The user data's scripts.

use crate::builder::first_boot::BootBuilder;
use crate::engine::step::StepName;
use crate::order::phase::Phase;
use crate::resource::first_boot::BootScript;
use crate::resource::once::OnceKey;
use crate::spec::machine::{Machine, Runs, Stage};

/// Adds the scripts of `stage`, one after another.
pub fn add(plan: &mut BootBuilder<'_>, machine: &Machine, stage: Stage) {
    let phase = if stage == Stage::Final { Phase::Finish } else { Phase::Preflight };
    for script in machine.scripts.iter().filter(|script| script.stage == stage) {
        let name = StepName::task_for("script", &script.name, &script.name);
        let resource = BootScript::new(script, machine, plan.instance_id());
        plan.next_turn();
        if script.runs == Runs::AtEveryBoot {
            plan.every_boot(phase, name, resource);
        } else {
            plan.once(phase, name, OnceKey::Script(&script.name), resource);
        }
    }
}
