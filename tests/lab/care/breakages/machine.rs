//! File systems that the node cannot work on.

use super::row::{On, agent};

rows! {
    #[ignore = "slow"]
    full_mount_below_the_kubelets_directory + on_kubeadm: agent()
        .by("mount -t tmpfs -o size=4m tmpfs /var/lib/kubelet/pods; cat /dev/zero >/var/lib/kubelet/pods/filler || true")
        .stops_pods_with("no space left")
        .found_as("/var/lib/kubelet/pods", "0 MiB free")
        .spoiling_the_cluster()
        .is_fixed_by_hand("du -m -x /var/lib/kubelet/pods", "rm /var/lib/kubelet/pods/filler");
    #[ignore = "slow"]
    pod_logs_out_of_inodes + on_kubeadm: agent()
        .by("mount -t tmpfs -o nr_inodes=200 tmpfs /var/log/pods; touch /var/log/pods/filler{1..200} || true")
        .stops_pods_with("no space left")
        .found_as("/var/log/pods", "run out of inodes")
        .is_fixed_by_hand("du --inodes", "umount --lazy /var/log/pods");
    #[ignore = "slow"]
    memory_pressure: agent()
        .by(r#"nodeboot apply --set 'kubelet.config.evictionHard={"memory.available": "99.9%"}' --wait kubelet"#)
        .shown_on(On::Master, "kubectl get node lab-agent-0 -o jsonpath={.spec.taints} | grep memory-pressure")
        .found_as("node lab-agent-0", "has MemoryPressure")
        .spoiling_the_cluster()
        .is_fixed_by_hand("evictionHard", "nodeboot rollback --yes");
}
