//! Stand-ins for the parameters that aks-engine lets an operator keep in a Key Vault.
//!
//! Each has the shape of the real value, so that all the rest of a node's input can still be checked.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};

use super::declaration::ParameterValue;
use super::json;
use crate::error::Result;
use crate::x509::Authority;

/// Whose certificates and keys are parameters, such as `caCertificate` and `etcdPeerPrivateKey0`.
const HOLDERS: [&str; 7] = ["ca", "apiserver", "client", "kubeconfig", "etcdserver", "etcdclient", "etcdpeer"];
const STAND_IN: &str = "stand-in";

/// Whether this is a whole reference to a secret in a Key Vault.
pub fn is_reference(reference: &Json) -> bool {
    json::field(json::field(reference, "keyVault"), "id").is_string()
        && json::field(reference, "secretName").is_string()
}

/// Gives the hidden values their stand-ins, and returns whether the certificates are among them.
pub fn add_stand_ins(values: &mut BTreeMap<String, ParameterValue>) -> Result<bool> {
    let mut hides_pki = false;
    for (name, value) in values.iter_mut() {
        let ParameterValue::Hidden { stand_in, .. } = value else { continue };
        hides_pki |= pki_part(name).is_some();
        *stand_in = match name.as_str() {
            "etcdencryptionkey" => Some(BASE64_STANDARD.encode([0; 32])),
            // It will do as a password too.
            "serviceprincipalclientsecret" => {
                let certificate = json!({"data": BASE64_STANDARD.encode(STAND_IN), "password": STAND_IN});
                Some(BASE64_STANDARD.encode(certificate.to_string()))
            }
            _ => None,
        };
    }
    if hides_pki {
        replace_pki(values)?;
    }
    Ok(hides_pki)
}

/// The holder that a parameter is for, and whether it is the key and not the certificate.
fn pki_part(name: &str) -> Option<(&str, bool)> {
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let key_holder = name.strip_suffix("privatekey");
    let holder = key_holder.or(name.strip_suffix("certificate"))?;
    HOLDERS.contains(&holder).then_some((holder, key_holder.is_some()))
}

/// Replaces every certificate and key, for a stand-in would not match a real one.
fn replace_pki(values: &mut BTreeMap<String, ParameterValue>) -> Result<()> {
    let authority = Authority::new(STAND_IN)?;
    let leaf = authority.server(STAND_IN, Vec::new())?;
    for (name, value) in values {
        let Some((holder, is_key)) = pki_part(name) else { continue };
        let pair = if holder == "ca" { &authority.pair } else { &leaf };
        let pem = if is_key { pair.key.expose() } else { pair.cert.pem() };
        let why = match value {
            ParameterValue::Hidden { why, .. } => why,
            ParameterValue::Given(_) => "which must match what is in a Key Vault",
        };
        *value = ParameterValue::Hidden { why, stand_in: Some(BASE64_STANDARD.encode(pem)) };
    }
    Ok(())
}
