//! The certificates that nodeboot makes.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod,
    KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate};

use super::certificate::Certificate;
use super::key::check_key;
use super::names;
use super::pair::{FrontProxy, KeyPair};
use super::random::random_bytes;
use crate::error::{Error, Result, ResultExt};
use crate::secret::Secret;

/// Another machine's clock may be behind ours.
const BACKDATE: Duration = Duration::hours(24);
/// The lifetime of the cluster certificates that aks-engine makes, so that these never run out first.
const LIFETIME: Duration = Duration::days(30 * 365);

fn failure() -> &'static str {
    "cannot create a certificate"
}

fn new_key() -> Result<rcgen::KeyPair> {
    rcgen::KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, rcgen::RsaKeySize::_2048).with_context(failure)
}

fn new_ecdsa_key() -> Result<rcgen::KeyPair> {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).with_context(failure)
}

fn template(common_name: &str, names: Vec<String>) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names).with_context(failure)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    let now = OffsetDateTime::now_utc();
    params.not_before = now - BACKDATE;
    params.not_after = now + LIFETIME;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
    Ok(params)
}

fn read(certificate: Result<rcgen::Certificate, rcgen::Error>) -> Result<Certificate> {
    Certificate::try_from(certificate.with_context(failure)?.pem()).map_err(Error::new)
}

/// The algorithm of a new key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyType {
    Rsa,
    /// P-256. It is made at once, whereas an RSA key takes up to half a second.
    Ecdsa,
}

/// A new self-signed server certificate for these names and addresses.
pub fn self_signed_server(hostname: &str, names: Vec<String>, key_type: KeyType) -> Result<KeyPair> {
    let mut params = template(hostname, names)?;
    let key = match key_type {
        KeyType::Rsa => new_key()?,
        KeyType::Ecdsa => {
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            new_ecdsa_key()?
        }
    };
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok(KeyPair { cert: read(params.self_signed(&key))?, key: Secret::new(key.serialize_pem()) })
}

/// A new key, and the PEM request for its certificate as this user in this group.
pub fn client_request(user: &str, group: &str) -> Result<(Secret, String)> {
    let key = new_ecdsa_key()?;
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, group);
    params.distinguished_name.push(DnType::CommonName, user);
    let request = params.serialize_request(&key).and_then(|request| request.pem()).with_context(failure)?;
    Ok((Secret::new(key.serialize_pem()), request))
}

/// A CA whose key is at hand.
pub struct Authority {
    pub pair: KeyPair,
    /// How long the certificates last that it issues.
    pub lifetime: std::time::Duration,
}

impl Authority {
    /// A new self-signed CA.
    pub fn new(common_name: &str) -> Result<Self> {
        let key = new_key()?;
        let mut params = template(common_name, Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
        Self::existing(KeyPair { cert: read(params.self_signed(&key))?, key: Secret::new(key.serialize_pem()) })
    }

    /// A CA that was made before, here or elsewhere.
    pub fn existing(pair: KeyPair) -> Result<Self> {
        pair.cert.check_key(&pair.key).map_err(Error::input)?;
        if !pair.cert.is_authority {
            return Err(Error::input("the certificate is not a CA certificate"));
        }
        if pair.cert.has_expired() {
            return Err(Error::input("the CA has expired"));
        }
        Ok(Self { pair, lifetime: LIFETIME.unsigned_abs() })
    }

    /// A new client certificate, which Kubernetes takes for this user in this group.
    pub fn client(&self, user: &str, group: Option<&str>) -> Result<KeyPair> {
        let mut params = template(user, Vec::new())?;
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.issue(params, None)
    }

    /// A new client certificate for a person. It is backdated only a little, for it is meant to be short-lived.
    pub fn person(&self, user: &str, groups: &[String]) -> Result<KeyPair> {
        let mut params = template(user, Vec::new())?;
        params.not_before = OffsetDateTime::now_utc() - Duration::minutes(5);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.issue(params, Some(&names::of_user(user, groups)?))
    }

    /// A new server certificate. It may act as a client too, which etcd's gateway and its peers need.
    pub fn server(&self, common_name: &str, names: Vec<String>) -> Result<KeyPair> {
        self.issue(server_template(common_name, names)?, None)
    }

    /// The successor of a server's certificate, with the same key and these names.
    pub fn with_names(&self, old: &KeyPair, names: Vec<String>) -> Result<Certificate> {
        let mut params = server_template(&old.cert.common_name, names)?;
        // A node tells the newer of two certificates by their first days.
        params.not_before = params.not_before.max(OffsetDateTime::from(old.cert.not_before) + Duration::SECOND);
        self.sign(params, None, &check_key(&old.key).map_err(Error::input)?)
    }

    fn issue(&self, params: CertificateParams, subject: Option<&[u8]>) -> Result<KeyPair> {
        let key = new_key()?;
        Ok(KeyPair { cert: self.sign(params, subject, &key)?, key: Secret::new(key.serialize_pem()) })
    }

    fn sign(&self, mut params: CertificateParams, subject: Option<&[u8]>, key: &rcgen::KeyPair) -> Result<Certificate> {
        let (_, ca) = X509Certificate::from_der(self.pair.cert.der()).with_context(failure)?;
        let mut issuer = CertificateParams::default();
        for extension in ca.extensions() {
            if let ParsedExtension::SubjectKeyIdentifier(id) = extension.parsed_extension() {
                issuer.key_identifier_method = KeyIdMethod::PreSpecified(id.0.into());
                params.use_authority_key_identifier_extension = true;
            }
        }
        params.not_after = OffsetDateTime::now_utc() + self.lifetime;
        // The library's own would follow from the key, which a successor keeps.
        params.serial_number = Some(random_bytes::<16>()?.to_vec().into());
        let ca_key = check_key(&self.pair.key).map_err(Error::input)?;
        let made = params.signed_by(key, &Issuer::new(issuer, &ca_key)).with_context(failure)?;
        names::renamed(made.der(), ca.subject().as_raw(), subject, &ca_key)
    }
}

fn server_template(common_name: &str, names: Vec<String>) -> Result<CertificateParams> {
    let mut params = template(common_name, names)?;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    Ok(params)
}

/// A new front-proxy CA and client, with the subjects that aks-engine's script uses. The CA's key is not kept.
pub fn front_proxy() -> Result<FrontProxy> {
    let authority = Authority::new("proxyClientCA")?;
    Ok(FrontProxy { client: authority.client("aggregator", Some("system:masters"))?, ca: authority.pair.cert })
}

/// A new RSA key, as for signing service accounts' tokens.
pub fn signing_key() -> Result<Secret> {
    Ok(Secret::new(new_key()?.serialize_pem()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::testing;

    fn parsed(certificate: &Certificate) -> X509Certificate<'_> {
        X509Certificate::from_der(certificate.der()).unwrap().1
    }

    #[test]
    fn a_ca_whose_name_repeats_an_attribute_issues_under_that_very_name() {
        let made = testing::authority("ca");
        let name = names::of_user("ca", &["one".into(), "two".into()]).unwrap();
        let cert = names::renamed(made.cert.der(), &name, Some(&name), &check_key(&made.key).unwrap()).unwrap();
        let ca = Authority::existing(KeyPair { cert, key: made.key }).unwrap();
        let server = ca.server("server", vec!["a.example".into()]).unwrap();
        assert_eq!(parsed(&server.cert).issuer().as_raw(), name);
        assert!(server.cert.is_issued_by(&ca.pair.cert));

        let successor = ca.with_names(&server, vec!["b.example".into()]).unwrap();
        assert!(successor.has_key_of(&server.cert) && successor.not_before > server.cert.not_before);
        assert_eq!(successor.names(), ["b.example"]);
    }

    #[test]
    fn a_self_signed_pair_of_either_type_is_usable_and_can_be_renewed() {
        for key_type in [KeyType::Rsa, KeyType::Ecdsa] {
            let KeyPair { cert, key } = self_signed_server("node", vec!["node".into()], key_type).unwrap();
            let renewed = crate::x509::with_new_dates(&cert, &key).unwrap();
            assert!(KeyPair::usable(renewed.pem().as_bytes(), key.expose().as_bytes()).is_some(), "{key_type:?}");
            assert!(renewed.is_signed_by(&cert), "{key_type:?}");
        }
    }

    #[test]
    fn a_person_has_each_group_and_no_more_time_than_was_asked_for() {
        let hour = std::time::Duration::from_secs(3600);
        let ca = Authority { lifetime: hour, ..Authority::existing(testing::authority("ca")).unwrap() };
        let person = ca.person("ann", &["ops".into(), "dev".into()]).unwrap().cert;
        assert_eq!(parsed(&person).subject().to_string(), "CN=ann, O=ops, O=dev");
        assert!(person.not_after <= std::time::SystemTime::now() + hour);
    }

    #[test]
    fn only_a_cas_certificate_with_its_own_key_is_taken() {
        let ca = testing::authority("ca");
        let server = testing::server(&ca, &[]);
        assert!(Authority::existing(KeyPair { cert: ca.cert, key: server.key.clone() }).is_err());
        assert!(Authority::existing(server).is_err());
    }
}
