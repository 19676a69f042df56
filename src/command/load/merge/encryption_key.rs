//! The keys with which the API server encrypts Secrets.

use std::path::Path;

use serde_json::Value;

use super::files::bytes;
use crate::command::inspect::history::store::{Entry, History};
use crate::facts;
use crate::secret::Secret;
use crate::spec::paths::{ENCRYPTION_CONFIG, ENCRYPTION_KEY_PLACEHOLDER};
use crate::spec::{Problems, Spec, defaults, yaml};
use crate::sys::root::Root;

/// Puts the installed encryption config into `spec`, if it may be in use and differs from the input's.
///
/// Without the key that is in use no Secret can be read again, so no flag overrides this.
pub fn keep(root: &Root, spec: &mut Spec, problems: &mut Problems) {
    let Some(installed) = installed(root) else { return };
    let would_be_lost = match given_config(spec) {
        Some(given) => !is_same(&installed, &given),
        // With built-in manifests, the API server is told of the file only while the spec has one.
        None => spec.is_built_in() && spec.is_master(),
    };
    if would_be_lost {
        spec.files.retain(|file| file.path != Path::new(ENCRYPTION_CONFIG));
        spec.files.push(defaults::private_file(ENCRYPTION_CONFIG, installed));
        problems.warn(
            ENCRYPTION_CONFIG,
            "keeping the installed encryption keys, which may be needed to decrypt the stored Secrets",
        );
    }
}

/// Whether this node has, or was last given, the key of `given`. It is `None` if either side has no key.
pub fn is_known(root: &Root, saved: Option<&Spec>, given: &Spec) -> Option<bool> {
    let key = given.pki.encryption_key.as_ref()?;
    let is_saved = saved.and_then(|saved| saved.pki.encryption_key.as_ref()).map(|saved| saved == key);
    let is_installed = installed(root).map(|installed| installed.contains(key.expose()));
    is_saved.max(is_installed)
}

/// Notes an error if `given` changes the key of a master in service.
///
/// [`keep`] would pass over the new key, and the operator would take the Secrets to be under it.
pub fn refuse_change(root: &Root, saved: Option<&Spec>, given: &Spec, problems: &mut Problems) {
    let had_key = saved.is_some_and(|saved| saved.pki.encryption_key.is_some());
    let is_new = is_known(root, saved, given) == Some(false) && !is_in_history(root, given);
    if had_key && is_new && facts::has_served(root) && installed(root).is_some() {
        let message = format!(
            "is not the encryption key that this cluster's Secrets are encrypted with; restore the old key. To \
             rotate it, first add the new key to {ENCRYPTION_CONFIG} on every master"
        );
        problems.error("pki.encryptionKey", message);
    }
}

/// Whether an earlier config of this node had the same key, as one from before a rotation has.
fn is_in_history(root: &Root, given: &Spec) -> bool {
    let key = given.pki.encryption_key.as_ref().map(Secret::expose);
    let has_key = |entry: &Entry| entry.config["pki"]["encryptionKey"].as_str() == key;
    History::load(root).is_ok_and(|history| history.last_other(has_key).is_some())
}

/// The text of the installed config, if it may be in use.
fn installed(root: &Root) -> Option<String> {
    let text = String::from_utf8(bytes(root, ENCRYPTION_CONFIG)?).ok()?;
    (text.contains("providers") && !text.contains(ENCRYPTION_KEY_PLACEHOLDER)).then_some(text)
}

/// The text that the input would install.
fn given_config(spec: &Spec) -> Option<String> {
    let file = defaults::encryption_config(spec)?;
    let quoted_key = Value::from(spec.pki.encryption_key.as_ref().map_or("", Secret::expose)).to_string();
    Some(file.text().replace(ENCRYPTION_KEY_PLACEHOLDER, &quoted_key))
}

/// Whether two texts say the same, however they are laid out.
fn is_same(one: &str, other: &str) -> bool {
    match (yaml::parse_lenient::<Value>(one), yaml::parse_lenient::<Value>(other)) {
        (Ok(one), Ok(other)) => one == other,
        _ => one == other,
    }
}
