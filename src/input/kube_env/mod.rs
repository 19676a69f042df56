//! GCE's kube-env, of the salt era or of today. `docs/gce.md` says what becomes of each key.

mod control_plane;
mod docker;
mod metadata;
mod node;
mod obsolete;
mod pki;
#[cfg(test)]
mod tests;

pub use self::metadata::{ATTRIBUTES, KUBE_ENV, Metadata, version_in};
use self::metadata::{RELEASE_URLS, USER_SCRIPT};
use super::flags;
use super::reader::Reader;
use crate::order::phase::Phase;
use crate::spec::gce::Gce;
use crate::spec::{Capabilities, Hook, OnFailure, Pairs, Problems, Role, Spec, Version, When, catalogue};

/// The flag, and the name under which the catalogue lists the gates that are gone.
const GATES: &str = "feature-gates";

/// An import in progress.
struct Import<'a> {
    keys: Reader<'a>,
    metadata: &'a Metadata,
    version: Version,
    hostname: &'a str,
    spec: Spec,
}

/// Imports kube-env, or returns `None` if it cannot be parsed or nothing tells the version.
///
/// `named` is a version that a setting gives.
pub fn read(metadata: &Metadata, named: Option<Version>, hostname: &str, problems: &mut Problems) -> Option<Spec> {
    let mut keys = metadata.keys(problems)?;
    let role = if keys.flag("KUBERNETES_MASTER") { Role::Master } else { Role::Agent };
    let mut source = metadata::release_source(&mut keys);
    let (learnt_version, learnt_digest) = metadata.release.clone().unzip();
    source.digest = source.digest.or(learnt_digest);
    let Some(version) = named.or(version_in(&source)).or(learnt_version) else {
        if source.is_named() {
            let fix = "`apply` reads it from the tarball, but other commands need --set kubernetes.version=VERSION";
            keys.problems.error(RELEASE_URLS, format!("does not contain the Kubernetes version; {fix}"));
        }
        return None;
    };
    let gce = Gce { metadata_server: metadata.server.clone(), ..Gce::default() };
    let mut spec = Spec { role, gce: Some(gce), capabilities: Capabilities::kube_env(), ..Spec::default() };
    spec.artifacts.kubernetes = source;
    spec.kubernetes.saved_images = true;
    spec.kubernetes.version = Some(version.clone());

    let mut import = Import { keys, metadata, version, hostname, spec };
    import.cluster();
    import.feature_gates();
    import.cloud_provider();
    import.credentials();
    import.network();
    import.runtime();
    import.kubelet();
    import.kube_proxy();
    import.packages();
    import.user_script();
    import.control_plane();
    import.warn_of_missing_provider();
    import.warn_of_unused();
    Some(import.spec)
}

impl Import<'_> {
    fn warn(&mut self, key: &str, message: impl Into<String>) {
        self.keys.problems.warn(key, message);
    }

    /// The items of a list that need not be there.
    fn items(&mut self, key: &str) -> Vec<String> {
        let Some(text) = self.keys.optional(key) else { return Vec::new() };
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// The flags of a key that need not be there, in their order.
    fn flag_line(&mut self, key: &str) -> Vec<(String, String)> {
        let Some(line) = self.keys.optional(key) else { return Vec::new() };
        // The error is noted.
        self.keys.problems.take(key, flags::in_order(&line)).unwrap_or_default()
    }

    /// Whether this version of the program still has a flag. If not, a warning names `key`.
    fn is_still_known(&mut self, key: &str, program: &str, flag: &str) -> bool {
        match catalogue::removed_in(program, flag) {
            Some(minor) if self.version.minor >= minor => {
                self.warn(key, format!("{flag} is left out because Kubernetes 1.{minor} and later do not have it"));
                false
            }
            _ => true,
        }
    }

    /// `gates`, less those that this version no longer has.
    fn known_gates(&mut self, key: &str, mut gates: Pairs) -> Pairs {
        gates.retain(|name, _| self.is_still_known(key, GATES, name));
        gates
    }

    /// A program's flags: from keys that each give one flag's value, then from keys that hold whole flags.
    fn flags(&mut self, program: &str, value_keys: &[(&str, &str)], line_keys: &[&str]) -> Pairs {
        let mut given = Vec::new();
        for &(key, flag) in value_keys {
            if let Some(value) = self.keys.optional(key) {
                given.push((key, flag.to_owned(), value));
            }
        }
        for &key in line_keys {
            for (flag, value) in self.flag_line(key) {
                given.push((key, flag, value));
            }
        }
        let mut known = Vec::new();
        for (key, flag, mut value) in given {
            if flag == GATES {
                let gates = value.split_terminator(',').map(|gate| gate.trim().split_once('=').unwrap_or((gate, "")));
                value = self.known_gates(key, gates.collect()).joined();
            }
            if self.is_still_known(key, program, &flag) {
                known.push((flag, value));
            }
        }
        flags::merged(known)
    }

    fn cluster(&mut self) {
        // An empty name gets the default.
        self.spec.cluster.name = self.keys.optional("INSTANCE_PREFIX").unwrap_or_default();
        let own_server = self.keys.optional("KUBELET_APISERVER");
        let mut host = self.keys.optional("KUBERNETES_MASTER_NAME");
        if self.spec.is_master() {
            host = own_server.or(host).or(Some(self.hostname.into()));
        }
        let host = self.keys.problems.take("KUBERNETES_MASTER_NAME", host.ok_or("is missing or empty"));
        self.spec.cluster.server = host.map(|host| format!("https://{host}").into());
        if let Some(registry) = self.keys.optional("KUBE_DOCKER_REGISTRY") {
            let registry = registry.trim_end_matches('/');
            let tag = self.version.to_string().replace('+', "_");
            for name in catalogue::IN_RELEASE {
                self.spec.kubernetes.images.insert(name.into(), format!("{registry}/{name}:v{tag}"));
            }
        }
    }

    fn feature_gates(&mut self) {
        const KEY: &str = "FEATURE_GATES";
        let gates = self.items(KEY).iter().map(|gate| flags::name_and_value(gate)).collect();
        for (name, value) in self.known_gates(KEY, gates).0 {
            if let Ok(is_on) = value.to_lowercase().parse::<bool>() {
                self.spec.kubernetes.feature_gates.insert(name, is_on);
            } else {
                self.keys.problems.error(KEY, format!("{name} must be true or false"));
            }
        }
    }

    fn cloud_provider(&mut self) {
        if self.keys.optional("CLOUD_PROVIDER_FLAG").is_some_and(|flag| flag == "external") {
            self.spec.kubelet.flags.set_default("cloud-provider", "external");
        }
    }

    /// It follows the kubelet's flags, for those may name the provider too.
    fn warn_of_missing_provider(&mut self) {
        if self.spec.kubelet.flags.value("cloud-provider") == Some("external") {
            let effect = "the kubelet taints its node node.cloudprovider.kubernetes.io/uninitialized, so CoreDNS and \
                all ordinary pods stay Pending until GCE's cloud controller manager runs";
            let fix = "add its manifest under `addons` on a master, or run without it by using --set \
                 kubelet.flags.cloud-provider=null";
            self.warn("--cloud-provider=external", format!("{effect}; {fix}"));
        }
        if self.spec.is_master() && !self.spec.has_gce_provider() {
            let fix = "routes between nodes and load balancers need GCE's cloud controller manager; add its manifest \
                 under `addons`";
            self.warn(KUBE_ENV, format!("the in-tree GCE provider is not used here, so {fix}"));
        }
    }

    fn packages(&mut self) {
        let upgrades = self.keys.flag("AUTO_UPGRADE");
        let restarts = self.keys.flag_or("AUTO_RESTART_SERVICES", true);
        let reboots = self.keys.flag_or("AUTO_REBOOT", true);
        let packages = &mut self.spec.packages;
        packages.retired_sources = vec!["http.debian.net".into(), "wheezy-backports".into()];
        packages.upgrade_on_first_boot = upgrades;
        packages.restart_services = upgrades && restarts;
        packages.never_reboot = !(upgrades && reboots);
    }

    fn user_script(&mut self) {
        let Some(script) = self.metadata.attributes.get(USER_SCRIPT) else { return };
        if script.trim().is_empty() {
            return;
        }
        self.spec.hooks.push(Hook {
            name: USER_SCRIPT.into(),
            before: None,
            after: Some(Phase::Finish),
            run: if script.starts_with("#!") { script.clone() } else { format!("#!/bin/bash\n{script}") },
            timeout: None,
            on_failure: OnFailure::Fail,
            when: When::Boot,
        });
    }
}
