//! The settings for an agent of a cluster that kubeadm made, from the ConfigMaps that its tokens may read.

use std::net::IpAddr;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::component::control_plane::client::Server;
use crate::error::{Error, Result};
use crate::facts::RESOLVED_UPSTREAM;
use crate::spec::Edition;
use crate::spec::{Cidrs, Version, document, validate, yaml};
use crate::sys::root::Root;

const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";
/// Where kubeadm puts the cluster's CA. nodeboot has a place of its own.
const CA_FILE: &str = "/etc/kubernetes/pki/ca.crt";
/// The kubelet's fields that name a file which the machine must bring.
const FILE_FIELDS: [&str; 4] =
    ["/authentication/x509/clientCAFile", "/resolvConf", "/tlsCertFile", "/tlsPrivateKeyFile"];

/// What kubeadm keeps in the cluster.
pub struct KubeadmConfigs {
    cluster: Value,
    kubelet: Map<String, Value>,
    /// Null if the cluster has no kube-proxy.
    kube_proxy: Value,
}

/// A config for an agent, less the server, the CA and the token.
pub struct AgentSettings {
    pub settings: Value,
    /// What this node will not do as the cluster's configs ask, or cannot do alone.
    pub warnings: Vec<String>,
}

/// Whether a CRI endpoint, as kubeadm or the kubelet takes one, is that of the containerd which nodeboot sets up.
pub fn is_containerd(endpoint: &str) -> bool {
    let path = endpoint.strip_prefix("unix://").unwrap_or(endpoint);
    path.strip_prefix("/var").unwrap_or(path) == "/run/containerd/containerd.sock"
}

/// The YAML under `key` of a ConfigMap. `None` if there is none that this client may read.
async fn read(server: &Server, name: &str, key: &str) -> Result<Option<Value>> {
    let Some(object) = server.find(&format!("{CONFIG_MAPS}/{name}")).await? else { return Ok(None) };
    let Some(text) = object["data"][key].as_str() else { return Ok(None) };
    let document = yaml::parse_lenient(text).map_err(|error| {
        Error::input(format!("the cluster's ConfigMap {name} is {error}"))
            .remedy(format!("Fix it with `kubectl -n kube-system edit configmap {name}`."))
    })?;
    Ok(Some(document))
}

impl KubeadmConfigs {
    /// `None` if kubeadm did not make this cluster.
    pub async fn ask(server: &Server) -> Result<Option<Self>> {
        let Some(cluster) = read(server, "kubeadm-config", "ClusterConfiguration").await? else { return Ok(None) };
        let mut kubelet = read(server, "kubelet-config", "kubelet").await?;
        if kubelet.is_none()
            && let Some(Version { major, minor, .. }) = version(&cluster)
        {
            // That was its name up to 1.23.
            kubelet = read(server, &format!("kubelet-config-{major}.{minor}"), "kubelet").await?;
        }
        let Some(Value::Object(kubelet)) = kubelet else {
            return Err(Error::input("the cluster has no ConfigMap kubelet-config that the token is allowed to read")
                .remedy("Run `kubeadm init phase upload-config kubelet --config FILE` on a master.")
                .transient());
        };
        let kube_proxy = read(server, "kube-proxy", "config.conf").await?.unwrap_or_default();
        Ok(Some(Self { cluster, kubelet, kube_proxy }))
    }

    /// The settings for the machine under `root`. The pod network and kube-proxy are left to the cluster's add-ons.
    pub fn for_agent(self, root: &Root) -> AgentSettings {
        let Self { cluster, mut kubelet, kube_proxy } = self;
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        let networking = &cluster["networking"];
        let services = text(&networking["serviceSubnet"]);
        let mut warnings = control_plane_warnings(&cluster, &kubelet);
        leave_paths_to_the_machine(&mut kubelet, root, &mut warnings);

        // These move to nodeboot's own settings, so that `--set` changes them as on any node.
        let driver = kubelet.shift_remove("cgroupDriver").as_ref().and_then(text);
        let domain = kubelet.shift_remove("clusterDomain").as_ref().and_then(text);
        let dns_ip = dns_service_ip(&kubelet, services.as_deref());
        if dns_ip.is_some() {
            kubelet.shift_remove("clusterDNS");
        }
        kubelet.retain(|name, _| name != "apiVersion" && name != "kind");

        let settings = json!({
            "apiVersion": "nodeboot/v1",
            "defaults": Edition::CURRENT,
            "role": "agent",
            "artifacts": {"requireDigest": true},
            "kubernetes": {
                "version": version(&cluster),
                "imageBase": "upstream",
                "imageRepository": text(&cluster["imageRepository"]),
            },
            "cluster": {"name": text(&cluster["clusterName"]).filter(|name| validate::is_name(name, ""))},
            "network": {
                "plugin": "other",
                "podCidr": text(&networking["podSubnet"]),
                "serviceCidr": services,
                "dnsServiceIp": dns_ip,
                "dnsDomain": domain.or(text(&networking["dnsDomain"])),
            },
            // For the kernel modules that the mode needs.
            "kubeProxy": {"mode": text(&kube_proxy["mode"]).filter(|mode| mode == "ipvs" || mode == "nftables")},
            "runtime": {"cgroupDriver": driver},
            "kubelet": {"config": kubelet},
        });
        // Laying it over nothing takes out the nulls.
        let mut whole = Value::Null;
        document::overlay(&mut whole, settings);
        AgentSettings { settings: whole, warnings }
    }
}

fn version(cluster: &Value) -> Option<Version> {
    cluster["kubernetesVersion"].as_str()?.to_owned().try_into().ok()
}

/// The one address of `clusterDNS`, if it is a Service's and not that of a cache on each node.
fn dns_service_ip(kubelet: &Map<String, Value>, services: Option<&str>) -> Option<IpAddr> {
    let [only] = kubelet.get("clusterDNS")?.as_array()?.as_slice() else { return None };
    let services = Cidrs::try_from(services?.to_owned()).ok()?;
    only.as_str()?.parse().ok().filter(|address| services.contains(*address))
}

/// Takes out the paths that held for the first master, and that nodeboot sets for this machine.
fn leave_paths_to_the_machine(kubelet: &mut Map<String, Value>, root: &Root, warnings: &mut Vec<String>) {
    let endpoint = kubelet.shift_remove("containerRuntimeEndpoint").unwrap_or_default();
    if let Some(other) = endpoint.as_str().filter(|endpoint| !endpoint.is_empty() && !is_containerd(endpoint)) {
        warnings.push(format!("the cluster's kubelets use the runtime at {other}, but this node will use containerd"));
    }
    if kubelet.get("resolvConf").is_some_and(|path| path == RESOLVED_UPSTREAM) && !root.exists(RESOLVED_UPSTREAM) {
        kubelet.shift_remove("resolvConf");
        warnings.push(
            "the cluster's kubelet config refers to systemd-resolved's resolv.conf, which this machine does not \
             have; pods will use this machine's own resolv.conf"
                .into(),
        );
    }
    let x509 = kubelet.get_mut("authentication").and_then(|fields| fields.get_mut("x509")?.as_object_mut());
    if let Some(x509) = x509 {
        x509.retain(|name, path| name != "clientCAFile" || path != CA_FILE);
    }
    let fields = Value::from(kubelet.clone());
    for path in FILE_FIELDS.iter().filter_map(|pointer| fields.pointer(pointer)?.as_str()) {
        if Path::new(path).is_absolute() && !root.exists(path) {
            let fix = "create the file, or add it under `files` in a config passed with --config";
            warnings.push(format!(
                "the cluster's kubelet config refers to {path}, which this machine does not have; {fix}"
            ));
        }
    }
}

/// What the control plane expects of a kubelet, and kubeadm leaves to each node's own config or to an operator.
fn control_plane_warnings(cluster: &Value, kubelet: &Map<String, Value>) -> Vec<String> {
    let mut warnings = Vec::new();
    if argument(&cluster["controllerManager"], "cloud-provider") == Some("external") {
        warnings.push(
            "the cluster uses an external cloud controller manager, which initializes a node only if it has \
             `kubelet.flags.cloud-provider=external`"
                .into(),
        );
    }
    if kubelet.get("serverTLSBootstrap") == Some(&Value::Bool(true)) {
        warnings.push(
            "the kubelet will request its serving certificate with a CSR, which kubeadm does not approve \
             automatically; see `kubectl get csr`"
                .into(),
        );
    } else if argument(&cluster["apiServer"], "kubelet-certificate-authority").is_some() {
        warnings.push(
            "the API server verifies kubelet serving certificates, so `kubectl logs` will fail for this node unless \
             `kubelet.config.serverTLSBootstrap` is true"
                .into(),
        );
    }
    warnings
}

/// The value of one of a program's `extraArgs`, which are a map up to v1beta3 and then a list.
fn argument<'a>(program: &'a Value, name: &str) -> Option<&'a str> {
    match &program["extraArgs"] {
        Value::Array(list) => list.iter().rfind(|entry| entry["name"] == name)?["value"].as_str(),
        map => map[name].as_str(),
    }
}

#[cfg(test)]
mod tests;
