//! Sets the names in a certificate byte for byte.
//!
//! The library that makes certificates keeps one value of each attribute. A person has several groups, and the name of
//! a CA that was made elsewhere may have any form.

use rcgen::SigningKey;
use x509_cert::der::asn1::{Any, ObjectIdentifier, Utf8StringRef};
use x509_cert::der::{self, Decode, Encode, Tag};

use super::certificate::Certificate;
use super::renew::{assemble, signed_fields};
use crate::error::{Error, Result, ResultExt};

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
const ORGANIZATION: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.10");

/// The DER of the name that Kubernetes takes for this user in these groups.
pub fn of_user(user: &str, groups: &[String]) -> Result<Vec<u8>> {
    let encode = || -> der::Result<Vec<u8>> {
        let mut parts = Vec::new();
        for (kind, text) in [(COMMON_NAME, user)].into_iter().chain(groups.iter().map(|group| (ORGANIZATION, &**group)))
        {
            let attribute = vec![Any::encode_from(&kind)?, Any::encode_from(&Utf8StringRef::new(text)?)?];
            parts.push(Any::new(Tag::Set, attribute.to_der()?)?);
        }
        parts.to_der()
    };
    encode().with_context(|| "cannot encode a certificate's subject")
}

/// A copy of `made`, a certificate of version 3 that `key` has signed, with these names in DER.
pub fn renamed(made: &[u8], issuer: &[u8], subject: Option<&[u8]>, key: &rcgen::KeyPair) -> Result<Certificate> {
    let failure = || "cannot set a certificate's subject and issuer";
    let mut fields = signed_fields(made).with_context(failure)?;
    let [_version, _serial_number, _algorithm, own_issuer, _validity, own_subject, ..] = fields.as_mut_slice() else {
        return Err(Error::new(failure()));
    };
    *own_issuer = Any::from_der(issuer).with_context(failure)?;
    if let Some(subject) = subject {
        *own_subject = Any::from_der(subject).with_context(failure)?;
    }
    let fields = Any::encode_from(&fields).with_context(failure)?;
    let signature = key.sign(&fields.to_der().with_context(failure)?).with_context(failure)?;
    let made = x509_cert::Certificate::from_der(made).with_context(failure)?;
    Certificate::from_der(assemble(fields, made.signature_algorithm(), &signature).with_context(failure)?)
        .map_err(Error::new)
}
