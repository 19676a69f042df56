//! The cluster that the node belongs to: its version, address, keys and control plane.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalars::{Pairs, Version, is_default};
use crate::secret::{Address, Secret};
use crate::x509::{Certificate, KeyPair};

/// The version of Kubernetes, and its images.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Kubernetes {
    /// The version of Kubernetes, such as `1.34.3`.
    pub version: Option<Version>,
    /// Whose images to use. By default Microsoft's with `azure`, and otherwise upstream's. It needs built-in manifests.
    pub image_base: Option<ImageBase>,
    /// A repository that holds every image under the last part of its name. It needs built-in manifests.
    pub image_repository: Option<String>,
    /// Whole image names by component. `nodeboot components` lists the components. It needs built-in manifests.
    pub images: Pairs,
    /// Feature gates for every component. A component's own `feature-gates` flag wins.
    pub feature_gates: BTreeMap<String, bool>,
    /// Turns off the version skew guard, so that a master in service may go back a minor version or skip one.
    pub allow_any_version: bool,
    /// Imports the images in `artifacts.kubernetes`, which must then be a server tarball.
    pub saved_images: bool,
}

impl Kubernetes {
    /// Whether the version is known, and is older than this minor of Kubernetes 1.
    pub fn is_before(&self, minor: u32) -> bool {
        self.version.as_ref().is_some_and(|version| !version.is_at_least(1, minor))
    }

    /// The value of `--feature-gates` for a component with these flags, if ours change it. Its own gates win.
    pub fn gates_over(&self, flags: &Pairs) -> Option<String> {
        let common =
            self.feature_gates.iter().map(|(name, is_on)| (name.as_str(), if *is_on { "true" } else { "false" }));
        let own = flags.value("feature-gates").unwrap_or_default().split(',').filter_map(|gate| gate.split_once('='));
        (!self.feature_gates.is_empty()).then(|| common.chain(own).collect::<Pairs>().joined())
    }
}

/// Whose builds of Kubernetes to use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ImageBase {
    Upstream,
    Microsoft,
}

/// The cluster that the node belongs to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cluster {
    /// The cluster's name. By default it is `kubernetes`.
    pub name: String,
    /// The API server's URL. A master with built-in manifests talks to its own API server instead.
    pub server: Option<Address>,
    /// The API server's URL in the admin's kubeconfig, if it differs from `server`.
    pub admin_server: Option<Address>,
    /// Further DNS names and addresses (SANs) for the API server's certificate. `config update` issues it for them.
    #[serde(skip_serializing_if = "is_default")]
    pub api_server_names: Vec<String>,
    /// The certificate of the cluster's CA.
    pub ca: Option<Certificate>,
    /// Has masters publish what `nodeboot join` needs, for anybody to read. By default false; `config init` sets it. It
    /// needs built-in manifests.
    #[serde(skip_serializing_if = "is_default")]
    pub discovery: bool,
    /// Who signs the kubelets' serving certificates. By default `selfSigned`, but an agent follows its cluster; `config
    /// init` writes `verified`. It needs built-in manifests.
    pub kubelet_certificates: Option<KubeletCertificates>,
    /// A lasting token for TLS bootstrapping. Masters publish it, and agents ask for their certificates with it. It
    /// needs built-in manifests.
    pub bootstrap_token: Option<Secret>,
    /// All masters, in the same order on each of them. With none, this master is alone. It needs built-in manifests.
    pub masters: Vec<Master>,
    /// The client URL of an etcd that runs elsewhere.
    pub external_etcd: Option<Address>,
    /// Static tokens. A master accepts them all, and a component with no certificate logs in with its own. It needs
    /// built-in manifests.
    pub tokens: Vec<StaticToken>,
}

impl Cluster {
    /// The cluster's name, or the default one.
    pub fn name(&self) -> &str {
        if self.name.is_empty() { "kubernetes" } else { &self.name }
    }

    /// The user's name in the admin's kubeconfig.
    pub fn admin_login(&self) -> String {
        format!("{}-admin", self.name())
    }

    /// The static token with which a program logs in, if it has one.
    pub fn token_of(&self, client: Client) -> Option<&Secret> {
        self.tokens.iter().find(|entry| entry.used_by == Some(client)).map(|entry| &entry.token)
    }

    /// The bootstrap token's public id and its secret.
    pub fn token_parts(&self) -> Option<(&str, &str)> {
        token_parts(self.bootstrap_token.as_ref()?)
    }
}

/// A bootstrap token's public id and its secret, if it has the right form.
pub fn token_parts(token: &Secret) -> Option<(&str, &str)> {
    let is_part =
        |part: &str, length| part.len() == length && part.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9'));
    let (id, secret) = token.expose().split_once('.')?;
    (is_part(id, 6) && is_part(secret, 16)).then_some((id, secret))
}

/// Who signs the kubelets' serving certificates.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum KubeletCertificates {
    /// Each node signs its own.
    SelfSigned,
    /// The kubelet asks the cluster for one, and the masters approve it.
    Signed,
    /// The same, and the API server talks to no kubelet without one.
    Verified,
}

/// One of the cluster's masters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Master {
    /// The master's name.
    pub name: String,
    /// The master's address.
    pub ip: IpAddr,
}

/// The node's certificates and keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pki {
    /// The private key of the cluster's CA, in PEM.
    pub ca_key: Option<Secret>,
    /// The kubelet's client certificate. An agent with a bootstrap token needs none.
    pub client: Option<KeyPair>,
    /// The API server's serving certificate. Agents of aks-engine's 2019 generation hold it without its key.
    pub api_server_cert: Option<Certificate>,
    /// The private key of the API server's serving certificate.
    pub api_server_key: Option<Secret>,
    /// The client certificate that the API server shows to kubelets. It needs built-in manifests.
    pub api_server_client: Option<KeyPair>,
    /// The controller manager's client certificate. It needs built-in manifests.
    pub controller_manager: Option<KeyPair>,
    /// The scheduler's client certificate. It needs built-in manifests.
    pub scheduler: Option<KeyPair>,
    /// The client certificate in the admin's kubeconfig.
    pub admin: Option<KeyPair>,
    /// The key that signs service account tokens. It must be the same on every master. It needs built-in manifests.
    pub service_account_key: Option<Secret>,
    /// The certificate of etcd's CA. Without it etcd trusts the cluster's CA, and so admits every kubelet's
    /// certificate.
    pub etcd_ca: Option<Certificate>,
    /// The private key of etcd's CA, with which a master can renew etcd's certificates.
    pub etcd_ca_key: Option<Secret>,
    /// The certificate that etcd shows to clients.
    pub etcd_server: Option<KeyPair>,
    /// The client certificate with which the API server and nodeboot reach etcd.
    pub etcd_client: Option<KeyPair>,
    /// The certificate that this etcd member shows to the other members.
    pub etcd_peer: Option<KeyPair>,
    /// Has the masters share front-proxy certificates through etcd. With built-in manifests they always do.
    pub front_proxy: bool,
    /// The key that encrypts Secrets in etcd: 32 bytes, in base64.
    pub encryption_key: Option<Secret>,
}

impl Pki {
    /// The file stem of the CA that etcd trusts.
    pub fn etcd_ca_name(&self) -> &'static str {
        if self.etcd_ca.is_some() { "etcd-ca" } else { "ca" }
    }
}

/// Settings of the control plane's static pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ControlPlane {
    /// Changes to kube-apiserver's pod.
    pub api_server: Overrides,
    /// Changes to kube-controller-manager's pod.
    pub controller_manager: Overrides,
    /// Changes to kube-scheduler's pod.
    pub scheduler: Overrides,
    /// Changes to cloud-controller-manager's pod.
    pub cloud_controller_manager: Overrides,
    /// A whole audit policy. The built-in one logs metadata, and the requests that change RBAC. It needs built-in
    /// manifests.
    pub audit_policy: Option<String>,
    /// Lets users log in to the API server with Azure AD. It needs built-in manifests.
    pub azure_ad: Option<AzureAd>,
}

impl ControlPlane {
    /// Each static pod's name, its field here, and its overrides.
    pub fn pods(&self) -> [(&'static str, &'static str, &Overrides); 4] {
        [
            ("kube-apiserver", "apiServer", &self.api_server),
            ("kube-controller-manager", "controllerManager", &self.controller_manager),
            ("kube-scheduler", "scheduler", &self.scheduler),
            ("cloud-controller-manager", "cloudControllerManager", &self.cloud_controller_manager),
        ]
    }
}

/// Changes to one static pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Overrides {
    /// Flags that are laid over the component's own, without the leading dashes.
    pub flags: Pairs,
    /// Further hostPath volumes that the pod may read, beside the files that its flags name. It needs built-in
    /// manifests.
    pub mounts: Vec<PathBuf>,
}

/// Log-in to the API server with Azure AD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AzureAd {
    /// The tenant whose users may log in.
    pub tenant_id: String,
    /// The ID of the application that stands for the API server.
    pub server_app_id: String,
    /// A group whose members become cluster admins.
    pub admin_group_id: Option<String>,
}

/// An entry of the API server's token file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct StaticToken {
    /// The user that the token logs in as.
    pub user: String,
    /// The token itself.
    pub token: Secret,
    /// The component of this node that logs in with it, if any.
    pub used_by: Option<Client>,
}

/// A program on a node that logs in to the API server.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Client {
    Admin,
    ControllerManager,
    Kubelet,
    KubeProxy,
    Scheduler,
}
