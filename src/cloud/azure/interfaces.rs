//! The node's NICs and their addresses, which Azure CNI needs as a file where there is no metadata service.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::arm::Arm;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Host, Late, Resource, Status};
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::resource::artifact::Downloads;
use crate::secret::Url;
use crate::spec::{Azure, paths};
use crate::sys::root::Root;

/// The text of `interfaces.json`, from the file itself or else from ARM. A file step then writes it.
pub struct Interfaces {
    pub azure: Azure,
    pub downloads: Arc<Downloads>,
    pub path: PathBuf,
    /// The result.
    pub text: Late<String>,
}

/// A MAC address as bare digits. sysfs, Azure and Azure Stack each spell one their own way.
fn bare(mac: &str) -> String {
    mac.chars().filter(char::is_ascii_hexdigit).collect::<String>().to_uppercase()
}

/// The MAC addresses of this machine's links.
struct OwnAddresses(Vec<String>);

impl OwnAddresses {
    fn of(root: &Root) -> Self {
        let addresses = root.list("/sys/class/net").into_iter().filter_map(|link| root.text(link.join("address")));
        // The loopback link's is all zeros, on every machine.
        Self(addresses.map(|mac| bare(&mac)).filter(|mac| mac.contains(|digit| digit != '0')).collect())
    }

    fn contains(&self, mac: &Value) -> bool {
        mac.as_str().is_some_and(|mac| self.0.contains(&bare(mac)))
    }

    /// Whether the text of an `interfaces.json` lists NICs, and only this machine's.
    fn are_described_by(&self, text: &str) -> bool {
        let Ok(document) = serde_json::from_str::<Value>(text) else { return false };
        let Some(nics) = document["Interfaces"].as_array() else { return false };
        !nics.is_empty() && nics.iter().all(|nic| self.contains(&nic["MacAddress"]))
    }
}

/// A NIC's entry in the file, from its properties in ARM.
async fn describe(arm: &Arm<'_>, nic: &Value) -> Result<Value> {
    let mut addresses = Vec::new();
    for configuration in nic["ipConfigurations"].as_array().map_or(&[][..], Vec::as_slice) {
        let properties = &configuration["properties"];
        addresses.push(json!({"Address": properties["privateIPAddress"], "IsPrimary": properties["primary"] == true}));
    }
    let id = nic["ipConfigurations"][0]["properties"]["subnet"]["id"].as_str();
    let id = id.ok_or_else(|| Error::new("ARM does not list a subnet for this node's NIC"))?;
    let subnet = arm.get(id, ExitCode::ArmSubnet).await?["properties"].take();
    let prefix = subnet["addressPrefix"].as_str().or(subnet["addressPrefixes"][0].as_str());
    let prefix = prefix.ok_or_else(|| Error::new(format!("{id} has no address prefix")))?;
    Ok(json!({
        "MacAddress": nic["macAddress"],
        "IsPrimary": nic["primary"] == true,
        "IPSubnets": [{"Prefix": prefix, "IPAddresses": addresses}],
    }))
}

#[async_trait]
impl Resource for Interfaces {
    /// A file that describes this machine's NICs is kept, so that a later run needs neither ARM nor a live secret.
    async fn check(&self, cx: &Context) -> Result<Status> {
        if let Some(bytes) = cx.root.read(&self.path)?
            && let Ok(text) = String::from_utf8(bytes)
            && OwnAddresses::of(&cx.root).are_described_by(&text)
        {
            self.text.set(text);
            return Ok(Status::Current);
        }
        Ok(Status::differs(ChangeKind::Other, "read from ARM"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Azure { subscription_id, resource_group, .. } = &self.azure;
        let pfx = cx.root.join(paths::CLIENT_PFX);
        let arm = Arm::log_in(self.downloads.client()?, cx, &self.azure, &pfx);
        let arm = arm.await.map_err(|error| error.code(ExitCode::ArmToken))?;
        let own = OwnAddresses::of(&cx.root);
        let is_ours = |nic: &Value| {
            own.contains(&nic["properties"]["macAddress"]) && nic["properties"]["ipConfigurations"][0].is_object()
        };
        let group = format!("subscriptions/{subscription_id}/resourceGroups/{resource_group}");
        let nics = arm
            .list(&format!("{group}/providers/Microsoft.Network/networkInterfaces"), is_ours, ExitCode::ArmInterfaces)
            .await?;
        if nics.is_empty() {
            return Err(Error::new(format!(
                "no NIC in resource group {resource_group} has a MAC address that belongs to this machine"
            ))
            .code(ExitCode::ArmNoInterface));
        }
        let mut described = Vec::new();
        for nic in &nics {
            described.push(describe(&arm, &nic["properties"]).await.map_err(|error| error.code(ExitCode::ArmSubnet))?);
        }
        self.text.set(format!("{:#}\n", json!({"Interfaces": described})));
        Ok(())
    }

    fn hosts(&self, _: &Root) -> Vec<Host> {
        let Some(cloud) = &self.azure.environment else { return Vec::new() };
        let endpoints = [&cloud.active_directory_endpoint, &cloud.resource_manager_endpoint];
        let urls = endpoints.into_iter().filter_map(|endpoint| Url::parse(endpoint).ok());
        urls.map(|url| Host::new(url.host(), "this node's NICs")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    #[test]
    fn a_file_is_kept_only_if_it_lists_this_machines_nics_in_any_spelling() {
        let machine = Fixture::new();
        machine.write("/sys/class/net/eth0/address", "00:0d:3a:aa:bb:cc\n");
        machine.write("/sys/class/net/lo/address", "00:00:00:00:00:00\n");
        let is_kept = |macs: &[&str]| {
            let nics: Vec<_> = macs.iter().map(|mac| json!({"MacAddress": mac})).collect();
            OwnAddresses::of(&machine.cx.root).are_described_by(&json!({"Interfaces": nics}).to_string())
        };
        assert!(is_kept(&["00-0D-3A-AA-BB-CC"]) && is_kept(&["000D3AAABBCC"]));
        assert!(!is_kept(&["000D3AAABBCC", "000D3A000001"]));
        assert!(!is_kept(&["000000000000"]) && !is_kept(&[]));
    }
}
