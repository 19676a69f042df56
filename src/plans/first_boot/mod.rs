//! The plan of first-boot provisioning, in cloud-init's order.

mod accounts;
mod apt;
mod files;
mod hosts;
mod network;
mod scripts;
mod software;
mod storage;
#[cfg(test)]
mod tests;
mod time;

use self::files::Timing;
use crate::builder::Builder;
use crate::builder::first_boot::{BootBuilder, Scope};
use crate::cloud::Cloud;
use crate::cloud::boot::BootContext;
use crate::engine::plan::Plan;
use crate::error::Result;
use crate::facts::Facts;
use crate::fetch::http::HttpConfig;
use crate::resource::artifact::Downloads;
use crate::secret::Redactor;
use crate::spec::Artifacts;
use crate::spec::machine::{Instance, Machine, Stage};

/// What `nodeboot boot` knows beyond the user data.
pub struct Boot<'a> {
    pub context: &'a BootContext,
    /// The platform, if one was detected.
    pub cloud: Option<&'a dyn Cloud>,
    pub instance: &'a Instance,
    /// Whether the VM is described well enough to be provisioned. Otherwise there is only a failure to report.
    pub can_provision: bool,
    /// The failure to report to the platform. With none, it is told that the VM is ready.
    pub failure: Option<String>,
}

/// The plan of one stage of a boot.
pub fn plan_stage(machine: &Machine, facts: &Facts, boot: &Boot<'_>) -> Result<Plan> {
    build(machine, facts, Some(boot))
}

/// The plan of every stage of the user data, on no platform. It is for `validate`, `render` and `plan`.
pub fn plan_user_data(machine: &Machine, facts: &Facts) -> Result<Plan> {
    build(machine, facts, None)
}

fn build(machine: &Machine, facts: &Facts, boot: Option<&Boot<'_>>) -> Result<Plan> {
    let scope = match boot {
        Some(boot) => Scope::Stage { stage: boot.context.stage, instance_id: &boot.instance.id },
        None => Scope::UserData,
    };
    let no_secrets = Redactor::default();
    let downloads = Downloads::anonymous(Artifacts::default(), HttpConfig::system());
    let mut plan = BootBuilder::new(Builder::new(facts, &no_secrets, downloads), scope, &machine.files);
    match boot {
        Some(boot) if !boot.can_provision => {
            network::add_dhcp_fallback(&mut plan);
            plan.enter(Stage::Final);
            add_report(&mut plan, boot);
        }
        _ => {
            add_local_stage(&mut plan, machine, boot);
            add_network_stage(&mut plan, machine, boot);
            add_final_stage(&mut plan, machine, boot);
        }
    }
    plan.finish()
}

fn add_local_stage(plan: &mut BootBuilder<'_>, machine: &Machine, boot: Option<&Boot<'_>>) {
    if boot.is_some() {
        network::add_dhcp_fallback(plan);
    }
    network::add_hostname(plan, machine, boot.map(|boot| boot.instance));
}

fn add_network_stage(plan: &mut BootBuilder<'_>, machine: &Machine, boot: Option<&Boot<'_>>) {
    plan.enter(Stage::Network);
    if let Some(boot) = boot {
        // Again, for only a metadata service may know the name.
        network::add_hostname(plan, machine, Some(boot.instance));
        if let Some(cloud) = boot.cloud {
            cloud.add_agent_steps(plan);
        }
    }
    scripts::add(plan, machine, Stage::Network);
    files::add(plan, machine, Timing::Early);
    if let Some(hosts) = &machine.hosts_file {
        hosts::add(plan, hosts, boot.map(|boot| boot.instance));
    }
    plan.next_turn();
    if let Some(boot) = boot {
        storage::add_own_disks(plan, machine, boot.cloud);
    }
    storage::add_listed_disks(plan, machine);
    storage::add_swap_file(plan, machine);
    software::add_trust(plan, machine);
    accounts::add(plan, machine, boot.map(|boot| boot.instance));
    files::add(plan, machine, Timing::AfterAccounts);
}

fn add_final_stage(plan: &mut BootBuilder<'_>, machine: &Machine, boot: Option<&Boot<'_>>) {
    plan.enter(Stage::Final);
    if let Some(boot) = boot {
        add_report(plan, boot);
    }
    plan.next_turn();
    apt::add(plan, &machine.apt);
    if let Some(zone) = &machine.timezone {
        time::add_zone(plan, zone);
    }
    if let Some(locale) = &machine.locale {
        software::add_locale(plan, locale);
    }
    software::add_packages(plan, machine);
    if let Some(ntp) = &machine.ntp {
        time::add_client(plan, ntp);
    }
    files::add(plan, machine, Timing::Deferred);
    scripts::add(plan, machine, Stage::Final);
    software::add_reboot(plan, machine);
}

/// The report runs beside the rest of its stage, which does not wait for it.
fn add_report(plan: &mut BootBuilder<'_>, boot: &Boot<'_>) {
    if let Some(cloud) = boot.cloud {
        cloud.add_report(plan, boot.context, boot.failure.as_deref());
        plan.detach_turn();
    }
}
