//! Looks at the cluster from one of its masters.

use super::{Node, SUITE};
use crate::support::cluster::fixture;

/// With aks-engine's input, the kubelet's identity is an admin's.
const KUBECTL: &str = "kubectl --request-timeout 60s \
    --kubeconfig $(ls /etc/kubernetes/admin.conf 2>/dev/null || echo /var/lib/kubelet/kubeconfig)";

impl Node {
    /// Installs the baked image's plugins, whose tarball only aks-engine's input names.
    pub fn unpack_cni_plugins(&self) {
        self.sh("tar -xf /opt/cni/downloads/*.tgz --one-top-level=/opt/cni/bin");
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.sh(&format!("{KUBECTL} {arguments}"))
    }

    /// Repeats the command, which may end in a pipeline, until it succeeds.
    #[track_caller]
    pub fn kubectl_eventually(&self, arguments: &str) -> String {
        self.eventually(&format!("{KUBECTL} {arguments}"))
    }

    /// Waits until the node is Ready in its present boot: an older report proves nothing.
    #[track_caller]
    pub fn sees_ready(&self, node: &Node) {
        self.kubectl_eventually(&format!(
            r#"get node {} -o json | jq -e '.status | .nodeInfo.bootID == "{}"
                and any(.conditions[]; .type == "Ready" and .status == "True")'"#,
            node.name,
            node.boot_id()
        ));
    }

    /// The boot id in the node's object at this moment.
    #[track_caller]
    pub fn registered_boot_id(&self, node: &Node) -> String {
        let name = &node.name;
        self.kubectl(&format!("get node {name} -o jsonpath={{.status.nodeInfo.bootID}}"))
    }

    /// Has a pod scheduled on an agent, and waits until it runs there.
    #[track_caller]
    pub fn runs_a_pod_on(&self, agent: &Node) {
        self.write("/run/pod.yaml", 0o644, fixture("pod.yaml"));
        self.kubectl_eventually("apply --validate=false -f /run/pod.yaml");
        self.kubectl_eventually(
            r#"get pod hello -o json | jq -e '.status | .phase == "Running" and (.podIP | startswith("10.244."))'"#,
        );
        agent.eventually("grep 'hello from hello' /var/log/pods/default_hello_*/hello/*.log");
    }

    /// Repeats the command against the local etcd member until it succeeds.
    #[track_caller]
    pub fn etcdctl(&self, arguments: &str) -> String {
        // A master of kubeadm's has no etcdctl, so it borrows the lab's.
        if self.succeeds("test -e /usr/bin/kubeadm") {
            return self.eventually(&format!(
                "cd /etc/kubernetes/pki/etcd; /srv/lab/{SUITE}-kubeadm/bin/etcdctl --endpoints https://127.0.0.1:2379 \
                --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key {arguments}"
            ));
        }
        self.eventually(&format!(
            "cd /etc/kubernetes/certs; ETCDCTL_API=3 etcdctl --endpoints https://127.0.0.1:2379 \
            --cacert $(ls etcd-ca.crt 2>/dev/null || echo ca.crt) --cert etcdclient.crt --key etcdclient.key {arguments}"
        ))
    }
}
