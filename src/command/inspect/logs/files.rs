//! Which of the machine's files `logs` takes, and how much of each.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::Member;
use crate::compat::kubeadm::paths::KUBEADM_FLAGS;
use crate::compat::kubeadm::pod::{CONTROL_PLANE, ETCD, Pod};
use crate::component::control_plane::pods;
use crate::resource::artifact::manifest as image;
use crate::secret::{REDACTED, Redactor, Sensitivity};
use crate::spec::{Pairs, paths, sensitivity, yaml};
use crate::sys::root::Root;

/// How many of each pod's logs are taken: the running container's, and that of the one before.
const LOGS_PER_POD: usize = 2;
const FILES: [&str; 12] = [
    paths::ETCD_DEFAULTS,
    "/etc/fstab",
    "/etc/os-release",
    "/etc/resolv.conf",
    "/proc/meminfo",
    "/proc/version",
    "/var/log/azure/cluster-provision.log",
    image::PATH,
    paths::CONTAINERD_CONFIG,
    paths::DOCKER_CONFIG,
    paths::KUBELET_CONFIG,
    paths::KUBELET_DEFAULTS,
];

/// The machine's files that go into the archive.
fn files(root: &Root) -> Vec<PathBuf> {
    let mut files = Vec::from(FILES.map(PathBuf::from));
    files.push(KUBEADM_FLAGS.into());
    files.extend(root.list(paths::MANIFESTS));
    for pod in pods::control_plane().into_iter().chain(["etcd", "kube-addon-manager", "kube-proxy"]) {
        files.extend(pods::logs(root, pod).into_iter().rev().take(LOGS_PER_POD).map(|(_, log)| log));
    }
    // A file that its owner keeps from other users may hold a secret that we do not know.
    files.retain(|path| {
        let is_harmless = path.starts_with("/var/log") || is_kubelet_config_without_secret(root, path);
        root.join(path).metadata().is_ok_and(|file| file.mode() & 0o004 != 0 || is_harmless)
    });
    files
}

/// A hardened node closes that file whatever it holds.
fn is_kubelet_config_without_secret(root: &Root, path: &Path) -> bool {
    let fields = || yaml::parse_lenient::<Map<String, Value>>(&root.text(path)?).ok();
    path == Path::new(paths::KUBELET_CONFIG)
        && fields().is_some_and(|fields| sensitivity::of_fields(&fields, &Redactor::default()) == Sensitivity::Public)
}

/// The kubelet's environment file with only its flags and labels. An earlier release left it open to all users.
fn without_variables(text: &str) -> String {
    let is_ours = |line: &&str| {
        ["KUBELET_CONFIG=", "KUBELET_NODE_LABELS=", "KUBELET_EXTRA_ARGS="].iter().any(|name| line.starts_with(name))
    };
    text.split_inclusive('\n').filter(is_ours).collect()
}

/// A runtime's config with each line cut off after the name of a credential, such as a registry's `password`.
fn without_credentials(text: &str) -> String {
    let mut kept = String::new();
    for line in text.lines() {
        let mut separators = line.match_indices(['=', ':']).map(|(at, _)| at);
        match separators
            .find(|at| sensitivity::is_credential_field(line[..*at].trim_end_matches([' ', '\t', '"', '\''])))
        {
            Some(at) => kept += &format!("{} {REDACTED}\n", &line[..=at]),
            None => kept += &format!("{line}\n"),
        }
    }
    kept
}

/// The ends of the machine's files that go into the archive.
pub fn file_members(root: &Root) -> Vec<Member> {
    let mut members = Vec::new();
    let open = files(root);
    for path in &open {
        let mut text = root.tail(path);
        if path == Path::new(paths::KUBELET_DEFAULTS) {
            text = without_variables(&text);
        } else if [paths::CONTAINERD_CONFIG, paths::DOCKER_CONFIG].iter().any(|config| path == Path::new(config)) {
            text = without_credentials(&text);
        }
        members.push(Member { name: format!("files{}", path.display()), text });
    }
    let closed = CONTROL_PLANE.into_iter().chain([ETCD]).filter(|name| !open.contains(&paths::manifest(name)));
    members.extend(closed.filter_map(|name| pod_member(root, name)));
    members
}

/// The image and flags of a static pod whose manifest is closed to other users, and so may hold a secret.
fn pod_member(root: &Root, name: &str) -> Option<Member> {
    let pod = Pod::read(root, name)?;
    let mut text = format!("{}\n", pod.image);
    for (flag, value) in pod.flags.iter() {
        let alone = Pairs::from_iter([(flag.as_str(), value.as_str())]);
        let is_public = sensitivity::of_flags(&alone, &Redactor::default()) == Sensitivity::Public;
        text += &format!("--{flag}={}\n", if is_public { value } else { REDACTED });
    }
    Some(Member { name: format!("pod-{name}.txt"), text })
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::component::check::fixture::TestNode;

    #[test]
    fn a_private_file_is_left_out_unless_it_is_a_log() {
        const LOG: &str = "/var/log/azure/cluster-provision.log";
        let machine = TestNode::unknown();
        for (path, mode) in [("/etc/fstab", 0o644), (paths::CONTAINERD_CONFIG, 0o600), (LOG, 0o600)] {
            machine.write(path, "");
            std::fs::set_permissions(machine.cx.root.join(path), Permissions::from_mode(mode)).unwrap();
        }
        assert_eq!(files(&machine.cx.root), ["/etc/fstab", LOG].map(PathBuf::from));
    }

    #[test]
    fn a_registrys_login_is_cut_out_of_an_open_config() {
        let machine = TestNode::unknown();
        machine.write(paths::CONTAINERD_CONFIG, "username = 'me'\npassword = 'hidden'\nx = {identitytoken='hidden'}\n");
        machine.write(paths::DOCKER_CONFIG, r#"{"debug": true, "auth": "hidden"}"#);
        let text: String = file_members(&machine.cx.root).into_iter().map(|member| member.text).collect();
        assert!(text.contains("username = 'me'") && text.contains("debug") && !text.contains("hidden"), "{text}");
    }
}
