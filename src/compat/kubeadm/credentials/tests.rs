use super::*;
use crate::compat::kubeadm::paths::{KUBELET_KUBECONFIG, pki};
use crate::compat::kubeadm::testing::{DATED_PAIR, TestCluster};
use crate::component::check::NotRun;
use crate::component::check::fixture::{TestCa, TestNode, told};
use crate::spec::paths::{self, KUBELET_OWN_PAIR};
use crate::x509::testing;

/// A master whose API server is given kubeadm's files.
fn master(cluster: &TestCluster) -> TestNode {
    let machine = cluster.master();
    let mut flags = vec!["advertise-address=192.0.2.5".to_owned(), "service-cluster-ip-range=10.96.0.0/12".into()];
    for (flag, file) in [
        ("tls-cert-file", "apiserver.crt"),
        ("tls-private-key-file", "apiserver.key"),
        ("kubelet-client-certificate", "apiserver-kubelet-client.crt"),
        ("kubelet-client-key", "apiserver-kubelet-client.key"),
        ("proxy-client-cert-file", "front-proxy-client.crt"),
        ("proxy-client-key-file", "front-proxy-client.key"),
        ("requestheader-client-ca-file", "front-proxy-ca.crt"),
        ("etcd-certfile", "apiserver-etcd-client.crt"),
        ("etcd-keyfile", "apiserver-etcd-client.key"),
    ] {
        flags.push(format!("{flag}={}", pki(file).display()));
    }
    machine.write_pod("kube-apiserver", "v1.34.3", &flags.iter().map(String::as_str).collect::<Vec<_>>());
    machine
}

async fn found(machine: &mut TestNode) -> Vec<Finding> {
    machine.read_kubeadm_node();
    machine.findings(Credentials).await
}

/// Applies the cures, which must leave nothing to find. Returns what was found.
async fn cured(machine: &mut TestNode) -> Vec<String> {
    let findings = found(machine).await;
    machine.treat(&findings).await;
    assert_eq!(told(&found(machine).await), [""; 0]);
    told(&findings)
}

fn remove(machine: &TestNode, path: impl AsRef<Path>) {
    std::fs::remove_file(machine.cx.root.join(path)).unwrap();
}

#[tokio::test]
async fn a_whole_node_has_no_finding_and_one_of_ours_is_not_looked_at() {
    let cluster = TestCluster::new();
    assert_eq!(told(&found(&mut master(&cluster)).await), [""; 0]);
    assert_eq!(told(&found(&mut cluster.worker()).await), [""; 0]);
    assert_eq!(TestNode::agent(serde_json::json!({})).not_run(Credentials).await, NotRun::DoesNotApply);
}

#[tokio::test]
async fn each_file_that_can_be_made_again_is_once_it_is_lost_or_cut_short() {
    let mut machine = master(&TestCluster::new());
    let leaves = [
        "apiserver",
        "apiserver-kubelet-client",
        "front-proxy-client",
        "apiserver-etcd-client",
        "etcd/server",
        "etcd/peer",
    ];
    let mut files: Vec<_> =
        leaves.iter().zip(["crt", "key"].iter().cycle()).map(|(stem, kind)| pki(&format!("{stem}.{kind}"))).collect();
    files.extend(["ca.crt", "sa.pub", "etcd/healthcheck-client.crt"].map(pki));
    files.extend(["admin", "controller-manager", "scheduler", "kubelet"].map(paths::kubeconfig));
    for path in files {
        remove(&machine, &path);
        assert_eq!(cured(&mut machine).await, [format!("{}: is missing", path.display())]);
        machine.write(&path, &machine.cx.root.text(&path).unwrap()[..90]);
        let [told] = &cured(&mut machine).await[..] else { panic!("{}", path.display()) };
        assert!(told.starts_with(&format!("{}: is damaged", path.display())), "{told}");
    }
}

#[tokio::test]
async fn a_new_serving_certificate_has_the_clusters_names_and_those_of_the_old_one() {
    let cluster = TestCluster::new();
    let mut machine = master(&cluster);
    machine.write(pki("apiserver.crt"), testing::server(&cluster.ca.pair, &["mine.test"]).cert.pem());
    cured(&mut machine).await;
    let new = certificate(&machine.cx.root, &pki("apiserver.crt")).unwrap();
    for name in ["mine.test", "api.test", "node-0", "192.0.2.5", "10.96.0.1", "kubernetes.default.svc.cluster.local"] {
        assert!(new.covers(name), "{name}");
    }
}

#[tokio::test]
async fn nothing_is_issued_under_a_ca_that_is_not_the_clusters() {
    let mut machine = master(&TestCluster::new());
    let other = TestCa::new("other", 3650).pair;
    machine.write(pki("ca.crt"), other.cert.pem());
    assert_eq!(cured(&mut machine).await.len(), 1);

    for stem in ["ca", "etcd/ca"] {
        machine.write(pki(&format!("{stem}.crt")), other.cert.pem());
        machine.write(pki(&format!("{stem}.key")), other.key.expose());
    }
    remove(&machine, pki("apiserver.crt"));
    let findings = found(&mut machine).await;
    assert_eq!(findings.len(), 3, "{findings:?}");
    assert!(findings.iter().all(Finding::needs_operator));
}

#[tokio::test]
async fn one_certificate_from_another_ca_is_issued_again() {
    let mut machine = master(&TestCluster::new());
    let stray = TestCa::new("other", 3650).issue("peer", 30);
    machine.write(pki("etcd/peer.crt"), stray.cert.pem());
    machine.write(pki("etcd/peer.key"), stray.key.expose());
    assert!(cured(&mut machine).await[0].contains("not issued by this cluster's CA"));
}

#[tokio::test]
async fn an_external_ca_is_no_fault_and_issues_only_with_a_key_that_is_given() {
    let cluster = TestCluster::new();
    let mut machine = master(&cluster);
    remove(&machine, pki("ca.key"));
    assert!(found(&mut machine).await.is_empty());
    remove(&machine, paths::ADMIN_KUBECONFIG);
    assert_eq!(found(&mut machine).await[0].fix, NO_KEY);

    let means = Means { keys: vec![cluster.etcd_ca.pair.key.clone(), cluster.ca.pair.key.clone()], token: None };
    machine.treat(&findings(&machine.cx.root, machine.cx.node().unwrap(), &means)).await;
    assert!(found(&mut machine).await.is_empty() && !machine.cx.root.exists(pki("ca.key")));
}

#[tokio::test]
async fn an_expired_kubelet_gets_a_certificate_on_a_master_and_needs_a_token_on_a_worker() {
    let cluster = TestCluster { days: -1, ..TestCluster::new() };
    let mut machine = master(&cluster);
    let kubeconfig = machine.cx.root.text(KUBELET_KUBECONFIG);
    assert!(cured(&mut machine).await[0].starts_with(&format!("{KUBELET_OWN_PAIR}: expired")));
    assert_eq!(machine.cx.root.text(KUBELET_KUBECONFIG), kubeconfig);
    assert_eq!(machine.node().spec.pki.client.as_ref().unwrap().cert.node_name(), Some("node-0"));

    assert!(found(&mut cluster.worker()).await[0].fix.contains("certs renew --token"));
}

#[tokio::test]
async fn a_worker_goes_back_to_a_certificate_that_it_has_kept() {
    let mut machine = TestCluster::new().worker();
    remove(&machine, KUBELET_OWN_PAIR);
    assert_eq!(cured(&mut machine).await, [format!("{KUBELET_OWN_PAIR}: is missing")]);
    assert_eq!(machine.cx.root.text(KUBELET_OWN_PAIR), machine.cx.root.text(DATED_PAIR));
}

#[tokio::test]
async fn a_lost_signing_key_is_left_to_the_operator() {
    let mut machine = master(&TestCluster::new());
    remove(&machine, pki("sa.key"));
    assert!(found(&mut machine).await[0].needs_operator());
}

#[tokio::test]
async fn a_public_key_of_another_pair_is_kept_and_joined_by_the_right_one() {
    let mut machine = master(&TestCluster::new());
    cured(&mut machine).await;
    machine.write(pki("sa.pub"), "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n");
    let [told] = &cured(&mut machine).await[..] else { panic!("expected one finding") };
    assert!(told.contains("does not contain the public key of sa.key"), "{told}");
    assert_eq!(pem::parse_many(machine.cx.root.text(pki("sa.pub")).unwrap()).unwrap().len(), 2);
}
