//! The time zone and the time client.

use std::path::Path;

use super::software::{self, PackageSet};
use crate::builder::first_boot::BootBuilder;
use crate::engine::step::StepName;
use crate::error::Error;
use crate::order::phase::Phase;
use crate::resource::command::SkipIf;
use crate::resource::entry::Link;
use crate::resource::file::File;
use crate::resource::once::{FileTopic, OnceKey};
use crate::resource::service::UnitActions;
use crate::resource::wait::Wait;
use crate::spec::machine::Ntp;
use crate::sys::root::Root;
use crate::sys::systemd::Action;

/// Sets the time zone. One that the machine lacks becomes a step that fails, so that the others still run.
pub fn add_zone(plan: &mut BootBuilder<'_>, zone: &str) {
    let target = Path::new("/usr/share/zoneinfo").join(zone);
    if plan.base().facts.is_the_node && !target.is_file() {
        let error = Error::new(format!(
            "there is no {}; check the time zone's name, and that tzdata is installed",
            target.display()
        ));
        let failure = Wait::until("it is known", move |_: &Root| Err(error.clone()));
        plan.once(Phase::System, StepName::task("time-zone", "time zone"), OnceKey::TimeZone, failure);
        return;
    }
    plan.default_file(FileTopic::System, File::new("/etc/timezone", format!("{zone}\n")));
    plan.default_file(FileTopic::System, Link { path: "/etc/localtime".into(), target });
}

/// Installs, configures and restarts a time client: the one named, or else one that is there, or else chrony.
pub fn add_client(plan: &mut BootBuilder<'_>, ntp: &Ntp) {
    let installed = &plan.base().facts.installed;
    let uses_chrony = ntp.wants_chrony.unwrap_or(installed.has_chrony || !installed.has_timesyncd);
    let (client, key, is_installed, config) = if uses_chrony {
        ("chrony", OnceKey::Chrony, installed.has_chrony, chrony_config(ntp))
    } else {
        ("systemd-timesyncd", OnceKey::Timesyncd, installed.has_timesyncd, timesyncd_config(ntp))
    };
    if !is_installed {
        software::add_install(plan, PackageSet::TimeClient, &[client.into()]);
    }
    plan.next_turn();
    if !ntp.servers.is_empty() || !ntp.pools.is_empty() {
        plan.default_file(FileTopic::System, config);
    }
    let actions = vec![Action::Enable, Action::Restart];
    let restart = UnitActions { summary: "restart", unit: client.into(), actions, skip_if: SkipIf::Never };
    plan.next_turn();
    plan.once(Phase::System, StepName::unit(client), key, restart);
}

/// chrony's own file, with the user data's sources in the place of the image's.
fn chrony_config(ntp: &Ntp) -> File {
    let servers = ntp.servers.iter().map(|host| format!("server {host} iburst\n"));
    let pools = ntp.pools.iter().map(|host| format!("pool {host} iburst\n"));
    let sources: String = servers.chain(pools).collect();
    File::edited("/etc/chrony/chrony.conf", move |text| {
        let is_source = |line: &str| line.starts_with("server ") || line.starts_with("pool ");
        let others: String = text?.split_inclusive('\n').filter(|line| !is_source(line)).collect();
        Some(format!("{sources}{others}"))
    })
}

fn timesyncd_config(ntp: &Ntp) -> File {
    let hosts = [ntp.servers.as_slice(), ntp.pools.as_slice()].concat();
    File::new("/etc/systemd/timesyncd.conf.d/cloud-init.conf", format!("[Time]\nNTP={}\n", hosts.join(" ")))
}
