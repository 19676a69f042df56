//! Checks on a whole config. They refuse only what cannot work.

use std::path::{Component, Path};

use super::{NodeConfig, Pairs, Problems, RuntimeName, paths, yaml};
use crate::pki::{Certificate, KeyPair};
use crate::secret::Secret;

pub fn check(config: &NodeConfig, problems: &mut Problems) {
    // A field that an importer could not fill has been reported under its own name.
    if problems.errors.is_empty() {
        completeness(config, problems);
    }
    certificates(config, problems);
    names(config, problems);
    etcd(config, problems);
    files(config, problems);
    let version = config.kubernetes.version.as_ref();
    if let Some(version) = version.filter(|v| v.is_at_least(1, 24) && config.runtime.name == RuntimeName::Docker) {
        problems.error(
            "runtime.name",
            format!("the kubelet cannot use Docker from 1.24 on, and this is {version}; use containerd"),
        );
    }
}

fn completeness(config: &NodeConfig, problems: &mut Problems) {
    let (pki, is_master, has_etcd) = (&config.pki, config.is_master(), config.etcd.is_some());
    let is_azure_cni = config.network.plugin == super::NetworkPlugin::Azure;
    for (field, is_missing) in [
        ("kubernetes.version", config.kubernetes.version.is_none()),
        ("cluster.ca", config.cluster.ca.is_none()),
        ("cluster.server", !is_master && config.cluster.server.is_none()),
        ("pki.client", pki.client.is_none()),
        ("pki.caKey", is_master && pki.ca_key.is_none()),
        ("pki.apiServerCert", is_master && pki.api_server_cert.is_none()),
        ("pki.apiServerKey", is_master && pki.api_server_key.is_none()),
        ("pki.etcdClient", is_master && pki.etcd_client.is_none()),
        ("pki.etcdServer", has_etcd && pki.etcd_server.is_none()),
        ("pki.etcdPeer", has_etcd && pki.etcd_peer.is_none()),
        ("etcd", is_master && !has_etcd && config.cluster.external_etcd.is_none()),
        ("etcd.version", config.etcd.as_ref().is_some_and(|etcd| etcd.version.is_none())),
        ("artifacts.cniPlugins.urls", !config.artifacts.cni_plugins.is_named()),
        ("artifacts.azureCni.urls", is_azure_cni && !config.artifacts.azure_cni.is_named()),
    ] {
        if is_missing {
            problems.error(field, "is missing");
        }
    }
    let mut needed = vec![paths::KUBELET_KUBECONFIG.into()];
    needed.extend(is_master.then(|| Path::new(paths::MANIFESTS).join("kube-apiserver.yaml")));
    for path in needed.iter().filter(|path| config.file(path).is_none()) {
        problems.error(path.display(), "is missing from the input's files");
    }
}

fn certificates(config: &NodeConfig, problems: &mut Problems) {
    fn parts(pair: &Option<KeyPair>) -> Option<(&Certificate, Option<&Secret>)> {
        pair.as_ref().map(|pair| (&pair.cert, Some(&pair.key)))
    }
    let (pki, ca) = (&config.pki, config.cluster.ca.as_ref());
    let is_external = config.cluster.external_etcd.is_some();
    for (field, entry, is_ours) in [
        ("cluster.ca", ca.map(|ca| (ca, pki.ca_key.as_ref())), false),
        ("pki.client", parts(&pki.client), true),
        ("pki.apiServerCert", pki.api_server_cert.as_ref().map(|cert| (cert, pki.api_server_key.as_ref())), true),
        ("pki.admin", parts(&pki.admin), true),
        ("pki.etcdServer", parts(&pki.etcd_server), true),
        ("pki.etcdClient", parts(&pki.etcd_client), !is_external),
        ("pki.etcdPeer", parts(&pki.etcd_peer), true),
    ] {
        let Some((cert, key)) = entry else { continue };
        if let Some(key) = key {
            problems.take(field, cert.check_key(key));
        }
        if is_ours && ca.is_some_and(|ca| !cert.is_issued_by(ca)) {
            problems.error(field, "the certificate was not issued by the cluster's CA");
        }
        if cert.has_expired() {
            let (end, now) = (cert.not_after, std::time::SystemTime::now());
            let [end, now] = [end, now].map(humantime::format_rfc3339_seconds);
            problems.error(field, format!("the certificate expired at {end}; this machine's time is {now}"));
        }
    }
}

/// A name that is safe as a command's argument and as a piece of a path.
fn is_name(text: &str, extra: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || extra.contains(c);
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_') && text.chars().all(is_allowed)
}

fn names(config: &NodeConfig, problems: &mut Problems) {
    let mut require = |field: &str, extra: &str, names: &mut dyn Iterator<Item = &String>| {
        for name in names.filter(|name| !is_name(name, extra)) {
            problems.error(field, format!("{name:?} is not a valid name"));
        }
    };
    require("node.hostname", "", &mut config.node.hostname.iter());
    require("node.adminUser", "", &mut config.node.admin_user.iter());
    require("kubelet.flags", "", &mut config.kubelet.flags.keys());
    require("kubelet.labels", "/", &mut config.kubelet.labels.keys());
    require("kubelet.environment", "", &mut config.kubelet.environment.keys());
    require("etcd.flags", "", &mut config.etcd.iter().flat_map(|etcd| etcd.flags.keys()));
    require("system.sysctls", "/", &mut config.system.sysctls.keys());
    require("system.modules", "", &mut config.system.modules.iter());
    require("runtime.packages", "=*+~:", &mut config.runtime.packages.iter());
    require("units", "@\\", &mut config.units.iter().map(|unit| &unit.name));
    require("disks", "", &mut config.disks.iter().map(|disk| &disk.filesystem));
    require("network.searchDomain", "", &mut config.network.search_domain.iter().map(|domain| &domain.name));

    let mut single_line = |field: &str, pairs: &Pairs, forbidden: &[char]| {
        for (name, _) in pairs.iter().filter(|(_, value)| value.contains(forbidden)) {
            problems.error(field, format!("the value of {name} may not hold any of {forbidden:?}"));
        }
    };
    single_line("kubelet.labels", &config.kubelet.labels, &[',', '=', '\n']);
    single_line("system.sysctls", &config.system.sysctls, &['\n']);

    let cluster = &config.cluster;
    for (field, url) in [
        ("cluster.server", &cluster.server),
        ("cluster.adminServer", &cluster.admin_server),
        ("cluster.externalEtcd", &cluster.external_etcd),
    ] {
        if let Some(url) = url {
            problems.take(field, url.parse::<crate::secret::Url>());
        }
    }
}

fn etcd(config: &NodeConfig, problems: &mut Problems) {
    let Some(etcd) = config.etcd.as_ref().filter(|etcd| !etcd.flags.is_empty() || problems.errors.is_empty()) else {
        return;
    };
    let required = ["name", "initial-advertise-peer-urls", "advertise-client-urls", "initial-cluster", "data-dir"];
    let missing: Vec<_> = required.into_iter().filter(|flag| !etcd.flags.contains_key(*flag)).collect();
    if !missing.is_empty() {
        return problems.error("etcd.flags", format!("lacks --{}", missing.join(", --")));
    }
    if !etcd.data_dir().starts_with(paths::ETCD_DISK) {
        problems.error("etcd.flags", format!("--data-dir must be on the etcd disk, {}", paths::ETCD_DISK));
    }
    let name = etcd.flags.value("name").unwrap_or_default();
    if !etcd.members().iter().any(|(member, _)| *member == name) {
        problems.error("etcd.flags", format!("--initial-cluster does not list this member, {name}"));
    }
    if let (Some(given), Some(own)) = (config.node.ip, etcd.address())
        && given != own
    {
        problems.warn("node.ip", format!("is {given}, but etcd's flags say that this master is {own}"));
    }
}

fn files(config: &NodeConfig, problems: &mut Problems) {
    let mount_points = config.disks.iter().flat_map(|disk| &disk.mount_point);
    let mount_points = mount_points.chain(config.mounts.iter().map(|mount| &mount.mount_point));
    for path in config.files.iter().map(|file| &file.path).chain(mount_points) {
        let has_dots = path.components().any(|part| part == Component::ParentDir);
        if !path.is_absolute() || has_dots || path.file_name().is_none() || path.to_string_lossy().contains('\0') {
            problems.error(path.display(), "must be an absolute path below /, without `..`");
        }
    }
    for (index, disk) in config.disks.iter().enumerate() {
        if config.disks[..index].iter().any(|other| other.device == disk.device) {
            problems.error("disks", format!("{} is set up twice", disk.device));
        }
    }
    for file in config.files.iter().filter(|file| !file.append) {
        let is_ours_to_judge = file.path.starts_with("/etc/kubernetes") || file.path.starts_with("/etc/docker");
        match file.path.extension().and_then(|extension| extension.to_str()) {
            Some("json") if is_ours_to_judge => {
                let parsed = serde_json::from_slice::<serde::de::IgnoredAny>(&file.content.0);
                problems.take(file.path.display(), parsed.map_err(|error| format!("not valid JSON: {error}")));
            }
            // Placeholders make a manifest invalid until they are filled.
            Some("yaml") if file.path.starts_with(paths::MANIFESTS) && !file.text().contains("<volume") => {
                problems.take(file.path.display(), yaml::documents(&file.text()));
            }
            _ => {}
        }
    }
    let encryption = config.file(paths::ENCRYPTION_CONFIG).map(super::FileSpec::text).unwrap_or_default();
    if encryption.contains(paths::ENCRYPTION_KEY_PLACEHOLDER) && config.pki.encryption_key.is_none() {
        problems.error(paths::ENCRYPTION_CONFIG, "needs an encryption key, and the input has none");
    }
}
