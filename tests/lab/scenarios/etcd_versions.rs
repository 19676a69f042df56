//! One member from etcd 3.3 to 3.5, and a new one of 3.6.

use crate::harness::{Image, Lab, etcd_3_6, later_etcds};
use crate::support::cluster::version;
use crate::support::http::Reply;

#[test]
#[ignore = "slow"]
fn each_minor_keeps_the_data_and_takes_the_front_proxy_transaction() {
    const PHASES: &str = "--skip control-plane --wait kubelet";
    let lab = Lab::new();
    let host = lab.server(80);
    let master = lab.boot_with_disk(Image::Baked, &lab.master(0));
    master.apply(PHASES).exits(0);
    master.etcdctl("put greeting hello");

    for (version, tarball) in later_etcds() {
        host.serve(&format!("/etcd-v{version}-linux-amd64.tar.gz"), Reply::ok(tarball));
        master.receive(lab.master(0).set("ETCD_VERSION", &version).set("ETCD_DOWNLOAD_URL", host.url("")));
        master.apply(PHASES).exits(0);
        master.is_settled(PHASES);
        master.etcdctl(&format!("snapshot status /var/lib/nodeboot/snapshots/v1/before-{version}.db"));
        assert_eq!(master.etcdctl("endpoint status -w json | jq -r '.[0].Status.version'"), version);
        assert_eq!(master.etcdctl("get greeting --print-value-only"), "hello");

        let before = master.front_proxy_digests();
        master.sh("OVERRIDE_PROXY_CERTS=true /etc/kubernetes/generate-proxy-certs.sh");
        assert_ne!(master.front_proxy_digests(), before);
    }
    master.apply(&format!("{PHASES} --set etcd.version=3.4.23")).exits(15).reports("the data of 3.5");

    master.sh("nodeboot etcd snapshot --out /root/now.db");
    master.apply(PHASES).exits(0);
    master.sh("nodeboot etcd restore /root/now.db --yes");
    assert_eq!(master.etcdctl("get greeting -w json | jq '.count == 1 and .header.revision > 1e9'"), "true");

    // The way back that a refusal names.
    let [(earlier, _), (later, _)] = later_etcds();
    let back = format!("--set etcd.version={earlier}");
    let refusal = master.apply(&back).exits(15).reports("the last snapshot that it can read").stderr;
    let snapshot = refusal.split_whitespace().find(|word| word.contains("/snapshots/")).unwrap();
    assert!(snapshot.contains(&later), "{snapshot}");
    master.sh("systemctl stop etcd; mv /var/lib/etcddisk/member{,.newer}");
    master.sh(&format!("nodeboot apply --only artifacts {back}; nodeboot etcd restore {snapshot} --yes"));
    assert_eq!(master.etcdctl("endpoint status -w json | jq -r '.[0].Status.version'"), earlier);
    assert_eq!(master.etcdctl("get greeting --print-value-only"), "hello");

    master.sh("systemctl stop etcd; rm /var/lib/etcddisk/member/snap/db");
    master.apply(PHASES).exits(15).reports("etcd 2's, or is damaged");
}

#[test]
#[ignore = "slow"]
fn an_undo_stops_at_data_that_the_old_etcd_cannot_read_and_names_the_snapshot() {
    const PHASES: &str = "--skip control-plane --wait kubelet";
    const FAILS_ONCE_THE_DATA_IS_NEW: &str = r#"--set 'hooks=[{name: late, after: ready,
        run: "until journalctl -u etcd | grep -q \"updated the cluster version from 3.3 to 3.4\"; do sleep 1; done; sleep 1; exit 1"}]'"#;
    let lab = Lab::new();
    let host = lab.server(80);
    let master = lab.boot_with_disk(Image::Baked, &lab.master(0));
    master.apply(PHASES).exits(0);
    master.etcdctl("put greeting hello");
    let [(version, tarball), _] = later_etcds();
    host.serve(&format!("/etcd-v{version}-linux-amd64.tar.gz"), Reply::ok(tarball));
    master.receive(lab.master(0).set("ETCD_VERSION", &version).set("ETCD_DOWNLOAD_URL", host.url("")));

    let run = master.apply(&format!("{PHASES} {}", FAILS_ONCE_THE_DATA_IS_NEW.replace('\n', " ")));

    run.exits(6).reports("NOT POSSIBLE").reports(&format!("snapshots/v1/before-{version}.db"));
    assert_eq!(master.etcdctl("endpoint status -w json | jq -r '.[0].Status.version'"), version);
    assert_eq!(master.etcdctl("get greeting --print-value-only"), "hello");
    master.apply(PHASES).exits(0);
}

#[test]
#[ignore = "slow"]
fn a_new_master_on_etcd_3_6_serves_is_healthy_and_is_restored() {
    let lab = Lab::new();
    let host = lab.server(80);
    let (release, tarball) = etcd_3_6();
    let url = host.serve(&format!("/etcd-v{release}-linux-amd64.tar.gz"), Reply::ok(tarball));
    let settings = [format!("etcd.version={release}"), format!("artifacts.etcd.urls=[{url}]")];
    let master =
        lab.init(&version("KUBERNETES_VERSION"), &settings.each_ref().map(String::as_str)).master(Image::Baked, 0);
    master.sh("rm /usr/bin/{etcd,etcdctl}");

    master.apply("--wait ready").exits(0);
    master.is_settled("");
    master.is_healthy();
    assert_eq!(master.etcdctl("endpoint status -w json | jq -r '.[0].Status.version'"), release);

    master.kubectl("create configmap kept");
    master.sh("nodeboot etcd snapshot --out /root/now.db");
    master.kubectl("create configmap later");
    master.sh("nodeboot etcd restore /root/now.db --yes");
    master.kubectl_eventually("get configmap kept");
    assert!(!master.kubectl("get configmaps").contains("later"));
    master.is_healthy();
    master.apply("--set etcd.version=3.5.21").exits(15).reports("the data of 3.6");
}
