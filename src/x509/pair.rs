//! Certificates with their keys.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::certificate::Certificate;
use crate::secret::Secret;

/// A certificate and its private key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct KeyPair {
    /// The certificate, in PEM.
    pub cert: Certificate,
    /// Its private key, in PEM.
    pub key: Secret,
}

impl KeyPair {
    /// The usable pair in one text that holds both.
    pub fn in_bundle(bundle: &str) -> Option<Self> {
        let cert = Certificate::all_in(bundle).into_iter().next()?;
        Self::usable(cert.pem().as_bytes(), bundle.as_bytes())
    }

    /// The text that holds both.
    pub fn bundle(&self) -> Secret {
        Secret::new(format!("{}{}", self.cert.pem(), self.key.expose()))
    }

    /// The pair that these texts make, unless it has expired.
    pub fn usable(cert: &[u8], key: &[u8]) -> Option<Self> {
        Self::matching(cert, key).filter(|pair| !pair.cert.has_expired())
    }

    /// The pair that these texts make, if they are whole and belong together.
    pub fn matching(cert: &[u8], key: &[u8]) -> Option<Self> {
        let cert = Certificate::try_from(String::from_utf8(cert.to_vec()).ok()?).ok()?;
        let key = Secret::new(std::str::from_utf8(key).ok()?);
        cert.check_key(&key).is_ok().then_some(Self { cert, key })
    }
}

/// What the API server shows to extension API servers, under a CA of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct FrontProxy {
    pub ca: Certificate,
    pub client: KeyPair,
}

impl FrontProxy {
    /// The set that these texts make, if they belong together and nothing has expired.
    pub fn usable(ca: &[u8], cert: &[u8], key: &[u8]) -> Option<Self> {
        let ca = Certificate::try_from(String::from_utf8(ca.to_vec()).ok()?).ok()?;
        let client = KeyPair::usable(cert, key)?;
        (client.cert.is_issued_by(&ca) && !ca.has_expired()).then_some(Self { ca, client })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::testing;

    #[test]
    fn parts_of_two_sets_do_not_make_a_set() {
        let [one, other] = [(); 2].map(|()| {
            let ca = testing::authority("proxyClientCA");
            FrontProxy { client: testing::server(&ca, &[]), ca: ca.cert }
        });
        let mix = |ca: &FrontProxy, cert: &FrontProxy, key: &FrontProxy| {
            let key = key.client.key.expose().as_bytes();
            FrontProxy::usable(ca.ca.pem().as_bytes(), cert.client.cert.pem().as_bytes(), key)
        };
        assert_eq!(mix(&one, &one, &one).as_ref(), Some(&one));
        assert_eq!(mix(&other, &one, &one), None);
        assert_eq!(mix(&one, &one, &other), None);
    }

    #[test]
    fn an_expired_pair_matches_but_is_not_usable() {
        let mut params = testing::params(&[]);
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        let KeyPair { cert, key } = testing::issue(None, params);
        assert!(KeyPair::matching(cert.pem().as_bytes(), key.expose().as_bytes()).is_some());
        assert!(KeyPair::usable(cert.pem().as_bytes(), key.expose().as_bytes()).is_none());
    }
}
