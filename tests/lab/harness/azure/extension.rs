//! The rest of the platform that waagent talks to: it deploys the CustomScript extension, and takes the VM's status.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{Certificates, GOAL_STATE, Platform, goal_state};
use crate::harness::Lab;
use crate::support::http::{Reply, Server};

const NAME: &str = "Microsoft.Azure.Extensions.CustomScript";
const HANDLER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/custom-script");
/// The port of the host's proxy, through which waagent uploads its status.
const HOST_PLUGIN: u16 = 32526;

pub struct Fabric {
    pub platform: Platform,
    pub certificates: Arc<Certificates>,
    host_plugin: Server,
    /// How many commands have been deployed.
    deployed: u32,
}

impl Lab {
    /// A platform whose goal state has no extension yet.
    pub fn fabric(&self, certificates: Arc<Certificates>, ciphers: &'static [&str]) -> Fabric {
        let (platform, host_plugin) = (self.platform_at(80), self.server(HOST_PLUGIN));
        platform.hold(&certificates, ciphers);
        let wire = &platform.wire_server;
        wire.serve("/", Reply::ok("<Versions><Preferred><Version>2012-11-30</Version></Preferred></Versions>"));
        let hosting = r#"<HostingEnvironmentConfig><Deployment name="lab"/><Incarnation instance="role-1"/>
            <Role name="role"/></HostingEnvironmentConfig>"#;
        wire.serve("/machine/hosting", Reply::ok(hosting));
        wire.serve("/machine/shared", Reply::ok("<SharedConfig/>"));
        wire.serve("/HealthService", Reply::status(200));

        certificates.sh(&format!("python3 -m zipfile -c handler.zip {HANDLER}/*"));
        let zip = BASE64_STANDARD.decode(certificates.sh("base64 -w0 handler.zip")).unwrap();
        let package = wire.serve("/handler.zip", Reply::ok(zip));
        let versions =
            format!("<Plugins><Plugin><Version>2.0</Version><Uris><Uri>{package}</Uri></Uris></Plugin></Plugins>");
        wire.serve("/manifest.xml", Reply::ok(format!("<PluginVersionManifest>{versions}</PluginVersionManifest>")));

        // It has no `/vmSettings`, as an older host or a Stack has not, so all comes by the goal state.
        host_plugin
            .serve("/versions", Reply::ok("<Versions><Preferred><Version>2015-09-01</Version></Preferred></Versions>"));
        host_plugin.serve("/health", Reply::status(200));
        host_plugin.serve("/status", Reply::status(200));
        let fabric = Fabric { platform, certificates, host_plugin, deployed: 0 };
        fabric.publish("<Plugins/><PluginSettings/>");
        fabric
    }
}

impl Fabric {
    fn publish(&self, plugins: &str) {
        let wire = &self.platform.wire_server;
        let incarnation = self.deployed + 1;
        let config = format!(
            r#"<Extensions version="1.0.0.0" goalStateIncarnation="{incarnation}">
            <GuestAgentExtension><GAFamilies/></GuestAgentExtension>{plugins}
            <StatusUploadBlob statusBlobType="BlockBlob">{}</StatusUploadBlob></Extensions>"#,
            wire.url("/blob?sig=lab")
        );
        wire.serve("/machine/extensions", Reply::ok(config));
        wire.serve(GOAL_STATE, goal_state(incarnation));
    }

    /// Has the extension run this command, which travels in its protected settings.
    pub fn deploy(&mut self, command: &str) {
        let settings = json!({"runtimeSettings": [{"handlerSettings": {
            "protectedSettingsCertThumbprint": self.certificates.fingerprint("extension"),
            "protectedSettings": self.certificates.protect(&json!({"commandToExecute": command}).to_string()),
            "publicSettings": {},
        }}]});
        let (manifest, number) = (self.platform.wire_server.url("/manifest.xml"), self.deployed);
        self.deployed += 1;
        self.publish(&format!(
            r#"<Plugins><Plugin name="{NAME}" version="2.0" location="{manifest}" failoverlocation="{manifest}"
                state="enabled" autoUpgrade="false" isJson="true"/></Plugins>
            <PluginSettings><Plugin name="{NAME}" version="2.0">
            <RuntimeSettings seqNo="{number}">{settings}</RuntimeSettings></Plugin></PluginSettings>"#
        ));
    }

    /// The status of the VM that waagent uploaded last.
    pub fn status(&self) -> Option<Value> {
        let upload: Value = serde_json::from_str(&self.host_plugin.requests_for("/status").pop()?.body).unwrap();
        let blob = BASE64_STANDARD.decode(upload["content"].as_str()?).unwrap();
        Some(serde_json::from_slice::<Value>(&blob).unwrap()["aggregateStatus"].take())
    }

    /// The status word and the message of the last command, once waagent has uploaded that it has ended.
    pub fn result(&self) -> Result<(String, String), String> {
        let status = self.status().ok_or("waagent has uploaded no status")?;
        let handler = &status["handlerAggregateStatus"][0];
        let run = &handler["runtimeSettingsStatus"];
        let outcome = &run["settingsStatus"]["status"];
        let word = outcome["status"].as_str().unwrap_or("transitioning");
        let number = run["sequenceNumber"].to_string().trim_matches('"').parse().ok();
        if number != Some(self.deployed - 1) || word == "transitioning" {
            return Err(format!("the extension has not ended: {handler}"));
        }
        Ok((word.into(), outcome["formattedMessage"]["message"].as_str().unwrap_or("").into()))
    }
}
