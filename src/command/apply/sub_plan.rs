//! One part of the saved config's plan, for the units and scripts that nodeboot installs.

use std::sync::Arc;
use std::time::Duration;

use crate::command::CommandError;
use crate::command::load::{self, Loaded};
use crate::command::session::{Session, require_root};
use crate::engine::Observer;
use crate::engine::options::RunOptions;
use crate::error::ErrorKind;
use crate::plans;
use crate::plans::node::SubPlan;

const SUB_PLAN_DEADLINE: Duration = Duration::from_secs(600);

/// Runs one part of the saved config's plan, for a file that we installed. It is not recorded as a run.
///
/// It gives way to an operator's command, and then begins anew with whatever config that has left.
pub async fn sub_plan(part: SubPlan, observer: Arc<dyn Observer>) -> Result<(), CommandError> {
    require_root()?;
    let mut session = Session::read_only(SUB_PLAN_DEADLINE, observer)?;
    loop {
        match attempt(&mut session, part).await {
            Err(CommandError::Error(error)) if error.kind == ErrorKind::GaveWay => {
                session.observer.warned("another command is waiting for the lock; this task will resume after it");
            }
            ended => return ended,
        }
    }
}

async fn attempt(session: &mut Session, part: SubPlan) -> Result<(), CommandError> {
    session.lock_in_background().await?;
    session.renew_deadline(SUB_PLAN_DEADLINE);
    let Loaded { node, facts, secrets, .. } = load::saved_node(None)?;
    let plan = plans::node::sub_plan(part, &node, &facts, &secrets)?;
    Ok(session.run_part(plan, &secrets, RunOptions::default()).await?)
}
