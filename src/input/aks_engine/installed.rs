//! A node's input, put together again from what the scripts left on it. What is installed wins, for operators edit it.

use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::azure::{PROVIDER_FIELDS, is_blank_azure_json};
use super::etcd::ARGUMENTS;
use super::pki::{PEER_CERTS, PEER_KEYS};
use super::variables::CseVariables;
use crate::input::cloud_config::CloudConfig;
use crate::input::{flags, ovf};
use crate::secret::Secret;
use crate::spec::Edition;
use crate::spec::catalogue::Components;
use crate::spec::{Azure, Content, Etcd, ImageBase, Pairs, Problems, Spec, Version, paths, yaml};
use crate::sys::accounts;
use crate::sys::root::Root;
use crate::x509::{Certificate, KeyPair};

/// What is known of an installed node only by running a program on it.
#[derive(Clone)]
pub struct Found {
    /// The CustomScript command, from the extension's encrypted settings.
    pub command: Option<Secret>,
    /// The installed kubelet's version.
    pub kubernetes: Option<String>,
    /// The installed etcd's version.
    pub etcd: Option<String>,
}

/// Required variables, and their fields in azure.json.
const IDENTITY_FIELDS: [(&str, &str); 6] = [
    ("TENANT_ID", "tenantId"),
    ("SUBSCRIPTION_ID", "subscriptionId"),
    ("RESOURCE_GROUP", "resourceGroup"),
    ("LOCATION", "location"),
    ("SERVICE_PRINCIPAL_CLIENT_ID", "aadClientId"),
    ("SERVICE_PRINCIPAL_CLIENT_SECRET", "aadClientSecret"),
];
const MANAGED_IDENTITY_FIELD: (&str, &str) = ("USE_MANAGED_IDENTITY_EXTENSION", "useManagedIdentityExtension");
/// Variables, and where the admin's kubeconfig has them.
const KUBECONFIG_FIELDS: [(&str, &str); 4] = [
    ("MASTER_FQDN", "/clusters/0/name"),
    ("KUBECONFIG_SERVER", "/clusters/0/cluster/server"),
    ("KUBECONFIG_CERTIFICATE", "/users/0/user/client-certificate-data"),
    ("KUBECONFIG_KEY", "/users/0/user/client-key-data"),
];
/// A file stem, and the variables of its certificate and key. The kubelet's certificate comes only as a file.
const PAIRS: [(&str, Option<&str>, &str); 5] = [
    ("ca", Some("CA_CERTIFICATE"), "CA_PRIVATE_KEY"),
    ("client", None, "KUBELET_PRIVATE_KEY"),
    ("apiserver", Some("APISERVER_PUBLIC_KEY"), "APISERVER_PRIVATE_KEY"),
    ("etcdserver", Some("ETCD_SERVER_CERTIFICATE"), "ETCD_SERVER_PRIVATE_KEY"),
    ("etcdclient", Some("ETCD_CLIENT_CERTIFICATE"), "ETCD_CLIENT_PRIVATE_KEY"),
];

/// Imports an installed node. Its files correct and complete the extension's command, or stand in for it.
pub fn import(
    root: &Root,
    found: &Found,
    mut data: Option<CloudConfig>,
    hostname: &str,
    problems: &mut Problems,
) -> Spec {
    let mut values = Pairs::default();
    if let Some(command) = &found.command
        && let Some(given) = CseVariables::from_command(command.expose(), "the extension's settings", problems)
    {
        values = Pairs(given.values);
    }
    if let Some(data) = &mut data {
        take_installed_files(root, data);
        let azure = read_azure_json(root, &mut values);
        read_key_pairs(root, &mut values);
        correct_versions(found, &mut values);
        if found.command.is_none() {
            infer_admin(root, &mut values);
            infer_software(root, data, &mut values);
            infer_cloud(root, data, &azure, &mut values);
            infer_downloads(&mut values);
        }
    }
    let etcd_flags = etcd_flags(root);
    read_peer_pair(root, etcd_flags.clone().unwrap_or_default(), &mut values);

    let variables = CseVariables { values: values.0, is_exhaustive: false, is_inferred: true };
    let mut spec = super::import(variables, data, hostname, problems);
    if let (Some(etcd), Some(flags)) = (&mut spec.etcd, etcd_flags) {
        etcd.flags = flags;
    }
    // These ran when the node was made.
    spec.runcmd.clear();
    spec.files.retain(|file| file.path != paths::script("cluster-init.yaml"));
    spec.packages.stock_image = false;
    spec
}

/// A file's bytes. One that is unreadable or blank counts as absent, and then the original input stands.
fn file(root: &Root, path: impl AsRef<Path>) -> Option<Vec<u8>> {
    root.read(path.as_ref()).ok().flatten().filter(|bytes| !bytes.trim_ascii().is_empty())
}

/// A certificate and its key in base64, if they are whole and belong together.
fn pair(root: &Root, stem: &str) -> Option<(String, String)> {
    let cert = file(root, paths::cert(stem))?;
    let key = file(root, paths::key(stem))?;
    KeyPair::matching(&cert, &key)?;
    Some((BASE64_STANDARD.encode(cert), BASE64_STANDARD.encode(key)))
}

fn take_installed_files(root: &Root, data: &mut CloudConfig) {
    let is_certificate = |bytes: &[u8]| Certificate::try_from(String::from_utf8_lossy(bytes).into_owned()).is_ok();
    for given in data.files.iter_mut().filter(|given| !given.append && !is_blank_azure_json(given)) {
        let Some(installed) = file(root, &given.path) else { continue };
        if !given.path.starts_with(paths::CERTS) || is_certificate(&installed) {
            given.content = Content(installed);
        }
    }
}

/// Sets the variables that azure.json was made from, and returns its fields. A missing or broken file has none.
fn read_azure_json(root: &Root, values: &mut Pairs) -> Azure {
    let fields = file(root, paths::AZURE_JSON).and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let azure = Azure { provider: fields.unwrap_or_default(), ..Azure::default() };
    let provider_fields = PROVIDER_FIELDS.map(|(name, field, _)| (name, field));
    for (name, field) in IDENTITY_FIELDS.into_iter().chain([MANAGED_IDENTITY_FIELD]).chain(provider_fields) {
        let text = match azure.field(field) {
            Value::Null => continue,
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        // With ADFS, the file does not hold the real tenant.
        if field == "tenantId" && text == "adfs" {
            values.set_default("IDENTITY_SYSTEM", text);
        } else {
            values.insert(name.into(), text);
        }
    }
    if let Some(pfx) = file(root, paths::CLIENT_PFX)
        && let Some(password) = azure.field("aadClientCertPassword").as_str()
    {
        let secret = json!({"data": BASE64_STANDARD.encode(pfx), "password": password});
        values.insert("SERVICE_PRINCIPAL_CLIENT_SECRET".into(), BASE64_STANDARD.encode(secret.to_string()));
        values.insert("AUTHENTICATION_METHOD".into(), "client_certificate".into());
    }
    azure
}

fn read_key_pairs(root: &Root, values: &mut Pairs) {
    for (stem, cert_name, key_name) in PAIRS {
        let Some((cert, key)) = pair(root, stem) else { continue };
        if let Some(name) = cert_name {
            values.insert(name.into(), cert);
        }
        values.insert(key_name.into(), key);
    }
}

/// A given version stays if it only adds a suffix, such as `-azs`, that the program does not report.
fn correct_versions(found: &Found, values: &mut Pairs) {
    for (name, installed) in [("KUBERNETES_VERSION", &found.kubernetes), ("ETCD_VERSION", &found.etcd)] {
        let Some(installed) = installed else { continue };
        if !values.value(name).is_some_and(|given| given.starts_with(installed)) {
            values.insert(name.into(), installed.clone());
        }
    }
}

/// The flags that etcd runs with, if its defaults file has usable ones.
fn etcd_flags(root: &Root) -> Option<Pairs> {
    let text = root.text(paths::ETCD_DEFAULTS)?;
    let line = text.lines().rev().find_map(|line| line.strip_prefix(ARGUMENTS))?;
    flags::read(line).ok().filter(|flags| flags.contains_key("name"))
}

fn read_peer_pair(root: &Root, flags: Pairs, values: &mut Pairs) {
    let member = Etcd { flags, ..Etcd::default() };
    let Some((cert, key)) = pair(root, member.peer_name()) else { return };
    for (name, own) in [(PEER_CERTS, cert), (PEER_KEYS, key)] {
        // Only this master's entry is used, and the list's length.
        let listed = values.value(name).map_or(member.members().len(), |list| list.split(',').count());
        let length = listed.max(1 + member.index().unwrap_or(0));
        values.insert(name.into(), vec![own; length].join(","));
    }
}

// The rest is what only the extension's settings would have said.

fn infer_admin(root: &Root, values: &mut Pairs) {
    let Some(admin) = file(root, ovf::SAVED).and_then(|bytes| ovf::read(&bytes).ok()?.instance.admin) else { return };
    values.set_default("ADMINUSER", &admin);
    let home = accounts::user(root, &admin).map(|user| user.home);
    let Some(bytes) = file(root, paths::admin_kubeconfig(&admin, home.as_deref())) else { return };
    // A master then lacks these variables, and that is reported.
    let Ok(kubeconfig) = yaml::parse_lenient::<Value>(&String::from_utf8_lossy(&bytes)) else { return };
    for (name, pointer) in KUBECONFIG_FIELDS {
        if let Some(value) = kubeconfig.pointer(pointer).and_then(Value::as_str) {
            values.set_default(name, value);
        }
    }
}

fn infer_software(root: &Root, data: &CloudConfig, values: &mut Pairs) {
    if let Some(pem) = file(root, paths::cert("apiserver")) {
        values.set_default("APISERVER_PUBLIC_KEY", BASE64_STANDARD.encode(pem));
    }
    values.set_default("MASTER_NODE", data.file(paths::manifest("kube-apiserver")).is_some());
    values.set_default("ENABLE_AGGREGATED_APIS", root.exists(paths::cert("proxy-ca")));

    // The import reports this file if it is missing.
    let defaults = data.file(paths::KUBELET_DEFAULTS).map(|file| file.text()).unwrap_or_default();
    values.set_default("CONTAINER_RUNTIME", if defaults.contains("containerd.sock") { "containerd" } else { "docker" });
    if let Some(image) = defaults.lines().find_map(|line| line.strip_prefix("KUBELET_IMAGE=")) {
        values.set_default("HYPERKUBE_URL", image);
    }

    let azure_cni = file(root, "/etc/cni/net.d/10-azure.conflist");
    match azure_cni.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok()) {
        Some(list) => {
            values.set_default("NETWORK_PLUGIN", "azure");
            if let Some(mode) = list["plugins"][0]["mode"].as_str() {
                values.set_default("NETWORK_MODE", mode);
            }
            values.set_default("IS_IPV6_DUALSTACK_FEATURE_ENABLED", list["plugins"][0]["ipv6Mode"].is_string());
        }
        None => values.set_default("NETWORK_PLUGIN", "kubenet"),
    }
}

fn infer_cloud(root: &Root, data: &CloudConfig, azure: &Azure, values: &mut Pairs) {
    let script = data.file(paths::script("provision.sh"));
    if script.is_some_and(|script| script.text().contains("TARGET_ENVIRONMENT")) {
        values.set_default("TARGET_ENVIRONMENT", azure.field("cloud").as_str().unwrap_or("AzurePublicCloud"));
    }
    // An agent may have no azure.json, and then has no use for these.
    if !root.exists(paths::AZURE_JSON) || azure.field("tenantId") == "adfs" {
        for (name, _) in IDENTITY_FIELDS {
            values.set_default(name, "unknown");
        }
    }
}

fn infer_downloads(values: &mut Pairs) {
    let Some(text) = values.value("KUBERNETES_VERSION") else { return };
    let Ok(version) = Version::try_from(text.to_owned()) else { return };
    let components = Components::new(&version, ImageBase::Microsoft, false, Edition::First);
    values.set_default("CNI_PLUGINS_URL", components.cni_plugins_url());
    values.set_default("VNET_CNI_PLUGINS_URL", components.azure_cni_url());
    values.set_default("ETCD_DOWNLOAD_URL", "mcr.microsoft.com/oss/etcd-io/");
}
