//! A step that, once it has succeeded on this instance, is never looked at again.

mod key;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;

pub use self::key::{FileTopic, OnceKey};
use super::command::SkipIf;
use crate::engine::context::Context;
use crate::engine::resource::{Resource, Status};
use crate::error::Result;

/// A resource that is left alone once `once.json` holds its key, so that later edits by the operator stay.
pub struct Once<R> {
    resource: R,
    is_noted: SkipIf,
    /// The check found nothing to change, so applying only notes the key.
    is_in_order: AtomicBool,
}

impl<R> Once<R> {
    /// Wraps `resource`, to be applied once on the instance with this id.
    pub fn new(instance_id: &str, key: OnceKey<'_>, resource: R) -> Self {
        Self { resource, is_noted: SkipIf::Once(key.entry(instance_id)), is_in_order: AtomicBool::new(false) }
    }
}

#[async_trait]
impl<R: Resource> Resource for Once<R> {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if self.is_noted.holds(cx).await? {
            return Ok(Status::Current);
        }
        let status = self.resource.check(cx).await?;
        let is_in_order = matches!(status, Status::Current);
        self.is_in_order.store(is_in_order, Ordering::Relaxed);
        Ok(if is_in_order { Status::Unproven("in order".into()) } else { status })
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if !self.is_in_order.load(Ordering::Relaxed) {
            self.resource.apply(cx).await?;
        }
        self.is_noted.record(cx).await
    }

    fn path(&self) -> Option<&Path> {
        self.resource.path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::resource::first_boot::BootScript;
    use crate::spec::machine::{Machine, Runs, Script, Stage};

    fn script_on(instance_id: &str) -> Once<BootScript> {
        let script =
            Script { name: "a".into(), text: "#!/bin/sh".into(), stage: Stage::Final, runs: Runs::UntilSuccess };
        Once::new(instance_id, OnceKey::Script("a"), BootScript::new(&script, &Machine::default(), instance_id))
    }

    #[tokio::test]
    async fn work_is_due_until_it_has_succeeded_on_this_instance() {
        let machine = Fixture::new();
        machine.programs.fails("/bin/sh", 1, "");
        assert!(machine.converge(&script_on("vm-1")).await.is_err());
        machine.programs.prints("/bin/sh", "");
        assert!(machine.converge(&script_on("vm-1")).await.unwrap().is_some());
        assert!(machine.pending(&script_on("vm-1")).await.is_none());
        assert!(machine.pending(&script_on("vm-2")).await.is_some());
    }
}
