//! Faults that operators have reported in public, each with its issue on GitHub.

use super::proofs::{API_IS_DOWN, KUBELET_IS_DOWN};
use super::row::{On, agent, master};

const SERVER_POD: &str = r#"kubectl run server --image registry.lab.test:5000/busybox:v1 --overrides \
    '{"spec": {"nodeName": "lab-agent-0", "terminationGracePeriodSeconds": 0}}' -- httpd -f -p 8080"#;
const ASK_SERVER_POD: &str = "curl -s -m 5 $(kubectl get pod server -o jsonpath={.status.podIP}):8080";
const DEAD_WEBHOOK: &str = "kubectl create --validate=false -f - <<END
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: left-behind}
webhooks:
- name: policy.lab.test
  clientConfig: {service: {namespace: default, name: uninstalled}}
  rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  admissionReviewVersions: [v1]
  sideEffects: None
END";

rows! {
    // kubernetes/kubernetes#103110
    #[ignore = "slow"]
    missing_resolv_conf + on_kubeadm: agent()
        .by("ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf")
        .stops_pods_with("open /etc/resolv.conf")
        .found_as("/etc/resolv.conf", "is a link to")
        .is_fixed_by_hand("nameserver ADDRESS", "rm /etc/resolv.conf; echo nameserver 10.240.0.1 >/etc/resolv.conf");
    // projectcalico/cni-plugin#891
    #[ignore = "slow"]
    opt_mounted_noexec + on_kubeadm: agent()
        .by("mount --bind /opt /opt; mount -o remount,bind,noexec /opt")
        .stops_pods_with("permission denied")
        .found_as("/opt/cni/bin", "noexec")
        .afterwards(On::Agent, "umount --lazy /opt")
        .is_fixed_by_hand("mount -o remount,exec", "mount -o remount,bind,exec /opt");
    // k3s-io/k3s#4327
    #[ignore = "slow"]
    full_run + on_kubeadm: agent()
        .by("mount -o remount,size=32m /run; cat /dev/zero >/run/containerd/log.json || true")
        .stops_pods_with("no space left")
        .found_as("/run", "0 MiB free")
        .afterwards(On::Agent, "mount -o remount,size=50% /run")
        .is_fixed_by_hand("du -m -x /run", "rm /run/containerd/log.json");
    // kubernetes/kubernetes#99126. Without `bind`, a remount would reach the host's file system.
    #[ignore = "slow"]
    read_only_kubelet_directory + on_kubeadm: agent()
        .by("mount --rbind /var/lib/kubelet /var/lib/kubelet; mount -o remount,bind,ro /var/lib/kubelet")
        .stops_pods_with("read-only file system")
        .found_as("/var/lib/kubelet", "is read-only")
        .spoiling_the_cluster()
        .is_fixed_by_hand("mount -o remount,rw", "mount -o remount,bind,rw /var/lib/kubelet");
    // aws/amazon-vpc-cni-k8s#1360
    #[ignore = "slow"]
    loopback_down + on_kubeadm: agent()
        .by("ip link set lo down")
        .shown_by(KUBELET_IS_DOWN)
        .found_as("loopback interface", "is down")
        .is_repaired();
    // kubernetes/kubernetes#67183
    #[ignore = "slow"]
    bridge_without_an_address + on_kubeadm: agent()
        .given(On::Master, &format!("{SERVER_POD}; timeout 300 sh -c 'until {ASK_SERVER_POD}; do sleep 1; done'"))
        .by("ip -4 address flush dev $BRIDGE")
        .shown_on(On::Master, &format!("! {ASK_SERVER_POD}"))
        .found_as("bridge", "is missing its address")
        .afterwards(On::Master, &format!("{ASK_SERVER_POD} && kubectl delete pod server"))
        .is_repaired();
    // containerd/containerd#11609
    #[ignore = "slow"]
    directory_at_the_runtimes_socket + on_kubeadm: agent()
        .by("systemctl stop containerd; rm -f /run/containerd/containerd.sock; mkdir /run/containerd/containerd.sock
            systemctl start containerd || true")
        .shown_by("! timeout 10 ctr --connect-timeout 1s version")
        .found_as("/run/containerd/containerd.sock", "is a directory")
        .is_repaired();
    // kubernetes-sigs/kubespray#9504
    #[ignore = "slow"]
    missing_runc + on_kubeadm: agent()
        .by("mv /usr/sbin/runc /root/runc")
        .stops_pods_with("executable file not found")
        .found_as("runc", "is missing")
        .is_fixed_by_hand("apt-get install --reinstall", "mv /root/runc /usr/sbin/runc");
    // containerd/containerd#3369
    #[ignore = "slow"]
    deleted_snapshots + on_kubeadm: agent()
        .by("rm -r /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/*")
        .stops_pods_with("failed to stat parent")
        .found_as("overlayfs/snapshots/", "is missing")
        .spoiling_the_cluster()
        .is_repaired_by_ending_pods();
    // kubernetes/kubernetes#48792, where the same setting for plain HTTP breaks the pods' probes.
    #[ignore = "slow"]
    proxy_for_every_service: agent()
        .by("mkdir -p /etc/systemd/system.conf.d; cd /etc/systemd/system.conf.d
            printf '[Manager]\\nDefaultEnvironment=https_proxy=http://127.0.0.1:3128\\n' >proxy.conf
            systemctl daemon-reexec; systemctl restart kubelet")
        .shown_by("journalctl -u kubelet | grep proxyconnect")
        .found_as("kubelet.service", "has the proxy http://127.0.0.1:3128")
        .spoiling_the_cluster()
        .is_fixed_by_hand(
            "nodeboot apply --set 'kubelet.environment.NO_PROXY=10.240.255.5'",
            "nodeboot apply --set 'kubelet.environment.NO_PROXY=10.240.255.5'",
        );
    // ionos-cloud/cluster-api-provider-proxmox#289
    #[ignore = "slow"]
    changed_host_name + on_kubeadm: agent().of_aks_engine()
        .by("hostname renamed; systemctl restart kubelet")
        .shown_on(On::Master, "kubectl get node lab-agent-0 | grep NotReady")
        .found_as("host name", "is renamed")
        .spoiling_the_cluster()
        .is_fixed_by_hand("set-hostname lab-agent-0", "hostnamectl set-hostname lab-agent-0; systemctl restart kubelet");
    // k3s-io/k3s#6815
    #[ignore = "slow"]
    webhook_with_no_service + on_kubeadm: master()
        .by(DEAD_WEBHOOK)
        .shown_by("! kubectl run refused --image any --dry-run=server")
        .found_as("webhook policy.lab.test", "makes the API server reject pods")
        .is_fixed_by_hand(
            "kubectl delete mutatingwebhookconfigurations left-behind",
            "kubectl delete mutatingwebhookconfigurations left-behind",
        );
    // etcd-io/etcd#7820
    #[ignore = "slow"]
    etcd_member_that_never_started: master()
        .by("set -a; source /etc/environment
            ETCDCTL_API=3 etcdctl member add second --peer-urls https://10.240.255.6:2380")
        .shown_by(API_IS_DOWN)
        .found_as("etcd", "10.240.255.6:2380 was added, and never started")
        .spoiling_the_cluster()
        .is_fixed_by_hand(
            "nodeboot etcd restore, with a copy of member/snap/db",
            "cp /var/lib/etcddisk/member/snap/db /root/db; nodeboot etcd restore /root/db --yes",
        );
}
