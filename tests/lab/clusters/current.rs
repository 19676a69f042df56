//! What plain `config init` gives: stock machines, no address in the config, containerd 2 and etcd 3.5.

use super::cis;
use crate::harness::{Image, Lab, Node, apply_at_once};
use crate::support::cluster::version;

const STATUS: &str = "curl -sk -o /dev/null -w '%{http_code} ' https://10.240.255.5";
const REGISTRY: &str = r#"runtime.registryMirrors={"registry.lab.test:5000": ["http://registry.lab.test:5000"]}"#;
const SOFTWARE: &str = "--only packages,artifacts";

fn runtime_source(node: &Node) -> String {
    node.sh("jq -r .runtime.source /var/lib/nodeboot/config.json")
}

#[test]
fn a_new_cluster_verifies_every_download_and_passes_the_cis_benchmark() {
    let lab = Lab::new();
    let (upstream, _registry) = (lab.upstream(), lab.registry());
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[&format!("etcd.version={}", upstream.etcd), REGISTRY]);
    let (master, agent) = (cluster.master(Image::Stock, 0), cluster.agent(Image::Stock));
    for node in [&master, &agent] {
        node.sh(&upstream.introduction);
    }
    // The master's apt offers nothing, and the agent has none.
    agent.sh("rm /usr/bin/apt-get");

    apply_at_once([&master, &agent], "--wait ready");

    master.serves_a_pod_on_the_agent();
    assert!(master.sh("etcd --version").contains(&upstream.etcd) && upstream.etcd.starts_with("3.5."));
    assert_eq!(master.kubectl("get service -A -o jsonpath={..clusterIP} | tr ' ' '\\n' | grep -cx 10.96.0.10"), "1");
    master.kubectl_eventually("-n kube-system get endpoints kube-dns --no-headers | grep :53,");
    master.kubectl("exec client -- nslookup -type=a 10-244-0-9.default.pod.cluster.local | grep 10.244.0.9");
    let statuses = agent.sh(&format!("for path in readyz version api; do {STATUS}/$path; done"));
    assert_eq!(statuses, "200 401 401");
    let probed = "[.items[].status.containerStatuses[0] | select(.started and .ready)] | length == 3";
    master.kubectl_eventually(&format!("-n kube-system get pods -l tier=control-plane -o json | jq -e '{probed}'"));
    cis::assert_master_passes(&master);
    for node in [&master, &agent] {
        cis::assert_node_passes(node);
        let runtime = master.kubectl(&format!("get node {} -o jsonpath={{..containerRuntimeVersion}}", node.name));
        assert!(runtime.starts_with("containerd://2."), "{runtime}");
        node.is_healthy();
        node.is_settled("");
        assert_eq!(runtime_source(node), "upstream");
    }
}

#[test]
fn containerd_comes_from_apt_if_that_is_recent_enough_and_never_unverified_from_elsewhere() {
    let lab = Lab::new();
    let (upstream, _apt) = (lab.upstream(), lab.artifact_host());
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let node = cluster.agent(Image::Stock);
    node.add_apt_source("http://artifacts.lab.test");
    node.sh(&format!("{}; cd /usr/sbin; rm iptables", upstream.introduction));

    node.sh("mv /usr/bin/apt-get /root/");
    node.apply(SOFTWARE).reports("this system has no apt to install iptables with");
    node.sh("mv /root/apt-get /usr/bin/; ln -s iptables-nft /usr/sbin/iptables; rm -rf /var/lib/nodeboot");

    node.apply("--only packages").exits(0);
    assert_eq!(node.sh("command -v containerd"), "/usr/bin/containerd");
    assert_eq!(runtime_source(&node), "null");

    // Only the kubelet's version is a pretence.
    let later = format!(
        "{SOFTWARE} --set kubernetes.version=1.36.6 \
         --set 'artifacts.kubernetes.urls=[http://artifacts.lab.test/kubernetes-node-linux-amd64.tar.gz]'"
    );
    node.apply("--only packages --set kubernetes.version=1.36.6 --set runtime.source=packages")
        .exits(0)
        .reports("2.2 and later");
    node.sh("rm -r /var/lib/nodeboot");
    let unpublished = format!("{later} --set 'artifacts.containerd.urls=[https://github.com/containerd.tar.gz]'");
    node.apply(&unpublished).exits(70).reports("artifacts.requireDigest");
    node.apply(&later).exits(0);
    assert!(node.sh("containerd --version").contains(&upstream.containerd));
}
