//! Machines that are not what their input takes them for.

use crate::harness::{Image, Lab};

#[test]
fn a_master_needs_its_own_address_and_a_real_name() {
    let lab = Lab::with_masters(3);
    let node = lab.boot(Image::Baked, &lab.master(1));
    node.sh("ip address flush dev eth0; ip address add 10.240.0.34/8 dev eth0");
    node.apply_until_stuck("--only preflight", "10.240.255.6").exits(15);

    node.sh("ip address add 10.240.255.6/8 dev eth0");
    node.apply("--only preflight").exits(0).reports("come from 10.240.0.34");

    node.sh("hostname localhost");
    node.apply("--only preflight").exits(2).reports("localhost");
}

#[test]
fn what_would_fail_later_is_refused_before_any_change() {
    let lab = Lab::new();
    let node = lab.boot(Image::Baked, &lab.master(0));
    let is_refused = |cause: &str, undo: &str| {
        node.apply("").exits(2).reports(cause);
        node.sh(&format!("test ! -e /var/lib/nodeboot/config.json; {undo}"));
    };

    node.sh("mkdir /run/empty; systemd-run --unit web python3 -m http.server -d /run/empty 443");
    node.eventually("ss -ltn | grep :443");
    is_refused("web.service), but kube-apiserver needs it", "systemctl stop web");
    let drop_in = "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf";
    node.write(drop_in, 0o644, "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet\n");
    is_refused(drop_in, &format!("printf '[Service]\\nLimitNOFILE=65536\\n' >{drop_in}"));
    let copy = "/etc/kubernetes/manifests/old.json";
    node.write(copy, 0o644, r#"{"kind": "Pod", "metadata": {"namespace": "kube-system", "name": "kube-scheduler"}}"#);
    is_refused(copy, &format!("sed -i s/kube-scheduler/mine/ {copy}"));
    node.sh(&format!("hostname {}", "n".repeat(64)));
    is_refused("too long", &format!("hostname {}", node.name));

    node.apply("--only preflight").exits(0);
}

#[test]
fn the_marker_of_a_captured_image_skips_nothing() {
    let lab = Lab::new();
    let node = lab.boot(Image::Baked, &lab.agent());
    node.sh("install -D /dev/null /opt/azure/containers/provision.complete");

    node.apply("--wait kubelet").exits(0);

    node.sh("systemctl is-active kubelet");
}
