//! The pair that signs service accounts' tokens. No CA has issued it, so only its public half can be made again.

use std::path::PathBuf;

use async_trait::async_trait;

use super::issue::{PRIVATE, replace};
use crate::compat::kubeadm::paths::pki;
use crate::compat::kubeadm::pod::Pod;
use crate::component::check::{Cure, Finding, Layer, Treatment};
use crate::component::control_plane::pods::API_SERVER;
use crate::component::pki::inventory;
use crate::engine::context::Context;
use crate::error::Result;
use crate::secret::Secret;
use crate::sys::root::Root;
use crate::x509;

const NEW_PAIR: &str = "copy sa.key and sa.pub from another master, or from a backup. If you have neither, remove \
    both files and run kubeadm init phase certs sa; every pod must then be restarted to get a new token";

/// What is wrong with the pair, if the API server is told to use kubeadm's.
pub fn finding(root: &Root) -> Option<Finding> {
    let public = match Pod::read(root, API_SERVER) {
        Some(pod) => pod.flags.value("service-account-key-file").map_or(pki("sa.pub"), PathBuf::from),
        None => pki("sa.pub"),
    };
    if !public.ends_with("sa.pub") {
        return None;
    }
    let private = public.with_extension("key");
    let fault = |path: &PathBuf| {
        Finding::fault_at(Layer::Credentials, path, if root.exists(path) { "is damaged" } else { "is missing" })
    };
    let Ok(key) = x509::check_key(&Secret::new(inventory::text(root, &private))) else {
        return Some(fault(&private).fix(NEW_PAIR));
    };
    // It may hold several keys, or a certificate.
    let blocks = pem::parse_many(inventory::text(root, &public)).unwrap_or_default();
    let derived = key.public_key_pem();
    if blocks.is_empty() {
        return Some(fault(&public).cure(Cure::treat(Derive { path: public.clone(), pem: derived })));
    }
    let own = pem::parse(&derived).ok()?;
    if blocks.iter().any(|block| block.tag() != own.tag() || block.contents() == own.contents()) {
        return None;
    }
    // Other masters may sign with the keys that are there.
    let cure = Cure::treat(Derive { path: public.clone(), pem: pem::encode_many(&blocks) + &derived });
    let problem =
        "does not contain the public key of sa.key, so this master rejects the service account tokens that it issues";
    Some(Finding::fault_at(Layer::Credentials, &public, problem).cure(cure))
}

#[derive(Debug)]
struct Derive {
    path: PathBuf,
    pem: String,
}

#[async_trait]
impl Treatment for Derive {
    fn summary(&self) -> String {
        "regenerate it from sa.key".into()
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        replace(cx, &self.path, PRIVATE, &self.pem).await
    }
}
