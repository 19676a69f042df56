//! Docker from apt, and a Docker that containerd replaces. The `moby-*` packages are Debian's, renamed.

use crate::harness::{Image, Lab, Node};
use crate::support::cluster::version;

const PHASES: &str = "--only accounts,files,packages,network,runtime";
/// The last minor version whose kubelet can drive Docker.
const KUBERNETES: &str = "1.23.17";
const BRIDGE: &str = "test -e /sys/class/net/docker0";

/// The daemon is enabled, and the client has it run a container.
fn assert_docker_works(node: &Node) {
    let greeting = node.sh("systemctl is-enabled --quiet docker
        tar -c -C /usr/bin busybox | docker import - lab/busybox >&2
        docker run --rm --network none lab/busybox /busybox echo hello");
    assert_eq!(greeting, "hello");
}

#[test]
#[ignore = "slow"]
fn the_distributions_docker_comes_with_its_client_and_can_lose_its_bridge() {
    let lab = Lab::new();
    let node = lab.boot_blank(Image::Stock, "lab-agent-0", "10.240.0.20");
    node.write("/root/ca.crt", 0o644, &lab.cluster.pki["ca"].certificate);
    let config = format!(
        "apiVersion: nodeboot/v1\nrole: agent\nkubernetes: {{version: {KUBERNETES}}}\nruntime: {{name: docker}}\n\
        cluster: {{server: 'https://10.240.255.5', ca: {{file: ca.crt}}, bootstrapToken: abcdef.0123456789abcdef}}\n"
    );
    node.write("/root/node.yaml", 0o600, config);
    node.use_config("/root/node.yaml");
    node.add_archive();
    let flags = format!("{PHASES} --set runtime.cgroupDriver=cgroupfs");

    node.apply(&flags).exits(0);
    node.is_settled(&flags);
    assert_docker_works(&node);
    assert!(node.succeeds(BRIDGE));

    let flags = format!("{flags} --set capabilities.removeDockerBridge=true");
    node.apply(&flags).exits(0);
    node.is_settled(&flags);
    assert!(!node.succeeds(BRIDGE));
    assert_docker_works(&node);
}

#[test]
#[ignore = "slow"]
fn moby_and_its_containerd_come_in_the_versions_that_the_input_names() {
    let lab = Lab::new();
    let _host = lab.artifact_host();
    let mut input = lab.agent();
    input.set("CONTAINER_RUNTIME", "docker").set("MOBY_VERSION", "19.03.14").set("KUBERNETES_VERSION", KUBERNETES);
    let node = lab.boot(Image::Stock, &input);
    node.add_archive();
    for name in ["moby-engine", "moby-cli", "moby-containerd"] {
        node.offer(name, "99", &[], "");
    }

    node.apply(PHASES).exits(0);
    node.is_settled(PHASES);

    assert_eq!(["moby-engine", "moby-cli"].map(|name| node.package_version(name)), ["19.03.14+azure-1"; 2]);
    assert!(node.package_version("moby-containerd").starts_with(&version("CONTAINERD_VERSION")));
    assert_docker_works(&node);
    node.sh("sudo -u labadmin docker images | grep lab/busybox");
}

#[test]
#[ignore = "slow"]
fn an_images_docker_and_its_bridge_are_gone_for_good_beside_containerd() {
    let lab = Lab::new();
    let mut node = lab.boot(Image::Baked, &lab.agent());
    node.install_from_archive("docker.io");
    node.sh(&format!("systemctl start docker; {BRIDGE}"));

    node.apply(PHASES).exits(0);
    node.is_settled(PHASES);

    let state =
        format!("systemctl start multi-user.target; systemctl is-active docker{{,.socket}} containerd; ! {BRIDGE}");
    assert_eq!(node.sh(&state), "inactive\ninactive\nactive");
    node.restart();
    assert_eq!(node.sh(&state), "inactive\ninactive\nactive");
}
