//! containerd's store, its programs and its images. No registry answers, so whatever is restored comes from the node.

use super::proofs::{API_IS_DOWN, RUNTIME_IS_DOWN};
use super::row::On::{Agent, Master};
use super::row::{agent, master};

const OVERWRITE_DATABASE: &str = "systemctl stop kubelet containerd
    database=/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db
    head -c $(($(stat -c %s $database) - 8192)) /dev/zero | tr '\\0' Z | dd of=$database bs=4096 seek=2 conv=notrunc";
/// A node of kubeadm's has no list of its images before its first repair.
const NOTE_THE_IMAGES: &str = "test -e /var/lib/nodeboot/images.json || nodeboot repair";
const SNAPSHOTTER: &str = "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs";
const OLD_STORE_IS_KEPT: &str = "ls -d /var/lib/containerd/.set-aside.2*/io.containerd.metadata.v1.bolt/meta.db";
const SCHEDULER: &str = "$(sed -n 's/.*image: //p' /etc/kubernetes/manifests/kube-scheduler.yaml | tr -d '\"')";

rows! {
    #[ignore = "slow"]
    overwritten_database_after_a_power_cut + on_kubeadm: master()
        .given(Master, NOTE_THE_IMAGES)
        .by(OVERWRITE_DATABASE).and_a_reboot()
        .shown_by(API_IS_DOWN)
        .found_as("meta.db", "is damaged").afterwards(Master, OLD_STORE_IS_KEPT).is_repaired_by_ending_pods();
    #[ignore = "slow"]
    overwritten_database_under_running_pods + on_kubeadm: agent()
        .given(Agent, NOTE_THE_IMAGES)
        .by(OVERWRITE_DATABASE).by("systemctl start --no-block containerd kubelet")
        .shown_by(RUNTIME_IS_DOWN)
        .found_as("meta.db", "is damaged")
        .afterwards(Agent, "test $(pgrep -cx kube-proxy) = 1").is_repaired_by_ending_pods();
    #[ignore = "slow"]
    deleted_layer + on_kubeadm: agent()
        .by(&format!("rm -r {SNAPSHOTTER}/snapshots/1"))
        .stops_pods_with("FailedCreatePodSandBox")
        .found_as("snapshots/1", "is missing").afterwards(Agent, OLD_STORE_IS_KEPT).is_repaired_by_ending_pods();
    #[ignore = "slow"]
    lost_database_of_the_snapshotter + on_kubeadm: agent()
        .by(&format!("systemctl stop containerd; rm {SNAPSHOTTER}/metadata.db; systemctl start containerd"))
        .stops_pods_with("FailedCreatePodSandBox")
        .found_as("metadata.db", "has lost").is_repaired_by_ending_pods();
    #[ignore = "slow"]
    truncated_runc + on_kubeadm: agent()
        .by("mv /usr/sbin/runc /run/runc; head -c 4096 /run/runc >/usr/sbin/runc; chmod 755 /usr/sbin/runc")
        .stops_pods_with("FailedCreatePodSandBox")
        .found_as("/usr/sbin/runc", "does not run").is_fixed_by_hand("--reinstall", "mv /run/runc /usr/sbin/runc");
    #[ignore = "slow"]
    shim_that_is_not_executable + on_kubeadm: agent()
        .by("chmod 644 /usr/bin/containerd-shim-runc-v2")
        .stops_pods_with("FailedCreatePodSandBox")
        .found_as("containerd-shim-runc-v2", "is not executable").is_repaired();
    #[ignore = "slow"]
    runc_that_creates_nothing + on_kubeadm: agent()
        .by(r#"printf '#!/bin/sh\ncase "$*" in *" create "*) exit 1; esac\nexec /usr/sbin/runc "$@"\n' >/usr/local/sbin/runc
            chmod 755 /usr/local/sbin/runc"#)
        .by_on(Master, "kubectl run stuck --image registry.lab.test:5000/busybox:v1")
        .shown_by("journalctl -u kubelet | grep 'stuck_default.*CreatePodSandboxError'")
        .found_as("pod sandboxes", "default/stuck").afterwards(Master, "kubectl delete pod stuck --now")
        .is_fixed_by_hand("journalctl -u containerd", "rm /usr/local/sbin/runc");
    #[ignore = "slow"]
    missing_image_of_the_scheduler + on_kubeadm: master()
        .by(&format!("ctr -n k8s.io images export /var/tmp/scheduler.tar {SCHEDULER}
            ctr -n k8s.io images rm --sync {SCHEDULER}; pkill -KILL -x kube-scheduler"))
        .shown_by("kubectl -n kube-system get pods | grep -E 'kube-scheduler.*(ErrImage|ImagePull)'")
        .found_as("kube-scheduler:", "cannot be pulled")
        .is_fixed_by_hand("images import", "ctr -n k8s.io images import /var/tmp/scheduler.tar");
}
