//! The services that `watch` looks after: how each is asked, which process it is, and how that is ended.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};

use super::probe::{Endpoint, Failure, RuntimeProbe};
use super::process::Process;
use super::unit::{API_SERVER_MONITOR, KUBELET_MONITOR, RUNTIME_MONITOR};
use crate::component::control_plane::access::api;
use crate::component::control_plane::pods::{self, API_SERVER, PodProcess};
use crate::component::etcd;
use crate::component::etcd::unit::{ETCD, ETCD_MONITOR};
use crate::component::kubelet::unit::KUBELET;
use crate::component::runtime::client::RuntimeAccess;
use crate::component::runtime::cri::Cri;
use crate::error::{Error, Result, ResultExt};
use crate::fetch::http::HttpConfig;
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::spec::node::Node;
use crate::spec::{Capability, RuntimeName};
use crate::sys::root::Root;
use crate::sys::system::System;

/// How long a process has to end after SIGKILL.
const END_TIMEOUT: Duration = Duration::from_secs(5);

/// One service of the node.
pub struct Watched {
    /// Its unit or static pod.
    pub name: &'static str,
    /// The unit that an operator stops in order to have it left alone.
    pub monitor: &'static str,
    /// The services without which it may well be silent.
    pub needs: Vec<&'static str>,
    kind: Kind,
}

enum Kind {
    Runtime(RuntimeProbe),
    Kubelet(Endpoint),
    Etcd { clients: Endpoint, peers: Option<Endpoint> },
    ApiServer(Box<ApiServer>),
}

/// The API server's static pod. Its own command line tells where it listens, whoever wrote the manifest.
struct ApiServer {
    node: String,
    tls: HttpConfig,
    running: Option<(PodProcess, Endpoint)>,
}

impl Watched {
    /// The services of `node`, each after those that it needs.
    pub fn all(root: &Root, node: &Node) -> Result<Vec<Self>> {
        let runtime = node.spec.runtime.name.unit();
        let probe = match RuntimeAccess::of(node) {
            RuntimeAccess::Cri(socket) if node.spec.runtime.name == RuntimeName::Containerd => {
                RuntimeProbe::Cri(Cri(root.join(socket)))
            }
            _ => RuntimeProbe::docker(root)?,
        };
        let mut all = vec![Self { name: runtime, monitor: RUNTIME_MONITOR, needs: vec![], kind: Kind::Runtime(probe) }];
        if let Some(url) = node.spec.kubelet.health_url() {
            let kind = Kind::Kubelet(Endpoint::new(&url, &HttpConfig::default(), "/healthz")?);
            all.push(Self { name: KUBELET, monitor: KUBELET_MONITOR, needs: vec![runtime], kind });
        }
        let Some(master) = node.master() else { return Ok(all) };
        if let Some(member) = node.etcd_member() {
            let access = etcd::access::endpoint(node, master);
            let clients = Endpoint::new(&access.url, &access.tls, "/version")?;
            let peers = member.peer_urls.first().and_then(|url| Endpoint::new(url, &access.tls, "/version").ok());
            all.push(Self { name: ETCD, monitor: ETCD_MONITOR, needs: vec![], kind: Kind::Etcd { clients, peers } });
        }
        if node.has(Capability::ApiServerMonitor) {
            let server = ApiServer { node: node.name.clone(), tls: api(node).tls, running: None };
            let kind = Kind::ApiServer(Box::new(server));
            all.push(Self { name: API_SERVER, monitor: API_SERVER_MONITOR, needs: vec![ETCD], kind });
        }
        Ok(all)
    }

    /// Asks the service. `None` if it is alive.
    pub async fn ask(&mut self, root: &Root, patience: Duration) -> Option<Failure> {
        match &mut self.kind {
            Kind::Runtime(probe) => probe.liveness(patience).await,
            // It fails this check when its main loop is stuck.
            Kind::Kubelet(endpoint) => endpoint.health(root, patience).await,
            Kind::Etcd { clients, peers } => {
                let failure = clients.liveness(root, patience).await?;
                // A member that has started without a quorum answers only its peers. That it hangs is sure only if it
                // is silent to them too.
                let Some(peers) = peers.as_ref().filter(|_| failure == Failure::Silent) else { return Some(failure) };
                let is_hung = peers.liveness(root, patience).await == Some(Failure::Silent);
                Some(if is_hung { Failure::Silent } else { Failure::NotServing })
            }
            Kind::ApiServer(server) => match server.endpoint(root) {
                Some(endpoint) => endpoint.liveness(root, patience).await,
                None => Some(Failure::NotServing),
            },
        }
    }

    /// Its process, if it runs and would be started again. A unit that is starting, stopping or stopped has none.
    pub async fn process(&self, system: &System) -> Result<Option<Process>> {
        let starter = if matches!(self.kind, Kind::ApiServer(_)) { KUBELET } else { self.name };
        let unit = system.systemd.show(starter).await?;
        if !unit.is_active() || unit.has_job {
            return Ok(None);
        }
        if let Kind::ApiServer(server) = &self.kind {
            return Ok(server.running.as_ref().map(|(pod, _)| Process { pid: pod.pid, started: pod.started }));
        }
        Ok(Process::of(&unit))
    }

    /// Kills its process, which one that hangs leaves no other way to end. systemd or the kubelet starts the next.
    pub async fn restart(&self, root: &Root, system: &System, process: Process) -> Result<()> {
        let is_pod = matches!(self.kind, Kind::ApiServer(_));
        if is_pod {
            pods::note_restart(root, self.name, pods::Restart::Hung);
        }
        kill(process.pid, Signal::SIGKILL).with_context(|| format!("cannot kill process {}", process.pid))?;
        if is_pod {
            return Ok(());
        }
        let after_its_end = || async {
            let unit = system.systemd.show(self.name).await?;
            if unit.main_pid == Some(process.pid.as_raw().cast_unsigned()) || unit.state == "deactivating" {
                return Err(Error::new(format!("process {} has not exited", process.pid)).transient());
            }
            Ok(unit)
        };
        let unit = Reporter::new(|_| {}).retry(Backoff::POLL.timeout(END_TIMEOUT), after_its_end).await?;
        // The input's own unit may have no `Restart=`.
        if unit.has_failed() { system.systemd.start(self.name).await } else { Ok(()) }
    }
}

impl ApiServer {
    /// `None` while it does not run.
    fn endpoint(&mut self, root: &Root) -> Option<&Endpoint> {
        if !self.running.as_ref().is_some_and(|(process, _)| process.is_running(root)) {
            self.running = PodProcess::find_static(root, API_SERVER, &self.node).and_then(|process| {
                // The one check that does not ask etcd.
                let endpoint = Endpoint::new(&listen_url(&process.words), &self.tls, "/healthz/ping").ok()?;
                Some((process, endpoint))
            });
        }
        self.running.as_ref().map(|(_, endpoint)| endpoint)
    }
}

/// Where an API server with this command line is reached from its own machine.
fn listen_url(words: &[String]) -> String {
    let flag = |name: &str| {
        let mut value = None;
        for (index, word) in words.iter().enumerate() {
            match word.strip_prefix(name) {
                Some("") => value = words.get(index + 1).map(String::as_str),
                Some(rest) => value = rest.strip_prefix('=').or(value),
                None => {}
            }
        }
        value
    };
    let port = flag("--secure-port").and_then(|port| port.parse().ok()).unwrap_or(6443);
    let address = flag("--bind-address").and_then(|address| address.parse::<IpAddr>().ok());
    let address = address.filter(|address| !address.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into());
    format!("https://{}", SocketAddr::new(address, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_server_is_asked_where_its_flags_have_it_listen() {
        for (flags, url) in [
            ("--v=2", "https://127.0.0.1:6443"),
            ("--bind-address=0.0.0.0 --secure-port=443", "https://127.0.0.1:443"),
            ("--secure-port=443 --bind-address 192.0.2.5 --secure-port=8443", "https://192.0.2.5:8443"),
            ("--bind-address=fd00::5", "https://[fd00::5]:6443"),
        ] {
            assert_eq!(listen_url(&Vec::from_iter(flags.split(' ').map(String::from))), url);
        }
    }
}
