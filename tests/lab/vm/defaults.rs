//! A new config's agent on a real kernel: cgroup v2, containerd 2 with systemd's driver, and IPVS.

use serde_json::{Value, json};

use super::machine::{DISC, hardware, make_disks_from};
use crate::harness::azure::ovf;
use crate::harness::{Image, Lab, Node, eventually_within, optional_part, vm};
use crate::support::cluster::{fixture, version};

/// Shows that a new pod on the VM reaches the Service `greeter` by its name. Nothing but the VM reaches its pods.
fn a_pod_reaches_the_service(master: &Node, name: &str) {
    let on_vm = json!({"spec": {"nodeName": "lab-agent-0"}});
    master.kubectl(&format!(
        "run {name} --image registry.lab.test:5000/busybox:v1 --restart OnFailure --overrides '{on_vm}' \
         -- sh -c 'until wget -q -T 5 -O - http://greeter; do sleep 2; done'"
    ));
    waits_for(master, &format!("get pod {name} -o jsonpath={{.status.phase}} | grep Succeeded"));
}

/// As `kubectl_eventually`, with the patience that an emulated machine needs.
fn waits_for(master: &Node, arguments: &str) {
    let script = format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {arguments}");
    eventually_within(vm::TIMEOUT, || if master.succeeds(&script) { Ok(()) } else { Err(script.clone()) });
}

#[test]
#[ignore = "slow"]
fn an_agent_with_only_versions_and_images_set_serves_a_pod_by_iptables_and_by_ipvs() {
    let lab = Lab::new();
    let (upstream, platform) = (lab.upstream(), lab.platform());
    let mut for_lab: Value = serde_saphyr::from_str(&fixture("lab.yaml")).unwrap();
    let images = json!({"apiVersion": "nodeboot/v1", "kubernetes": for_lab["kubernetes"].take()});
    let cluster = lab.init_from(&images.to_string(), &version("KUBERNETES_VERSION"), &[]);
    let master = cluster.master(Image::Baked, 0);
    let settings = ["kubelet", "kubeProxy", "runtime"].map(|section| format!("--set '{section}={}'", for_lab[section]));
    master.apply(&format!("--wait ready {}", settings.join(" "))).exits(0);

    let mut vm = lab.vm();
    vm.subnet = "10.241.0";
    let edit = format!(
        "cp -r {} root/root/node; cp {}/kube-proxy.tar root/root/; rm -r root/opt/cni root/opt/azure",
        cluster.path("agent").display(),
        optional_part("proxy")
    );
    make_disks_from(&vm, &format!("{}/root", optional_part("vm")), &platform.flags(), &edit);
    vm.make_disc(&ovf("lab-agent-0", Some(&vm.public_key()), ""), true);
    vm.start(&format!("{} {DISC}", hardware(["resource", "etcd"]).replace(" net.ifnames=0", "")));
    vm.sh(&format!("nodeboot status --wait; {}", upstream.introduction));
    let apply = format!(
        "nodeboot apply --config /root/node/node.yaml --wait ready --set runtime.containerdVersion={}",
        upstream.containerd
    );

    vm.sh(&apply);

    assert_eq!(vm.sh("stat -fc %T /sys/fs/cgroup; test ! -e /sys/class/net/eth0"), "cgroup2fs");
    let runtime = master.kubectl("get node lab-agent-0 -o jsonpath={..containerRuntimeVersion}");
    assert!(runtime.starts_with("containerd://2."), "{runtime}");
    let only_there = json!({"spec": {"replicas": 1, "template": {"spec": {"nodeName": "lab-agent-0"}}}});
    master.kubectl(&format!("-n kube-system patch deployment coredns -p '{only_there}'"));
    master.kubectl(&format!(
        "run greeter --image registry.lab.test:5000/busybox:v1 --overrides '{}' --expose --port 80 \
         -- sh -c 'echo hello >/tmp/index.html; httpd -f -h /tmp'",
        only_there["spec"]["template"]
    ));
    a_pod_reaches_the_service(&master, "by-iptables");
    vm.sh("grep -E '/kubepods.slice/.*/cri-containerd-.*scope' /proc/$(pgrep -x httpd | head -n 1)/cgroup");

    // The master's kernel has no IPVS, so its config cannot ask for that, and the DaemonSet is edited in its place.
    vm.sh(&format!("{apply} --set kubeProxy.mode=ipvs; ctr -n k8s.io images import /root/kube-proxy.tar"));
    master.kubectl("-n kube-system get daemonset kube-proxy -o json | sed s/mode=iptables/mode=ipvs/ >/run/ipvs.json");
    master.kubectl("replace -f /run/ipvs.json");
    master.kubectl("-n kube-system delete pod -l k8s-app=kube-proxy --wait=false");
    let address: std::net::Ipv4Addr =
        master.kubectl("get service greeter -o jsonpath={.spec.clusterIP}").parse().unwrap();
    let entry = format!("TCP  {:08X}:0050", address.to_bits());
    // The chains of the earlier mode stay, but nothing leads to them.
    vm.eventually(&format!("grep '{entry}' /proc/net/ip_vs && ! iptables -t nat -S KUBE-SERVICES | grep KUBE-SVC"));
    a_pod_reaches_the_service(&master, "by-ipvs");
}
