//! `etcd` on masters that the real kubeadm has built, where etcd is a static pod and the host has none of its programs.

use crate::harness::{Disk, KubeadmCluster, KubeadmConfig, LUN_0, Lab, Node};

const MANIFEST: &str = "/etc/kubernetes/manifests/etcd.yaml";
const RESTORE: &str = "nodeboot etcd restore /root/good.db --yes";
const REPLACE: &str = "nodeboot etcd replace-member --yes";
/// Keeps the other members from reaching this one.
const NO_PEERS: &str = "INPUT -p tcp --dport 2380 -j DROP";
const BLANK: &str = "none of kubeadm's objects";

/// The name, mode, owner and content of every file among the manifests, hidden ones too.
fn manifests(master: &Node) -> String {
    master.sh("cd /etc/kubernetes/manifests; for file in $(ls -A); do stat -c '%a %U' $file; sha256sum $file; done")
}

fn secrets(master: &Node) -> String {
    master.kubectl_eventually("get secrets -o name")
}

/// Takes a snapshot that has the Secret `kept`, and then makes `later`.
fn take_snapshot(master: &Node) {
    master.kubectl("create secret generic kept --from-literal a=b");
    master.sh("nodeboot etcd snapshot --out /root/good.db");
    master.kubectl("create secret generic later --from-literal a=b");
}

/// Deletes the data, and ends etcd. The kubelet starts it again on the empty directory.
fn lose_data(master: &Node, directory: &str) {
    master.sh(&format!("rm -r {directory}/member; pkill -KILL -x etcd || true"));
}

/// Runs `command`, and kills it just before its `count`th call of `systemctl` with these arguments.
fn kill_at(master: &Node, command: &str, arguments: &str, count: usize) {
    master.sh("rm -f /run/seen");
    master.kill_at_systemctl(&format!(
        r#"[[ $* == "{arguments}" ]] && echo >>/run/seen && (($(wc -l </run/seen) == {count}))"#
    ));
    master.run(&format!("{command}; exit $?")).exits(137);
}

fn assert_voters(master: &Node, count: usize) {
    let listed = master.run("nodeboot etcd members --output json").exits(0).json();
    let members = listed["members"].as_array().unwrap();
    let voters = members.iter().filter(|member| member["state"] == "leader" || member["state"] == "follower");
    assert_eq!((members.len(), voters.count(), &listed["hasQuorum"]), (count, count, &true.into()), "{listed}");
}

#[test]
#[ignore = "slow"]
fn scenario_an_external_etcd_is_saved_and_listed_through_the_api_servers_pair_and_never_changed() {
    let lab = Lab::new();
    let master = lab.boot_with_kubeadm("lab-master-0", "10.240.255.5");
    let pki = "/etc/kubernetes/pki";
    let external = serde_json::json!({"external": {
        // Nothing listens at the first.
        "endpoints": ["https://10.240.255.5:1", "https://10.240.255.5:2379"],
        "caFile": format!("{pki}/etcd/ca.crt"),
        "certFile": "/root/client.crt",
        "keyFile": "/root/client.key",
    }});
    master.write("/root/stacked.yaml", 0o600, KubeadmConfig::for_init().text());
    master.write(
        "/root/external.yaml",
        0o600,
        KubeadmConfig::for_init().with("ClusterConfiguration", "etcd", external).text(),
    );
    master.sh(&format!(
        "systemctl stop kubelet
        kubeadm init phase certs all --config /root/stacked.yaml
        cd {pki}
        mv apiserver-etcd-client.crt /root/client.crt; mv apiserver-etcd-client.key /root/client.key
        rm etcd/healthcheck-client.* etcd/peer.* etcd/ca.key
        for phase in kubeconfig control-plane; do kubeadm init phase $phase all --config /root/external.yaml; done
        systemd-run /srv/lab/*-kubeadm/bin/etcd --name outside --data-dir /var/lib/outside --client-cert-auth \
            --listen-client-urls https://10.240.255.5:2379 --advertise-client-urls https://10.240.255.5:2379 \
            --cert-file {pki}/etcd/server.crt --key-file {pki}/etcd/server.key --trusted-ca-file {pki}/etcd/ca.crt"
    ));

    master.eventually("nodeboot etcd members | grep 'outside *leader'");
    let saved = master.sh("nodeboot etcd snapshot --output json | jq -r .path");
    master.sh(&format!("/srv/lab/*-kubeadm/bin/etcdutl snapshot restore {saved} --data-dir /root/restored"));
    assert_eq!(master.sh(&format!("stat -c %a {saved}")), "600");
    assert_eq!(master.sh("nodeboot etcd snapshots --output json | jq -r '.[].path'"), saved);
    for command in [format!("restore {saved}"), "replace-member".into(), "remove-member outside".into()] {
        master.run(&format!("nodeboot etcd {command} --yes")).exits(2).reports("its etcd is at https://10.240.255.5:1");
    }
}

#[test]
#[ignore = "slow"]
fn scenario_a_sole_master_with_cluster_apis_disk_is_restored_after_its_data_is_lost_or_damaged() {
    const DATA: &str = "/var/lib/etcddisk/etcd";
    let lab = Lab::new();
    let config = KubeadmConfig::for_init().with("ClusterConfiguration", "etcd.local.dataDir", DATA);
    let mut cluster = KubeadmCluster::init_with_external_ca(&lab, &config);
    let master = &mut cluster.masters[0];
    let before = manifests(master);
    take_snapshot(master);
    master.is_healthy();

    master.sh("{ head -c -4 /root/good.db; printf flaw; } >/root/flawed.db");
    let running = master.processes();
    master.run("nodeboot etcd restore /root/flawed.db --yes").exits(15).reports("does not match its SHA-256");
    master.run("nodeboot etcd restore /root/good.db").exits(2).reports("--yes");
    master.run(&format!("{RESTORE} --config /root/kubeadm.yaml")).exits(2).reports("kubeadm has built this node");
    master.run(REPLACE).exits(15).reports("no other master has a quorum");
    assert_eq!(master.processes(), running);

    // The kubelet starts etcd on the empty directory, and it founds a cluster.
    lose_data(master, DATA);
    master.doctor_finds(DATA, BLANK);
    master.attach(&Disk::blank(), LUN_0);
    master.sh(&format!("mkfs.ext4 -q {LUN_0}; echo '{LUN_0} /var/lib/etcddisk ext4 nofail 0 0' >>/etc/fstab"));
    master.doctor_finds("/var/lib/etcddisk", "is not mounted");
    master.run(RESTORE).exits(2).reports("/var/lib/etcddisk is not mounted");
    master.sh("mount /var/lib/etcddisk");
    master.sh(RESTORE);
    assert_eq!(master.kubectl("get secrets -o name"), "secret/kept");
    let revision = master.kubectl("get --raw /api/v1/secrets | jq -r .metadata.resourceVersion");
    assert!(revision.parse::<u64>().unwrap() > 1_000_000_000, "{revision}");
    assert_eq!(manifests(master), before);
    master.is_healthy();

    // A kubelet that starts with no API server ends no pod by itself.
    master.sh(&format!(
        "systemctl stop kubelet; pkill -KILL -x 'etcd|kube-apiserver'
        dd if=/dev/urandom of={DATA}/member/snap/db bs=16k count=1 conv=notrunc; systemctl start kubelet"
    ));
    master.doctor_finds("member/snap/db", "is damaged");
    let old_data = master.run(&format!("{RESTORE} --output json")).exits(0).json()["oldData"].take();
    master.sh(&format!("test -s {old_data}/snap/db"));
    assert_eq!(master.kubectl("get secrets -o name"), "secret/kept");
    assert_eq!(manifests(master), before);
    assert!(
        !master
            .sh("ctr -n k8s.io containers list -q | xargs -n 1 ctr -n k8s.io containers info")
            .contains("nodeboot-tool")
    );
    master.is_healthy();
}

#[test]
#[ignore = "slow"]
fn scenario_a_restore_that_fails_or_is_killed_is_undone_or_finished() {
    let lab = Lab::new();
    let mut cluster = KubeadmCluster::init(&lab, &KubeadmConfig::for_init());
    let master = &mut cluster.masters[0];
    let before = manifests(master);
    take_snapshot(master);

    master.shadow("sync", "echo the disk has failed >&2; exit 1");
    master.run(RESTORE).exits(15).reports("The old data is as it was");
    master.unshadow("sync");
    assert_eq!((manifests(master), secrets(master)), (before.clone(), "secret/kept\nsecret/later".into()));

    // The snapshot is gone by the next run, so the old data stays.
    kill_at(master, RESTORE, "start kubelet.service", 1);
    master.doctor_finds("etcd's data", "`nodeboot etcd restore` has not finished");
    master.run("mv /root/good.db /root/away.db; nodeboot repair --yes").exits(0).reports("is given up");
    assert_eq!((manifests(master), secrets(master)), (before.clone(), "secret/kept\nsecret/later".into()));
    master.sh("mv /root/away.db /root/good.db");

    // Once it is unpacked, with a power cut; and once the data is in place, with the restarts left.
    for (arguments, count, cuts_power) in [("start kubelet.service", 2, true), ("start kubelet.service", 3, false)] {
        master.kubectl_eventually(&format!("create secret generic lost-{count} --from-literal a=b"));
        kill_at(master, RESTORE, arguments, count);
        if cuts_power {
            master.restart();
        }
        master.doctor_finds("etcd's data", "has not finished");
        master.sh("nodeboot repair --yes");
        assert_eq!((manifests(master), secrets(master)), (before.clone(), "secret/kept".into()));
    }

    // With no note, the manifest alone tells.
    master.sh(&format!("mv {MANIFEST} /etc/kubernetes/manifests/.etcd.yaml"));
    master.doctor_finds(MANIFEST, "is moved aside");
    master.sh("nodeboot repair --yes");
    assert_eq!(manifests(master), before);
}

#[test]
#[ignore = "slow"]
fn scenario_a_full_database_and_a_frozen_member_are_repaired() {
    let lab = Lab::new();
    let quota = serde_json::json!([{"name": "quota-backend-bytes", "value": (16 << 20).to_string()}]);
    let config = KubeadmConfig::for_init().with("ClusterConfiguration", "etcd.local.extraArgs", quota);
    let cluster = KubeadmCluster::init(&lab, &config);
    let master = cluster.master();

    master.sh("cd /etc/kubernetes/pki/etcd
        while head -c 1000000 /dev/urandom | /srv/lab/*-kubeadm/bin/etcdctl --endpoints https://127.0.0.1:2379 \
            --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key put /filler; do :; done");
    master.doctor_finds("etcd", "NOSPACE");
    master.sh("nodeboot repair --yes");
    master.kubectl("create secret generic written --from-literal a=b");

    master.sh("pkill -STOP -x etcd");
    assert_eq!(master.doctor_finds("etcd", "runs, but")["fix"], "nodeboot repair");
    master.sh("nodeboot repair --yes");
    assert_eq!(secrets(master), "secret/written");
}

#[test]
#[ignore = "slow"]
fn scenario_the_first_of_three_masters_loses_its_data_and_joins_the_others_again() {
    let lab = Lab::new();
    let mut cluster = KubeadmCluster::init(&lab, &KubeadmConfig::for_init());
    cluster.add_master(&lab);
    cluster.add_master(&lab);
    let first = cluster.master();
    let before = manifests(first);
    take_snapshot(first);
    first.run(RESTORE).exits(2).reports("has a quorum");

    // Its manifest lists no other master, and the cluster's endpoint is its own address. The snapshot knows of them.
    first.sh(&format!("iptables -I {NO_PEERS}"));
    lose_data(first, "/var/lib/etcd");
    first.doctor_finds("/var/lib/etcd", BLANK);
    first.run(RESTORE).exits(2).reports("has a quorum");
    first.sh(&format!("iptables -D {NO_PEERS}"));

    // It has been added as a learner, and has the stand-in for its manifest.
    kill_at(first, &format!("{REPLACE} --peer https://10.240.255.6:2379"), "start kubelet.service", 2);
    first.sh(&format!("grep initial-cluster-state=existing {MANIFEST}"));
    first.doctor_finds("etcd's data", "`nodeboot etcd replace-member` has not finished");
    first.sh("nodeboot repair --yes");
    assert_voters(first, 3);
    assert_eq!((manifests(first), secrets(first)), (before.clone(), "secret/kept\nsecret/later".into()));

    // Now its own data lists the others.
    first.sh(REPLACE);
    assert_voters(first, 3);
    assert_eq!(manifests(first), before);
    first.is_healthy();
}

#[test]
#[ignore = "slow"]
fn scenario_a_member_that_grafts_the_clusters_log_onto_its_own_is_found_and_replaced() {
    let lab = Lab::new();
    let mut cluster = KubeadmCluster::init(&lab, &KubeadmConfig::for_init());
    cluster.add_master(&lab);
    cluster.add_master(&lab);
    let first = cluster.master();
    take_snapshot(first);
    first.is_healthy();

    // If the leader reaches it before the API server has written anything, it simply catches up.
    first.sh(&format!("iptables -I {NO_PEERS}"));
    lose_data(first, "/var/lib/etcd");
    first.eventually("kubectl --kubeconfig /etc/kubernetes/super-admin.conf create namespace made-meanwhile");
    first.sh(&format!("iptables -D {NO_PEERS}"));
    first.doctor_finds("/var/lib/etcd", "other data than the other members");
    assert!(!cluster.masters[1].run("nodeboot doctor").stdout.contains("other data"));
    first.sh(REPLACE);
    assert_voters(first, 3);
    assert_eq!(secrets(first), "secret/kept\nsecret/later");
    first.is_healthy();
}

#[test]
#[ignore = "slow"]
fn scenario_after_a_restore_the_other_master_joins_again_and_kubeadm_goes_on_working() {
    let lab = Lab::new();
    let mut cluster = KubeadmCluster::init(&lab, &KubeadmConfig::for_init());
    cluster.add_master(&lab);
    let [first, second] = &cluster.masters[..] else { unreachable!() };
    let before = [first, second].map(manifests);
    take_snapshot(first);
    second.run(REPLACE).exits(2).reports("only two members");
    first.run(RESTORE).exits(2).reports(&format!("rename {MANIFEST} to .etcd.yaml"));

    second.sh(&format!("mv {MANIFEST} /etc/kubernetes/manifests/.etcd.yaml"));
    second.eventually("! pgrep -x etcd");
    first.doctor_finds("etcd", "has no quorum");
    first.sh(RESTORE);
    second.sh(REPLACE);
    assert_voters(second, 2);
    assert_eq!(second.kubectl_eventually("--server https://10.240.255.6:6443 get secrets -o name"), "secret/kept");
    assert_eq!([first, second].map(manifests), before);
    first.is_healthy();
    second.is_healthy();

    first.sh("kubeadm upgrade plan $(kubeadm version -o short) --ignore-preflight-errors CreateJob");
    second.sh("kubeadm reset --force");
    assert_voters(first, 1);
    first.kubectl("delete node lab-master-1");
    second.sh("kubeadm join --config /root/kubeadm-join.yaml");
    assert_voters(first, 2);
}
