//! Nodes that start with nothing and download the real binaries.

use std::thread;

use crate::harness::{Image, KUBERNETES_TARBALL, Lab, Memory, Node, etcd_version};
use crate::support::cluster::version;

/// The dev build's own code is not counted, and its stacks are several times the release's. The limit is below
/// the size of the download.
#[test]
fn cluster_downloads_everything_in_bounded_memory() {
    cluster_downloads_everything(|memory| memory.peak - memory.code, 56);
}

#[test]
#[ignore = "needs the release build"]
fn the_release_build_downloads_everything_in_32_mib() {
    cluster_downloads_everything(|memory| memory.peak, 32);
}

/// The master takes containerd from a tarball and etcd from an image; the agent takes its runtime
/// from the repository that MS_APT_REPO names.
fn cluster_downloads_everything(counted: fn(&Memory) -> u64, max_mib: u64) {
    let lab = Lab::new();
    let host = lab.artifact_host();
    let _registry = lab.registry();
    let [master_input, agent_input] = [lab.master(0), lab.agent()].map(|mut input| {
        input.set("KUBE_BINARY_URL", host.url(KUBERNETES_TARBALL));
        input
    });
    let master = lab.boot_with_disk(Image::Stock, &master_input);
    let agent = lab.boot(Image::Stock, &agent_input);
    let containerd = format!("/containerd-{}-linux-amd64.tar.gz", version("CONTAINERD_VERSION"));
    let master_flags = format!(
        "--set 'artifacts.containerd.urls=[\"{}\"]' --set 'artifacts.insecureRegistries=[\"registry.lab.test:5000\"]'",
        host.url(&containerd)
    );

    thread::scope(|scope| {
        scope.spawn(|| apply_in_bounded_memory(&agent, "", counted, max_mib));
        apply_in_bounded_memory(&master, &master_flags, counted, max_mib);
    });

    master.sees_ready(&master);
    master.sees_ready(&agent);
    master.runs_a_pod_on(&agent);
    assert_eq!(host.requests_for(&containerd).len(), 1);
    assert_eq!(host.requests_for(KUBERNETES_TARBALL).len(), 2);
    assert!(!master.succeeds("dpkg --status moby-containerd"));
    agent.sh("dpkg --status moby-containerd moby-runc");
    assert!(!agent.succeeds("command -v etcd"));
}

fn apply_in_bounded_memory(node: &Node, flags: &str, counted: fn(&Memory) -> u64, max_mib: u64) {
    let (output, memory) = node.apply_measuring_memory(flags);
    output.exits(0);
    println!("{}: nodeboot peaked at {} KiB, {} of them code", node.name, memory.peak, memory.code);
    assert!(counted(&memory) <= max_mib * 1024, "{} KiB on {}", counted(&memory), node.name);
}

#[test]
fn etcd_comes_from_a_tarball_and_the_runtime_from_named_packages() {
    let lab = Lab::new();
    let host = lab.artifact_host();
    let mut input = lab.master(0);
    input.set("KUBE_BINARY_URL", host.url(KUBERNETES_TARBALL)).set("ETCD_DOWNLOAD_URL", host.url(""));
    let node = lab.boot_with_disk(Image::Stock, &input);
    node.add_apt_source("http://artifacts.lab.test");

    node.apply("--skip control-plane,kubelet,ready,finish --set 'runtime.packages=[containerd,runc]'").exits(0);

    node.sh("dpkg --status containerd runc");
    assert!(!node.succeeds("dpkg --status moby-containerd"));
    // The package starts containerd with a configuration of its own, which must not stay in force.
    assert!(node.read("/etc/containerd/config.toml").contains("registry.lab.test"));
    node.eventually("journalctl -u containerd _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID containerd) | grep registry.lab.test:5000/pause");
    assert!(node.sh("/usr/bin/etcd --version").contains(&etcd_version()));
    node.etcdctl("endpoint health");
}
