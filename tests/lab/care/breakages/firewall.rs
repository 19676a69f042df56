//! Firewalls that cut the node off, and routes that nothing keeps.

use super::row::{On, Row, agent, master};

/// Run on the master, it succeeds if a web server in a pod on the agent does not answer.
pub const POD_IS_CUT_OFF: &str = "! curl -sS -m 3 -o /dev/null $(kubectl get pod web -o jsonpath={.status.podIP}):8080";
const LOGS_FAIL: &str = "! kubectl --request-timeout 10s logs web";

/// Starts that pod.
pub fn with_a_pod(row: Row) -> Row {
    let pod = "kubectl get pod web || kubectl run web --image registry.lab.test:5000/busybox:v1 --command \
        --overrides '{\"spec\": {\"nodeName\": \"lab-agent-0\", \"automountServiceAccountToken\": false}}' \
        -- httpd -f -p 8080 -h /
        kubectl wait --timeout 5m --for condition=Ready pod/web";
    row.given(On::Master, pod)
}

rows! {
    // `watch` would put the rules back by itself.
    #[ignore = "slow"]
    reload_that_empties_forward: with_a_pod(agent())
        .by("systemctl stop nodeboot-watch; iptables -P FORWARD DROP; iptables -F FORWARD")
        .shown_on(On::Master, POD_IS_CUT_OFF)
        .found_as("firewall", "`iptables -P FORWARD DROP` drops the traffic")
        .afterwards(On::Agent, "iptables -S FORWARD | grep -x -- '-P FORWARD DROP'; iptables -P FORWARD ACCEPT")
        .is_repaired();
    #[ignore = "slow"]
    reload_on_a_node_without_rules_of_ours: with_a_pod(agent().of_aks_engine())
        .given(On::Master, "ip route replace $(kubectl get pod web -o jsonpath={.status.podIP}) via 10.240.0.20")
        .by("iptables -P FORWARD DROP; iptables -F FORWARD")
        .shown_on(On::Master, POD_IS_CUT_OFF)
        .found_as("firewall", "`iptables -P FORWARD DROP` drops the traffic")
        .spoiling_the_cluster()
        .is_repaired();
    #[ignore = "slow"]
    reject_ahead_of_our_rules + on_kubeadm: with_a_pod(agent())
        .by("iptables -N site; iptables -A site -j REJECT; iptables -I FORWARD -o $BRIDGE -j site")
        .shown_on(On::Master, POD_IS_CUT_OFF)
        .found_as("firewall", "-A site -j REJECT --reject-with icmp-port-unreachable` drops the traffic to")
        .afterwards(On::Agent, "iptables -D FORWARD -o $BRIDGE -j site; iptables -X site")
        .is_fixed_by_hand("iptables -D site -j REJECT", "iptables -D site -j REJECT");
    #[ignore = "slow"]
    policy_in_the_other_form_of_iptables + on_kubeadm: with_a_pod(agent())
        .by("iptables-legacy -P FORWARD DROP")
        .shown_on(On::Master, POD_IS_CUT_OFF)
        .found_as("firewall", "`iptables-legacy -P FORWARD DROP`")
        .is_fixed_by_hand("iptables-legacy -P FORWARD ACCEPT", "iptables-legacy -P FORWARD ACCEPT");
    #[ignore = "slow"]
    firewalled_kubelet + on_kubeadm: with_a_pod(agent())
        .by("iptables -I INPUT -i eth0 -p tcp --dport 10250 -j REJECT --reject-with tcp-reset")
        .shown_on(On::Master, LOGS_FAIL)
        .found_as("firewall", "keeps other nodes from its kubelet, port 10250")
        .is_fixed_by_hand("iptables -D INPUT -i eth0 -p tcp -m tcp --dport 10250", "iptables -D INPUT 1");
    #[ignore = "slow"]
    firewall_that_lets_in_only_ssh + on_kubeadm: master()
        .by("iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -p tcp --dport 22 -j ACCEPT
            iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT; iptables -P INPUT DROP")
        .shown_on(On::Agent, "! kubectl --request-timeout 3s get --raw /healthz")
        .found_as("firewall", "`iptables -P INPUT DROP` keeps other nodes from its API server")
        .is_fixed_by_hand("iptables -P INPUT ACCEPT", "iptables -P INPUT ACCEPT");
    #[ignore = "slow"]
    lost_route_that_nothing_keeps: with_a_pod(master())
        .by("systemctl stop nodeboot-watch; ip route flush proto 110")
        .shown_by(POD_IS_CUT_OFF)
        .found_as("nodeboot-watch.service", "is stopped")
        .is_repaired();
}
