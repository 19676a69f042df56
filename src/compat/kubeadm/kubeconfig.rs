//! One of kubeadm's kubeconfigs, as far as it can be read.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::component::pki::inventory::decoded;
use crate::spec::yaml;
use crate::sys::root::Root;
use crate::x509::{Certificate, KeyPair};

/// The cluster and the user of a kubeconfig's current context.
pub struct Kubeconfig {
    directory: PathBuf,
    cluster: Value,
    user: Value,
}

impl Kubeconfig {
    /// `None` if the file is missing, or has no context that leads to a cluster.
    pub fn read(root: &Root, path: &Path) -> Option<Self> {
        let document: Value = yaml::parse_lenient(&root.text(path)?).ok()?;
        let entry = |list: &str, name: &Value| {
            document[list].as_array()?.iter().find(|entry| name.is_string() && entry["name"] == *name)
        };
        let context = &entry("contexts", &document["current-context"])?["context"];
        Some(Self {
            directory: path.parent()?.into(),
            cluster: entry("clusters", &context["cluster"])?["cluster"].clone(),
            user: entry("users", &context["user"]).map_or(Value::Null, |entry| entry["user"].clone()),
        })
    }

    /// The API server's URL.
    pub fn server(&self) -> Option<&str> {
        self.cluster["server"].as_str().filter(|server| server.starts_with("https://"))
    }

    /// The CA that it trusts, which may be a bundle.
    pub fn ca(&self, root: &Root) -> Option<Certificate> {
        self.pem(root, &self.cluster, "certificate-authority")?.try_into().ok()
    }

    /// The user's certificate and key, even if they have expired.
    pub fn pair(&self, root: &Root) -> Option<KeyPair> {
        // The kubelet keeps both in one file.
        let certificates = Certificate::all_in(&self.pem(root, &self.user, "client-certificate")?);
        let chain: String = certificates.iter().map(Certificate::pem).collect();
        KeyPair::matching(chain.as_bytes(), self.pem(root, &self.user, "client-key")?.as_bytes())
    }

    /// Whether the user logs in by something other than a certificate, which is the operator's own doing.
    pub fn has_other_login(&self) -> bool {
        ["token", "tokenFile", "exec", "auth-provider"].iter().any(|field| !self.user[field].is_null())
    }

    /// The text of a field that stands inline, or in a file that it names.
    fn pem(&self, root: &Root, entry: &Value, field: &str) -> Option<String> {
        match entry[format!("{field}-data")].as_str() {
            Some(inline) => Some(decoded(inline)),
            None => root.text(self.directory.join(entry[field].as_str()?)),
        }
    }
}
