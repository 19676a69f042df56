//! The kubelet's certificate and kubeconfig. kubeadm deletes the token once a node has joined, so a kubelet that has
//! lost them, or was off until they expired, cannot ask for new ones.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::authority::CaFile;
use super::issue::{PRIVATE, authority, kubeconfig_text, replace};
use crate::compat::kubeadm::kubeconfig::Kubeconfig;
use crate::compat::kubeadm::node::{kubelet_kubeconfig, pair};
use crate::compat::kubeadm::paths::BOOTSTRAP_KUBECONFIG;
use crate::component::check::{Cure, Finding, Layer, SetAside, Treatment};
use crate::component::control_plane::client::Server;
use crate::component::kubelet::login::{
    NODES_GROUP, OWN_PAIRS, PairTrouble, earlier_pair, link_pair, new_pair_path, user_name,
};
use crate::component::kubelet::unit::KUBELET;
use crate::engine::context::Context;
use crate::error::{Error, Result};
use crate::fetch::http::HttpConfig;
use crate::retry::backoff::Backoff;
use crate::secret::Secret;
use crate::spec::node::Node;
use crate::spec::paths::KUBELET_OWN_PAIR;
use crate::sys::blocking;
use crate::sys::root::Root;
use crate::sys::systemd::{Action, Pace};
use crate::x509::{Certificate, KeyPair};

const NEW_TOKEN: &str =
    "run kubeadm token create on a master, and then nodeboot certs renew --token TOKEN on this node";
/// The wait for the cluster to approve and sign the kubelet's request.
const SIGNING: Backoff = Backoff::STEADY.timeout(Duration::from_secs(300));

/// What keeps the kubelet from logging in, or from serving.
pub fn findings(root: &Root, node: &Node, ca: &CaFile, token: Option<&Secret>) -> Vec<Finding> {
    let has_usual_directory =
        node.spec.kubelet.flags.value("cert-dir").is_none_or(|path| Path::new(path) == Path::new(OWN_PAIRS));
    if !has_usual_directory {
        return Vec::new();
    }
    login(root, node, ca, token).into_iter().chain(serving_pair(root, node)).collect()
}

/// Whether the kubelet can log in with this kubeconfig.
fn is_usable(root: &Root, path: &Path) -> bool {
    Kubeconfig::read(root, path).is_some_and(|config| {
        let has_login = config.has_other_login() || config.pair(root).is_some_and(|pair| !pair.cert.has_expired());
        has_login && config.server().is_some()
    })
}

fn login(root: &Root, node: &Node, ca: &CaFile, token: Option<&Secret>) -> Option<Finding> {
    let kubeconfig = kubelet_kubeconfig(&node.spec);
    let trouble = PairTrouble::of(root);
    let own_pair = Path::new(KUBELET_OWN_PAIR);
    if is_usable(root, &kubeconfig) {
        // The kubelet reads this file even if its kubeconfig has the certificate inline.
        let trouble = trouble.filter(|trouble| matches!(trouble, PairTrouble::Torn | PairTrouble::Key(_)))?;
        let cure = SetAside { files: vec![own_pair.into()], stops: Some(KUBELET) };
        return Some(Finding::fault_at(Layer::Credentials, own_pair, trouble.to_string()).cure(Cure::treat(cure)));
    }
    let names_own_pair = root.text(&kubeconfig).is_some_and(|text| text.contains(KUBELET_OWN_PAIR));
    let fault = match &trouble {
        Some(trouble) if names_own_pair => Finding::fault_at(Layer::Credentials, own_pair, trouble.to_string()),
        _ if !root.exists(&kubeconfig) => Finding::fault_at(Layer::Credentials, &kubeconfig, "is missing"),
        _ => Finding::fault_at(Layer::Credentials, &kubeconfig, "is damaged, or has no valid client certificate"),
    };
    let source = if trouble.is_none() {
        Source::Current
    } else if let Some(kept) = earlier_pair(root, node) {
        Source::Kept(kept)
    } else if let Ok(signer) = ca.signer() {
        Source::Issued(signer)
    } else if let Some(token) = token {
        let bootstrap = node.spec.kubelet.flags.value("bootstrap-kubeconfig").unwrap_or(BOOTSTRAP_KUBECONFIG);
        Source::Requested { token: token.clone(), bootstrap: bootstrap.into() }
    } else if node.is_master() {
        return Some(fault.fix(ca.signer().err()?));
    } else {
        return Some(fault.fix(NEW_TOKEN));
    };
    let server = node.spec.cluster.server.as_deref().unwrap_or(&node.server).to_owned();
    let ca = ca.trusted.clone().unwrap_or(node.ca.clone());
    Some(fault.cure(Cure::treat(LogIn { source, kubeconfig, node: node.name.clone(), server, ca })))
}

/// The pair that the kubelet signs itself. It makes a new one only if both files are gone.
fn serving_pair(root: &Root, node: &Node) -> Option<Finding> {
    let kubelet = &node.spec.kubelet;
    let is_given = kubelet.setting("tls-cert-file", "tlsCertFile").is_some_and(|path| !path.is_empty());
    let [cert, key] = ["kubelet.crt", "kubelet.key"].map(|name| Path::new(OWN_PAIRS).join(name));
    let is_absent = !root.exists(&cert) && !root.exists(&key);
    if is_given || kubelet.asks_for_serving_certificate() || is_absent || pair(root, &cert, &key).is_some() {
        return None;
    }
    let fault =
        Finding::fault_at(Layer::Credentials, &cert, "or its key is lost or damaged, so the kubelet cannot start");
    Some(fault.cure(Cure::treat(SetAside { files: vec![cert, key], stops: Some(KUBELET) })))
}

/// Where the kubelet's certificate is to come from.
#[derive(Debug)]
enum Source {
    /// It is in order, and only the kubeconfig is not.
    Current,
    /// This file, which the kubelet has kept.
    Kept(PathBuf),
    /// This CA.
    Issued(KeyPair),
    /// The cluster, which the kubelet asks with a token in the kubeconfig at `bootstrap`.
    Requested { token: Secret, bootstrap: PathBuf },
}

/// Gives the kubelet a login again. From then on it renews its certificate itself.
#[derive(Debug)]
struct LogIn {
    source: Source,
    kubeconfig: PathBuf,
    node: String,
    server: String,
    ca: Certificate,
}

impl LogIn {
    /// Sets the kubelet's certificate aside, and has it use the one at `dated`.
    async fn link(&self, cx: &Context, dated: &Path) -> Result<()> {
        SetAside { files: vec![KUBELET_OWN_PAIR.into()], stops: None }.apply(cx).await?;
        link_pair(&cx.root, dated)
    }

    async fn issue(&self, cx: &Context, signer: &KeyPair) -> Result<()> {
        let pair = blocking(|| authority(signer)?.client(&user_name(&self.node), Some(NODES_GROUP)))?;
        let dated = new_pair_path();
        replace(cx, &dated, PRIVATE, pair.bundle().expose()).await?;
        self.link(cx, &dated).await
    }

    /// The kubelet writes its kubeconfig itself. The token leaves the node again, however that goes.
    async fn request(&self, cx: &Context, token: &Secret, bootstrap: &Path) -> Result<()> {
        let server = Server::new(&self.server, &HttpConfig { roots: vec![self.ca.clone()], ..HttpConfig::default() })?;
        if !cx.reporter.retry(Backoff::STEADY.attempts(5), || server.accepts_token(Some(token))).await? {
            return Err(Error::input(format!("{} does not accept the token", self.server))
                .remedy("Nothing was changed. Create a new token with `kubeadm token create` on a master."));
        }
        SetAside { files: vec![KUBELET_OWN_PAIR.into()], stops: Some(KUBELET) }.apply(cx).await?;
        cx.back_up(&self.kubeconfig, true).await?;
        let text = kubeconfig_text(&self.server, &self.ca, "bootstrap", json!({"token": token.expose()}))?;
        replace(cx, bootstrap, PRIVATE, &text).await?;
        let _token = Temporary(&cx.root, bootstrap);
        cx.system.systemd.perform(Action::Restart, &[KUBELET], Pace::Slow).await?;
        let is_signed = || async {
            if is_usable(&cx.root, &self.kubeconfig) {
                return Ok(());
            }
            Err(Error::new("the cluster has not signed the kubelet's CSR yet")
                .remedy(
                    "Look for the CSR with `kubectl get csr` on a master. If there is none, `journalctl -u kubelet` \
                     on this node shows why.",
                )
                .transient())
        };
        cx.reporter.retry(SIGNING, is_signed).await
    }
}

/// A file that is removed when this is dropped.
struct Temporary<'a>(&'a Root, &'a Path);

impl Drop for Temporary<'_> {
    fn drop(&mut self) {
        // One that stays is closed to other users, and its token expires.
        let _ = self.0.remove(self.1);
    }
}

#[async_trait]
impl Treatment for LogIn {
    fn summary(&self) -> String {
        let work = match &self.source {
            Source::Current => "rewrite the kubeconfig".into(),
            Source::Kept(path) => format!("switch back to the earlier certificate {}", path.display()),
            Source::Issued(signer) => format!("reissue it from the CA {}", signer.cert.common_name),
            Source::Requested { .. } => "have the kubelet request a new certificate by TLS bootstrapping".into(),
        };
        format!("{work}, and restart {KUBELET}")
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        match &self.source {
            Source::Requested { token, bootstrap } => return self.request(cx, token, bootstrap).await,
            Source::Current => {}
            Source::Kept(path) => self.link(cx, path).await?,
            Source::Issued(signer) => self.issue(cx, signer).await?,
        }
        if !is_usable(&cx.root, &self.kubeconfig) {
            let login = json!({"client-certificate": KUBELET_OWN_PAIR, "client-key": KUBELET_OWN_PAIR});
            replace(
                cx,
                &self.kubeconfig,
                PRIVATE,
                &kubeconfig_text(&self.server, &self.ca, &user_name(&self.node), login)?,
            )
            .await?;
        }
        cx.system.systemd.stop(KUBELET).await
    }
}
