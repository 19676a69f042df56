//! User data of Cluster API's shape, with the real kubeadm and no cloud-init, on a mock Azure.

use serde_json::{Value, json};

use super::provisioning::{KEY, SAVED, boot};
use crate::harness::azure::{Platform, ovf};
use crate::harness::{Disk, KubeadmConfig, LUN_0, Lab, Node};

const SENTINEL: &str = "/run/cluster-api/bootstrap-success.complete";
const PKI: &str = "/etc/kubernetes/pki";
const ETCD_DATA: &str = "/var/lib/etcddisk/etcd";
/// What the kubeadm documents hold until it is replaced by the Jinja, which their encoder would quote.
const NAME: &str = "name-by-jinja";
const CAPZ_DISKS: &str = "disk_setup:
  /dev/disk/azure/scsi1/lun0: {table_type: gpt, layout: true, overwrite: false}
fs_setup:
  - {label: etcd_disk, filesystem: ext4, device: /dev/disk/azure/scsi1/lun0, extra_opts: [-E, 'lazy_itable_init=1,lazy_journal_init=1']}
  - {label: ephemeral0, filesystem: ext4, device: ephemeral0.1, replace_fs: ntfs}
mounts:
  - [LABEL=etcd_disk, /var/lib/etcddisk]
";

/// What the management cluster makes before any machine: the CAs and the service accounts' key.
struct Management {
    platform: Platform,
    /// Each file's path and content.
    secrets: Vec<(String, String)>,
    ca_hash: String,
}

impl Management {
    /// Makes the keys with the openssl of `node`, and leaves none there.
    fn new(lab: &Lab, node: &Node) -> Self {
        let names = node.sh("mkdir -p /run/made/etcd; cd /run/made
            for ca in ca etcd/ca front-proxy-ca; do
                openssl req -x509 -newkey rsa:2048 -noenc -days 30 -subj /CN=${ca/\\//-} -keyout $ca.key -out $ca.crt
            done
            openssl genrsa -out sa.key 2048; openssl pkey -in sa.key -pubout -out sa.pub; find * -type f");
        let secrets = names.lines().map(|name| (format!("{PKI}/{name}"), node.read(&format!("/run/made/{name}"))));
        let made =
            Self { platform: lab.platform(), secrets: secrets.collect(), ca_hash: node.ca_hash("/run/made/ca.crt") };
        node.sh("rm -r /run/made");
        made
    }

    fn first_master(&self, node: &mut Node, name: &str) {
        let config = KubeadmConfig::for_init().with("ClusterConfiguration", "etcd.local.dataDir", ETCD_DATA).with(
            "InitConfiguration",
            "nodeRegistration.name",
            NAME,
        );
        self.give_master(node, name, "init", &config);
    }

    fn join_config(&self) -> KubeadmConfig {
        KubeadmConfig::for_join(&self.ca_hash).with("JoinConfiguration", "nodeRegistration.name", NAME)
    }

    fn give_master(&self, node: &mut Node, name: &str, command: &str, config: &KubeadmConfig) {
        node.attach(&Disk::blank(), LUN_0);
        node.write(SAVED, 0o600, ovf(name, Some(KEY), user_data(&self.secrets, command, config) + CAPZ_DISKS));
    }

    fn give_worker(node: &Node, name: &str, config: &KubeadmConfig) {
        node.write(SAVED, 0o600, ovf(name, Some(KEY), user_data(&[], "join", config)));
    }
}

/// `/root/runs` counts the runs of the script, and its last line succeeds whatever kubeadm does.
fn user_data(secrets: &[(String, String)], command: &str, config: &KubeadmConfig) -> String {
    let config = config.text().replace(NAME, r#"'{{ ds.meta_data["local_hostname"] }}'"#);
    let own = [("/run/kubeadm/kubeadm.yaml".into(), config), ("/run/cluster-api/placeholder".into(), "empty".into())];
    let mut text = "## template: jinja\n#cloud-config\n\nwrite_files:\n".to_owned();
    for (path, content) in secrets.iter().chain(&own) {
        let mode = if path.ends_with(".key") { "0600" } else { "0640" };
        let content = content.trim_end().replace('\n', "\n      ");
        text += &format!(
            "-   path: {path}\n    owner: root:root\n    permissions: '{mode}'\n    content: |\n      {content}\n"
        );
    }
    text + &format!(
        "runcmd:\n  - \"echo run >>/root/runs\"\n  \
         - 'kubeadm {command} --config /run/kubeadm/kubeadm.yaml --v 5 && echo success > {SENTINEL}'\n  - \"echo after\"\n"
    )
}

/// What `doctor` finds of the user data.
fn findings(node: &Node) -> Vec<Value> {
    let diagnosis = node.run("nodeboot doctor --output json").json();
    let all = diagnosis["findings"].as_array().unwrap().iter();
    all.filter(|finding| finding["check"] == "nodeboot.user-data").cloned().collect()
}

#[test]
#[ignore = "slow"]
fn scenario_two_masters_and_a_worker_run_a_pod_and_outlast_a_restart() {
    let lab = Lab::new();
    let mut nodes = ["10.240.255.5", "10.240.255.6", "10.240.0.20"].map(|ip| lab.boot_with_kubeadm("image", ip));
    let management = Management::new(&lab, &nodes[0]);
    let names = ["capi-master-0", "capi-master-1", "capi-worker-0"];
    management.first_master(&mut nodes[0], names[0]);
    let as_master = management.join_config().with("JoinConfiguration", "controlPlane", json!({}));
    management.give_master(&mut nodes[1], names[1], "join", &as_master);
    Management::give_worker(&nodes[2], names[2], &management.join_config());

    for (node, name) in nodes.iter_mut().zip(names) {
        node.sh("! command -v cloud-init");
        boot(node, &management.platform).exits(0);
        node.name = name.into();
        assert_eq!(node.sh(&format!("hostname; cat {SENTINEL}")), format!("{name}\nsuccess"));
        node.sh("grep -F '[preflight]' /var/log/cloud-init-output.log");
    }

    let [first, second, worker] = &nodes;
    assert_eq!(management.platform.reports().iter().filter(|report| report.contains("<State>Ready<")).count(), 3);
    assert_eq!(second.ca_hash(&format!("{PKI}/ca.crt")), management.ca_hash);
    for master in [first, second] {
        assert_eq!(
            master.sh(&format!("blkid -o value -s LABEL $(findmnt -no SOURCE -T {ETCD_DATA}/member)")),
            "etcd_disk"
        );
    }
    first.connect_pods(&[first, second, worker]);
    assert_eq!(first.etcdctl("member list | grep -c started"), "2");
    first.kubectl_eventually(&format!("label node {} kubernetes.azure.com/role=agent", worker.name));
    first.runs_a_pod_on(worker);

    let [.., worker] = &mut nodes;
    worker.restart();
    boot(worker, &management.platform).exits(0);
    worker.sh(&format!("test ! -e {SENTINEL} -a ! -e /run/kubeadm"));
    assert_eq!(worker.read("/root/runs"), "run\n");
    assert_eq!(findings(worker), [] as [Value; 0]);
}

#[test]
#[ignore = "slow"]
fn scenario_a_failed_kubeadm_is_named_and_runs_again_only_when_asked() {
    let lab = Lab::new();
    let mut master = lab.boot_with_kubeadm("capi-master-0", "10.240.255.5");
    let management = Management::new(&lab, &master);
    let platform = &management.platform;
    management.first_master(&mut master, "capi-master-0");
    master.sh("touch /etc/kubernetes/manifests/etcd.yaml");
    let cause = "[ERROR FileAvailable--etc-kubernetes-manifests-etcd.yaml]";

    boot(&master, platform).exits(6).prints("at line 2, `kubeadm init --config").prints(cause);

    assert!(platform.reports()[0].contains("<State>Ready<"));
    master.sh(&format!("test ! -e {SENTINEL}; grep -x after /var/log/cloud-init-output.log"));
    master.run("nodeboot status --wait").exits(1).prints(cause);
    master.run("nodeboot doctor").exits(1).prints("at line 2").prints(cause);
    boot(&master, platform).exits(6).prints("is not run again");
    master.restart();
    boot(&master, platform).exits(6).prints("is not run again").prints(cause);
    assert_eq!(master.read("/root/runs"), "run\n");

    master.sh(&format!("kubeadm reset --force; test ! -e {PKI}/ca.key"));
    master.run(&format!("nodeboot boot --failed-scripts retry {}", platform.flags())).exits(0);

    assert_eq!(master.ca_hash(&format!("{PKI}/ca.crt")), management.ca_hash);
    assert_eq!(findings(&master), [] as [Value; 0]);
    a_worker_with_a_bad_token_is_mended_by_hand(&lab, &management);
}

fn a_worker_with_a_bad_token_is_mended_by_hand(lab: &Lab, management: &Management) {
    const BAD_SECRET: &str = "zzzzzzzzzzzzzzzz";
    let worker = lab.boot_with_kubeadm("image", "10.240.0.20");
    let config = management
        .join_config()
        .with("JoinConfiguration", "discovery.bootstrapToken.token", format!("abcdef.{BAD_SECRET}"))
        .with("JoinConfiguration", "timeouts.discovery", "10s");
    Management::give_worker(&worker, "capi-worker-0", &config);

    let failed = boot(&worker, &management.platform).exits(6);

    failed.prints("error execution phase preflight").reveals_none_of(&[BAD_SECRET.into(), "runtime.goexit".into()]);
    assert_eq!(findings(&worker)[0]["severity"], "fault");

    worker.sh(&format!(
        "sed -i 's/{BAD_SECRET}/0123456789abcdef/; s/10s/6m/' /run/kubeadm/kubeadm.yaml
        kubeadm join --config /run/kubeadm/kubeadm.yaml"
    ));
    assert_eq!(findings(&worker)[0]["severity"], "warning");
    worker.run(&format!("nodeboot boot --failed-scripts accept {}", management.platform.flags())).exits(0);
    assert_eq!(findings(&worker), [] as [Value; 0]);
    assert_eq!(worker.read("/root/runs"), "run\n");
}
