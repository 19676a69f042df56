//! A control plane pod of kubeadm's, as its manifest has it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::component::control_plane::pods::API_SERVER;
use crate::component::etcd::static_pod;
use crate::component::pod::manifest::Manifest;
use crate::spec::{Pairs, Version, manifest, paths, yaml};
use crate::sys::root::Root;

/// The name of etcd's pod, container and program.
pub const ETCD: &str = "etcd";
/// The controller manager's.
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
/// The scheduler's.
pub const SCHEDULER: &str = "kube-scheduler";
/// The pods that every master has.
pub const CONTROL_PLANE: [&str; 3] = [API_SERVER, CONTROLLER_MANAGER, SCHEDULER];

/// One static pod.
pub struct Pod {
    pub image: String,
    /// Its program's flags. A path within one of its volumes is given as the host has it.
    pub flags: Pairs,
    /// The host's files and directories that it has mounted.
    host_paths: Vec<PathBuf>,
}

impl Pod {
    /// The pod of this name, if its manifest is there and can be read.
    pub fn read(root: &Root, name: &str) -> Option<Self> {
        // etcd's is moved aside while its data is replaced.
        let path = if name == ETCD { static_pod::manifest::original(root) } else { paths::manifest(name) };
        Self::parse(&root.text(path)?)
    }

    /// The pod that the text of a manifest describes.
    pub fn parse(text: &str) -> Option<Self> {
        let pod: Value = yaml::parse_lenient(text).ok()?;
        let image = Manifest::of(&pod)?.image;
        let mounts = mounts(&pod);
        let mut flags = manifest::flags_of(&pod["spec"]["containers"][0]);
        for value in flags.values_mut() {
            if let Some(path) = on_host(&mounts, Path::new(value)) {
                *value = path.to_string_lossy().into_owned();
            }
        }
        Some(Self { image, flags, host_paths: mounts.into_iter().map(|mount| mount.host).collect() })
    }

    /// The version in its image's tag.
    pub fn version(&self) -> Option<Version> {
        let name = self.image.split('@').next()?.rsplit('/').next()?;
        Version::first_in(name.split_once(':')?.1)
    }

    /// Whether it sees this path of the host.
    pub fn has_mounted(&self, path: &Path) -> bool {
        self.host_paths.iter().any(|mounted| path.starts_with(mounted))
    }
}

/// A volume of the host's, and where the container has it.
struct Mount {
    host: PathBuf,
    container: PathBuf,
}

fn mounts(pod: &Value) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for mount in pod["spec"]["containers"][0]["volumeMounts"].as_array().into_iter().flatten() {
        let mut volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
        let Some(volume) = volumes.find(|volume| volume["name"] == mount["name"]) else { continue };
        if let (Some(host), Some(container)) = (volume["hostPath"]["path"].as_str(), mount["mountPath"].as_str()) {
            let host = Path::new(host).join(mount["subPath"].as_str().unwrap_or_default());
            mounts.push(Mount { host: host.components().collect(), container: container.into() });
        }
    }
    mounts
}

fn on_host(mounts: &[Mount], path: &Path) -> Option<PathBuf> {
    let holding = mounts.iter().filter(|mount| path.starts_with(&mount.container));
    let innermost = holding.max_by_key(|mount| mount.container.components().count())?;
    // Joining an empty rest would leave a slash at the end.
    Some(innermost.host.join(path.strip_prefix(&innermost.container).ok()?).components().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANIFEST: &str = "
metadata: {name: etcd}
spec:
  containers:
  - name: etcd
    image: registry.test:5000/etcd:3.5.16-0@sha256:1.2.3
    command: [etcd, --data-dir=/data, --cert-file=/data/tls/a.crt, --key-file=/own/a.key, --name=m]
    volumeMounts: [{name: data, mountPath: /data}, {name: tls, mountPath: /data/tls}]
  volumes: [{name: data, hostPath: {path: /mnt/etcd}}, {name: tls, hostPath: {path: /etc/tls/}}]";

    #[test]
    fn a_flag_names_its_file_as_the_host_has_it() {
        let flags = Pod::parse(MANIFEST).unwrap().flags;
        let values = ["data-dir", "cert-file", "key-file", "name"].map(|name| flags.value(name).unwrap());
        assert_eq!(values, ["/mnt/etcd", "/etc/tls/a.crt", "/own/a.key", "m"]);
    }

    #[test]
    fn the_version_is_the_tags_whatever_the_registrys_port_or_the_digest() {
        assert_eq!(Pod::parse(MANIFEST).unwrap().version().unwrap().release(), "3.5.16");
    }
}
