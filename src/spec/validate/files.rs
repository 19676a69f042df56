//! The input's files, disks and mount points.

use std::path::{Component, Path};

use serde::de::IgnoredAny;

use crate::spec::{FileSpec, Problems, Spec, paths, yaml};

/// The most entries that a list of files, mounts or the like may have. Each is a step of every run.
const MAX_ENTRIES: usize = 2000;

/// Reports the lists that are too long, in a spec as it was given.
pub fn check_limits(spec: &Spec, problems: &mut Problems) {
    for (list, length) in [
        ("addons", spec.addons.len()),
        ("disks", spec.disks.len()),
        ("files", spec.files.len()),
        ("hooks", spec.hooks.len()),
        ("mounts", spec.mounts.len()),
        ("units", spec.units.len()),
    ] {
        if length > MAX_ENTRIES {
            problems.error(list, format!("has {length} entries, and the limit is {MAX_ENTRIES}"));
        }
    }
}

/// Reports paths that lead astray, and files that their readers could not parse.
pub fn check(spec: &Spec, problems: &mut Problems) {
    for path in spec.files.iter().map(|file| &file.path).chain(spec.mount_points()) {
        if !is_below_root(path) {
            problems.error(path.display(), "must be an absolute path below /, without `..`");
        }
    }
    for (index, disk) in spec.disks.iter().enumerate() {
        if spec.disks[..index].iter().any(|other| other.device == disk.device) {
            problems.error("disks", format!("{} is listed twice", disk.device));
        }
    }
    for file in spec.files.iter().filter(|file| !file.append) {
        check_syntax(file, problems);
    }
    if let Some(file) = spec.file(paths::ENCRYPTION_CONFIG)
        && file.text().contains(paths::ENCRYPTION_KEY_PLACEHOLDER)
        && spec.pki.encryption_key.is_none()
    {
        problems.error(paths::ENCRYPTION_CONFIG, "needs an encryption key, and the input has none");
    }
}

/// Whether `path` is absolute, is not `/` itself, and has no `..`.
pub fn is_below_root(path: &Path) -> bool {
    let has_dots = path.components().any(|part| part == Component::ParentDir);
    path.is_absolute() && !has_dots && path.file_name().is_some() && !path.to_string_lossy().contains('\0')
}

fn check_syntax(file: &FileSpec, problems: &mut Problems) {
    let is_ours_to_judge = file.path.starts_with("/etc/kubernetes") || file.path.starts_with("/etc/docker");
    match file.path.extension().and_then(|extension| extension.to_str()) {
        Some("json") if is_ours_to_judge => {
            if let Err(error) = serde_json::from_slice::<IgnoredAny>(&file.content.0) {
                problems.error(file.path.display(), format!("not valid JSON: {error}"));
            }
        }
        // Placeholders make a manifest invalid until they are filled.
        Some("yaml") if file.path.starts_with(paths::MANIFESTS) && !file.text().contains("<volume") => {
            problems.take(file.path.display(), yaml::documents(&file.text()));
        }
        _ => {}
    }
}
