//! Tells a cluster that etcd has founded by accident from the one that kubeadm made.
//!
//! When the first master loses its data, the kubelet starts etcd on the empty directory, and it becomes a cluster of one.
//! The API server fills that with its defaults and is ready, and only what kubeadm itself had stored is missing.

use std::path::Path;

use crate::component::etcd::client::EtcdClient;
use crate::component::etcd::data;
use crate::error::Result;

/// How the keys of kubeadm's own objects begin, after the API server's prefix. Any one shows a real cluster.
const MARKS: [&str; 2] = ["/configmaps/kube-system/kubeadm-config", "/clusterrolebindings/kubeadm:"];

/// Whether a member that has a quorum is alone, and holds none of kubeadm's objects.
pub async fn is_blank(client: &EtcdClient, key_prefix: &str) -> Result<bool> {
    for mark in MARKS {
        if client.has_key_that_starts_with(&format!("{key_prefix}{mark}")).await? {
            return Ok(false);
        }
    }
    Ok(client.members().await?.len() == 1)
}

/// The same for a database on the disk. One that cannot be read is not blank.
pub fn is_blank_database(database: &Path) -> bool {
    let note = |is_marked: &mut bool, key: &str, _: &[u8]| *is_marked |= MARKS.iter().any(|mark| key.contains(mark));
    data::members(database).is_some_and(|members| members.len() == 1) && data::gather(database, note) == Some(false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::testing::database_of;

    #[test]
    fn a_database_is_blank_only_if_it_has_one_member_and_nothing_of_kubeadms() {
        let is_blank = |members: &[&str], key: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, database_of(members, &[(key, b"object")])).unwrap();
            is_blank_database(file.path())
        };
        assert!(is_blank(&["m0"], "/registry/clusterrolebindings/cluster-admin"));
        assert!(!is_blank(&["m0", "m1"], "/registry/clusterrolebindings/cluster-admin"));
        assert!(!is_blank(&["m0"], "/registry/clusterrolebindings/kubeadm:get-nodes"));
        assert!(!is_blank(&["m0"], "/other/configmaps/kube-system/kubeadm-config"));
        assert!(!is_blank_database(Path::new("/nowhere")));
    }
}
