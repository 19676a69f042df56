//! etcd's flags, from the list of masters.

use std::net::SocketAddr;

use crate::config::{Disk, Master, NodeConfig, paths};
use crate::host::facts::Facts;

pub fn complete(config: &mut NodeConfig, facts: &Facts) {
    if config.cluster.external_etcd.is_some() {
        return;
    }
    let name = config.node_name(&facts.hostname);
    let alone = config.node.ip.or(facts.address).map(|ip| Master { name: name.clone(), ip });
    let masters =
        if config.cluster.masters.is_empty() { Vec::from_iter(alone) } else { config.cluster.masters.clone() };
    // Validation reports a master that is not on the list.
    let Some(index) = masters.iter().position(|master| master.name.to_lowercase() == name) else { return };
    let url = |master: &Master, port| format!("https://{}", SocketAddr::new(master.ip, port));
    let own = &masters[index];
    let members: Vec<_> = masters.iter().map(|master| format!("{}={}", master.name, url(master, 2380))).collect();
    let (ca, peer) = (paths::cert(config.pki.etcd_ca_name()), format!("etcdpeer{index}"));

    let etcd = config.etcd.get_or_insert_default();
    etcd.cluster_size = masters.len();
    for (flag, value) in [
        ("name", own.name.clone()),
        ("data-dir", paths::ETCD_DISK.into()),
        ("initial-cluster", members.join(",")),
        ("initial-cluster-state", "new".into()),
        ("initial-cluster-token", config.cluster.name().into()),
        ("initial-advertise-peer-urls", url(own, 2380)),
        ("listen-peer-urls", url(own, 2380)),
        ("advertise-client-urls", url(own, 2379)),
        ("listen-client-urls", format!("{},https://127.0.0.1:2379", url(own, 2379))),
        ("client-cert-auth", "true".into()),
        ("peer-client-cert-auth", "true".into()),
    ] {
        etcd.flags.suggest(flag, value);
    }
    for (side, stem) in [("", "etcdserver"), ("peer-", &peer)] {
        etcd.flags.suggest(&format!("{side}trusted-ca-file"), ca.display());
        etcd.flags.suggest(&format!("{side}cert-file"), paths::cert(stem).display());
        etcd.flags.suggest(&format!("{side}key-file"), paths::key(stem).display());
    }
    config.disks.extend(etcd.disk.clone().map(|device| Disk { device, ..Disk::for_etcd() }));
}
