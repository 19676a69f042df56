//! Stops and starts a member that is a static pod.
//!
//! A kubelet that has not reached an API server since it started ends no pod whose manifest goes or changes, and one that
//! has seen a pod fail waits up to five minutes. So each change is made through the runtime, while the kubelet is stopped.
//! Other pods go on running, but for the API server's.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use super::manifest;
use crate::component::control_plane::pods;
use crate::component::kubelet::unit::KUBELET;
use crate::component::pod::log;
use crate::component::pod::manifest::Manifest;
use crate::component::pod::state::PodState;
use crate::component::proof::watchdog::{Throttle, Watchdog};
use crate::component::runtime::client::{Runtime, RuntimeAccess};
use crate::component::runtime::container::{Container, State};
use crate::component::runtime::cri::Cri;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::spec::node::Node;
use crate::spec::{Capability, Pairs, paths};
use crate::sys::root::Root;
use crate::sys::system::System;

/// The name of its pod, container and program.
pub const NAME: &str = "etcd";
/// How long etcd has to hand its leadership on and close its files.
const GRACE: Duration = Duration::from_secs(10);
/// This many exits during a wait make a restart loop.
const LOOP_EXITS: usize = 3;

/// The static pod of a master's member.
#[derive(Clone, Debug)]
pub struct EtcdPod {
    /// The name of its node.
    pub node: String,
    pub runtime: RuntimeAccess,
    /// What the API server puts before every key.
    pub key_prefix: String,
}

impl EtcdPod {
    /// The node's, if its member is a static pod.
    pub fn of(node: &Node) -> Option<Self> {
        if node.has(Capability::EtcdUnit) || node.etcd_member().is_none() {
            return None;
        }
        let flags = crate::spec::manifest::flags(&node.spec, pods::API_SERVER);
        let key_prefix = format!("/{}", flags.value("etcd-prefix").unwrap_or("registry").trim_matches('/'));
        Some(Self { node: node.name.clone(), runtime: RuntimeAccess::of(node), key_prefix })
    }

    /// Its container, as kubeadm's manifest has it.
    pub fn manifest(&self, root: &Root) -> Result<Manifest> {
        Manifest::read(root, &manifest::original(root), &self.node).map_err(Error::permanent)
    }

    /// The runtime's client.
    pub fn cri(&self, root: &Root, system: &System) -> Result<Cri> {
        match self.runtime.client(root, system) {
            Runtime::Cri(cri) => Ok(cri),
            Runtime::Docker(_) => Err(Error::input("this kubelet talks to Docker directly instead of through the CRI")
                .remedy("nodeboot can stop and start etcd's pod only through the CRI. Use etcd's own tools.")),
        }
    }

    /// What the runtime has of it.
    pub async fn state(&self, root: &Root, system: &System) -> Result<PodState> {
        PodState::read(&self.runtime.client(root, system), self.manifest(root)?).await
    }

    /// Whether it runs, or the kubelet may start it at any moment.
    pub async fn is_running(&self, root: &Root, system: &System) -> Result<bool> {
        if manifest::is_in_place(root) {
            return Ok(true);
        }
        Ok(self.state(root, system).await?.containers.iter().any(|container| container.state == State::Running))
    }

    /// Ends the pod, and has the kubelet find what `change` makes of the manifests.
    async fn restart_after(&self, root: &Root, system: &System, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let (cri, name) = (self.cri(root, system)?, self.manifest(root)?.name);
        let work = async {
            change()?;
            cri.end_pod(&name, GRACE).await
        };
        self.during_outage(root, system, work).await
    }

    /// Does `work` while the kubelet is stopped, and then ends the API server, which has no other etcd than this one.
    ///
    /// It would take the new kubelet's requests and answer none, and the kubelet starts no pod until they have timed out.
    pub async fn during_outage(
        &self,
        root: &Root,
        system: &System,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let then_end_api_server = async {
            work.await?;
            match Manifest::read(root, &paths::manifest(pods::API_SERVER), &self.node) {
                Ok(api_server) => self.cri(root, system)?.end_pod(&api_server.name, Duration::ZERO).await,
                Err(_) => Ok(()),
            }
        };
        without_kubelet(system, then_end_api_server).await
    }

    /// Stops it, in a way that outlasts a reboot.
    pub async fn stop(&self, root: &Root, system: &System) -> Result<()> {
        // A program that a killed run has started may still be writing.
        self.cri(root, system)?.remove_one_offs().await?;
        if !root.exists(manifest::PATH) && !self.is_running(root, system).await? {
            return Ok(());
        }
        self.restart_after(root, system, || manifest::hold(root)).await
    }

    /// Has it start afresh from kubeadm's manifest.
    pub async fn restart(&self, root: &Root, system: &System) -> Result<()> {
        self.restart_after(root, system, || manifest::release(root)).await
    }

    /// Takes a [`Self::stop`] back, however far it came. The runtime need not answer.
    pub async fn start_again(&self, root: &Root, system: &System) -> Result<()> {
        if manifest::is_joining(root) {
            return self.restart(root, system).await;
        }
        self.go_on(root, system).await
    }

    /// Has a member that has data run, from the manifest that the kubelet has or else from kubeadm's.
    pub async fn go_on(&self, root: &Root, system: &System) -> Result<()> {
        if !manifest::is_joining(root) {
            manifest::release(root)?;
        }
        system.systemd.start(KUBELET).await
    }

    /// Has it start with these flags in the place of its own.
    pub async fn start_with(&self, root: &Root, system: &System, flags: &Pairs) -> Result<()> {
        let text = manifest::stand_in(root, flags)?;
        self.restart_after(root, system, || manifest::put_stand_in(root, &text)).await
    }
}

/// Does `work` while the kubelet is stopped, and starts the kubelet however that has gone.
async fn without_kubelet<T>(system: &System, work: impl Future<Output = Result<T>>) -> Result<T> {
    system.systemd.stop(KUBELET).await.map_err(|error| error.code(ExitCode::UnitStop))?;
    let result = work.await;
    let started = system.systemd.start(KUBELET).await.map_err(|error| error.code(ExitCode::KubeletStart));
    result.and_then(|value| started.map(|()| value))
}

/// A watch that ends a wait for the pod early, with its last words, if it or the kubelet keeps exiting.
pub struct PodWatchdog {
    pod: EtcdPod,
    kubelet: Watchdog,
    began: SystemTime,
    throttle: Throttle,
    /// The containers that have started since, and have failed.
    failed: Mutex<BTreeSet<String>>,
}

impl PodWatchdog {
    /// A watch that begins now.
    pub fn new(pod: EtcdPod) -> Self {
        let throttle = Throttle::every(Duration::from_secs(1));
        Self { pod, kubelet: Watchdog::kubelet(), began: SystemTime::now(), throttle, failed: Mutex::default() }
    }

    /// Passes `result` on, unless it is a failure that the pod's state shows to be lasting.
    pub async fn screen<T>(&self, root: &Root, system: &System, result: Result<T>) -> Result<T> {
        if result.is_err()
            && self.throttle.is_due()
            && let Ok(state) = self.pod.state(root, system).await
        {
            self.require_no_loop(root, &state.containers)?;
        }
        self.kubelet.screen(system, result).await
    }

    fn require_no_loop(&self, root: &Root, containers: &[Container]) -> Result<()> {
        let mut failed = self.failed.lock().unwrap_or_else(PoisonError::into_inner);
        for container in containers.iter().filter(|container| container.started >= self.began) {
            let State::Exited(exit) = &container.state else { continue };
            failed.insert(container.id.clone());
            if failed.len() >= LOOP_EXITS {
                return Err(Error::new(format!("etcd keeps exiting, with status {}", exit.code))
                    .evidence(log::last_words(root, container))
                    .remedy(format!("Its log is {}.", container.log.display()))
                    .code(ExitCode::EtcdStart));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::runtime::container::Exit;
    use crate::engine::fixture::Fixture;

    #[tokio::test]
    async fn the_kubelet_is_started_again_after_work_that_fails() {
        let machine = Fixture::new();
        machine.systemd.add_running(KUBELET);
        let result = without_kubelet::<()>(&machine.cx.system, async { Err(Error::new("no room")) }).await;
        assert_eq!(result.unwrap_err().cause, "no room");
        assert_eq!(machine.systemd.calls(), [format!("stop {KUBELET}"), format!("start {KUBELET}")]);
    }

    #[test]
    fn only_containers_that_start_during_the_wait_make_a_loop_and_each_counts_once() {
        let machine = Fixture::new();
        let pod = EtcdPod { node: "m".into(), runtime: RuntimeAccess::Docker, key_prefix: String::new() };
        let watchdog = PodWatchdog::new(pod);
        let look = |id: &str, started| {
            let state = State::Exited(Exit { at: started, code: 2, reason: "no such flag".into() });
            let (id, sandbox, log) = (id.into(), String::new(), "/0.log".into());
            let container = Container { id, sandbox, image_id: None, words: None, restarts: 0, started, state, log };
            watchdog.require_no_loop(&machine.cx.root, &[container])
        };
        look("old", SystemTime::UNIX_EPOCH).unwrap();
        for id in ["a", "a", "b", "b"] {
            look(id, watchdog.began).unwrap();
        }
        assert_eq!(look("c", watchdog.began).unwrap_err().evidence.as_deref(), Some("no such flag"));
    }
}
