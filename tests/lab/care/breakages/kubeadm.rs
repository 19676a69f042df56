//! The rows that differ on a node of kubeadm's, where no config tells what a file should hold.

use super::firewall::{POD_IS_CUT_OFF, with_a_pod};
use super::kubelet::drop_in;
use super::masters::{RESTORE, SNAPSHOT};
use super::network::ASK_KUBELET;
use super::proofs::{API_IS_DOWN, KUBELET_EXITS, KUBELET_IS_DOWN, RUNTIME_IS_DOWN};
use super::row::On::{Agent, Master};
use super::row::{self, Row};
use crate::clusters::networks::NAT_CARD;

const ETCDCTL: &str = "cd /etc/kubernetes/pki/etcd; /srv/lab/*-kubeadm/bin/etcdctl --endpoints https://127.0.0.1:2379 \
    --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key";
const PAUSE: &str = "$(sed -n 's/sandbox_image = //p' /etc/containerd/config.toml | tr -d '\"')";
const API_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

/// Breaks kubeadm's master.
pub fn master() -> Row {
    row::master().of_kubeadm()
}

/// Breaks kubeadm's worker.
pub fn worker() -> Row {
    row::agent().of_kubeadm()
}

rows! {
    #[ignore = "slow"]
    masked_kubelet: worker()
        .by("systemctl mask --now kubelet")
        .shown_by("! systemctl start kubelet")
        .found_as("kubelet.service", "is masked").is_repaired();
    #[ignore = "slow"]
    unknown_kubelet_flag: worker()
        .by("echo KUBELET_EXTRA_ARGS=--no-such-flag >/etc/default/kubelet; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("kubelet.service", "keeps exiting")
        .is_fixed_by_hand("journalctl -u kubelet.service, and fix the error", ": >/etc/default/kubelet");
    #[ignore = "slow"]
    missing_kubelet: worker()
        .by("mv /usr/bin/kubelet /root/; systemctl restart kubelet")
        .shown_by(KUBELET_IS_DOWN)
        .found_as("/usr/bin/kubelet", "is missing")
        .is_fixed_by_hand("install the package kubelet again", "mv /root/kubelet /usr/bin/");
    #[ignore = "slow"]
    emptied_kubelet_config: worker()
        .by("cp /var/lib/kubelet/config.yaml /root/; : >/var/lib/kubelet/config.yaml; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("/var/lib/kubelet/config.yaml", "is damaged")
        .is_fixed_by_hand("copy it from another node", "mv /root/config.yaml /var/lib/kubelet/");
    #[ignore = "slow"]
    drop_in_that_replaces_the_command: worker()
        .by(&drop_in("/etc/systemd/system", "kubelet", "ExecStart=\\nExecStart=/usr/bin/kubelet --config=/gone.yaml"))
        .shown_by(KUBELET_EXITS)
        .found_as("/gone.yaml", "is missing")
        .is_fixed_by_hand(
            "systemctl cat kubelet",
            "rm /etc/systemd/system/kubelet.service.d/50-theirs.conf; systemctl daemon-reload",
        );
    #[ignore = "slow"]
    missing_cni_plugin: worker()
        .by("mv /opt/cni/bin/bridge /root/")
        .stops_pods_with("FailedCreatePodSandBox")
        .found_as("10-lab.conflist", "bridge")
        .is_fixed_by_hand("install bridge", "mv /root/bridge /opt/cni/bin/");
    #[ignore = "slow"]
    deleted_cni_config: worker()
        .by("mv $CNI_CONFIG /root/")
        .shown_on(Master, "kubectl get node lab-agent-0 | grep NotReady")
        .found_as("pod network", "is not ready")
        .is_fixed_by_hand("add-on", "cp /root/*.conflist $CNI_CONFIG");
    #[ignore = "slow"]
    broken_containerd_config: worker()
        .by("echo '[broken' >>/etc/containerd/config.toml; systemctl restart containerd || true")
        .shown_by(RUNTIME_IS_DOWN)
        .found_as("/etc/containerd/config.toml", "is not valid TOML")
        .is_fixed_by_hand("correct it", "sed -i '$d' /etc/containerd/config.toml; systemctl restart containerd");
    #[ignore = "slow"]
    cri_turned_off_by_a_packages_config: worker()
        .by(r#"sed -i '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]' /etc/containerd/config.toml
            systemctl restart containerd kubelet"#)
        .shown_by(KUBELET_EXITS)
        .found_as("/etc/containerd/config.toml", "turns off the CRI")
        .is_fixed_by_hand("disabled_plugins", "sed -i 2d /etc/containerd/config.toml; systemctl restart containerd");
    #[ignore = "slow"]
    missing_pause_image: worker()
        .by(&format!("ctr -n k8s.io images rm --sync {PAUSE}"))
        .by_on(Master, "kubectl run stuck --image registry.lab.test:5000/busybox:v1")
        .shown_by("journalctl -u kubelet | grep 'stuck_default.*failed to get sandbox image'")
        .found_as("pod sandboxes", "default/stuck").afterwards(Master, "kubectl delete pod stuck --now")
        .is_fixed_by_hand("the runtime's error", &format!("ctr -n k8s.io images tag registry.lab.test:5000/pause:v1 {PAUSE}"));
    #[ignore = "slow"]
    reload_that_empties_forward: with_a_pod(worker())
        .by("iptables -P FORWARD DROP; iptables -F FORWARD")
        .shown_on(Master, POD_IS_CUT_OFF)
        .found_as("firewall", "`iptables -P FORWARD DROP` drops the traffic")
        .spoiling_the_cluster()
        .is_repaired();
    #[ignore = "slow"]
    address_that_nobody_reaches: worker()
        .by(&format!("{NAT_CARD}; systemctl restart kubelet"))
        .shown_on(Master, &format!("kubectl get node lab-agent-0 -o wide | grep 192.168.121.15; ! {ASK_KUBELET}"))
        .found_as("address 192.168.121.15", "reaches only 10.240.0.20")
        .spoiling_the_cluster()
        .is_fixed_by_hand(
            "--node-ip",
            "echo KUBELET_EXTRA_ARGS=--node-ip=10.240.0.20 >/etc/default/kubelet; systemctl restart kubelet",
        );
    #[ignore = "slow"]
    proxy_for_every_service: worker()
        .by("mkdir -p /etc/systemd/system.conf.d; cd /etc/systemd/system.conf.d
            printf '[Manager]\\nDefaultEnvironment=https_proxy=http://127.0.0.1:3128\\n' >proxy.conf
            systemctl daemon-reexec; systemctl restart kubelet")
        .shown_by("journalctl -u kubelet | grep proxyconnect")
        .found_as("kubelet.service", "has the proxy http://127.0.0.1:3128")
        .spoiling_the_cluster()
        .is_fixed_by_hand("NO_PROXY", "echo NO_PROXY=10.240.255.5 >>/etc/default/kubelet; systemctl restart kubelet");
    #[ignore = "slow"]
    missing_manifest: master()
        .by("mv /etc/kubernetes/manifests/kube-scheduler.yaml /var/tmp/")
        .shown_by("! pgrep -x kube-scheduler")
        .found_as("kube-scheduler.yaml", "is missing")
        .is_fixed_by_hand(
            "kubeadm init phase control-plane scheduler --config cluster.yaml",
            r#"cd /root; eval "$(nodeboot doctor --output json | jq -r '.findings[0].fix')""#,
        );
    #[ignore = "slow"]
    unknown_api_server_flag: master()
        .by(&format!("cd /root; sed s/--secure-port/--secure-prot/ {API_MANIFEST} >edited; cp {API_MANIFEST} .; mv edited {API_MANIFEST}"))
        .shown_by("grep 'unknown flag' /var/log/containers/kube-apiserver-*")
        .found_as("kube-apiserver", "does not run")
        .is_fixed_by_hand("kube-apiserver-*.log, and fix the error", &format!("mv /root/kube-apiserver.yaml {API_MANIFEST}"));
    #[ignore = "slow"]
    damaged_etcd_log: master()
        .given(Master, SNAPSHOT)
        .by("pkill -STOP -x etcd; cd $ETCD_DATA/member/wal
            printf 'Z%.0s' {1..64} | dd of=$(ls *.wal | tail -n 1) bs=1 seek=20000 conv=notrunc status=none
            pkill -KILL -x etcd")
        .shown_by("grep -riE 'crc mismatch|wal.*(error|fail)|(error|fail).*wal' /var/log/pods/*_etcd-*")
        .found_as(".wal", "is damaged at byte")
        .spoiling_the_cluster()
        .is_fixed_by_hand("nodeboot etcd restore", &format!("nodeboot repair && exit 1; {RESTORE}"));
    #[ignore = "slow"]
    etcd_member_that_never_started: master()
        .by(&format!("{ETCDCTL} member add second --peer-urls https://10.240.255.6:2380"))
        .shown_by(API_IS_DOWN)
        .found_as("etcd", "10.240.255.6:2380 was added, and never started")
        .spoiling_the_cluster()
        .is_fixed_by_hand(
            "nodeboot etcd restore, with a copy of member/snap/db",
            "cp $ETCD_DATA/member/snap/db /root/db; nodeboot etcd restore /root/db --yes",
        );
    #[ignore = "slow"]
    deleted_kube_proxy: master()
        .by("kubectl -n kube-system delete daemonset kube-proxy")
        .shown_on(Agent, "! pgrep -x kube-proxy")
        .found_as("kube-proxy", "has no pod on this node")
        .is_fixed_by_hand("kubeadm init phase addon kube-proxy", "kubeadm init phase addon kube-proxy --config /root/kubeadm.yaml");
    #[ignore = "slow"]
    deleted_node: worker()
        .by_on(Master, "kubectl delete node lab-agent-0")
        .shown_on(Master, "! kubectl get node lab-agent-0")
        .found_as("node lab-agent-0", "has not registered")
        .spoiling_the_cluster()
        .is_repaired();
}
