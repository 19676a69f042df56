//! Treatments as the steps of a plan.

use std::sync::Arc;

use async_trait::async_trait;

use super::cure::Treatment;
use crate::engine::context::Context;
use crate::engine::plan::{Draft, Plan};
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::engine::step::StepName;
use crate::error::Result;
use crate::order::phase::Phase;

/// A treatment, with the subject of the finding that calls for it.
#[derive(Clone, Debug)]
pub struct Treating {
    pub subject: String,
    pub treatment: Arc<dyn Treatment>,
}

impl Treating {
    /// What it does, with a warning if that ends pods.
    pub fn summary(&self) -> String {
        let summary = self.treatment.summary();
        if self.treatment.ends_pods() { format!("{summary}; this ends running pods") } else { summary }
    }

    /// A plan that applies these, one after the other.
    pub fn plan(all: &[Self]) -> Result<Plan> {
        let mut draft = Draft::default();
        let mut previous = None;
        for treating in all {
            let name = StepName::task_for("cure", &treating.subject, &treating.subject);
            let step = draft.add(Phase::Preflight, name, treating.clone()).point();
            if let Some(earlier) = previous.replace(step) {
                draft.order(earlier, step);
            }
        }
        draft.finish()
    }

    /// Whether the two do the same to the same thing.
    pub fn is_same(&self, other: &Self) -> bool {
        self.subject == other.subject && self.summary() == other.summary()
    }
}

#[async_trait]
impl Resource for Treating {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Other, self.summary()))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.treatment.apply(cx).await
    }
}
