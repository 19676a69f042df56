//! The kubelet's state and login, others' drop-ins and manifests, and ports that are taken.

use super::proofs::{API_IS_DOWN, ETCD_IS_DOWN, KUBELET_EXITS, KUBELET_IS_DOWN};
use super::row::On::{Agent, Master};
use super::row::{agent, master};

pub const CANNOT_LOG_IN: &str = "! kubectl --request-timeout 10s get --raw /api";
const TOKEN: &str = "kubectl -n kube-system get secret --field-selector type=bootstrap.kubernetes.io/token -o name";

/// A script that puts these settings in a drop-in, and restarts the unit on it.
pub fn drop_in(directory: &str, unit: &str, settings: &str) -> String {
    format!(
        "mkdir -p {directory}/{unit}.service.d; printf '[Service]\\n{settings}\\n' >{directory}/{unit}.service.d/50-theirs.conf
        systemctl daemon-reload; systemctl restart --no-block {unit}"
    )
}

rows! {
    #[ignore = "slow"]
    emptied_serving_certificate: agent()
        .by(": >/var/lib/kubelet/pki/kubelet-server-current.pem")
        .shown_by("! openssl x509 -in /var/lib/kubelet/pki/kubelet-server-current.pem")
        .found_as("kubelet-server-current.pem", "holds no certificate")
        .is_repaired();
    torn_checkpoint + on_kubeadm: agent()
        .by(r#"systemctl stop kubelet; printf '"torn' >>/var/lib/kubelet/allocated_pods_state; systemctl start kubelet"#)
        .shown_by(KUBELET_EXITS)
        .found_as("allocated_pods_state", "is truncated or corrupt").is_repaired();
    #[ignore = "slow"]
    checkpoint_with_a_wrong_checksum + on_kubeadm: agent()
        .by(r#"sed -i 's/"Checksum":[0-9]*/"Checksum":1/' /var/lib/kubelet/dra_manager_state; systemctl restart kubelet"#)
        .shown_by(KUBELET_EXITS)
        .found_as("dra_manager_state", "checksum").is_repaired();
    #[ignore = "slow"]
    checkpoint_that_only_the_kubelet_can_judge + on_kubeadm: agent()
        .by(r#"systemctl stop kubelet
            echo '{"policyName":"none","defaultCpuSet":"","entries":{"a":{"b":"0"}},"checksum":1}' >/var/lib/kubelet/cpu_manager_state
            systemctl start kubelet"#)
        .shown_by(KUBELET_EXITS)
        .found_as("cpu_manager_state", "is refused by the kubelet").is_repaired();
    #[ignore = "slow"]
    torn_certificate: agent()
        .by("truncate -s 300 /var/lib/kubelet/pki/kubelet-client-current.pem; systemctl restart kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("kubelet-client-current.pem", "is truncated or corrupt").is_repaired();
    #[ignore = "slow"]
    lost_link_to_the_certificate + on_kubeadm: agent()
        .by("rm /var/lib/kubelet/pki/kubelet-client-current.pem")
        .shown_by(CANNOT_LOG_IN)
        .found_as("kubelet-client-current.pem", "is missing").is_repaired();
    #[ignore = "slow"]
    torn_kubeconfig: agent()
        .by("truncate -s 300 $KUBELET_LOGIN")
        .shown_by("! kubectl config current-context")
        .found_as("/var/lib/kubelet/kubeconfig", "is truncated or corrupt").is_repaired();
    #[ignore = "slow"]
    lost_certificate_and_a_replaced_token: agent()
        .by_on(Master, &format!("kubectl -n kube-system get $({TOKEN}) -o json |
            jq '.metadata = {{name: \"bootstrap-token-second\", namespace: \"kube-system\"}} |
                .data[\"token-id\"] = (\"second\" | @base64) | .data[\"token-secret\"] = (\"0123456789abcdef\" | @base64)' >/run/token.json
            kubectl -n kube-system delete $({TOKEN}); kubectl create -f /run/token.json"))
        .by("rm -r /var/lib/kubelet/pki; systemctl restart kubelet")
        .shown_by(CANNOT_LOG_IN)
        .found_as("kubelet-client-current.pem", "does not accept the bootstrap token").spoiling_the_cluster()
        .is_fixed_by_hand("bootstrapToken", "nodeboot apply --set cluster.bootstrapToken=second.0123456789abcdef");
    #[ignore = "slow"]
    drop_in_that_replaces_the_command: agent()
        .by(&drop_in("/usr/lib/systemd/system", "kubelet", "ExecStart=\\nExecStart=/usr/local/bin/kubelet --config=/gone.yaml"))
        .shown_by(KUBELET_EXITS)
        .found_as("50-theirs.conf", "replaces the command").is_repaired();
    #[ignore = "slow"]
    drop_in_whose_command_fails + on_kubeadm: agent()
        .by(&drop_in("/run/systemd/system", "kubelet", "ExecStartPre=/bin/false"))
        .shown_by(KUBELET_EXITS)
        .found_as("50-theirs.conf", "ExecStartPre ends with status 1").is_repaired();
    #[ignore = "slow"]
    drop_in_whose_condition_fails + on_kubeadm: agent()
        .by(&drop_in("/etc/systemd/system", "kubelet", "[Unit]\\nConditionPathExists=/gone"))
        .shown_by(KUBELET_IS_DOWN)
        .found_as("50-theirs.conf", "ConditionPathExists").is_repaired();
    #[ignore = "slow"]
    drop_in_that_starves_etcd: master()
        .by(&drop_in("/etc/systemd/system", "etcd", "LimitNOFILE=6"))
        .shown_by(ETCD_IS_DOWN)
        .found_as("50-theirs.conf", "LimitNOFILE=6 is too little").is_repaired();
    #[ignore = "slow"]
    copy_of_a_manifest + on_kubeadm: master()
        .by("cd /etc/kubernetes/manifests
            sed s/--allow-privileged=true/--no-such-flag=true/ kube-apiserver.yaml >kube-apiserver.yaml.bak
            systemctl restart kubelet")
        .shown_by(API_IS_DOWN)
        .found_as("kube-apiserver.yaml.bak", "kube-system/kube-apiserver").is_repaired();
    #[ignore = "slow"]
    port_of_the_kubelet_is_taken + on_kubeadm: agent()
        .by("systemctl stop kubelet; mkdir -p /run/empty; systemd-run --unit web python3 -m http.server -d /run/empty 10250
            until ss -ltn | grep :10250; do sleep 0.1; done; systemctl start kubelet")
        .shown_by(KUBELET_EXITS)
        .found_as("port 10250", "web.service").afterwards(Agent, "! systemctl is-active web")
        .is_fixed_by_hand("systemctl disable --now web.service", "systemctl stop web");
}
