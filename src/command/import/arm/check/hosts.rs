//! The hosts that a node would need, if its image held nothing.

use std::collections::BTreeSet;

use crate::command::load::Loaded;
use crate::engine::resource::Host;
use crate::input::arm::Script;
use crate::input::shell::{self, Word};
use crate::secret::Url;
use crate::spec::Azure;
use crate::sys::root::Root;

/// What stands for the hosts in the image's own list of package sources.
const IMAGE_SOURCES: &str = "(the image's apt sources)";
/// Each of Microsoft's clouds, with its ARM and its log-in service. Any other brings its own in a file.
const CLOUDS: [(&str, &str, &str); 4] = [
    ("AzurePublicCloud", "management.azure.com", "login.microsoftonline.com"),
    ("AzureChinaCloud", "management.chinacloudapi.cn", "login.chinacloudapi.cn"),
    ("AzureUSGovernmentCloud", "management.usgovcloudapi.net", "login.microsoftonline.us"),
    ("AzureGermanCloud", "management.microsoftazure.de", "login.microsoftonline.de"),
];

fn host_of(address: &str) -> Option<String> {
    Some(address.parse::<Url>().ok()?.host().to_owned())
}

/// The hosts that the extension and its command contact before nodeboot runs.
pub fn of_script(script: &Script) -> BTreeSet<Host> {
    let mut hosts = BTreeSet::new();
    for host in script.downloads.iter().filter_map(|address| host_of(address.expose())) {
        hosts.insert(Host::new(&host, "the extension's files"));
    }
    // A command that cannot be parsed is refused elsewhere.
    for statement in shell::parse(script.command.expose()).unwrap_or_default() {
        let words: Vec<_> = statement.words.iter().filter_map(Word::literal).collect();
        if let [.., "nc" | "ncat", "-vz", host, port] = words[..] {
            let host = if port == "443" { host.to_owned() } else { format!("{host}:{port}") };
            hosts.insert(Host::new(&host, "the command's test of the network"));
        } else if words.contains(&"curl") {
            hosts.extend(words.into_iter().filter_map(host_of).map(|host| Host::new(&host, "the command's download")));
        }
    }
    hosts
}

/// The hosts of every step of a node's plan, and those of its cloud.
pub fn of_node(loaded: &Loaded, blank: &Root) -> BTreeSet<Host> {
    let mut hosts = BTreeSet::new();
    for step in &loaded.plan.steps {
        hosts.extend(step.needed_hosts(blank));
        if step.resource.uses_package_sources() {
            hosts.insert(Host::new(IMAGE_SOURCES, "packages"));
        }
    }
    if let Some(azure) = loaded.node.spec.azure.as_ref().filter(|azure| azure.write_config) {
        let (manager, login) = endpoints(azure);
        hosts.extend(manager.map(|host| Host::new(&host, "ARM, for the cloud provider")));
        // A managed identity gets its tokens from the VM's own metadata service.
        if !azure.managed_identity {
            hosts.extend(login.map(|host| Host::new(&host, "log-in, for the cloud provider")));
        }
    }
    hosts
}

/// The hosts of a cloud's ARM and of its log-in service.
fn endpoints(azure: &Azure) -> (Option<String>, Option<String>) {
    if let Some(cloud) = &azure.environment {
        return (host_of(&cloud.resource_manager_endpoint), host_of(&cloud.active_directory_endpoint));
    }
    let known = CLOUDS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(&azure.cloud));
    known.map(|&(_, manager, login)| (manager.into(), login.into())).unzip()
}
