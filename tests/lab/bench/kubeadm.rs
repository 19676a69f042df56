//! A cluster from config files, against kubeadm with the same binaries, images, runtime config and bridge.

use super::{Table, profile, rounds, settle, time_to_ready};
use crate::harness::{Image, Lab, Node};
use crate::support::cluster::{fixture, version};

/// Outside the clock, as a package would have done it.
const PREPARE: &str = r#"nodeboot render --config /root/node/node.yaml --set runtime.cgroupDriver=cgroupfs --out /root/rendered
    cp -r /root/rendered/etc/containerd /etc/; systemctl restart containerd
    cp /srv/lab/upstream/bin/kubeadm /usr/local/bin/
    printf '%s\n' [Service] Restart=always RestartSec=1 EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env \
        'ExecStart=/usr/local/bin/kubelet --oom-score-adj=0 --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS \' \
        '--kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf' \
        >/etc/systemd/system/kubelet.service
    systemctl daemon-reload; sysctl -w net.ipv4.ip_forward=1"#;

/// Gives kubeadm the etcd that nodeboot's master has: the same binary, unit, flags and TLS, with no data and not yet started.
const PREPARE_ETCD: &str = "useradd --system etcd; install -d -o etcd -m 700 /var/lib/etcddisk; cd /root/rendered
    cp --parents etc/default/etcd etc/systemd/system/etcd.service /
    install -D -o etcd -t /etc/kubernetes/certs etc/kubernetes/certs/etcd*; systemctl daemon-reload";
const INIT: &str =
    "systemctl start etcd; timeout 90 kubeadm init --config /root/kubeadm.yaml --ignore-preflight-errors all";
const JOIN: &str = "timeout 90 kubeadm join 10.240.255.5:443 --token abcdef.0123456789abcdef \
    --discovery-token-unsafe-skip-ca-verification --ignore-preflight-errors all";

#[test]
#[ignore = "benchmark"]
fn a_master_and_an_agent() {
    let (mut table, release) = (Table::default(), version("KUBERNETES_VERSION"));
    for tool in (0..rounds()).flat_map(|_| ["kubeadm", "nodeboot"]) {
        let lab = Lab::new();
        let cluster = lab.init(&release, &[]);
        let (master, agent) = (cluster.master(Image::Baked, 0), cluster.agent(Image::Baked));
        let mut start = |role: &str, node: &Node, kubeadm: &str| {
            node.sh(&format!("cd /usr/local/bin; cp kubelet-{release} kubelet; cp kubectl-{release} kubectl"));
            if tool == "kubeadm" {
                node.sh(PREPARE);
                if role == "master" {
                    node.sh(PREPARE_ETCD);
                }
                node.write("/root/kubeadm.yaml", 0o600, fixture("kubeadm/benchmark.yaml").replace("RELEASE", &release));
            }
            let work = || if tool == "kubeadm" { node.run(kubeadm) } else { node.apply("--wait ready") }.exits(0);
            let start = time_to_ready(&master, node, || drop(work()));
            profile(node);
            table.add(format!("Config-file {role}: {tool} to Ready, s"), start.ready);
        };
        start("master", &master, INIT);
        settle();
        start("agent", &agent, JOIN);
    }
}
