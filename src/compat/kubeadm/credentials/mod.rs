//! The certificates and kubeconfigs of a node of kubeadm's: what is lost or damaged, and how it is issued again.
//!
//! Their dates are a matter for the general check and the renewal, but for the kubelet's own certificate.

pub mod api_names;
mod authority;
pub mod catalogue;
mod issue;
mod kubelet_login;
mod service_account;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use self::authority::{CaFile, NO_KEY};
use self::catalogue::{Credential, Place};
use self::issue::Issue;
use super::kubeconfig::Kubeconfig;
use super::node::{ca_path, certificate};
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, Outcome};
use crate::component::pki::inventory;
use crate::secret::Secret;
use crate::spec::node::Node;
use crate::sys::blocking;
use crate::sys::root::Root;

/// What the operator has handed over, beside the keys on the node.
#[derive(Default)]
pub struct Means {
    /// The keys of CAs.
    pub keys: Vec<Secret>,
    /// A bootstrap token, with which the kubelet can ask for a certificate.
    pub token: Option<Secret>,
}

/// Check `kubeadm.credentials`: On a kubeadm node: a certificate, key or kubeconfig that is missing, damaged or from
/// another CA, or an expired kubelet certificate.
pub struct Credentials;

#[async_trait]
impl Check for Credentials {
    fn id(&self) -> &'static str {
        "kubeadm.credentials"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = super::node::of(cx)?;
        Ok(blocking(|| findings(&cx.root, node, &Means::default())))
    }
}

/// All that is wrong, those of the CAs first. Each has a cure if the `means` allow one.
pub fn findings(root: &Root, node: &Node, means: &Means) -> Vec<Finding> {
    let credentials = catalogue::all(root, node);
    let cluster_ca = ca_path(&node.spec);
    let paths: BTreeSet<_> = credentials.iter().filter_map(|one| one.ca.clone()).chain([cluster_ca.clone()]).collect();
    let cas: Vec<_> =
        paths.into_iter().map(|path| CaFile::judge(root, node, path, &credentials, &means.keys)).collect();
    let ca_at = |path: Option<&PathBuf>| cas.iter().find(|ca| Some(&ca.path) == path);

    let mut findings: Vec<_> = cas.iter().filter_map(|ca| ca.finding.clone()).collect();
    for credential in credentials {
        let ca = ca_at(credential.ca.as_ref());
        findings.extend(judge(root, credential, ca));
    }
    if node.is_master() {
        findings.extend(service_account::finding(root));
    }
    if let Some(ca) = ca_at(Some(&cluster_ca)) {
        findings.extend(kubelet_login::findings(root, node, ca, means.token.as_ref()));
    }
    findings
}

/// Every file that these checks look after.
pub fn paths(root: &Root, node: &Node) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::from([ca_path(&node.spec)]);
    for Credential { place, ca, .. } in catalogue::all(root, node) {
        paths.extend(ca);
        paths.extend(place.files());
    }
    paths
}

fn judge(root: &Root, credential: Credential, ca: Option<&CaFile>) -> Option<Finding> {
    let (path, problem) = damage(root, &credential.place, ca)?;
    let observed = if credential.is_vital {
        Finding::fault_at(Layer::Credentials, &path, problem)
    } else {
        Finding::warning(Layer::Credentials, path.display(), problem)
    };
    Some(match ca.map(CaFile::signer) {
        Some(Ok(signer)) => observed.cure(Cure::treat(Issue { credential, signer })),
        Some(Err(advice)) => observed.fix(advice),
        None => observed.fix(NO_KEY),
    })
}

/// The file that keeps a credential from being used, and what is wrong with it.
fn damage(root: &Root, place: &Place, ca: Option<&CaFile>) -> Option<(PathBuf, String)> {
    let wrong = |path: &Path, problem: &str| Some((path.to_owned(), problem.to_owned()));
    if let Some(lost) = place.files().iter().find(|path| !root.exists(path) || root.join(path).is_dir()) {
        return wrong(lost, "is missing");
    }
    let trusted = ca.and_then(|ca| ca.trusted.as_ref());
    let (path, held) = match place {
        Place::Files { cert, key } => {
            let Some(held) = certificate(root, cert) else { return wrong(cert, "is damaged: it holds no certificate") };
            if let Err(error) = held.check_key(&Secret::new(inventory::text(root, key))) {
                return wrong(key, &format!("is damaged: {error}"));
            }
            (cert, held)
        }
        Place::Kubeconfig { path, .. } => {
            let config = Kubeconfig::read(root, path).filter(|config| config.server().is_some());
            let Some(config) = config else { return wrong(path, "is damaged: it has no API server address") };
            if config.has_other_login() {
                return None;
            }
            let Some(pair) = config.pair(root) else {
                return wrong(path, "is damaged: it holds no certificate with a matching key");
            };
            (path, pair.cert)
        }
    };
    if trusted.is_some_and(|ca| !held.is_issued_by(ca)) {
        return wrong(path, "has a certificate that was not issued by this cluster's CA");
    }
    None
}
