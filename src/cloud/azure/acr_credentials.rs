//! The kubelet's credential provider for Azure's container registries, for a service principal with a secret.

use std::path::Path;

use serde_json::{Value, json};

use crate::error::{Error, Result, ResultExt};

/// Answers one `CredentialProviderRequest`. The kubelet asks only about registries that its config matches.
pub fn respond(request: impl std::io::Read, azure_json: &Path) -> Result<Value> {
    let request: Value = serde_json::from_reader(request).with_context(|| "cannot read the kubelet's request")?;
    let registry = request["image"]
        .as_str()
        .and_then(|image| image.split('/').next())
        .ok_or_else(|| Error::input("the kubelet's request does not name an image"))?;
    let bytes = std::fs::read(azure_json).with_context(|| format!("cannot read {}", azure_json.display()))?;
    // The parser's own error could quote the secret, so a broken file is reported as one without it.
    let azure: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let (Some(id), Some(secret)) = (azure["aadClientId"].as_str(), azure["aadClientSecret"].as_str()) else {
        return Err(Error::input(format!(
            "{} does not contain both aadClientId and aadClientSecret",
            azure_json.display()
        )));
    };
    Ok(json!({
        "apiVersion": request["apiVersion"],
        "kind": "CredentialProviderResponse",
        "cacheKeyType": "Registry",
        "auth": {registry: {"username": id, "password": secret}},
    }))
}
