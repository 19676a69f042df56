//! From aks-engine's input to Ready, against the plain start of the same node.

use std::process::Command;

use super::{Table, profile, rounds, seconds, settle, time_to_ready};
use crate::bake;
use crate::harness::case::{Case, KUBELET_FLAGS};
use crate::harness::{Image, KUBERNETES_TARBALL, Lab, Node, Output};
use crate::support::cluster::version;
use crate::support::http::Server;
use crate::support::input::Input;

const GIGABIT: f64 = 125e6;

/// Copies aks-engine's binaries to the top layer of the node's overlay, or a hard link to one would copy it first.
fn as_on_a_real_disk(node: &Node) {
    node.sh("find /usr/local/bin -name 'kube*-*' -exec touch {} +");
}

fn plain_start(master: &Node, node: &Node, flags: &str) -> f64 {
    node.shadow("systemctl", r#"[[ $* == *start*@(kubelet|monitor|watch|addons|label)* ]] || exec $REAL "$@""#);
    node.apply(&format!("--wait none {flags}")).exits(0);
    node.unshadow("systemctl");
    let services = if node.name == master.name { "containerd etcd kubelet" } else { "containerd kubelet" };
    node.sh(&format!("systemctl stop {services}; rm -rf /var/lib/etcddisk/member /etc/kubernetes/etcd-has-had-data"));
    time_to_ready(master, node, || drop(node.sh(&format!("systemctl start {services}")))).ready
}

fn apply(table: &mut Table, row: &str, (master, node): (&Node, &Node), flags: &str) {
    as_on_a_real_disk(node);
    let start = time_to_ready(master, node, || drop(node.apply(&format!("--wait ready {flags}")).exits(0)));
    table.add(format!("{row}: nodeboot to Ready, s"), start.ready);
    table.add(format!("{row}: exit after Ready, s"), start.exit - start.ready);
    profile(node);
}

fn run_again(table: &mut Table, row: &str, node: &Node) {
    settle();
    for _ in 0..3 {
        table.add(format!("{row}: nothing to do, s"), seconds(node, "nodeboot apply"));
    }
    profile(node);
}

#[test]
#[ignore = "benchmark"]
fn master() {
    let mut table = Table::default();
    for is_plain in (0..rounds()).flat_map(|_| [true, false]) {
        let lab = Lab::new();
        let node = lab.boot_with_disk(Image::Baked, &lab.master(0));
        if is_plain {
            table.add("Baked master: plain start, s", plain_start(&node, &node, ""));
        } else {
            apply(&mut table, "Baked master", (&node, &node), "");
            run_again(&mut table, "Baked master", &node);
        }
    }
}

#[test]
#[ignore = "benchmark, needs ../shared"]
fn generated_cluster() {
    let case = Case::make();
    let mut table = Table::default();
    for is_plain in (0..rounds()).flat_map(|_| [true, false]) {
        let lab = Lab::new();
        let (master, agent) = (case.master(&lab), case.agent(&lab));
        for (row, node) in [("Generated master", &master), ("Generated agent", &agent)] {
            if is_plain {
                table.add(format!("{row}: plain start, s"), plain_start(&master, node, KUBELET_FLAGS));
            } else {
                apply(&mut table, row, (&master, node), KUBELET_FLAGS);
            }
            settle();
        }
    }
}

/// A stock machine that `bake` has prepared, after its next boot.
fn baked_by_nodeboot(lab: &Lab, host: &Server, input: &Input) -> Node {
    let mut node = lab.boot(Image::Stock, input);
    node.write("/run/bake.yaml", 0o600, bake::settings(host));
    node.add_apt_source(&host.url(""));
    node.sh(&format!(
        "nodeboot bake --config /run/bake.yaml --kubernetes-version {} --keep-cloud-init",
        version("KUBERNETES_VERSION")
    ));
    node.remove_apt_source();
    node.restart();
    node
}

#[test]
#[ignore = "benchmark"]
fn agents() {
    let (mut table, lab) = (Table::default(), Lab::new());
    let (host, _registry) = (lab.artifact_host(), lab.registry());
    let master = lab.boot_with_disk(Image::Baked, &lab.master(0));
    master.apply("--wait ready").exits(0);
    let shape = "tc qdisc add dev br0 root tbf rate 1gbit burst 1mb latency 50ms";
    Output::of(Command::new("nsenter").arg(format!("--net={}", lab.namespace)).args(shape.split(' '))).exits(0);
    let containerd = host.url(&format!("/containerd-{}-linux-amd64.tar.gz", version("CONTAINERD_VERSION")));
    let mut inputs = (0..).map(|index| lab.cluster.agent(index));

    for _ in 0..rounds() {
        for row in ["Agent of aks-engine's image", "Agent of bake's image"] {
            let mut boot = || {
                let input = inputs.next().unwrap();
                if row.contains("bake") {
                    baked_by_nodeboot(&lab, &host, &input)
                } else {
                    lab.boot(Image::Baked, &input)
                }
            };
            table.add(format!("{row}: plain start, s"), plain_start(&master, &boot(), ""));

            let node = boot();
            apply(&mut table, row, (&master, &node), "");
            run_again(&mut table, row, &node);
        }

        let cold = lab.boot(Image::Stock, inputs.next().unwrap().set("KUBE_BINARY_URL", host.url(KUBERNETES_TARBALL)));
        apply(&mut table, "Cold agent", (&master, &cold), &format!("--set artifacts.containerd.urls=[{containerd}]"));
        let bytes: f64 = cold.sh("ip -j -s link show eth0 | jq '.[0].stats64.rx.bytes'").parse().unwrap();
        table.add("Cold agent: wire time, s", bytes / GIGABIT);
    }
}
