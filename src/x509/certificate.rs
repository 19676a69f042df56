//! A certificate, and what can be asked of it.

use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use x509_parser::prelude::{ASN1Time, FromDer, GeneralName, X509Certificate, X509Name, X509Version};

use super::key::{KeyError, pem_blocks, public_key_of};
use crate::secret::Secret;

/// PEM text that holds at least one certificate. The first one is the subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Certificate {
    pem: String,
    der: Vec<u8>,
    public_key: Vec<u8>,
    pub common_name: String,
    pub issuer_name: String,
    /// DNS names and addresses.
    names: Vec<String>,
    pub is_authority: bool,
    pub not_before: SystemTime,
    pub not_after: SystemTime,
}

/// Why a text is not a [`Certificate`]. Its message goes after the name of the setting or file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertificateError {
    HoldsKey,
    NotPem,
    Invalid,
}

impl fmt::Display for CertificateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HoldsKey => "holds a private key, but must contain only certificates",
            Self::NotPem => "is not a complete PEM certificate; it may be cut off",
            Self::Invalid => "is not a valid X.509 certificate",
        })
    }
}

impl std::error::Error for CertificateError {}

impl From<CertificateError> for String {
    fn from(error: CertificateError) -> Self {
        error.to_string()
    }
}

/// Empty for a name that has none.
fn common_name(name: &X509Name<'_>) -> String {
    let first = name.iter_common_name().next();
    first.and_then(|name| name.as_str().ok()).unwrap_or_default().into()
}

/// The DNS names and addresses. A damaged extension covers none.
fn alternative_names(certificate: &X509Certificate<'_>) -> Vec<String> {
    match certificate.subject_alternative_name() {
        Ok(Some(extension)) => extension.value.general_names.iter().filter_map(name_text).collect(),
        _ => Vec::new(),
    }
}

pub(super) fn name_text(name: &GeneralName<'_>) -> Option<String> {
    match name {
        GeneralName::DNSName(name) => Some(name.to_lowercase()),
        GeneralName::IPAddress(bytes) => {
            let address = match <[u8; 4]>::try_from(*bytes) {
                Ok(v4) => IpAddr::from(v4),
                Err(_) => IpAddr::from(<[u8; 16]>::try_from(*bytes).ok()?),
            };
            Some(address.to_canonical().to_string())
        }
        _ => None,
    }
}

/// A time before 1970 counts as 1970.
fn system_time(time: ASN1Time) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(time.timestamp().try_into().unwrap_or(0))
}

impl TryFrom<String> for Certificate {
    type Error = CertificateError;

    fn try_from(pem: String) -> Result<Self, CertificateError> {
        if pem.contains("PRIVATE KEY-----") {
            return Err(CertificateError::HoldsKey);
        }
        let first = pem_blocks(&pem, "CERTIFICATE").into_iter().next();
        let der = first.ok_or(CertificateError::NotPem)?.into_contents();
        let (_, parsed) = X509Certificate::from_der(&der).map_err(|_| CertificateError::Invalid)?;
        // Version 1 roots have no extensions to say what they are.
        let is_old_root = parsed.version() == X509Version::V1 && parsed.subject() == parsed.issuer();
        Ok(Self {
            common_name: common_name(parsed.subject()),
            issuer_name: common_name(parsed.issuer()),
            names: alternative_names(&parsed),
            public_key: parsed.public_key().raw.to_vec(),
            is_authority: parsed.is_ca() || is_old_root,
            not_before: system_time(parsed.validity().not_before),
            not_after: system_time(parsed.validity().not_after),
            der,
            pem,
        })
    }
}

impl From<Certificate> for String {
    fn from(certificate: Certificate) -> Self {
        certificate.pem
    }
}

impl Certificate {
    /// Each certificate of a bundle, without any keys that lie between them.
    pub fn all_in(bundle: &str) -> Vec<Self> {
        pem_blocks(bundle, "CERTIFICATE").iter().filter_map(|block| Self::from_block(block).ok()).collect()
    }

    pub(super) fn from_der(der: Vec<u8>) -> Result<Self, CertificateError> {
        Self::from_block(&pem::Pem::new("CERTIFICATE", der))
    }

    fn from_block(block: &pem::Pem) -> Result<Self, CertificateError> {
        pem::encode_config(block, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF)).try_into()
    }

    /// The text as it was given, with any chain.
    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// The DER of the first certificate.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// The node that the API server takes its holder for, if any.
    pub fn node_name(&self) -> Option<&str> {
        self.common_name.strip_prefix("system:node:")
    }

    /// Whether a client that asks for this name or address accepts it.
    pub fn covers(&self, host: &str) -> bool {
        let host = host.to_lowercase();
        let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
        self.names.iter().any(|name| *name == host || Some(name) == wildcard.as_ref())
    }

    /// The DNS names and addresses that it is for.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The hash of its public key, as `join` takes it.
    pub fn pin(&self) -> String {
        format!("sha256:{}", hex::encode(Sha256::digest(&self.public_key)))
    }

    /// Whether the two have one public key, as a certificate and its renewal do.
    pub fn has_key_of(&self, other: &Self) -> bool {
        self.public_key == other.public_key
    }

    /// Whether it has expired by this machine's clock.
    pub fn has_expired(&self) -> bool {
        self.not_after < SystemTime::now()
    }

    /// Whether it has expired or will within 30 days.
    pub fn expires_soon(&self) -> bool {
        self.not_after < SystemTime::now() + Duration::from_secs(30 * 24 * 3600)
    }

    /// Whether `authority`, or a certificate bundled with either of the two, signed this one.
    pub fn is_issued_by(&self, authority: &Self) -> bool {
        let roots = Self::all_in(&authority.pem);
        let chain = Self::all_in(&self.pem);
        let anchored = chain.iter().position(|link| roots.iter().any(|root| link.is_signed_by(root)));
        anchored.is_some_and(|top| chain[..=top].windows(2).all(|pair| pair[0].is_signed_by(&pair[1])))
    }

    /// Whether the key of `signer` itself signed this one.
    pub fn is_signed_by(&self, signer: &Self) -> bool {
        match (X509Certificate::from_der(&self.der), X509Certificate::from_der(&signer.der)) {
            (Ok((_, own)), Ok((_, signer))) => own.verify_signature(Some(signer.public_key())).is_ok(),
            _ => false,
        }
    }

    /// Succeeds if `key` is this certificate's private key.
    pub fn check_key(&self, key: &Secret) -> Result<(), KeyError> {
        if public_key_of(key)? != self.public_key {
            return Err(KeyError::Mismatch);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::testing;

    #[test]
    fn a_bundle_yields_its_certificates_and_never_its_keys() {
        let ca = testing::authority("ca");
        let server = testing::server(&ca, &["a.example"]);
        let bundle = format!("Bag Attributes\n{}{}{}", server.key.expose(), ca.cert.pem(), server.cert.pem());
        assert_eq!(Certificate::all_in(&bundle), [ca.cert, server.cert]);
        assert_eq!(Certificate::try_from(bundle), Err(CertificateError::HoldsKey));
    }

    #[test]
    fn a_wildcard_covers_one_label_and_an_address_only_itself() {
        let certificate = Certificate::try_from(include_str!("testdata/go-style.crt").to_owned()).unwrap();
        for host in ["KUBERNETES", "a.svc.example", "10.240.255.5", "fd00::5"] {
            assert!(certificate.covers(host), "{host}");
        }
        for host in ["apiserver", "svc.example", "a.b.svc.example", "10.240.255.50"] {
            assert!(!certificate.covers(host), "{host}");
        }
    }

    #[test]
    fn a_self_signed_certificate_of_version_1_counts_as_a_ca() {
        let is_authority = |pem: &str| Certificate::try_from(pem.to_owned()).unwrap().is_authority;
        assert!(is_authority(include_str!("testdata/version-1.crt")));
        assert!(!is_authority(include_str!("testdata/go-style.crt")));
    }

    #[test]
    fn a_chain_reaches_its_root_only_through_the_ca_that_signed_it() {
        let root = testing::authority("root");
        let signer = testing::intermediate(&root, "middle");
        let namesake = testing::intermediate(&root, "middle");
        let leaf = testing::server(&signer, &["a.example"]).cert;
        let chain = |link: &Certificate| Certificate::try_from(format!("{}{}", leaf.pem(), link.pem())).unwrap();
        assert!(chain(&signer.cert).is_issued_by(&root.cert));
        assert!(!chain(&namesake.cert).is_issued_by(&root.cert));
        assert!(!leaf.is_issued_by(&root.cert));
    }
}
