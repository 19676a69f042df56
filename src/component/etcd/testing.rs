//! Members, and small databases in etcd's format, for unit tests.

use prost::Message;

use super::client::{Endpoint, Member};
use super::data::Record;
use super::etcdctl::Access;
use super::member::LocalMember;
use crate::fetch::http::HttpConfig;
use crate::spec::node::{EtcdMember, EtcdPeer};
use crate::spec::{Bootstrap, Pairs};
use crate::sys::bolt::testing::{file_of, inline_bucket, leaf, meta};

/// The database of this version after these writes. An empty value deletes its key.
pub fn database(version: &str, writes: &[(&str, &[u8])]) -> Vec<u8> {
    whole_database(version, None, writes)
}

/// The database of 3.5 that lists these members, each at the peer URL of its index, after these writes.
pub fn database_of(members: &[&str], writes: &[(&str, &[u8])]) -> Vec<u8> {
    let stored =
        |(index, name)| serde_json::json!({"id": index, "name": name, "peerURLs": [peer_url(index)]}).to_string();
    let stored: Vec<_> = members.iter().enumerate().map(stored).collect();
    let entries: Vec<_> =
        members.iter().zip(&stored).map(|(name, entry)| (name.as_bytes(), entry.as_bytes())).collect();
    whole_database("3.5.0", Some(&inline_bucket(&entries)), writes)
}

fn whole_database(version: &str, members: Option<&[u8]>, writes: &[(&str, &[u8])]) -> Vec<u8> {
    let mut records = Vec::new();
    for (index, (key, value)) in writes.iter().enumerate() {
        let mark: &[u8] = if value.is_empty() { b"t" } else { b"" };
        let revision = [&(index as u64).to_be_bytes()[..], b"_", &[0; 8], mark].concat();
        records.push((revision, Record { key: key.as_bytes().into(), value: value.to_vec() }.encode_to_vec()));
    }
    let records: Vec<_> = records.iter().map(|(revision, record)| (&revision[..], &record[..])).collect();
    let cluster = inline_bucket(&[(b"clusterVersion", version.as_bytes())]);
    let keys = inline_bucket(&records);
    let mut buckets: Vec<(&[u8], &[u8])> = vec![(b"cluster", &cluster), (b"key", &keys)];
    buckets.extend(members.map(|members| (&b"members"[..], members)));
    file_of(&[meta(2, 1), meta(2, 0), leaf(&buckets)])
}

fn peer_url(index: usize) -> String {
    format!("https://192.0.2.{index}:2380")
}

/// `m0`, the first of so many masters, with its data in `/data`.
pub fn member(masters: usize) -> EtcdMember {
    EtcdMember {
        name: "m0".into(),
        named_version: None,
        version: "3.5.9".to_owned().try_into().unwrap(),
        address: None,
        client_url: String::new(),
        peer_urls: vec![peer_url(0)],
        initial_cluster: (0..masters)
            .map(|index| EtcdPeer { name: format!("m{index}"), url: peer_url(index) })
            .collect(),
        cluster_size: masters,
        is_joining: false,
        bootstrap: Bootstrap::Auto,
        is_first: true,
        peer_certificate: String::new(),
        data_directory: "/data".into(),
        mount: None,
        flags: Pairs::default(),
    }
}

/// Tools in `/bin`, and an endpoint that leads nowhere.
pub fn access() -> Access {
    let endpoint = Endpoint { url: String::new(), tls: HttpConfig::default() };
    Access { endpoint, directory: "/bin".into(), tls_files: None }
}

/// The [`member`] of so many masters, with that [`access`].
pub fn local_member(masters: usize) -> LocalMember {
    LocalMember::in_unit(member(masters), access())
}

/// The cluster's entry for the master of this index. One with no name has never started.
pub fn entry(name: &str, index: usize) -> Member {
    let mut entry = Member::default();
    entry.name = name.into();
    entry.peer_urls = vec![peer_url(index)];
    if !name.is_empty() {
        entry.client_urls = vec![format!("https://192.0.2.{index}:2379")];
    }
    entry
}
