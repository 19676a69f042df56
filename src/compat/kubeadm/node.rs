//! The [`Node`] that kubeadm's files amount to. It is read as well as a damaged node allows.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::kubeconfig::Kubeconfig;
use super::kubelet::{self, CommandLine};
use super::paths::{KUBELET_KUBECONFIG, SUPER_ADMIN_KUBECONFIG, pki};
use super::pod::{CONTROL_PLANE, CONTROLLER_MANAGER, ETCD, Pod};
use crate::component::check::{CheckContext, NotRun};
use crate::component::control_plane::pods::API_SERVER;
use crate::component::kubelet::login::OWN_PAIRS;
use crate::component::network::cni::setup::config_in_use;
use crate::component::pki::inventory;
use crate::error::{Error, Result};
use crate::facts::{self, Facts};
use crate::secret::Secret;
use crate::spec::node::{EtcdLocation, Node, NodeRole};
use crate::spec::{
    Content, Etcd, FileSpec, Manifests, Mode, NetworkPlugin, Owner, Pairs, Role, RuntimeName, Spec, Version, catalogue,
    kubeconfig, paths, yaml,
};
use crate::sys::disk::fstab::{self, Entry};
use crate::sys::root::Root;
use crate::x509::{Certificate, KeyPair};

const API_PORT: &str = "6443";
const LOCAL_ETCD: &str = "https://127.0.0.1:2379";

/// The kubelet's program, whose version is the node's.
pub fn kubelet_program(root: &Root) -> PathBuf {
    CommandLine::read(root).map_or("kubelet".into(), |line| line.program)
}

/// Reads the node. `version` is the kubelet's, if that can be asked.
pub fn read(root: &Root, facts: &Facts, version: Option<Version>) -> Result<Node> {
    let mut spec = Spec { manifests: Manifests::Kubeadm, kubelet: kubelet::settings_of(root), ..Spec::default() };
    let api_server = Pod::read(root, API_SERVER);
    // What a release that we do not know may have changed is not judged, so the newest is the safe guess.
    let newest = || Version::first_in(&format!("1.{}.0", catalogue::MINORS.end()));
    spec.kubernetes.version = version.or_else(|| api_server.as_ref()?.version()).or_else(newest);
    spec.network.plugin = NetworkPlugin::Other;
    spec.network.dns_domain = spec.kubelet.setting("cluster-domain", "clusterDomain");
    read_runtime(root, &mut spec);

    let own = Kubeconfig::read(root, &kubelet_kubeconfig(&spec));
    spec.pki.client = own.as_ref().and_then(|own| own.pair(root));
    spec.cluster.ca = Some(cluster_ca(root, &spec)?);
    let kubelets_server = own.as_ref().and_then(Kubeconfig::server).map(str::to_owned);
    spec.cluster.server = kubelets_server.or_else(|| kube_proxys_server(root)).map(Into::into);
    spec.node.ip = spec.kubelet.flags.value("node-ip").and_then(|list| specific(list.split(',').next()?));
    if is_master(root) {
        read_master(root, api_server.map(|pod| pod.flags).unwrap_or_default(), &mut spec);
    } else if spec.cluster.server.is_none() {
        return Err(beyond_repair(&format!(
            "{KUBELET_KUBECONFIG} is missing or damaged, and no other file has the API server's address"
        )));
    }

    let mut node = Node::resolve(spec, facts)?;
    // The address is no setting of ours that a certificate or the kubelet would have to follow.
    node.spec.node.ip = None;
    if node.spec.kubelet.flags.value("hostname-override").is_none_or(str::is_empty)
        && let Some(name) = registered_name(root, &node.spec)
    {
        node.name = name;
    }
    if config_in_use(root, &node).is_some_and(|config| config.bridge().is_some() && !config.ranges().is_empty()) {
        node.spec.network.plugin = NetworkPlugin::Kubenet;
    }
    if let NodeRole::Master(master) = &mut node.role
        && let EtcdLocation::Local(member) = &mut master.etcd
    {
        member.mount = mount_point_above(root, &member.data_directory);
    }
    Ok(node)
}

fn beyond_repair(cause: &str) -> Error {
    Error::input(cause).remedy(format!("Copy {KUBELET_KUBECONFIG} from another worker, and run `nodeboot repair`."))
}

fn specific(address: &str) -> Option<IpAddr> {
    address.parse().ok().filter(|address: &IpAddr| !address.is_unspecified())
}

/// Any one sign will do, for the others may be what is lost.
fn is_master(root: &Root) -> bool {
    let manifests = CONTROL_PLANE.map(paths::manifest);
    manifests
        .into_iter()
        .chain(["controller-manager", "scheduler"].map(paths::kubeconfig))
        .any(|path| root.exists(path))
}

/// The kubelet's kubeconfig.
pub(super) fn kubelet_kubeconfig(spec: &Spec) -> PathBuf {
    spec.kubelet.flags.value("kubeconfig").unwrap_or(KUBELET_KUBECONFIG).into()
}

/// The file of the cluster's CA.
pub(super) fn ca_path(spec: &Spec) -> PathBuf {
    let in_config = || spec.kubelet.config.get("authentication")?["x509"]["clientCAFile"].as_str();
    spec.kubelet.flags.value("client-ca-file").or_else(in_config).map_or(pki("ca.crt"), PathBuf::from)
}

/// The copies of the cluster's CA that its kubeconfigs hold.
pub(super) fn copies_of_ca(root: &Root, spec: &Spec) -> Vec<Certificate> {
    let others = ["admin", "controller-manager", "scheduler"].map(paths::kubeconfig);
    let files = [kubelet_kubeconfig(spec)].into_iter().chain(others);
    files.filter_map(|path| Kubeconfig::read(root, &path)?.ca(root)).collect()
}

/// The certificate in a file, if that is whole.
pub(super) fn certificate(root: &Root, path: &Path) -> Option<Certificate> {
    inventory::text(root, path).try_into().ok()
}

/// The certificate and key in two files, if they belong together. They may have expired.
pub(super) fn pair(root: &Root, cert: &Path, key: &Path) -> Option<KeyPair> {
    KeyPair::matching(inventory::text(root, cert).as_bytes(), inventory::text(root, key).as_bytes())
}

fn cluster_ca(root: &Root, spec: &Spec) -> Result<Certificate> {
    let path = ca_path(spec);
    let ca = certificate(root, &path).or_else(|| copies_of_ca(root, spec).into_iter().next());
    ca.ok_or_else(|| {
        beyond_repair(&format!(
            "{} is missing or damaged, and no kubeconfig has a copy of the CA certificate",
            path.display()
        ))
    })
}

/// The server in the kubeconfig that the cluster gives to kube-proxy's pod, which is the control plane's endpoint.
fn kube_proxys_server(root: &Root) -> Option<String> {
    root.list("/var/lib/kubelet/pods").iter().find_map(|pod| {
        let text = root.text(pod.join("volumes/kubernetes.io~configmap/kube-proxy/kubeconfig.conf"))?;
        kubeconfig::server_of(&yaml::parse(&text).ok()?).map(str::to_owned)
    })
}

/// The name in the kubelet's certificate, or in the newest that it has kept.
fn registered_name(root: &Root, spec: &Spec) -> Option<String> {
    let kept = || {
        let mut certificates = root.list(OWN_PAIRS).into_iter().rev().filter_map(|path| root.text(path));
        certificates.find_map(|text| Certificate::all_in(&text).first()?.node_name().map(str::to_owned))
    };
    spec.pki.client.as_ref().and_then(|pair| pair.cert.node_name()).map(str::to_owned).or_else(kept)
}

fn read_runtime(root: &Root, spec: &mut Spec) {
    let endpoint = spec.kubelet.setting("container-runtime-endpoint", "containerRuntimeEndpoint").unwrap_or_default();
    if endpoint.contains("crio") {
        spec.runtime.other_unit = Some("crio.service");
    } else if endpoint.contains("docker") || spec.kubelet.flags.contains_key("network-plugin") {
        spec.runtime.name = RuntimeName::Docker;
    } else {
        spec.files.extend(file(root, paths::CONTAINERD_CONFIG.into()));
    }
}

/// A file as the checks take one that the input brings.
fn file(root: &Root, path: PathBuf) -> Option<FileSpec> {
    let content = Content(root.read(&path).ok()??);
    Some(FileSpec { path, mode: Mode(0o600), owner: Owner::default(), content, append: false })
}

fn read_master(root: &Root, flags: Pairs, spec: &mut Spec) {
    spec.role = Role::Master;
    spec.files.extend(CONTROL_PLANE.into_iter().filter_map(|name| file(root, paths::manifest(name))));
    let port = flags.value("secure-port").unwrap_or(API_PORT);
    spec.control_plane.api_server.flags.set_default("secure-port", port);
    spec.node.ip = flags.value("advertise-address").and_then(specific).or(spec.node.ip);
    spec.network.service_cidr = flags.get("service-cluster-ip-range").and_then(|text| text.clone().try_into().ok());
    let pods = Pod::read(root, CONTROLLER_MANAGER).and_then(|mut pod| pod.flags.remove("cluster-cidr"));
    spec.network.pod_cidr = pods.and_then(|text| text.try_into().ok());

    let admins = [paths::ADMIN_KUBECONFIG, SUPER_ADMIN_KUBECONFIG].map(|path| Kubeconfig::read(root, path.as_ref()));
    spec.pki.admin = admins.iter().flatten().find_map(|admin| admin.pair(root));
    let endpoint = admins.iter().flatten().find_map(Kubeconfig::server).map(str::to_owned);
    spec.cluster.admin_server = endpoint.or_else(|| kube_proxys_server(root)).map(Into::into);
    let ca_key = Secret::new(inventory::text(root, &ca_path(spec).with_extension("key")));
    spec.pki.ca_key = Some(ca_key).filter(|key| spec.cluster.ca.as_ref().is_some_and(|ca| ca.check_key(key).is_ok()));

    let named = |flag: &str, usual: &str| flags.value(flag).map_or(pki(usual), PathBuf::from);
    spec.pki.etcd_ca = certificate(root, &named("etcd-cafile", "etcd/ca.crt"));
    let client = pair(
        root,
        &named("etcd-certfile", "apiserver-etcd-client.crt"),
        &named("etcd-keyfile", "apiserver-etcd-client.key"),
    );
    spec.pki.etcd_client =
        client.or_else(|| pair(root, &pki("etcd/healthcheck-client.crt"), &pki("etcd/healthcheck-client.key")));
    match Pod::read(root, ETCD) {
        Some(pod) => {
            let mut etcd = Etcd { version: pod.version(), flags: pod.flags, ..Etcd::default() };
            // A manifest lists only the members that there were when its master joined.
            etcd.cluster_size = etcd.members().len().max(1);
            spec.etcd = Some(etcd);
        }
        None => {
            let first = flags.value("etcd-servers").and_then(|list| list.split(',').next());
            spec.cluster.external_etcd = Some(first.unwrap_or(LOCAL_ETCD).to_owned().into());
        }
    }
}

/// The mount point in fstab that `path` lies on, unless that is the root.
fn mount_point_above(root: &Root, path: &Path) -> Option<PathBuf> {
    let table = root.text(fstab::PATH)?;
    let points = table.lines().filter_map(Entry::parse).map(|entry| entry.path);
    let above = points.filter(|point| point.parent().is_some() && path.starts_with(point));
    above.max_by_key(|point| point.components().count())
}

/// The node that a check is given, if it is one of kubeadm's.
pub(super) fn of(cx: &CheckContext) -> std::result::Result<&Node, NotRun> {
    if !facts::is_kubeadms(&cx.root) {
        return Err(NotRun::DoesNotApply);
    }
    cx.node()
}

#[cfg(test)]
mod tests;
