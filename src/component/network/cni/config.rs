//! One CNI config, as the runtime reads it.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use ipnet::{IpAdd, IpNet};
use serde_json::{Value, json};

/// A network and the plugins that make it.
#[derive(Clone, Debug)]
pub struct Config {
    pub name: String,
    plugins: Vec<Value>,
}

/// The addresses that `host-local` gives out of one subnet.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub subnet: IpNet,
    pub gateway: IpAddr,
    /// How many pods it has room for.
    pub size: u128,
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Range {
    fn parse(settings: &Value) -> Option<Self> {
        let subnet = settings["subnet"].as_str()?.parse::<IpNet>().ok()?.trunc();
        let address = |field: &str| settings[field].as_str()?.parse::<IpAddr>().ok();
        let (first, last): (IpAddr, u128) = match subnet {
            IpNet::V4(v4) => (v4.network().saturating_add(1).into(), number(subnet.broadcast()).saturating_sub(1)),
            IpNet::V6(v6) => (v6.network().saturating_add(1).into(), number(subnet.broadcast())),
        };
        let gateway = address("gateway").unwrap_or(first);
        let span = number(address("rangeStart").unwrap_or(first))..=address("rangeEnd").map_or(last, number);
        let others = span.end().saturating_sub(*span.start());
        let size = if span.contains(&number(gateway)) { others } else { others.saturating_add(1) };
        Some(Self { subnet, gateway, size })
    }

    /// The whole of a subnet.
    pub fn whole(subnet: &IpNet) -> Option<Self> {
        Self::parse(&json!({"subnet": subnet.to_string()}))
    }

    /// The address and prefix that the bridge has in it.
    pub fn bridge_address(&self) -> IpNet {
        IpNet::new(self.gateway, self.subnet.prefix_len()).unwrap_or(self.subnet)
    }
}

impl Config {
    /// Reads a file's text, or says why no runtime can. Its extension tells whether it holds a list of plugins.
    pub fn parse(path: &Path, text: &str) -> Result<Self, &'static str> {
        let document: Value = serde_json::from_str(text).map_err(|_| "is not JSON")?;
        let name = document["name"].as_str().unwrap_or_default().to_owned();
        let plugins = if path.extension().is_some_and(|extension| extension == "conflist") {
            document["plugins"].as_array().cloned().unwrap_or_default()
        } else {
            vec![document]
        };
        if plugins.is_empty() || plugins.iter().any(|plugin| !plugin["type"].is_string()) {
            return Err("does not specify a plugin type");
        }
        if name.is_empty() {
            return Err("has no network name");
        }
        Ok(Self { name, plugins })
    }

    /// The config that a kubelet with Docker makes up for kubenet, without the range that it gets from its Node.
    pub fn kubenet() -> Self {
        let bridge = json!({"type": "bridge", "bridge": "cbr0", "isGateway": true, "ipam": {"type": "host-local"}});
        Self { name: "kubenet".into(), plugins: vec![bridge] }
    }

    /// The programs that it has the runtime run.
    pub fn programs(&self) -> Vec<&str> {
        self.plugins
            .iter()
            .flat_map(|plugin| [&plugin["type"], &plugin["ipam"]["type"]])
            .filter_map(Value::as_str)
            .collect()
    }

    /// The name of the bridge that is the pods' gateway, if there is one.
    pub fn bridge(&self) -> Option<&str> {
        let plugin = self.plugins.iter().find(|plugin| plugin["type"] == "bridge")?;
        let is_gateway = plugin["isGateway"] == true || plugin["isDefaultGateway"] == true;
        is_gateway.then(|| plugin["bridge"].as_str().unwrap_or("cni0"))
    }

    fn host_local(&self) -> Option<&Value> {
        self.plugins.iter().map(|plugin| &plugin["ipam"]).find(|ipam| ipam["type"] == "host-local")
    }

    /// The directory in which `host-local` keeps this network's leases. Some plugins call it without naming it.
    pub fn lease_directory(&self) -> PathBuf {
        let named = self.host_local().and_then(|ipam| ipam["dataDir"].as_str());
        Path::new(named.unwrap_or("/var/lib/cni/networks")).join(&self.name)
    }

    /// The ranges that it gives to `host-local`.
    pub fn ranges(&self) -> Vec<Range> {
        let Some(ipam) = self.host_local() else { return Vec::new() };
        let sets = ipam["ranges"].as_array().into_iter().flatten();
        [ipam].into_iter().chain(sets.filter_map(Value::as_array).flatten()).filter_map(Range::parse).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_extension_says_what_a_file_must_hold() {
        let single = r#"{"name": "n", "type": "ptp", "ipam": {"type": "dhcp"}}"#;
        assert_eq!(Config::parse(Path::new("a.conf"), single).unwrap().programs(), ["ptp", "dhcp"]);
        assert_eq!(Config::parse(Path::new("a.conflist"), single).unwrap_err(), "does not specify a plugin type");
        assert_eq!(Config::parse(Path::new("a.json"), "").unwrap_err(), "is not JSON");
        assert_eq!(Config::parse(Path::new("a.json"), r#"{"type": "ptp"}"#).unwrap_err(), "has no network name");
    }

    #[test]
    fn a_range_has_no_room_for_its_ends_or_its_gateway() {
        for (settings, size) in [
            (json!({"subnet": "10.244.1.0/24"}), 253),
            (json!({"subnet": "10.244.1.0/24", "rangeStart": "10.244.1.10", "rangeEnd": "10.244.1.19"}), 10),
            (json!({"subnet": "fd00::/120"}), 254),
        ] {
            assert_eq!(Range::parse(&settings).unwrap().size, size, "{settings}");
        }
    }
}
