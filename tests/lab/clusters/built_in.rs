//! Clusters from `config init`, with nodeboot's own manifests and add-ons.

use crate::harness::{
    Disk, Image, KUBERNETES_TARBALL, LUN_0, Lab, Node, SUITE, UP_TO_ETCD, apply_at_once, assert_one_cluster,
    etcd_version,
};
use crate::support::cluster::version;
use crate::support::pki::{Identity, Pki};

const DOWNLOADS: &str = "downloads.corp.test";
const MIRROR: &str = "mirror.corp.test";
const PASSWORD: &str = "proxy-password-51ac";
const PAIR: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

/// Only the proxy can resolve the two hosts, and only the private CA vouches for them.
#[test]
#[ignore = "slow"]
fn scenario_stock_nodes_become_a_cluster_through_a_proxy_with_a_private_ca() {
    let lab = Lab::new();
    let company = Pki::generate(&[DOWNLOADS.into(), MIRROR.into()]);
    let _host = lab.tls_artifact_host(&company["apiserver"]);
    let gateway = proxy_and_registry(&lab, &company["apiserver"]);
    let proxy = format!("http://someone:{PASSWORD}@10.240.0.2:3128");
    let cni = format!("/cni-plugins-linux-amd64-v{}.tgz", version("CNI_VERSION"));
    let cluster = lab.init(
        &version("KUBERNETES_VERSION"),
        &[
            &format!("proxy={{http: '{proxy}', https: '{proxy}'}}"),
            &format!("system.trustedCas={:?}", [&company["ca"].certificate]),
            &format!("artifacts.kubernetes.urls=['https://{DOWNLOADS}{KUBERNETES_TARBALL}']"),
            &format!("artifacts.cniPlugins.urls=['https://{DOWNLOADS}{cni}']"),
            "artifacts.requireDigest=true",
            "runtime.source=packages",
            &format!("etcd={{version: {}, downloadBase: 'https://{DOWNLOADS}', disk: 0}}", etcd_version()),
            &format!("runtime.registryMirrors={{'registry.lab.test:5000': ['https://{MIRROR}:5443']}}"),
            "addons.mine='{apiVersion: v1, kind: ConfigMap, metadata: {name: mine, namespace: default}}'",
        ],
    );
    let (mut master, agent) = (cluster.master(Image::Stock, 0), cluster.agent(Image::Stock));
    master.attach(&Disk::blank(), LUN_0);
    for node in [&master, &agent] {
        node.add_apt_source(&format!("https://{DOWNLOADS}"));
    }
    let plan = master.sh("nodeboot plan --config /root/node/node.yaml");
    for needed in [format!("{DOWNLOADS}: cni-plugins, etcd, kubernetes, packages"), format!("{MIRROR}:5443: images")] {
        assert!(plan.contains(&needed) && !plan.contains(PASSWORD), "{plan}");
    }

    apply_at_once([&master, &agent], "--wait ready");

    master.serves_a_pod_on_the_agent();
    master.kubectl("get configmap mine");
    assert_ne!(master.etcd_disk_source(), "");
    let tunnels = gateway.sh("journalctl -o cat -u proxy | grep -o 'CONNECT [a-z0-9.]*:[0-9]*' | sort -u");
    assert_eq!(tunnels, format!("CONNECT {DOWNLOADS}:443\nCONNECT {MIRROR}:5443"));
    secrets_are_encrypted_and_audited(&master);
    the_agent_has_only_a_nodes_rights(&master, &agent);
    for node in [&master, &agent] {
        node.is_settled("");
        let secrets = [PASSWORD.into(), node.sh("cut -d. -f2 /root/node/bootstrap-token")];
        node.run(
            "journalctl; nodeboot config show; find /etc /opt/nodeboot /var/log -type f -perm -o=r -exec cat {} +",
        )
        .exits(0)
        .reveals_none_of(&secrets);
    }

    master.sh("umask 077; nodeboot config show | sed s/mine,/renamed,/ >/run/shown.yaml; nodeboot apply --config /run/shown.yaml");
    master.kubectl("get configmap renamed");
}

fn proxy_and_registry(lab: &Lab, identity: &Identity) -> Node {
    let node = lab.boot_blank(Image::Stock, "gateway", "10.240.0.2");
    node.write("/run/tls.pem", 0o600, format!("{}{}", identity.certificate, identity.key));
    node.write("/run/proxy.conf", 0o600, format!("Port 3128\nBasicAuth someone {PASSWORD}\nLogLevel Connect\n"));
    node.sh(&format!(
        "printf '10.240.0.1 {DOWNLOADS}\n127.0.0.1 {MIRROR}\n' >>/etc/hosts
        dpkg-deb -x /srv/lab/{SUITE}-stock/debs/tinyproxy-bin_*.deb /
        systemd-run --unit proxy stdbuf -oL tinyproxy -d -c /run/proxy.conf
        cd /srv/lab/{SUITE}-baked/registry
        systemd-run --same-dir -E REGISTRY_HTTP_ADDR=127.0.0.1:5443 -E REGISTRY_HTTP_TLS_CERTIFICATE=/run/tls.pem \
            -E REGISTRY_HTTP_TLS_KEY=/run/tls.pem ./docker-registry serve config.yml"
    ));
    node.eventually(&format!("curl -fsSk -x someone:{PASSWORD}@127.0.0.1:3128 https://{MIRROR}:5443/v2/"));
    node
}

fn secrets_are_encrypted_and_audited(master: &Node) {
    master.kubectl("create secret generic word --from-literal a=plain-as-day");
    let stored = master.etcdctl("get /registry/secrets/default/word | tr -cd '[:print:]'");
    assert!(stored.contains("k8s:enc:secretbox") && !stored.contains("plain-as-day"));
    master.eventually(r#"grep '"resource":"secrets".*"name":"word"' /var/log/kubeaudit/audit.log"#);
    assert!(!master.succeeds("grep cGxhaW4tYXMtZGF5 /var/log/kubeaudit/audit.log"));
}

fn the_agent_has_only_a_nodes_rights(master: &Node, agent: &Node) {
    assert_eq!(agent.sh("cd /etc/kubernetes/certs; echo *.key"), "kubeletserver.key");
    assert_eq!(agent.kubectl("auth whoami -o jsonpath={.status.userInfo.username}"), "system:node:lab-agent-0");
    assert!(agent.run("kubectl --kubeconfig /var/lib/kubelet/kubeconfig get secret word").stderr.contains("Forbidden"));
    assert!(!agent.succeeds(&format!("curl -fsSk --cert {PAIR} https://10.240.255.5:2379/version")));
    let renewal = "certificatesigningrequests --subresource selfnodeclient --as system:node:a --as-group system:nodes";
    assert_eq!(master.kubectl(&format!("auth can-i create {renewal}")), "yes");
}

#[test]
fn a_baked_cluster_of_1_30_needs_no_network_and_survives_a_restart() {
    let lab = Lab::new();
    let cluster = lab.init("1.30.3", &[]);
    let (master, mut agent) = (cluster.master(Image::Baked, 0), cluster.agent(Image::Baked));
    master.apply("").exits(0);
    master.eventually("grep -r 'successfully acquired lease' /var/log/pods/*controller-manager*");
    assert!(!master.succeeds(r#"grep -rE 'leaderelection.*(not found|refused)' /var/log/pods/*controller-manager*"#));
    let wrong = "--set cluster.bootstrapToken=aaaaaa.0000000000000000";
    agent.apply_until_stuck(wrong, "does not accept the bootstrap token").exits(30);

    agent.apply("--wait ready").exits(0);
    master.serves_a_pod_on_the_agent();
    assert!(agent.sh("ctr -n k8s.io images list | grep pause:v1").contains("pinned=pinned"));

    master.kubectl("delete pod client --force");
    agent.restart();
    master.sees_ready(&agent);
    master.serves_a_pod_on_the_agent();
    agent.is_settled("");
    master.is_settled("");
}

#[test]
fn an_agent_leaves_the_kubelet_state_of_another_cluster_node_or_server() {
    let (lab, release) = (Lab::new(), version("KUBERNETES_VERSION"));
    let cluster = lab.init(&release, &[]);
    let (master, agent) = (cluster.master(Image::Baked, 0), cluster.agent(Image::Baked));
    agent.sh(&format!(
        "mkdir -p /var/lib/kubelet/pki; openssl req -x509 -newkey rsa:2048 -nodes -keyout - \
            -subj /O=system:nodes/CN=system:node:lab-agent-0 >{PAIR}"
    ));
    let foreign = agent.sh(&format!("sha1sum <{PAIR}"));
    master.apply("").exits(0);

    agent.apply("--wait ready").exits(0);
    assert_eq!(agent.sh(&format!("cat /var/lib/nodeboot/backups/v1/*{PAIR} | sha1sum")), foreign);

    let own = agent.sh(&format!("sha1sum <{PAIR}"));
    agent.sh("echo 10.240.255.5 lab-master-0 >>/etc/hosts");
    agent.apply("--set cluster.server=https://lab-master-0").exits(0);
    agent.eventually("grep -x ' *server: https://lab-master-0' /var/lib/kubelet/kubeconfig");
    assert_eq!(agent.sh(&format!("sha1sum <{PAIR}")), own);

    const RENAMED: &str = "--set kubelet.flags.hostname-override=renamed";
    agent.apply(RENAMED).exits(0);
    assert_eq!(agent.kubectl("auth whoami -o jsonpath={.status.userInfo.username}"), "system:node:renamed");
    agent.is_settled(RENAMED);
}

#[test]
fn three_masters_form_one_etcd_under_its_own_ca() {
    let lab = Lab::with_masters(3);
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let masters = [0, 1, 2].map(|index| cluster.master(Image::Baked, index));
    apply_at_once(&masters, UP_TO_ETCD);
    assert_one_cluster(&masters);
}
