//! Certificates that only wrap an SSH key, as Azure hands such keys to a VM.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use sha1::{Digest, Sha1};
use x509_parser::oid_registry::OID_SIG_ED25519;
use x509_parser::prelude::{FromDer, X509Certificate};
use x509_parser::public_key::PublicKey;

use super::certificate::Certificate;

impl Certificate {
    /// Its SHA-1 in upper case, by which Azure names a certificate.
    pub fn thumbprint(&self) -> String {
        hex::encode_upper(Sha1::digest(self.der()))
    }

    /// Its public key as a line of `authorized_keys`, if that is of a kind that Azure takes: RSA or Ed25519.
    pub fn ssh_key(&self) -> Option<String> {
        let (_, certificate) = X509Certificate::from_der(self.der()).ok()?;
        let key = certificate.public_key();
        if key.algorithm.algorithm == OID_SIG_ED25519 {
            return key_line("ssh-ed25519", &[&key.subject_public_key.data]);
        }
        match key.parsed().ok()? {
            PublicKey::RSA(rsa) => key_line("ssh-rsa", &[&positive(rsa.exponent), &positive(rsa.modulus)]),
            _ => None,
        }
    }
}

/// A number as SSH writes it: with a leading zero exactly where its first bit would make it negative.
fn positive(number: &[u8]) -> Vec<u8> {
    let mut bytes: Vec<u8> = number.iter().copied().skip_while(|byte| *byte == 0).collect();
    if bytes.first().is_some_and(|first| *first >= 0x80) {
        bytes.insert(0, 0);
    }
    bytes
}

/// The format of RFC 4253, section 6.6: the kind and then the fields, each after its length.
fn key_line(kind: &str, fields: &[&[u8]]) -> Option<String> {
    let mut blob = Vec::new();
    for field in [kind.as_bytes()].iter().chain(fields) {
        blob.extend(u32::try_from(field.len()).ok()?.to_be_bytes());
        blob.extend(*field);
    }
    Some(format!("{kind} {}", BASE64_STANDARD.encode(blob)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapping(key: &rcgen::KeyPair) -> Certificate {
        rcgen::CertificateParams::default().self_signed(key).unwrap().pem().try_into().unwrap()
    }

    #[test]
    fn an_ed25519_key_is_its_32_bytes_and_a_curve_that_azure_does_not_take_is_no_key() {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        let line = wrapping(&key).ssh_key().unwrap();
        assert!(line.starts_with("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI"), "{line}");
        let blob = BASE64_STANDARD.decode(line.split_once(' ').unwrap().1).unwrap();
        assert_eq!(&blob[19..], key.public_key_raw());
        assert_eq!(wrapping(&rcgen::KeyPair::generate().unwrap()).ssh_key(), None);
    }

    #[test]
    fn a_number_has_a_leading_zero_only_before_a_high_bit() {
        assert_eq!(positive(&[0x80, 1]), [0, 0x80, 1]);
        assert_eq!(positive(&[0, 0, 0x80]), [0, 0x80]);
        assert_eq!(positive(&[0, 1, 0, 1]), [1, 0, 1]);
    }
}
