//! Azure and Azure Stack Hub.

pub mod acr;
pub mod acr_credentials;
mod arm;
mod boot;
mod defaults;
pub mod guest_agent;
mod integration;
pub mod interfaces;
mod reachable;
pub mod steps;
mod validate;

use async_trait::async_trait;

use self::boot::{disc, resource_disk, waagent, wire_server};
use super::boot::{BootContext, Clue, Waiter};
use super::integration::Integration;
use super::interface::Cloud;
use crate::builder::Builder;
use crate::builder::first_boot::BootBuilder;
use crate::error::Result;
use crate::facts::Facts;
use crate::spec::machine::{Instance, Scratch};
use crate::spec::node::Node;
use crate::spec::{Problems, Spec};
use crate::sys::system::System;

/// The cloud of a spec that has the `azure` section, and of a VM with Azure's provisioning disc or asset tag.
pub struct AzureCloud;

#[async_trait(?Send)]
impl Cloud for AzureCloud {
    fn name(&self) -> &'static str {
        "Azure"
    }

    fn is_configured(&self, spec: &Spec) -> bool {
        spec.azure.is_some()
    }

    fn set_defaults(&self, spec: &mut Spec, facts: &Facts) {
        defaults::set(spec, facts);
    }

    fn check(&self, spec: &Spec, problems: &mut Problems) {
        validate::check(spec, problems);
    }

    fn integrate(&self, spec: &Spec, facts: &Facts, integration: &mut Integration) {
        integration::fill(spec, facts, integration);
    }

    fn add_steps(&self, plan: &mut Builder<'_>, node: &Node) -> Result<()> {
        steps::add_steps(plan, node)
    }

    fn sought(&self) -> Option<&'static str> {
        Some("sign of Azure")
    }

    fn detect(&self, clue: &Clue, cx: &BootContext, _: &mut Problems) -> Option<Result<Instance>> {
        disc::detect(clue, cx)
    }

    async fn complete(
        &self,
        instance: &mut Instance,
        cx: &BootContext,
        system: &System,
        waiter: &mut Waiter,
        problems: &mut Problems,
    ) -> Result<()> {
        boot::complete(instance, cx, system, waiter, problems).await
    }

    fn add_agent_steps(&self, plan: &mut BootBuilder<'_>) {
        waagent::add_settings(plan);
    }

    fn add_scratch_disk(&self, plan: &mut BootBuilder<'_>, scratch: &Scratch) {
        resource_disk::add(plan, scratch);
    }

    fn add_report(&self, plan: &mut BootBuilder<'_>, cx: &BootContext, failure: Option<&str>) {
        wire_server::report::add(plan, cx, failure);
    }
}
