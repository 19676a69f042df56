//! What the components do differently on Azure and Azure Stack Hub.

use super::boot::waagent;
use crate::cloud::integration::{Integration, LateFile, TrustedCas};
use crate::facts::{Facts, WAAGENT_BUNDLE};
use crate::spec::{Pairs, Spec, paths};

/// Fills in Azure's part.
pub fn fill(spec: &Spec, facts: &Facts, integration: &mut Integration) {
    let Some(azure) = &spec.azure else { return };
    if spec.has_external_cloud() {
        integration.has_external_provider = true;
    } else {
        integration.has_in_tree_provider = true;
    }
    integration.provider_flags = Pairs::from_iter([("cloud-provider", "azure"), ("cloud-config", paths::AZURE_JSON)]);
    if azure.client_certificate.is_some() {
        integration.client_files.push(paths::CLIENT_PFX.into());
    }
    if azure.environment.is_some() {
        integration.client_files.push(paths::CLOUD_ENVIRONMENT.into());
        integration.client_environment.set_default("AZURE_ENVIRONMENT_FILEPATH", paths::CLOUD_ENVIRONMENT);
    }
    if azure.field("useInstanceMetadata") == false {
        integration.node_manager_config = Some(paths::AZURE_JSON.into());
    }
    if azure.cloud == "AzureChinaCloud" {
        integration.directory_host = Some("sts.chinacloudapi.cn");
    }
    integration.lists_addresses_in_file = azure.is_stack();
    if azure.is_stack() {
        integration.late_file =
            Some(LateFile { path: WAAGENT_BUNDLE, agent_config: waagent::CONFIG, holds: "the stamp's root CA" });
    }
    // Whether or not ARM needs them: a probe's answer would change once we had trusted them.
    if azure.is_stack() && !facts.installed.platform_cas.is_empty() {
        let certificates = facts.installed.platform_cas.clone();
        integration.trusted_cas.push(TrustedCas { name: "azsCertificate".into(), certificates });
    }
}
