//! Fresh keys, and the markers that stand for them in fixtures.
//!
//! A marker is `@NAME@` for the text itself, `@NAME:json@` for it inside a JSON string, and `@NAME:base64@`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tempfile::TempDir;

use super::nodeboot;
use super::tree::Tree;
use crate::support::cluster::Cluster;
use crate::support::input::base64;
use crate::support::pki::Identity;

/// Shared, because RSA keys take a while to make.
pub static KEYS: LazyLock<Keys> = LazyLock::new(Keys::generate);

/// Makes the cluster whose keys are named `init/FILE`.
/// The range is release 1's, whose first address the API server's certificate must have.
const INIT: &str =
    "config init --kubernetes-version 1.34.3 --master lab-master-0=10.240.255.5 --set network.serviceCidr=10.0.0.0/16";

pub struct Keys {
    /// The cluster of aks-engine's inputs. Its CA also issues the certificates of kube-env.
    pub cluster: Cluster,
    /// The directory that `config init` of the binary under test has made.
    pub new_cluster: Tree,
    /// Each key, certificate and random secret, by name.
    texts: BTreeMap<String, String>,
}

impl Keys {
    fn generate() -> Self {
        let cluster = Cluster::new(1);
        let mut texts = BTreeMap::new();
        let mut add = |name: &str, identity: Identity| {
            texts.insert(format!("{name}.crt"), identity.certificate);
            texts.insert(format!("{name}.key"), identity.key);
        };
        for name in ["ca", "apiserver", "client", "kubeconfig", "etcdserver", "etcdclient", "etcdpeer0"] {
            add(name, cluster.pki[name].clone());
        }
        add("gce/master", cluster.pki.server("lab-master-0"));
        add("gce/kubelet", cluster.pki.client("kubelet"));
        add("gce/kubecfg", cluster.pki.client("kubecfg"));
        texts.insert("client-secret".into(), cluster.client_secret.clone());
        texts.insert("encryption-key".into(), cluster.encryption_key.clone());

        let scratch = TempDir::new().unwrap();
        nodeboot(&scratch, INIT).exits(0);
        let new_cluster = Tree::read(&scratch.path().join("cluster"));
        for (path, file) in &new_cluster.files {
            let name = path.rsplit('/').next().unwrap();
            if name.ends_with(".crt") || name.ends_with(".key") || name == "bootstrap-token" {
                texts.insert(format!("init/{name}"), file.text().to_owned());
            }
        }
        // A bootstrap token is also written as its two halves.
        let token = texts.remove("init/bootstrap-token").unwrap();
        let (id, secret) = token.trim().split_once('.').unwrap();
        texts.insert("init/token-id".into(), id.into());
        texts.insert("init/token-secret".into(), secret.into());
        Self { cluster, new_cluster, texts }
    }

    /// Each marker, with the text that it stands for.
    fn markers(&self) -> Vec<(String, String)> {
        let mut markers = Vec::new();
        for (name, text) in &self.texts {
            markers.push((format!("@{name}:base64@"), base64(text)));
            markers.push((format!("@{name}@"), text.trim().to_owned()));
            markers.push((format!("@{name}:json@"), text.trim().replace('\n', "\\n")));
        }
        markers
    }

    /// Replaces markers by keys.
    pub fn fill(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (marker, key) in self.markers() {
            text = text.replace(&marker, &key);
        }
        text
    }

    /// Replaces keys by markers.
    pub fn mark(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (marker, key) in self.markers() {
            text = text.replace(&key, &marker);
        }
        text
    }
}

/// Keeps out of the repository any key or certificate that has no marker, whether as PEM or as PEM in base64.
#[track_caller]
pub fn assert_none_in(place: &str, text: &str) {
    for sign in ["-----BEGIN", "LS0tLS1CRUdJTi"] {
        assert!(!text.contains(sign), "{place} holds a key or certificate that has no marker");
    }
}
