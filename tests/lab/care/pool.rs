//! Running clusters that pass from one test to the next, because booting one costs more than most checks.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use crate::harness::{Image, KubeadmCluster, KubeadmConfig, Lab, Node, apply_at_once};
use crate::support::cluster::{fixture, version};

/// How long a cluster waits for another test. An idle one would take processor time from the rest of the suite.
const MAX_IDLE: Duration = Duration::from_secs(2);

static IDLE: Mutex<Vec<LiveCluster>> = Mutex::new(Vec::new());

/// What a cluster was made from.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// aks-engine's input. It has the pod `hello`.
    AksEngine,
    /// The same, with kube-proxy.
    AksEngineWithServices,
    /// `config init`, with its kube-proxy and CoreDNS.
    ConfigInit,
    /// The real kubeadm, with stacked etcd. nodeboot has never run on its nodes.
    Kubeadm,
}

impl Kind {
    /// Such a cluster has no DNS, and no routes between the nodes' pods.
    pub fn is_aks_engines(self) -> bool {
        matches!(self, Self::AksEngine | Self::AksEngineWithServices)
    }
}

/// A healthy master and agent, with the secret `kept`. Nothing else answers on their network.
pub struct LiveCluster {
    pub master: Node,
    pub agent: Node,
    pub lab: Lab,
    pub kind: Kind,
}

impl LiveCluster {
    /// One from aks-engine's input that another test has given back, or else a new one.
    pub fn take() -> Self {
        Self::take_one_of(Kind::AksEngine)
    }

    /// The same, of any kind.
    pub fn take_one_of(kind: Kind) -> Self {
        let idle = IDLE.lock().unwrap().extract_if(.., |cluster| cluster.kind == kind).next();
        idle.unwrap_or_else(|| Self::boot(kind))
    }

    /// For a test that has undone its damage. One that fails never gets here, so it cannot fail the next.
    pub fn give_back(self) {
        self.wait_until_healthy();
        let namespace = self.lab.namespace.clone();
        IDLE.lock().unwrap().push(self);
        thread::spawn(move || {
            thread::sleep(MAX_IDLE);
            let unwanted: Vec<_> =
                IDLE.lock().unwrap().extract_if(.., |cluster| cluster.lab.namespace == namespace).collect();
            // Outside the lock, since it takes a while.
            drop(unwanted);
        });
    }

    /// A new one, for a test that looks at the record of its first run.
    pub fn boot(kind: Kind) -> Self {
        let lab = Lab::new();
        let (master, agent) = match kind {
            Kind::Kubeadm => {
                let mut cluster = KubeadmCluster::init(&lab, &KubeadmConfig::for_init());
                cluster.add_worker(&lab);
                (cluster.masters.remove(0), cluster.workers.remove(0))
            }
            Kind::ConfigInit => {
                let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
                (cluster.master(Image::Baked, 0), cluster.agent(Image::Baked))
            }
            Kind::AksEngine | Kind::AksEngineWithServices => {
                (lab.boot_with_disk(Image::Baked, &lab.master(0)), lab.boot(Image::Baked, &lab.agent()))
            }
        };
        if kind != Kind::Kubeadm {
            apply_at_once([&master, &agent], "--wait ready");
        }
        if kind.is_aks_engines() {
            master.runs_a_pod_on(&agent);
        }
        if kind == Kind::AksEngineWithServices {
            for node in [&master, &agent] {
                node.write("/etc/systemd/system/kube-proxy.service", 0o644, fixture("kube-proxy.service"));
                node.sh("systemctl enable --now kube-proxy");
            }
        }
        master.kubectl("create secret generic kept --from-literal word=before");
        let cluster = Self { master, agent, lab, kind };
        cluster.wait_until_healthy();
        cluster
    }

    fn wait_until_healthy(&self) {
        self.master.is_healthy();
        self.agent.is_healthy();
    }
}
