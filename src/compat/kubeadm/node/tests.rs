use super::super::paths::KUBEADM_FLAGS;
use super::super::testing::TestCluster;
use super::*;

#[test]
fn a_master_has_its_address_its_member_and_the_disk_of_that() {
    let mut machine = TestCluster::new().master();
    machine.write("/etc/fstab", "/dev/a / ext4 defaults\nLABEL=etcd_disk /var/lib/etcddisk auto nofail 0 2\n");
    let node = machine.read_kubeadm_node();
    assert_eq!((node.server.as_str(), node.name.as_str()), ("https://192.0.2.5:6443", "node-0"));
    assert_eq!(node.version.release(), "1.34.3");
    let member = node.etcd_member().unwrap();
    assert_eq!(member.data_directory, Path::new("/var/lib/etcddisk/etcd"));
    assert_eq!(member.mount.as_deref(), Some(Path::new("/var/lib/etcddisk")));
    assert!(node.spec.pki.ca_key.is_some() && node.spec.pki.etcd_client.is_some() && node.spec.pki.admin.is_some());
}

#[test]
fn a_master_that_has_lost_its_manifests_and_its_ca_is_still_one() {
    let cluster = TestCluster::new();
    let mut machine = cluster.master();
    for path in machine.cx.root.list(paths::MANIFESTS).iter().chain([&pki("ca.crt")]) {
        machine.cx.root.remove(path).unwrap();
    }
    let node = machine.read_kubeadm_node();
    assert!(node.is_master() && node.etcd_member().is_none());
    assert_eq!(node.ca.der(), cluster.ca.pair.cert.der());
}

#[test]
fn a_worker_without_its_kubeconfig_finds_the_server_in_kube_proxys() {
    let mut machine = TestCluster::new().worker();
    machine.write(KUBELET_KUBECONFIG, "");
    assert!(read(&machine.cx.root, &Facts::default(), None).is_err());
    machine.write(
        "/var/lib/kubelet/pods/1/volumes/kubernetes.io~configmap/kube-proxy/kubeconfig.conf",
        "clusters: [{cluster: {server: 'https://api.test:6443'}}]",
    );
    let node = machine.read_kubeadm_node();
    assert_eq!((node.server.as_str(), node.name.as_str()), ("https://api.test:6443", "node-0"));
}

#[test]
fn the_runtime_follows_from_the_kubelets_socket() {
    for (socket, unit) in [("crio/crio.sock", "crio.service"), ("cri-dockerd.sock", "docker.service")] {
        let mut machine = TestCluster::new().worker();
        machine.write(KUBEADM_FLAGS, format!("KUBELET_KUBEADM_ARGS=--container-runtime-endpoint=unix:///run/{socket}"));
        assert_eq!(machine.read_kubeadm_node().spec.runtime.unit(), unit);
    }
}
