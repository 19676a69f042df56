//! The certificates that a node makes for itself.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

use super::{Certificate, FrontProxy, KeyPair};
use crate::error::{Because, Error, Result};
use crate::secret::Secret;

/// Another machine's clock may be behind ours.
const BACKDATE: Duration = Duration::hours(24);
/// The lifetime of the cluster certificates that aks-engine makes, so that these never run out first.
const LIFETIME: Duration = Duration::days(30 * 365);

fn failure() -> &'static str {
    "cannot make a certificate"
}

fn new_key() -> Result<rcgen::KeyPair> {
    rcgen::KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, rcgen::RsaKeySize::_2048).because(failure)
}

fn template(common_name: &str, names: Vec<String>) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names).because(failure)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - BACKDATE, now + LIFETIME);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
    Ok(params)
}

fn read(certificate: Result<rcgen::Certificate, rcgen::Error>) -> Result<Certificate> {
    Certificate::try_from(certificate.because(failure)?.pem()).map_err(Error::new)
}

pub fn self_signed_server(hostname: &str, names: Vec<String>) -> Result<KeyPair> {
    let key = new_key()?;
    let mut params = template(hostname, names)?;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok(KeyPair { cert: read(params.self_signed(&key))?, key: Secret::new(key.serialize_pem()) })
}

/// The subjects are the ones that aks-engine's script uses. The CA's key is not kept.
pub fn front_proxy() -> Result<FrontProxy> {
    let (ca_key, key) = (new_key()?, new_key()?);
    let mut authority = template("proxyClientCA", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
    let mut client = template("aggregator", Vec::new())?;
    client.distinguished_name.push(DnType::OrganizationName, "system:masters");
    client.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    client.use_authority_key_identifier_extension = true;
    let cert = read(client.signed_by(&key, &Issuer::from_params(&authority, &ca_key)))?;
    let client = KeyPair { cert, key: Secret::new(key.serialize_pem()) };
    Ok(FrontProxy { ca: read(authority.self_signed(&ca_key))?, client })
}
