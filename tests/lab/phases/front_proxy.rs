//! How masters agree on the front-proxy certificates through etcd, also with aks-engine's script.

use std::thread;

use crate::harness::{Disk, Image, LUN_0, Lab, Node, UP_TO_ETCD};
use crate::support::pki::Pki;

/// Each key below `/proxycerts`, and the file that aks-engine's script makes of it.
const FRONT_PROXY: [(&str, &str); 3] = [
    ("requestheader-client-ca-file", "proxy-ca.crt"),
    ("proxy-client-key-file", "proxy.key"),
    ("proxy-client-cert-file", "proxy.crt"),
];

#[test]
fn front_proxy_values_that_the_script_stored_are_adopted() {
    let lab = Lab::new();
    let master = master_before_its_front_proxy_step(&lab);
    for entry in FRONT_PROXY {
        store_as_the_script_does(&master, entry);
    }

    master.apply(UP_TO_ETCD).exits(0);

    for (_, file) in FRONT_PROXY {
        master.sh(&format!("cmp /run/script/{file} /etc/kubernetes/certs/{file}"));
    }
    assert_the_script_would_read_the_installed_set(&master, &master);
}

#[test]
fn the_scripts_lock_is_waited_for_and_the_half_set_that_it_leaves_is_replaced() {
    let lab = Lab::new();
    let master = master_before_its_front_proxy_step(&lab);
    master.sh("systemd-run --unit script --working-directory /etc/kubernetes/certs --setenv ETCDCTL_API=3 \
        etcdctl --endpoints https://127.0.0.1:2379 --cacert ca.crt --cert etcdclient.crt --key etcdclient.key \
        lock master_proxy_cert_lock");
    master.etcdctl("get --prefix --keys-only master_proxy_cert_lock/ | grep .");

    thread::scope(|scope| {
        let run = scope.spawn(|| master.apply(&format!("{UP_TO_ETCD} 2>/run/progress")));
        master.eventually("grep 'another master is storing' /run/progress");
        assert_eq!(master.etcdctl("get --prefix --keys-only /proxycerts"), "");

        store_as_the_script_does(&master, FRONT_PROXY[0]);
        master.sh("systemctl stop script");
        run.join().unwrap().exits(0);
    });

    assert_ne!(master.read("/etc/kubernetes/certs/proxy-ca.crt"), master.read("/run/script/proxy-ca.crt"));
    assert_the_script_would_read_the_installed_set(&master, &master);
}

#[test]
fn an_external_etcd_gets_the_front_proxy_set_and_no_local_one_is_set_up() {
    const ADDRESS: &str = "10.240.0.3";
    let lab = Lab::new();
    // Like Cosmos DB, it has a certificate from a public CA and accepts the cluster's etcd client.
    let public = Pki::generate(&[ADDRESS.to_owned(), "127.0.0.1".to_owned()]);
    let store = lab.boot_blank(Image::Baked, "store", ADDRESS);
    let authorities = format!("{}{}", public["ca"].certificate, lab.cluster.pki["ca"].certificate);
    store.write("/etc/kubernetes/certs/ca.crt", 0o644, authorities);
    for name in ["etcdserver", "etcdclient"] {
        store.write(&format!("/etc/kubernetes/certs/{name}.crt"), 0o644, &public[name].certificate);
        store.write(&format!("/etc/kubernetes/certs/{name}.key"), 0o600, &public[name].key);
    }
    store.sh(&format!(
        "systemd-run --unit store --working-directory /etc/kubernetes/certs etcd --data-dir /var/lib/store \
        --listen-client-urls https://{ADDRESS}:2379,https://127.0.0.1:2379 --advertise-client-urls https://{ADDRESS}:2379 \
        --client-cert-auth --trusted-ca-file ca.crt --cert-file etcdserver.crt --key-file etcdserver.key"
    ));

    // The custom data still describes the etcd disk, which such a VM does not have.
    let master = lab.boot(Image::Baked, lab.master(0).set("COSMOS_URI", ADDRESS));
    master.write("/usr/local/share/ca-certificates/public.crt", 0o644, &public["ca"].certificate);
    master.sh("update-ca-certificates");
    master.apply(UP_TO_ETCD).exits(0);

    assert_the_script_would_read_the_installed_set(&store, &master);
    assert_eq!(master.sh("systemctl list-unit-files --no-legend 'etcd*' || true"), "");
    assert!(!master.succeeds("grep etcd /etc/fstab /etc/passwd /proc/mounts"));
    assert_eq!(master.sh("cd /etc/kubernetes/certs; echo etcd*"), "etcdclient.crt etcdclient.key");
}

#[test]
fn a_sole_master_stores_the_set_that_it_made_and_finds_it_again_on_its_disk() {
    let lab = Lab::new();
    let (input, disk) = (lab.master(0), Disk::blank());
    let digests = [(); 2].map(|()| {
        let mut master = lab.boot(Image::Baked, &input);
        master.attach(&disk, LUN_0);
        master.apply(UP_TO_ETCD).exits(0);
        assert_the_script_would_read_the_installed_set(&master, &master);
        master.is_settled(UP_TO_ETCD);
        master.front_proxy_digests()
    });
    assert_eq!(digests[0], digests[1]);
}

/// A master whose etcd runs and is empty, with a set from OpenSSL in `/run/script`.
fn master_before_its_front_proxy_step(lab: &Lab) -> Node {
    let master = lab.boot_with_disk(Image::Baked, lab.master(0).set("ENABLE_AGGREGATED_APIS", "False"));
    master.apply(UP_TO_ETCD).exits(0);
    master.receive(&lab.master(0));
    // The script's certificates last 720 years, and name no key usage.
    master.sh("mkdir /run/script; cd /run/script
        openssl req -x509 -newkey rsa:2048 -noenc -keyout ca.key -subj /CN=proxyClientCA -days 262824 -out proxy-ca.crt
        openssl req -newkey rsa:2048 -noenc -keyout proxy.key -subj /CN=aggregator/O=system:masters |
            openssl x509 -req -CA proxy-ca.crt -CAkey ca.key -days 262824 -out proxy.crt");
    master
}

fn store_as_the_script_does(master: &Node, (key, file): (&str, &str)) {
    master.etcdctl(&format!("put /proxycerts/{key} \" $(</run/script/{file})\""));
}

/// The script saves what `etcdctl` prints, less the first blank of its first line.
#[track_caller]
fn assert_the_script_would_read_the_installed_set(store: &Node, master: &Node) {
    let installed = master.front_proxy_digests();
    let read = FRONT_PROXY.map(|(key, file)| {
        let digest = store.etcdctl(&format!("get /proxycerts/{key} --print-value-only | sed '1s/\\s//' | sha256sum"));
        digest.replace('-', file)
    });
    assert!(read.iter().all(|line| installed.contains(line)), "etcd holds {read:#?}, and the files are\n{installed}");
}
