//! Checks of etcd's members, flags and version.

use std::ops::RangeInclusive;
use std::path::Component;

use super::settings::Etcd;
use crate::facts::Facts;
use crate::spec::Version;
use crate::spec::catalogue::Components;
use crate::spec::{Capability, Problems, Spec, paths};

const GIB: i64 = 1 << 30;
const ADVISED_QUOTA: RangeInclusive<i64> = 2 * GIB..=8 * GIB;
const REQUIRED_FLAGS: [&str; 5] =
    ["name", "initial-advertise-peer-urls", "advertise-client-urls", "initial-cluster", "data-dir"];
/// Checks the list of masters and the `etcd` section of a spec that has its defaults.
pub fn check(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    if spec.is_built_in() {
        check_masters(spec, facts, problems);
    }
    let Some(etcd) = &spec.etcd else { return };
    if !spec.is_master() || spec.cluster.external_etcd.is_some() {
        problems.error("etcd", "applies only to a master that runs its own etcd member; remove it");
        return;
    }
    // An earlier error already says why there are no flags.
    if etcd.flags.is_empty() && !problems.errors.is_empty() {
        return;
    }
    let missing: Vec<_> = REQUIRED_FLAGS.into_iter().filter(|flag| !etcd.flags.contains_key(*flag)).collect();
    if !missing.is_empty() {
        problems.error("etcd.flags", format!("is missing --{}", missing.join(", --")));
        return;
    }
    check_member(spec, etcd, problems);
    check_quota(etcd, problems);
    check_version(spec, etcd, facts, problems);
}

fn check_masters(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    let masters = &spec.cluster.masters;
    let needs_member = spec.is_master() && spec.cluster.external_etcd.is_none() && spec.kubernetes.version.is_some();
    let has_member = spec.etcd.as_ref().is_some_and(|etcd| etcd.cluster_size > 0);
    if needs_member && !has_member {
        if masters.is_empty() {
            problems.error("node.ip", "is not known; set it with --node-ip");
        } else {
            let name = spec.node_name(&facts.network.hostname);
            problems.error("cluster.masters", format!("does not list this master, {name}; set node.hostname"));
        }
    }
    for (index, master) in masters.iter().enumerate() {
        if masters[..index].iter().any(|other| other.ip == master.ip || other.name.eq_ignore_ascii_case(&master.name)) {
            problems
                .error("cluster.masters", format!("{} has the same name or address as another master", master.name));
        }
    }
}

fn check_member(spec: &Spec, etcd: &Etcd, problems: &mut Problems) {
    if !etcd.data_dir().starts_with(paths::ETCD_DISK) && !spec.has(Capability::EtcdDataAnywhere) {
        problems.error("etcd.flags", format!("--data-dir must be in {}", paths::ETCD_DISK));
    }
    if etcd.data_dir().components().any(|part| part == Component::ParentDir) {
        problems.error("etcd.flags", "--data-dir must be a path without `..`");
    }
    if let Some(name) = etcd.flags.value("name")
        && !etcd.members().iter().any(|(member, _)| *member == name)
    {
        problems.error("etcd.flags", format!("--initial-cluster does not list this member, {name}"));
    }
    if let (Some(given), Some(own)) = (spec.node.ip, etcd.address())
        && given != own
    {
        problems.warn("node.ip", format!("is {given}, but etcd's flags say that this master is {own}"));
    }
    if etcd.cluster_size > 0 && etcd.cluster_size.is_multiple_of(2) {
        problems.warn(
            "etcd",
            "an even number of members tolerates no more failures than a cluster with one member fewer; use 1, 3 or 5",
        );
    }
}

fn check_quota(etcd: &Etcd, problems: &mut Problems) {
    let Some(quota) = etcd.flags.value("quota-backend-bytes") else { return };
    match quota.parse::<i64>() {
        Err(_) => problems.error("etcd.flags", "--quota-backend-bytes must be a whole number of bytes"),
        // Zero stands for etcd's own default, and less for no quota.
        Ok(bytes) if bytes > 0 && !ADVISED_QUOTA.contains(&bytes) => {
            problems.warn("etcd.flags", "--quota-backend-bytes is outside the recommended range of 2 to 8 GiB");
        }
        Ok(_) => {}
    }
}

/// The first minor of etcd 3 that refuses this flag.
fn removed_in(flag: &str) -> Option<u32> {
    match flag {
        "ca-file" | "peer-ca-file" => Some(4),
        "enable-v2" | "experimental-enable-v2v3" | "proxy" => Some(6),
        _ if flag.starts_with("proxy-") => Some(6),
        _ if flag.starts_with("experimental-") => Some(7),
        _ => None,
    }
}

fn check_version(spec: &Spec, etcd: &Etcd, facts: &Facts, problems: &mut Problems) {
    if let Some(version) = &etcd.version {
        if !version.is_at_least(3, 3) {
            problems.error("etcd.version", format!("nodeboot does not support etcd {version}; use 3.3 or later"));
        }
        if ((3, 5, 0)..(3, 5, 3)).contains(&version.numbers()) {
            problems.warn("etcd.version", format!("etcd {version} can corrupt its data; use a later patch release"));
        }
    }
    let usual = || Version::first_in(Components::of(spec, spec.kubernetes.version.as_ref()?).default("etcd"));
    let Some(version) = etcd.version.clone().or(etcd.data_version.clone()).or_else(usual) else { return };
    for flag in etcd.flags.keys() {
        let Some(minor) = removed_in(flag).filter(|minor| version.is_at_least(3, *minor)) else { continue };
        if etcd.version.is_some() {
            let message = format!("--{flag} was removed in etcd 3.{minor}, and this is {version}; remove the flag");
            problems.error("etcd.flags", message);
        } else if facts.is_first_run() {
            // An etcd that the machine has already would be kept.
            let message = format!(
                "--{flag} was removed in etcd 3.{minor}, and a machine without etcd gets {version}; remove the \
                 flag, or set etcd.version"
            );
            problems.report(!facts.installed.is_baked, "etcd.flags", message);
        }
    }
}
