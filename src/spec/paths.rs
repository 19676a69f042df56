//! Where a node keeps things. These are aks-engine's places, which its manifests and tools rely on.

use std::path::{Path, PathBuf};

pub use crate::facts::ACR_PROVIDER;

/// The directory of a node's scripts.
pub const SCRIPTS: &str = "/opt/azure/containers";
/// The directory of certificates and keys.
pub const CERTS: &str = "/etc/kubernetes/certs";
/// The same on a node of kubeadm's.
pub const KUBEADM_PKI: &str = "/etc/kubernetes/pki";
/// The directory of the static pods' manifests.
pub const MANIFESTS: &str = "/etc/kubernetes/manifests";
/// The directory that aks-engine's add-on manager applies.
pub const ADDONS: &str = "/etc/kubernetes/addons";
/// The directory of the systemd units that we write.
pub const UNITS: &str = "/etc/systemd/system";
/// The config of Kubernetes' Azure provider.
pub const AZURE_JSON: &str = "/etc/kubernetes/azure.json";
/// The service principal's certificate.
pub const CLIENT_PFX: &str = "/etc/kubernetes/k8s_auth_certificate.pfx";
/// A custom Azure cloud's endpoints.
pub const CLOUD_ENVIRONMENT: &str = "/etc/kubernetes/azurestackcloud.json";
/// The keys with which the API server encrypts Secrets.
pub const ENCRYPTION_CONFIG: &str = "/etc/kubernetes/encryption-config.yaml";
/// The environment file that holds the kubelet's flags.
pub const KUBELET_DEFAULTS: &str = "/etc/default/kubelet";
/// The kubelet's kubeconfig.
pub const KUBELET_KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";
/// The kubelet's KubeletConfiguration.
pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
/// The kubeconfig with which the kubelet asks for its certificate.
pub const BOOTSTRAP_KUBECONFIG: &str = "/var/lib/kubelet/bootstrap-kubeconfig";
/// The certificate that the kubelet asked for, and its key.
pub const KUBELET_OWN_PAIR: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
/// The kubeconfig of a kube-proxy that runs as a static pod.
pub const KUBE_PROXY_KUBECONFIG: &str = "/var/lib/kube-proxy/kubeconfig";
/// The admin's kubeconfig on a master with built-in manifests.
pub const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
/// containerd's config.
pub const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
/// Docker's config.
pub const DOCKER_CONFIG: &str = "/etc/docker/daemon.json";
/// The script that runs before each start of the kubelet.
pub const KUBELET_SCRIPT: &str = "/opt/azure/containers/kubelet.sh";
/// The directory of the kubelet's credential providers.
pub const CREDENTIAL_PROVIDERS: &str = "/var/lib/kubelet/credential-provider";
/// The file that tells the kubelet when to ask the ACR credential provider.
pub const ACR_PROVIDER_CONFIG: &str = "/var/lib/kubelet/credential-provider-config.yaml";
/// The environment file that holds etcd's flags.
pub const ETCD_DEFAULTS: &str = "/etc/default/etcd";
/// The directory of etcd's data, and the mount point of its disk.
pub const ETCD_DISK: &str = "/var/lib/etcddisk";

/// A marker. While it exists, etcd does not start on an empty disk.
pub const ETCD_HAS_HAD_DATA: &str = "/etc/kubernetes/etcd-has-had-data";
/// What stands for the key in an encryption config.
pub const ENCRYPTION_KEY_PLACEHOLDER: &str = "<etcdEncryptionSecret>";

/// The certificate that has this file stem.
pub fn cert(name: &str) -> PathBuf {
    Path::new(CERTS).join(format!("{name}.crt"))
}

/// The key that has this file stem.
pub fn key(name: &str) -> PathBuf {
    Path::new(CERTS).join(format!("{name}.key"))
}

/// A control plane component's kubeconfig.
pub fn kubeconfig(component: &str) -> PathBuf {
    format!("/etc/kubernetes/{component}.conf").into()
}

/// A static pod's manifest.
pub fn manifest(name: &str) -> PathBuf {
    Path::new(MANIFESTS).join(format!("{name}.yaml"))
}

/// One of the node's scripts.
pub fn script(name: &str) -> PathBuf {
    Path::new(SCRIPTS).join(name)
}

/// A unit file, or a drop-in below its directory.
pub fn unit(name: &str) -> PathBuf {
    Path::new(UNITS).join(name)
}

/// The kubeconfig in a user's home, which is under /home unless `home` says otherwise.
pub fn admin_kubeconfig(user: &str, home: Option<&Path>) -> PathBuf {
    home.map_or_else(|| Path::new("/home").join(user), Path::to_owned).join(".kube/config")
}

/// The link that has a unit start at each boot.
pub fn enabled_link(name: &str) -> PathBuf {
    unit(&format!("multi-user.target.wants/{name}"))
}
