//! Steps that a run may leave to a unit, because they need something that it does not wait for.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;

use crate::engine::claim::Claim;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Rendered, Resource, Status};
use crate::error::Result;
use crate::facts::is_about_to_reboot;
use crate::sys::root::Root;

/// A rule for when some steps are left to a unit, with the note of whether any was.
#[derive(Clone)]
pub struct Postponement {
    applies: fn(&Root) -> bool,
    has_work: Arc<AtomicBool>,
}

impl Postponement {
    fn when(applies: fn(&Root) -> bool) -> Self {
        Self { applies, has_work: Arc::default() }
    }

    /// Every step that is due is left.
    pub fn always() -> Self {
        Self::when(|_| true)
    }

    /// No step is left.
    pub fn never() -> Self {
        Self::when(|_| false)
    }

    /// Steps are left if the machine is about to reboot.
    pub fn if_reboot_is_pending() -> Self {
        Self::when(is_about_to_reboot)
    }

    /// Puts a resource under this rule.
    pub fn allow<R: Resource>(&self, resource: R) -> Postponable<R> {
        Postponable { resource, postponement: self.clone() }
    }

    /// The step that enables and starts `unit` if a step before it was postponed.
    pub fn left_to(self, unit: &'static str) -> DeferredUnit {
        DeferredUnit { unit, postponement: self }
    }
}

/// A resource that counts as current while it is postponed.
pub struct Postponable<R> {
    resource: R,
    postponement: Postponement,
}

#[async_trait]
impl<R: Resource> Resource for Postponable<R> {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let Postponement { applies, has_work } = &self.postponement;
        Ok(match self.resource.check(cx).await? {
            Status::Current => Status::Current,
            // Once one step has been left, those that build on it must be too.
            _ if has_work.load(Ordering::Relaxed) || applies(&cx.root) => {
                has_work.store(true, Ordering::Relaxed);
                Status::Current
            }
            due => due,
        })
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.resource.apply(cx).await
    }

    fn path(&self) -> Option<&Path> {
        self.resource.path()
    }

    fn claims(&self) -> Vec<Claim> {
        self.resource.claims()
    }

    fn render(&self, root: &Root) -> Result<Rendered> {
        self.resource.render(root)
    }
}

/// The unit that does what was postponed.
pub struct DeferredUnit {
    unit: &'static str,
    postponement: Postponement,
}

#[async_trait]
impl Resource for DeferredUnit {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if !self.postponement.has_work.load(Ordering::Relaxed) {
            return Ok(Status::Current);
        }
        let unit = cx.system.systemd.show(self.unit).await?;
        let is_at_work = !unit.can_be_enabled() && (unit.is_active() || unit.is_between_restarts());
        Ok(Status::current_if(
            is_at_work,
            ChangeKind::Other,
            "start it, to run the steps that need the API server later",
        ))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.system.systemd.enable_now(self.unit).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::resource::entry::Marker;

    const UNIT: &str = "finish.service";

    #[tokio::test]
    async fn the_unit_is_started_only_if_work_was_left_to_it() {
        let fixture = Fixture::new();
        let later = Postponement::always();
        let step = later.allow(Marker("/done".into()));
        let unit = later.left_to(UNIT);
        assert_eq!(fixture.pending(&unit).await, None);
        assert_eq!(fixture.converge(&step).await.unwrap(), None);
        fixture.converge(&unit).await.unwrap();
        assert_eq!(fixture.systemd.calls(), ["enable --now finish.service"]);
        assert_eq!(fixture.pending(&unit).await, None);
    }

    #[tokio::test]
    async fn once_a_step_is_postponed_so_are_those_after_it() {
        let fixture = Fixture::new();
        let later = Postponement::when(|root| !root.exists("/ready"));
        assert_eq!(fixture.pending(&later.allow(Marker("/first".into()))).await, None);
        fixture.write("/ready", "");
        assert_eq!(fixture.pending(&later.allow(Marker("/second".into()))).await, None);
    }
}
