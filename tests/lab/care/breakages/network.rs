//! The pod network, the node's address and the built-in add-ons.

use super::row::{On, Row, agent, master};
use crate::clusters::networks::NAT_CARD;
use crate::harness::move_to;

const OWN_CONFIG: &str = "/etc/cni/net.d/10-containerd-net.conflist";
const OTHER_NETWORK: &str = r#"echo '{"name": "other", "cniVersion": "0.3.1", "type": "bridge", "bridge": "cni0",
    "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.88.0.0/16"}}' >/etc/cni/net.d/05-other.conf"#;
const POD_RANGE: &str = "$(jq -r '.plugins[0].ipam | .subnet // .ranges[0][0].subnet' $CNI_CONFIG)";
/// Starts the pod `old` on the agent, which serves a page.
const START_POD: &str = r#"kubectl run old --image registry.lab.test:5000/busybox:v1 \
    --overrides '{"spec": {"nodeName": "lab-agent-0"}}' -- sh -c 'echo hello >/tmp/index.html; httpd -f -p 8080 -h /tmp'
    kubectl wait --for condition=Ready --timeout 300s pod/old"#;
const GET_PAGE: &str = r#"curl -fsS -m 5 "$(kubectl get pod old -o jsonpath={.status.podIP}):8080""#;
pub const ASK_KUBELET: &str = "kubectl get --request-timeout 10s --raw /api/v1/nodes/lab-agent-0/proxy/healthz";

/// What a cure does to a pod.
#[derive(Clone, Copy)]
enum Pod {
    KeepsRunning,
    /// Once or twice, because the kubelet may start the container again in the sandbox that is being stopped.
    Restarts,
}

/// A row about a pod that ran before the damage, and must serve after the cure.
fn with_a_pod(row: Row, pod: Pod) -> Row {
    let restarts = match pod {
        Pod::KeepsRunning => "0",
        Pod::Restarts => "[12]",
    };
    let count = "kubectl get pod old -o jsonpath={.status.containerStatuses[0].restartCount}";
    row.afterwards(On::Master, &format!("{GET_PAGE}; [[ $({count}) == {restarts} ]]"))
        .afterwards(On::Master, "kubectl delete pod old --force --ignore-not-found")
}

/// A row whose damage cuts a running pod off.
fn cutting_a_pod_off(damage: &str, pod: Pod) -> Row {
    let row = agent().given(On::Master, &format!("{START_POD}\nuntil {GET_PAGE}; do sleep 1; done"));
    with_a_pod(row, pod).by(damage).shown_on(On::Master, &format!("! {GET_PAGE}"))
}

rows! {
    #[ignore = "slow"]
    emptied_service_rules + on_kubeadm: agent()
        .given(On::Agent, "until (($(ps -o etimes= -C kube-proxy) > 20)); do sleep 1; done")
        .by("iptables -t nat -F KUBE-SERVICES")
        .shown_by("! curl -sk -m 5 https://10.96.0.1/healthz")
        .found_as("kube-proxy", "has no rules")
        .is_repaired();
    #[ignore = "slow"]
    torn_plugin_of_the_image + on_kubeadm: agent()
        .by("cp /opt/cni/bin/host-local /root/; truncate -s 100000 /opt/cni/bin/host-local")
        .stops_pods_with("failed to setup network")
        .found_as("/opt/cni/bin/host-local", "is cut short")
        .is_fixed_by_hand("copy it", "mv /root/host-local /opt/cni/bin/");
    earlier_clusters_cni_config + on_kubeadm: agent()
        .by(r#"echo '{"name": "old", "cniVersion": "0.3.1", "plugins": [{"type": "calico"}]}' >/etc/cni/net.d/10-calico.conflist"#)
        .stops_pods_with("calico")
        .found_as("10-calico.conflist", "needs the plugin calico")
        .afterwards(On::Agent, "grep calico /var/lib/nodeboot/set-aside/v1/*/etc/cni/net.d/10-calico.conflist")
        .is_repaired();
    #[ignore = "slow"]
    later_cni_config_in_place_of_the_nodes_own: agent()
        .by(&format!(r#"rm {OWN_CONFIG}; echo '{{"name": "lo", "cniVersion": "0.3.1", "type": "loopback"}}' >/etc/cni/net.d/99-lo.conf"#))
        .stops_pods_with("failed to find network info")
        .found_as("99-lo.conf", "another network's CNI config")
        .is_repaired();
    #[ignore = "slow"]
    torn_bridge_config: agent()
        .by(&format!("truncate -s 40 {OWN_CONFIG}"))
        .shown_on(On::Master, "kubectl get node lab-agent-0 | grep NotReady")
        .found_as(OWN_CONFIG, "is not JSON")
        .is_repaired();
    #[ignore = "slow"]
    deleted_bridge_config: agent()
        .by(&format!("rm {OWN_CONFIG}"))
        .shown_on(On::Master, "kubectl get node lab-agent-0 | grep NotReady")
        .found_as(OWN_CONFIG, "is missing")
        .is_repaired();
    #[ignore = "slow"]
    pod_left_on_another_network: with_a_pod(agent(), Pod::Restarts)
        .by(OTHER_NETWORK)
        .by_on(On::Master, START_POD)
        .by("rm /etc/cni/net.d/05-other.conf")
        .shown_on(On::Master, "kubectl get pod old -o jsonpath={.status.podIP} | grep ^10.88")
        .found_as("pods", "no longer has: default/old")
        .is_repaired_by_ending_pods();
    #[ignore = "slow"]
    leaked_leases + on_kubeadm: with_a_pod(agent(), Pod::KeepsRunning)
        .given(On::Master, START_POD)
        .by(&format!(r#"net={POD_RANGE}; cd $LEASES
            for i in {{2..254}}; do [[ -e ${{net%.*}}.$i ]] || printf '%064x\r\neth0' $i >${{net%.*}}.$i; done"#))
        .stops_pods_with("no IP addresses available")
        .found_as("/var/lib/cni/networks/", "that no longer exist, and only 0 are free")
        .is_repaired();
    #[ignore = "slow"]
    address_given_out_twice + on_kubeadm: agent()
        .given(On::Master, START_POD)
        .by("cd $LEASES; lease=$(ls -t 10.* | head -1); rm $lease
            printf ${lease%.*}.$((${lease##*.} - 1)) >last_reserved_ip.0")
        .by_on(On::Master, &START_POD.replace("old", "twin"))
        .shown_on(On::Master, "kubectl get pod old twin -o json | jq -e '[.items[].status.podIP] | .[0] == .[1]'")
        .found_as("pods", "that another pod has been given: default/old")
        .afterwards(On::Master, "kubectl delete pod old twin --force")
        .is_repaired_by_ending_pods();
    #[ignore = "slow"]
    node_registered_again_with_another_range: with_a_pod(agent(), Pod::Restarts)
        .given(On::Master, START_POD)
        .by_on(On::Master, "kubectl delete node lab-agent-0")
        .by("systemctl restart kubelet")
        .shown_by(&format!(r#"range=$(kubectl get node lab-agent-0 -o jsonpath={{.spec.podCIDR}}); ! grep "$range" {OWN_CONFIG}"#))
        .found_as("pod range", "but the cluster has given this node")
        .is_repaired_by_ending_pods();
    #[ignore = "slow"]
    bridge_down + on_kubeadm: cutting_a_pod_off("ip link set $BRIDGE down", Pod::KeepsRunning)
        .found_as("bridge ", "is down")
        .is_repaired();
    #[ignore = "slow"]
    bridge_with_another_address + on_kubeadm: cutting_a_pod_off("ip address flush dev $BRIDGE; ip address add 10.88.0.1/16 dev $BRIDGE", Pod::KeepsRunning)
        .found_as("bridge ", "has the address 10.88.0.1/16")
        .is_repaired();
    #[ignore = "slow"]
    bridge_deleted + on_kubeadm: cutting_a_pod_off("ip link delete $BRIDGE", Pod::Restarts)
        .found_as("pods", "not connected to the bridge")
        .is_repaired_by_ending_pods();
    #[ignore = "slow"]
    other_bridge_over_the_pod_range + on_kubeadm: cutting_a_pod_off(
        &format!("net={POD_RANGE}
            ip link add vpn0 up type bridge; ip address add ${{net%.*}}.126/25 dev vpn0"),
        Pod::KeepsRunning,
    )
        .found_as("route 10.244.", "leads to vpn0, and hides this node's pods")
        .is_fixed_by_hand("ip link delete vpn0", "ip link delete vpn0");
    #[ignore = "slow"]
    address_that_nobody_reaches: agent()
        .by(&format!("{NAT_CARD}; systemctl restart kubelet"))
        .shown_on(On::Master, &format!("kubectl get node lab-agent-0 -o wide | grep 192.168.121.15; ! {ASK_KUBELET}"))
        .found_as("address 192.168.121.15", "reaches only 10.240.0.20")
        .spoiling_the_cluster()
        .is_fixed_by_hand("nodeboot apply --node-ip 10.240.0.20", "nodeboot apply --node-ip 10.240.0.20");
    #[ignore = "slow"]
    address_that_has_gone: agent()
        .given(On::Agent, "nodeboot apply --node-ip 10.240.0.20")
        .by(&move_to("10.240.0.21"))
        .shown_on(On::Master, &format!("! {ASK_KUBELET}"))
        .found_as("address 10.240.0.20", "the machine does not have it")
        .spoiling_the_cluster()
        .is_fixed_by_hand("nodeboot apply --node-ip 10.240.0.21", "nodeboot apply --node-ip 10.240.0.21");
    #[ignore = "slow"]
    kubelet_on_the_loopback: agent()
        .by("nodeboot apply --set kubelet.config.address=127.0.0.1")
        .shown_on(On::Master, &format!("! {ASK_KUBELET}"))
        .found_as("kubelet", "takes no connection at 10.240.0.20:10250")
        .spoiling_the_cluster()
        .is_fixed_by_hand("kubelet.config.address=0.0.0.0", "nodeboot apply --set kubelet.config.address=0.0.0.0");
    #[ignore = "slow"]
    pending_serving_request: master()
        .by("nodeboot apply --set cluster.kubeletCertificates=selfSigned --set kubelet.config.serverTLSBootstrap=true
            systemctl restart nodeboot-watch; rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet")
        .shown_by(&format!("! {}", ASK_KUBELET.replace("agent", "master")))
        .found_as("kubelet", "its request is pending")
        .spoiling_the_cluster()
        .is_fixed_by_hand("kubectl certificate approve csr-", "kubectl certificate approve $(kubectl get csr -o name)");
    #[ignore = "slow"]
    deleted_kube_proxy: master()
        .by("kubectl -n kube-system delete daemonset kube-proxy")
        .shown_on(On::Agent, "! pgrep -x kube-proxy")
        .found_as("add-on kube-proxy", "daemonset/kube-proxy")
        .is_repaired();
    #[ignore = "slow"]
    deleted_coredns_beside_an_operators_edit: master()
        .given(On::Master, r#"kubectl -n kube-system get configmap coredns -o yaml | sed 's/cache 30/cache 29/' | kubectl replace -f -"#)
        .by("kubectl -n kube-system delete deployment/coredns service/kube-dns clusterrolebinding/nodeboot:coredns")
        .shown_by("! pgrep -x coredns")
        .found_as("add-on coredns", "clusterrolebinding/nodeboot:coredns, service/kube-dns, deployment/coredns")
        .afterwards(On::Master, "kubectl -n kube-system get configmap coredns -o yaml | grep 'cache 29'")
        .is_repaired();
    #[ignore = "slow"]
    deleted_account_of_kube_proxy: master()
        .by("kubectl -n kube-system delete serviceaccount kube-proxy; kubectl -n kube-system delete pod \
            -l k8s-app=kube-proxy --field-selector spec.nodeName=lab-agent-0")
        .shown_by("kubectl -n kube-system get events | grep 'serviceaccount \"kube-proxy\" not found'")
        .found_as("add-on kube-proxy", "serviceaccount/kube-proxy")
        .is_repaired_by_ending_pods();
    #[ignore = "slow"]
    dns_scaled_to_nothing + on_kubeadm: master()
        .by("kubectl -n kube-system scale deployment coredns --replicas 0")
        .shown_by("! pgrep -x coredns")
        .found_as("cluster DNS", "has no ready pod")
        .is_fixed_by_hand("scale deployment coredns --replicas 2", "kubectl -n kube-system scale deployment coredns --replicas 2");
}
