//! What Azure gives a VM at its first boot: `ovf-env.xml`, a wire server and IMDS.

mod certificates;
pub mod extension;

use std::sync::Arc;

use serde_json::{Value, json};

pub use self::certificates::Certificates;
use super::{Lab, SWITCH};
use crate::support::http::{Reply, Request, Server};
use crate::support::input::base64;

pub const GOAL_STATE: &str = "/machine/";
pub const HEALTH: &str = "/machine";
pub const INSTANCE: &str = "/metadata/instance";
pub const CERTIFICATES: &str = "/machine/certificates";

pub struct Platform {
    pub wire_server: Server,
    pub imds: Server,
}

impl Lab {
    /// Both answer a well-formed request well, until a test scripts something else.
    pub fn platform(&self) -> Platform {
        self.platform_at(8080)
    }

    /// The same with the wire server at this port. waagent knows only 80.
    pub fn platform_at(&self, port: u16) -> Platform {
        let platform = Platform { wire_server: self.server(port), imds: self.server(8081) };
        platform.wire_server.respond(GOAL_STATE, |request| needing(request, "x-ms-version", goal_state(1)));
        platform.wire_server.respond(HEALTH, |request| needing(request, "x-ms-version", Reply::status(200)));
        platform.imds.respond(INSTANCE, |request| needing(request, "metadata", Reply::json(&instance(&[]))));
        // As for a VM with a password and no extension.
        platform.wire_server.respond(CERTIFICATES, |_| Reply::ok("<CertificateFile/>"));
        platform
    }
}

fn needing(request: &Request, header: &str, reply: Reply) -> Reply {
    if request.headers.contains_key(header) { reply } else { Reply::status(400) }
}

impl Platform {
    pub fn flags(&self) -> String {
        format!("--wire-server {} --imds {}", self.wire_server.url(""), self.imds.url(""))
    }

    /// The flags for a Stack with no IMDS. Nothing listens at its address.
    pub fn flags_without_imds(&self) -> String {
        format!("--wire-server {} --imds http://{SWITCH}:9", self.wire_server.url(""))
    }

    /// Has the goal state hold these, encrypted with one of `ciphers` to whoever asks.
    pub fn hold(&self, certificates: &Arc<Certificates>, ciphers: &'static [&str]) {
        let certificates = certificates.clone();
        self.wire_server.respond(CERTIFICATES, move |request| certificates.reply(request, ciphers));
    }

    /// nodeboot's reports of the VM's health.
    pub fn reports(&self) -> Vec<String> {
        self.reports_by("nodeboot")
    }

    pub fn reports_by(&self, agent: &str) -> Vec<String> {
        let mut requests = self.wire_server.requests_for(HEALTH);
        requests.retain(|request| request.query == "comp=health" && request.headers["x-ms-agent-name"] == agent);
        requests.into_iter().map(|request| request.body).collect()
    }
}

pub fn goal_state(incarnation: u32) -> Reply {
    let address = |name: &str| format!("http://{SWITCH}:80/machine/{name}?comp={name}&amp;incarnation={incarnation}");
    Reply::ok(format!(
        "\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?><GoalState><Version>2012-11-30</Version>\
         <Incarnation>{incarnation}</Incarnation><Container><ContainerId>container-1</ContainerId>\
         <RoleInstanceList><RoleInstance><InstanceId>role-1</InstanceId><State>Started</State><Configuration>\
         <HostingEnvironmentConfig>{}</HostingEnvironmentConfig><SharedConfig>{}</SharedConfig>\
         <ExtensionsConfig>{}</ExtensionsConfig><Certificates>{}</Certificates><ConfigName>role-1.xml</ConfigName>\
         </Configuration></RoleInstance></RoleInstanceList></Container></GoalState>",
        address("hosting"),
        address("shared"),
        address("extensions"),
        address("certificates"),
    ))
}

pub fn instance(keys: &[&str]) -> Value {
    let keys: Vec<_> = keys.iter().map(|key| json!({"keyData": key})).collect();
    json!({"compute": {"vmId": "vm-1", "publicKeys": keys, "osProfile": {"adminUsername": "labadmin"}}})
}

/// With no key, it names one by a fingerprint that no certificate has.
pub fn ovf(hostname: &str, key: Option<&str>, custom_data: impl AsRef<[u8]>) -> String {
    let value = key.map(|key| format!("<a:Value>{key}</a:Value>")).unwrap_or_default();
    ovf_naming(hostname, "0A1B", custom_data).replace("</a:Path>", &format!("</a:Path>{value}"))
}

/// As a real disc has it: the admin's key is only a fingerprint.
pub fn ovf_naming(hostname: &str, fingerprint: &str, custom_data: impl AsRef<[u8]>) -> String {
    format!(
        r#"<?xml version="1.0" encoding="utf-8"?>
<Environment xmlns="http://schemas.dmtf.org/ovf/environment/1" xmlns:a="http://schemas.microsoft.com/windowsazure">
<a:ProvisioningSection><a:Version>1.0</a:Version><a:LinuxProvisioningConfigurationSet>
<a:HostName>{hostname}</a:HostName><a:UserName>labadmin</a:UserName>
<a:DisableSshPasswordAuthentication>true</a:DisableSshPasswordAuthentication>
<a:SSH><a:PublicKeys><a:PublicKey><a:Fingerprint>{fingerprint}</a:Fingerprint>
<a:Path>/home/labadmin/.ssh/authorized_keys</a:Path></a:PublicKey></a:PublicKeys></a:SSH>
<a:CustomData>{}</a:CustomData>
</a:LinuxProvisioningConfigurationSet></a:ProvisioningSection>
<a:PlatformSettingsSection><a:PlatformSettings><a:ProvisionGuestAgent>true</a:ProvisionGuestAgent></a:PlatformSettings>
</a:PlatformSettingsSection></Environment>"#,
        base64(custom_data)
    )
}
