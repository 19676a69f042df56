//! `join` against a cluster that the real kubeadm made.

use serde_json::{Value, json};

use crate::harness::{Image, KUBERNETES_TARBALL, KubeadmCluster, KubeadmConfig, Lab, Node};
use crate::support::cluster::{fixture, version};

/// The command that kubeadm prints for a new token, as nodeboot's.
fn join_command(master: &Node, flags: &str) -> String {
    let printed = master.run(&format!("kubeadm token create --print-join-command {flags}")).exits(0).stdout;
    printed.trim_end_matches('\n').replacen("kubeadm", "nodeboot", 1)
}

/// Writes `/root/lab.yaml`, with only what the lab's kernel asks of the runtime, and then these sections.
fn give_settings(node: &Node, sections: &str) {
    let lab = fixture("lab.yaml");
    let runtime = &lab[lab.find("runtime:").unwrap()..];
    node.write("/root/lab.yaml", 0o644, format!("apiVersion: nodeboot/v1\n{runtime}{sections}"));
}

/// The config that a node's kubelet runs with, less what is a matter of each machine or a default of nodeboot's.
fn kubelet_config(master: &Node, node: &Node) -> Value {
    let own = ".authentication.x509, .tlsCertFile, .tlsPrivateKeyFile, .containerRuntimeEndpoint, .containerLogMaxSize";
    let path = format!("/api/v1/nodes/{}/proxy/configz", node.name);
    serde_json::from_str(&master.kubectl_eventually(&format!("get --raw {path} | jq '.kubeletconfig | del({own})'")))
        .unwrap()
}

#[test]
#[ignore = "slow"]
fn scenario_a_stock_machine_joins_by_kubeadms_command_and_is_an_ordinary_node() {
    let lab = Lab::new();
    let host = lab.artifact_host();
    let registry = lab.registry();
    let config = KubeadmConfig::for_init()
        .with("ClusterConfiguration", "networking.serviceSubnet", "10.112.0.0/16")
        .with("ClusterConfiguration", "networking.dnsDomain", "shop.test")
        .with("KubeletConfiguration", "maxPods", 47)
        .with("KubeletConfiguration", "systemReserved", json!({"cpu": "10m"}));
    let cluster = KubeadmCluster::init(&lab, &config);
    let master = cluster.master();
    registry.tag_pause_as_kubeadm_does();

    let mut agent = lab.boot_blank(Image::Stock, "blank", "10.240.0.20");
    agent.add_apt_source(&host.url(""));
    let cni = host.url(&format!("/cni-plugins-linux-amd64-v{}.tgz", version("CNI_VERSION")));
    give_settings(
        &agent,
        &format!(
            "  registryMirrors: {{'registry.lab.test:5000': ['http://registry.lab.test:5000']}}
artifacts: {{kubernetes: {{urls: ['{}']}}, cniPlugins: {{urls: ['{cni}']}}}}",
            host.url(KUBERNETES_TARBALL)
        ),
    );
    let command = join_command(master, "");
    let token = command.split(' ').nth(4).unwrap();
    let other_hash = format!("--discovery-token-ca-cert-hash sha256:{}", "0".repeat(64));
    let more =
        "--node-name lab-agent-0 --cri-socket unix:///var/run/containerd/containerd.sock --v=5 --config /root/lab.yaml";

    let run = agent.run(&format!("{command} {other_hash} {more}"));

    run.exits(0).reports("no network add-on has put a config in /etc/cni/net.d").reveals_none_of(&[token[7..].into()]);
    agent.name = "lab-agent-0".into();
    agent.sh("test ! -e /var/lib/kubelet/kubeadm-flags.env; test -z \"$(ls /etc/kubernetes/manifests /etc/cni/net.d | grep -v :$)\"");
    agent.run("nodeboot doctor").exits(1).prints("install the network's add-on");
    master.connect_pods(&[master, &agent]);
    master.serves_a_pod_on_the_agent();
    assert_eq!(kubelet_config(master, &agent), kubelet_config(master, master));
    assert!(!agent.succeeds("ip link show cbr0 || iptables-save | grep -i nodeboot"));

    // An add-on may bring plugins of its own under the usual names, as Calico does.
    agent.sh("echo >>/opt/cni/bin/portmap");
    master.sh(&format!("kubeadm token delete {token}"));
    agent.restart();
    master.sees_ready(&agent);
    agent.is_healthy();
    agent.use_saved_config();
    agent.is_settled("--wait ready");
    master.kubectl_eventually("exec client -- wget -q -T 2 -O - http://greeter.default.svc.shop.test");

    agent.sh("nodeboot reset --yes; systemctl is-active kubelet && exit 1; test ! -e /var/lib/kubelet/pki");
    master.kubectl("delete node lab-agent-0");
    agent.run(&format!("{command} {more}")).exits(2).reports("it has expired").reports("kubeadm");
    agent.sh(&format!("{} {more}", join_command(master, "")));
    master.connect_pods(&[master, &agent]);
}

#[test]
#[ignore = "slow"]
fn scenario_a_baked_machine_joins_a_kubeadm_cluster_and_says_why_it_is_not_ready() {
    let lab = Lab::new();
    let master = lab.boot_with_kubeadm("lab-master-0", "10.240.255.5");
    master.kubeadm_init(&KubeadmConfig::for_init());
    let agent = lab.boot_blank(Image::Baked, "lab-agent-0", "10.240.0.20");
    agent.unpack_cni_plugins();
    give_settings(&agent, "kubernetes: {images: {pause: 'registry.lab.test:5000/pause:v1'}}");
    let command = format!("{} --config /root/lab.yaml", join_command(&master, ""));
    master.kubectl_eventually("get node lab-master-0");

    agent.run(&format!("{command} --node-name lab-master-0")).exits(2).reports("a master's labels");
    agent.run(&command).exits(0).reports("no network add-on has put a config in /etc/cni/net.d");

    master.connect_pods(&[&master, &agent]);
    assert_eq!(kubelet_config(&master, &agent), kubelet_config(&master, &master));
    agent.is_healthy();
}
