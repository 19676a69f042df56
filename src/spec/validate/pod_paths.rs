//! The paths of the node that the built-in static pods are to mount.

use std::path::Path;

use super::files::is_below_root;
use crate::spec::flag_paths::{self, FlagPath};
use crate::spec::{Capability, Client, Pairs, Problems, Spec, paths};

/// Reports the paths in flags and `mounts` that a pod cannot be given, or that give it every key.
pub fn check(spec: &Spec, problems: &mut Problems) {
    if !spec.has(Capability::StaticPods) {
        return;
    }
    if spec.cluster.token_of(Client::KubeProxy).is_some() {
        check_flags("kubeProxy.flags", &spec.kube_proxy.flags, problems);
    }
    for (pod, field, overrides) in spec.control_plane.pods() {
        if !spec.is_master() || spec.file(paths::manifest(pod)).is_some() {
            continue;
        }
        check_flags(&format!("controlPlane.{field}.flags"), &overrides.flags, problems);
        for path in overrides.mounts.iter().filter(|path| !is_below_root(path)) {
            let message = format!("{} must be an absolute path below /, without `..`", path.display());
            problems.error(format!("controlPlane.{field}.mounts"), message);
        }
    }
}

fn check_flags(place: &str, flags: &Pairs, problems: &mut Problems) {
    for (flag, value) in flags.iter() {
        for path in flag_paths::named_by(flag, value) {
            let mount = path.mount();
            if matches!(path, FlagPath::Output(_)) && mount == Path::new("/") {
                let fix = "put the file in a dedicated directory, such as one under /var/log";
                problems.error(
                    place,
                    format!("--{flag} would need the node's whole / mounted in the pod as a hostPath volume; {fix}"),
                );
            } else if !is_below_root(mount) {
                problems.error(place, format!("--{flag} must name a path below /, without `..`"));
            } else if Path::new(paths::CERTS).starts_with(mount) {
                let message = format!(
                    "--{flag} mounts all of {} in the pod, including every private key; use another directory",
                    mount.display()
                );
                problems.warn(place, message);
            }
        }
    }
}
