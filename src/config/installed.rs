//! Lets the certificates and keys on a node win over older ones in the input.
//!
//! Azure never updates a VM's custom data, so after a rotation the input holds the old set for good.

use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::{Content, NodeConfig, Problems, paths, yaml};
use crate::host::root::Root;
use crate::pki::{Certificate, KeyPair};
use crate::secret::Secret;

const OVERRIDE: &str = "pass --replace-pki to install the input's";

pub fn prefer(config: &mut NodeConfig, root: &Root, admin_kubeconfig: Option<&Path>, problems: &mut Problems) {
    keep_encryption_key(config, root, problems);
    let Some(given_ca) = config.cluster.ca.clone() else { return };
    let installed_ca = certificate(root, "ca").filter(|ca| !ca.has_expired() && ca.not_before >= given_ca.not_before);
    let rotated_ca = installed_ca.filter(|ca| ca.der() != given_ca.der());
    // A CA that signed nothing here is a leftover in the image, not a rotation.
    let rotated_ca = rotated_ca.filter(|ca| {
        let mut others =
            root.list(paths::CERTS).into_iter().filter_map(|path| Certificate::try_from(root.text(path)?).ok());
        others.any(|cert| cert.der() != ca.der() && cert.is_issued_by(ca))
    });
    let mut set = Set { ca: rotated_ca.clone().unwrap_or(given_ca), kept: Vec::new(), broken: Vec::new() };

    let pki = &mut config.pki;
    if let Some(ca) = rotated_ca {
        if let Some(key) = &mut pki.ca_key {
            match pair(root, "ca") {
                Some(installed) => *key = installed.key,
                None => set.broken.push("ca.key".into()),
            }
        }
        config.cluster.ca = Some(ca);
        set.kept.push("ca".into());
    }
    let peer = config.etcd.as_ref().map_or("etcdpeer0", super::Etcd::peer_name);
    for (name, slot) in [
        ("client", &mut pki.client),
        ("etcdserver", &mut pki.etcd_server),
        ("etcdclient", &mut pki.etcd_client),
        (peer, &mut pki.etcd_peer),
    ] {
        if let Some(given) = slot {
            set.choose(name, given, pair(root, name));
        }
    }
    match (&mut pki.api_server_cert, &mut pki.api_server_key) {
        (Some(cert), Some(key)) => {
            let mut given = KeyPair { cert: cert.clone(), key: key.clone() };
            set.choose("apiserver", &mut given, pair(root, "apiserver"));
            (*cert, *key) = (given.cert, given.key);
        }
        // Nothing on an agent reads it, so a rotation leaves it behind.
        (cert, None) => *cert = cert.take().filter(|cert| cert.is_issued_by(&set.ca) || set.kept.is_empty()),
        _ => {}
    }
    if let Some(given) = &mut pki.admin {
        set.choose("the admin kubeconfig", given, admin_kubeconfig.and_then(|path| admin(root, path)));
    }

    if !set.broken.is_empty() && set.kept.iter().any(|name| name == "ca") {
        let broken = set.broken.join(", ");
        let message = format!("holds a newer CA than the input, but no usable {broken}; restore that, or {OVERRIDE}");
        problems.error(paths::CERTS, message);
    } else if !set.kept.is_empty() {
        problems.warn(paths::CERTS, format!("keeping the newer installed {}; {OVERRIDE}", set.kept.join(", ")));
    }
}

struct Set {
    ca: Certificate,
    kept: Vec<String>,
    broken: Vec<String>,
}

impl Set {
    fn choose(&mut self, name: &str, given: &mut KeyPair, installed: Option<KeyPair>) {
        let given_is_usable = given.cert.is_issued_by(&self.ca) && !given.cert.has_expired();
        match installed.filter(|installed| installed.cert.is_issued_by(&self.ca)) {
            Some(installed) if installed.cert.der() == given.cert.der() => {}
            Some(installed) if !given_is_usable || installed.cert.not_before >= given.cert.not_before => {
                *given = installed;
                self.kept.push(name.into());
            }
            None if !given_is_usable => self.broken.push(name.into()),
            _ => {}
        }
    }
}

fn read(root: &Root, path: &Path) -> Option<Vec<u8>> {
    root.read(path).ok().flatten()
}

fn certificate(root: &Root, name: &str) -> Option<Certificate> {
    String::from_utf8(read(root, &paths::cert(name))?).ok()?.try_into().ok()
}

fn pair(root: &Root, name: &str) -> Option<KeyPair> {
    KeyPair::usable(&read(root, &paths::cert(name))?, &read(root, &paths::key(name))?)
}

fn admin(root: &Root, kubeconfig: &Path) -> Option<KeyPair> {
    let document = yaml::parse(std::str::from_utf8(&read(root, kubeconfig)?).ok()?).ok()?;
    let field = |name: &str| BASE64_STANDARD.decode(document["users"][0]["user"][name].as_str()?).ok();
    KeyPair::usable(&field("client-certificate-data")?, &field("client-key-data")?)
}

/// Without the key that is in use, no Secret in the cluster can be read again.
fn keep_encryption_key(config: &mut NodeConfig, root: &Root, problems: &mut Problems) {
    let Some(file) = config.files.iter_mut().find(|file| file.path == Path::new(paths::ENCRYPTION_CONFIG)) else {
        return;
    };
    let Some(installed) = read(root, &file.path).and_then(|bytes| String::from_utf8(bytes).ok()) else { return };
    let has_key = installed.contains("secret:") && !installed.contains(paths::ENCRYPTION_KEY_PLACEHOLDER);
    let key = serde_json::Value::from(config.pki.encryption_key.as_ref().map_or("", Secret::expose)).to_string();
    let given = file.text().replace(paths::ENCRYPTION_KEY_PLACEHOLDER, &key);
    if has_key && yaml::parse(&installed).is_ok_and(|installed| yaml::parse(&given) != Ok(installed)) {
        (file.content, file.mode) = (Content(installed.into()), super::Mode(0o600));
        problems.warn(paths::ENCRYPTION_CONFIG, format!("keeping the installed keys; {OVERRIDE}"));
    }
}
