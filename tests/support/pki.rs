//! Fresh RSA keys and certificates, in the forms that aks-engine's generator emits.

use std::collections::BTreeMap;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_RSA_SHA256,
};
use time::{Duration, OffsetDateTime};

/// A certificate and its PKCS#1 key, both PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// A cluster's identities, indexed by file stem: `ca`, `apiserver`, `client`, `kubeconfig`,
/// `etcdserver`, `etcdclient` and `etcdpeerN`.
#[derive(Clone)]
pub struct Pki(BTreeMap<String, Identity>);

impl Pki {
    pub fn generate(master_ips: &[String]) -> Self {
        Self::lasting(master_ips, Duration::days(3650))
    }

    pub fn lasting(master_ips: &[String], lifetime: Duration) -> Self {
        let ca_key = rsa_key();
        let mut ca = parameters("ca", &[]);
        let end = OffsetDateTime::now_utc() + lifetime;
        ca.not_after = end;
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let root = Identity { certificate: ca.self_signed(&ca_key).unwrap().pem(), key: pkcs1_pem(&ca_key) };
        let issuer = Issuer::new(ca, ca_key);

        let mut names = master_ips.to_vec();
        names.extend(["127.0.0.1", "10.0.0.1", "localhost", "kubernetes"].map(String::from));
        let mut leaves = vec![("client".to_owned(), administrator()), ("kubeconfig".to_owned(), administrator())];
        let peers = (0..master_ips.len()).map(|index| format!("etcdpeer{index}"));
        let servers = ["apiserver", "etcdserver", "etcdclient"].map(String::from);
        for name in servers.into_iter().chain(peers) {
            let mut server = parameters(&name, &names);
            server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
            leaves.push((name, server));
        }

        let mut identities = BTreeMap::from([("ca".to_owned(), root)]);
        for (name, mut leaf) in leaves {
            leaf.not_after = end;
            let key = rsa_key();
            let identity = Identity { certificate: leaf.signed_by(&key, &issuer).unwrap().pem(), key: pkcs1_pem(&key) };
            identities.insert(name, identity);
        }
        Self(identities)
    }

    fn issue(&self, leaf: &CertificateParams) -> Identity {
        let ca = &self["ca"];
        let (issuer, key) =
            (Issuer::from_ca_cert_pem(&ca.certificate, KeyPair::from_pem(&ca.key).unwrap()).unwrap(), rsa_key());
        Identity { certificate: leaf.signed_by(&key, &issuer).unwrap().pem(), key: pkcs1_pem(&key) }
    }

    /// A further user, in no group.
    pub fn client(&self, user: &str) -> Identity {
        self.issue(&parameters(user, &[]))
    }

    /// A further certificate for an API server.
    pub fn server(&self, name: &str) -> Identity {
        self.issue(&parameters(name, &[name.into(), "10.0.0.1".into()]))
    }

    /// A certificate for a web server with these names.
    pub fn host(&self, names: &[&str]) -> Identity {
        self.issue(&parameters(names[0], &Vec::from_iter(names.iter().map(|name| name.to_string()))))
    }

    pub fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.0.values()
    }
}

impl std::ops::Index<&str> for Pki {
    type Output = Identity;

    fn index(&self, name: &str) -> &Identity {
        &self.0[name]
    }
}

fn parameters(common_name: &str, alternative_names: &[String]) -> CertificateParams {
    let mut parameters = CertificateParams::new(alternative_names).unwrap();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters.not_before = OffsetDateTime::now_utc() - Duration::hours(1);
    parameters.not_after = OffsetDateTime::now_utc() + Duration::days(3650);
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
    parameters
}

fn administrator() -> CertificateParams {
    let mut client = parameters("client", &[]);
    client.distinguished_name.push(DnType::OrganizationName, "system:masters");
    client.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    client
}

fn rsa_key() -> KeyPair {
    KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap()
}

fn pkcs1_pem(key: &KeyPair) -> String {
    // PKCS#8 wraps an RSA-2048 key in a fixed header that ends in an OCTET STRING's tag and length.
    let pkcs8 = key.serialize_der();
    let (header, pkcs1) = pkcs8.split_at(26);
    assert_eq!(header[22..24], [0x04, 0x82], "unexpected PKCS#8 layout");
    let unix = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new("RSA PRIVATE KEY", pkcs1), unix)
}
