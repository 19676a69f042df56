//! azure.json, and the kubelet's log-in to Azure's container registries.

use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::{Builder, artifacts, gate, own_file, trust, url};
use crate::config::{Azure, paths, yaml};
use crate::error::{Error, Result};
use crate::exit::ExitCode;
use crate::host::facts::architecture;
use crate::phase::Phase;
use crate::resource::artifact::{Artifact, Baked, Shape};
use crate::resource::command::Done;
use crate::resource::entry::Link;
use crate::resource::file::{File, Wanted};
use crate::resource::health::Reachable;
use crate::resource::wait::Wait;

const CREDENTIAL_FIELDS: [&str; 3] = ["aadClientSecret", "aadClientCertPath", "aadClientCertPassword"];

pub fn add(plan: &mut Builder<'_>) -> Result<()> {
    let Some(azure) = &plan.config.azure else { return Ok(()) };
    if azure.write_config {
        plan.provide(Phase::Cloud, provider_config(azure));
        if let Some(certificate) = &azure.client_certificate {
            let pfx = BASE64_STANDARD
                .decode(certificate.pfx.expose())
                .map_err(|_| Error::input("azure.clientCertificate.pfx is not base64"))?;
            plan.provide(Phase::Cloud, File::new(paths::CLIENT_PFX, pfx).private());
        }
    }
    if let Some(environment) = azure.environment.as_ref().filter(|_| azure.is_stack())
        && let Ok(arm) = url(&environment.resource_manager_endpoint)
    {
        let probe = Reachable {
            url: arm.child("metadata/endpoints?api-version=2015-01-01"),
            tls: trust::outside(plan.config, plan.facts),
        };
        plan.draft.add(Phase::Cloud, "Azure Stack's ARM", Wait::until("it has been tried", probe)).after(gate::TRUSTED);
    }
    credential_provider(plan, azure)
}

fn provider_config(azure: &Azure) -> File {
    let mut fields: Map<String, Value> = [
        ("cloud", json!(azure.cloud)),
        ("tenantId", json!(azure.login_tenant())),
        ("subscriptionId", json!(azure.subscription_id)),
        ("resourceGroup", json!(azure.resource_group)),
        ("location", json!(azure.location)),
        ("useManagedIdentityExtension", json!(azure.managed_identity)),
        ("aadClientId", json!(azure.client_id)),
    ]
    .map(|(name, value)| (name.to_owned(), value))
    .into_iter()
    .collect();
    let [secret, path, password] = CREDENTIAL_FIELDS.map(String::from);
    match (&azure.client_certificate, &azure.client_secret) {
        (Some(certificate), _) => {
            fields.extend([(path, paths::CLIENT_PFX.into()), (password, certificate.password.expose().into())])
        }
        (None, Some(value)) => fields.extend([(secret, value.expose().into())]),
        (None, None) => {}
    }
    fields.extend(azure.provider.clone());

    // Fields that are not ours stay, such as the key version that the KMS unit writes.
    let compose = move |_: &_, existing: Option<&[u8]>| {
        let existing = existing.unwrap_or_default();
        let old: Map<String, Value> = serde_json::from_slice(existing).unwrap_or_default();
        let mut new = old.clone();
        new.retain(|name, _| !CREDENTIAL_FIELDS.contains(&name.as_str()) || fields.contains_key(name));
        new.extend(fields.clone());
        new.entry("providerKeyVersion").or_insert("".into());
        Ok(Wanted::Content(if new == old { existing.into() } else { format!("{:#}\n", Value::Object(new)).into() }))
    };
    File::composed(paths::AZURE_JSON, compose).private()
}

/// A kubelet with these flags does not start without the config and the program, which aks-engine has on its image.
fn credential_provider(plan: &mut Builder<'_>, azure: &Azure) -> Result<()> {
    let flags = &plan.config.kubelet.flags;
    let (Some(config), Some(folder)) =
        (flags.value("image-credential-provider-config"), flags.value("image-credential-provider-bin-dir"))
    else {
        return Ok(());
    };
    let official = Path::new(paths::ACR_PROVIDER);
    if plan.draft.owns(config.as_ref()) || official.parent() != Some(folder.as_ref()) {
        return Ok(());
    }
    // A registry takes a service principal's secret as a password, which nodeboot can hand over itself.
    let has_password = azure.client_secret.is_some() && !azure.managed_identity;
    let source = &plan.config.artifacts.acr_provider;
    let (name, args) = if has_password && !plan.facts.has_acr_provider && !source.is_named() {
        plan.place(Phase::Cloud, Link { path: Path::new(folder).join("nodeboot"), target: own_file("nodeboot") });
        ("nodeboot", vec!["internal", "acr-credentials", paths::AZURE_JSON])
    } else {
        let release = plan.components.default("acr-credential-provider");
        let releases = "https://github.com/kubernetes-sigs/cloud-provider-azure/releases/download";
        let artifact = Artifact {
            name: "acr-credential-provider".into(),
            source: artifacts::or_default(
                source,
                &format!("{releases}/v{release}/azure-acr-credential-provider-linux-{}", architecture()),
            )?,
            shape: Shape::Single { to: official.into(), magic: b"\x7fELF" },
            baked: Baked::Nothing,
            already: Done::Found(paths::ACR_PROVIDER),
        };
        artifacts::install(plan, Phase::Artifacts, artifact, ExitCode::CniDownload, artifacts::USUAL_TIMES);
        ("azure-acr-credential-provider", vec![paths::AZURE_JSON])
    };
    let on_stack = azure
        .environment
        .as_ref()
        .filter(|_| azure.is_stack())
        .map(|stack| format!("*.azsacr.{}", stack.storage_endpoint_suffix));
    let registries: Vec<_> =
        ["io", "cn", "de", "us"].map(|domain| format!("*.azurecr.{domain}")).into_iter().chain(on_stack).collect();
    let text = yaml::write(&json!({
        "apiVersion": "kubelet.config.k8s.io/v1",
        "kind": "CredentialProviderConfig",
        "providers": [{
            "name": name,
            "args": args,
            "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
            "matchImages": registries,
            "defaultCacheDuration": "10m",
        }],
    }))?;
    plan.place(Phase::Cloud, File::new(config, text));
    Ok(())
}
