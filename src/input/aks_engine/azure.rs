//! The cloud's identity and topology, bound for azure.json.

use std::path::Path;

use serde_json::Value;

use super::Import;
use crate::error::{Error, Result};
use crate::input::decode;
use crate::secret::Secret;
use crate::spec::{Azure, ClientCertificate, FileSpec, paths};

/// The JSON type of a field of azure.json.
#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Flag,
    Number,
}

/// Variables that go into azure.json as they are, under aks-engine's spelling of each field.
pub const PROVIDER_FIELDS: [(&str, &str, Kind); 28] = [
    ("VM_TYPE", "vmType", Kind::Text),
    ("SUBNET", "subnetName", Kind::Text),
    ("NETWORK_SECURITY_GROUP", "securityGroupName", Kind::Text),
    ("VIRTUAL_NETWORK", "vnetName", Kind::Text),
    ("VIRTUAL_NETWORK_RESOURCE_GROUP", "vnetResourceGroup", Kind::Text),
    ("ROUTE_TABLE", "routeTableName", Kind::Text),
    ("PRIMARY_AVAILABILITY_SET", "primaryAvailabilitySetName", Kind::Text),
    ("PRIMARY_SCALE_SET", "primaryScaleSetName", Kind::Text),
    ("CLOUDPROVIDER_BACKOFF_MODE", "cloudProviderBackoffMode", Kind::Text),
    ("CLOUDPROVIDER_BACKOFF", "cloudProviderBackoff", Kind::Flag),
    ("CLOUDPROVIDER_BACKOFF_RETRIES", "cloudProviderBackoffRetries", Kind::Number),
    ("CLOUDPROVIDER_BACKOFF_EXPONENT", "cloudProviderBackoffExponent", Kind::Number),
    ("CLOUDPROVIDER_BACKOFF_DURATION", "cloudProviderBackoffDuration", Kind::Number),
    ("CLOUDPROVIDER_BACKOFF_JITTER", "cloudProviderBackoffJitter", Kind::Number),
    ("CLOUDPROVIDER_RATELIMIT", "cloudProviderRatelimit", Kind::Flag),
    ("CLOUDPROVIDER_RATELIMIT_QPS", "cloudProviderRateLimitQPS", Kind::Number),
    ("CLOUDPROVIDER_RATELIMIT_BUCKET", "cloudProviderRateLimitBucket", Kind::Number),
    ("CLOUDPROVIDER_RATELIMIT_QPS_WRITE", "cloudProviderRatelimitQPSWrite", Kind::Number),
    ("CLOUDPROVIDER_RATELIMIT_BUCKET_WRITE", "cloudProviderRatelimitBucketWrite", Kind::Number),
    ("USER_ASSIGNED_IDENTITY_ID", "userAssignedIdentityID", Kind::Text),
    ("USE_INSTANCE_METADATA", "useInstanceMetadata", Kind::Flag),
    ("LOAD_BALANCER_SKU", "loadBalancerSku", Kind::Text),
    ("LOAD_BALANCER_DISABLE_OUTBOUND_SNAT", "disableOutboundSNAT", Kind::Flag),
    ("EXCLUDE_MASTER_FROM_STANDARD_LB", "excludeMasterFromStandardLB", Kind::Flag),
    ("KMS_PROVIDER_VAULT_NAME", "providerVaultName", Kind::Text),
    ("MAXIMUM_LOADBALANCER_RULE_COUNT", "maximumLoadBalancerRuleCount", Kind::Number),
    ("ENABLE_MULTIPLE_STANDARD_LOAD_BALANCERS", "enableMultipleStandardLoadBalancers", Kind::Flag),
    ("TAGS", "tags", Kind::Text),
];

impl Import<'_> {
    /// Reads the `azure` section.
    pub(super) fn azure(&mut self) {
        let variables = &mut self.variables;
        // After an error, empty text lets the rest be checked.
        let mut required = |name: &str| variables.required(name).unwrap_or_default();
        let mut azure = Azure {
            tenant_id: required("TENANT_ID"),
            subscription_id: required("SUBSCRIPTION_ID"),
            resource_group: required("RESOURCE_GROUP"),
            location: required("LOCATION"),
            client_id: required("SERVICE_PRINCIPAL_CLIENT_ID"),
            identity_system: variables.choice("IDENTITY_SYSTEM").unwrap_or_default(),
            managed_identity: variables.flag("USE_MANAGED_IDENTITY_EXTENSION"),
            network_api_version: variables.optional("NETWORK_API_VERSION").unwrap_or("2018-11-01".into()),
            ..Azure::default()
        };
        self.credential(&mut azure);
        self.provider_fields(&mut azure);
        self.cloud(&mut azure);

        azure.write_config = self.take_marker() || self.spec.is_master() || self.habits.shares_azure_json;
        self.spec.azure = Some(azure);
    }

    /// Whether the generator has marked this agent as needing the cloud's credentials.
    fn take_marker(&mut self) -> bool {
        let has_azure_json = self.data.file(paths::AZURE_JSON).is_some();
        self.data.files.retain(|file| !is_blank_azure_json(file));
        self.data.take("/opt/azure/needs_azure.json").is_some() || has_azure_json
    }

    fn credential(&mut self, azure: &mut Azure) {
        const SECRET: &str = "SERVICE_PRINCIPAL_CLIENT_SECRET";
        let secret = if azure.managed_identity { self.variables.raw(SECRET) } else { self.variables.required(SECRET) };
        match self.variables.optional("AUTHENTICATION_METHOD").unwrap_or_default().to_lowercase().as_str() {
            "" | "client_secret" => azure.client_secret = secret.map(Secret::new),
            "client_certificate" => {
                azure.client_certificate = secret.and_then(|secret| self.problems().take(SECRET, certificate(&secret)));
            }
            _ => self.problems().error("AUTHENTICATION_METHOD", "expected client_secret or client_certificate"),
        }
    }

    fn provider_fields(&mut self, azure: &mut Azure) {
        for (name, field, kind) in PROVIDER_FIELDS {
            if let Some(value) = self.provider_value(name, kind) {
                azure.provider.insert(field.into(), value);
            }
            self.problems().set_origin(format!("azure.provider.{field}"), name);
        }
        if azure.provider.get("cloudProviderBackoffMode").is_some_and(|mode| mode == "v2") {
            azure.provider.retain(|field, _| !field.ends_with("BackoffExponent") && !field.ends_with("BackoffJitter"));
        }
        azure.provider.insert("providerKeyName".into(), "k8s".into());
    }

    /// Empty text is a value too, but an empty flag or number is left out.
    fn provider_value(&mut self, name: &str, kind: Kind) -> Option<Value> {
        let text = self.variables.raw(name)?;
        match kind {
            Kind::Text => Some(text.into()),
            _ if text.is_empty() => None,
            Kind::Flag => Some(self.variables.flag(name).into()),
            Kind::Number => self.problems().take(name, text.parse().map(Value::Number).map_err(|_| "must be a number")),
        }
    }

    fn cloud(&mut self, azure: &mut Azure) {
        let file = self.data.file(paths::CLOUD_ENVIRONMENT);
        // Validation reports a file that is not JSON.
        azure.environment = file.map(|file| serde_json::from_slice(&file.content.0).unwrap_or_default());
        azure.cloud = match self.named_cloud() {
            Some(name) => name,
            None if azure.environment.is_some() => Azure::STACK.into(),
            None => cloud_of_location(&azure.location).into(),
        };
        if azure.cloud.eq_ignore_ascii_case(Azure::STACK) && azure.environment.is_none() {
            self.report_missing(paths::CLOUD_ENVIRONMENT);
        }
    }

    /// The cloud's name is a variable up to 0.44. Later it is written into the script that makes azure.json.
    fn named_cloud(&mut self) -> Option<String> {
        if let Some(name) = self.variables.optional("TARGET_ENVIRONMENT") {
            return Some(name);
        }
        let script = self.data.file(paths::script("provision_configs.sh"))?.text();
        let name = script
            .lines()
            .find_map(|line| line.trim().strip_prefix("\"cloud\":"))?
            .trim_end_matches(',')
            .trim()
            .trim_matches('"');
        if name.contains('$') { None } else { Some(name.to_owned()) }
    }
}

/// Whether this is the marker of 0.48 to 0.56: an azure.json with nothing in it, which the scripts fill.
pub fn is_blank_azure_json(file: &FileSpec) -> bool {
    file.path == Path::new(paths::AZURE_JSON) && matches!(file.text().trim(), "" | "#EOF")
}

fn cloud_of_location(location: &str) -> &'static str {
    match location.to_lowercase().as_str() {
        place if place.starts_with("china") => "AzureChinaCloud",
        place if place.starts_with("usgov") || place.starts_with("usdod") => "AzureUSGovernmentCloud",
        "germanycentral" | "germanynortheast" => "AzureGermanCloud",
        _ => "AzurePublicCloud",
    }
}

/// For certificate log-in the "secret" is base64 of JSON that holds a PFX and its password.
fn certificate(secret: &str) -> Result<ClientCertificate> {
    let malformed = || {
        Error::input("with client_certificate, it must be base64-encoded JSON with the fields `data` and `password`")
    };
    let fields: Value = serde_json::from_slice(&decode::base64(secret.as_bytes())?).map_err(|_| malformed())?;
    let pfx = fields["data"].as_str().ok_or_else(malformed)?;
    let password = fields["password"].as_str().ok_or_else(malformed)?;
    let pfx: String = pfx.trim_matches('"').split_whitespace().collect();
    decode::base64(pfx.as_bytes()).map_err(|error| Error::input(format!("its `data` {error}")))?;
    Ok(ClientCertificate { pfx: Secret::new(pfx), password: Secret::new(password) })
}
