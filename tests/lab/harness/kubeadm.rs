//! Machines with Kubernetes' packages, and clusters that the real kubeadm makes of them.

use std::fs;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Image, Lab, Node, optional_part};
use crate::support::cluster::{fixture, version};

/// The tag of the etcd image. The first use builds that image.
static ETCD_TAG: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string(format!("{}/etcd-tag", optional_part("kubeadm"))).unwrap().trim().into());

const INIT_FILE: &str = "/root/kubeadm.yaml";

/// Prints what `caCertHashes` pins of the certificate on its standard input.
const CA_HASH: &str =
    "echo sha256:$(openssl x509 -noout -pubkey | openssl pkey -pubin -outform der | sha256sum | cut -c -64)";

/// The documents of a file for `kubeadm --config`. Their token is `abcdef.0123456789abcdef`.
#[derive(Clone)]
pub struct KubeadmConfig {
    documents: Vec<Value>,
}

impl KubeadmConfig {
    /// For `kubeadm init` on a master at 10.240.255.5, which is also the cluster's endpoint.
    pub fn for_init() -> Self {
        let text = fixture("kubeadm/init.yaml").replace("RELEASE", &version("KUBERNETES_VERSION"));
        Self::parse(&text.replace("ETCD_TAG", &ETCD_TAG))
    }

    /// For `kubeadm join`. A master's config also sets `controlPlane`.
    pub fn for_join(ca_hash: &str) -> Self {
        Self::parse(&fixture("kubeadm/join.yaml").replace("CA_HASH", &format!("{ca_hash:?}")))
    }

    fn parse(text: &str) -> Self {
        Self { documents: serde_saphyr::from_multiple(text).unwrap() }
    }

    /// Sets a field of the document of this kind, as in `with("ClusterConfiguration", "etcd.local.dataDir", "/etcd")`.
    pub fn with(mut self, kind: &str, path: &str, value: impl Into<Value>) -> Self {
        let mut field = self.documents.iter_mut().find(|document| document["kind"] == kind).expect(kind);
        for key in path.split('.') {
            field = &mut field[key];
        }
        *field = value.into();
        self
    }

    pub fn text(&self) -> String {
        self.documents.iter().map(|document| format!("---\n{}", serde_saphyr::to_string(document).unwrap())).collect()
    }
}

/// A cluster with stacked etcd, kube-proxy, CoreDNS and a pod network. Its nodes are `lab-master-N` and `lab-agent-N`.
pub struct KubeadmCluster {
    pub masters: Vec<Node>,
    pub workers: Vec<Node>,
}

impl KubeadmCluster {
    /// Runs `kubeadm init` on a new machine, and waits until that is Ready.
    pub fn init(lab: &Lab, config: &KubeadmConfig) -> Self {
        Self::init_after(lab, config, "")
    }

    /// As `init`, with the CA's key kept from kubeadm in `/root/ca.key`. Nothing signs for kubelets, so no node can join.
    pub fn init_with_external_ca(lab: &Lab, config: &KubeadmConfig) -> Self {
        let issue = format!(
            "for phase in certs kubeconfig; do kubeadm init phase $phase all --config {INIT_FILE}; done
            mv /etc/kubernetes/pki/ca.key /root/"
        );
        Self::init_after(lab, config, &issue)
    }

    fn init_after(lab: &Lab, config: &KubeadmConfig, script: &str) -> Self {
        let master = lab.boot_with_kubeadm("lab-master-0", "10.240.255.5");
        master.write(INIT_FILE, 0o600, config.text());
        master.sh(script);
        master.kubeadm_init(config);
        let cluster = Self { masters: vec![master], workers: Vec::new() };
        cluster.connect_pods();
        cluster
    }

    /// The first master.
    pub fn master(&self) -> &Node {
        &self.masters[0]
    }

    pub fn nodes(&self) -> Vec<&Node> {
        self.masters.iter().chain(&self.workers).collect()
    }

    pub fn join_config(&self) -> KubeadmConfig {
        KubeadmConfig::for_join(&self.master().ca_hash("/etc/kubernetes/pki/ca.crt"))
    }

    /// Joins a new machine as a master with an etcd member, and waits until it is Ready.
    pub fn add_master(&mut self, lab: &Lab) {
        let index = self.masters.len();
        let node = lab.boot_with_kubeadm(&format!("lab-master-{index}"), &format!("10.240.255.{}", 5 + index));
        let upload = format!("kubeadm init phase upload-certs --upload-certs --config {INIT_FILE} | tail -n 1");
        let key = self.master().sh(&upload);
        node.kubeadm_join(&self.join_config().with("JoinConfiguration", "controlPlane.certificateKey", key));
        self.masters.push(node);
        self.connect_pods();
    }

    /// Joins a new machine as a worker, and waits until it is Ready.
    pub fn add_worker(&mut self, lab: &Lab) {
        let index = self.workers.len();
        let node = lab.boot_with_kubeadm(&format!("lab-agent-{index}"), &format!("10.240.0.{}", 20 + index));
        node.kubeadm_join(&self.join_config());
        // The pod of `runs_a_pod_on` selects this.
        self.master().kubectl_eventually(&format!("label node {} kubernetes.azure.com/role=agent", node.name));
        self.workers.push(node);
        self.connect_pods();
    }

    fn connect_pods(&self) {
        self.master().connect_pods(&self.nodes());
    }
}

impl Lab {
    /// Boots a machine on which kubeadm can run at once.
    pub fn boot_with_kubeadm(&self, hostname: &str, ip: &str) -> Node {
        let node = self.boot_blank(Image::Baked, hostname, ip);
        node.install_kubeadm();
        node
    }
}

impl Node {
    /// Makes a baked machine look like Cluster API's image: it gets the packages' files and kubeadm's images, and loses etcd.
    pub fn install_kubeadm(&self) {
        LazyLock::force(&ETCD_TAG);
        self.sh(&fixture("kubeadm/install"));
    }

    /// The hash by which a joining node pins the CA in this file.
    pub fn ca_hash(&self, certificate: &str) -> String {
        self.sh(&format!("exec <{certificate}; {CA_HASH}"))
    }

    /// Makes this the first master of a cluster that has no pod network yet.
    pub fn kubeadm_init(&self, config: &KubeadmConfig) {
        self.write(INIT_FILE, 0o600, config.text());
        self.sh(&format!("kubeadm init --config {INIT_FILE}"));
        self.suit_corefile_to_the_lab();
    }

    /// On the registry: gives the pause image the tag under which a kubeadm cluster's repository has it.
    pub fn tag_pause_as_kubeadm_does(&self) {
        self.sh(
            r#"kubeadm=/srv/lab/upstream/bin/kubeadm; cd /var/lib/registry/storage/docker/registry/v2/repositories/pause/_manifests/tags
            cp -a v1 $($kubeadm config images list --kubernetes-version $($kubeadm version -o short) | sed -n 's/.*pause://p')"#,
        );
    }

    fn kubeadm_join(&self, config: &KubeadmConfig) {
        self.write("/root/kubeadm-join.yaml", 0o600, config.text());
        self.sh("kubeadm join --config /root/kubeadm-join.yaml");
    }

    /// On a master, before `connect_pods`: drops the options of kubeadm's Corefile that the lab's CoreDNS is too old for.
    pub fn suit_corefile_to_the_lab(&self) {
        self.kubectl_eventually(
            r#"-n kube-system get configmap coredns -o json | jq '.data.Corefile |= gsub(" *disable .*\n"; "")' >/run/coredns.json"#,
        );
        self.kubectl_eventually("replace --validate=false -f /run/coredns.json");
    }

    /// On a master: does a network add-on's job for all of the cluster's nodes, and waits until they are Ready.
    /// Each gets a bridge for the range that the controller manager gave it, and routes to the others that outlast a restart.
    pub fn connect_pods(&self, nodes: &[&Node]) {
        let range_of =
            |node: &&Node| self.kubectl_eventually(&format!("get node {} -o json | jq -er .spec.podCIDR", node.name));
        let ranges: Vec<_> = nodes.iter().map(range_of).collect();
        let address_of = |node: &&Node| node.sh("ip -j -4 address show eth0 | jq -r '.[0].addr_info[0].local'");
        let addresses: Vec<_> = nodes.iter().map(address_of).collect();

        for (node, own) in nodes.iter().zip(&ranges) {
            let mut unit =
                "[Install]\nWantedBy=multi-user.target\n[Service]\nType=oneshot\nExecStart=true\n".to_owned();
            for (range, address) in ranges.iter().zip(&addresses).filter(|(range, _)| *range != own) {
                unit += &format!("ExecStart=ip route replace {range} via {address}\n");
            }
            node.write("/etc/systemd/system/pod-routes.service", 0o644, unit);
            node.sh("systemctl enable -q pod-routes; systemctl restart pod-routes");

            let ipam = json!({"type": "host-local", "subnet": own, "routes": [{"dst": "0.0.0.0/0"}]});
            let bridge =
                json!({"type": "bridge", "bridge": "pods0", "isGateway": true, "hairpinMode": true, "ipam": ipam});
            let list = json!({"cniVersion": "0.4.0", "name": "lab", "plugins": [bridge]});
            node.write("/run/lab.conflist", 0o644, list.to_string());
            node.sh("install -C -D -m 644 /run/lab.conflist /etc/cni/net.d/10-lab.conflist");
        }
        for node in nodes {
            self.sees_ready(node);
        }
    }
}
