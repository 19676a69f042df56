//! The second stage: the settings over the main input, and then what is installed over both.
//!
//! The certificates, keys and credentials on a node win over older ones in the input. Azure never updates a VM's
//! custom data, so after a rotation the input holds the old set for good.

mod address;
mod certificates;
mod cloud_secret;
mod encryption_key;
mod files;
mod other_cluster;
mod persistent_disk;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::persistent_disk::mount_point as certificate_mount;
use super::inputs::Inputs;
use super::purpose::Purpose;
use super::read;
use crate::facts::Facts;
use crate::input::Reference;
use crate::resource::artifact::manifest::Manifest;
use crate::secret::REDACTED;
use crate::spec::Capability;
use crate::spec::{Problems, Spec, document};
use crate::sys::root::Root;
use crate::sys::store::state;
use crate::{facts, input};

/// The main input with every setting laid over it.
pub struct Merged {
    pub spec: Spec,
    pub references: Vec<Reference>,
}

/// Lays `--config`, `--set` and the other flags over the main input.
///
/// `None` if errors have left no setting standing. Checks of such a spec would only bury those errors.
pub fn overlays(
    root: &Root,
    inputs: &Inputs,
    purpose: Purpose,
    mut document: Value,
    problems: &mut Problems,
) -> Option<Merged> {
    // The installed cloud secret lies between the layers: over the main input's, but under one that a setting gives.
    let keeps_cloud_secret = purpose.keeps_credentials() && facts::is_provisioned(root);
    if keeps_cloud_secret {
        cloud_secret::keep(root, &mut document, problems);
    }
    let references = input::overlay(&mut document, inputs.config.as_deref(), &inputs.settings, problems);
    if inputs.config.is_some() {
        // A config file is edited in order to change the node, so only a secret that is known to be old gives way.
        let is_set = inputs.settings.iter().any(|setting| setting.starts_with("azure.clientSecret"));
        if keeps_cloud_secret && !is_set && cloud_secret::is_retired(root, &document) {
            cloud_secret::keep(root, &mut document, problems);
        }
        restore_redacted(root, &mut document);
    }
    if !inputs.overlay.is_null() {
        document::overlay(&mut document, inputs.overlay.clone());
    }

    if document.is_null() {
        return None;
    }
    let mut spec = document::try_read(document, problems)?;
    if spec.is_empty() {
        return problems.errors.is_empty().then_some(Merged { spec, references });
    }
    spec.drop_implied_capabilities();
    spec.node.hostname = inputs.hostname.clone().or(spec.node.hostname);
    spec.node.ip = inputs.node_ip.or(spec.node.ip);
    if spec.kubernetes.version.is_none() && purpose.is_for_this_machine() {
        spec.kubernetes.version = Manifest::load(root).and_then(Manifest::only_version);
    }
    Some(Merged { spec, references })
}

/// Notes an error if `given` is another cluster's config, or changes the key of this one's data.
///
/// It must come before [`installed`], which makes the two look alike.
pub fn refuse_foreign(root: &Root, purpose: Purpose, given: &Spec, problems: &mut Problems) {
    if !matches!(purpose, Purpose::Change { replace_pki: false, .. }) {
        return;
    }
    // Without a config that can be read, the installed files alone decide.
    let saved = saved_spec(root);
    if !other_cluster::refuse(root, saved.as_ref(), given, problems) {
        encryption_key::refuse_change(root, saved.as_ref(), given, problems);
    }
}

fn saved_spec(root: &Root) -> Option<Spec> {
    let saved = state::load::<Value>(root, state::CONFIG).ok().flatten()?;
    document::try_read(saved, &mut Problems::default())
}

/// Lets the keys and certificates that are on this machine win over those of `given`, where they should, and gives it
/// the machine's address if it needs that.
pub fn installed(root: &Root, purpose: Purpose, facts: &Facts, given: &mut Spec, problems: &mut Problems) {
    if matches!(purpose, Purpose::Change { .. }) {
        address::choose(root, facts, || saved_spec(root), given);
        if given.runtime.source.is_none() && given.runtime.packages.is_empty() && given.has(Capability::RuntimeChoice) {
            // An earlier run may have chosen it for this machine.
            given.runtime.source = saved_spec(root).and_then(|saved| saved.runtime.source);
        }
        if !given.is_master() && given.cluster.kubelet_certificates.is_none() {
            // The agent may have learned it from its cluster.
            given.cluster.kubelet_certificates = saved_spec(root).and_then(|saved| saved.cluster.kubelet_certificates);
        }
    }
    if purpose.is_for_this_machine() {
        encryption_key::keep(root, given, problems);
    }
    if purpose.keeps_credentials() {
        persistent_disk::keep_certificates(root, given, problems);
        certificates::keep(root, facts, given, problems);
    }
}

/// A config file may be an edited copy of what `config show` printed. The saved config has what that hid.
fn restore_redacted(root: &Root, document: &mut Value) {
    if document.to_string().contains(REDACTED)
        && let Ok(saved) = read::saved_config(root)
    {
        let shown = document::without_secrets(&document::read(saved.clone(), &mut Problems::default()));
        input::restore_hidden(document, &shown, &saved);
    }
}
