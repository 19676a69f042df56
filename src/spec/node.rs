//! [`Node`]: a spec once it is resolved for one machine, in which what is required is not optional.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use super::catalogue::{self, Components};
use super::{Bootstrap, Capability, Etcd, Pairs, Spec, Version, WaitFor};
use crate::error::{Error, Result};
use crate::facts::Facts;
use crate::x509::Certificate;

/// A master or an agent, as the components read it.
#[derive(Clone)]
pub struct Node {
    /// The settings, completed with their defaults.
    pub spec: Spec,
    /// The same without their defaults, where that is known. A master passes some on to its agents.
    pub given: Arc<Spec>,
    /// The name that the kubelet registers.
    pub name: String,
    /// The machine's address. An agent can do without, and a [`Master`] has one for certain.
    pub address: Option<IpAddr>,
    pub version: Version,
    /// The images and defaults of that version.
    pub components: Components,
    pub ca: Certificate,
    /// The URL of the API server that this node's own programs use.
    pub server: String,
    /// How much health this run waits for, which a flag may set apart from the spec.
    pub wait: WaitFor,
    pub role: NodeRole,
}

/// What a node is for, with what only that role has.
#[derive(Clone)]
pub enum NodeRole {
    Agent,
    Master(Master),
}

/// A node that runs the control plane.
#[derive(Clone)]
pub struct Master {
    pub address: IpAddr,
    /// The port that its API server listens on.
    pub api_port: u16,
    pub etcd: EtcdLocation,
}

/// Where a master's etcd runs.
#[derive(Clone)]
pub enum EtcdLocation {
    Local(Box<EtcdMember>),
    /// Somewhere else, at this URL.
    External(String),
}

/// The etcd member that a master runs itself.
#[derive(Clone)]
pub struct EtcdMember {
    pub name: String,
    /// The version that the input names. With none, any installed one is kept.
    pub named_version: Option<Version>,
    /// The version to install: the named one, or else the catalogue's.
    pub version: Version,
    /// The address that its peers reach it at. A member that listens only on loopback has none.
    pub address: Option<IpAddr>,
    /// Where it is reached from its own machine.
    pub client_url: String,
    /// Where its peers reach it.
    pub peer_urls: Vec<String>,
    /// The members that it starts with, itself among them.
    pub initial_cluster: Vec<EtcdPeer>,
    /// How many masters the cluster has. During an upgrade `initial_cluster` may list fewer.
    pub cluster_size: usize,
    /// It joins a cluster that exists, and never founds one.
    pub is_joining: bool,
    pub bootstrap: Bootstrap,
    /// It is the first of the cluster's masters.
    pub is_first: bool,
    /// The file stem of its peer certificate and key, such as `etcdpeer0`.
    pub peer_certificate: String,
    pub data_directory: PathBuf,
    /// The mount that holds its data, unless that is on the OS disk.
    pub mount: Option<PathBuf>,
    pub flags: Pairs,
}

/// One entry of etcd's `--initial-cluster`.
#[derive(Clone)]
pub struct EtcdPeer {
    pub name: String,
    pub url: String,
}

/// The part of a node or an image that decides what is installed on it.
#[derive(Clone, Copy)]
pub struct Software<'a> {
    pub spec: &'a Spec,
    pub version: &'a Version,
    pub components: &'a Components,
}

impl Node {
    /// Resolves a spec that has its defaults. It fails on the first required setting that is missing.
    pub fn resolve(spec: Spec, facts: &Facts) -> Result<Self> {
        let version = spec
            .kubernetes
            .version
            .clone()
            .ok_or_else(|| Error::input("the config does not set the Kubernetes version"))?;
        let ca = spec
            .cluster
            .ca
            .clone()
            .ok_or_else(|| Error::input("the config does not contain the cluster's CA certificate"))?;
        let components = Components::of(&spec, &version);
        let address = spec.node.ip.or(spec.etcd.as_ref().and_then(Etcd::address)).or(facts.network.address);
        let required_address =
            || address.ok_or_else(|| Error::input("this node's address is not known").remedy("Set it with --node-ip."));
        let api_port = api_port(&spec);
        let role = if spec.is_master() {
            NodeRole::Master(Master { address: required_address()?, api_port, etcd: etcd(&spec, &components)? })
        } else {
            NodeRole::Agent
        };
        // Azure's load balancers do not send a node back to itself.
        let server = match &spec.cluster.server {
            Some(server) if !spec.uses_own_server() => server.expose().to_owned(),
            _ => format!("https://{}", SocketAddr::new(required_address()?, api_port)),
        };
        let name = spec.node_name(&facts.network.hostname);
        Ok(Self { name, address, version, components, ca, server, wait: spec.wait, role, given: Arc::default(), spec })
    }

    /// Whether this node has a capability.
    pub fn has(&self, capability: Capability) -> bool {
        self.spec.has(capability)
    }

    /// The master's own facts, or `None` on an agent.
    pub fn master(&self) -> Option<&Master> {
        match &self.role {
            NodeRole::Master(master) => Some(master),
            NodeRole::Agent => None,
        }
    }

    /// Whether it runs the control plane.
    pub fn is_master(&self) -> bool {
        self.master().is_some()
    }

    /// The etcd member that runs on this node, if one does.
    pub fn etcd_member(&self) -> Option<&EtcdMember> {
        match &self.master()?.etcd {
            EtcdLocation::Local(member) => Some(member),
            EtcdLocation::External(_) => None,
        }
    }

    /// The part that decides what is installed.
    pub fn software(&self) -> Software<'_> {
        Software { spec: &self.spec, version: &self.version, components: &self.components }
    }
}

impl EtcdLocation {
    /// Where this master's API server reaches etcd.
    pub fn client_url(&self) -> &str {
        match self {
            Self::Local(member) => &member.client_url,
            Self::External(url) => url,
        }
    }
}

impl EtcdMember {
    /// The directory of the write-ahead log, which a member that has ever run has filled.
    pub fn log(&self) -> PathBuf {
        self.flags.value("wal-dir").map_or_else(|| self.data_directory.join("member/wal"), PathBuf::from)
    }

    /// The database file.
    pub fn database(&self) -> PathBuf {
        self.data_directory.join("member/snap/db")
    }
}

impl Software<'_> {
    /// The version of etcd to install: the one named, or else the catalogue's, of the data's minor if there is data.
    pub fn etcd_version(&self) -> Result<Version> {
        etcd_version(self.spec, self.components)
    }
}

fn etcd_version(spec: &Spec, components: &Components) -> Result<Version> {
    if let Some(named) = spec.etcd.as_ref().and_then(|etcd| etcd.version.clone()) {
        return Ok(named);
    }
    let usual: Version = components.default("etcd").to_owned().try_into().map_err(Error::input)?;
    match spec.etcd.as_ref().and_then(|etcd| etcd.data_version.as_ref()) {
        Some(data) if data.minor != usual.minor => Ok(catalogue::etcd_of_minor(data, spec.defaults).unwrap_or(usual)),
        _ => Ok(usual),
    }
}

fn api_port(spec: &Spec) -> u16 {
    let from_flag = spec.control_plane.api_server.flags.value("secure-port").and_then(|port| port.parse().ok());
    let from_server = || spec.cluster.server.as_ref()?.parse::<url::Url>().ok()?.port();
    from_flag.or_else(from_server).unwrap_or(443)
}

fn etcd(spec: &Spec, components: &Components) -> Result<EtcdLocation> {
    let url = spec.etcd.as_ref().and_then(Etcd::client_url).or(spec.cluster.external_etcd.as_deref());
    let url = url.ok_or_else(|| Error::input("this node has no access to etcd"))?.to_owned();
    let Some(etcd) = &spec.etcd else { return Ok(EtcdLocation::External(url)) };
    // A node under maintenance may lack flags that the checks ask for.
    let flag = |name| etcd.flags.value(name).unwrap_or_default();
    let peers = etcd.members().into_iter().map(|(name, url)| EtcdPeer { name: name.into(), url: url.into() });
    Ok(EtcdLocation::Local(Box::new(EtcdMember {
        name: flag("name").into(),
        named_version: etcd.version.clone(),
        version: etcd_version(spec, components)?,
        address: etcd.address(),
        client_url: url,
        peer_urls: flag("initial-advertise-peer-urls").split(',').map(str::to_owned).collect(),
        initial_cluster: peers.collect(),
        cluster_size: etcd.cluster_size,
        is_joining: flag("initial-cluster-state") == "existing",
        bootstrap: etcd.bootstrap,
        is_first: etcd.index() == Some(0),
        peer_certificate: etcd.peer_name().into(),
        data_directory: etcd.data_dir(),
        mount: spec.etcd_mount().cloned(),
        flags: etcd.flags.clone(),
    })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::defaults::complete;
    use crate::spec::testing::{THREE_MASTERS, agent, facts, master};

    fn resolved(spec: &Spec, facts: &Facts) -> Result<Node> {
        Node::resolve(complete(spec, facts), facts)
    }

    #[test]
    fn a_master_talks_to_its_own_api_server_on_the_clusters_port() {
        let node = resolved(&master(&["cluster.server=https://api.test:6443"]), &facts()).unwrap();
        assert_eq!(node.server, "https://192.0.2.5:6443");
        assert_eq!(node.master().unwrap().api_port, 6443);
    }

    #[test]
    fn without_local_api_server_a_master_uses_the_clusters_address() {
        let node = resolved(&master(&["capabilities.localApiServer=false"]), &facts()).unwrap();
        assert_eq!(node.server, "https://api.test");
    }

    #[test]
    fn etcds_log_is_where_its_flag_puts_it() {
        let log = |settings| resolved(&master(settings), &facts()).unwrap().etcd_member().unwrap().log();
        assert!(log(&[]).ends_with("member/wal"));
        assert_eq!(log(&["etcd.flags.wal-dir=/fast/wal"]), PathBuf::from("/fast/wal"));
    }

    #[test]
    fn only_a_master_needs_an_address() {
        assert_eq!(resolved(&agent(&[]), &Facts::default()).unwrap().address, None);
        let error = resolved(&master(&[]), &Facts::default()).err().unwrap();
        assert_eq!(error.remedy.as_deref(), Some("Set it with --node-ip."));
    }

    #[test]
    fn no_node_is_without_a_version_or_a_ca() {
        for setting in ["kubernetes.version=null", "cluster.ca=null"] {
            assert!(resolved(&agent(&[setting]), &facts()).is_err(), "{setting}");
        }
    }

    #[test]
    fn a_members_place_follows_from_the_list_of_masters() {
        let node = resolved(&master(&[THREE_MASTERS, "node.hostname=Third"]), &facts()).unwrap();
        let member = node.etcd_member().unwrap();
        assert_eq!((member.name.as_str(), member.peer_certificate.as_str()), ("third", "etcdpeer2"));
        assert_eq!((member.is_first, member.is_joining, member.initial_cluster.len()), (false, false, 3));
        assert_eq!(node.address, "192.0.2.7".parse().ok());
    }

    #[test]
    fn with_no_version_named_existing_data_gets_its_own_minor() {
        let version = |settings: &[&str], data: &str| {
            let mut spec = complete(&master(settings), &facts());
            spec.etcd.as_mut().unwrap().data_version = Version::first_in(data);
            Node::resolve(spec, &facts()).unwrap().etcd_member().unwrap().version.to_string()
        };
        assert_eq!(version(&[], ""), "3.6.5");
        assert_eq!(version(&[], "3.6.0"), "3.6.5");
        assert_eq!(version(&[], "3.5.0"), "3.5.24");
        assert_eq!(version(&["etcd.version=3.6.1"], "3.5.0"), "3.6.1");
    }

    #[test]
    fn a_master_with_an_external_etcd_has_no_member() {
        let node = resolved(&master(&["cluster.externalEtcd=https://etcd.test:2379"]), &facts()).unwrap();
        assert!(node.etcd_member().is_none());
        assert_eq!(node.master().unwrap().etcd.client_url(), "https://etcd.test:2379");
    }
}
