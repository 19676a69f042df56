//! Gives certificates new dates, with the same names and keys, wherever they stand. It needs no API server.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::inventory;
use super::inventory::InstalledCertificate;
use crate::error::Result;
use crate::secret::Secret;
use crate::spec::Capability;
use crate::spec::{Spec, paths};
use crate::sys::root::{Attributes, Root};
use crate::sys::store::{backups, state};
use crate::x509;
use crate::x509::Certificate;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// Which certificates are due for new dates.
#[derive(Clone, Copy)]
pub struct Due {
    /// Only those that expire within this time. With `None`, all.
    pub within: Option<Duration>,
    /// A CA with less than a year left is among them.
    pub includes_cas: bool,
}

impl Due {
    fn includes(self, certificate: &Certificate) -> bool {
        let expires_within = |span: Duration| certificate.not_after <= SystemTime::now() + span;
        let may_be_renewed = !certificate.is_authority || (self.includes_cas && expires_within(YEAR));
        may_be_renewed && self.within.is_none_or(expires_within)
    }
}

/// The certificates of the front proxy, which the masters can only replace together, through etcd.
pub fn front_proxy_certificates() -> [PathBuf; 2] {
    ["proxy", "proxy-ca"].map(paths::cert)
}

/// One renewal of a node's certificates.
pub struct Renewer {
    pub root: Root,
    pub spec: Spec,
    /// The paths that the node's plan looks after.
    pub planned_paths: BTreeSet<PathBuf>,
    pub due: Due,
    /// Keys of CAs, beside those on the node.
    pub given_keys: Vec<Secret>,
    /// The start of the run, which names the backup.
    pub started: SystemTime,
}

/// What a [`Renewer`] did and left.
#[derive(Default)]
pub struct Rewritten {
    pub renewed: BTreeSet<PathBuf>,
    /// The node's own files that are due, but whose CA's key is not at hand.
    pub not_renewed: BTreeSet<PathBuf>,
    /// One of the [`front_proxy_certificates`] is due.
    pub is_front_proxy_due: bool,
}

impl Renewer {
    /// Changes the saved config and the files, and restarts nothing.
    pub fn rewrite(&self) -> Result<Rewritten> {
        let installed = inventory::all(&self.root);
        let mut saved = state::load(&self.root, state::CONFIG)?.unwrap_or(Value::Null);
        let signers = self.signers(&installed, &saved);

        let mut outcome = Rewritten::default();
        let mut replacements = Replacements::default();
        for one in &installed {
            let old = &one.certificate;
            if !self.is_due(one) || replacements.of(old).is_some() {
                continue;
            }
            if front_proxy_certificates().contains(&one.path) {
                outcome.is_front_proxy_due = true;
            } else if let Some((_, key)) = signers.iter().find(|(signer, _)| old.is_signed_by(signer)) {
                replacements.0.push((old.clone(), x509::with_new_dates(old, key)?));
            } else if one.is_managed(&self.spec, &self.planned_paths) {
                outcome.not_renewed.insert(one.path.clone());
            }
        }

        // First, so that a repair after a crash here finishes the renewal.
        if self.spec.has(Capability::OwnConfig) {
            replacements.apply_to_document(&mut saved);
            state::save(&self.root, state::CONFIG, &saved)?;
        }
        for one in &installed {
            if replacements.of(&one.certificate).is_some() && self.rewrite_file(one, &replacements)? {
                outcome.renewed.insert(one.path.clone());
            }
        }
        Ok(outcome)
    }

    /// When the first certificate expires that is due and that this node can renew. `None` if there is none.
    pub fn first_expiry(&self) -> Option<SystemTime> {
        let installed = inventory::all(&self.root);
        let signers = self.signers(&installed, &Value::Null);
        let can_be_renewed = |one: &InstalledCertificate| {
            let is_front_proxy = self.spec.pki.front_proxy && front_proxy_certificates().contains(&one.path);
            is_front_proxy || signers.iter().any(|(signer, _)| one.certificate.is_signed_by(signer))
        };
        let due = installed.iter().filter(|one| self.is_due(one) && can_be_renewed(one));
        due.map(|one| one.certificate.not_after).min()
    }

    fn is_due(&self, one: &InstalledCertificate) -> bool {
        // Expiry is the only way that Kubernetes has to end a person's access.
        !one.is_personal(&self.spec) && !one.is_kubelets_own() && self.due.includes(&one.certificate)
    }

    /// Each installed certificate whose key is at hand, with that key.
    fn signers<'a>(&self, installed: &'a [InstalledCertificate], saved: &Value) -> Vec<(&'a Certificate, Secret)> {
        let texts = inventory::pki_files(&self.root).into_iter().map(|path| inventory::text(&self.root, &path));
        let mut keys: Vec<_> = texts.filter(|text| text.contains("PRIVATE KEY")).map(Secret::new).collect();
        keys.extend(["caKey", "etcdCaKey"].iter().filter_map(|field| saved["pki"][field].as_str()).map(Secret::new));
        keys.extend_from_slice(&self.given_keys);
        let mut signers = Vec::new();
        for InstalledCertificate { certificate, .. } in installed {
            if let Some(key) = keys.iter().find(|key| certificate.check_key(key).is_ok()) {
                signers.push((certificate, key.clone()));
            }
        }
        signers
    }

    /// Puts the new certificates into the file that holds `one`, after a backup. Returns whether it changed.
    fn rewrite_file(&self, one: &InstalledCertificate, replacements: &Replacements) -> Result<bool> {
        let old = inventory::text(&self.root, &one.path);
        let new = match &one.inline {
            Some(inline) => {
                old.replace(inline, &BASE64_STANDARD.encode(replacements.apply(&inventory::decoded(inline))))
            }
            None => replacements.apply(&old),
        };
        let Some(file) = self.root.metadata(&one.path)? else { return Ok(false) };
        if new == old {
            return Ok(false);
        }
        backups::keep(&self.root, self.started, &one.path)?;
        self.root.write(&one.path, Attributes::of(&file), new.as_bytes())?;
        Ok(true)
    }
}

/// Old certificates, each with the new one that takes its place.
#[derive(Default)]
struct Replacements(Vec<(Certificate, Certificate)>);

impl Replacements {
    fn of(&self, certificate: &Certificate) -> Option<&Certificate> {
        self.0.iter().find(|(old, _)| old.der() == certificate.der()).map(|(_, new)| new)
    }

    /// `text` with each old certificate's PEM block replaced by the new one's.
    fn apply(&self, text: &str) -> String {
        let replaced = |piece: &str| {
            let (before, block) = piece.split_at(piece.find("-----BEGIN CERTIFICATE-----")?);
            let new = self.of(&Certificate::try_from(block.to_owned()).ok()?)?;
            Some(format!("{before}{}", new.pem().trim_end()))
        };
        let pieces = text.split_inclusive("-----END CERTIFICATE-----");
        pieces.map(|piece| replaced(piece).unwrap_or_else(|| piece.into())).collect()
    }

    fn apply_to_document(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.apply(text),
            Value::Array(items) => {
                for item in items {
                    self.apply_to_document(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    self.apply_to_document(field);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests;
