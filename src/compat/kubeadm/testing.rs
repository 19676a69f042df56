//! The files of kubeadm's nodes, for unit tests.

use serde_json::{Value, json};

use super::node;
use super::paths::{KUBEADM_FLAGS, KUBELET_KUBECONFIG, pki};
use crate::component::check::fixture::{TestCa, TestNode};
use crate::facts::Facts;
use crate::spec::node::Node;
use crate::spec::{Cluster, kubeconfig, paths};
use crate::sys::root::Attributes;
use crate::x509::{self, KeyPair};

const DROP_IN: &str = r#"[Service]
Environment="A=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="B=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $A $B $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS"#;
/// The file that the kubelet's link leads to.
pub const DATED_PAIR: &str = "/var/lib/kubelet/pki/kubelet-client-2020-01-01-00-00-00.pem";

/// A cluster's CAs.
pub struct TestCluster {
    pub ca: TestCa,
    pub etcd_ca: TestCa,
    pub front_proxy_ca: TestCa,
    /// When the other certificates expire, in days from today.
    pub days: i64,
}

impl TestCluster {
    /// One whose certificates last a year.
    pub fn new() -> Self {
        let [ca, etcd_ca, front_proxy_ca] = ["kubernetes", "etcd-ca", "proxy-ca"].map(|name| TestCa::new(name, 3650));
        Self { ca, etcd_ca, front_proxy_ca, days: 365 }
    }

    /// The worker `node-0`.
    pub fn worker(&self) -> TestNode {
        let mut machine = TestNode::unknown();
        machine.write("/usr/bin/kubelet", "#!/bin/sh\n");
        machine.write("/usr/lib/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet");
        machine.write("/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf", DROP_IN);
        machine.write(KUBEADM_FLAGS, "KUBELET_KUBEADM_ARGS=\"\"");
        let config =
            json!({"kind": "KubeletConfiguration", "rotateCertificates": true, "staticPodPath": paths::MANIFESTS});
        machine.write(paths::KUBELET_CONFIG, config.to_string());
        machine.write(pki("ca.crt"), self.ca.pair.cert.pem());
        let own = self.ca.issue("system:node:node-0", self.days);
        machine.write_private(DATED_PAIR, format!("{}{}", own.cert.pem(), own.key.expose()));
        let dated = std::path::Path::new(DATED_PAIR).file_name().unwrap();
        std::os::unix::fs::symlink(dated, machine.cx.root.join(paths::KUBELET_OWN_PAIR)).unwrap();
        let login = json!({"client-certificate": paths::KUBELET_OWN_PAIR, "client-key": paths::KUBELET_OWN_PAIR});
        machine.write_private(KUBELET_KUBECONFIG, self.kubeconfig(login));
        machine.read_kubeadm_node();
        machine
    }

    /// The master `node-0`, with a stacked etcd.
    pub fn master(&self) -> TestNode {
        let mut machine = self.worker();
        let write_pair = |stem: &str, pair: &KeyPair| {
            machine.write(pki(&format!("{stem}.crt")), pair.cert.pem());
            machine.write_private(pki(&format!("{stem}.key")), pair.key.expose());
        };
        for (name, ca, leaves) in [
            ("ca", &self.ca, &["apiserver", "apiserver-kubelet-client"][..]),
            ("front-proxy-ca", &self.front_proxy_ca, &["front-proxy-client"]),
            (
                "etcd/ca",
                &self.etcd_ca,
                &["etcd/server", "etcd/peer", "etcd/healthcheck-client", "apiserver-etcd-client"],
            ),
        ] {
            write_pair(name, &ca.pair);
            for leaf in leaves {
                write_pair(leaf, &ca.issue(leaf, self.days));
            }
        }
        let signing_key = x509::testing::authority("sa").key;
        machine.write_private(pki("sa.key"), signing_key.expose());
        machine.write(pki("sa.pub"), x509::check_key(&signing_key).unwrap().public_key_pem());
        for name in ["admin", "controller-manager", "scheduler"] {
            let login = kubeconfig::by_pair(&self.ca.issue(name, self.days));
            machine.write_private(paths::kubeconfig(name), self.kubeconfig(login));
        }
        let api_server = ["advertise-address=192.0.2.5", "service-cluster-ip-range=10.96.0.0/12"];
        machine.write_pod("kube-apiserver", "v1.34.3", &api_server);
        machine.write_pod("kube-controller-manager", "v1.34.3", &[]);
        machine.write_pod("kube-scheduler", "v1.34.3", &[]);
        let etcd = [
            "name=node-0",
            "data-dir=/var/lib/etcddisk/etcd",
            "listen-client-urls=https://127.0.0.1:2379",
            "initial-advertise-peer-urls=https://192.0.2.5:2380",
            "initial-cluster=node-0=https://192.0.2.5:2380",
            "trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt",
            "cert-file=/etc/kubernetes/pki/etcd/server.crt",
            "key-file=/etc/kubernetes/pki/etcd/server.key",
            "peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt",
            "peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt",
            "peer-key-file=/etc/kubernetes/pki/etcd/peer.key",
        ];
        machine.write_pod("etcd", "3.5.16-0", &etcd);
        machine.read_kubeadm_node();
        machine
    }

    fn kubeconfig(&self, login: Value) -> String {
        kubeconfig::document(&Cluster::default(), "https://api.test:6443", &self.ca.pair.cert, login).to_string()
    }
}

impl TestNode {
    /// Reads the machine anew, as each command does.
    pub fn read_kubeadm_node(&mut self) -> &Node {
        let mut facts = Facts::default();
        facts.network.hostname = "a-later-name".into();
        facts.network.address = Some([192, 0, 2, 9].into());
        let node = node::read(&self.cx.root, &facts, None).unwrap();
        self.cx.planned_paths = super::own_paths(&self.cx.root, &node);
        self.cx.node.insert(node)
    }

    /// Writes the manifest of a static pod that has /etc/kubernetes mounted.
    pub fn write_pod(&self, name: &str, tag: &str, flags: &[&str]) {
        let command: Vec<_> = [name.into()].into_iter().chain(flags.iter().map(|flag| format!("--{flag}"))).collect();
        let mounts = json!([{"name": "all", "mountPath": "/etc/kubernetes"}]);
        let container =
            json!({"name": name, "image": format!("{name}:{tag}"), "command": command, "volumeMounts": mounts});
        let spec =
            json!({"containers": [container], "volumes": [{"name": "all", "hostPath": {"path": "/etc/kubernetes"}}]});
        let pod = json!({"kind": "Pod", "metadata": {"name": name, "namespace": "kube-system"}, "spec": spec});
        self.write(paths::manifest(name), pod.to_string());
    }

    fn write_private(&self, path: impl AsRef<std::path::Path>, text: impl AsRef<[u8]>) {
        self.cx.root.write(path.as_ref(), Attributes::mode(0o600), text.as_ref()).unwrap();
    }
}
