//! `bake` on a running builder, and nodes made of the result.

use crate::harness::{Image, KUBERNETES_TARBALL, Lab, Node, etcd_version};
use crate::support::archive::tarball;
use crate::support::cluster::{fixture, version};
use crate::support::http::{Reply, Server};

const OTHER: &str = "1.30.3";

/// Settings that take everything from the lab's hosts.
pub fn settings(host: &Server) -> String {
    let azure_cni = tarball(&[("azure-vnet", b"x"), ("azure-vnet-ipam", b"x"), ("10-azure.conflist", b"{}")]);
    let artifacts = serde_json::json!({
        "kubernetes": {"urls": [format!("{}/{{version}}{KUBERNETES_TARBALL}", host.url(""))]},
        "cniPlugins": {"urls": [host.url(&format!("/cni-plugins-linux-amd64-v{}.tgz", version("CNI_VERSION")))]},
        "azureCni": {"urls": [host.serve("/azure-cni.tgz", Reply::ok(azure_cni))]},
        "acrProvider": {"urls": [host.serve("/acr", Reply::ok(b"\x7fELF stand-in"))]},
        "insecureRegistries": ["registry.lab.test:5000"],
    });
    let release = version("KUBERNETES_VERSION");
    host.serve(&format!("/{release}{KUBERNETES_TARBALL}"), Reply::status(302).header("Location", KUBERNETES_TARBALL));
    format!(
        "{}artifacts: {artifacts}\netcd: {{version: {}, downloadBase: '{}'}}\n",
        fixture("lab.yaml"),
        etcd_version(),
        host.url("")
    )
}

fn builder(lab: &Lab, host: &Server) -> Node {
    let node = lab.boot_blank(Image::Stock, "builder", "10.240.0.20");
    node.write("/run/bake.yaml", 0o600, settings(host));
    node.add_apt_source(&host.url(""));
    node
}

#[test]
#[ignore = "slow"]
fn scenario_a_node_baked_with_two_versions_joins_with_either_offline() {
    let (lab, release) = (Lab::new(), version("KUBERNETES_VERSION"));
    let (host, registry) = (lab.artifact_host(), lab.registry());
    lab.publish_kubernetes(&host, &registry, OTHER);
    let mut node = builder(&lab, &host);
    node.sh(&format!(
        "nodeboot bake --config /run/bake.yaml --kubernetes-version {release},{OTHER} --seal --keep-cloud-init"
    ));
    drop((host, registry));
    node.remove_apt_source();

    for release in [OTHER, &release] {
        let cluster = lab.init(release, &[&format!("etcd.version={}", etcd_version())]);
        let master = cluster.master(Image::Baked, 0);
        node.restart();
        cluster.give(&node, "agent");
        crate::harness::apply_at_once([&master, &node], "--wait ready");

        assert!(master.kubectl("get node builder -o jsonpath={.status.nodeInfo.kubeletVersion}").contains(release));
        master.kubectl_eventually("rollout status -n kube-system daemonset/kube-proxy --timeout 5s");
        node.run("nodeboot bake --kubernetes-version 1.34.3").exits(2).reports("is a node");
        node.sh("nodeboot reset --yes");
    }
}

#[test]
fn an_image_lists_what_it_holds_and_is_sealed_only_once_no_key_is_left() {
    const BAKE: &str = "nodeboot bake --config /run/bake.yaml --seal --output json --kubernetes-version";
    let (lab, release) = (Lab::new(), version("KUBERNETES_VERSION"));
    let (host, _registry) = (lab.artifact_host(), lab.registry());
    let node = builder(&lab, &host);
    for path in [
        "/etc/ssh/ssh_host_rsa_key",
        "/srv/forgotten.pem",
        "/root/.bash_history",
        "/var/lib/waagent/a.prv",
        "/var/log/old.log",
    ] {
        node.write(path, 0o600, &lab.cluster.pki["client"].key);
    }
    node.sh("useradd builder; chpasswd <<<builder:word; mkdir -p /etc/netplan; touch /etc/netplan/50-cloud-init.yaml");

    node.run(&format!("{BAKE} {release}")).exits(6).reports("a secret: /srv/forgotten.pem\n");
    node.sh("test -e /etc/ssh/ssh_host_rsa_key -a ! -e /etc/netplan/50-cloud-init.yaml; rm /srv/forgotten.pem");
    let baked = node.run(&format!("{BAKE} {release}")).exits(0).json();

    assert_eq!(host.requests_for(KUBERNETES_TARBALL).len(), 1, "it was fetched again");
    node.sh(r#"jq -r '.artifacts[].files[] | "\(.digest[7:])  \(.path)"' /opt/nodeboot/image.json | sha256sum --check --quiet"#);
    assert!(
        baked["images"]["registry.lab.test:5000/pause:v1"].is_string() && baked["packages"]["containerd"].is_string(),
        "{baked}"
    );
    node.sh(&format!(
        "ls /usr/local/bin/kubelet-{release} /opt/cni/bin/{{bridge,azure-vnet}} /opt/azure/vhd-install.complete \
            /var/lib/kubelet/credential-provider{{/azure-acr-*,-config.yaml}} /etc/cloud/cloud-init.disabled
        grep HELPERSEOF /opt/azure/containers/provision_source.sh; systemctl is-enabled nodeboot-{{local,network,final}}
        systemctl is-enabled systemd-networkd; grep '^builder:!:' /etc/shadow
        ctr -n k8s.io images ls -q | grep kube-apiserver; test ! -s /etc/machine-id -a ! -e /var/lib/nodeboot"
    ));

    // aks-engine's input needs nothing more, and neither does a config that names no version.
    let requests = host.requests().len();
    node.sh("systemctl disable nodeboot-final; systemd-machine-id-setup");
    let plan = node.sh("echo '{apiVersion: nodeboot/v1, role: agent, cluster: {name: a}}' >/run/bare.yaml; nodeboot plan --config /run/bare.yaml 2>&1 || true");
    assert!(plan.contains("cluster.ca") && !plan.contains("kubernetes.version"), "{plan}");
    node.receive(&lab.agent());
    node.apply("--wait kubelet").exits(0);
    assert_eq!(host.requests().len(), requests);
}
