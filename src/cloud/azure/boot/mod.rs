//! A first boot on Azure: what the disc, IMDS and the wire server say of the VM, and what they are told.

pub mod disc;
mod imds;
mod lease;
pub mod resource_disk;
pub mod waagent;
pub mod wire_server;

use crate::cloud::boot::{BootContext, Waiter};
use crate::error::Result;
use crate::spec::Problems;
use crate::spec::machine::{Instance, Stage};
use crate::sys::system::System;

/// Fills the gaps in what the disc said: from IMDS, and then from the goal state if the admin's keys are still missing.
pub async fn complete(
    instance: &mut Instance,
    cx: &BootContext,
    system: &System,
    waiter: &mut Waiter,
    problems: &mut Problems,
) -> Result<()> {
    imds::complete(instance, cx, waiter, problems).await?;
    wire_server::keys::complete(instance, cx, system, waiter, problems).await?;
    if cx.stage == Stage::Network {
        waagent::stand_in_for_disc(instance, &cx.root, problems)?;
    }
    Ok(())
}
