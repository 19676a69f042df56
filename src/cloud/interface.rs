//! The one trait that every cloud implements.

use async_trait::async_trait;

use super::boot::{BootContext, Clue, Waiter};
use super::integration::Integration;
use crate::builder::Builder;
use crate::builder::first_boot::BootBuilder;
use crate::error::Result;
use crate::facts::Facts;
use crate::spec::machine::{Instance, Scratch};
use crate::spec::node::Node;
use crate::spec::{Problems, Spec};
use crate::sys::system::System;

/// A platform that VMs boot on and nodes run on. Each method but [`Cloud::name`] has a default that does nothing.
///
/// It has two halves, and a cloud may implement either or both. A node's half starts at [`Cloud::is_configured`],
/// and goes by the spec. A first boot's half starts at [`Cloud::detect`], and goes by the machine.
#[async_trait(?Send)]
pub trait Cloud: Send + Sync {
    /// The platform's name as cloud-init spells it, such as `NoCloud`. It is stored in the record of a boot.
    fn name(&self) -> &'static str;

    /// Whether the spec places its node in this cloud. The four methods below are called only if it does.
    fn is_configured(&self, _spec: &Spec) -> bool {
        false
    }

    /// Sets the cloud's own defaults, before the general ones.
    fn set_defaults(&self, _spec: &mut Spec, _facts: &Facts) {}

    /// Checks the cloud's settings in a spec that has its defaults.
    fn check(&self, _spec: &Spec, _problems: &mut Problems) {}

    /// Says what the components must do differently here.
    fn integrate(&self, _spec: &Spec, _facts: &Facts, _integration: &mut Integration) {}

    /// Adds the steps that only a node in this cloud has.
    fn add_steps(&self, _plan: &mut Builder<'_>, _node: &Node) -> Result<()> {
        Ok(())
    }

    /// What [`Cloud::detect`] looks for, in words that follow "there is no". It is shown if no cloud is found.
    fn sought(&self) -> Option<&'static str> {
        None
    }

    /// The label of a volume that belongs to this cloud. Such a volume is mounted as a [`Clue`].
    fn volume_label(&self) -> Option<&'static str> {
        None
    }

    /// What the platform says of the VM, or `None` unless `clue` shows that this is the platform.
    ///
    /// It is asked anew at each stage, and must not use the network. An error means that this is the platform, but
    /// that its description cannot be used. The four methods below are called only on the cloud that was detected.
    fn detect(&self, _clue: &Clue, _cx: &BootContext, _problems: &mut Problems) -> Option<Result<Instance>> {
        None
    }

    /// Adds to `instance` what only a metadata service knows. There is no network in the first stage.
    async fn complete(
        &self,
        _instance: &mut Instance,
        _cx: &BootContext,
        _system: &System,
        _waiter: &mut Waiter,
        _problems: &mut Problems,
    ) -> Result<()> {
        Ok(())
    }

    /// Adds the steps that set up the platform's guest agent. They come before all that the user data asks for.
    fn add_agent_steps(&self, _plan: &mut BootBuilder<'_>) {}

    /// Adds the step that formats and mounts the platform's temporary disk, as `scratch` describes.
    fn add_scratch_disk(&self, _plan: &mut BootBuilder<'_>, _scratch: &Scratch) {}

    /// Adds the step that tells the platform that the VM is ready, or else of `failure`. Nothing waits for it.
    fn add_report(&self, _plan: &mut BootBuilder<'_>, _cx: &BootContext, _failure: Option<&str>) {}
}
