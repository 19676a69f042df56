//! The certificates that kubeadm gives a master: whom each is for, and where it lies.

use std::path::{Path, PathBuf};

use crate::compat::kubeadm::kubeconfig::Kubeconfig;
use crate::compat::kubeadm::node::{ca_path, certificate};
use crate::compat::kubeadm::paths::{SUPER_ADMIN_KUBECONFIG, pki};
use crate::compat::kubeadm::pod::{CONTROLLER_MANAGER, Pod, SCHEDULER};
use crate::component::control_plane::pods::API_SERVER;
use crate::spec::node::{EtcdMember, Node};
use crate::spec::{Pairs, paths};
use crate::sys::root::Root;
use crate::x509::Certificate;

/// One certificate with its key.
#[derive(Clone, Debug)]
pub struct Credential {
    pub place: Place,
    /// The file of its CA. An etcd that runs elsewhere may have its clients signed by any.
    pub ca: Option<PathBuf>,
    pub holder: Holder,
    /// The cluster, or kubeadm itself, does not work without it.
    pub is_vital: bool,
}

/// Where a credential lies.
#[derive(Clone, Debug)]
pub enum Place {
    Files {
        cert: PathBuf,
        key: PathBuf,
    },
    /// In a kubeconfig, which leads to this server.
    Kubeconfig {
        path: PathBuf,
        server: String,
    },
}

/// Whom a certificate is for.
#[derive(Clone, Debug)]
pub enum Holder {
    Client { user: &'static str, group: Option<&'static str> },
    Server { common_name: String, names: Vec<String> },
}

impl Place {
    /// Its file, or its two.
    pub fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Files { cert, key } => vec![cert.clone(), key.clone()],
            Self::Kubeconfig { path, .. } => vec![path.clone()],
        }
    }

    /// The certificate that is there now, if it is whole.
    pub fn certificate(&self, root: &Root) -> Option<Certificate> {
        match self {
            Self::Files { cert, .. } => certificate(root, cert),
            Self::Kubeconfig { path, .. } => Some(Kubeconfig::read(root, path)?.pair(root)?.cert),
        }
    }
}

/// A pod's flags, unless its manifest is lost. Its files are then where kubeadm puts them by default.
struct Flags(Option<Pairs>);

impl Flags {
    /// The file that `flag` names, if it has kubeadm's name for it. Any other is the operator's own.
    fn file(&self, flag: &str, usual: &str) -> Option<PathBuf> {
        let Some(flags) = &self.0 else { return Some(pki(usual)) };
        flags.value(flag).map(PathBuf::from).filter(|path| path.ends_with(usual))
    }

    fn pair(&self, [cert, key]: [&str; 2], stem: &str) -> Option<Place> {
        Some(Place::Files {
            cert: self.file(cert, &format!("{stem}.crt"))?,
            key: self.file(key, &format!("{stem}.key"))?,
        })
    }
}

/// Those of this node. A worker has none but its kubelet's.
pub fn all(root: &Root, node: &Node) -> Vec<Credential> {
    if !node.is_master() {
        return Vec::new();
    }
    let api = Flags(Pod::read(root, API_SERVER).map(|pod| pod.flags));
    let ca = Some(ca_path(&node.spec));
    let etcd_ca = node.etcd_member().and_then(|member| member.flags.value("trusted-ca-file")).map(PathBuf::from);
    let client = |user, group| Holder::Client { user, group };
    let admins = Some(if node.version.is_at_least(1, 29) { "kubeadm:cluster-admins" } else { "system:masters" });

    let mut all = Vec::new();
    let mut add = |place: Option<Place>, ca: &Option<PathBuf>, holder, is_vital| {
        all.extend(place.map(|place| Credential { place, ca: ca.clone(), holder, is_vital }));
    };
    let server = Holder::Server { common_name: API_SERVER.into(), names: api_server_names(node) };
    add(api_server_place(root), &ca, server, true);
    let place = api.pair(["kubelet-client-certificate", "kubelet-client-key"], "apiserver-kubelet-client");
    add(place, &ca, client("kube-apiserver-kubelet-client", admins), true);
    let place = api.pair(["proxy-client-cert-file", "proxy-client-key-file"], "front-proxy-client");
    add(
        place,
        &api.file("requestheader-client-ca-file", "front-proxy-ca.crt"),
        client("front-proxy-client", None),
        true,
    );
    if api.0.is_some() || etcd_ca.is_some() {
        let place = api.pair(["etcd-certfile", "etcd-keyfile"], "apiserver-etcd-client");
        add(place, &etcd_ca, client("kube-apiserver-etcd-client", None), true);
    }

    if let (Some(member), Some(ca_file)) = (node.etcd_member(), &etcd_ca) {
        let flags = Flags(Some(member.flags.clone()));
        let holder = Holder::Server { common_name: member.name.clone(), names: etcd_names(node, member) };
        add(flags.pair(["cert-file", "key-file"], "server"), &etcd_ca, holder.clone(), true);
        let peers_ca = flags.file("peer-trusted-ca-file", "ca.crt");
        add(flags.pair(["peer-cert-file", "peer-key-file"], "peer"), &peers_ca, holder, true);
        let [cert, key] = ["crt", "key"].map(|kind| ca_file.with_file_name(format!("healthcheck-client.{kind}")));
        add(Some(Place::Files { cert, key }), &etcd_ca, client("kube-etcd-healthcheck-client", None), false);
    }

    let kubeconfig = |path: &Path, server: &str| Some(Place::Kubeconfig { path: path.into(), server: server.into() });
    for (pod, name, user) in [
        (CONTROLLER_MANAGER, "controller-manager", "system:kube-controller-manager"),
        (SCHEDULER, "scheduler", "system:kube-scheduler"),
    ] {
        let named = Pod::read(root, pod).and_then(|mut pod| pod.flags.remove("kubeconfig"));
        add(
            kubeconfig(&named.map_or(paths::kubeconfig(name), PathBuf::from), &node.server),
            &ca,
            client(user, None),
            true,
        );
    }
    add(kubeconfig(paths::ADMIN_KUBECONFIG.as_ref(), endpoint(node)), &ca, client("kubernetes-admin", admins), true);
    if root.exists(SUPER_ADMIN_KUBECONFIG) {
        let holder = client("kubernetes-super-admin", Some("system:masters"));
        add(kubeconfig(SUPER_ADMIN_KUBECONFIG.as_ref(), endpoint(node)), &ca, holder, false);
    }
    all
}

/// The API server's own certificate and key, if they are kubeadm's.
pub fn api_server_place(root: &Root) -> Option<Place> {
    Flags(Pod::read(root, API_SERVER).map(|pod| pod.flags)).pair(["tls-cert-file", "tls-private-key-file"], "apiserver")
}

/// The URL by which the whole cluster is reached.
pub fn endpoint(node: &Node) -> &str {
    let cluster = &node.spec.cluster;
    cluster.admin_server.as_deref().or(cluster.server.as_deref()).unwrap_or(&node.server)
}

/// The host of a URL, with no brackets around an address.
pub fn host_of(url: &str) -> Option<String> {
    Some(url::Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).to_owned())
}

/// Those that the node's files tell. The operator's further ones are known only to the cluster.
fn api_server_names(node: &Node) -> Vec<String> {
    let Node { spec, .. } = node;
    let mut names =
        Vec::from([&node.name, "kubernetes", "kubernetes.default", "kubernetes.default.svc"].map(String::from));
    names.push(format!("kubernetes.default.svc.{}", spec.network.domain()));
    names.extend(spec.network.service_cidr.as_ref().and_then(|ranges| ranges.nth(1)).map(|ip| ip.to_string()));
    let servers = [Some(&*node.server), spec.cluster.server.as_deref(), spec.cluster.admin_server.as_deref()];
    names.extend(servers.into_iter().flatten().filter_map(host_of));
    names
}

fn etcd_names(node: &Node, member: &EtcdMember) -> Vec<String> {
    let mut names = Vec::from([&node.name, "localhost", "127.0.0.1", "::1"].map(String::from));
    for flag in ["advertise-client-urls", "initial-advertise-peer-urls"] {
        names.extend(member.flags.value(flag).unwrap_or_default().split(',').filter_map(host_of));
    }
    names
}
