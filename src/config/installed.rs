//! Lets the certificates, keys and credentials on a node win over older ones in the input.
//!
//! Azure never updates a VM's custom data, so after a rotation the input holds the old set for good.

use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{Content, NodeConfig, Problems, paths, yaml};
use crate::host::root::Root;
use crate::pki::{Certificate, KeyPair};
use crate::secret::Secret;

const OVERRIDE: &str = "pass --replace-pki to install the input's";

/// Another CA wins whatever its date, for replacing it would cut the node off from its cluster.
pub fn keep_certificates(
    config: &mut NodeConfig,
    root: &Root,
    admin_kubeconfig: Option<&Path>,
    problems: &mut Problems,
) {
    let Some(given_ca) = config.cluster.ca.clone() else { return };
    let installed_ca = certificate(root, "ca").filter(|ca| !ca.has_expired());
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
        let login = config.cluster.admin_login();
        set.choose("the admin kubeconfig", given, admin_kubeconfig.and_then(|path| admin(root, path, &login)));
    }

    if !set.broken.is_empty() && set.kept.iter().any(|name| name == "ca") {
        let broken = set.broken.join(", ");
        let message = format!("holds another CA than the input, but no usable {broken}; restore that, or {OVERRIDE}");
        problems.error(paths::CERTS, message);
    } else if !set.kept.is_empty() {
        problems.warn(paths::CERTS, format!("keeping the installed {}; {OVERRIDE}", set.kept.join(", ")));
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

fn admin(root: &Root, kubeconfig: &Path, login: &str) -> Option<KeyPair> {
    let document = yaml::parse(std::str::from_utf8(&read(root, kubeconfig)?).ok()?).ok()?;
    let users = document["users"].as_array()?;
    let user = users.iter().find(|user| user["name"] == login).or(users.first().filter(|_| users.len() == 1))?;
    let field = |name: &str| BASE64_STANDARD.decode(user["user"][name].as_str()?).ok();
    KeyPair::usable(&field("client-certificate-data")?, &field("client-key-data")?)
}

/// Without the key that is in use no Secret can be read again, so no flag overrides this.
pub fn keep_encryption_key(config: &mut NodeConfig, root: &Root, problems: &mut Problems) {
    let Some(file) = config.files.iter_mut().find(|file| file.path == Path::new(paths::ENCRYPTION_CONFIG)) else {
        return;
    };
    let Some(installed) = read(root, &file.path).and_then(|bytes| String::from_utf8(bytes).ok()) else { return };
    let parsed = yaml::parse_lenient::<Value>(&installed).ok();
    let may_be_in_use = installed.contains("providers") && !installed.contains(paths::ENCRYPTION_KEY_PLACEHOLDER);
    let key = Value::from(config.pki.encryption_key.as_ref().map_or("", Secret::expose)).to_string();
    let given = file.text().replace(paths::ENCRYPTION_KEY_PLACEHOLDER, &key);
    if may_be_in_use && installed != given && (parsed.is_none() || parsed != yaml::parse_lenient(&given).ok()) {
        (file.content, file.mode) = (Content(installed.into()), super::Mode(0o600));
        problems.warn(paths::ENCRYPTION_CONFIG, "keeping the installed keys; move the file away to get the input's");
    }
}

/// Operators renew a service principal's secret by editing azure.json. `document` is a config before its overlays.
pub fn keep_cloud_secret(document: &mut Value, root: &Root, problems: &mut Problems) {
    let installed = read(root, paths::AZURE_JSON.as_ref()).and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let installed: Value = installed.unwrap_or_default();
    let pair = |from: &Value, fields: [&str; 2]| fields.map(|name| from[name].as_str().unwrap_or_default().to_owned());
    let kept = pair(&installed, ["aadClientId", "aadClientSecret"]);
    let given = pair(&document["azure"], ["clientId", "clientSecret"]);
    if kept == given || kept.iter().chain(&given).any(String::is_empty) {
        return;
    }
    for (object, fields) in
        [("/azure", ["clientId", "clientSecret"]), ("/runtime/registryLogin", ["username", "password"])]
    {
        if let Some(login) = document.pointer_mut(object).filter(|login| pair(login, fields) == given) {
            fields.iter().zip(&kept).for_each(|(field, value)| login[field] = value.as_str().into());
        }
    }
    problems.warn(paths::AZURE_JSON, format!("holds another secret than the input, which is kept; {OVERRIDE}"));
}
