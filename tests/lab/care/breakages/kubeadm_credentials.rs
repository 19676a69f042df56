//! Certificates, keys and kubeconfigs that a node of kubeadm's has lost. `repair` issues them from the CA where it can.

use super::kubeadm::{master, worker};
use super::kubelet::CANNOT_LOG_IN;
use super::proofs::{API_IS_DOWN, KUBELET_EXITS};
use super::row::On::Master;
use super::row::Row;

/// kubeadm finds every certificate of its own, and would write none of them differently.
const KUBEADM_AGREES: &str = "test -z \"$(kubeadm certs check-expiration | grep -E 'MISSING|invalid')\"
    for phase in certs kubeconfig; do kubeadm init phase $phase all --config /root/kubeadm.yaml; done";

/// A row whose damage, done in /etc/kubernetes, keeps `program` from starting again.
fn stopping(program: &str, damage: &str) -> Row {
    master().by(&format!("cd /etc/kubernetes; {damage}; pkill -KILL -x {program}")).afterwards(Master, KUBEADM_AGREES)
}

rows! {
    lost_certificate_of_the_api_server: stopping("kube-apiserver", "rm pki/apiserver.crt pki/apiserver.key")
        .shown_by(API_IS_DOWN)
        .found_as("pki/apiserver.crt", "is missing").is_repaired();
    #[ignore = "slow"]
    torn_key_of_etcd: stopping("etcd", "truncate -s 100 pki/etcd/peer.key")
        .shown_by(API_IS_DOWN)
        .found_as("etcd/peer.key", "is damaged").is_repaired();
    #[ignore = "slow"]
    every_leaf_lost: stopping("'etcd|kube-apiserver'", "rm pki/{apiserver*,front-proxy-client.*,etcd/{server,peer,health}*} {admin,scheduler,controller-manager}.conf")
        .shown_by("! curl -fsSk -m 5 https://127.0.0.1:6443/livez")
        .found_as("/etc/kubernetes/", "is missing").is_repaired();
    #[ignore = "slow"]
    emptied_kubeconfig_of_the_scheduler: stopping("kube-scheduler", ": >scheduler.conf")
        .shown_by("! pgrep -x kube-scheduler")
        .found_as("scheduler.conf", "is damaged").is_repaired();
    #[ignore = "slow"]
    lost_public_key_of_the_service_accounts: stopping("kube-apiserver", "rm pki/sa.pub")
        .shown_by(API_IS_DOWN)
        .found_as("sa.pub", "is missing").is_repaired();
    #[ignore = "slow"]
    deleted_binding_of_the_admin: master()
        .by("kubectl delete clusterrolebinding kubeadm:cluster-admins")
        .shown_by("! kubectl get nodes")
        .found_as("admin.conf", "has no rights").is_repaired();
    #[ignore = "slow"]
    dead_server_of_the_scheduler: stopping("kube-scheduler", "sed -i /server:/s/:6443/:6444/ scheduler.conf")
        .shown_by("grep -q 6444.*refused /var/log/pods/*_kube-scheduler*/*/*.log")
        .found_as("scheduler.conf", "cannot be reached")
        .is_fixed_by_hand("correct its `server`", "sed -i /server:/s/:6444/:6443/ /etc/kubernetes/scheduler.conf; pkill -x kube-scheduler");
    #[ignore = "slow"]
    empty_front_proxy_ca: stopping("kube-apiserver", "cp pki/front-proxy-ca.crt /root/; : >pki/front-proxy-ca.crt")
        .shown_by(API_IS_DOWN)
        .found_as("front-proxy-ca.crt", "is damaged")
        .is_fixed_by_hand("copy it from another master", "mv /root/front-proxy-ca.crt /etc/kubernetes/pki/");
    #[ignore = "slow"]
    lost_login_of_the_masters_kubelet: master()
        .by("rm -r /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("kubelet.conf", "is missing").is_repaired();
    #[ignore = "slow"]
    torn_kubeconfig: worker()
        .by("truncate -s 300 $KUBELET_LOGIN; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("kubelet.conf", "is damaged").is_repaired();
    #[ignore = "slow"]
    truncated_ca: worker()
        .by("truncate -s 500 /etc/kubernetes/pki/ca.crt; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("ca.crt", "is damaged").is_repaired();
    #[ignore = "slow"]
    torn_serving_key: worker()
        .by(": >/var/lib/kubelet/pki/kubelet.key; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("kubelet.crt", "is lost or damaged").is_repaired();
    #[ignore = "slow"]
    torn_certificate_of_a_worker: worker()
        .by("truncate -s 300 /var/lib/kubelet/pki/kubelet-client-current.pem; systemctl restart kubelet")
        .shown_by(CANNOT_LOG_IN)
        .found_as("kubelet-client-current.pem", "is truncated or corrupt")
        .is_fixed_by_hand("nodeboot certs renew --token", "nodeboot certs renew --token abcdef.0123456789abcdef");
}
