//! What Azure gives a VM at its first boot: `ovf-env.xml`, a wire server and IMDS.

use serde_json::{Value, json};

use super::Lab;
use crate::support::http::{Reply, Server};
use crate::support::input::base64;

pub const GOAL_STATE: &str = "/machine/";
pub const HEALTH: &str = "/machine";
pub const INSTANCE: &str = "/metadata/instance";

pub struct Platform {
    pub wire_server: Server,
    pub imds: Server,
}

impl Lab {
    /// Both answer well until a test scripts something else.
    pub fn platform(&self) -> Platform {
        let platform = Platform { wire_server: self.server(8080), imds: self.server(8081) };
        platform.wire_server.serve(GOAL_STATE, goal_state(1));
        platform.wire_server.serve(HEALTH, Reply::status(200));
        platform.imds.serve(INSTANCE, Reply::json(&instance(&[])));
        platform
    }
}

impl Platform {
    pub fn flags(&self) -> String {
        format!("--wire-server {} --imds {}", self.wire_server.url(""), self.imds.url(""))
    }

    pub fn reports(&self) -> Vec<String> {
        self.wire_server.requests_for(HEALTH).into_iter().map(|request| request.body).collect()
    }
}

pub fn goal_state(incarnation: u32) -> Reply {
    Reply::ok(format!(
        "<GoalState><Incarnation>{incarnation}</Incarnation><Container><ContainerId>container-1</ContainerId>\
         <RoleInstanceList><RoleInstance><InstanceId>role-1</InstanceId></RoleInstance></RoleInstanceList>\
         </Container></GoalState>"
    ))
}

pub fn instance(keys: &[&str]) -> Value {
    let keys: Vec<_> = keys.iter().map(|key| json!({"keyData": key})).collect();
    json!({"compute": {"vmId": "vm-1", "publicKeys": keys, "osProfile": {"adminUsername": "labadmin"}}})
}

/// With no key, it names one by its fingerprint alone.
pub fn ovf(hostname: &str, key: Option<&str>, custom_data: impl AsRef<[u8]>) -> String {
    let value = key.map(|key| format!("<a:Value>{key}</a:Value>")).unwrap_or_default();
    format!(
        r#"<?xml version="1.0" encoding="utf-8"?>
<Environment xmlns="http://schemas.dmtf.org/ovf/environment/1" xmlns:a="http://schemas.microsoft.com/windowsazure">
<a:ProvisioningSection><a:LinuxProvisioningConfigurationSet>
<a:HostName>{hostname}</a:HostName><a:UserName>labadmin</a:UserName>
<a:DisableSshPasswordAuthentication>true</a:DisableSshPasswordAuthentication>
<a:SSH><a:PublicKeys><a:PublicKey><a:Fingerprint>0A1B</a:Fingerprint>{value}</a:PublicKey></a:PublicKeys></a:SSH>
<a:CustomData>{}</a:CustomData>
</a:LinuxProvisioningConfigurationSet></a:ProvisioningSection></Environment>"#,
        base64(custom_data)
    )
}
