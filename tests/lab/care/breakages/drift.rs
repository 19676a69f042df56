//! Files, units and mounts that differ from the config, and services that have stopped or hang.

use super::proofs::{API_IS_DOWN, ETCD_IS_DOWN, KUBELET_EXITS, KUBELET_IS_DOWN, RUNTIME_IS_DOWN};
use super::row::{agent, master};

rows! {
    stopped_kubelet + on_kubeadm: agent().of_aks_engine()
        .by("systemctl stop kubelet")
        .shown_by(KUBELET_IS_DOWN)
        .found_as("kubelet.service", "is stopped").is_repaired();
    #[ignore = "slow"]
    disabled_kubelet + on_kubeadm: agent().of_aks_engine()
        .by("systemctl disable kubelet")
        .and_a_reboot().shown_by("systemctl is-active multi-user.target; ! systemctl is-active kubelet")
        .found_as("units", "kubelet.service will not start at boot").is_repaired();
    #[ignore = "slow"]
    frozen_kubelet + on_kubeadm: agent().of_aks_engine()
        .by("pkill -STOP -x kubelet")
        .shown_by(KUBELET_IS_DOWN)
        .found_as("kubelet.service", "does not answer").is_repaired();
    #[ignore = "slow"]
    masked_kubelet: agent().of_aks_engine()
        .by("systemctl stop kubelet; ln -sf /dev/null /etc/systemd/system/kubelet.service; systemctl daemon-reload")
        .shown_by("! systemctl start kubelet")
        .found_as("/etc/systemd/system/kubelet.service", "differs").is_repaired();
    #[ignore = "slow"]
    unknown_kubelet_flag: agent().of_aks_engine()
        .by("sed -i 's/--anonymous-auth/--no-such-flag/' /etc/default/kubelet; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("/etc/default/kubelet", "differs").is_repaired();
    #[ignore = "slow"]
    missing_kubelet: agent().of_aks_engine()
        .by("rm /usr/local/bin/kubelet; systemctl restart kubelet")
        .shown_by(KUBELET_IS_DOWN)
        .found_as("kubernetes", "/usr/local/bin/kubelet").is_repaired();
    #[ignore = "slow"]
    corrupt_kubelet: agent().of_aks_engine()
        .by("cd /usr/local/bin; cp kubelet k; printf X | dd of=k bs=1 seek=9999999 conv=notrunc; touch -r kubelet k; mv k kubelet")
        .shown_by("! cmp /usr/local/bin/kubelet /srv/lab/upstream/bin/kubelet")
        .found_as("kubernetes", "not as it was installed").is_repaired();
    missing_cni_plugin: agent().of_aks_engine()
        .by("rm /opt/cni/bin/bridge")
        .stops_pods_with("FailedCreatePodSandBox")
        .found_as("cni-plugins", "/opt/cni/bin/bridge").is_repaired();
    #[ignore = "slow"]
    missing_kubeconfig: agent().of_aks_engine()
        .by("rm /var/lib/kubelet/kubeconfig; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("/var/lib/kubelet/kubeconfig", "is missing").is_repaired();
    #[ignore = "slow"]
    empty_cloud_config: agent().of_aks_engine()
        .by(": >/etc/kubernetes/azure.json")
        .shown_by("! jq -e .tenantId /etc/kubernetes/azure.json | grep .")
        .found_as("/etc/kubernetes/azure.json", "differs").is_repaired();
    #[ignore = "slow"]
    readable_key: agent().of_aks_engine()
        .by("chmod 644 /etc/kubernetes/certs/client.key")
        .shown_by("runuser -u nobody -- test -r /etc/kubernetes/certs/client.key")
        .found_as("client.key", "mode 0600").is_repaired();
    #[ignore = "slow"]
    truncated_ca: agent().of_aks_engine()
        .by("truncate -s 500 /etc/kubernetes/certs/ca.crt; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("ca.crt", "differs").is_repaired();
    #[ignore = "slow"]
    missing_serving_key: agent().of_aks_engine()
        .by("rm /etc/kubernetes/certs/kubeletserver.key; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("kubelet serving certificate", "missing").is_repaired();
    #[ignore = "slow"]
    broken_containerd_config: agent().of_aks_engine()
        .by("echo '[broken' >/etc/containerd/config.toml; systemctl restart containerd || true")
        .shown_by(RUNTIME_IS_DOWN)
        .found_as("/etc/containerd/config.toml", "differs").is_repaired();
    #[ignore = "slow"]
    masked_containerd + on_kubeadm: agent().of_aks_engine()
        .by("systemctl mask --now containerd")
        .shown_by(RUNTIME_IS_DOWN)
        .found_as("containerd.service", "is masked").is_repaired();
    #[ignore = "slow"]
    frozen_containerd + on_kubeadm: agent().of_aks_engine()
        .by("pkill -STOP -x containerd")
        .shown_by(RUNTIME_IS_DOWN)
        .found_as("containerd.service", "does not answer").is_repaired();
    #[ignore = "slow"]
    missing_pause_image: agent().of_aks_engine()
        .by("ctr -n k8s.io images rm --sync registry.lab.test:5000/pause:v1")
        .stops_pods_with("FailedCreatePodSandBox")
        .found_as("pause image", "is missing").is_repaired();
    #[ignore = "slow"]
    forwarding_turned_off + on_kubeadm: agent().of_aks_engine()
        .by("sysctl -w net.ipv4.ip_forward=0")
        .shown_by("grep -x 0 /proc/sys/net/ipv4/conf/eth0/forwarding")
        .found_as("sysctls", "net.ipv4.ip_forward").is_repaired();
    #[ignore = "slow"]
    stopped_etcd: master().of_aks_engine()
        .by("systemctl stop etcd")
        .shown_by(ETCD_IS_DOWN)
        .found_as("etcd.service", "is stopped").is_repaired();
    frozen_etcd: master().of_aks_engine()
        .by("pkill -STOP -x etcd")
        .shown_by(ETCD_IS_DOWN)
        .found_as("etcd.service", "does not answer").is_repaired();
    #[ignore = "slow"]
    etcd_key_of_another_owner: master().of_aks_engine()
        .by("chown root /etc/kubernetes/certs/etcdpeer0.key; systemctl restart etcd")
        .shown_by(ETCD_IS_DOWN)
        .found_as("etcdpeer0.key", "wrong owner").is_repaired();
    #[ignore = "slow"]
    etcd_data_of_another_owner: master().of_aks_engine()
        .by("systemctl stop etcd; chown -R root /var/lib/etcddisk/member; systemctl start etcd")
        .shown_by(ETCD_IS_DOWN)
        .found_as("/var/lib/etcddisk", "wrong owner").is_repaired();
    #[ignore = "slow"]
    unmounted_etcd_disk: master().of_aks_engine()
        .by("systemctl stop etcd; umount /var/lib/etcddisk; sed -i /etcddisk/d /etc/fstab")
        .shown_by(ETCD_IS_DOWN)
        .found_as("/var/lib/etcddisk", "is not mounted").is_repaired();
    #[ignore = "slow"]
    device_letter_in_fstab: master().of_aks_engine()
        .by("sed -i 's|^UUID=[^ ]*|/dev/sdc1|' /etc/fstab")
        .shown_by("findmnt --verify | grep 'unreachable source: /dev/sdc1'")
        .found_as("/var/lib/etcddisk", "adopt").is_repaired();
    #[ignore = "slow"]
    missing_etcd_settings: master().of_aks_engine()
        .by("rm /etc/default/etcd; systemctl restart etcd || true")
        .shown_by(ETCD_IS_DOWN)
        .found_as("/etc/default/etcd", "is missing").is_repaired();
    #[ignore = "slow"]
    full_etcd: master().of_aks_engine()
        .by("source /etc/environment; while head -c 1400000 /dev/zero |
            ETCDCTL_API=3 etcdctl --command-timeout 60s --endpoints $ETCDCTL_ENDPOINTS \
            --cacert $ETCDCTL_CA_FILE --cert $ETCDCTL_CERT_FILE --key $ETCDCTL_KEY_FILE put filler; do :; done")
        .shown_by("(kubectl create secret generic s$RANDOM$RANDOM 2>&1 || true) | grep 'space exceeded'")
        .found_as("etcd", "NOSPACE").is_repaired();
    #[ignore = "slow"]
    missing_manifest: master().of_aks_engine()
        .by("rm /etc/kubernetes/manifests/kube-scheduler.yaml")
        .shown_by("! pgrep -x kube-scheduler")
        .found_as("kube-scheduler.yaml", "is missing").is_repaired();
    #[ignore = "slow"]
    unknown_api_server_flag: master().of_aks_engine()
        .by("sed -i s/secure-port/secure-prot/ /etc/kubernetes/manifests/kube-apiserver.yaml")
        .shown_by(API_IS_DOWN)
        .found_as("kube-apiserver.yaml", "differs").is_repaired();
    #[ignore = "slow"]
    empty_front_proxy_ca: master().of_aks_engine()
        .by(": >/etc/kubernetes/certs/proxy-ca.crt; pkill -KILL -x kube-apiserver")
        .shown_by(API_IS_DOWN)
        .found_as("front-proxy certificates", "damaged").is_repaired();
    #[ignore = "slow"]
    frozen_api_server + on_kubeadm: master().of_aks_engine()
        .by("pkill -STOP -x kube-apiserver")
        .shown_by(API_IS_DOWN)
        .found_as("API server", "does not answer").is_repaired();
    #[ignore = "slow"]
    missing_encryption_config: master().of_aks_engine()
        .by("rm /etc/kubernetes/encryption-config.yaml; pkill -KILL -x kube-apiserver")
        .shown_by(API_IS_DOWN)
        .found_as("encryption-config.yaml", "is missing").is_repaired();
    #[ignore = "slow"]
    deleted_node: master().of_aks_engine()
        .by("kubectl delete node lab-master-0")
        .shown_by("! kubectl get node lab-master-0")
        .found_as("node lab-master-0", "has not registered").is_repaired();
}
