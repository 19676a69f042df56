//! Something that has left the config, and cannot be taken off the node.

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{Resource, Status};
use crate::error::Result;

/// A warning that says what stays, and why.
pub struct Stays(pub &'static str);

#[async_trait]
impl Resource for Stays {
    async fn check(&self, cx: &Context) -> Result<Status> {
        cx.reporter.warn(format!("is no longer in the config, but {}", self.0));
        Ok(Status::Current)
    }

    async fn apply(&self, _: &Context) -> Result<()> {
        Ok(())
    }
}
