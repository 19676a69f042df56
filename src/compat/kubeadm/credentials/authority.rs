//! One of the cluster's CAs on this node. A certificate is issued only under a CA that is known to be the cluster's.

use std::path::PathBuf;

use async_trait::async_trait;

use super::catalogue::Credential;
use super::issue::{PUBLIC, replace};
use crate::compat::kubeadm::node::{ca_path, certificate, copies_of_ca};
use crate::component::check::{Cure, Finding, Layer, Treatment};
use crate::component::kubelet::unit::KUBELET;
use crate::component::pki::inventory;
use crate::engine::context::Context;
use crate::error::Result;
use crate::secret::Secret;
use crate::spec::node::Node;
use crate::sys::root::Root;
use crate::x509::{Certificate, KeyPair};

/// The advice for a credential whose CA's key is elsewhere.
pub const NO_KEY: &str = "have its CA reissue it; if you have that CA's key, run nodeboot certs renew --ca-key FILE";
const COPY: &str = "copy it from another master, or from a backup";

/// A CA's file, and what is to be made of it.
pub struct CaFile {
    pub path: PathBuf,
    /// The CA that belongs there, if that can be told.
    pub trusted: Option<Certificate>,
    key: Option<Secret>,
    pub finding: Option<Finding>,
}

impl CaFile {
    /// Holds the file against the certificates that are meant to be under it, and against the kubeconfigs' copies.
    pub fn judge(root: &Root, node: &Node, path: PathBuf, credentials: &[Credential], given_keys: &[Secret]) -> Self {
        let under_it = credentials.iter().filter(|credential| credential.ca.as_ref() == Some(&path));
        let issued: Vec<_> = under_it.filter_map(|credential| credential.place.certificate(root)).collect();
        let is_clusters = path == ca_path(&node.spec);
        let copies = if is_clusters { copies_of_ca(root, &node.spec) } else { Vec::new() };
        let has_signed = |ca: &Certificate| issued.iter().any(|certificate| certificate.is_issued_by(ca));
        let is_copied = |ca: &Certificate| {
            copies.iter().any(|copy| copy.is_issued_by(ca) || ca.is_issued_by(copy) || copy.has_key_of(ca))
        };
        let is_unopposed = issued.is_empty() && copies.is_empty();

        let key_path = path.with_extension("key");
        let own_key = root.exists(&key_path).then(|| Secret::new(inventory::text(root, &key_path)));
        let has_own_key = |ca: &Certificate| own_key.as_ref().is_some_and(|key| ca.check_key(key).is_ok());
        let installed = certificate(root, &path);
        let fault = |problem: &str| Finding::fault_at(Layer::Credentials, &path, problem);
        let problem = match &installed {
            Some(_) => "is another CA, not the one that issued this node's certificates",
            None if root.exists(&path) => "is damaged: it holds no certificate",
            None => "is missing",
        };
        let copy = copies.iter().find(|copy| issued.is_empty() || has_signed(copy));
        let (trusted, mut finding) = match (&installed, copy) {
            (Some(ca), _) if has_signed(ca) || is_copied(ca) || is_unopposed => (Some(ca.clone()), None),
            // A CA with its key is somebody's deliberate work, which only they can finish or take back.
            (Some(ca), _) if has_own_key(ca) => (
                None,
                Some(
                    fault(problem).fix("restore the cluster's CA certificate and key from another master or a backup"),
                ),
            ),
            (_, Some(copy)) => {
                let cure = Cure::treat(Restore { path: path.clone(), ca: copy.clone() });
                (Some(copy.clone()), Some(fault(problem).cure(cure)))
            }
            (_, None) => (None, Some(fault(problem).fix(COPY))),
        };
        if finding.is_none() && own_key.is_some() && !trusted.as_ref().is_some_and(has_own_key) {
            // Only the cluster's CA signs while the node runs, in the controller manager.
            let observe = if is_clusters && node.is_master() { Finding::fault } else { Finding::warning };
            finding = Some(
                observe(Layer::Credentials, key_path.display(), "is damaged, or does not match the CA certificate")
                    .fix(COPY),
            );
        }
        let mut keys = own_key.iter().chain(given_keys);
        let key = keys.find(|key| trusted.as_ref().is_some_and(|ca| ca.check_key(key).is_ok())).cloned();
        Self { path, trusted, key, finding }
    }

    /// The CA with its key, or else what the operator has to do before anything can be issued.
    pub fn signer(&self) -> std::result::Result<KeyPair, String> {
        match (&self.trusted, &self.key) {
            (None, _) => Err(format!("fix {} first", self.path.display())),
            (Some(_), None) => Err(NO_KEY.into()),
            (Some(ca), Some(_)) if ca.has_expired() => {
                Err("run nodeboot certs renew, because its CA has expired too".into())
            }
            (Some(ca), Some(key)) => Ok(KeyPair { cert: ca.clone(), key: key.clone() }),
        }
    }
}

/// Writes the CA's certificate from a kubeconfig's copy.
#[derive(Debug)]
struct Restore {
    path: PathBuf,
    ca: Certificate,
}

#[async_trait]
impl Treatment for Restore {
    fn summary(&self) -> String {
        format!("restore it from the copy in a kubeconfig, and restart {KUBELET}")
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        replace(cx, &self.path, PUBLIC, self.ca.pem()).await?;
        cx.system.systemd.stop(KUBELET).await
    }
}
