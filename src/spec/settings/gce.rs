//! What a node on Google Compute Engine has beyond any other.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalars::Pairs;
use crate::secret::{Secret, Url};
use crate::x509::KeyPair;

/// The settings of a node on GCE.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Gce {
    /// The fields of the `[global]` section of `gce.conf`.
    pub cloud_config: Pairs,
    /// An admin's certificate, which the master keeps for its operators.
    pub kubecfg: Option<KeyPair>,
    /// The admin's password, which API servers take before 1.19.
    pub basic_auth: Option<BasicAuth>,
    /// The metadata server that gives the token for downloads from Cloud Storage.
    pub metadata_server: Option<Url>,
}

/// A user who logs in to the API server with a password.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    /// The user's name.
    pub user: String,
    /// The user's password.
    pub password: Secret,
}
