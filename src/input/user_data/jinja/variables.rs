//! The variables that cloud-init gives a template.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Map, Value, json};

use crate::facts::Os;
use crate::spec::machine::Instance;

/// What a template gets offline for a value that only the VM has. It will do as a name, a word or part of a path.
pub const STAND_IN: &str = "unknown-until-boot";
/// Where Azure's instance document is.
pub(super) const IMDS: &str = "ds.meta_data.imds";

/// The variables of one VM.
pub struct Variables {
    pub(super) root: Map<String, Value>,
    /// Offline, the few values of Azure's instance document that are known, by their paths.
    pub(super) known_of_imds: BTreeMap<String, String>,
    /// It has stand-ins in it.
    pub(super) is_offline: bool,
    /// Whether more may be in `ds.meta_data` on the VM than is known here.
    pub(super) lacks_meta_data: bool,
    /// What `random` goes by, so that each stage of a boot renders the same text.
    pub(super) seed: u64,
}

impl Variables {
    /// The variables of a running VM. `platform` is its cloud's name, and `hostname` the one to use if that gives none.
    pub fn of_vm(platform: &str, instance: &Instance, hostname: &str, os: &Os) -> Self {
        let hostname = instance.hostname.as_deref().unwrap_or(hostname);
        let platform = platform.to_lowercase();
        let mut meta_data = instance.meta_data.clone();
        meta_data.entry("instance-id").or_insert(json!(instance.id));
        meta_data.entry("local-hostname").or_insert(json!(hostname));
        let given = Value::Object(meta_data.clone());
        let compute = &given["imds"]["compute"];
        let first = |values: &[&Value]| values.iter().find(|value| !value.is_null()).map(|&value| value.clone());
        // A seed stands for any cloud, so cloud-init does not take its name for one.
        let default_name = json!(if platform == "nocloud" { "unknown" } else { &platform });
        let zone = [&compute["platformFaultDomain"], &given["availability-zone"], &given["availability_zone"]];
        let v1 = json!({
            "availability-zone": first(&zone),
            "cloud-name": first(&[&given["cloud-name"], &default_name]),
            "cloud_id": first(&[&given["cloud-name"], &json!(platform)]),
            "distro": os.id,
            "distro_release": os.codename,
            "distro_version": os.version,
            "instance-id": instance.id,
            "kernel_release": os.kernel,
            "local-hostname": hostname.split('.').next(),
            "machine": std::env::consts::ARCH,
            "platform": platform,
            "public_ssh_keys": instance.keys,
            "region": first(&[&compute["location"], &given["region"]]),
            "variant": os.id,
        });
        let seed = crc::Crc::<u64>::new(&crc::CRC_64_XZ).checksum(instance.id.as_bytes());
        Self {
            root: root(meta_data, v1),
            known_of_imds: BTreeMap::new(),
            is_offline: false,
            lacks_meta_data: false,
            seed,
        }
    }

    /// The variables of a VM of which only the name, and perhaps the address, are known.
    pub fn offline(hostname: &str, address: Option<IpAddr>) -> Self {
        Self { lacks_meta_data: true, ..Self::offline_with(Map::new(), hostname, address) }
    }

    /// The same for a VM whose `ds.meta_data` is known too. What that gives wins.
    pub fn offline_with(mut meta_data: Map<String, Value>, hostname: &str, address: Option<IpAddr>) -> Self {
        meta_data.entry("instance-id").or_insert(json!(STAND_IN));
        meta_data.entry("local-hostname").or_insert(json!(hostname));
        meta_data.entry("imds").or_insert(json!(STAND_IN));
        let hostname = meta_data["local-hostname"].as_str().unwrap_or(hostname).to_owned();
        let mut v1 = json!({
            "instance-id": meta_data["instance-id"],
            "local-hostname": hostname.split('.').next(),
            "public_ssh_keys": [STAND_IN],
        });
        let unknown = "availability-zone cloud-name cloud_id distro distro_release distro_version kernel_release machine \
            platform region variant";
        for name in unknown.split_whitespace() {
            v1[name] = json!(STAND_IN);
        }
        let mut known_of_imds = BTreeMap::from([(format!("{IMDS}.compute.osProfile.computerName"), hostname)]);
        if let Some(address) = address {
            let family = if address.is_ipv4() { "ipv4" } else { "ipv6" };
            let path = format!("{IMDS}.network.interface.0.{family}.ipAddress.0.privateIpAddress");
            known_of_imds.insert(path, address.to_string());
        }
        Self { root: root(meta_data, v1), known_of_imds, is_offline: true, lacks_meta_data: false, seed: 0 }
    }
}

/// `ds` and `v1`, and each of the latter's values once more beside them.
fn root(meta_data: Map<String, Value>, v1: Value) -> Map<String, Value> {
    let mut root = v1.as_object().cloned().unwrap_or_default();
    root.insert("v1".into(), v1);
    root.insert("ds".into(), json!({"meta_data": meta_data}));
    with_aliases(root)
}

/// Sorts a map and the maps in it, and repeats each key that has an operator in it with `_` for that, so that it can
/// follow a dot.
fn with_aliases(map: Map<String, Value>) -> Map<String, Value> {
    let mut result = Map::new();
    for (key, value) in BTreeMap::from_iter(map) {
        let value = match value {
            Value::Object(inner) => Value::Object(with_aliases(inner)),
            other => other,
        };
        let alias = key.replace(|c| "+-/*%~[](){}=<>.:|,;".contains(c), "_");
        result.insert(key, value.clone());
        result.insert(alias, value);
    }
    result
}
