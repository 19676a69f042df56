//! `--root`, on a machine that has a copy of a master's OS disk, and `doctor`'s metrics.

use serde_json::Value;

use super::pool::LiveCluster;
use crate::harness::{Disk, Image, Lab, Node};

const LINK: &str = "/dev/disk/azure/scsi1/lun7";
/// Every file of the rescuer's with its time of change, its mounts, and what nodeboot has logged there.
const RESCUER: &str = r"find /etc /opt /usr/local /home /var/lib /var/cache /victim -xdev -printf '%p %C@\n' |
        grep -v ^/var/lib/systemd | sort
    ls -d /run/nodeboot* /run/calls 2>&1 || true; cat /proc/self/mountinfo; journalctl -q -t nodeboot";
/// The same of the tree, with content in the place of times, and without what a repair keeps.
const TREE: &str = r"cd /rescue; find etc opt home var/lib/kubelet -type l -printf '%p %l\n' -o -type f -printf '%m %U ' \
    -exec md5sum {} \; | sort";

/// A machine with a copy of `patient`'s OS disk at /rescue, prepared as for a chroot. Its own tools note each call.
fn rescuer_of(patient: &mut Node, lab: &Lab) -> Node {
    let disk = Disk::blank();
    patient.attach(&disk, LINK);
    patient.sh(&format!(
        "mkfs.ext4 -q {LINK}; mkdir /run/copy; mount {LINK} /run/copy; cd /run/copy; journalctl --sync
        mkdir -p dev proc run sys var/lib/etcddisk
        cp -ax --parents /{{bin,etc,home,lib,opt,sbin}} /usr/{{bin,sbin,local,lib/os-release,lib/systemd}} \
            /var/{{log/journal,lib/nodeboot}} /var/lib/kubelet/kubeconfig .
        cd /; umount /run/copy; rmdir /run/copy"
    ));
    let mut rescuer = lab.boot_blank(Image::Stock, "rescuer", "10.240.0.9");
    rescuer.attach(&disk, LINK);
    rescuer.sh(&format!(
        "mkdir /rescue /victim; mount {LINK} /rescue; for name in dev proc run sys; do mount --bind /$name /rescue/$name; done
        echo rescuers-own-words | tee /victim/{{file,kubelet.service,secret}}; useradd --uid $(stat -c %u /rescue/home/labadmin) other"
    ));
    for tool in ["blkid", "dpkg-query", "ip", "systemctl"] {
        rescuer.stand_in(tool, "exit 1");
    }
    rescuer
}

fn faults(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings.filter(|finding| finding["severity"] == "fault").map(|fault| fault["subject"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "slow"]
fn scenario_a_copy_of_a_masters_disk_is_mended_and_the_rescuer_is_left_as_it_was() {
    const DOCTOR: &str = "nodeboot doctor --root /rescue --output json";
    let mut cluster = LiveCluster::take();
    let rescuer = rescuer_of(&mut cluster.master, &cluster.lab);
    let certificates = cluster.master.sh("nodeboot certs list");
    let secrets = cluster.lab.cluster.secret_fragments();
    let before = rescuer.sh(RESCUER);

    let healthy = rescuer.run(DOCTOR).exits(0).json();
    assert_eq!((&healthy["node"], &healthy["complete"]), (&cluster.master.name.as_str().into(), &false.into()));
    assert!(healthy["needsLiveNode"].as_array().unwrap().contains(&"kubelet.service".into()), "{healthy}");
    let verbose = rescuer.run(&format!("{DOCTOR} --verbose")).exits(0);
    assert!(!verbose.stderr.contains("asked systemd about"), "it has asked the rescuer's own systemd: {verbose}");
    assert_eq!(healthy["notAttached"][0], "/var/lib/etcddisk");
    assert_eq!(rescuer.sh("nodeboot certs list --root /rescue"), certificates);
    // As the release left it, with no note of the machine's facts.
    rescuer.sh(&format!("rm /rescue/var/lib/nodeboot/machine.json; {DOCTOR}"));

    rescuer.sh("cd /rescue; echo '/dev/sdx1 /data ext4 defaults 0 2' >>etc/fstab
        cd etc/systemd/system; ln -s /lib/systemd/system/rescue.target default.target; ln -s /dev/null containerd.service
        rm multi-user.target.wants/etcd.service; ln -sf /victim/kubelet.service kubelet.service
        cd /rescue; ln -sf ../../../victim/file etc/default/kubelet; ln -sf /victim/secret etc/resolv.conf
        rm -r home/labadmin/.kube; ln -s /victim home/labadmin/.kube
        : >etc/kubernetes/certs/etcdserver.key; rm usr/local/bin/kubelet");
    let broken = rescuer.sh(TREE);
    let report = rescuer.run(DOCTOR).exits(1).json();
    for subject in
        ["/etc/fstab", "default.target", "containerd.service", "etcd.service", "kubelet.service", "kubernetes"]
    {
        assert!(faults(&report).contains(&subject), "{subject}: {report:#}");
    }
    assert_eq!(report["findings"][0]["fix"], "nodeboot repair --root /rescue");

    let unseen = [secrets.as_slice(), &["rescuers-own-words".into()]].concat();
    let preview = rescuer.run("nodeboot repair --root /rescue --dry-run -v").exits(0).reveals_none_of(&unseen);
    assert!(preview.stdout.contains("add nofail"), "{preview}");
    let archive = rescuer.run("cd /tmp; nodeboot logs --root /rescue; tar -xOf nodeboot-lab-master-0-*").exits(0);
    let archive = archive.reveals_none_of(&unseen).stdout;
    assert!(archive.contains("Started kubelet.service") && !archive.contains("cannot be read)"), "{archive}");
    assert_eq!(rescuer.sh(TREE), broken);

    rescuer.sh("mount -o remount,bind,ro /rescue");
    rescuer.run("nodeboot repair --root /rescue").exits(2).reports("read-only");
    assert_eq!(faults(&rescuer.run(DOCTOR).json()), faults(&report));
    rescuer.sh("mount -o remount,bind,rw /rescue");

    rescuer.run("nodeboot repair --root /rescue").exits(0);
    rescuer.run(DOCTOR).exits(0);
    // A link is followed as the node would follow it.
    for (on_node, in_tree) in [
        ("/etc/default/kubelet", "/victim/file"),
        ("/home/labadmin/.kube/config", "/victim/config"),
        ("/etc/kubernetes/certs/etcdserver.key", "/etc/kubernetes/certs/etcdserver.key"),
    ] {
        let look = |path: &str| format!("stat -c '%a %u' {path}; md5sum <{path}");
        assert_eq!(rescuer.sh(&look(&format!("/rescue{in_tree}"))), cluster.master.sh(&look(on_node)), "{on_node}");
    }

    rescuer.run("nodeboot repair --root /rescue --undo --yes").exits(0);
    assert_eq!(rescuer.sh(TREE), broken);
    assert_eq!(rescuer.sh(RESCUER), before);
    drop(rescuer);
    cluster.give_back();
}

#[test]
fn a_live_node_is_told_of_a_line_that_will_stop_its_next_boot_also_in_its_metrics() {
    const METRICS: &str = "nodeboot doctor --output prometheus";
    const FAULT: &str = "nodeboot_check_outcome{check=\"startup.fstab\",outcome=\"fault\"}";
    let cluster = LiveCluster::take();
    let node = &cluster.agent;
    let healthy = node.eventually(METRICS);
    for line in [&format!("{FAULT} 0"), "nodeboot_last_run_outcome{outcome=\"succeeded\"} 1", "certs/ca.crt\",position"]
    {
        assert!(healthy.contains(line), "{line}: {healthy}");
    }

    node.sh("cp /etc/fstab /run/fstab; echo 'UUID=0badd15c /data ext4 defaults 0 2' >>/etc/fstab");
    assert!(node.run(METRICS).exits(1).stdout.contains(&format!("{FAULT} 1")));
    node.run("nodeboot repair").exits(0);
    assert_eq!(node.sh("tail -n 1 /etc/fstab"), "UUID=0badd15c /data ext4 defaults,nofail 0 2");

    node.sh("cp /run/fstab /etc/fstab; systemctl daemon-reload");
    cluster.give_back();
}
