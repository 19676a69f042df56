//! A new certificate and key in the place of lost ones, with kubeadm's subject and lifetime.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::catalogue::{Credential, Holder, Place};
use crate::compat::kubeadm::kubeconfig::Kubeconfig;
use crate::component::check::Treatment;
use crate::engine::context::Context;
use crate::error::Result;
use crate::spec::{Cluster, kubeconfig, yaml};
use crate::sys::blocking;
use crate::sys::root::Attributes;
use crate::x509::{Authority, Certificate, KeyPair};

/// The mode of a certificate.
pub const PUBLIC: u32 = 0o644;
/// The mode of a key or a kubeconfig.
pub const PRIVATE: u32 = 0o600;
const LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// A CA that issues for as long as kubeadm does by default.
pub fn authority(signer: &KeyPair) -> Result<Authority> {
    Ok(Authority { lifetime: LIFETIME, ..Authority::existing(signer.clone())? })
}

/// Writes a file, and keeps what was there in the run's backup. One that is there keeps its owner and mode.
pub async fn replace(cx: &Context, path: &Path, mode: u32, text: &str) -> Result<()> {
    // The runtime makes a directory in the place of a lost file that a pod mounts. Only an empty one can be removed.
    let _ = std::fs::remove_dir(cx.root.join(path));
    let attributes = cx.root.metadata(path)?.map_or(Attributes::mode(mode), |old| Attributes::of(&old));
    // An emptied key may have been made anew by a shell, which leaves it open to all.
    let attributes = if mode == PRIVATE { Attributes { mode, ..attributes } } else { attributes };
    cx.back_up(path, true).await?;
    cx.write(|| cx.root.write(path, attributes, text.as_bytes())).await
}

/// The text of a kubeconfig whose one user has this name and these credentials.
pub fn kubeconfig_text(server: &str, ca: &Certificate, user: &str, login: Value) -> Result<String> {
    let mut document = kubeconfig::document(&Cluster::default(), server, ca, login);
    document["users"][0]["name"] = user.into();
    document["contexts"][0]["context"]["user"] = user.into();
    yaml::write(&document)
}

/// Issues one credential. The pod that reads it is restarted afterwards, for the file is then newer than it.
#[derive(Debug)]
pub struct Issue {
    pub credential: Credential,
    pub signer: KeyPair,
}

#[async_trait]
impl Treatment for Issue {
    fn summary(&self) -> String {
        format!("reissue it from the CA {}", self.signer.cert.common_name)
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Credential { place, holder, .. } = &self.credential;
        let ca = authority(&self.signer)?;
        let pair = blocking(|| match holder {
            Holder::Client { user, group } => ca.client(user, *group),
            Holder::Server { common_name, names } => {
                // A certificate that has only lost its key still tells the operator's own names.
                let old = place.certificate(&cx.root).filter(|old| old.is_issued_by(&self.signer.cert));
                let mut names = [names.as_slice(), old.as_ref().map_or(&[], Certificate::names)].concat();
                names.sort();
                names.dedup();
                ca.server(common_name, names)
            }
        })?;
        match place {
            Place::Files { cert, key } => {
                replace(cx, key, PRIVATE, pair.key.expose()).await?;
                replace(cx, cert, PUBLIC, pair.cert.pem()).await
            }
            Place::Kubeconfig { path, server } => {
                let old = Kubeconfig::read(&cx.root, path);
                let server = old.as_ref().and_then(Kubeconfig::server).unwrap_or(server);
                let text =
                    kubeconfig_text(server, &self.signer.cert, &pair.cert.common_name, kubeconfig::by_pair(&pair))?;
                replace(cx, path, PRIVATE, &text).await
            }
        }
    }
}
