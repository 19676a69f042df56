//! Every certificate on a node, in files of their own and inside kubeconfigs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::component::control_plane::pods::API_SERVER;
use crate::facts;
use crate::spec::manifest;
use crate::spec::{Spec, gce, paths, yaml};
use crate::sys::root::Root;
use crate::x509::Certificate;

const INLINE_FIELDS: [&str; 2] = ["certificate-authority-data", "client-certificate-data"];

/// One certificate, with the file that holds it.
pub struct InstalledCertificate {
    pub path: PathBuf,
    pub certificate: Certificate,
    /// The base64 text that stands for it in a kubeconfig, and for any that are bundled with it.
    pub inline: Option<String>,
}

impl InstalledCertificate {
    fn is_in_home(&self) -> bool {
        self.path.ends_with(".kube/config")
    }

    /// Whether the node's plan, which looks after `planned_paths`, writes its file.
    pub fn is_managed(&self, spec: &Spec, planned_paths: &BTreeSet<PathBuf>) -> bool {
        planned_paths.contains(&self.path)
            || planned_paths.contains(&gce::kept_path(spec, &self.path.to_string_lossy()))
    }

    /// Whether it is a person's own, and not the admin's that the config gives.
    pub fn is_personal(&self, spec: &Spec) -> bool {
        let is_admins = spec.pki.admin.as_ref().is_some_and(|admin| admin.cert.has_key_of(&self.certificate));
        self.is_in_home() && !self.certificate.is_authority && !is_admins
    }

    /// Whether it is the one that the kubelet asks for, and replaces, by itself.
    pub fn is_kubelets_own(&self) -> bool {
        self.path == Path::new(paths::KUBELET_OWN_PAIR)
    }
}

/// The files in the node's directory of certificates and keys.
pub fn pki_files(root: &Root) -> Vec<PathBuf> {
    if !facts::is_kubeadms(root) {
        return root.list(paths::CERTS);
    }
    // kubeadm's `certificatesDir` shows only in the manifests.
    let api_server = root.text(paths::manifest(API_SERVER)).and_then(|text| manifest::container_in(&text));
    let ca =
        api_server.and_then(|container| manifest::flags_of(&container).remove("client-ca-file")).map(PathBuf::from);
    let directory = ca.as_deref().filter(|ca| ca.ends_with("ca.crt")).and_then(Path::parent);
    let directory = directory.unwrap_or(paths::KUBEADM_PKI.as_ref());
    [root.list(directory), root.list(directory.join("etcd"))].concat()
}

/// The files that may hold certificates, keys or tokens.
pub fn credential_files(root: &Root) -> Vec<PathBuf> {
    let mut files = pki_files(root);
    files.extend(root.list(gce::KEPT));
    for path in root.list("/etc/kubernetes") {
        if path.extension().is_some_and(|kind| kind == "conf" || kind == "csv") {
            files.push(path);
        }
    }
    for home in root.list("/home").into_iter().chain(["/root".into()]) {
        files.push(home.join(".kube/config"));
    }
    let others =
        [paths::KUBELET_KUBECONFIG, paths::BOOTSTRAP_KUBECONFIG, paths::KUBELET_OWN_PAIR, paths::KUBE_PROXY_KUBECONFIG];
    files.extend(others.map(PathBuf::from));
    // Not through a link that a user has made.
    files.retain(|path| matches!(root.metadata(path), Ok(Some(file)) if file.is_file()));
    files
}

/// The text of one of those files. It is empty for one that is binary or cannot be read, which holds no PEM for us.
pub fn text(root: &Root, path: &Path) -> String {
    let Ok(Some(bytes)) = root.read(path) else { return String::new() };
    String::from_utf8(bytes).unwrap_or_default()
}

/// The PEM text behind a kubeconfig's base64. It is empty if that is damaged.
pub fn decoded(inline: &str) -> String {
    let Ok(bytes) = BASE64_STANDARD.decode(inline) else { return String::new() };
    String::from_utf8(bytes).unwrap_or_default()
}

/// The base64 of each certificate field, if `text` is a kubeconfig.
fn inline_texts(text: &str) -> Vec<String> {
    let Ok(document) = yaml::parse_lenient::<Value>(text) else { return Vec::new() };
    let mut texts = Vec::new();
    for list in ["clusters", "users"] {
        let Some(entries) = document[list].as_array() else { continue };
        for fields in entries.iter().flat_map(|entry| [&entry["cluster"], &entry["user"]]) {
            texts.extend(INLINE_FIELDS.iter().filter_map(|name| fields[name].as_str()).map(str::to_owned));
        }
    }
    texts
}

/// Every certificate of this node's cluster that is on the machine. Those of one file come together.
pub fn all(root: &Root) -> Vec<InstalledCertificate> {
    let mut found = Vec::new();
    for path in credential_files(root) {
        let text = text(root, &path);
        let bundles = if text.contains("-----BEGIN") {
            vec![(text, None)]
        } else {
            inline_texts(&text).into_iter().map(|inline| (decoded(&inline), Some(inline))).collect()
        };
        for (bundle, inline) in bundles {
            for certificate in Certificate::all_in(&bundle) {
                found.push(InstalledCertificate { path: path.clone(), certificate, inline: inline.clone() });
            }
        }
    }
    // A user's kubeconfig may also be for other clusters.
    let own_cas = found.iter().filter(|one| !one.is_in_home() && one.certificate.is_authority);
    let own_cas: Vec<_> = own_cas.map(|one| one.certificate.clone()).collect();
    found.retain(|one| !one.is_in_home() || own_cas.iter().any(|ca| one.certificate.is_signed_by(ca)));
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::{TestCa, TestNode, kubeconfig};

    fn names(machine: &TestNode) -> Vec<String> {
        all(&machine.cx.root).into_iter().map(|found| found.certificate.common_name).collect()
    }

    #[test]
    fn certificates_are_found_in_bundles_and_inside_kubeconfigs() {
        let machine = TestNode::unknown();
        let ca = TestCa::new("ca", 100);
        let server = ca.issue("server", 100);
        machine.write(paths::cert("server"), [server.cert.pem(), server.key.expose(), ca.pair.cert.pem()].join("\n"));
        machine.write(paths::cert("damaged"), [0xff, 0xfe]);
        machine.write(paths::KUBELET_KUBECONFIG, kubeconfig(&ca.pair.cert, &ca.issue("kubelet", 100).cert));
        assert_eq!(names(&machine), ["server", "ca", "ca", "kubelet"]);
    }

    #[test]
    fn a_users_kubeconfig_counts_only_for_this_cluster() {
        let machine = TestNode::unknown();
        let ours = TestCa::new("ours", 100);
        let theirs = TestCa::new("theirs", 100);
        machine.write(paths::cert("ca"), ours.pair.cert.pem());
        machine.write("/home/ann/.kube/config", kubeconfig(&ours.pair.cert, &ours.issue("ann", 100).cert));
        machine.write("/home/bob/.kube/config", kubeconfig(&theirs.pair.cert, &theirs.issue("bob", 100).cert));
        assert_eq!(names(&machine), ["ours", "ours", "ann"]);
    }
}
