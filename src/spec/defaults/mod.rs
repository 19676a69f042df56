//! Completes a spec with what follows from it and from the machine. The short form is the one that is saved.
//!
//! These are the defaults of every node. A cloud sets its own first, and no default replaces a value that is there.

mod artifacts;
mod firewall;
mod kubelet;
mod proxy;
#[cfg(test)]
mod tests;

use super::catalogue::Components;
use super::{CgroupDriver, Content, FileSpec, Mode, Owner, ProxyMode, Spec, Version, etcd, paths};
use crate::facts::Facts;

const ENCRYPTION_CONFIG: &str = include_str!("../../../assets/encryption-config.yaml");
const IPVS_MODULES: [&str; 4] = ["ip_vs", "ip_vs_rr", "ip_vs_wrr", "ip_vs_sh"];

/// `given` with the general defaults. Commands use `load::with_defaults`, which adds the clouds' too.
pub fn complete(given: &Spec, facts: &Facts) -> Spec {
    let mut spec = given.clone();
    if let Some(version) = given.rendered_version() {
        let components = Components::of(given, version);
        set_cgroup_driver(&mut spec, facts);
        if spec.is_master() {
            set_control_plane(&mut spec, facts);
        }
        if spec.kube_proxy.mode == ProxyMode::Ipvs {
            spec.system.modules.extend(IPVS_MODULES.map(String::from));
            spec.network.azure_cni.service_cidrs.get_or_insert(given.network.services().to_string());
        }
        artifacts::set(&mut spec, version, &components);
        kubelet::set(&mut spec, facts, version, &components);
        spec.network.firewall_rules.extend(firewall::pod_network_rules(&given.network));
    } else {
        kubelet::replace_absent_resolver(&mut spec, facts);
        // aks-engine asks for this by default on Azure, and a node of our image is to need no apt.
        spec.packages.upgrade_on_first_boot &= !facts.installed.is_baked_by_us;
    }
    kubelet::merge_settings_into_flags(&mut spec);
    proxy::add_exceptions(&mut spec, facts);
    spec
}

/// A driver that is named for the kubelet alone is the runtime's too.
fn set_cgroup_driver(spec: &mut Spec, facts: &Facts) {
    let named = spec.kubelet.setting("cgroup-driver", "cgroupDriver");
    let kubelets = named.and_then(|name| serde_json::from_value(name.into()).ok());
    let usual = if facts.os.has_cgroup_v1 { CgroupDriver::Cgroupfs } else { CgroupDriver::Systemd };
    spec.runtime.cgroup_driver.get_or_insert(kubelets.unwrap_or(usual));
}

fn set_control_plane(spec: &mut Spec, facts: &Facts) {
    spec.pki.front_proxy = true;
    if spec.file(paths::ENCRYPTION_CONFIG).is_none()
        && let Some(file) = encryption_config(spec)
    {
        spec.files.push(file);
    }
    etcd::defaults::set(spec, facts);
}

/// The API server's encryption config: the input's, or else the built-in one. The key is still a placeholder.
pub fn encryption_config(spec: &Spec) -> Option<FileSpec> {
    if let Some(given) = spec.file(paths::ENCRYPTION_CONFIG) {
        return Some(given.clone());
    }
    let is_rendered = spec.is_built_in() && spec.is_master() && spec.pki.encryption_key.is_some();
    is_rendered.then(|| private_file(paths::ENCRYPTION_CONFIG, ENCRYPTION_CONFIG.into()))
}

/// The taint that keeps ordinary pods off a master of this version.
pub fn master_taint(version: &Version) -> String {
    let role = if version.is_at_least(1, 24) { "control-plane" } else { "master" };
    format!("node-role.kubernetes.io/{role}:NoSchedule")
}

/// A file that only root may read.
pub fn private_file(path: &str, text: String) -> FileSpec {
    FileSpec {
        path: path.into(),
        mode: Mode(0o600),
        owner: Owner::default(),
        content: Content(text.into()),
        append: false,
    }
}
