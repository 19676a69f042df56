//! `config init`: a new cluster's keys, and a directory for each master and one for all agents.

mod configs;
mod directory;
mod keys;
pub mod update;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use self::configs::{CONFIG_FILE, Shared};
use self::keys::ClusterKeys;
use super::load::{Inputs, Purpose};
use super::{CommandError, load};
use crate::error::{Error, Result, ResultExt};
use crate::input;
use crate::secret::{Secret, Url};
use crate::spec::{Cidrs, Edition, Network};
use crate::spec::{KubeletCertificates, Master, Problems, Version, document, yaml};
use crate::sys::root::{Attributes, Root};
use crate::x509::{Authority, Certificate, KeyPair};

/// The address of aks-engine's first master, which is the default here too.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 240, 255, 5);
/// The last is the default of a config that names none. It is also the commonest range of a machine's own network.
const SERVICE_RANGES: [&str; 3] = ["10.96.0.0/16", "172.30.0.0/16", "10.0.0.0/16"];
const AGENTS: &str = "agent";
const KEYS: &str = "keys";
const KUBECONFIG: &str = "admin.kubeconfig";
/// The fields that this command fills in, as JSON pointers.
const GENERATED_FIELDS: [&str; 6] =
    ["/pki", "/cluster/ca", "/cluster/masters", "/cluster/bootstrapToken", "/node/hostname", "/node/ip"];

/// The cluster to make configs for.
pub struct Request {
    /// A new or empty directory.
    pub out: PathBuf,
    pub name: String,
    pub version: Version,
    /// Each master's address, and its name if one is given.
    pub masters: Vec<(Option<String>, IpAddr)>,
    /// The API server's URL. The default is the first master's.
    pub server: Option<String>,
    /// A config file with settings for every node.
    pub config: Option<PathBuf>,
    /// `--set` flags for every node.
    pub settings: Vec<String>,
    /// The files of the certificate and the key of a CA that exists.
    pub ca: Option<(PathBuf, PathBuf)>,
    /// How long the certificates last, if not the usual 30 years.
    pub lifetime: Option<Duration>,
}

/// What was written.
#[derive(Serialize)]
pub struct Cluster {
    /// Each master's config.
    pub masters: Vec<PathBuf>,
    /// The config for all agents.
    pub agent: PathBuf,
    /// The administrator's kubeconfig.
    pub kubeconfig: PathBuf,
    /// The directory with both CAs and their keys.
    pub keys: PathBuf,
    pub warnings: Vec<String>,
}

/// Makes a new cluster's keys and configs in `request.out`.
pub fn init(request: &Request) -> Result<Cluster, CommandError> {
    let out = &request.out;
    require_unused(out)?;
    let masters = masters(&request.masters)?;
    let shared = shared_settings(request, &masters)?;
    let ca = request.ca.as_ref().map(|(cert, key)| read_authority(cert, key)).transpose()?;
    let keys = ClusterKeys::generate(&request.name, ca, request.lifetime)?;
    let cluster = &shared.spec.cluster;
    // That there is none is reported when the configs are checked.
    let server = cluster.admin_server.as_deref().or(cluster.server.as_deref()).unwrap_or("");

    // Made beside its place and checked there, so that the directory is whole and valid or absent.
    let failure = || format!("cannot create {}", out.display());
    let place = std::fs::create_dir_all(out).and_then(|()| out.canonicalize()).with_context(failure)?;
    let staged = tempfile::Builder::new().prefix(".nodeboot").tempdir_in(&place).with_context(failure)?;
    let root = Root::new(staged.path());
    keys.authorities().write(&root, KEYS)?;
    let kubeconfig = yaml::write(&keys.admin_kubeconfig(cluster, server))?;
    root.write(KUBECONFIG.as_ref(), Attributes::mode(0o600), kubeconfig.as_bytes())?;

    let mut directories = Vec::new();
    for master in &masters {
        directories.push((master.name.as_str(), shared.for_master(master, &masters, &keys)?));
    }
    directories.push((AGENTS, shared.for_agents(&keys)?));
    let mut config_warnings = BTreeSet::new();
    for (name, directory) in directories {
        directory.write(&root, name)?;
        let inputs = Inputs { config: Some(staged.path().join(name).join(CONFIG_FILE)), ..Inputs::default() };
        config_warnings.extend(load::load(&inputs, Purpose::BlankVm)?.warnings());
    }

    for entry in root.list("/") {
        let Some(name) = entry.file_name() else { continue };
        std::fs::rename(staged.path().join(name), place.join(name)).with_context(failure)?;
    }
    std::fs::File::open(&place).and_then(|directory| directory.sync_all()).with_context(failure)?;

    let mut warnings = Vec::from_iter(config_warnings);
    if cluster.external_etcd.is_some() {
        warnings.push(
            "on each master, replace etcd-ca.crt and etcdclient.* with the external etcd's CA certificate and \
             client certificate and key"
                .into(),
        );
    }
    if request.masters.is_empty() {
        warnings.push(format!("no --master was given, so the master must have the default address {FIRST_ADDRESS}"));
    }
    for master in masters.iter().filter(|master| master.ip.is_loopback() || master.ip.is_multicast()) {
        warnings.push(format!("no other machine can reach {} at {}", master.name, master.ip));
    }
    if is_one_of_several_masters(server, &masters) {
        warnings.push("agents will depend on a single master; set --server to the address of a load balancer".into());
    }
    Ok(Cluster {
        masters: masters.iter().map(|master| out.join(&master.name).join(CONFIG_FILE)).collect(),
        agent: out.join(AGENTS).join(CONFIG_FILE),
        kubeconfig: out.join(KUBECONFIG),
        keys: out.join(KEYS),
        warnings,
    })
}

/// The CA in these files.
fn read_authority(cert: &Path, key: &Path) -> Result<Authority> {
    let read =
        |path: &Path| input::file::read_text(path).map_err(|error| Error::input(format!("{} {error}", path.display())));
    let certificate =
        Certificate::try_from(read(cert)?).map_err(|error| Error::input(format!("{} {error}", cert.display())))?;
    let pair = KeyPair { cert: certificate, key: Secret::new(read(key)?) };
    Authority::existing(pair).map_err(|error| error.context(format!("{} with {}", cert.display(), key.display())))
}

fn require_unused(out: &Path) -> Result<()> {
    let is_absent = out.symlink_metadata().is_err();
    if is_absent || out.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Ok(());
    }
    Err(Error::input(format!("{} already exists, and may contain the only copy of a cluster's keys", out.display()))
        .remedy("Pass --out a new or empty directory."))
}

fn masters(given: &[(Option<String>, IpAddr)]) -> Result<Vec<Master>> {
    let given = if given.is_empty() { &[(None, FIRST_ADDRESS.into())] } else { given };
    if ![1, 3, 5].contains(&given.len()) {
        return Err(Error::input(format!("{} masters were given", given.len()))
            .remedy("Pass --master 1, 3 or 5 times, because etcd needs a majority of its members for quorum."));
    }
    let mut masters = Vec::new();
    for (index, (name, ip)) in given.iter().enumerate() {
        let name = name.clone().unwrap_or(format!("master-{index}"));
        require_directory_name(&name)?;
        masters.push(Master { name, ip: *ip });
    }
    Ok(masters)
}

/// Fails unless a master's name will do for its directory.
fn require_directory_name(name: &str) -> Result<()> {
    if [AGENTS, KEYS, KUBECONFIG].contains(&name) || !name.starts_with(char::is_alphanumeric) || name.contains('/') {
        return Err(Error::input(format!("a master cannot be called {name:?}")).remedy("Choose another name for it."));
    }
    Ok(())
}

fn shared_settings(request: &Request, masters: &[Master]) -> Result<Shared, CommandError> {
    let first_master = masters.first().map(|master| format!("https://{}", SocketAddr::new(master.ip, 443)));
    let mut settings = json!({
        "apiVersion": "nodeboot/v1",
        "defaults": Edition::CURRENT,
        "role": "agent",
        "kubernetes": {"version": request.version},
        "cluster": {"name": request.name, "server": request.server.clone().or(first_master), "discovery": true},
        "artifacts": {"requireDigest": true},
    });
    let mut problems = Problems::default();
    input::overlay(&mut settings, request.config.as_deref(), &request.settings, &mut problems);
    let mut spec = document::read(settings.clone(), &mut problems);
    // It would take effect only in the middle of an upgrade to 1.19.
    if problems.errors.is_empty() && spec.cluster.kubelet_certificates.is_none() && !spec.kubernetes.is_before(19) {
        spec.cluster.kubelet_certificates = Some(KubeletCertificates::Verified);
        document::overlay(
            &mut settings,
            json!({"cluster": {"kubeletCertificates": spec.cluster.kubelet_certificates}}),
        );
    }
    if problems.errors.is_empty() && spec.network.service_cidr.is_none() {
        spec.network.service_cidr = service_range(&spec.network, masters);
        document::overlay(&mut settings, json!({"network": {"serviceCidr": spec.network.service_cidr}}));
    }
    for field in GENERATED_FIELDS {
        if settings.pointer(field).is_some() {
            problems.error(
                field[1..].replace('/', "."),
                "is generated by `config init` and cannot be set here; edit the generated config afterwards",
            );
        }
    }
    if problems.errors.is_empty() {
        Ok(Shared { document: settings, spec })
    } else {
        Err(CommandError::Problems(problems))
    }
}

/// The first of the usual ranges for Services that suits the addresses which are given.
fn service_range(network: &Network, masters: &[Master]) -> Option<Cidrs> {
    let mut ranges = SERVICE_RANGES.iter().filter_map(|range| Cidrs::try_from(range.to_string()).ok());
    ranges.find(|range| {
        let is_taken = range.overlaps(&network.pods()) || masters.iter().any(|master| range.contains(master.ip));
        !is_taken && network.dns_service_ip.is_none_or(|address| range.contains(address))
    })
}

fn host_of(server: &str) -> Option<String> {
    Some(server.parse::<Url>().ok()?.hostname().into())
}

fn is_one_of_several_masters(server: &str, masters: &[Master]) -> bool {
    masters.len() > 1 && masters.iter().any(|master| host_of(server) == Some(master.ip.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_odd_number_of_masters_up_to_five_will_do() {
        let is_taken = |count: &usize| masters(&vec![(None, FIRST_ADDRESS.into()); *count]).is_ok();
        assert_eq!((1..=7).filter(is_taken).collect::<Vec<_>>(), [1, 3, 5]);
    }

    #[test]
    fn a_master_cannot_have_the_name_of_another_directory() {
        for name in ["agent", "keys", "..", "a/b", ""] {
            assert!(masters(&[(Some(name.into()), FIRST_ADDRESS.into())]).is_err(), "{name}");
        }
    }

    #[test]
    fn nothing_is_made_where_there_is_anything_already() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("ca.key");
        assert!(require_unused(directory.path()).is_ok() && require_unused(&file).is_ok());
        std::fs::write(&file, "").unwrap();
        assert!(require_unused(directory.path()).is_err() && require_unused(&file).is_err());
    }
}
