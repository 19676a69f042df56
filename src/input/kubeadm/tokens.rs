//! The tokens, hashes and keys by which nodes join. No message quotes one.

use serde_json::Value;

use super::documents::{Document, Kind};
use crate::secret::Secret;
use crate::spec::{Problems, token_parts};

const BY_TOKEN: &str = "discovery.bootstrapToken";

/// Checks an InitConfiguration's tokens, and how a JoinConfiguration finds its cluster.
pub fn check(document: &Document<'_>, problems: &mut Problems) {
    let key_field = match document.kind {
        Kind::Init => {
            for (index, entry) in document.field("bootstrapTokens").as_array().into_iter().flatten().enumerate() {
                // kubeadm makes up the token of an entry that has none.
                if !entry["token"].is_null() {
                    check_token(&entry["token"], &document.place(&format!("bootstrapTokens[{index}].token")), problems);
                }
            }
            "certificateKey"
        }
        Kind::Join => {
            check_discovery(document, problems);
            "controlPlane.certificateKey"
        }
        _ => return,
    };
    if document.text(key_field, problems).is_some_and(|key| !is_hex_of_32_bytes(key)) {
        problems.error(document.place(key_field), "must be 64 hexadecimal digits");
    }
}

fn check_discovery(join: &Document<'_>, problems: &mut Problems) {
    let is_by_token = !join.field(BY_TOKEN).is_null();
    let is_by_file = !join.field("discovery.file").is_null();
    if is_by_token == is_by_file {
        problems.error(join.place("discovery"), "must have either bootstrapToken or file, but not both");
    }
    let tls_token = "discovery.tlsBootstrapToken";
    if join.text(tls_token, problems).is_some() {
        check_token(join.field(tls_token), &join.place(tls_token), problems);
    }
    if !is_by_token {
        return;
    }
    let given = join.field(BY_TOKEN);
    let place = |field: &str| join.place(&format!("{BY_TOKEN}.{field}"));
    check_token(&given["token"], &place("token"), problems);
    if !given["apiServerEndpoint"].as_str().is_some_and(is_host_and_port) {
        problems.error(place("apiServerEndpoint"), "must be HOST:PORT");
    }
    let hashes = given["caCertHashes"].as_array().map_or(&[][..], Vec::as_slice);
    if hashes.is_empty() && given["unsafeSkipCAVerification"] != true {
        problems.error(place("caCertHashes"), "must list the hash of the cluster's CA");
    }
    for (index, hash) in hashes.iter().enumerate() {
        let hash = hash.as_str().unwrap_or_default().to_lowercase();
        if !hash.strip_prefix("sha256:").is_some_and(is_hex_of_32_bytes) {
            problems.error(place(&format!("caCertHashes[{index}]")), "must be `sha256:` and 64 hexadecimal digits");
        }
    }
}

fn check_token(token: &Value, place: &str, problems: &mut Problems) {
    if token_parts(&Secret::new(token.as_str().unwrap_or_default())).is_none() {
        problems.error(place, "must be 6 lower-case letters or digits, a dot, and 16 more");
    }
}

fn is_hex_of_32_bytes(text: &str) -> bool {
    hex::decode(text).is_ok_and(|bytes| bytes.len() == 32)
}

fn is_host_and_port(text: &str) -> bool {
    let Some((host, port)) = text.rsplit_once(':') else { return false };
    let is_host = !host.contains(':') || (host.starts_with('[') && host.ends_with(']'));
    is_host && !host.is_empty() && port.parse::<u16>().is_ok()
}
