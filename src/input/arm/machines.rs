//! What each VM and scale set of an evaluated template would receive.

use std::net::IpAddr;

use serde_json::Value as Json;

use super::resources::{DEPLOYMENT, Resource};
use super::value::{Unknowns, Value};
use crate::secret::Secret;

const VM: &str = "microsoft.compute/virtualmachines";
const SCALE_SET: &str = "microsoft.compute/virtualmachinescalesets";
const NIC: &str = "microsoft.network/networkinterfaces";
/// How many instances of a scale set are named. Only masters differ by their names, and there are at most five.
const MAX_INSTANCES: u64 = 5;

/// The machines of a template.
#[derive(Default)]
pub struct Deployment {
    pub machines: Vec<Machine>,
    /// The names of its nested and linked templates, which are not looked into.
    pub nested: Vec<String>,
    /// The names of the CustomScript extensions for machines that the template does not make.
    pub stray_scripts: Vec<String>,
}

/// A VM or a scale set.
pub struct Machine {
    pub name: String,
    pub is_windows: bool,
    /// A VM's one name, or those that the first instances of a scale set are likely to get.
    pub hostnames: Vec<String>,
    /// Its private address, if that is static.
    pub address: Option<IpAddr>,
    /// In base64, as the template gives it. It is empty if there is none.
    pub custom_data: Secret,
    pub scripts: Vec<Script>,
    /// What only Azure knows, of all the above but the scripts.
    pub unknowns: Unknowns,
}

/// The settings of a CustomScript extension for Linux.
pub struct Script {
    pub command: Secret,
    /// The addresses of the files that the extension fetches first.
    pub downloads: Vec<Secret>,
    /// What only Azure knows of the command.
    pub unknowns: Unknowns,
}

impl Deployment {
    pub(super) fn of(resources: &[Resource]) -> Self {
        let mut deployment = Self::default();
        for resource in resources {
            match resource.kind.as_str() {
                VM => deployment.machines.push(vm(resource, resources)),
                SCALE_SET => deployment.machines.push(scale_set(resource)),
                DEPLOYMENT => deployment.nested.push(resource.name.clone()),
                _ => {}
            }
        }
        for resource in resources {
            let is_extension = matches!(resource.kind.strip_suffix("/extensions"), Some(VM | SCALE_SET));
            let Some(script) = script(&resource.body).filter(|_| is_extension) else { continue };
            let owner = resource.name.split('/').next().unwrap_or_default();
            match deployment.machines.iter_mut().find(|machine| machine.name.eq_ignore_ascii_case(owner)) {
                Some(machine) => machine.scripts.push(script),
                None => deployment.stray_scripts.push(resource.name.clone()),
            }
        }
        deployment
    }
}

/// What a VM's properties and a scale set's profile have in common.
fn machine(name: &str, profile: &Value) -> Machine {
    let custom_data = profile.at("osProfile.customData");
    Machine {
        name: name.into(),
        is_windows: profile.at("osProfile.windowsConfiguration").json.is_object()
            || profile.at("storageProfile.osDisk.osType").text().eq_ignore_ascii_case("windows"),
        hostnames: Vec::new(),
        address: None,
        custom_data: Secret::new(custom_data.text()),
        scripts: Vec::new(),
        unknowns: custom_data.unknowns(),
    }
}

fn vm(resource: &Resource, resources: &[Resource]) -> Machine {
    let properties = resource.body.at("properties");
    let mut machine = machine(&resource.name, &properties);
    let hostname = properties.at("osProfile.computerName");
    machine.hostnames.push(hostname.json.as_str().unwrap_or(&resource.name).into());
    machine.unknowns.extend(hostname.unknowns());
    machine.address = static_address(&properties, resources);
    if machine.address.is_none() {
        machine.unknowns.insert("a dynamic private address".into());
    }
    machine
}

fn static_address(vm: &Value, resources: &[Resource]) -> Option<IpAddr> {
    let id = primary(&vm.at("networkProfile.networkInterfaces"))?.at("id");
    let name = id.text().rsplit('/').next()?;
    let nic = resources.iter().find(|resource| resource.kind == NIC && resource.name.eq_ignore_ascii_case(name))?;
    let settings = primary(&nic.body.at("properties.ipConfigurations"))?.at("properties");
    let address = settings.at("privateIPAddress");
    let is_static = settings.at("privateIPAllocationMethod").text().eq_ignore_ascii_case("static");
    address.text().parse().ok().filter(|_| is_static && address.unknowns().is_empty())
}

/// The entry of a list that is marked as primary, or else its first.
fn primary(list: &Value) -> Option<Value> {
    list.items().find(|item| *item.at("properties.primary").json == Json::Bool(true)).or(list.items().next())
}

fn scale_set(resource: &Resource) -> Machine {
    let profile = resource.body.at("properties.virtualMachineProfile");
    let mut machine = machine(&resource.name, &profile);
    let prefix = profile.at("osProfile.computerNamePrefix");
    let capacity = resource.body.at("sku.capacity").json.as_u64().unwrap_or(1);
    for instance in 0..capacity.clamp(1, MAX_INSTANCES) {
        machine.hostnames.push(format!("{}{instance:06}", prefix.text()));
    }
    machine.unknowns.extend(prefix.unknowns());
    machine.unknowns.insert("the names and addresses of a scale set's instances".into());
    machine.scripts = profile.at("extensionProfile.extensions").items().filter_map(|item| script(&item)).collect();
    machine
}

fn script(extension: &Value) -> Option<Script> {
    let properties = extension.at("properties");
    let kind = properties.at("type").text().to_lowercase();
    if !matches!(kind.as_str(), "customscript" | "customscriptforlinux") {
        return None;
    }
    let setting = |name: &str| {
        let protected = properties.at(&format!("protectedSettings.{name}"));
        let is_public = protected.json.is_null() && protected.unknowns().is_empty();
        if is_public { properties.at(&format!("settings.{name}")) } else { protected }
    };
    let command = setting("commandToExecute");
    let downloads = setting("fileUris").items().map(|address| Secret::new(address.text())).collect();
    Some(Script { command: Secret::new(command.text()), downloads, unknowns: command.unknowns() })
}
