//! Bootstrap tokens, and the Secrets that make them known to the cluster.

use std::time::SystemTime;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::secret::Secret;
use crate::{spec, x509};

/// The API's path of the Secrets among which the tokens are.
pub const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
/// The type of such a Secret.
pub const SECRET_TYPE: &str = "bootstrap.kubernetes.io/token";

/// A token that has the right form.
#[derive(Clone)]
pub struct Token {
    /// The public part.
    pub id: String,
    secret: Secret,
}

impl Token {
    /// A new one. Each letter comes from two random bytes, so that all are about as likely.
    pub fn generate() -> Result<Self> {
        let letter = |pair: &[u8; 2]| char::from_digit(u32::from(u16::from_le_bytes(*pair)) % 36, 36);
        let letters: String = x509::random_bytes::<44>()?.as_chunks().0.iter().filter_map(letter).collect();
        Ok(Self { id: letters[..6].into(), secret: Secret::new(&letters[6..]) })
    }

    /// Reads `ID.SECRET`. The error does not quote it.
    pub fn parse(text: &str) -> Result<Self> {
        let whole = Secret::new(text.trim());
        let Some((id, secret)) = spec::token_parts(&whole) else {
            return Err(Error::input(
                "the token must be two groups of 6 and 16 lower-case letters or digits, separated by a dot",
            ));
        };
        Ok(Self { id: id.into(), secret: Secret::new(secret) })
    }

    /// The token as a client shows it.
    pub fn whole(&self) -> Secret {
        Secret::new(format!("{}.{}", self.id, self.secret.expose()))
    }

    /// The secret part alone, which signs `cluster-info`.
    pub fn signing_key(&self) -> &[u8] {
        self.secret.expose().as_bytes()
    }

    /// The Secret that lets its holder join until `expires`, or for good.
    pub fn object(&self, expires: Option<SystemTime>, description: Option<&str>) -> Value {
        let mut fields = json!({
            "token-id": self.id,
            "token-secret": self.secret.expose(),
            "usage-bootstrap-authentication": "true",
            "usage-bootstrap-signing": "true",
            "auth-extra-groups": "system:bootstrappers:nodeboot",
        });
        if let Some(expires) = expires {
            fields["expiration"] = humantime::format_rfc3339_seconds(expires).to_string().into();
        }
        if let Some(description) = description {
            fields["description"] = description.into();
        }
        let metadata = json!({"name": secret_name(&self.id)});
        json!({"apiVersion": "v1", "kind": "Secret", "type": SECRET_TYPE, "metadata": metadata, "stringData": fields})
    }
}

/// The name of the Secret of the token with this id.
pub fn secret_name(id: &str) -> String {
    format!("bootstrap-token-{id}")
}

/// What may be shown of a token.
#[derive(Debug, PartialEq, Serialize)]
pub struct Listed {
    pub id: String,
    /// RFC 3339. With none it lasts until it is deleted.
    pub expires: Option<String>,
    pub description: Option<String>,
}

impl Listed {
    /// The token in a Secret, as the API server gives that.
    pub fn of(secret: &Value) -> Option<Self> {
        let field = |name: &str| String::from_utf8(BASE64_STANDARD.decode(secret["data"][name].as_str()?).ok()?).ok();
        Some(Self { id: field("token-id")?, expires: field("expiration"), description: field("description") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_token_has_the_form_that_is_read_and_a_bad_one_is_not_quoted() {
        let token = Token::generate().unwrap();
        assert_eq!(Token::parse(token.whole().expose()).unwrap().id, token.id);
        for text in ["abcdef", "ABCDEF.0123456789abcdef", "abcdef.0123456789abcde", "../abc.0123456789abcdef"] {
            assert!(Token::parse(text).is_err_and(|error| !error.cause.contains(text)), "{text}");
        }
    }
}
