//! The `<name>` placeholders that aks-engine leaves in its files for the node to fill.

use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::secret::Secret;
use crate::spec::node::Node;
use crate::spec::{Azure, Content, FileSpec, kubeconfig, paths, yaml};

/// The names that generators have given the add-on whose certificate the node makes.
pub const ACI_CONNECTOR: [&str; 2] = ["aci-connector.yaml", "aci-connector-deployment.yaml"];

/// Fills in the placeholders of one of the input's files, if it is one that has any.
pub fn fill(node: &Node, file: &mut FileSpec) -> Result<()> {
    let Ok(text) = str::from_utf8(&file.content.0) else { return Ok(()) };
    let filled = if file.path == Path::new(paths::KUBELET_KUBECONFIG) {
        with_server(text, &node.server)
    } else if file.path == paths::manifest("kube-apiserver") && text.contains("<advertiseAddr>") {
        let unknown = || Error::input("this node's address is not known").remedy("Give it with --node-ip.");
        text.replace("<advertiseAddr>", &node.address.ok_or_else(unknown)?.to_string())
    } else if file.path == paths::manifest("kube-controller-manager") {
        with_ca_mount(text, node.spec.is_azure_stack() || !node.spec.system.trusted_cas.is_empty())
    } else if let Some(azure) = &node.spec.azure
        && file.path.parent() == Some(Path::new(paths::ADDONS))
    {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        let mut text = text.to_owned();
        for (placeholder, value) in addon_values(&name, azure) {
            text = text.replace(placeholder, &value);
        }
        text
    } else {
        return Ok(());
    };
    file.content = Content(filled.into());
    Ok(())
}

/// A kubeconfig that names `server` in the place of its own.
fn with_server(text: &str, server: &str) -> String {
    let document: Value = yaml::parse_lenient(text).unwrap_or_default();
    match kubeconfig::server_of(&document) {
        Some(given) => text.replace(given, server),
        None => text.into(),
    }
}

/// A manifest with or without the mount of the node's CAs. Each placeholder stands alone on its line.
fn with_ca_mount(manifest: &str, is_needed: bool) -> String {
    const ENTRIES: [(&str, &str); 2] = [
        ("<volumessl>", "- {name: ssl, hostPath: {path: /etc/ssl/certs}}"),
        ("<volumeMountssl>", "- {name: ssl, mountPath: /etc/ssl/certs, readOnly: true}"),
    ];
    let mut filled = String::new();
    for line in manifest.split_inclusive('\n') {
        match ENTRIES.iter().find(|(placeholder, _)| line.contains(placeholder)) {
            Some((placeholder, entry)) if is_needed => filled += &line.replace(placeholder, entry),
            Some(_) => {}
            None => filled += line,
        }
    }
    filled
}

/// Each placeholder of an add-on's file, with its value.
fn addon_values(file: &str, azure: &Azure) -> Vec<(&'static str, String)> {
    let secret = azure.client_secret.as_ref().map_or("", Secret::expose);
    let provider = |field: &str| azure.provider.get(field).and_then(Value::as_str).unwrap_or_default();
    // The scripts pipe `echo` into base64, and the add-ons have always been given its line end.
    let encoded = |value: &str| BASE64_STANDARD.encode(format!("{value}\n"));
    let with_identity = |text: &str| if azure.managed_identity { text.to_owned() } else { String::new() };
    match file {
        "cluster-autoscaler.yaml" | "cluster-autoscaler-deployment.yaml" => vec![
            ("<clientID>", encoded(&azure.client_id)),
            ("<clientSec>", encoded(secret)),
            ("<subID>", encoded(&azure.subscription_id)),
            ("<tenantID>", encoded(&azure.tenant_id)),
            ("<rg>", encoded(&azure.resource_group)),
            ("<vmType>", encoded(provider("vmType"))),
            ("<vmssName>", provider("primaryScaleSetName").into()),
            ("<volMounts>", with_identity("- {name: waagent, mountPath: /var/lib/waagent/, readOnly: true}")),
            ("<vols>", with_identity("- {name: waagent, hostPath: {path: /var/lib/waagent/}}")),
            ("<hostNet>", with_identity("hostNetwork: true")),
        ],
        "azure-policy-deployment.yaml" => {
            vec![(
                "<resourceId>",
                format!("/subscriptions/{}/resourceGroups/{}", azure.subscription_id, azure.resource_group),
            )]
        }
        _ if ACI_CONNECTOR.contains(&file) => {
            let credentials = json!({
                "clientId": azure.client_id,
                "clientSecret": secret,
                "tenantId": azure.tenant_id,
                "subscriptionId": azure.subscription_id,
                "activeDirectoryEndpointUrl": "https://login.microsoftonline.com",
                "activeDirectoryGraphResourceId": "https://graph.windows.net/",
                "galleryEndpointUrl": "https://gallery.azure.com/",
                "managementEndpointUrl": "https://management.core.windows.net/",
                "resourceManagerEndpointUrl": "https://management.azure.com/",
                "sqlManagementEndpointUrl": "https://management.core.windows.net:8443/",
            });
            vec![
                ("<creds>", BASE64_STANDARD.encode(credentials.to_string())),
                ("<rgName>", azure.resource_group.clone()),
            ]
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ca_mount_is_filled_in_or_its_lines_are_dropped() {
        let manifest = "mounts:\n  <volumeMountssl>\nvolumes:\n  <volumessl>\n  - other\n";
        assert_eq!(with_ca_mount(manifest, false), "mounts:\nvolumes:\n  - other\n");
        let filled = yaml::parse(&with_ca_mount(manifest, true)).unwrap();
        assert_eq!(filled["mounts"][0]["mountPath"], filled["volumes"][0]["hostPath"]["path"]);
        assert_eq!(filled["volumes"][1], "other");
    }

    #[test]
    fn the_autoscaler_mounts_the_guest_agents_files_only_with_a_managed_identity() {
        let mounts = |managed_identity| {
            let values = addon_values("cluster-autoscaler.yaml", &Azure { managed_identity, ..Azure::default() });
            values.iter().any(|(_, value)| value.contains("waagent"))
        };
        assert!(mounts(true) && !mounts(false));
    }
}
