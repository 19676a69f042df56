//! The credential of Azure's service principal, which operators renew by editing azure.json.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::files::{HOW_TO_REPLACE, bytes};
use crate::spec::{Problems, paths};
use crate::sys::root::Root;
use crate::sys::store::backups;

/// Each object of a spec that may hold the service principal's login, with the names of its two fields.
const LOGINS: [(&str, [&str; 2]); 2] =
    [("/azure", ["clientId", "clientSecret"]), ("/runtime/registryLogin", ["username", "password"])];

/// Puts the installed certificate or secret into a spec's document, in place of another.
pub fn keep(root: &Root, document: &mut Value, problems: &mut Problems) {
    let Some(azure_json) = bytes(root, paths::AZURE_JSON) else { return };
    let Ok(installed) = serde_json::from_slice::<Value>(&azure_json) else { return };
    keep_certificate(root, &installed, document, problems);
    keep_secret(&installed, document, problems);
}

/// Whether a run here has replaced the document's secret with another. Its backup of azure.json shows that.
pub fn is_retired(root: &Root, document: &Value) -> bool {
    let secret = &document["azure"]["clientSecret"];
    let held_it = |run: &String| {
        let Some(old) = root.text(Root::new(backups::path(run)).join(paths::AZURE_JSON)) else { return false };
        serde_json::from_str::<Value>(&old).is_ok_and(|old| old["aadClientSecret"] == *secret)
    };
    secret.is_string() && backups::runs(root).iter().any(held_it)
}

fn keep_certificate(root: &Root, installed: &Value, document: &mut Value, problems: &mut Problems) {
    let Some(given) = document.pointer_mut("/azure/clientCertificate") else { return };
    let Some(pfx) = bytes(root, paths::CLIENT_PFX) else { return };
    let Some(password) = installed["aadClientCertPassword"].as_str() else { return };
    // Under the same password, other bytes are taken for damage.
    if !pfx.is_empty() && given["password"] != password {
        *given = json!({"pfx": BASE64_STANDARD.encode(pfx), "password": password});
        let message = format!("differs from the input's certificate, and is kept; {HOW_TO_REPLACE}");
        problems.warn(paths::CLIENT_PFX, message);
    }
}

fn keep_secret(installed: &Value, document: &mut Value, problems: &mut Problems) {
    let Some(kept) = login(installed, ["aadClientId", "aadClientSecret"]) else { return };
    let Some(given) = login(&document["azure"], ["clientId", "clientSecret"]) else { return };
    if kept == given {
        return;
    }
    for (pointer, fields) in LOGINS {
        if let Some(object) = document.pointer_mut(pointer)
            && login(object, fields).as_ref() == Some(&given)
        {
            for (field, value) in fields.into_iter().zip(&kept) {
                object[field] = value.as_str().into();
            }
        }
    }
    problems.warn(
        paths::AZURE_JSON,
        format!("holds another secret than the input, and the installed secret is kept; {HOW_TO_REPLACE}"),
    );
}

/// The id and the secret in these two fields, unless either is missing or empty.
fn login(object: &Value, fields: [&str; 2]) -> Option<[String; 2]> {
    let [id, secret] = fields.map(|name| object[name].as_str().filter(|text| !text.is_empty()));
    Some([id?.to_owned(), secret?.to_owned()])
}
