//! Clusters that a release's own binary has made, carried on with by the binary under test.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::first_boot::AzureVm;
use super::release::Release;
use super::release::tree::Tree;
use super::{files, ledger, release_binary};
use crate::harness::{Image, Lab, Node, Output, apply_at_once, binary, optional_part};
use crate::support::cluster::{fixture, version};

const NODEBOOT: &str = "/usr/local/bin/nodeboot";
const HOOK: &str = r#"--set 'hooks=[{name: once, after: files, run: "echo once >>/root/ran"}]'"#;

/// Versions, the traces of scripts, accounts, keys, and the files that hold ranges. Not every node has each file.
const ON_NODE: &str = "hostname; kubelet --version; containerd --version; etcd --version; dpkg-query -W; cat /root/ran
    { find /etc/{kubernetes,default,containerd,cni,ssh,passwd,shadow,group,fstab} /home/*/.ssh /srv/{plain,appended} \
        /var/lib/kubelet/{config.yaml,kubeconfig} /var/log/runcmd-runs -type f || true; } | sort | xargs sha256sum";
/// Ranges and versions, as the cluster has them.
const IN_CLUSTER: &str = "get nodes,services,daemonsets,deployments -A --no-headers -o custom-columns=\
    :.metadata.uid,:.spec.podCIDR,:.spec.clusterIP,:.status.nodeInfo.kubeletVersion,:.spec.template..image";
/// Without the controllers, which restart by themselves if a slow machine costs them their lease.
const PROCESSES: &str = "pgrep -lx 'containerd|etcd|kubelet|kube-apiserver'";

/// `nodeboot watch` runs, and the release's scripts are gone.
const TAKEN_OVER: &str = r#"for unit in nodeboot-watch {docker,kubelet}-monitor; do systemctl is-active $unit; done
    test -z "$(pgrep -f '[/]opt/nodeboot/(monitor|node-routes)'; ip route show root 10.244.0.0/16 proto boot)"
    cd /opt/nodeboot; test ! -e monitor.sh -a ! -e /etc/systemd/system/node-routes.service
    test -z "$(grep 10.244 /opt/azure/containers/kubelet.sh)""#;

/// What a newer binary must leave as it is.
struct Survey {
    lines: String,
    ledgers: [BTreeSet<String>; 2],
}

impl Survey {
    fn of([master, agent]: [&Node; 2]) -> Self {
        let lines = [master.sh(ON_NODE), agent.sh(ON_NODE), master.kubectl_eventually(IN_CLUSTER)].join("\n");
        Self { lines, ledgers: [master, agent].map(ledger::on_node) }
    }

    #[track_caller]
    fn assert_holds(&self, nodes: [&Node; 2]) {
        let now = Self::of(nodes);
        let diff = similar::TextDiff::from_lines(&self.lines, &now.lines);
        assert!(self.lines == now.lines, "{}", diff.unified_diff().context_radius(0));
        assert_eq!(self.ledgers, now.ledgers);
    }
}

fn install_release(nodes: [&Node; 2], release_binary: &Path) {
    for node in nodes {
        node.write(NODEBOOT, 0o755, fs::read(release_binary).unwrap());
    }
}

/// Gives the release's nodes the binary under test, and runs what an operator would. Returns how they were before.
fn carry_on(nodes: [&Node; 2]) -> Survey {
    for node in nodes {
        node.is_healthy();
    }
    let before = Survey::of(nodes);
    for node in nodes {
        let processes = node.sh(PROCESSES);
        node.write(NODEBOOT, 0o755, binary());
        node.is_healthy();
        // From the saved config, and then from the node's own input.
        node.sh("nodeboot apply");
        node.apply(HOOK).exits(0);
        assert_eq!(node.sh(PROCESSES), processes, "something has restarted on {}", node.name);
        node.eventually(TAKEN_OVER);
        // Only now, because it restarts a service that is slow to answer.
        node.eventually("nodeboot repair");
    }
    before.assert_holds(nodes);
    before
}

fn assert_the_same_after_a_restart(nodes: [&Node; 2], before: &Survey) {
    for node in nodes {
        node.sh("nodeboot apply --wait ready");
        node.is_healthy();
    }
    before.assert_holds(nodes);
}

/// The directory that the release's `config init` makes for one master.
fn init(release_binary: &Path) -> TempDir {
    let scratch = TempDir::new().unwrap();
    fs::write(scratch.path().join("lab.yaml"), fixture("lab.yaml")).unwrap();
    let mut command = Command::new(release_binary);
    command.current_dir(&scratch).args(["config", "init", "--config", "lab.yaml"]);
    command.args(["--master", "lab-master-0=10.240.255.5", "--kubernetes-version", &version("KUBERNETES_VERSION")]);
    Output::of(&mut command).exits(0);
    scratch
}

#[test]
#[ignore = "slow"]
fn a_cluster_from_config_init_with_a_first_booted_vm_is_carried_on() {
    for release in Release::all() {
        let (release_binary, lab) = (release_binary::path(&release), Lab::new());
        let mut master = lab.boot_blank(Image::Baked, "lab-master-0", "10.240.255.5");
        let mut vm = AzureVm::new(&lab, &release);
        let ssh_keygen = fs::read(format!("{}/root/usr/bin/ssh-keygen", optional_part("cloud-init"))).unwrap();
        vm.node.write("/usr/local/sbin/ssh-keygen", 0o755, ssh_keygen);
        let scratch = init(&release_binary);
        for (node, directory) in [(&master, "cluster/lab-master-0"), (&vm.node, "cluster/agent")] {
            files::lay(node, "/root/node", &Tree::read(&scratch.path().join(directory)));
            node.use_config("/root/node/node.yaml");
            node.unpack_cni_plugins();
        }
        install_release([&master, &vm.node], &release_binary);
        vm.boot();
        vm.node.sh("test -s /etc/ssh/ssh_host_ed25519_key; echo edited since >/srv/plain");
        apply_at_once([&master, &vm.node], &format!("--wait ready {HOOK}"));
        master.serves_a_pod_on_the_agent();
        let requests =
            |vm: &AzureVm| [&vm.platform.wire_server, &vm.platform.imds].map(|server| server.requests().len());
        let asked = requests(&vm);

        let before = carry_on([&master, &vm.node]);
        master.restart();
        vm.node.restart();
        ledger::give_instance_id(&vm.node);
        vm.boot();

        vm.node.sh("test -e /run/every-boot");
        assert_eq!((vm.node.calls(), requests(&vm)), (Vec::new(), asked));
        assert_the_same_after_a_restart([&master, &vm.node], &before);
    }
}

#[test]
#[ignore = "slow"]
fn a_cluster_from_aks_engine_is_carried_on() {
    for release in Release::all() {
        let (release_binary, lab) = (release_binary::path(&release), Lab::new());
        let mut master = lab.boot_with_disk(Image::Baked, &lab.master(0));
        let mut agent = lab.boot(Image::Baked, &lab.agent());
        install_release([&master, &agent], &release_binary);
        apply_at_once([&master, &agent], &format!("--wait ready {HOOK}"));
        master.runs_a_pod_on(&agent);

        let before = carry_on([&master, &agent]);
        master.restart();
        agent.restart();

        assert_the_same_after_a_restart([&master, &agent], &before);
    }
}
