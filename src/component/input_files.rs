//! The input's own files and commands, and nodeboot's own binary.

use std::path::Path;

use serde_json::Value;

use super::control_plane::static_pod;
use super::os::apt;
use super::runtime::{config, registries};
use crate::builder::Builder;
use crate::builder::locations::own_file;
use crate::engine::step::StepName;
use crate::error::{Error, Result};
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::entry::{Directory, OwnBinary};
use crate::resource::file::File;
use crate::resource::script::UserScript;
use crate::secret::{Redactor, Secret, Sensitivity};
use crate::spec::node::Node;
use crate::spec::{Content, FileSpec, Mode, Spec, manifest, paths, sensitivity};

/// Adds them. This comes before the other components, so that a file of theirs can give way to the input's.
pub fn add(plan: &mut Builder<'_>, node: &Node) -> Result<()> {
    let spec = &node.spec;
    for file in &spec.files {
        if !is_spent(plan, &file.path)
            && !apt::removes(&spec.packages, &file.path)
            && !config::rewrites(spec, &file.path)
        {
            add_file(plan, node, file)?;
        }
    }
    plan.default_file(Phase::Files, Directory::new(paths::MANIFESTS));
    // On a blank machine nothing runs from the copy, so it is made beside the downloads.
    let copy = own_file("nodeboot");
    let is_early = plan.facts.is_first_run() && !spec.mount_points().any(|mount_point| copy.starts_with(mount_point));
    let earlier = if is_early { Barrier::Checked } else { Barrier::Packaged };
    plan.add_path(Phase::Files, OwnBinary(copy)).between(earlier, Barrier::Written).housekeeping();
    if !spec.runcmd.is_empty() && !plan.facts.installed.has_cloud_init {
        plan.add(Phase::Files, StepName::task("runcmd", "custom commands"), UserScript::new(&spec.runcmd))
            .between(Barrier::Written, Barrier::Configured)
            .after(Barrier::Mounted);
    }
    Ok(())
}

/// Whether a file is in `/run`, and so meant for a first boot that is over or is cloud-init's.
///
/// Written again, the reboot marker would never end.
fn is_spent(plan: &Builder<'_>, path: &Path) -> bool {
    let is_volatile = path.starts_with("/run") || path.starts_with("/var/run");
    is_volatile && (!plan.facts.is_first_run() || plan.facts.installed.has_cloud_init)
}

fn add_file(plan: &mut Builder<'_>, node: &Node, given: &FileSpec) -> Result<()> {
    let path = &given.path;
    let file = if path == Path::new(paths::ENCRYPTION_CONFIG) {
        encryption_config(plan, &node.spec, given)
    } else {
        let file = with_overrides(&node.spec, given, plan.secrets)?;
        if path.parent() == Some(Path::new(paths::MANIFESTS)) {
            plan.static_pods.push((path.clone(), file.text().into_owned()));
        }
        File::from_spec(file, plan.secrets)
    };
    if path.starts_with("/etc/apt") && given.owner.user == "root" {
        plan.add_path(Phase::Files, file).between(Barrier::Checked, Barrier::Trusted);
    } else if node.spec.mount_points().any(|mount_point| path.starts_with(mount_point)) {
        plan.file(Phase::Files, file).after(Barrier::Mounted);
    } else {
        let is_manifest = path.starts_with(paths::MANIFESTS) || path.starts_with(paths::ADDONS);
        let hosts = if is_manifest { registries::for_manifest(&node.spec, &given.text()) } else { Vec::new() };
        let (earlier, later) = static_pod::time_for(plan.facts, node, path);
        plan.add_path(Phase::Files, file).between(earlier, later).needs(hosts);
    }
    Ok(())
}

/// The API server's encryption config, with the key in its place. One that holds a key is private and is backed up.
fn encryption_config(plan: &Builder<'_>, spec: &Spec, given: &FileSpec) -> File {
    let mut file = given.clone();
    if let Ok(text) = str::from_utf8(&given.content.0) {
        let key = Value::from(spec.pki.encryption_key.as_ref().map_or("", Secret::expose));
        file.content = Content(text.replace(paths::ENCRYPTION_KEY_PLACEHOLDER, &key.to_string()).into());
    }
    if !file.text().contains("secret:") {
        return File::from_spec(file, plan.secrets);
    }
    file.mode = Mode(file.mode.0 & 0o700);
    File::from_spec(file, plan.secrets).backed_up()
}

/// The same file, with `controlPlane`'s flags and the feature gates laid over it if it is such a pod's manifest.
fn with_overrides(spec: &Spec, file: &FileSpec, known: &Redactor) -> Result<FileSpec> {
    let pods = spec.control_plane.pods();
    let Some((pod, _, overrides)) = pods.iter().find(|(pod, ..)| file.path == paths::manifest(pod)) else {
        return Ok(file.clone());
    };
    let mut flags = overrides.flags.clone();
    if *pod != "cloud-controller-manager"
        && let Some(gates) = spec.kubernetes.gates_over(&manifest::flags(spec, pod))
    {
        flags.insert("feature-gates".into(), gates);
    }
    if flags.is_empty() {
        return Ok(file.clone());
    }
    let text = manifest::with_flags(&file.text(), &flags)
        .map_err(|cause| Error::input(cause.to_string()).context(file.path.display()))?;
    let mode = match sensitivity::of_flags(&flags, known) {
        Sensitivity::Public => file.mode,
        Sensitivity::Secret => Mode(file.mode.0 & 0o700),
    };
    Ok(FileSpec { content: Content(text.into()), mode, ..file.clone() })
}
