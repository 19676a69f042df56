//! The certificate and kubeconfig that a kubelet makes for itself when it joins.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use async_trait::async_trait;

use super::unit::KUBELET;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::secret::Secret;
use crate::spec::Spec;
use crate::spec::kubeconfig;
use crate::spec::kubeconfig::Endpoint;
use crate::spec::node::Node;
use crate::spec::paths::{BOOTSTRAP_KUBECONFIG, KUBELET_KUBECONFIG, KUBELET_OWN_PAIR};
use crate::sys::root::Root;
use crate::x509::KeyPair;
use crate::x509::{Certificate, KeyError};

/// The directory in which the kubelet keeps each certificate that it has been given, beside a link to the last.
pub const OWN_PAIRS: &str = "/var/lib/kubelet/pki";

/// The group of every kubelet.
pub const NODES_GROUP: &str = "system:nodes";

/// The user that the kubelet of `node` logs in as.
pub fn user_name(node: &str) -> String {
    format!("system:node:{node}")
}

/// The name under which the kubelet would keep a certificate that it got now.
pub fn new_pair_path() -> PathBuf {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['T', ':'], "-");
    Path::new(OWN_PAIRS).join(format!("kubelet-client-{}.pem", now.trim_end_matches('Z')))
}

/// Has the kubelet's link lead to a file beside it.
pub fn link_pair(root: &Root, dated: &Path) -> Result<()> {
    root.symlink(KUBELET_OWN_PAIR.as_ref(), dated.file_name().unwrap_or_default().as_ref())
}

/// Whether the kubelet makes its certificate and kubeconfig in the places that nodeboot knows.
pub fn makes_own_login(spec: &Spec) -> bool {
    let is_ours = |flag, path| spec.kubelet.flags.value(flag) == Some(path) && spec.file(path).is_none();
    spec.asks_for_certificate()
        && is_ours("bootstrap-kubeconfig", BOOTSTRAP_KUBECONFIG)
        && is_ours("kubeconfig", KUBELET_KUBECONFIG)
        && spec.kubelet.flags.value("cert-dir").is_none_or(|directory| Path::new(directory) == Path::new(OWN_PAIRS))
}

/// The newest certificate of this node that the kubelet has kept beside its link, and that still holds.
pub fn earlier_pair(root: &Root, node: &Node) -> Option<PathBuf> {
    root.list(OWN_PAIRS).into_iter().rfind(|path| {
        let is_dated = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("kubelet-client-2"));
        let pair = root.text(path).filter(|_| is_dated).and_then(|text| KeyPair::in_bundle(&text));
        pair.is_some_and(|pair| pair.cert.node_name() == Some(&node.name) && pair.cert.is_issued_by(&node.ca))
    })
}

/// Why the kubelet cannot use the certificate that it has asked for.
#[derive(Debug, PartialEq)]
pub enum PairTrouble {
    Missing,
    Torn,
    Key(KeyError),
    Expired(SystemTime),
}

impl PairTrouble {
    /// The trouble on this machine, if there is any.
    pub fn of(root: &Root) -> Option<Self> {
        let Some(text) = root.text(KUBELET_OWN_PAIR) else { return Some(Self::Missing) };
        let Some(certificate) = Certificate::all_in(&text).into_iter().next() else { return Some(Self::Torn) };
        if let Err(error) = certificate.check_key(&Secret::new(text)) {
            return Some(Self::Key(error));
        }
        certificate.has_expired().then_some(Self::Expired(certificate.not_after))
    }
}

impl fmt::Display for PairTrouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("is missing"),
            Self::Torn => f.write_str("is truncated or corrupt"),
            Self::Key(error) => write!(f, "cannot be used: {error}"),
            Self::Expired(end) => write!(f, "expired at {}", humantime::format_rfc3339_seconds(*end)),
        }
    }
}

/// The removal of a login that does not fit the config. The kubelet then makes it anew.
///
/// A kubelet keeps to its own login until the certificate expires, whatever its bootstrap kubeconfig has come to say.
pub struct KubeletLogin {
    pub node: String,
    pub server: String,
    /// The cluster's CA, which may be a bundle.
    pub ca: Certificate,
}

/// What is wrong with a login.
enum Stale {
    /// The certificate is that of the node with this name, as a captured image or a kept disk brings it.
    OtherNode(String),
    /// The same, but it is another cluster's.
    OtherCluster,
    /// The certificate or its key is damaged, and the kubelet would exit on it.
    Torn,
    /// The certificate is good, and the way to the API server has changed.
    Endpoint,
}

impl Stale {
    fn summary(&self) -> String {
        match self {
            Self::OtherNode(name) => format!("remove the certificate of node {name}"),
            Self::OtherCluster => "remove the certificate of another cluster".into(),
            Self::Torn => "remove the certificate, which is damaged".into(),
            Self::Endpoint => "remove the kubeconfig, whose server or CA does not match the config".into(),
        }
    }

    /// The files to remove. The certificate goes first: without it the kubelet makes no use of the kubeconfig.
    fn files(&self) -> &'static [&'static str] {
        match self {
            Self::OtherNode(_) | Self::OtherCluster | Self::Torn => &[KUBELET_OWN_PAIR, KUBELET_KUBECONFIG],
            Self::Endpoint => &[KUBELET_KUBECONFIG],
        }
    }
}

impl KubeletLogin {
    fn stale(&self, root: &Root) -> Option<Stale> {
        let our_cas = Certificate::all_in(self.ca.pem());
        let endpoint = root.text(KUBELET_KUBECONFIG).and_then(|text| kubeconfig::endpoint_in(&text));
        let held = root.text(KUBELET_OWN_PAIR).and_then(|pair| Certificate::all_in(&pair).into_iter().next());
        if let Some(held) = held {
            if let Some(name) = held.node_name()
                && name != self.node
            {
                return Some(Stale::OtherNode(name.into()));
            }
            // A cluster may sign its nodes with a CA of its own, so the issuer alone proves nothing.
            let is_ours = |ca: &Certificate| our_cas.iter().any(|own| own.has_key_of(ca));
            let trusts_our_ca = endpoint.as_ref().is_some_and(|endpoint| endpoint.authorities.iter().any(is_ours));
            if !held.is_issued_by(&self.ca) && !trusts_our_ca {
                return Some(Stale::OtherCluster);
            }
        }
        if matches!(PairTrouble::of(root), Some(PairTrouble::Torn | PairTrouble::Key(_))) {
            return Some(Stale::Torn);
        }
        let Endpoint { server, authorities } = endpoint?;
        let has_our_cas = authorities.iter().map(Certificate::der).eq(our_cas.iter().map(Certificate::der));
        if server == self.server && has_our_cas { None } else { Some(Stale::Endpoint) }
    }
}

#[async_trait]
impl Resource for KubeletLogin {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(match self.stale(&cx.root) {
            Some(stale) => Status::differs(ChangeKind::Remove, stale.summary()),
            None => Status::Current,
        })
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Some(stale) = self.stale(&cx.root) else { return Ok(()) };
        cx.system.systemd.stop(KUBELET).await.map_err(Error::permanent)?;
        for file in stale.files().iter().map(Path::new) {
            cx.back_up(file, true).await?;
            cx.root.remove(file)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine as _;
    use base64::prelude::BASE64_STANDARD;
    use rcgen::DnType;
    use serde_json::json;

    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::x509::{KeyPair, testing};

    const SERVER: &str = "https://api.test:443";

    /// A machine whose kubelet has joined as `node`, with a certificate by `signer`.
    fn joined(node: &str, signer: &KeyPair, server: &str, trusted: &KeyPair) -> Fixture {
        let mut params = testing::params(&[]);
        params.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
        let authority = BASE64_STANDARD.encode(trusted.cert.pem());
        let kubeconfig =
            json!({"clusters": [{"cluster": {"server": server, "certificate-authority-data": authority}}]});
        let machine = Fixture::new();
        let pair = testing::issue(Some(signer), params);
        machine.write(KUBELET_OWN_PAIR, format!("{}{}", pair.cert.pem(), pair.key.expose()));
        machine.write(KUBELET_KUBECONFIG, kubeconfig.to_string());
        machine
    }

    /// The files that are left once the step has run for `agent-0` of the cluster with this CA.
    async fn kept(machine: &Fixture, ca: &KeyPair) -> Vec<&'static str> {
        let login = KubeletLogin { node: "agent-0".into(), server: SERVER.into(), ca: ca.cert.clone() };
        machine.converge(&login).await.unwrap();
        [KUBELET_OWN_PAIR, KUBELET_KUBECONFIG].into_iter().filter(|file| machine.cx.root.exists(file)).collect()
    }

    #[tokio::test]
    async fn a_login_that_fits_is_kept_and_the_kubelet_runs_on() {
        let ca = testing::authority("ours");
        let machine = joined("agent-0", &ca, SERVER, &ca);
        assert_eq!(kept(&machine, &ca).await, [KUBELET_OWN_PAIR, KUBELET_KUBECONFIG]);
        assert!(machine.systemd.calls().is_empty());
    }

    #[tokio::test]
    async fn another_nodes_login_is_backed_up_and_removed_under_a_stopped_kubelet() {
        let ca = testing::authority("ours");
        let machine = joined("builder", &ca, SERVER, &ca);
        assert!(kept(&machine, &ca).await.is_empty());
        assert_eq!(machine.systemd.calls(), [format!("stop {KUBELET}")]);
        let stored = machine.cx.root.files_below(crate::sys::store::state::DIRECTORY.as_ref());
        assert!(stored.iter().any(|backup| backup.ends_with(&KUBELET_OWN_PAIR[1..])), "{stored:?}");
    }

    #[tokio::test]
    async fn another_clusters_login_is_removed() {
        let theirs = testing::authority("theirs");
        let machine = joined("agent-0", &theirs, SERVER, &theirs);
        assert!(kept(&machine, &testing::authority("ours")).await.is_empty());
    }

    #[tokio::test]
    async fn a_certificate_by_the_clusters_separate_signer_is_kept() {
        let ca = testing::authority("ours");
        let machine = joined("agent-0", &testing::authority("node signer"), SERVER, &ca);
        assert_eq!(kept(&machine, &ca).await, [KUBELET_OWN_PAIR, KUBELET_KUBECONFIG]);
    }

    #[tokio::test]
    async fn a_changed_server_or_bundle_costs_only_the_kubeconfig() {
        let ca = testing::authority("ours");
        assert_eq!(kept(&joined("agent-0", &ca, "https://old.test:443", &ca), &ca).await, [KUBELET_OWN_PAIR]);
        assert_eq!(kept(&joined("agent-0", &ca, SERVER, &testing::authority("old")), &ca).await, [KUBELET_OWN_PAIR]);
    }
}
