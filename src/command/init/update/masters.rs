//! The list of masters: who comes, who goes and who has a new address.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Value, json};

use super::node_directory::NodeDirectory;
use crate::command::init::configs::CONFIG_FILE;
use crate::command::init::directory::Slot;
use crate::command::init::require_directory_name;
use crate::error::{Error, Result};
use crate::secret::Url;
use crate::spec::{Master, document};

/// The masters before and after.
pub struct Roster {
    before: Vec<Master>,
    pub after: Vec<Master>,
}

fn find<'a>(masters: &'a [Master], name: &str) -> Option<&'a Master> {
    masters.iter().find(|master| master.name.eq_ignore_ascii_case(name))
}

impl Roster {
    /// Every master that a config lists or is for, in their order, with these changes.
    pub fn plan(nodes: &[NodeDirectory], added: &[Master], removed: &[String]) -> Result<Self> {
        require_one_directory_each(nodes)?;
        let before = listed(nodes, added)?;
        let mut after = before.clone();
        for name in removed {
            if find(&before, name).is_none() {
                let names: Vec<_> = before.iter().map(|master| master.name.as_str()).collect();
                return Err(Error::input(format!("there is no master {name:?}"))
                    .remedy(format!("The masters are: {}.", names.join(", "))));
            }
            if find(added, name).is_some() {
                return Err(Error::input(format!("{name} is both added and removed"))
                    .remedy("To change its address, use --add-master without --remove-master."));
            }
            after.retain(|master| !master.name.eq_ignore_ascii_case(name));
        }
        if after.is_empty() {
            return Err(Error::input("no master would be left to pass the cluster's data on to new masters").remedy(
                "First add the new masters and apply their configs, then remove the old ones. If all the old \
                 masters are lost, make both updates but skip the steps that they print, and run `nodeboot etcd \
                 restore --config` on a new master.",
            ));
        }
        for (index, master) in added.iter().enumerate() {
            require_directory_name(&master.name)?;
            if find(&added[..index], &master.name).is_some() {
                return Err(
                    Error::input(format!("{} is added twice", master.name)).remedy("Give each master its own name.")
                );
            }
            match after.iter_mut().find(|known| known.name.eq_ignore_ascii_case(&master.name)) {
                Some(known) => known.ip = master.ip,
                None => after.push(master.clone()),
            }
        }
        if let Some(alone) = added.iter().find(|master| master.ip.is_loopback())
            && after.iter().any(|master| !master.ip.is_loopback())
        {
            return Err(Error::input(format!("no other master can reach {} at {}", alone.name, alone.ip))
                .remedy("Use its address on the cluster's network."));
        }
        Ok(Self { before, after })
    }

    /// The master of this name, if it stays.
    pub fn get(&self, name: &str) -> Option<&Master> {
        find(&self.after, name)
    }

    /// The masters that go.
    pub fn removed(&self) -> Vec<&Master> {
        self.before.iter().filter(|master| self.get(&master.name).is_none()).collect()
    }

    /// The address that takes the place of a master's old one: its own new one, or that of a master that stays.
    fn successor(&self, old: IpAddr) -> Option<IpAddr> {
        let master = self.before.iter().find(|master| master.ip == old)?;
        Some(self.get(&master.name).or(self.after.first())?.ip).filter(|new| *new != old)
    }

    /// Has a node's config reach the API server at a master that is there, and a master's config list them all.
    pub fn write_to(&self, node: &mut NodeDirectory) -> Result<()> {
        for field in ["server", "adminServer"] {
            if let Some(server) = self.moved(&node.config["cluster"][field]) {
                node.config["cluster"][field] = server.into();
            }
        }
        if node.is_master()
            && let Some(own) = self.get(&node.master()?.name)
        {
            node.config["node"]["ip"] = json!(own.ip);
            Slot::new("/cluster/masters", "").set(&mut node.config, json!(self.after));
        }
        Ok(())
    }

    fn moved(&self, server: &Value) -> Option<String> {
        let url = server.as_str()?.parse::<Url>().ok()?;
        let new = self.successor(url.hostname().parse().ok()?)?;
        Some(format!("https://{}", std::net::SocketAddr::new(new, url.expose().port_or_known_default()?)))
    }
}

/// A copy of a master's directory, such as a backup, would bring back the masters that it lists.
fn require_one_directory_each(nodes: &[NodeDirectory]) -> Result<()> {
    let mut seen = BTreeMap::new();
    for node in nodes.iter().filter(|node| node.is_master()) {
        let name = node.master()?.name.to_lowercase();
        if let Some(other) = seen.insert(name.clone(), &node.name) {
            return Err(Error::input(format!(
                "the directories {other} and {} are both for the master {name}",
                node.name
            ))
            .remedy("Move the one that is a copy out of the cluster's directory."));
        }
    }
    Ok(())
}

/// The masters as the configs have them. Only one that is `added` may have two addresses there.
fn listed(nodes: &[NodeDirectory], added: &[Master]) -> Result<Vec<Master>> {
    let mut masters: Vec<Master> = Vec::new();
    for node in nodes.iter().filter(|node| node.is_master()) {
        let place = format!("{}/{CONFIG_FILE}", node.name);
        let list: Option<Vec<Master>> = serde_json::from_value(node.config["cluster"]["masters"].clone())
            .map_err(|_| Error::input(format!("{place}: each of cluster.masters must have a name and an ip")))?;
        for master in list.into_iter().flatten().chain([node.master()?]) {
            match find(&masters, &master.name) {
                None => masters.push(master),
                Some(known) if known.ip == master.ip || find(added, &master.name).is_some() => {}
                Some(Master { name, ip }) => {
                    return Err(Error::input(format!(
                        "{name} has the address {ip}, but in {place} it has {}",
                        master.ip
                    ))
                    .remedy(format!("Set the correct address with --add-master {name}=IP.")));
                }
            }
        }
    }
    Ok(masters)
}

/// The directory of a new master: a copy of `model`, under its own name and address, that never founds a cluster.
pub fn new_directory(model: &NodeDirectory, master: &Master) -> Result<NodeDirectory> {
    require_directory_name(&master.name)?;
    let mut directory = model.copy_as(&master.name)?;
    document::overlay(&mut directory.config, json!({"node": {"hostname": master.name, "ip": master.ip}}));
    if model.config["cluster"]["externalEtcd"].is_null() {
        document::overlay(&mut directory.config, json!({"etcd": {"bootstrap": "join"}}));
    }
    Ok(directory)
}
