//! Faults of etcd and the control plane, with every file as the config has it.

use super::proofs::{API_IS_DOWN, ETCD_IS_DOWN};
use super::row::{On, master};

pub const SNAPSHOT: &str = "nodeboot etcd snapshot --out /root/snapshot.db";
pub const RESTORE: &str = "nodeboot etcd restore /root/snapshot.db --yes; rm /root/snapshot.db";

rows! {
    damaged_etcd_log: master().of_aks_engine()
        .given(On::Master, SNAPSHOT)
        .by("systemctl stop etcd; cd /var/lib/etcddisk/member/wal
            printf 'Z%.0s' {1..64} | dd of=$(ls *.wal | tail -n 1) bs=1 seek=20000 conv=notrunc status=none
            systemctl start --no-block etcd")
        .shown_by("journalctl -u etcd -n 200 | grep -iE 'crc mismatch|wal.*(error|fail)|(error|fail).*wal'")
        .found_as(".wal", "is damaged at byte")
        .spoiling_the_cluster()
        .is_fixed_by_hand("nodeboot etcd restore", &format!("nodeboot repair && exit 1; {RESTORE}"));
    #[ignore = "slow"]
    damaged_etcd_database: master().of_aks_engine()
        .given(On::Master, SNAPSHOT)
        .by("systemctl stop etcd; db=/var/lib/etcddisk/member/snap/db
            head -c $(($(stat -c %s $db) - 8192)) /dev/zero | dd of=$db bs=4096 seek=2 conv=notrunc status=none
            systemctl start --no-block etcd")
        .shown_by(ETCD_IS_DOWN)
        .found_as("member/snap/db", "is damaged")
        .spoiling_the_cluster()
        .is_fixed_by_hand("nodeboot etcd restore", RESTORE);
    #[ignore = "slow"]
    lost_etcd_data: master().of_aks_engine()
        .given(On::Master, SNAPSHOT)
        .by("systemctl stop etcd; rm -r /var/lib/etcddisk/member; systemctl start --no-block etcd")
        .shown_by(API_IS_DOWN)
        .found_as("/var/lib/etcddisk", "has lost etcd's data")
        .spoiling_the_cluster()
        .is_fixed_by_hand("nodeboot etcd restore", RESTORE);
    #[ignore = "slow"]
    etcd_log_deleted_while_it_runs + on_kubeadm: master()
        .by("rm $ETCD_DATA/member/wal/*.wal")
        .shown_by("ls -l /proc/$(pgrep -x etcd)/fd | grep 'wal (deleted)'")
        .found_as("/var/lib/etcd", "has lost etcd's log")
        .spoiling_the_cluster()
        .is_fixed_by_hand("while etcd still runs", &format!("{SNAPSHOT}; {RESTORE}"));
    #[ignore = "slow"]
    frozen_scheduler + on_kubeadm: master()
        .by("pkill -STOP -x kube-scheduler")
        .shown_by("! curl -fsSk -m 5 https://127.0.0.1:10259/healthz")
        .found_as("kube-scheduler", "runs, but")
        .is_repaired();
    #[ignore = "slow"]
    saved_config_that_cannot_work: master()
        .by("nodeboot apply --no-rollback --set controlPlane.scheduler.flags.no-such-flag=true --wait kubelet")
        .shown_by("! pgrep -x kube-scheduler && grep -r no-such-flag /var/log/pods")
        .found_as("kube-scheduler", "does not run")
        .is_fixed_by_hand("nodeboot rollback", "nodeboot rollback --yes");
}
