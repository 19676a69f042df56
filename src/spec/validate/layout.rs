//! Whether the input's files, disks and mounts fit beside each other, and beside what a node must have.

use std::collections::BTreeSet;
use std::path::Path;

use crate::facts::Facts;
use crate::spec::{Mount, Problems, Spec, paths};

/// Directories that the system or nodeboot has filled before anything is mounted, and cannot do without.
const NEEDED: [&str; 27] = [
    "/bin",
    "/boot",
    "/dev",
    "/etc/apt",
    "/etc/containerd",
    "/etc/default",
    "/etc/ssh",
    "/etc/ssl/certs",
    "/lib/systemd",
    "/lib64",
    "/opt/cni/bin",
    "/opt/nodeboot",
    "/proc",
    "/run/systemd",
    "/sbin",
    "/sys/fs/cgroup",
    "/usr/bin",
    "/usr/lib/systemd",
    "/usr/local/bin",
    "/usr/sbin",
    "/var/lib/dpkg",
    "/var/lib/nodeboot",
    "/var/run",
    paths::CERTS,
    paths::MANIFESTS,
    paths::SCRIPTS,
    paths::UNITS,
];
/// What every machine has mounted, each with its type. An entry for one of these only sets its options.
const KERNEL_MOUNTS: [(&str, &str); 4] =
    [("/dev", "devtmpfs"), ("/proc", "proc"), ("/run", "tmpfs"), ("/sys", "sysfs")];
/// Files that nodeboot writes, so that nothing can lie below them.
const OWN_FILES: [&str; 7] = [
    "/etc/fstab",
    paths::CONTAINERD_CONFIG,
    paths::ETCD_DEFAULTS,
    paths::KUBELET_CONFIG,
    paths::KUBELET_DEFAULTS,
    paths::KUBELET_KUBECONFIG,
    paths::KUBELET_SCRIPT,
];

/// Reports each file, disk or mount that would hide another, or take its place.
pub fn check(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    check_files(spec, problems);
    check_mount_order(spec, problems);
    for path in spec.disks.iter().filter_map(|disk| disk.mount_point.as_deref()) {
        check_hides_nothing(path, None, facts, problems);
    }
    for mount in &spec.mounts {
        check_hides_nothing(&mount.mount_point, mount.filesystem.as_deref(), facts, problems);
        check_fields(mount, problems);
    }
}

fn check_files(spec: &Spec, problems: &mut Problems) {
    let given = spec.files.iter().map(|file| file.path.as_path());
    let files: BTreeSet<&Path> = given.clone().chain(OWN_FILES.map(Path::new)).collect();
    let others = spec.mount_points().map(|path| path.as_path()).chain(NEEDED.map(Path::new));
    for path in files.iter().copied().chain(others) {
        // Another check reports a file at `/`.
        let mut directories = path.ancestors().skip(1).filter(|above| above.file_name().is_some());
        if let Some(file) = directories.find(|above| files.contains(above)) {
            problems.error(file.display(), format!("is a file, so {} cannot be created under it", path.display()));
        }
    }
    // Only a bind mount can be of a single file.
    let is_bind = |mount: &&Mount| mount.options.as_deref().is_some_and(|list| list.split(',').any(|it| it == "bind"));
    let mounts = spec.mounts.iter().filter(|mount| !is_bind(mount)).map(|mount| mount.mount_point.as_path());
    let disks = spec.disks.iter().filter_map(|disk| disk.mount_point.as_deref());
    for directory in mounts.chain(disks).chain(NEEDED.map(Path::new)).filter(|path| files.contains(path)) {
        problems.error(directory.display(), "cannot be both a file and a directory");
    }
}

/// Disks are mounted first, and then `mounts` in their order.
fn check_mount_order(spec: &Spec, problems: &mut Problems) {
    let points: Vec<_> = spec.mount_points().collect();
    let first_of_mounts = points.len() - spec.mounts.len();
    for (index, path) in points.iter().enumerate().filter(|(_, path)| path.file_name().is_some()) {
        if points[..index].contains(path) {
            problems.error(path.display(), "is the mount point of two disks or mounts; give each its own mount point");
        } else if index >= first_of_mounts
            && let Some(hidden) = points[..index].iter().find(|earlier| earlier.starts_with(path))
        {
            let fix = "disks are mounted first, and then `mounts` in their order";
            problems.error(path.display(), format!("would hide the mount at {}; {fix}", hidden.display()));
        }
    }
}

fn check_hides_nothing(path: &Path, filesystem: Option<&str>, facts: &Facts, problems: &mut Problems) {
    let Some(needed) = NEEDED.iter().find(|needed| Path::new(needed).starts_with(path)) else { return };
    let is_as_it_stands = match KERNEL_MOUNTS.iter().find(|(place, _)| path == Path::new(place)) {
        Some((_, kind)) => filesystem == Some(kind),
        // An image may keep /var or /usr on a disk of its own.
        None => filesystem != Some("tmpfs") && facts.os.mount_points.iter().any(|mounted| mounted == path),
    };
    if !is_as_it_stands && path.file_name().is_some() {
        let what = if path == Path::new(needed) { "the existing contents" } else { needed };
        let message =
            format!("a mount here would hide {what}, which the node needs; mount it on a subdirectory or elsewhere");
        problems.error(path.display(), message);
    }
}

/// Each must make one field of a line of fstab.
fn check_fields(mount: &Mount, problems: &mut Problems) {
    let place = mount.mount_point.display();
    if mount.source.starts_with('#') {
        problems.error(&place, "its source starts with `#`, which would make its line in fstab a comment");
    }
    let fields = [
        ("source", Some(&mount.source)),
        ("filesystem", mount.filesystem.as_ref()),
        ("options", mount.options.as_ref()),
    ];
    for (name, text) in fields {
        if text.is_some_and(|text| text.trim().is_empty() || text.contains(char::is_control)) {
            problems.error(&place, format!("its {name} must be one line of text, and not empty"));
        }
    }
}
