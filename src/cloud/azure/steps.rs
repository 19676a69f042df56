//! azure.json, and what else a node needs in order to talk to Azure.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::acr;
use super::interfaces::Interfaces;
use super::reachable::Reachable;
use crate::builder::Builder;
use crate::builder::locations::url;
use crate::engine::resource::Late;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::{File, Wanted};
use crate::resource::wait::Wait;
use crate::spec::node::Node;
use crate::spec::{Azure, NetworkPlugin, paths};

const SECRET_FIELD: &str = "aadClientSecret";
const CERTIFICATE_FIELD: &str = "aadClientCertPath";
const PASSWORD_FIELD: &str = "aadClientCertPassword";
const INTERFACES: &str = "/etc/kubernetes/interfaces.json";

/// Adds the steps of a node that has the `azure` section.
pub fn add_steps(plan: &mut Builder<'_>, node: &Node) -> Result<()> {
    let Some(azure) = &node.spec.azure else { return Ok(()) };
    if azure.write_config {
        plan.default_file(Phase::Cloud, provider_config(azure));
        if let Some(certificate) = &azure.client_certificate {
            let pfx = BASE64_STANDARD
                .decode(certificate.pfx.expose())
                .map_err(|_| Error::input("azure.clientCertificate.pfx is not base64"))?;
            plan.default_file(Phase::Cloud, File::new(paths::CLIENT_PFX, pfx).private());
        }
    }
    if azure.is_stack() {
        try_resource_manager(plan, azure);
        if node.spec.network.plugin == NetworkPlugin::Azure && !plan.owns(INTERFACES) {
            list_interfaces(plan, azure);
        }
    }
    acr::add(plan, node, azure)
}

/// Warns early of a stamp whose ARM cannot be reached or is not trusted.
fn try_resource_manager(plan: &mut Builder<'_>, azure: &Azure) {
    let Some(environment) = &azure.environment else { return };
    let Ok(arm) = url(&environment.resource_manager_endpoint) else { return };
    let probe =
        Reachable { url: arm.child("metadata/endpoints?api-version=2015-01-01"), downloads: plan.downloads.clone() };
    plan.add(
        Phase::Cloud,
        StepName::task("try-arm", "Azure Stack's ARM"),
        Wait::until("a connection has been attempted", probe),
    )
    .after(Barrier::Trusted);
}

/// Writes the node's addresses for Azure CNI, which has no metadata service to ask on a stamp.
fn list_interfaces(plan: &mut Builder<'_>, azure: &Azure) {
    let text = Late::new();
    let reader = Interfaces {
        azure: azure.clone(),
        downloads: plan.downloads.clone(),
        path: INTERFACES.into(),
        text: text.clone(),
    };
    let read = plan
        .add(Phase::Network, StepName::task("read-nics", "this node's NICs"), reader)
        .after(Barrier::Written)
        .code(ExitCode::ArmInterfaces)
        .point();
    let file = File::late(INTERFACES, &text, String::as_str).mode(0o444);
    plan.add_path(Phase::Network, file).between(read, Barrier::KubeletMayStart);
}

/// azure.json. Fields that are not ours stay, such as the key version that the KMS unit writes.
fn provider_config(azure: &Azure) -> File {
    let ours = provider_fields(azure);
    let compose = move |_: &_, existing: Option<&[u8]>| {
        let existing = existing.unwrap_or_default();
        // A damaged file has no fields to keep.
        let old: Map<String, Value> = serde_json::from_slice(existing).unwrap_or_default();
        let mut new = old.clone();
        // A credential that the config no longer has would win over the one that it has.
        for field in [SECRET_FIELD, CERTIFICATE_FIELD, PASSWORD_FIELD] {
            if !ours.contains_key(field) {
                new.shift_remove(field);
            }
        }
        new.extend(ours.clone());
        new.entry("providerKeyVersion").or_insert("".into());
        if new == old {
            return Ok(Wanted::Content(existing.into()));
        }
        Ok(Wanted::Content(format!("{:#}\n", Value::Object(new)).into()))
    };
    File::composed(paths::AZURE_JSON, compose).private()
}

fn provider_fields(azure: &Azure) -> Map<String, Value> {
    let mut fields = vec![
        ("cloud", json!(azure.cloud)),
        ("tenantId", json!(azure.login_tenant())),
        ("subscriptionId", json!(azure.subscription_id)),
        ("resourceGroup", json!(azure.resource_group)),
        ("location", json!(azure.location)),
        ("useManagedIdentityExtension", json!(azure.managed_identity)),
        ("aadClientId", json!(azure.client_id)),
    ];
    if let Some(certificate) = &azure.client_certificate {
        fields.push((CERTIFICATE_FIELD, json!(paths::CLIENT_PFX)));
        fields.push((PASSWORD_FIELD, json!(certificate.password.expose())));
    } else if let Some(secret) = &azure.client_secret {
        fields.push((SECRET_FIELD, json!(secret.expose())));
    }
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(azure.provider.clone()).collect()
}
