//! One row of the table: a node is broken, shown to be so, diagnosed, cured, and given a pod that reaches a Service.

use super::workload;
use crate::care::pool::{Kind, LiveCluster};
use crate::harness::Node;

const OBJECTS: &str = "get secret/kept -o jsonpath='{.metadata.uid} {.data}'";

const OUR_NAMES: &str = "KUBELET_LOGIN=/var/lib/kubelet/kubeconfig ETCD_DATA=/var/lib/etcddisk
    BRIDGE=cbr0 LEASES=/var/lib/cni/networks/kubenet CNI_CONFIG=/etc/cni/net.d/10-containerd-net.conflist";
const KUBEADMS_NAMES: &str = "KUBELET_LOGIN=/etc/kubernetes/kubelet.conf ETCD_DATA=/var/lib/etcd
    BRIDGE=pods0 LEASES=/var/lib/cni/networks/lab CNI_CONFIG=/etc/cni/net.d/10-lab.conflist";

/// The node that a script runs on.
#[derive(Clone, Copy, PartialEq)]
pub enum On {
    Master,
    Agent,
}

/// How a breakage shows, to someone who does not have `doctor`.
enum Proof {
    /// This script fails before, and succeeds after.
    Script(On, String),
    /// A new pod does not start, and the kubelet's event has this text.
    PodFails(&'static str),
}

enum Action {
    Run(On, String),
    Reboot,
}

/// How the node comes to work again.
enum Cure {
    Repair,
    RepairThatEndsPods,
    ByHand { advice: String, script: String },
}

/// A breakage. Scripts are bash, in which `kubectl` is an admin's on the master, with the variables of [`Row::script`].
pub struct Row {
    kind: Kind,
    node: On,
    preparation: Vec<Action>,
    damage: Vec<Action>,
    proof: Option<Proof>,
    finding: (&'static str, &'static str),
    cure: Cure,
    afterwards: Vec<Action>,
    spoils_cluster: bool,
}

/// Breaks the master of a cluster from `config init`.
pub fn master() -> Row {
    Row::new(On::Master)
}

/// Breaks the agent of a cluster from `config init`.
pub fn agent() -> Row {
    Row::new(On::Agent)
}

// The methods that end a row read as its sentence, and are no questions.
#[allow(clippy::wrong_self_convention)]
impl Row {
    fn new(node: On) -> Self {
        Self {
            kind: Kind::ConfigInit,
            node,
            preparation: Vec::new(),
            damage: Vec::new(),
            proof: None,
            finding: ("", ""),
            cure: Cure::Repair,
            afterwards: Vec::new(),
            spoils_cluster: false,
        }
    }

    /// In a cluster from aks-engine's input, which has an etcd disk and no DNS.
    pub fn of_aks_engine(self) -> Self {
        Self { kind: Kind::AksEngineWithServices, ..self }
    }

    /// In a cluster that kubeadm has built.
    pub fn of_kubeadm(self) -> Self {
        Self { kind: Kind::Kubeadm, ..self }
    }

    /// Sets the scene, in a way that leaves the node working.
    pub fn given(mut self, on: On, script: &str) -> Self {
        self.preparation.push(Action::Run(on, script.into()));
        self
    }

    /// Runs this on the node.
    pub fn by(self, script: &str) -> Self {
        let node = self.node;
        self.by_on(node, script)
    }

    /// Runs this on either node.
    pub fn by_on(mut self, on: On, script: &str) -> Self {
        self.damage.push(Action::Run(on, script.into()));
        self
    }

    /// Cuts the node's power.
    pub fn and_a_reboot(mut self) -> Self {
        self.damage.push(Action::Reboot);
        self
    }

    /// This fails on the healthy node, and comes to succeed on the broken one.
    pub fn shown_by(self, script: &str) -> Self {
        let node = self.node;
        self.shown_on(node, script)
    }

    /// The same, on either node.
    pub fn shown_on(self, on: On, script: &str) -> Self {
        Self { proof: Some(Proof::Script(on, script.into())), ..self }
    }

    /// A new pod does not start there, and has a warning event with this text.
    pub fn stops_pods_with(self, event: &'static str) -> Self {
        Self { proof: Some(Proof::PodFails(event)), ..self }
    }

    /// Parts of the subject and the problem of `doctor`'s first finding.
    pub fn found_as(self, subject: &'static str, problem: &'static str) -> Self {
        Self { finding: (subject, problem), ..self }
    }

    /// This must come to succeed after the cure. It may also tidy up for the next row.
    pub fn afterwards(mut self, on: On, script: &str) -> Self {
        self.afterwards.push(Action::Run(on, script.into()));
        self
    }

    /// The cluster is of no use to another row.
    pub fn spoiling_the_cluster(self) -> Self {
        Self { spoils_cluster: true, ..self }
    }

    /// `doctor` advises `repair`, which cures it without asking.
    pub fn is_repaired(self) -> Self {
        Self { cure: Cure::Repair, ..self }
    }

    /// The same, but `repair` says that it ends pods, and does nothing until it is given `--yes`.
    pub fn is_repaired_by_ending_pods(self) -> Self {
        Self { cure: Cure::RepairThatEndsPods, ..self }
    }

    /// `doctor` does not advise `repair`. Its fix has the text `advice`, and `script` follows that.
    pub fn is_fixed_by_hand(self, advice: &str, script: &str) -> Self {
        Self { cure: Cure::ByHand { advice: advice.into(), script: script.into() }, ..self }
    }

    /// Breaks a cluster, and cures it.
    pub fn run(self) {
        let mut cluster = LiveCluster::take_one_of(self.kind);
        let objects = cluster.master.kubectl(OBJECTS);
        self.perform(&mut cluster, &self.preparation, Node::sh);
        let proof = self.proof.as_ref().expect("a row must show that the node is broken");
        if let Proof::Script(on, script) = proof {
            assert!(!cluster.node(*on).succeeds(&self.script(script)), "this holds on a healthy node: {script}");
        }

        self.perform(&mut cluster, &self.damage, Node::sh);
        let node = cluster.node(self.node);
        match proof {
            Proof::Script(on, script) => drop(cluster.node(*on).eventually(&self.script(script))),
            Proof::PodFails(event) => workload::fails_to_start(&cluster, node, event),
        }
        let (subject, problem) = self.finding;
        self.cure(node, node.doctor_finds(subject, problem)["fix"].as_str().unwrap());

        node.is_healthy();
        workload::reaches_a_service(&cluster, node);
        assert_eq!(cluster.master.kubectl(OBJECTS), objects);
        self.perform(&mut cluster, &self.afterwards, Node::eventually);
        if !self.spoils_cluster {
            cluster.give_back();
        }
    }

    fn cure(&self, node: &Node, fix: &str) {
        match &self.cure {
            Cure::Repair => {
                assert_eq!(fix, "nodeboot repair");
                node.run("nodeboot repair").exits(0);
            }
            Cure::RepairThatEndsPods => {
                assert_eq!(fix, "nodeboot repair");
                node.run("nodeboot repair --dry-run").prints("ends running pods");
                node.run("nodeboot repair").exits(2).reports("--yes");
                node.run("nodeboot repair --yes").exits(0);
            }
            Cure::ByHand { advice, script } => {
                assert!(fix.contains(advice) && !fix.starts_with("nodeboot repair"), "{fix}");
                node.sh(&self.script(script));
            }
        }
    }

    /// `script` with `kubectl`'s login, and with variables for what has another name on a node of kubeadm's.
    fn script(&self, script: &str) -> String {
        let variables = if self.kind == Kind::Kubeadm { KUBEADMS_NAMES } else { OUR_NAMES };
        let login = "export KUBECONFIG=$(ls /etc/kubernetes/admin.conf 2>/dev/null || echo $KUBELET_LOGIN)";
        format!("{variables}\n{login}\n{script}")
    }

    fn perform(&self, cluster: &mut LiveCluster, actions: &[Action], run: fn(&Node, &str) -> String) {
        for action in actions {
            match action {
                Action::Run(on, script) => drop(run(cluster.node(*on), &self.script(script))),
                Action::Reboot if self.node == On::Master => cluster.master.restart(),
                Action::Reboot => cluster.agent.restart(),
            }
        }
    }
}

impl LiveCluster {
    fn node(&self, on: On) -> &Node {
        match on {
            On::Master => &self.master,
            On::Agent => &self.agent,
        }
    }
}
