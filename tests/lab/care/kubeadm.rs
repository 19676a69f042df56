//! `certs`, `repair`, `logs` and the refusals, on nodes that the real kubeadm has built.

use serde_json::json;

use super::pool::{Kind, LiveCluster};
use crate::harness::{KubeadmCluster, KubeadmConfig, Lab, Node};

const KUBELETS_PAIR: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const ALL_FILES: &str =
    "find /etc/kubernetes /var/lib/kubelet/{config.yaml,kubeadm-flags.env} -type f | sort | xargs sha256sum";

/// Gives the kubelet the certificate that it would have after a long time off. No signer issues one for under ten minutes.
fn expire_kubelets_certificate(node: &Node, master: &Node) {
    node.write("/run/ca.key", 0o600, master.read("/etc/kubernetes/pki/ca.key"));
    node.sh(&format!(
        "systemctl stop kubelet; pair=$(readlink -f {KUBELETS_PAIR})
        openssl x509 -in $pair -CA /etc/kubernetes/pki/ca.crt -CAkey /run/ca.key \
            -not_before 20200101000000Z -not_after 20210101000000Z >/run/expired.pem
        openssl pkey -in $pair >>/run/expired.pem; cat /run/expired.pem >$pair"
    ));
}

/// The rows of `kubeadm certs check-expiration` for certificates other than CAs, as name and time left.
fn times_left(master: &Node) -> Vec<(String, String)> {
    let table = master.sh("kubeadm certs check-expiration | awk '$6 == \"UTC\" && $1 !~ /ca$/ { print $1, $7 }'");
    table.lines().map(|row| row.split_once(' ').unwrap()).map(|(name, left)| (name.into(), left.into())).collect()
}

#[test]
fn a_healthy_cluster_is_read_as_it_is_and_never_taken_over() {
    let cluster = LiveCluster::take_one_of(Kind::Kubeadm);
    let master = &cluster.master;
    let (files, processes) = (master.sh(ALL_FILES), master.processes());

    let listed = master.sh("nodeboot certs list");
    for file in ["pki/apiserver.crt", "pki/etcd/peer.crt", "front-proxy-client.crt", "admin.conf", "scheduler.conf"] {
        assert!(listed.contains(file), "{listed}");
    }
    master.sh("nodeboot logs --out /root/logs.tgz; mkdir /root/logs; tar -C /root/logs -xf /root/logs.tgz");
    master.sh("grep -rq 'advertise-client-urls' /root/logs; ! grep -rE 'PRIVATE KEY|client-key-data: *LS0' /root/logs");

    let join = format!(
        "join 10.240.255.5:6443 --token abcdef.0123456789abcdef --discovery-token-ca-cert-hash {}",
        master.ca_hash("/etc/kubernetes/pki/ca.crt")
    );
    for node in [master, &cluster.agent] {
        node.receive(&cluster.lab.agent());
        node.apply("").exits(2).reports("kubeadm has built this node");
        for command in ["apply", "adopt", "reset --yes", "rollback --yes", &join] {
            node.run(&format!("nodeboot {command}")).exits(2).reports("kubeadm has built this node");
        }
    }
    master.sh("nodeboot repair");
    assert_eq!((master.sh(ALL_FILES), master.processes()), (files, processes));
    cluster.give_back();
}

#[test]
#[ignore = "slow"]
fn scenario_a_cluster_that_was_off_past_its_expiry_comes_back_and_kubeadm_agrees() {
    let lab = Lab::new();
    let config = KubeadmConfig::for_init().with("ClusterConfiguration", "apiServer.certSANs", json!(["api.lab.test"]));
    let mut cluster = KubeadmCluster::init(&lab, &config);
    cluster.add_master(&lab);
    cluster.add_worker(&lab);
    cluster.master().kubectl("create secret generic kept --from-literal a=b");

    // kubeadm itself issues certificates that last a few seconds.
    let short_lived = config.with("ClusterConfiguration", "certificateValidityPeriod", "5s");
    for node in cluster.nodes() {
        expire_kubelets_certificate(node, cluster.master());
    }
    for master in &cluster.masters {
        master.write("/root/short-lived.yaml", 0o600, short_lived.text());
        master.sh("kubeadm certs renew all --config /root/short-lived.yaml");
        master.eventually("! openssl x509 -checkend 0 -in /etc/kubernetes/pki/etcd/server.crt");
    }
    for node in cluster.masters.iter_mut().chain(&mut cluster.workers) {
        node.restart();
    }
    let ([first, second], worker) = (&cluster.masters[..].first_chunk().unwrap(), &cluster.workers[0]);
    let expired = times_left(first);
    assert!(expired.len() >= 10 && expired.iter().all(|(_, left)| left == "<invalid>"), "{expired:?}");
    assert!(first.sh("nodeboot certs list").contains("apiserver.crt  EXPIRED"));
    assert_eq!(first.doctor_finds("/", "expired")["fix"], "nodeboot repair");

    // Neither master has a quorum until both have their certificates.
    std::thread::scope(|scope| {
        for master in [first, second] {
            scope.spawn(|| master.sh("nodeboot repair"));
        }
    });
    let fix = worker.doctor_finds("kubelet-client-current.pem", "expired")["fix"].take();
    assert!(fix.as_str().unwrap().contains("nodeboot certs renew --token"), "{fix}");
    worker.run("nodeboot certs renew --token wrong0.0123456789abcdef").exits(2).reports("does not accept the token");
    worker.sh(&format!("nodeboot certs renew --token {}", first.sh("kubeadm token create")));
    worker.sh("test ! -e /etc/kubernetes/bootstrap-kubelet.conf");

    for master in [first, second] {
        let renewed = times_left(master);
        assert!(renewed.len() >= 10 && renewed.iter().all(|(_, left)| left == "364d"), "{renewed:?}");
    }
    for node in cluster.nodes() {
        node.is_healthy();
    }
    first.sh("openssl x509 -in /etc/kubernetes/pki/apiserver.crt -noout -ext subjectAltName | grep api.lab.test");
    first.kubectl("get secret kept");
    first.runs_a_pod_on(worker);
    first.sh(
        "kubeadm certs renew all; kubeadm upgrade plan $(kubeadm version -o short) --ignore-preflight-errors CreateJob",
    );
}

#[test]
#[ignore = "slow"]
fn scenario_under_an_external_ca_nothing_is_issued_until_its_key_is_given() {
    let lab = Lab::new();
    let config = KubeadmConfig::for_init().with("ClusterConfiguration", "apiServer.certSANs", json!(["api.lab.test"]));
    let cluster = KubeadmCluster::init_with_external_ca(&lab, &config);
    let master = cluster.master();
    let digest = |file: &str| master.sh(&format!("sha256sum /etc/kubernetes/pki/{file}"));
    master.is_healthy();

    let (api_servers, etcds) = (digest("apiserver.crt"), digest("etcd/server.crt"));
    master.run("nodeboot certs renew").exits(1).reports("--ca-key");
    assert_eq!(digest("apiserver.crt"), api_servers);
    assert_ne!(digest("etcd/server.crt"), etcds);

    master.sh("rm /etc/kubernetes/scheduler.conf");
    // It is missing or damaged, for a restart of the pod leaves an empty file or directory in its place.
    assert!(master.doctor_finds("scheduler.conf", "is ")["fix"].as_str().unwrap().contains("--ca-key"));
    master.sh("nodeboot repair && exit 1; ! grep -s server: /etc/kubernetes/scheduler.conf");
    master.sh("nodeboot certs renew --ca-key /root/ca.key; test ! -e /etc/kubernetes/pki/ca.key");
    assert_ne!(digest("apiserver.crt"), api_servers);
    master.is_healthy();
    master.sh("kubeadm certs check-expiration | grep -E '^apiserver .* 36[45]d .* yes *$'");

    // Only the cluster knows the operator's own name, so it comes back once the API server has.
    master
        .sh("mv /root/ca.key /etc/kubernetes/pki/; rm /etc/kubernetes/pki/apiserver.*; pkill -KILL -x kube-apiserver");
    master.sh("nodeboot repair");
    master.sh("openssl s_client -connect 127.0.0.1:6443 </dev/null | openssl x509 -noout -ext subjectAltName | grep api.lab.test");
}
