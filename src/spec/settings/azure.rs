//! The node's place and identity in Azure, Azure Stack Hub or another custom cloud.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::secret::Secret;

/// The node's place and identity in Azure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Azure {
    /// The cloud's name, with built-in manifests by default `AzurePublicCloud`. `AzureStackCloud` stands for every
    /// custom cloud, and is the default with `environment`.
    pub cloud: String,
    /// A custom cloud's whole environment file.
    pub environment: Option<Environment>,
    /// The Azure AD tenant.
    pub tenant_id: String,
    /// The subscription that holds the VM.
    pub subscription_id: String,
    /// The resource group that holds the VM.
    pub resource_group: String,
    /// The VM's region.
    pub location: String,
    /// The service that issues tokens.
    pub identity_system: IdentitySystem,
    /// The service principal's application ID.
    pub client_id: String,
    /// The service principal's secret.
    pub client_secret: Option<Secret>,
    /// A certificate with which the service principal logs in, in place of a secret.
    pub client_certificate: Option<ClientCertificate>,
    /// Logs in with the VM's managed identity, in place of a service principal.
    pub managed_identity: bool,
    /// The API version with which the NICs are listed on Azure Stack Hub. With built-in manifests, by default
    /// `2018-11-01`.
    pub network_api_version: String,
    /// Whether this node gets `azure.json`, and so the credentials. With built-in manifests it always does.
    pub write_config: bool,
    /// Any other field of `azure.json`, such as `vnetName`.
    pub provider: Map<String, Value>,
}

impl Azure {
    /// Whether the node logs in with the client secret.
    pub fn uses_secret(&self) -> bool {
        self.client_secret.is_some() && !self.managed_identity
    }

    /// The name of Azure Stack Hub's environment, and the `cloud` of every custom cloud.
    pub const STACK: &str = "AzureStackCloud";

    /// Whether the cloud is Azure Stack Hub.
    pub fn is_stack(&self) -> bool {
        self.environment.as_ref().is_some_and(|environment| environment.name.eq_ignore_ascii_case(Self::STACK))
    }

    /// A field of azure.json, or null. The provider reads its fields' names in any case.
    pub fn field(&self, name: &str) -> &Value {
        self.provider
            .iter()
            .find(|(field, _)| field.eq_ignore_ascii_case(name))
            .map_or(&Value::Null, |(_, value)| value)
    }

    /// The tenant as log-in URLs and azure.json name it.
    pub fn login_tenant(&self) -> &str {
        match self.identity_system {
            IdentitySystem::Adfs => "adfs",
            IdentitySystem::AzureAd => &self.tenant_id,
        }
    }
}

/// Which service issues the tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IdentitySystem {
    #[default]
    AzureAd,
    Adfs,
}

/// A certificate with which a service principal logs in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientCertificate {
    /// A PFX file, in base64.
    pub pfx: Secret,
    /// The PFX file's password.
    pub password: Secret,
}

/// A custom cloud's environment file. The named fields are those that nodeboot itself uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Environment {
    /// The cloud's name. `AzureStackCloud` means Azure Stack Hub.
    pub name: String,
    /// The URL of Azure Resource Manager.
    pub resource_manager_endpoint: String,
    /// The URL at which tokens are requested.
    pub active_directory_endpoint: String,
    /// The resource for which tokens are requested.
    pub service_management_endpoint: String,
    /// The DNS suffix of storage accounts.
    pub storage_endpoint_suffix: String,
    #[serde(flatten)]
    pub others: Map<String, Value>,
}
