//! `cluster-info`, from which a machine with only a token and a hash learns the cluster's CA. It is kubeadm's protocol.

use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::token::Token;
use crate::error::{Error, Result};
use crate::spec::{kubeconfig, yaml};
use crate::x509::Certificate;

/// The text that is published: a kubeconfig with one cluster and no user.
pub fn kubeconfig(server: &str, ca: &Certificate) -> Result<String> {
    let cluster = json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca.pem())});
    yaml::write(&json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]}))
}

/// The ConfigMap, as a server that is not trusted yet has sent it.
pub struct ClusterInfo(pub Value);

/// What a [`ClusterInfo`] has been shown to say.
#[derive(Debug)]
pub struct Proven {
    pub server: String,
    /// Those of its CAs that a hash names.
    pub ca: Certificate,
}

impl ClusterInfo {
    /// The published kubeconfig.
    pub fn text(&self) -> &str {
        self.0["data"]["kubeconfig"].as_str().unwrap_or_default()
    }

    /// The cluster's signature with the token of this id.
    pub fn signature(&self, id: &str) -> Option<&str> {
        self.0["data"][format!("jws-kubeconfig-{id}")].as_str()
    }

    /// Checks that whoever published this knows the token, and has a CA with one of these hashes.
    ///
    /// It fails transiently without a signature, for that comes a moment after its token.
    pub fn prove(&self, token: &Token, pins: &[String]) -> Result<Proven> {
        let id = &token.id;
        let Some(signature) = self.signature(id) else {
            let cause = format!(
                "the cluster does not know the token {id}: it has expired, was deleted, or belongs to another cluster"
            );
            return Err(Error::input(cause).remedy(NEW_TOKEN).transient());
        };
        if !is_signed(self.text(), signature, token) {
            return Err(Error::input(format!("the secret of the token {id} is not the one that the cluster has"))
                .remedy(NEW_TOKEN));
        }
        let endpoint = kubeconfig::endpoint_in(self.text());
        let endpoint = endpoint
            .ok_or_else(|| Error::input("the cluster-info ConfigMap does not contain a server address and a CA"))?;
        let pinned = endpoint.authorities.iter().filter(|ca| pins.contains(&ca.pin()));
        let Ok(ca) = Certificate::try_from(pinned.map(Certificate::pem).collect::<String>()) else {
            let found: Vec<_> = endpoint.authorities.iter().map(Certificate::pin).collect();
            let cause = format!("the server's CA has the hash {}, which is not the one given", found.join(" and "));
            return Err(Error::input(cause).remedy(
                "Check the server's address. Get the CA hash from a master; never copy it from this message.",
            ));
        };
        Ok(Proven { server: endpoint.server, ca })
    }
}

/// The advice for a token that is turned away.
pub const NEW_TOKEN: &str = "Run `nodeboot token create --print-join-command` on a master, or the same \
    command with `kubeadm` if kubeadm created the cluster.";

/// Whether `signature` is a detached JSON web signature of `text`, by HS256 and with this token.
fn is_signed(text: &str, signature: &str, token: &Token) -> bool {
    let Some((header, tag)) = signature.split_once("..") else { return false };
    let (Ok(fields), Ok(tag)) = (BASE64_URL_SAFE_NO_PAD.decode(header), BASE64_URL_SAFE_NO_PAD.decode(tag)) else {
        return false;
    };
    let is_hs256 = serde_json::from_slice::<Value>(&fields).is_ok_and(|fields| fields["alg"] == "HS256");
    let message = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(text));
    is_hs256 && hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, token.signing_key()), message.as_bytes(), &tag).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::testing;

    fn token() -> Token {
        Token::parse("abcdef.0123456789abcdef").unwrap()
    }

    fn signed(text: &str, algorithm: &str) -> ClusterInfo {
        let header = BASE64_URL_SAFE_NO_PAD.encode(json!({"alg": algorithm, "kid": "abcdef"}).to_string());
        let message = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(text));
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, token().signing_key()), message.as_bytes());
        let signature = format!("{header}..{}", BASE64_URL_SAFE_NO_PAD.encode(tag));
        ClusterInfo(json!({"data": {"kubeconfig": text, "jws-kubeconfig-abcdef": signature}}))
    }

    #[test]
    fn a_signature_holds_only_for_its_text_its_token_and_hs256() {
        const KNOWN: &str = "eyJhbGciOiJIUzI1NiIsImtpZCI6ImFiY2RlZiJ9..K1chermAQEq0rdqy-ehj0VDfmA_ytv8Wzh9g26FldrE";
        assert!(is_signed("apiVersion: v1\n", KNOWN, &token()));
        assert!(!is_signed("apiVersion: v2\n", KNOWN, &token()));
        assert!(!is_signed("apiVersion: v1\n", KNOWN, &Token::parse("abcdef.0123456789abcdee").unwrap()));
        assert!(!is_signed("a", signed("a", "none").signature("abcdef").unwrap(), &token()));
    }

    #[test]
    fn a_holder_of_the_token_cannot_slip_in_a_ca_of_its_own() {
        let [own, other] = ["own", "other"].map(|name| testing::authority(name).cert);
        let bundle = Certificate::try_from(format!("{}{}", other.pem(), own.pem())).unwrap();
        let prove = |ca| signed(&kubeconfig("https://api.test", ca).unwrap(), "HS256").prove(&token(), &[own.pin()]);
        assert_eq!(prove(&bundle).unwrap().ca.pem(), own.pem());
        assert!(prove(&other).unwrap_err().cause.contains(&other.pin()));
    }

    #[test]
    fn a_missing_signature_is_waited_for() {
        let error = ClusterInfo(json!({"data": {}})).prove(&token(), &[]).unwrap_err();
        assert!(error.is_transient() && error.cause.contains("expired"), "{error}");
    }
}
